"""The vocabulary of JSON Schema 2020-12, grouped by how it is handled."""

from collections.abc import Iterator, Set
from typing import Any

from adapters.core import Json
from adapters.core.jsonio import LongNumber

NEVER: Json = {"not": {}}
"""The schema `false`. Inside this package every schema is an object."""

DEFS = "#/$defs/"


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ONE_SCHEMA = words(
    "items contains additionalProperties propertyNames unevaluatedItems unevaluatedProperties not if then else"
)
SCHEMA_LIST = words("allOf anyOf oneOf prefixItems")
SCHEMA_MAP = words("properties patternProperties dependentSchemas")
SUBSCHEMAS = ONE_SCHEMA | SCHEMA_LIST | SCHEMA_MAP
IN_PLACE = words("allOf anyOf oneOf not if then else dependentSchemas")
"""Their subschemas apply to the same value, not to a part of it."""

COUNTS = words("minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties")
BOUNDS = words("minimum maximum exclusiveMinimum exclusiveMaximum")

_NUMERIC = BOUNDS | {"multipleOf"}
BY_TYPE = {
    "object": words(
        "properties required additionalProperties patternProperties propertyNames minProperties maxProperties"
        " dependentRequired dependentSchemas unevaluatedProperties propertyOrdering"
    ),
    "array": words("items prefixItems minItems maxItems uniqueItems contains minContains maxContains unevaluatedItems"),
    "string": words("minLength maxLength pattern format"),
    "number": _NUMERIC | {"format"},
    "integer": _NUMERIC | {"format"},
    "boolean": words(""),
    "null": words(""),
}
TYPED = frozenset[str]().union(*BY_TYPE.values())
CONSTRAINTS = (TYPED | SUBSCHEMAS | {"type", "enum", "$ref"}) - {"format", "propertyOrdering"}
ANNOTATIONS = words("title description default examples deprecated readOnly writeOnly format")
_TYPE_NAMES = {
    dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number",
    LongNumber: "number",
}  # fmt: skip


def types_of(node: Json) -> list[str]:
    declared = node.get("type", [])
    return [declared] if isinstance(declared, str) else declared


def type_keyword(types: list[str]) -> str | list[str]:
    return types[0] if len(types) == 1 else types


def type_of_value(value: Any) -> str:
    return _TYPE_NAMES.get(type(value), "null")


def is_never(node: Json) -> bool:
    return node.get("not") == {}


def subschemas(node: Json, through: Set[str] = SUBSCHEMAS) -> Iterator[Json]:
    for keyword, value in node.items():
        if keyword not in through:
            continue
        if keyword in SCHEMA_MAP:
            yield from value.values()
        elif keyword in SCHEMA_LIST:
            yield from value
        elif isinstance(value, dict):
            yield value


def descendants(node: Json, through: Set[str] = SUBSCHEMAS) -> list[Json]:
    """The node and every schema under it, without following references."""
    found = [node]
    for each in found:
        found.extend(subschemas(each, through))
    return found


def target(node: Json) -> str:
    return str(node["$ref"]).removeprefix(DEFS)


def references(node: Json, through: Set[str] = SUBSCHEMAS) -> list[str]:
    return [target(each) for each in descendants(node, through) if "$ref" in each]
