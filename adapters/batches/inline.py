"""Anthropic's `{"requests": [...]}`, made into JSON Lines as it arrives. Parsed whole, it could take gigabytes."""

import re

from adapters.batches.formats import FORMATS
from adapters.core import at_most, invalid, read_object

MAX_ENVELOPE_BYTES = 8 * 1024 * 1024
_REQUEST_DEPTH = 3
_TO_STRING_END = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+', re.DOTALL)
"""It also stops at a string that does not end in this piece."""


class InlineRequests:
    """It follows only the brackets. Each line is parsed later, and the rest of the body at the end."""

    def __init__(self) -> None:
        self._depth = self._count = 0
        self._is_in_string = False
        self._backslash = b""
        self._envelope = bytearray()
        """All but the requests, each of which is left as `{}`."""

    def feed(self, chunk: bytes) -> bytes:
        chunk, self._backslash = self._backslash + chunk, b""
        lines, start, at = bytearray(), 0, 0
        while (at := self._next_mark(chunk, at)) < len(chunk):
            mark, at = chunk[at : at + 1], at + 1
            if mark == b"\\":  # What it escapes is in the next piece.
                chunk, self._backslash = chunk[:-1], mark
                break
            if mark == b'"':
                self._is_in_string = not self._is_in_string
            elif mark in b"[{":
                self._depth += 1
                if self._depth == _REQUEST_DEPTH:
                    self._envelope += chunk[start : at - 1] + b"{}"
                    start, self._count = at - 1, self._count + 1
            else:
                self._depth -= 1
                if self._depth == _REQUEST_DEPTH - 1:
                    lines += _on_one_line(chunk[start:at]) + b"\n"
                    start = at
        if self._depth >= _REQUEST_DEPTH:
            lines += _on_one_line(chunk[start:])
        else:
            self._envelope += chunk[start:]
        at_most(MAX_ENVELOPE_BYTES, len(self._envelope), "bytes between its requests")
        return bytes(lines)

    def close(self) -> None:
        envelope = read_object(bytes(self._envelope), "The request body")
        FORMATS["anthropic"].refuse_protections(envelope)
        requests = envelope.get("requests")
        if not (isinstance(requests, list) and requests == [{}] * self._count):
            raise invalid('The body must be {"requests": [...]}, with an object for each request.', "requests")

    def _next_mark(self, chunk: bytes, at: int) -> int:
        skipped = (_TO_STRING_END if self._is_in_string else _TO_BRACKET).match(chunk, at)
        assert skipped
        return skipped.end()


def _on_one_line(text: bytes) -> bytes:
    """JSON treats the two alike: as space between values, and as a mistake inside a string."""
    return text.replace(b"\n", b"\r")
