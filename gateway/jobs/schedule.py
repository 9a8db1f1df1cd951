"""When each unfinished job of one kind is next due, and which are leased."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from adapters.core import ApiError
from gateway.http.refusals import store_needed
from gateway.store import Conflict, Index, Operation, Put, Range, Store, Unindex

BEATS_PER_LEASE = 10
BEATS_TO_RENEW = 4


class Schedule:
    """A job is known by the key of its record."""

    def __init__(self, store: Store, index: str, lease_seconds: float, outage_message: str) -> None:
        self._store, self._index, self._lease_seconds = store, index, lease_seconds
        self._outage_message = outage_message

    async def batch(self, *operations: Operation, expect: Mapping[str, bytes | None] | None = None) -> list[Any]:
        """As the store's, but an outage is a 503."""
        with store_needed(self._outage_message):
            return await self._store.batch(*operations, expect=expect)

    async def due(self, most: int) -> list[str]:
        (members,) = await self.batch(Range(self._index, high=time.time(), limit=most))
        return [key for key, _ in members]

    def add(self, key: str, seconds: float = 0) -> Operation:
        """It is due after so long, whenever it was due before."""
        return Index(self._index, key, time.time() + seconds, None)

    def remove(self, key: str) -> Operation:
        return Unindex(self._index, key)

    def hold(self, key: str, seconds: float | None = None) -> list[Operation]:
        """Keep every poller away from a job for a while: by default, for one lease."""
        seconds = seconds or self._lease_seconds
        return [Put(_lease(key), b"", seconds), self.add(key, seconds)]

    async def claim(self, key: str) -> bool:
        try:
            await self.batch(*self.hold(key), expect={_lease(key): None})
        except Conflict:
            return False
        return True

    async def await_renewals(self) -> None:
        """Gives each process that is alive the time to renew its leases."""
        await asyncio.sleep(BEATS_TO_RENEW * self._lease_seconds / BEATS_PER_LEASE)

    def renewing(self, renewal: Callable[[], list[Operation]]) -> asyncio.Task[None]:
        """Show that this process is alive, until cancelled."""

        async def beat() -> None:
            while True:
                await asyncio.sleep(self._lease_seconds / BEATS_PER_LEASE)
                with suppress(ApiError):
                    await self.batch(*renewal())

        return asyncio.create_task(beat(), name="job lease")


def _lease(key: str) -> str:
    return f"lease:{key}"
