"""Writes that no request waits for."""

import asyncio
import logging
import os
from contextlib import suppress
from contextvars import Context
from itertools import islice

from gateway.billing.periods import DAY
from gateway.store import Add, Conflict, Index, Operation, Put, Store, StoreError, Unindex

log = logging.getLogger(__name__)

MAX_WRITE = 100
RETRY_SECONDS = 0.2
CLOSING_SECONDS = 3
RECEIPT_TTL = 7 * DAY

Increment = tuple[str, dict[str, int], float]
"""A key, what to add to each of its counters, and its time to live."""


def as_operations(increments: list[Increment]) -> list[Operation]:
    return [
        Add(key, field, int(amount), ttl)
        for key, amounts, ttl in increments
        for field, amount in amounts.items()
        if amount
    ]


class Journal:
    """Sums increments in memory and writes each exactly once, however long the store is away.

    A write that timed out may have been applied. So each also replaces this journal's receipt in the store,
    and holds only if the receipt is still the one before.
    """

    def __init__(self, store: Store, delay: float) -> None:
        self._store = store
        self._delay = delay
        self._sums: dict[str, tuple[dict[str, int], float]] = {}
        self._members: dict[tuple[str, str], Index | Unindex] = {}
        self._unconfirmed: list[Operation] = []
        self._receipt_key = "journal:" + os.urandom(12).hex()
        self._receipt: bytes | None = None
        self._writes = 0
        self._turn = asyncio.Lock()
        self._writer: asyncio.Task[None] | None = None

    def add(self, *increments: Increment) -> None:
        for key, amounts, ttl in increments:
            sums = self._sums.setdefault(key, ({}, ttl))[0]
            for field, amount in amounts.items():
                sums[field] = sums.get(field, 0) + amount
        self._start()

    def mark(self, step: Index | Unindex) -> None:
        self._members[step.key, step.member] = step
        self._start()

    @property
    def unsent_marks(self) -> int:
        return len(self._members)

    def unsent(self, key: str, field: str) -> int:
        """What a batch given to the store now would not see."""
        return self._sums[key][0].get(field, 0) if key in self._sums else 0

    async def flush(self) -> None:
        """Write what has been added so far. Raises StoreError, and keeps it for later."""
        async with self._turn:
            await self._send()
            for _ in range(0, max(len(self._sums), len(self._members)), MAX_WRITE):
                self._unconfirmed = [
                    *as_operations([(key, *self._sums.pop(key)) for key in list(islice(self._sums, MAX_WRITE))]),
                    *[self._members.pop(place) for place in list(islice(self._members, MAX_WRITE))],
                ]
                await self._send()

    async def close(self) -> None:
        if self._writer:
            self._writer.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(CLOSING_SECONDS):
                await self._drain(0)
        unsent = as_operations([(key, *waiting) for key, waiting in self._sums.items()])
        if adds := [step for step in (*self._unconfirmed, *unsent) if isinstance(step, Add)]:
            lost = ", ".join(f"{add.key} {add.field} {add.amount:+}" for add in adds)
            log.error("The store was down at shutdown, so these counts may be missing from it: %s", lost)

    def _start(self) -> None:
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._drain(self._delay), name="journal", context=Context())

    async def _drain(self, delay: float) -> None:
        has_warned = False
        while self._sums or self._members or self._unconfirmed:
            if delay:
                await asyncio.sleep(delay)
            try:
                await self.flush()
            except StoreError as error:
                if not has_warned:
                    log.warning("Usage is kept in memory until it can be written. %s", error)
                has_warned = True
                await asyncio.sleep(RETRY_SECONDS)

    async def _send(self) -> None:
        key, receipt = self._receipt_key, b"%d" % self._writes
        while self._unconfirmed:
            try:
                await self._store.batch(Put(key, receipt, RECEIPT_TTL), *self._unconfirmed, expect={key: self._receipt})
            except Conflict:  # Either an earlier try was applied, or the store has lost the receipt.
                self._receipt = await self._store.get(key)
                if self._receipt != receipt:
                    continue
            self._receipt, self._unconfirmed = receipt, []
            self._writes += 1
