"""JSON from clients, read within the stated limits."""

import re
from itertools import chain
from typing import Any, NamedTuple

import orjson

from adapters.core import jsonio, limits
from adapters.core.jsonio import Json
from adapters.core.limits import MAX_NESTING, MAX_VALUES, Urls, at_most, too_many

LARGE_BODY = 2 * 1024 * 1024
"""A smaller one cannot take much time or memory to parse, whatever it holds."""
BYTES_PER_VALUE = 100
"""About what a parsed value takes in memory, beyond its text."""

_ALL_BUT_MARKS = bytes(set(range(256)) - set(b'",[{'))
_ALL_BUT_OPENINGS = _ALL_BUT_MARKS + b'"'
_HIGH, _LOW = rb"[dD][89abAB][0-9a-fA-F]{2}", rb"[dD][c-fC-F][0-9a-fA-F]{2}"
_HALF_PAIR = re.compile(rb"\\u(?:%b(?!\\u%b)|(?<!\\u%b\\u)%b)" % (_HIGH, _LOW, _HIGH, _LOW))
_MOST_ESCAPES_TO_MEND = 1_000_000
_PARSED_BEFORE_COUNTING = 64 * 1024
"""Bytes. An edit's arguments are a few long texts, which take ten times as long to scan as to parse."""
_EMBEDDED = "in its tool arguments, thinking tokens and data URLs"


class Parsed(NamedTuple):
    body: Json
    size: int
    """About how many bytes it takes in memory."""
    may_be_rounded: bool
    """If so, read it again with `jsonio.loads_exactly`."""


def read_body(raw: bytes, most_values: int = MAX_VALUES, what: str = "The request body") -> Parsed:
    body, levels = jsonio.parse_object(raw, what)
    if (values := sum(map(len, levels))) > most_values:  # Too high by some keys, but far quicker.
        values = len(jsonio.values_in(body))
    at_most(most_values, values, "JSON values")
    limits.check_counts(body, values)
    size = 2 * len(raw)
    if len(raw) > LARGE_BODY:
        size = max(text_bytes([body, *jsonio.values_in(body)]), len(raw))
        if size > max(limits.MAX_PARSED_BYTES, 2 * len(raw)):
            raise too_many(limits.MAX_PARSED_BYTES // 4, "characters in texts that hold emoji or other rare characters")
    # orjson makes a float of a long number. At the top level, that is only a knob such as `temperature`.
    has_floats = most_values == MAX_VALUES and float in map(type, chain.from_iterable(levels[2:]))
    return Parsed(body, size + values * BYTES_PER_VALUE, has_floats and jsonio.may_hold_long_number(raw))


def without_half_pairs(raw: bytes) -> bytes | None:
    """With U+FFFD for each half of a surrogate pair, which JavaScript leaves on cutting an emoji. Else None."""
    if raw.count(b"\\") > _MOST_ESCAPES_TO_MEND:
        return None
    mended, count = _HALF_PAIR.subn(rb"\\ufffd", raw.replace(b"\\\\", rb"\u005c"))
    return mended if count else None


def text_bytes(values: list[Any]) -> int:
    """Of the strings and the objects' keys among them. One emoji makes a whole string four bytes a character."""
    keys = chain.from_iterable(filter(dict.__instancecheck__, values))
    return sum(map(str.__sizeof__, chain(keys, filter(str.__instancecheck__, values))))


def may_have_too_many_values(pieces: list[bytes], most: int) -> bool:
    """Five times quicker than a `ValueCounter`, as it counts the marks inside strings too."""
    return sum([len(piece.translate(None, _ALL_BUT_MARKS)) for piece in pieces]) > 2 * most


class ValueCounter:
    """Refuses JSON that has far too many values, piece by piece and before it is parsed."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._marks = self._escapes = 0
        self._in_string = False
        self._escape = b""

    def feed(self, piece: bytes) -> None:
        self._marks += self.count(piece)
        if self._marks > 2 * self._most:  # An empty list or object has two marks.
            raise too_many(self._most, "JSON values")

    def count(self, piece: bytes) -> int:
        """The commas and opening brackets that are outside strings."""
        piece, self._escape = self._escape + piece, b""
        if b"\\" in piece:
            self._escapes += piece.count(b"\\")
            at_most(limits.MAX_ESCAPES, self._escapes, "backslashes")
            piece = piece.replace(b"\\\\", b"").replace(b'\\"', b"")
            self._escape = b"\\" if piece.endswith(b"\\") else b""
        if self._in_string and b'"' not in piece:
            return 0
        runs = piece.translate(None, _ALL_BUT_MARKS).split(b'"')
        marks = len(b"".join(runs[self._in_string :: 2]))
        self._in_string ^= len(runs) % 2 == 0
        return marks


class Embedded:
    """Reads what one request has encoded inside its strings, where the body's own limits cannot see it."""

    __slots__ = ("_characters", "_values", "media", "urls")

    def __init__(self) -> None:
        self._characters = self._values = 0
        self.urls = Urls()
        self.media: list[Any] = []
        """Each `Media` that has been read, so that nobody need search the messages for them."""

    @property
    def size(self) -> int:
        """About how many bytes all that was read takes in memory."""
        return self._characters + self._values * BYTES_PER_VALUE

    def count(self, characters: int, values: int) -> None:
        self._characters += characters
        self._values += values
        if self._characters > limits.MAX_EMBEDDED_CHARACTERS:
            raise too_many(limits.MAX_EMBEDDED_CHARACTERS, f"characters {_EMBEDDED}")
        if self._values > MAX_VALUES:
            raise too_many(MAX_VALUES, f"values {_EMBEDDED}")

    def loads(self, data: bytes) -> Any:
        """Raises ValueError for what is not JSON, or is nested too deeply."""
        if len(data) <= 2 * MAX_NESTING:
            self.count(len(data), len(data.translate(None, _ALL_BUT_OPENINGS)))
            return jsonio.loads(data)
        self.count(len(data), 0)
        if len(data) > _PARSED_BEFORE_COUNTING:
            counter = ValueCounter(MAX_VALUES)
            for start in range(0, len(data), LARGE_BODY):
                self.count(0, counter.count(data[start : start + LARGE_BODY]))
            value, has_floats = orjson.loads(data), True
        else:
            values = jsonio.values_in(value := orjson.loads(data))
            self.count(0, len(values))
            has_floats = float in map(type, [value, *values])
        if jsonio.levels_of(value) is None:
            raise ValueError("nested too deeply")
        return jsonio.loads_exactly(data) if has_floats and jsonio.may_hold_long_number(data) else value
