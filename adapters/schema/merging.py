"""Several schemas as one."""

from typing import Any

from adapters.core import Json, dumps
from adapters.schema import keywords as kw

# Keywords that change each other's meaning, so they are kept or set aside together.
_GROUPS = (("prefixItems", "items"), ("if", "then", "else"), ("contains", "minContains", "maxContains"))
_UNEVALUATED = ("unevaluatedProperties", "unevaluatedItems")


def distinct(values: list[Any]) -> list[Any]:
    return list({dumps(value): value for value in values}.values())


def combined(keyword: str, schemas: list[Json]) -> Json:
    schemas = distinct(schemas)
    return schemas[0] if len(schemas) == 1 else {keyword: schemas}


def intersection(parts: list[Json]) -> tuple[Json, list[Json]]:
    """One schema that accepts whatever all the parts do, and the constraints that it had no room for."""
    if len(parts) == 1:
        return parts[0], []
    if any(map(kw.is_never, parts)):
        return dict(kw.NEVER), []
    parts = [dict(part) for part in parts]
    left_over = _set_aside(parts)
    values: dict[str, list[Any]] = {}
    for part in parts:
        for keyword, value in part.items():
            values.setdefault(keyword, []).append(value)
    merged = {}
    for keyword, each in values.items():
        merged[keyword], *others = _reconciled(keyword, distinct(each) if len(each) > 1 else each)
        if keyword in kw.CONSTRAINTS:
            left_over += [{keyword: other} for other in others]
    if merged.get("type") == [] or merged.get("enum") == []:
        return dict(kw.NEVER), []
    for part in parts:
        if part.get("additionalProperties") and _sees_more_properties(merged, part):
            left_over.append(_own_properties_only(part))
    return merged, left_over


def _set_aside(parts: list[Json]) -> list[Json]:
    aside = [{keyword: part.pop(keyword)} for part in parts for keyword in _UNEVALUATED if keyword in part]
    for group in _GROUPS:
        if "items" in group and not any("prefixItems" in part for part in parts):
            continue
        for part in [part for part in parts if not part.keys().isdisjoint(group)][1:]:
            aside.append({keyword: part.pop(keyword) for keyword in group if keyword in part})
    return aside


def _sees_more_properties(merged: Json, part: Json) -> bool:
    return any(len(merged.get(key, ())) > len(part.get(key, ())) for key in ("properties", "patternProperties"))


def _own_properties_only(part: Json) -> Json:
    names: Json = {key: {name: {} for name in part[key]} for key in ("properties", "patternProperties") if key in part}
    return {**names, "additionalProperties": part["additionalProperties"]}


def _reconciled(keyword: str, values: list[Any]) -> list[Any]:
    """The one value that means all of these, or the values themselves if there is none."""
    if len(values) == 1:
        return values
    if keyword in kw.SCHEMA_MAP:
        return [{name: combined("allOf", schemas) for name, schemas in _by_name(values).items()}]
    if keyword in ("items", "additionalProperties", "propertyNames"):
        return [kw.NEVER if any(map(kw.is_never, values)) else {"allOf": values}]
    if keyword in kw.COUNTS or keyword in kw.BOUNDS:
        return [max(values) if "min" in keyword.lower() else min(values)]
    if keyword == "required":
        return [list(dict.fromkeys(name for names in values for name in names))]
    if keyword == "description":
        return ["\n".join(values)]
    if keyword == "type":
        return [_common_types([kw.types_of({"type": value}) for value in values])]
    if keyword == "enum" and not any(isinstance(each, dict | list) for value in values for each in value):
        common = set.intersection(*({(type(each) is bool, each) for each in value} for value in values))
        return [[each for each in values[0] if (type(each) is bool, each) in common]]
    return values


def _common_types(lists: list[list[str]]) -> str | list[str]:
    widened = [[*types, "integer"] if "number" in types else types for types in lists]
    common = [name for name in dict.fromkeys(widened[0]) if all(name in types for types in widened)]
    return kw.type_keyword([name for name in common if name != "integer" or "number" not in common])


def _by_name(maps: list[Json]) -> dict[str, list[Json]]:
    schemas: dict[str, list[Json]] = {}
    for each in maps:
        for name, schema in each.items():
            schemas.setdefault(name, []).append(schema)
    return schemas


def object_union(branches: list[Json]) -> Json:
    """One object schema with the properties of every branch, requiring what all of them require."""
    properties = _by_name([branch.get("properties", {}) for branch in branches])
    union: Json = {"properties": {name: combined("anyOf", schemas) for name, schemas in properties.items()}}
    always = set.intersection(*(set(branch.get("required", ())) for branch in branches))
    if always:
        union["required"] = [name for name in branches[0]["required"] if name in always]
    extras: list[Json | None] = [
        {} if "patternProperties" in each else each.get("additionalProperties") for each in branches
    ]
    if all(extra == kw.NEVER for extra in extras):
        union["additionalProperties"] = kw.NEVER
    elif any(extra not in (None, kw.NEVER) for extra in extras):
        union["additionalProperties"] = {}
    return union
