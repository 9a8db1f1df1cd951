"""Fitted schemas, remembered: an agent sends the same tools with every turn."""

from dataclasses import dataclass

import orjson
from cachetools import LRUCache

from adapters.jsonio import Json, Packed
from adapters.schema import keywords as kw
from adapters.schema.dialects import RULES, Dialect
from adapters.schema.document import SchemaError, read
from adapters.schema.walker import Walker

CACHE_BYTES = 32 * 1024 * 1024
_MEMORY_PER_JSON_BYTE = 10
_MEMORY_PER_ENTRY = 1024


@dataclass(frozen=True, slots=True)
class Fitted:
    schema: Json
    """Shared between requests: never change it."""
    encoded: Packed
    """The same schema, ready to embed in a body."""
    exact: bool
    """Whether a provider that enforces this schema enforces all of the client's."""
    optional_parameters: int
    union_parameters: int


# An outcome is the fitted schema or the reason why there is none, with its estimated size in memory.
_outcomes: LRUCache[tuple[bytes, Dialect, bool], tuple[Fitted | str, int]] = LRUCache(
    CACHE_BYTES, getsizeof=lambda outcome: outcome[1]
)


def fit(source: bytes, dialect: Dialect, *, object_root: bool) -> Fitted:
    """The written schema as the dialect can read it. With `object_root`, as the arguments of a tool."""
    key = (source, dialect, object_root)
    try:
        outcome = _outcomes[key][0]
    except KeyError:
        outcome, written = _attempt(*key)
        size = _MEMORY_PER_ENTRY + len(source) + written * _MEMORY_PER_JSON_BYTE
        if size <= CACHE_BYTES:
            _outcomes[key] = (outcome, size)
    if isinstance(outcome, str):
        raise SchemaError(outcome)
    return outcome


def _attempt(source: bytes, dialect: Dialect, object_root: bool) -> tuple[Fitted | str, int]:
    try:
        walker = Walker(read(orjson.loads(source)), RULES[dialect])
        schema = walker.run(object_root=object_root)
        encoded = orjson.dumps(schema)
    except SchemaError as error:
        return str(error), len(str(error))
    except orjson.JSONEncodeError:
        return "The schema at # is nested too deeply once its references are written out.", 0
    nodes = [node for tree in (schema, *schema.get("$defs", {}).values()) for node in kw.descendants(tree)]
    optional = sum(len(node.get("properties", {}).keys() - node.get("required", ())) for node in nodes)
    unions = sum(_is_union(each) for node in nodes for each in node.get("properties", {}).values())
    return Fitted(schema, Packed(encoded), walker.exact, optional, unions), len(encoded)


def _is_union(node: Json) -> bool:
    return "anyOf" in node or len(kw.types_of(node)) > 1
