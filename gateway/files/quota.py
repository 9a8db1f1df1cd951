"""What each caller holds: one index of its files and its uploads in progress, by when each stops counting.

Usage is summed from it, so there is no counter that a crash or an expiry could leave wrong.
"""

import asyncio
import os
import time
from contextlib import suppress
from typing import NamedTuple

from adapters.core import ApiError
from gateway.files.errors import NO_RETRY, needing_store
from gateway.settings.files import FileSettings
from gateway.store import Conflict, Get, Index, Operation, Put, Range, Store, StoreError, Trim, Unindex

MEGABYTE = 1024 * 1024
LEASE_SECONDS = 90
"""An upload whose process died counts for this long."""
STEP_BYTES = 8 * MEGABYTE
"""An upload may run this far ahead of its reservation, until it ends."""


class Holding(NamedTuple):
    size: int
    id: str
    purpose: str = ""
    """An upload in progress has none."""

    @property
    def member(self) -> str:
        return f"{self.size} {self.id} {self.purpose}"


class Quota:
    def __init__(self, store: Store, settings: FileSettings, caller: str) -> None:
        self.store, self._settings, self._key = store, settings, f"files:of:{caller}"
        self._turn = asyncio.Lock()
        """One count at a time, so that a caller with many files and many uploads cannot keep the store busy."""

    def add(self, holding: Holding, until: float) -> list[Operation]:
        return [Trim(self._key, high=time.time()), Index(self._key, holding.member, until, None)]

    def remove(self, holding: Holding) -> Operation:
        return Unindex(self._key, holding.member)

    async def file_ids(self, purpose: str | None) -> list[str]:
        async with self._turn:
            held = [member.split(" ", 2) for member in (await self._read())[0]]
        return [file_id for _, file_id, its in held if its and purpose in (None, its)]

    async def require_room(self, size: int) -> None:
        """For one more file."""
        async with self._turn:
            self._require_fit((await self._read())[0], size)

    async def reserve(self, old: Holding, new: Holding) -> None:
        """Swaps them if the new one fits. If another process has reserved since the count, it counts again."""
        async with self._turn:
            while True:
                members, version = await self._read()
                members.discard(old.member)
                self._require_fit(members, new.size)
                swap = self.remove(old), *self.add(new, time.time() + LEASE_SECONDS)
                with suppress(Conflict), needing_store():
                    next_version = Put(self._key, os.urandom(8), LEASE_SECONDS)
                    await self.store.batch(*swap, next_version, expect={self._key: version})
                    return

    def _require_fit(self, members: set[str], size: int) -> None:
        if len(members) >= (most := self._settings.quota_files):
            raise _over_quota(f"{most} files (files.quota_files)")
        if size + sum([int(member.partition(" ")[0]) for member in members]) > self._settings.quota_mb * MEGABYTE:
            raise _over_quota(f"{self._settings.quota_mb:g} MB of files (files.quota_mb)")

    async def _read(self) -> tuple[set[str], bytes | None]:
        with needing_store():
            held, version = await self.store.batch(Range(self._key, low=time.time()), Get(self._key))
        return {member for member, _ in held}, version


class Reservation:
    """The room of one upload in progress."""

    def __init__(self, quota: Quota) -> None:
        self._quota = quota
        self._holding = Holding(0, os.urandom(8).hex())
        self._renew_at = 0.0

    async def resize(self, size: int) -> None:
        """Raises the quota's error."""
        resized = self._holding._replace(size=size)
        await self._quota.reserve(self._holding, resized)
        self._holding = resized
        self._renew_at = time.monotonic() + LEASE_SECONDS / 3

    async def cover(self, size: int) -> None:
        """Called as the upload grows. It seldom needs the store."""
        if size > self._holding.size + STEP_BYTES:
            await self.resize(size)
        elif time.monotonic() > self._renew_at:
            self._renew_at = time.monotonic() + LEASE_SECONDS / 3
            with suppress(StoreError):
                await self._quota.store.batch(*self._quota.add(self._holding, time.time() + LEASE_SECONDS))

    def removal(self) -> Operation:
        return self._quota.remove(self._holding)

    async def release(self) -> None:
        with suppress(StoreError):  # Its lease ends soon.
            await self._quota.store.batch(self.removal())


def _over_quota(limit: str) -> ApiError:
    message = f"This would take the key past its quota of {limit}. Delete some files, or let them expire."
    return ApiError(400, message, "file_quota_exceeded", headers=dict(NO_RETRY))
