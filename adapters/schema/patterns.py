"""Bounds the work of compiling a schema's patterns. A few characters can take seconds and hundreds of megabytes."""

import re

from adapters.schema import keywords as kw
from adapters.schema.document import Document, SchemaError

MAX_CHARACTERS = 50_000
MAX_UNICODE_CLASSES = 100
MAX_COMPILED_BYTES = 32 * 2**20
_SIZES = (2**14, 2**17, 2**20, 2**22, 10 * 2**20)
_BACKTRACKS = re.compile(r"\(\?<?[=!>(]|\\[1-9bBkKGg<>]|[*+?}]\+")
_FOLDS_CASE = re.compile(r"\(\?[a-z-]{0,8}i")


def compiled_size(document: Document) -> int:
    """At most, in bytes. Raises SchemaError if the patterns are too costly."""
    nodes = [node for tree in (document.root, *document.definitions.values()) for node in kw.descendants(tree)]
    patterns = {node["pattern"] for node in nodes if "pattern" in node}
    patterns = patterns.union(*[node.get("patternProperties", ()) for node in nodes])
    if sum(map(len, patterns)) > MAX_CHARACTERS or sum(map(_unicode_classes, patterns)) > MAX_UNICODE_CLASSES:
        raise _too_costly()
    total = 0
    for pattern in sorted(patterns):
        total += _size(pattern, MAX_COMPILED_BYTES - total)
    return total


def _unicode_classes(pattern: str) -> int:
    """Each is a table to build, and ignoring case makes one of any class."""
    return pattern.lower().count("\\p") + (pattern.count("[") if _FOLDS_CASE.search(pattern) else 0)


def _size(pattern: str, room: int) -> int:
    import jsonschema_rs

    # The library compiles a pattern that backtracks in pieces, and its limit on size holds for each alone.
    hard = len(_BACKTRACKS.findall(pattern))
    pieces = 1 + 2 * hard + pattern.count("(") + pattern.count("|") if hard else 1
    for size in _SIZES:
        if size * pieces > room:
            raise _too_costly()
        try:
            options = jsonschema_rs.FancyRegexOptions(size_limit=size)
            jsonschema_rs.Draft202012Validator({"pattern": pattern}, pattern_options=options)
            break
        except jsonschema_rs.ValidationError:
            continue  # If it is not its size that is wrong, the whole schema's error will say so.
    return size * pieces


def _too_costly() -> SchemaError:
    return SchemaError("The schema at # cannot be checked: its patterns are too large once compiled.")
