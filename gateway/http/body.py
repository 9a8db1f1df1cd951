"""A request's body as it arrives, held to the limits on its size."""

from typing import NamedTuple

from adapters.core import ApiError
from adapters.core.parsing import LARGE_BODY, ValueCounter, may_have_too_many_values

COPIES = 2
"""One parsed and one written for Vertex. Room for both is taken now, so that a refusal comes before the work."""
HUGE_BODY = 8 * 1024 * 1024
"""More than any context window's text. A larger body's values are counted as it arrives, so as not to stall others."""


class SizeLimit(NamedTuple):
    megabytes: float
    setting: str
    spare_bytes: int = 0
    """For what wraps the content that the limit is meant for."""

    def check(self, size: int) -> None:
        if size > self.megabytes * 1024 * 1024 + self.spare_bytes:
            reason = f"The request body is larger than the limit of {self.megabytes:g} MB ({self.setting})."
            raise ApiError(413, reason, "request_too_large")


class TimeLimit(NamedTuple):
    seconds: float
    setting: str


class JsonBody:
    __slots__ = ("_counter", "_most_values", "_pieces", "size")

    def __init__(self, most_values: int) -> None:
        self.size = 0
        self._most_values = most_values
        self._pieces: list[bytes] = []
        self._counter: ValueCounter | None = None

    def add(self, piece: bytes) -> None:
        self.size += len(piece)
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
