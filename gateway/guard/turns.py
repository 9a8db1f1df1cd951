"""Shares the event loop's time among callers."""

import asyncio
import time

from gateway.context import RequestContext

SLICE_SECONDS = 0.05
GAP_SECONDS = 0.002
"""Long enough for the several rounds of the loop that a probe or a new connection takes."""


class Turns:
    """Without this, a hundred large requests that arrive together would be translated back to back."""

    def __init__(self) -> None:
        self._began: float | None = None
        """When work began in this round of the loop."""
        self._last_caller = ""
        self._overran_at: dict[str, float] = {}
        """When each caller last used up a slice. The longer ago, the sooner its turn."""
        self._waiting: dict[str, asyncio.Event] = {}

    async def take(self, context: RequestContext) -> None:
        """Await it before each step whose time grows with the request. It waits only if this slice is used up."""
        caller = context.caller.name
        while self._began is not None and time.monotonic() - self._began >= SLICE_SECONDS:
            await self._waiting.setdefault(caller, asyncio.Event()).wait()
        if self._began is None:
            self._began = time.monotonic()
            asyncio.get_running_loop().call_soon(self._end_round, self._began)
        self._last_caller = caller

    def _end_round(self, began: float) -> None:
        if (now := time.monotonic()) - began < SLICE_SECONDS:
            self._began = None
        else:
            self._overran_at[self._last_caller] = now
            asyncio.get_running_loop().call_later(GAP_SECONDS, self._end_gap)

    def _end_gap(self) -> None:
        self._began, waiting, self._waiting = None, self._waiting, {}
        for caller in sorted(waiting, key=lambda caller: self._overran_at.get(caller, 0)):
            waiting[caller].set()
