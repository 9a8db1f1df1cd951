"""A timeout that counts only the time in which an answer could have been heard."""

import asyncio
from collections.abc import Callable

TICK = 0.01


class Watchdog:
    """Expires a timeout once `progress` has given the same number for that many seconds.

    It counts ticks, not the clock. However long the event loop is blocked, that is one tick.
    """

    def __init__(self, timeout: asyncio.Timeout, seconds: float, progress: Callable[[], int]) -> None:
        self._timeout = timeout
        self._seconds = self._left = seconds
        self._progress = progress
        self._seen = progress()
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_later(TICK, self._tick)

    def close(self) -> None:
        self._timer.cancel()

    def _tick(self) -> None:
        seen, self._seen = self._seen, self._progress()
        self._left = self._left - TICK if seen == self._seen else self._seconds
        if self._left > 0:
            self._timer = self._loop.call_later(TICK, self._tick)
        else:
            self._timeout.reschedule(self._loop.time())
