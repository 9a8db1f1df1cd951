"""A request's body as it arrives, held to the limits on its size."""

from adapters.core import ApiError
from adapters.core.parsing import LARGE_BODY, ValueCounter, may_have_too_many_values
from gateway.context import Hold

COPIES = 2
"""One parsed and one written for Vertex. Room for both is taken now, so that a refusal comes before the work."""
HUGE_BODY = 8 * 1024 * 1024
"""More than any context window's text. A larger body's values are counted as it arrives, so as not to stall others."""


class Body:
    __slots__ = ("_counter", "_hold", "_most_mb", "_most_values", "_pieces", "size")

    def __init__(self, hold: Hold, most_mb: float, most_values: int) -> None:
        self.size = 0
        self._hold = hold
        self._most_mb = most_mb
        self._most_values = most_values
        self._pieces: list[bytes] = []
        self._counter: ValueCounter | None = None

    def check_size(self, size: int) -> None:
        if size > self._most_mb * 1024 * 1024:
            reason = f"The request body is larger than the limit of {self._most_mb:g} MB (limits.body_mb)."
            raise ApiError(413, reason, "request_too_large")

    def add(self, piece: bytes) -> None:
        self.size += len(piece)
        self.check_size(self.size)
        self._hold(COPIES * len(piece))
        self._pieces.append(piece)
        if self._counter:
            self._counter.feed(piece)
        elif self.size > HUGE_BODY:
            self._start_counting()

    def take(self) -> bytes:
        if self.size > LARGE_BODY and not self._counter and may_have_too_many_values(self._pieces, self._most_values):
            self._start_counting()
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)

    def _start_counting(self) -> None:
        self._counter = ValueCounter(self._most_values)
        for piece in self._pieces:
            self._counter.feed(piece)
