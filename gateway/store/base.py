"""The store's interface, and what its backends share: grouping, the deadline and recovery."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import closing
from contextvars import Context
from typing import Any, NamedTuple

from gateway.concurrency.lull import lull
from gateway.store.operations import Delete, Get, Operation, Put
from gateway.store.watchdog import Watchdog

FORMAT_VERSION = 1
TIMEOUT = 2.0
PROBE_INTERVAL = 0.2
MAX_GROUP = 256
MAX_GROUP_BYTES = 8 << 20
SLOWEST_BYTES_PER_SECOND = 10 << 20
"""A large write shows no progress until it ends, so it is given time for its size."""
READ_PAGE = 256


class StoreError(Exception):
    """The store did not answer or refused. A write that ends so was applied whole or not at all."""


class UnknownFormat(StoreError):
    """The store was written by a later release. Unlike an outage, this will not pass."""


class Conflict(Exception):
    """A key did not hold what the batch expected, so nothing was done."""


class Batch(NamedTuple):
    operations: Sequence[Operation]
    expected: Sequence[tuple[Get, bytes | None]]
    size: int = 0
    """Of the values that it writes."""


Outcome = list[Any] | Exception
Waiting = tuple[Batch, asyncio.Future[list[Any]]]


def unknown_format(found: object) -> UnknownFormat:
    return UnknownFormat(
        f"it has format version {found}, and this gateway knows only version {FORMAT_VERSION}. "
        "Upgrade the gateway or give it another store"
    )


class Store(ABC):
    """Runs batches in the order given. Those that wait together share one commit or round trip."""

    spans_hosts = False
    """Whether processes on other machines may use it too."""

    def __init__(self, name: str) -> None:
        self.name = name
        """Where the store is, without credentials."""
        self._waiting: list[Waiting] = []
        self._worker: asyncio.Task[None] | None = None
        self._outage: str | None = None
        self._failure = StoreError
        self._closed = False

    async def batch(self, *operations: Operation, expect: Mapping[str, bytes | None] | None = None) -> list[Any]:
        """Run the operations atomically and in order, and give the result of each.

        Raises `Conflict` unless each key of `expect` has that value (None: no value).
        Cancelling the caller does not withdraw the batch.
        """
        if self._closed:
            raise StoreError(f"The store at {self.name} is closed")
        if self._outage:
            raise self._failure(self._outage)
        expected = [(Get(key), value) for key, value in expect.items()] if expect else []
        future: asyncio.Future[list[Any]] = asyncio.get_running_loop().create_future()
        size = sum([len(step.value) for step in operations if type(step) is Put])
        self._waiting.append((Batch(operations, expected, size), future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work(), name="store", context=Context())
        return await future

    async def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        """A page at a time, so that other batches get their turn. Only `batch` reads atomically."""
        values = []
        for start in range(0, len(keys), READ_PAGE):
            values += await self.batch(*map(Get, keys[start : start + READ_PAGE]))
        return values

    async def get(self, key: str) -> bytes | None:
        return (await self.get_many([key]))[0]

    async def put(self, key: str, value: bytes, ttl: float | None) -> None:
        await self.batch(Put(key, value, ttl))

    async def delete(self, key: str) -> bool:
        return bool((await self.batch(Delete(key)))[0])

    async def check(self) -> None:
        """Raise `StoreError` unless the store answers and has a known format."""
        await self.batch()

    async def close(self) -> None:
        """Finish the batches already given, then let go of the backend."""
        if self._closed:
            return
        self._closed = True
        if self._worker and not self._worker.done():
            await asyncio.wait([self._worker])
        await self._disconnect()

    @abstractmethod
    async def _run(self, batches: list[Batch]) -> list[Outcome]:
        """Give each batch's results or its own error. Raise if the backend as a whole failed."""

    @abstractmethod
    async def _disconnect(self) -> None: ...

    @abstractmethod
    def _progress(self) -> int:
        """A number that changes whenever the backend shows that it is alive."""

    def _next_group(self) -> list[Waiting]:
        count = size = 0
        while count < min(len(self._waiting), MAX_GROUP) and size < MAX_GROUP_BYTES:
            size += self._waiting[count][0].size
            count += 1
        group, self._waiting = self._waiting[:count], self._waiting[count:]
        return group

    async def _work(self) -> None:
        while self._waiting:
            if self._waiting[0][0].size:  # More values then share the commit, and its thread has the GIL to itself.
                await lull()
            group = self._next_group()
            outcomes = await self._attempt([batch for batch, _ in group])
            if outcomes is None:
                group, self._waiting = group + self._waiting, []
                outcomes = [self._failure(self._outage) for _ in group]
            for (_, future), outcome in zip(group, outcomes, strict=True):
                if future.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    future.set_exception(outcome)
                else:
                    future.set_result(outcome)
        # Callers fail at once during an outage, so it is these probes that find its end.
        while self._outage and not self._closed:
            if await self._attempt([Batch((), ())]) is None:
                await asyncio.sleep(PROBE_INTERVAL)

    async def _attempt(self, batches: list[Batch]) -> list[Outcome] | None:
        seconds = TIMEOUT + sum([batch.size for batch in batches]) / SLOWEST_BYTES_PER_SECOND
        try:
            async with asyncio.timeout(None) as timeout:
                with closing(Watchdog(timeout, seconds, self._progress)):
                    outcomes = await self._run(batches)
        except Exception as error:
            self._outage = self._describe(error)
            self._failure = UnknownFormat if isinstance(error, UnknownFormat) else StoreError
            return None
        self._outage = None
        return outcomes

    def _describe(self, error: Exception) -> str:
        reason = f"no answer in {TIMEOUT:g} s" if isinstance(error, TimeoutError) else error
        return f"The store at {self.name} cannot be used: {reason}"
