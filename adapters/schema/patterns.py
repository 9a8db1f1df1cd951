"""Bounds the work of compiling a schema's patterns. A few characters can take seconds and hundreds of megabytes."""

import re

from adapters.core import Json
from adapters.schema import keywords as kw
from adapters.schema.document import Document, SchemaError
from adapters.schema.lenient import standard

MAX_CHARACTERS = 50_000
MAX_UNICODE_CLASSES = 100
MAX_COMPILED_BYTES = 32 * 2**20
_SIZES = (2**14, 2**17, 2**20, 2**22, 10 * 2**20)
_BACKTRACKS = re.compile(r"\(\?<?[=!>(]|\\[1-9bBkKGg<>]|[*+?}]\+")
_FOLDS_CASE = re.compile(r"\(\?[a-z-]{0,8}i")
_MAY_BE_WIDE = re.compile(r"\\[DSWpPuUx]|[^\x00-\x7f]")
_BYTES_PER_UNICODE_CLASS = 2**19
_BYTES_PER_CHARACTER = 200
"""Compiling this many bytes takes about as long as building one class, or reading one character."""


def prepare(document: Document) -> tuple[int, int]:
    """Rewrites the patterns as the validator reads them. Raises SchemaError if they are too costly.

    Gives the most bytes that they take once compiled, and the work of compiling them, also counted in bytes.
    """
    nodes = [node for tree in (document.root, *document.definitions.values()) for node in kw.descendants(tree)]
    written = {node["pattern"] for node in nodes if "pattern" in node}
    written = written.union(*[node.get("patternProperties", ()) for node in nodes])
    if (
        sum(map(len, written)) > MAX_CHARACTERS
        or (classes := sum(map(_unicode_classes, written))) > MAX_UNICODE_CLASSES
    ):
        raise _too_costly()
    patterns = {pattern: standard(pattern) for pattern in written}
    for node in nodes:
        _rewrite(node, patterns)
    total = 0
    for pattern in sorted(patterns.values()):
        total += _size(pattern, MAX_COMPILED_BYTES - total)
    return total, total + classes * _BYTES_PER_UNICODE_CLASS + sum(map(len, written)) * _BYTES_PER_CHARACTER


def _rewrite(node: Json, patterns: dict[str, str]) -> None:
    if "pattern" in node:
        node["pattern"] = patterns[node["pattern"]]
    if "patternProperties" in node:
        groups: dict[str, list[Json]] = {}  # One pattern may have been spelled in two ways.
        for written, schema in node["patternProperties"].items():
            groups.setdefault(patterns[written], []).append(schema)
        node["patternProperties"] = {key: {"allOf": each} if each[1:] else each[0] for key, each in groups.items()}


def _unicode_classes(pattern: str) -> int:
    """Each is a table to build. Ignoring case makes one of any class, and takes far longer for a wide one."""
    named = pattern.lower().count("\\p")
    if not _FOLDS_CASE.search(pattern):
        return named
    return (named + pattern.count("[")) * (5 if _MAY_BE_WIDE.search(pattern) else 1)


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
    return SchemaError("The schema at # cannot be checked: its patterns are too large once compiled, or malformed.")
