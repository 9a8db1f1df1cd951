"""Encodes speech off the event loop."""

import asyncio
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.media.encoder import Encoder

STEP_BYTES = 24_000
"""Half a second. Between steps, other requests get the thread, and one whose client has left stops."""
_threads = ThreadPoolExecutor(2, "speech")


def memory_for(format_name: str) -> int:
    """About the bytes that an encoder takes."""
    return (8 if format_name == "flac" else 1) * 1024 * 1024


async def encoded(samples: AsyncGenerator[bytes], format_name: str, rate: int, speed: float) -> AsyncGenerator[bytes]:
    """The encoder is made while the first samples are awaited. It gives nothing, not even a header, before them."""
    run = asyncio.get_running_loop().run_in_executor
    opening = run(_threads, _open, format_name, rate, speed)
    try:
        async with aclosing(samples):
            async for piece in samples:
                encoder = await opening
                for start in range(0, len(piece), STEP_BYTES):
                    if output := await run(_threads, encoder.feed, piece[start : start + STEP_BYTES]):
                        yield output
        if output := await run(_threads, (await opening).finish):
            yield output
    finally:
        opening.cancel()


def _open(format_name: str, rate: int, speed: float) -> "Encoder":
    from gateway.media.encoder import Encoder

    return Encoder(format_name, rate, speed)
