"""Checks a model's output against the client's own schema."""

from typing import TYPE_CHECKING, Any, NamedTuple

import orjson
from cachetools import LRUCache, cached

from adapters.core import trimmed
from adapters.schema import patterns, workload
from adapters.schema.document import Document, SchemaError, read

if TYPE_CHECKING:
    from jsonschema_rs import Draft202012Validator, ValidationError

_CACHE_BYTES = 8 * 2**20
_MEMORY_PER_JSON_BYTE = 20
_MEMORY_PER_ENTRY = 16_384
_MAX_MESSAGE = 300
_FREE_STEPS = 50_000
_STEPS_PER_BYTE = 5
_MAX_EXPLAINED_STEPS = 5000  # A union's error holds the errors of all its branches.
# Only patterns with lookaround or backreferences backtrack at all. The others run in linear time.
_MAX_BACKTRACKS = 20_000


class _Compiled(NamedTuple):
    validator: "Draft202012Validator"
    document: Document
    memory: int
    pattern_work: int


def pattern_work(source: bytes) -> int:
    """What compiling the schema's patterns takes, in bytes. Raises SchemaError if `violation` could not use it.

    It keeps nothing: most of a request's tools are never called.
    """
    return _compile(source).pattern_work


def violation(source: bytes, value: Any) -> str | None:
    """Why the value breaks the written schema, if it does. Raises SchemaError if the schema itself cannot work."""
    import jsonschema_rs

    validator, document, _, _ = _compiled(trimmed(source))
    try:
        size = len(orjson.dumps(value))
    except orjson.JSONEncodeError:
        return "at $: the value is nested too deeply"
    steps = workload.steps_in_unions(document, value, _FREE_STEPS + _STEPS_PER_BYTE * size)
    if validator.is_valid(value):
        return None
    if steps > _MAX_EXPLAINED_STEPS:
        return "at $: the value does not match the schema"
    try:
        validator.validate(value)
    except jsonschema_rs.ValidationError as error:
        return _worded(_most_specific(error))
    return None


def _worded(error: "ValidationError") -> str:
    message = error.message
    if len(message) > _MAX_MESSAGE:  # It begins with the value and ends with the reason.
        message = f"{message[: _MAX_MESSAGE // 2]}…{message[-_MAX_MESSAGE // 2 :]}"
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path)
    return f"at ${path[:_MAX_MESSAGE]}: {message}"


def _most_specific(error: "ValidationError") -> "ValidationError":
    """For a union, the complaint of the branch that came nearest."""
    while branches := [errors for errors in getattr(error.kind, "context", ()) if errors]:
        error = max(branches, key=_nearness)[0]
    return error


def _nearness(errors: list["ValidationError"]) -> tuple[bool, int, int]:
    has_another_tag = errors[0].schema_path[-4:-2] == ["else", "properties"]
    return not has_another_tag, len(errors[0].instance_path), -len(errors)


@cached(LRUCache(_CACHE_BYTES, getsizeof=lambda entry: entry.memory))
def _compiled(source: bytes) -> _Compiled:
    return _compile(source)


def _compile(source: bytes) -> _Compiled:
    import jsonschema_rs

    # The document's references are all local, so the validator has nothing to fetch.
    document = read(orjson.loads(source))
    workload.check_overlap(document, _FREE_STEPS)
    size, work = patterns.prepare(document)
    workload.put_tags_first(document)
    try:
        validator = jsonschema_rs.Draft202012Validator(
            {**document.root, "$defs": document.definitions},
            validate_formats=False,
            pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=_MAX_BACKTRACKS),
        )
    except jsonschema_rs.ValidationError as error:
        where = "/".join(["#", *map(str, error.instance_path)])
        raise SchemaError(f"The schema at {where} cannot be checked: {error.message[:_MAX_MESSAGE]}.") from None
    return _Compiled(validator, document, _MEMORY_PER_ENTRY + _MEMORY_PER_JSON_BYTE * len(source) + size, work)
