"""JSON, read and written without changing a number."""

import codecs
import gc
import json
from typing import Any

import orjson

from adapters.core.errors import invalid
from adapters.core.limits import MAX_NESTING

Json = dict[str, Any]
Packed = orjson.Fragment
"""JSON that is already written: one object to keep and to copy, in place of dozens."""

MAX_FIELD_NAME = 64
"""Longer than any of Vertex's. Changing the case of a name takes quadratic time."""
_SAFE_DIGITS = 15
"""A float keeps any number of this many."""
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789.", b"0" * 10)
_LONG_RUN = b"0" * (_SAFE_DIGITS + 1)


class LongNumber(float):
    """A number that a float might round. It is written back as it was read."""

    __slots__ = ("text",)
    text: str


def loads(data: bytes) -> Any:
    """Raises orjson.JSONDecodeError."""
    value = orjson.loads(data)
    return loads_exactly(data) if may_hold_long_number(data) else value


def read_object(raw: bytes | str, what: str = "The text") -> Json:
    data = raw.encode() if isinstance(raw, str) else raw
    value, _ = parse_object(data, what)
    return loads_exactly(data) if may_hold_long_number(data) else value


def parse_object(data: bytes, what: str) -> tuple[Json, list[list[Any]]]:
    """The object, whose long numbers are rounded, and its values at each depth."""
    try:
        value = orjson.loads(data.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise invalid(f"{what} is not valid JSON: {error}.", None, "invalid_json") from None
    if not isinstance(value, dict):
        raise invalid(f"{what} must be a JSON object.", None, "invalid_json")
    if (levels := levels_of(value)) is None:
        raise invalid(f"{what} is nested more than {MAX_NESTING} levels deep.", None, "nesting_too_deep")
    return value, levels


def levels_of(value: Any) -> list[list[Any]] | None:
    """The values at each depth, with some keys among them. None if it is nested too deeply.

    Only for what orjson has just read: from a `LongNumber` it would go on into its class.
    """
    levels = [level := [value]]
    for _ in range(MAX_NESTING):
        # The items of every list and object in one call, far faster than Python can walk them.
        if not (level := gc.get_referents(*level)):
            return levels
        levels.append(level)
    return None if any(isinstance(each, dict | list) for each in level) else levels


def values_in(value: Any) -> list[Any]:
    """All those inside it, at any depth."""
    values = [value]
    for each in values:  # Grows as it is read.
        if type(each) is dict:
            values += each.values()
        elif type(each) is list:
            values += each
    return values[1:]


def text_of(value: Any) -> str:
    """For a field that should be text and has not been checked. `str` would write out a list of any size."""
    return value if type(value) is str else ""


def may_hold_long_number(data: bytes) -> bool:
    return data.translate(_DIGITS_AS_ZEROS).find(_LONG_RUN) >= 0


def loads_exactly(data: bytes | str) -> Any:
    """Several times slower than orjson, which has no hook for numbers. Only for what orjson has accepted."""
    return _EXACT.decode(data if isinstance(data, str) else data.decode("utf-8-sig"))


def dumps(value: Any, option: int | None = None) -> bytes:
    return orjson.dumps(value, _as_written, option)


def trimmed(written: bytes) -> bytes:
    """For what is kept: orjson's result holds on to its whole buffer, which is many times its length."""
    return bytes(memoryview(written))


def write_text(value: Any) -> str:
    return dumps(value).decode()


def _float(text: str) -> float:
    if len(text) <= _SAFE_DIGITS:
        return float(text)
    number = LongNumber(text)
    number.text = text
    return number


def _int(text: str) -> int | float:
    return number if -(2**63) <= (number := int(text)) < 2**64 else _float(text)


def _as_written(number: LongNumber) -> Packed:
    return Packed(number.text)


_EXACT = json.JSONDecoder(parse_float=_float, parse_int=_int)


def objects(value: Any) -> list[Json]:
    """Vertex takes one object where a list is due."""
    return [each for each in (value if type(value) is list else [value]) if type(each) is dict]
