"""A JSON Lines file, cut into lines as it arrives."""

import codecs
import io
from collections.abc import Iterator

from adapters.core import invalid

_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class LineSplitter:
    """Gives each line that is not blank, with its number as an editor shows it."""

    def __init__(self, most_mb: float) -> None:
        self.number = 1
        """Of the line that is being read."""
        self._most_mb = most_mb
        self._pieces: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> Iterator[tuple[int, bytes]]:
        for piece in io.BytesIO(chunk):  # It finds the end of a long line far sooner than `split`.
            self._add(piece.removesuffix(b"\n"))
            if piece.endswith(b"\n"):
                yield from self.close()

    def close(self) -> Iterator[tuple[int, bytes]]:
        """Ends the line that is being read."""
        line = b"".join(self._pieces).removeprefix(codecs.BOM_UTF8)  # Files that were joined each bring their own.
        self._pieces, self._size = [], 0
        if line.startswith(_UTF16):
            raise invalid("The file is in UTF-16. Save it as UTF-8.", None, "invalid_encoding")
        if line and not line.isspace():
            yield self.number, line
        self.number += 1

    def _add(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._size += len(piece)
        if self._size > self._most_mb * 2**20:
            message = f"The line is longer than the limit of {self._most_mb:g} MB (limits.body_mb)."
            raise invalid(message, None, "request_too_large")
