"""Encrypted objects of any size, each with a time at which it is deleted.

A blob is kept in segments, each an object of its own. So memory is flat, a slow reader holds no connection to the
bucket, and a crash leaves no multipart upload, whose parts no listing would show.
"""

import asyncio
import logging
import math
import os
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass

from adapters.core import ApiError
from gateway.concurrency import parallel
from gateway.files.errors import lost, needing_store, not_shared, unavailable
from gateway.files.keys import BlobKeys, decrypt, encrypt
from gateway.files.places import Place
from gateway.store import Index, Operation, Range, Store, StoreError, Trim, Unindex

SEGMENT_BYTES = 2 * 1024 * 1024
"""Part of the stored format."""
WORKING_BYTES = 2 * SEGMENT_BYTES
"""The memory that a read or a write takes."""
PIECE_BYTES = 128 * 1024
PARALLEL_COPIES = 8
DUE = "files:due"
"""Every blob that may exist, by when to delete it."""
PLACES = "files:places"
"""The places that replicas use, by when one last said so."""
SWEEP_SECONDS = 10
SWEEP_PAGE = 100
RETRY_SECONDS = 300
SILENT_BEATS = 3
"""A place that no replica has named for this many sweeps is no longer in use."""
WRITE_SECONDS = 3600
"""A blob that has not grown for this long was left by a crash."""
LATE_WRITE_SECONDS = 120
"""A write that was cancelled may still land for this long."""
FORGET_SECONDS = 30 * 86400
"""A blob that is overdue by this much is in a place that nobody uses now."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Blob:
    name: str
    key: str
    size: int

    def __repr__(self) -> str:
        return f"Blob({self.name}, {self.size} bytes)"

    @property
    def segments(self) -> range:
        return range(math.ceil(self.size / SEGMENT_BYTES))


class Blobs:
    """Every failure is an ApiError, which is a 503 if it may pass. Those of a blob's source go through unchanged."""

    def __init__(self, store: Store, place: Place | None, secret: str | None = None) -> None:
        self._store, self._given_place, self._keys = store, place, BlobKeys(secret)

    async def check(self) -> None:
        """Raises unless every replica would see what this process writes."""
        await self._shared_identity()

    async def write(self, chunks: AsyncIterable[bytes], expires_at: float) -> Blob:
        """It is durable when this returns."""
        key, size = self._keys.new(), 0
        cipher = self._keys.cipher(key, "segments")
        async with self._creating(expires_at) as name, aclosing(_segments(chunks)) as segments:
            async for segment in segments:
                if number := size // SEGMENT_BYTES:
                    await self._postpone(name, time.time() + WRITE_SECONDS)
                await self._place.put(name, number, encrypt(cipher, segment, b"%d" % number))
                size += len(segment)
        return Blob(name, key, size)

    async def read(self, blob: Blob) -> AsyncGenerator[bytes]:
        """No piece is given before it has been authenticated."""
        cipher = self._keys.cipher(blob.key, "segments")
        for number in blob.segments:
            async with self._finding(blob):
                segment = decrypt(cipher, await self._place.get(blob.name, number), b"%d" % number)
            for start in range(0, len(segment), PIECE_BYTES):
                yield segment[start : start + PIECE_BYTES]
            del segment

    async def copy(self, blob: Blob, expires_at: float) -> Blob:
        """It has the same key, and outlives the original."""
        async with self._creating(expires_at) as name, self._finding(blob):
            await parallel.each(lambda at: self._place.copy(blob.name, name, at), blob.segments, PARALLEL_COPIES)
        return Blob(name, blob.key, blob.size)

    async def delete(self, blob: Blob) -> None:
        """If its place cannot be reached, a sweep finishes the work."""
        with needing_store():
            await self._store.batch(self.expiry(blob, time.time()))
        with suppress(ApiError, StoreError):
            if await self._is_here(blob.name):
                await self._remove(blob.name)

    def expiry(self, blob: Blob, expires_at: float) -> Operation:
        """Moves the time of its deletion."""
        return Index(DUE, blob.name, expires_at, None)

    async def write_key(self, expires_at: float) -> Blob:
        """A new key for `seal`. It is kept as a blob, so that the store alone cannot open what it seals."""

        async def key() -> AsyncIterator[bytes]:
            yield self._keys.new().encode()

        return await self.write(key(), expires_at)

    async def read_key(self, blob: Blob) -> str:
        return b"".join([piece async for piece in self.read(blob)]).decode()

    def seal(self, key: str, data: bytes) -> bytes:
        """For a small value that is kept in the store."""
        return encrypt(self._keys.cipher(key, "values"), data)

    def unseal(self, key: str, sealed: bytes) -> bytes:
        return decrypt(self._keys.cipher(key, "values"), sealed)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        jobs = [self.sweep, self.check] if self._store.spans_hosts else [self.sweep]

        async def repeat(job: Callable[[], Awaitable[None]]) -> None:
            while self._given_place:
                try:
                    await job()
                except (ApiError, StoreError):
                    pass  # The next round tries again.
                except Exception:
                    log.exception("The upkeep of files failed")
                await asyncio.sleep(SWEEP_SECONDS)

        tasks = [asyncio.create_task(repeat(job), name="files") for job in jobs]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()

    async def sweep(self) -> None:
        """Deletes what is due."""
        now, low = time.time(), -math.inf
        while due := (await self._store.batch(Range(DUE, low, now, SWEEP_PAGE)))[0]:
            for name, since in due:
                if await self._is_here(name):
                    try:
                        await self._remove(name)
                    except ApiError:
                        await self._store.batch(Index(DUE, name, now + RETRY_SECONDS, None))
                elif since < now - FORGET_SECONDS:
                    await self._store.batch(Unindex(DUE, name))
            low = math.nextafter(due[-1][1], math.inf)

    @property
    def _place(self) -> Place:
        if not self._given_place:
            raise not_shared("This gateway's store is Redis, and its replicas have no shared place for files")
        return self._given_place

    async def _shared_identity(self) -> str:
        identity, now = await self._place.identity(), time.time()
        if self._store.spans_hosts:
            silence = SILENT_BEATS * SWEEP_SECONDS
            with needing_store():
                *_, places = await self._store.batch(
                    Trim(PLACES, high=now - silence), Index(PLACES, identity, now, silence), Range(PLACES, limit=2)
                )
            if len(places) > 1:
                raise not_shared("This gateway's replicas do not all see the same place for files")
        return identity

    async def _is_here(self, name: str) -> bool:
        return not self._store.spans_hosts or name.endswith(await self._place.identity())

    @asynccontextmanager
    async def _creating(self, expires_at: float) -> AsyncIterator[str]:
        """Gives a new name, which is in the index before anything has it."""
        name = f"{os.urandom(16).hex()}-{await self._shared_identity()}"
        with needing_store():
            await self._store.batch(Index(DUE, name, time.time() + WRITE_SECONDS, None))
        try:
            async with self._place.creating(name):
                yield name
            await self._postpone(name, expires_at)
        except (Exception, asyncio.CancelledError):
            with suppress(StoreError):
                await self._store.batch(Index(DUE, name, time.time() + LATE_WRITE_SECONDS, None))
            with suppress(ApiError):
                await self._place.remove(name)
            raise

    async def _postpone(self, name: str, until: float) -> None:
        with needing_store():
            (was_swept,) = await self._store.batch(Index(DUE, name, until, None))
        if was_swept:
            raise unavailable("the file took too long to write")

    @asynccontextmanager
    async def _finding(self, blob: Blob) -> AsyncIterator[None]:
        try:
            yield
        except FileNotFoundError:
            if await self._is_here(blob.name):
                raise lost("missing") from None
            raise not_shared("The file was stored in a place that this replica does not see") from None

    async def _remove(self, name: str) -> None:
        await self._place.remove(name)
        await self._store.batch(Unindex(DUE, name))


async def _segments(chunks: AsyncIterable[bytes]) -> AsyncGenerator[bytearray]:
    """Each is valid until the next is asked for."""
    segment = bytearray()
    async for chunk in chunks:
        rest = memoryview(chunk)
        while rest:
            room = SEGMENT_BYTES - len(segment)
            segment += rest[:room]
            rest = rest[room:]
            if len(segment) == SEGMENT_BYTES:
                yield segment
                segment.clear()
    if segment:
        yield segment
