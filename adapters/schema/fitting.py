"""Fitted schemas, remembered: an agent sends the same tools with every turn."""

from array import array
from dataclasses import dataclass

import orjson
from cachetools import LRUCache

from adapters.core import Json, dumps, loads, trimmed
from adapters.core.jsonio import Packed
from adapters.schema import keywords as kw
from adapters.schema import validation
from adapters.schema.dialects import RULES, Dialect
from adapters.schema.document import SchemaError, SchemaTooLarge, read, within_limits
from adapters.schema.parameters import make_legal
from adapters.schema.walker import Walker

COPIED_BYTES_PER_SCHEMA = 128 * 1024
"""How much writing out references may add to a schema. Past this, a reference is described instead."""
COPIED_BYTES_PER_REQUEST = 512 * 1024
COMPILED_BYTES_PER_REQUEST = 512 * 1024 * 1024
"""Of patterns. They are not held together, so this bounds time: some seconds, in slices."""
CACHE_BYTES = 8 * 1024 * 1024
NEWCOMERS_BYTES = 2 * 1024 * 1024
"""For schemas that have come once, so that an agent's second turn does not fit its tools again."""
BYTES_PER_SLICE = 100_000
"""Reading and writing this much of new schemas takes some tens of milliseconds."""
_BYTES_PER_ENTRY = 1500
_COMPILED_BYTES_PER_BYTE = 50
"""Compiling this much of a pattern takes about as long as fitting one byte."""


@dataclass(frozen=True, slots=True)
class Fitted:
    encoded: Packed
    """The schema, ready to embed in a body."""
    exact: bool
    """Whether a provider that enforces this schema enforces all of the client's."""
    optional_parameters: int
    union_parameters: int
    renamed: dict[str, str]
    """The parameters that have another name upstream, by the client's."""


@dataclass(frozen=True, slots=True)
class Outcome:
    fitted: Fitted | tuple[type[SchemaError], str] | None
    """Or else the error that says why the schema cannot work. None for one that was only found to be checkable."""
    copied: int
    size: int
    compiled: int = 0


Key = tuple[bytes, Dialect | None, bool, int]
"""With no dialect, it asks whether output can be checked against the schema."""
Progress = dict[Key, Outcome]
_cache: LRUCache[Key, Outcome] = LRUCache(CACHE_BYTES, getsizeof=lambda outcome: outcome.size)
_newcomers: LRUCache[Key, Outcome] = LRUCache(NEWCOMERS_BYTES, getsizeof=lambda outcome: outcome.size)
_seen = array("q", bytes(8 * 16_384))
"""The hashes of recent keys, each in the slot that it points to."""


class FittingPaused(Exception):
    """Let other requests run, then start again with the same progress."""


class Fitter:
    """Fits the schemas of one request. The result does not depend on what was in the cache."""

    __slots__ = ("_compiled", "_copied", "_progress", "_work")

    def __init__(self, progress: Progress | None = None) -> None:
        """With `progress`, it pauses after each slice of work."""
        self._progress = progress
        self._compiled = self._copied = self._work = 0

    def fit(self, source: bytes, dialect: Dialect, *, object_root: bool) -> Fitted:
        """The written schema as the dialect can read it. With `object_root`, as the arguments of a tool."""
        allowance = COPIED_BYTES_PER_SCHEMA if self._copied < COPIED_BYTES_PER_REQUEST else 0
        fitted = self._outcome((source, dialect, object_root, allowance)).fitted
        assert isinstance(fitted, Fitted)
        return fitted

    def require_checkable(self, source: bytes) -> None:
        """Raises the SchemaError that `violation` would, but before a reply has been paid for."""
        self._compiled += self._outcome((source, None, False, 0)).compiled
        if self._compiled > COMPILED_BYTES_PER_REQUEST:
            raise SchemaError("The patterns of this request's schemas are together too large once compiled.")

    def _outcome(self, key: Key) -> Outcome:
        try:
            outcome = _cache[key]
        except KeyError:
            outcome = self._fit_anew(key)
        self._copied += outcome.copied
        if isinstance(outcome.fitted, tuple):
            kind, message = outcome.fitted
            raise kind(message)
        return outcome

    def _fit_anew(self, key: Key) -> Outcome:
        if self._progress is not None and key in self._progress:
            return self._progress[key]
        if not (outcome := _newcomers.pop(key, None)):
            if self._progress is not None and self._work and self._work + len(key[0]) > BYTES_PER_SLICE:
                raise FittingPaused
            outcome = _attempt(*key)
            self._work += outcome.size + outcome.compiled // _COMPILED_BYTES_PER_BYTE
        if self._progress is not None:
            self._progress[key] = outcome
        if outcome.size <= CACHE_BYTES // 8:
            (_cache if _is_repeated(key) else _newcomers)[trimmed(key[0]), *key[1:]] = outcome
        return outcome


def _is_repeated(key: Key) -> bool:
    """Only a schema that comes again joins the main cache, so a flood of new ones cannot push out everyone else's."""
    slot = (digest := hash(key)) % len(_seen)
    before, _seen[slot] = _seen[slot], digest
    return before == digest


def _attempt(source: bytes, dialect: Dialect | None, object_root: bool, allowance: int) -> Outcome:
    size = _BYTES_PER_ENTRY + len(source)
    try:
        if dialect is None:
            return Outcome(None, 0, size, validation.pattern_work(within_limits(source)))
        walker = Walker(read(loads(within_limits(source))), RULES[dialect], allowance)
        schema = walker.run(object_root=object_root)
        renamed = make_legal(schema) if object_root and RULES[dialect].plain_parameters else {}
        encoded = trimmed(dumps(schema))
    except SchemaError as error:
        return Outcome((type(error), str(error)), 0, size + len(str(error)))
    except orjson.JSONEncodeError:
        message = "The schema at # is nested too deeply once its references are written out."
        return Outcome((SchemaTooLarge, message), 0, size)
    nodes = [node for tree in (schema, *schema.get("$defs", {}).values()) for node in kw.descendants(tree)]
    optional = sum(len(node.get("properties", {}).keys() - node.get("required", ())) for node in nodes)
    unions = sum(_is_union(each) for node in nodes for each in node.get("properties", {}).values())
    return Outcome(Fitted(Packed(encoded), walker.exact, optional, unions, renamed), walker.copied, size + len(encoded))


def _is_union(node: Json) -> bool:
    return "anyOf" in node or len(kw.types_of(node)) > 1
