"""Putting off work that is cheaper in bulk, for as long as that delays nobody."""

import asyncio
import time

IDLE_TURN = 0.0001
LONGEST_WAIT = 0.01


async def lull() -> None:
    """Wait until the event loop has nothing else to do, which a quick turn of it shows."""
    start = now = time.monotonic()
    while now - start < LONGEST_WAIT:
        await asyncio.sleep(0)
        before, now = now, time.monotonic()
        if now - before < IDLE_TURN:
            return
