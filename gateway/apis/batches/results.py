"""A running batch's results, kept so that a crash loses none.

Each group of results goes into the store, sealed, in one step with the batch's counts. Every few megabytes they move
on into blobs, where a large group goes at once. At the end, the blobs are joined into the two files.
"""

import time
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import NamedTuple

import orjson

from adapters.core import ApiError
from gateway.apis.batches.records import Batch, BatchRecords
from gateway.billing.periods import DAY
from gateway.files import Blob, Blobs
from gateway.store import Delete, Get, Index, Operation, Put, Range

SPOOL_BYTES = 4 * 1024 * 1024
SPOOL_GROUPS = 250


class Result(NamedTuple):
    position: int
    """Among the lines that are not blank."""
    line: bytes
    has_succeeded: bool
    is_flex: bool


class _Group(NamedTuple):
    positions: list[int]
    succeeded: bytes
    failed: bytes


class Results:
    def __init__(self, records: BatchRecords, blobs: Blobs, batch: Batch) -> None:
        self._records, self._blobs, self._batch = records, blobs, batch
        self._key = ""
        self._done_key = f"batch-done:{batch.id}"
        self.is_done = bytearray(batch.lines)
        """By position."""

    @property
    def is_spool_full(self) -> bool:
        return self._batch.spooled >= SPOOL_GROUPS or self._batch.spooled_bytes >= SPOOL_BYTES

    async def load(self) -> None:
        if stored := (await self._records.batch(Get(self._done_key)))[0]:
            self.is_done = bytearray(zlib.decompress(stored))
        for group in await self._spool():
            self._mark(group.positions)

    async def prepare(self) -> None:
        """Before the first `add`, so that no result then waits for the place for files."""
        batch = self._batch
        if batch.spool_key is None:
            batch.spool_key = await self._blobs.write_key(batch.kept_until)
            await self._records.save(batch)
        await self._read_key()

    async def add(self, results: list[Result]) -> None:
        batch, totals = self._batch, self._batch.totals
        for result in results:
            totals.succeeded += result.has_succeeded
            totals.failed += not result.has_succeeded
            totals.full_price += result.has_succeeded and not result.is_flex
        group = _Group(
            [result.position for result in results],
            b"".join([result.line for result in results if result.has_succeeded]),
            b"".join([result.line for result in results if not result.has_succeeded]),
        )
        self._mark(group.positions)
        if len(group.succeeded) + len(group.failed) >= SPOOL_BYTES:
            with suppress(ApiError):  # They are paid for, so the store takes them if the place for files does not.
                return await self.empty_spool(group)
        header = orjson.dumps([group.positions, len(group.succeeded)], option=orjson.OPT_APPEND_NEWLINE)
        sealed = self._blobs.seal(self._key, b"".join([header, group.succeeded, group.failed]))
        put = Put(self._spool_key(batch.spooled), sealed, batch.ttl())
        batch.spooled, batch.spooled_bytes = batch.spooled + 1, batch.spooled_bytes + len(sealed)
        return await self._records.save(batch, put)

    async def empty_spool(self, *unspooled: _Group) -> None:
        batch, groups = self._batch, [*await self._spool(), *unspooled]
        operations: list[Operation] = [Delete(self._spool_key(number)) for number in range(batch.spooled)]
        operations.append(Put(self._done_key, zlib.compress(self.is_done, 1), batch.ttl()))
        for has_succeeded in (True, False):
            if any(pieces := [group.succeeded if has_succeeded else group.failed for group in groups]):
                blob = await self._blobs.write(_each(pieces), time.time() + DAY)  # Unless it is listed, it is swept.
                part, place = orjson.dumps(blob).decode(), batch.lines - batch.unanswered
                operations.append(Index(self._parts_key(has_succeeded), part, place, batch.ttl()))
                operations.append(self._blobs.expiry(blob, batch.kept_until))
        batch.spooled = batch.spooled_bytes = 0
        await self._records.save(batch, *operations)

    async def read(self, *, has_succeeded: bool) -> AsyncGenerator[bytes]:
        for part in await self._parts(has_succeeded):
            async with aclosing(self._blobs.read(part)) as chunks:
                async for chunk in chunks:
                    yield chunk
        for group in await self._spool():
            yield group.succeeded if has_succeeded else group.failed

    async def erasure(self, now: float) -> list[Operation]:
        """Operations that remove them all, and have the blobs swept."""
        parts = [*await self._parts(True), *await self._parts(False), *filter(None, [self._batch.spool_key])]
        spool = map(self._spool_key, range(self._batch.spooled))
        keys = [self._done_key, self._parts_key(True), self._parts_key(False), *spool]
        return [*map(Delete, keys), *(self._blobs.expiry(part, now) for part in parts)]

    async def _read_key(self) -> str:
        assert self._batch.spool_key
        self._key = self._key or await self._blobs.read_key(self._batch.spool_key)
        return self._key

    async def _spool(self) -> list[_Group]:
        groups = []
        for sealed in await self._records.batch(*(Get(self._spool_key(each)) for each in range(self._batch.spooled))):
            header, _, lines = self._blobs.unseal(await self._read_key(), sealed or b"").partition(b"\n")
            positions, size = orjson.loads(header)
            groups.append(_Group(positions, lines[:size], lines[size:]))
        return groups

    async def _parts(self, has_succeeded: bool) -> list[Blob]:
        (members,) = await self._records.batch(Range(self._parts_key(has_succeeded)))
        return [Blob(**orjson.loads(member)) for member, _ in members]

    def _mark(self, positions: list[int]) -> None:
        for position in positions:
            self.is_done[position] = True

    def _spool_key(self, number: int) -> str:
        return f"batch-spool:{self._batch.id}:{number}"

    def _parts_key(self, has_succeeded: bool) -> str:
        return f"batch-{'output' if has_succeeded else 'errors'}:{self._batch.id}"


async def _each(pieces: list[bytes]) -> AsyncIterator[bytes]:
    for piece in pieces:
        yield piece
