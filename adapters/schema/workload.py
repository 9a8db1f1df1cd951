"""Bounds the work of checking a value. A validator tries every branch of a union at every level of the
value, which for a recursive union is exponential, and it cannot be interrupted."""

from collections.abc import Iterator
from graphlib import TopologicalSorter
from typing import Any

from adapters.core import Json
from adapters.schema import keywords as kw
from adapters.schema.document import Document, SchemaError

MAX_CHAIN = 1000
"""The most schemas that may be applied one inside another. Each takes some of the native stack."""

_TAGS = "x-tags"
_UNEVALUATED = kw.words("unevaluatedProperties unevaluatedItems")
_FOR_ANY_PROPERTY = kw.words("patternProperties propertyNames unevaluatedProperties")
_FOR_ANY_ITEM = kw.words("contains unevaluatedItems")


def put_tags_first(document: Document) -> None:
    """Rewrites each branch of a tagged union so that a value with another tag goes no further into it."""
    trees = (document.root, *document.definitions.values())
    nodes = [node for tree in trees for node in kw.descendants(tree)]
    for node in nodes:
        node.pop(_TAGS, None)
    branches = {}
    for node in nodes:
        for branch in kw.subschemas(node, {"anyOf", "oneOf"}):
            target = document.definitions[kw.target(branch)] if "$ref" in branch else branch
            branches[id(target)] = target
    for branch in branches.values():
        tags = {
            name: each["enum"]
            for name, each in branch.get("properties", {}).items()
            if "enum" in each and all(isinstance(tag, str) for tag in each["enum"])
        }
        if tags:
            test = {"properties": {name: {"enum": values} for name, values in tags.items()}}
            rest = dict(branch)
            branch.clear()
            branch.update({"if": test, "then": rest, "else": test, _TAGS: tags})


def steps_in_unions(document: Document, value: Any, limit: int) -> int:
    """How many times, at most, a schema inside a union is applied. Raises past `limit` steps of any kind."""
    pending = [(document.root, value, False, 0)]
    steps = in_unions = 0
    while pending:
        node, value, in_union, chain = pending.pop()
        in_unions += in_union
        in_union = in_union or "anyOf" in node or "oneOf" in node
        for schema, part in _applied(document, node, value):
            steps += 1
            if steps > limit or chain > MAX_CHAIN:
                raise _overlapping()
            if schema:
                pending.append((schema, part, in_union, chain + 1))
    return in_unions


def check_overlap(document: Document, limit: int) -> None:
    """Raises if references multiply so that a definition takes more than `limit` steps, whatever the value."""
    parts = {name: kw.descendants(node, kw.IN_PLACE) for name, node in document.definitions.items()}
    graph = {name: [kw.target(node) for node in nodes if "$ref" in node] for name, nodes in parts.items()}
    steps: dict[str, int] = {}
    for name in TopologicalSorter(graph).static_order():
        steps[name] = len(parts[name]) + sum(steps[each] for each in graph[name])
        if steps[name] > limit:
            raise _overlapping()


def _overlapping() -> SchemaError:
    return SchemaError("The schema at # has too many overlapping alternatives to check the output.")


def _applied(document: Document, node: Json, value: Any) -> Iterator[tuple[Json, Any]]:
    if _TAGS in node:
        tags = node[_TAGS].items() if isinstance(value, dict) else ()
        if all(name not in value or value[name] in allowed for name, allowed in tags):
            yield node["then"], value
        return
    # To learn what was evaluated, a validator applies the subschemas again.
    for _ in range(1 if _UNEVALUATED.isdisjoint(node) else 3):
        if "$ref" in node:
            yield document.definitions[kw.target(node)], value
        for schema in kw.subschemas(node, kw.IN_PLACE):
            yield schema, value
        if isinstance(value, dict):
            listed, other = node.get("properties", {}), node.get("additionalProperties", {})
            yield from ((listed.get(name, other), part) for name, part in value.items())
            for schema in kw.subschemas(node, _FOR_ANY_PROPERTY):
                yield from ((schema, part) for part in value.values())
        elif isinstance(value, list):
            prefix, other = node.get("prefixItems", ()), node.get("items", {})
            yield from ((prefix[at] if at < len(prefix) else other, part) for at, part in enumerate(value))
            for schema in kw.subschemas(node, _FOR_ANY_ITEM):
                yield from ((schema, part) for part in value)
