"""Walks JSON Schemas, and makes values that fit them (or Google's OpenAPI subset)."""

import math
import re
from collections.abc import Iterator
from typing import Any

from gateway.emulator.wire import Json

FORMATS = {
    "date-time": "2026-01-01T00:00:00Z",
    "date": "2026-01-01",
    "time": "00:00:00Z",
    "duration": "PT1S",
    "email": "emulated@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
}
FULL_DEPTH = 4  # Below this only what is required is filled in, so that recursion ends.
MAX_DEPTH = 40


def children(schema: Json, *, definitions: bool = True) -> Iterator[Json]:
    found: list[Any] = [schema.get(key) for key in ("items", "additionalProperties", "not")]
    for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
        found += schema.get(key) or ()
    for key in ("properties", "$defs", "definitions") if definitions else ("properties",):
        found += (schema.get(key) or {}).values()
    return (child for child in found if isinstance(child, dict))


def walk(schema: Json) -> Iterator[Json]:
    yield schema
    for child in children(schema):
        yield from walk(child)


def resolve(root: Json, reference: str) -> Json | None:
    node: Any = root
    for key in reference.split("/")[1:]:
        key = key.replace("~1", "/").replace("~0", "~")
        if isinstance(node, list) and key.isdigit():
            node = node[int(key)] if int(key) < len(node) else None
        else:
            node = node.get(key) if isinstance(node, dict) else None
    return node if reference.startswith("#") and isinstance(node, dict) else None


def loops(root: Json, *, required_only: bool) -> bool:
    """Whether references form a cycle; with `required_only`, one that nothing optional breaks."""
    cleared: set[int] = set()

    def visit(node: Json, path: frozenset[int]) -> bool:
        if id(node) in path or id(node) in cleared:
            return id(node) in path
        below = list(children(node, definitions=False))
        if required_only:
            below = [node.get("properties", {}).get(name) for name in node.get("required", ())]
            below += [*node.get("anyOf", ()), *node.get("oneOf", ())]
            below += [node.get("items", {})] if node.get("minItems") else []
        if isinstance(node.get("$ref"), str):
            below.append(resolve(root, node["$ref"]) or {})
        found = any(visit(child, path | {id(node)}) for child in below if isinstance(child, dict) and child)
        cleared.add(id(node))
        return found

    return visit(root, frozenset())


def sample(schema: Any, variant: int = 0, root: Json | None = None, depth: int = 0) -> Any:
    """A value that fits. Different variants differ where the schema lets them."""
    if not isinstance(schema, dict) or depth > MAX_DEPTH:
        return None if depth > MAX_DEPTH else "emulated"
    root = root or schema
    if merged := _flatten(schema, root, depth):
        return sample(merged, variant, root, depth + 1)
    if "const" in schema:
        return schema["const"]
    if schema.get("enum"):
        return schema["enum"][variant % len(schema["enum"])]
    kind = schema.get("type") or ("object" if "properties" in schema else "string")
    if isinstance(kind, list):
        kind = next((name for name in kind if (name == "null") == (depth > FULL_DEPTH)), kind[0])
    match kind.lower():
        case "object":
            properties, required = schema.get("properties") or {}, schema.get("required") or []
            names = dict.fromkeys([*properties, *required] if depth < FULL_DEPTH else required)
            return {name: sample(properties.get(name), variant, root, depth + 1) for name in names}
        case "array":
            items = list(schema.get("prefixItems", ()))
            count = max(int(schema.get("minItems", 0)), int(depth < FULL_DEPTH))
            items += [schema.get("items")] * (min(count, int(schema.get("maxItems", 1000))) - len(items))
            return [sample(item, variant + index, root, depth + 1) for index, item in enumerate(items)]
        case "integer" | "number":
            return _number(schema, variant)
        case "boolean":
            return True
        case "null":
            return None
    return _string(schema, variant)


def _flatten(schema: Json, root: Json, depth: int) -> Json | None:
    """The schema with one reference or combinator folded into it, if it has any."""
    key = next((key for key in ("$ref", "ref", "allOf", "anyOf", "oneOf") if schema.get(key)), None)
    if key is None:
        return None
    parts = [resolve(root, schema[key]) or {}] if key.endswith("ref") else schema[key]
    parts = [part for part in parts if isinstance(part, dict)]
    if key in ("anyOf", "oneOf"):
        deep = depth > FULL_DEPTH
        parts = sorted(parts, key=lambda p: (deep and "$ref" in p, (p.get("type") == "null") != deep))[:1]
    merged = {name: value for name, value in schema.items() if name != key}
    for part in parts:
        properties = merged.get("properties", {}) | part.get("properties", {})
        required = [*merged.get("required", ()), *part.get("required", ())]
        merged |= part | ({"properties": properties, "required": required} if properties else {})
    return merged or {"type": "string"}


def _number(schema: Json, variant: int) -> float:
    low: Any = schema.get("exclusiveMinimum", schema.get("minimum", -math.inf))
    high: Any = schema.get("exclusiveMaximum", schema.get("maximum", math.inf))
    step: float = schema.get("multipleOf", 1)
    near = round(min(max(1 + variant, low), high) / step)
    for value in (near * step, (near + 1) * step, (near - 1) * step):
        excluded = value in (schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum"))
        if low <= value <= high and not excluded:
            return value
    return float(low + high) / 2


def _string(schema: Json, variant: int) -> str:
    if schema.get("format") in FORMATS:
        return FORMATS[schema["format"]]
    text = f"emulated {variant + 1}" if variant else "emulated"
    text = text.ljust(int(schema.get("minLength", 0)), "x")[: int(schema.get("maxLength", 1 << 20))]
    if "pattern" not in schema:
        return text
    guesses = [text, *schema.get("examples", ()), schema.get("default")]
    guesses += [letter * length for letter in "aA1" for length in range(1, 13)]
    try:
        return next((g for g in guesses if isinstance(g, str) and re.search(schema["pattern"], g)), text)
    except re.error:
        return text
