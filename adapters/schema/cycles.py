"""Recursion among definitions."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from adapters.core import Json
from adapters.schema import keywords as kw

_UNAVOIDABLE = kw.words("anyOf items prefixItems")


def recursive(graph: Mapping[str, list[str]]) -> set[str]:
    """The names that lie on a cycle, or between two."""
    backwards: dict[str, list[str]] = {name: [] for name in graph}
    for name, targets in graph.items():
        for target in targets:
            backwards[target].append(name)
    return _unsortable(graph) & _unsortable(backwards)


def _unsortable(graph: Mapping[str, list[str]]) -> set[str]:
    sorter = TopologicalSorter(graph)
    with suppress(CycleError):
        sorter.prepare()
    left = set(graph)
    while ready := sorter.get_ready():
        sorter.done(*ready)
        left.difference_update(ready)
    return left


def required_cycles(definitions: Mapping[str, Json]) -> list[tuple[Json, Json | None, str]]:
    """References on cycles that no optional property interrupts.

    Each comes with the nearest object that requires it, if any, and the name of that property.
    """
    found = {name: list(_required_references(node, None, "")) for name, node in definitions.items()}
    names = recursive({name: [kw.target(ref) for ref, _, _ in refs] for name, refs in found.items()})
    return [each for name in found if name in names for each in found[name] if kw.target(each[0]) in names]


def _required_references(node: Json, owner: Json | None, name: str) -> Iterator[tuple[Json, Json | None, str]]:
    if "$ref" in node:
        yield node, owner, name
    for child in kw.subschemas(node, _UNAVOIDABLE):
        yield from _required_references(child, owner, name)
    for required in node.get("required", ()):
        yield from _required_references(node["properties"][required], node, required)
