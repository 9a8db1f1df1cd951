"""Work on images that must not hold up the event loop: pixels in a thread or a process, and base64 in turns."""

import asyncio
import binascii
import io
import pickle
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from adapters.images.codec import BadImage, Picture
from adapters.images.reply import Parts, pieces_of
from adapters.interactions.blobs import base64_digits
from gateway.concurrency.queues import CallerQueues
from gateway.context import RequestContext
from gateway.guard.load import Load
from gateway.media.children import start_child

RESERVED_BYTES = 64 * 2**20
"""Pages take no memory until they are written. A buffer that grew would be copied on the event loop."""
LARGE_WORK = 64 * 2**20
"""About five megapixels. Anything less is done before a process would have started."""


class CodecQueue:
    """Converts one image at a time, and callers take turns.

    A 4K image takes 150 MB. Pillow would also keep the GIL for up to 0.2 s to copy it, so that gets a process.
    """

    def __init__(self, load: Load) -> None:
        self._load = load
        self._free = asyncio.Lock()
        self._queues = CallerQueues()
        # Its own, as work goes on after its request is cancelled, and must still count against the bound.
        self._thread = ThreadPoolExecutor(1, "images")

    async def run(self, context: RequestContext, work: Callable[[], Picture], size: int) -> Picture:
        """The work takes `size` bytes of memory. If it takes none it is quick, and need not queue."""
        if not size:
            return await asyncio.to_thread(work)
        async with self._queues.turn(context.caller.name), self._free:
            self._load.hold(context, size)
            try:
                placed = partial(_in_process, work) if size > LARGE_WORK else work
                return await asyncio.get_running_loop().run_in_executor(self._thread, placed)
            finally:
                self._load.count(context, -size)


def _in_process(work: Callable[[], Picture]) -> Picture:
    with start_child(Path(__file__).with_name("converter.py")) as child:
        assert child.stdin and child.stdout
        try:
            with child.stdin:
                pickle.dump(work, child.stdin)
            outcome: Picture | BadImage = pickle.load(child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):  # It has crashed, or was killed for its memory.
            raise BadImage("an image that the gateway failed to convert") from None
    if isinstance(outcome, BadImage):
        raise outcome
    return outcome


class Base64Decoder:
    """Takes either alphabet, with or without padding, cut anywhere."""

    def __init__(self) -> None:
        self._file, self._rest, self._is_valid = io.BytesIO(bytes(RESERVED_BYTES)), b"", True

    def feed(self, piece: bytes) -> None:
        digits = self._rest + base64_digits(piece)
        whole = len(digits) // 4 * 4
        self._decode(digits[:whole])
        self._rest = digits[whole:]

    def close(self) -> bytes:
        self._decode(self._rest + b"=" * (-len(self._rest) % 4))
        if not self._is_valid:
            raise BadImage("not whole base64")
        self._file.truncate()
        return self._file.getvalue()

    def _decode(self, digits: bytes) -> None:
        try:
            self._file.write(binascii.a2b_base64(digits, strict_mode=True))
        except binascii.Error:
            self._is_valid = False


async def in_turns(parts: Parts) -> AsyncGenerator[bytes]:
    """`binascii` keeps the GIL, so a thread would not help."""
    for piece in pieces_of(parts):
        yield piece
        await asyncio.sleep(0)
