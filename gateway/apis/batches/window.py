"""How many of a batch's lines are open at once."""

import asyncio
import random
import time
from collections import deque
from collections.abc import Callable

FIRST_SIZE = 32
COPIES = 4
"""Of a line or a result, on its way through the gateway."""
LONGEST_PAUSE = 30


class Window:
    """As TCP's: it grows by one for each success, and halves when a failure is to be waited out.

    So in an outage, or at a rate limit, one line tries for all.
    """

    def __init__(self, share: Callable[[], tuple[float, float]], least_pause: float) -> None:
        """`share` gives the most lines, and the most bytes of memory, that the batch may have now."""
        self.successes = 0
        self._share, self._least_pause = share, least_pause
        self._unforeseen = 0.0
        """The bytes that recent lines took beyond their stated size, for their results and media."""
        self._size: float = FIRST_SIZE
        self._open = self._lines = self._bytes = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._line_ended = asyncio.Event()
        self._halved_at = 0.0
        self._failing_since: float | None = None

    async def admit(self, size: int) -> None:
        """A new line. It holds its memory until `discharge`, and has a place until `leave`."""
        while self._lines and not self._has_room(size):
            self._line_ended.clear()
            await self._line_ended.wait()
        await self.enter()
        self._lines, self._bytes = self._lines + 1, self._bytes + size

    def discharge(self, size: int) -> None:
        self._lines, self._bytes = self._lines - 1, self._bytes - size
        self._line_ended.set()

    async def enter(self) -> None:
        self._waiting.append(place := asyncio.get_running_loop().create_future())
        self._let_in()
        await place

    def leave(self) -> None:
        self._open -= 1
        self._let_in()

    def note_success(self, unforeseen_bytes: int) -> None:
        self.successes += 1
        self._size, self._failing_since = self._size + 1, None
        self._unforeseen = max(self._unforeseen * 0.9, unforeseen_bytes)

    def note_failure(self, started: float) -> float:
        """Of a try that started then. Gives the seconds to pause, which grow with the time since the last success."""
        now = time.monotonic()
        if started > self._halved_at:
            self._size, self._halved_at = max(self._size / 2, 1), now
        self._failing_since = self._failing_since or now
        return min(max((now - self._failing_since) / 2, self._least_pause), LONGEST_PAUSE) * random.uniform(0.5, 1)

    def _has_room(self, size: int) -> bool:
        most_lines, most_bytes = self._share()
        memory = COPIES * (self._bytes + size + (self._lines + 1) * self._unforeseen)
        return self._lines < most_lines and memory <= most_bytes

    def _let_in(self) -> None:
        self._size = max(min(self._size, self._share()[0]), 1)
        while self._waiting and self._open + 1 <= self._size:
            if not (place := self._waiting.popleft()).done():
                place.set_result(None)
                self._open += 1
