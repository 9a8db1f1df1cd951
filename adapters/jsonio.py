"""JSON from clients, read within stated limits."""

import codecs
import gc
from typing import Any

import orjson

from adapters.errors import invalid

Json = dict[str, Any]
Packed = orjson.Fragment
"""JSON that is already written: one object to keep and to copy, in place of dozens."""

MAX_NESTING = 128
MAX_FIELD_NAME = 64
"""Longer than any of Vertex's. Changing the case of a name takes quadratic time."""


def read_object(raw: bytes | str, what: str = "The request body", param: str | None = None) -> Json:
    data = raw if isinstance(raw, str) else raw.removeprefix(codecs.BOM_UTF8)
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise invalid(f"{what} is not valid JSON: {error}.", param, "invalid_json") from None
    if not isinstance(value, dict):
        raise invalid(f"{what} must be a JSON object.", param, "invalid_json")
    if len(data) > 2 * MAX_NESTING and _too_deep(value):
        raise invalid(f"{what} is nested more than {MAX_NESTING} levels deep.", param, "nesting_too_deep")
    return value


def write_text(value: Any) -> str:
    return orjson.dumps(value).decode()


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        # The items of every list and object in one call, far faster than Python can walk them.
        if not (level := gc.get_referents(*level)):
            return False
    return any(isinstance(each, dict | list) for each in level)
