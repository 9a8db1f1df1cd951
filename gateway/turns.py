"""Shares the event loop's time among callers."""

import asyncio
import time

SLICE_SECONDS = 0.05
GAP_SECONDS = 0.002
"""Long enough for the several rounds of the loop that a small request takes."""


class Turns:
    """Without this, a hundred large requests that arrive together would be translated back to back."""

    def __init__(self) -> None:
        self._began: dict[str, float] = {}
        """When each caller's work began in this round of the loop."""
        self._ended: dict[str, asyncio.Event] = {}

    async def take(self, caller: str) -> None:
        """Await it before work that may be slow. It waits only if the caller has had its slice of this round."""
        while (began := self._began.get(caller)) is not None:
            if time.monotonic() - began < SLICE_SECONDS:
                return
            await self._ended.setdefault(caller, asyncio.Event()).wait()
        self._began[caller] = time.monotonic()
        asyncio.get_running_loop().call_soon(self._end_round, caller)

    def _end_round(self, caller: str) -> None:
        if time.monotonic() - self._began[caller] >= SLICE_SECONDS:
            asyncio.get_running_loop().call_later(GAP_SECONDS, self._end_slice, caller)
        else:
            del self._began[caller]

    def _end_slice(self, caller: str) -> None:
        del self._began[caller]
        if ended := self._ended.pop(caller, None):
            ended.set()
