"""Reads an interaction without holding its media.

A blob is a string under a `data` key. The scanner lifts each one out and leaves its number in its place.
"""

import binascii
import re
from collections.abc import Iterator
from dataclasses import dataclass

from adapters.core import bad_reply

# Inside a string every quote is escaped, so this can match only the end of a key and the start of its value.
_OPENING = re.compile(rb'"data"\s{0,16}:\s{0,16}"')
_LONGEST_OPENING = 40
_WHOLE_CHARACTERS = re.compile(rb'(?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+')
_LONGEST_ESCAPE = 6
_PLACEHOLDER = re.compile(rb'(?<="data":")(\d+)')
_ESCAPE = re.compile(rb"\\u00([0-7][0-9a-fA-F])|\\[nr]")
_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")


@dataclass(slots=True)
class Blob:
    length: int = 0
    """As it is written in JSON."""
    digits: int = 0
    pieces: list[bytes] | None = None
    """None if it was not kept."""

    @property
    def size(self) -> int:
        """Once decoded from base64."""
        return self.digits * 3 // 4


class Scanner:
    def __init__(self) -> None:
        self.count = 0
        self._skeleton = bytearray()
        self._rest = b""
        self._is_inside = False

    @property
    def size(self) -> int:
        """Of all that is not a blob."""
        return len(self._skeleton)

    def feed(self, chunk: bytes) -> Iterator[tuple[int, bytes]]:
        """Pieces of blobs, perhaps empty, each with its blob's number. No piece ends inside an escape."""
        data, at = self._rest + chunk, 0
        while True:
            if self._is_inside:
                end = _end_of_text(data, at)
                yield self.count - 1, data[at:end]
                at = end
                if data[end : end + 1] != b'"':
                    break
                self._skeleton += b'"'
                self._is_inside, at = False, end + 1
            opening = _OPENING.search(data, at)
            end = opening.end() if opening else max(at, len(data) - _LONGEST_OPENING)
            self._skeleton += data[at:end]
            at = end
            if not opening:
                break
            self._skeleton += b"%d" % self.count
            self._is_inside = True
            self.count += 1
        self._rest = data[at:]

    def skeleton(self) -> bytes:
        return bytes(self._skeleton) + self._rest


def _end_of_text(data: bytes, start: int) -> int:
    end = quote if (quote := data.find(b'"', start)) >= 0 else len(data)
    if data.find(b"\\", start, end) < 0:
        return end
    match = _WHOLE_CHARACTERS.match(data, start)
    assert match
    if data[match.end() : match.end() + 1] == b"\\" and len(data) - match.end() >= _LONGEST_ESCAPE:
        raise bad_reply("Vertex AI's reply is not JSON.")
    return match.end()


def around_blobs(skeleton: bytes) -> tuple[list[bytes], list[int]]:
    """Splits compact JSON that was made from a skeleton: the text around the blobs, and their numbers."""
    parts = _PLACEHOLDER.split(skeleton)
    return parts[::2], [int(number) for number in parts[1::2]]


def base64_digits(piece: bytes) -> bytes:
    """Without padding or JSON's escapes, in the standard alphabet."""
    if b"\\" in piece:
        piece = _ESCAPE.sub(lambda escape: bytes.fromhex((escape[1] or b"").decode()), piece)
    return piece.translate(_STANDARD_ALPHABET, b"=\\")


class Decoder:
    """Decodes one blob, piece by piece."""

    def __init__(self, size: int) -> None:
        self._missing = (size * 4 + 2) // 3
        self._rest = b""

    def feed(self, piece: bytes) -> bytes:
        digits = self._rest + base64_digits(piece)
        if len(digits) > self._missing:
            raise bad_reply("The video at Vertex AI is not the one that this task finished with.")
        whole = len(digits) if len(digits) == self._missing else len(digits) // 4 * 4
        self._missing -= whole
        self._rest = digits[whole:]
        try:
            return binascii.a2b_base64(digits[:whole] + b"=" * (-whole % 4), strict_mode=True)
        except binascii.Error:
            raise bad_reply("Vertex AI's video is not base64.") from None
