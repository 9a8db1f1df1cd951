"""Has a client's recording checked and cut, in a process of its own.

FFmpeg parses a stranger's bytes there. So it cannot crash the gateway, read its secrets from memory or hold its GIL,
and it can be stopped at any moment.
"""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from adapters.audio.timeline import Span
from adapters.core import ApiError, Json, invalid, loads, write_text
from gateway.concurrency.queues import CallerQueues
from gateway.context import Hold
from gateway.media.children import start_child

MAX_SECONDS = 4 * 3600
PIECE_BYTES = 14_500_000
"""As base64, it leaves room under 20 MB: the lowest limit on a request's size that Google states."""
MARGIN_SECONDS = 0.5
"""A decoder may find a little more in a piece, such as its padding."""
SMALL_BYTES = 1024 * 1024
AT_ONCE = 2
"""Of small files, and as many of large ones. So dictation does not wait for a meeting."""
_SLICE = 1024 * 1024
_PROGRAM = Path(__file__).with_name("cutter.py")

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Piece:
    mime_type: str
    data: str
    """Base64."""
    span: Span


@dataclass(frozen=True, slots=True)
class Recording:
    pieces: list[Piece]
    flaws: list[str]
    """What the client should know is missing from them."""


def memory_to_cut(size: int) -> int:
    """About the bytes that a process takes: Python with FFmpeg, the file, and the frames of one piece."""
    return 40 * 2**20 + size + min(20 * size, 110 * 2**20)


class Cutters:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(2 * AT_ONCE, "recordings")
        self._places = {is_small: asyncio.Semaphore(AT_ONCE) for is_small in (True, False)}
        self._callers = {is_small: CallerQueues() for is_small in (True, False)}

    @asynccontextmanager
    async def turn(self, caller: str, size: int) -> AsyncIterator[None]:
        """A caller has one place at a time, so its queue is not another's."""
        is_small = size < SMALL_BYTES
        async with self._callers[is_small].turn(caller), self._places[is_small]:
            yield

    async def cut(self, param: str, audio: bytes | str, piece_seconds: float, hold: Hold) -> Recording:
        """Call it in a turn. A `str` is base64. No piece is given unless the whole file is sound."""
        order = {
            "is_base64": isinstance(audio, str),
            "most_seconds": MAX_SECONDS,
            "piece_seconds": piece_seconds - MARGIN_SECONDS,
            "piece_bytes": PIECE_BYTES,
        }
        run, process, pieces = asyncio.get_running_loop().run_in_executor, _Process(order), []
        try:
            await run(self._threads, process.write, audio)
            while "size" in (line := await run(self._threads, process.read_line)):
                hold(line["size"])
                data = await run(self._threads, process.read_text, line["size"])
                pieces.append(Piece(line["type"], data, Span(line["seconds"], [*map(tuple, line["anchors"])])))
        finally:
            process.kill()
            self._threads.submit(process.close)
        if "flaws" in line:
            return Recording(pieces, line["flaws"])
        raise _failure(line, param)


class _Process:
    """Its reads and writes block, so they are for a thread."""

    def __init__(self, order: Json) -> None:
        self._process = start_child(_PROGRAM, write_text(order))
        self._input, self._output = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        self.kill = self._process.kill

    def write(self, audio: bytes | str) -> None:
        with suppress(BrokenPipeError), self._input:
            for start in range(0, len(audio), _SLICE):
                part = audio[start : start + _SLICE]
                self._input.write(part.encode() if isinstance(part, str) else part)

    def read_line(self) -> Json:
        line = self._output.readline()
        return cast(Json, loads(line)) if line.endswith(b"\n") else {"status": self._process.wait()}

    def read_text(self, size: int) -> str:
        return self._output.read(size).decode("ascii")

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            pass


def _failure(line: Json, param: str) -> ApiError:
    if "refusal" in line:
        code, message = line["refusal"]
        return invalid(message, param, code)
    if line["status"] == -signal.SIGXCPU:
        return invalid("The recording takes too long to decode. Send it in parts.", param, "audio_too_long")
    log.error("The process that reads a recording ended with status %s.", line["status"])
    return ApiError(500, "The gateway failed to read this recording.", "internal_error", param)
