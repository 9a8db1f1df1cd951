"""Values under a total size cap."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from gateway.store.base import Conflict, StoreError
from gateway.store.books import MAX_DEPTH, Books, Receipt, receipt_key, unchanged
from gateway.store.eviction import Evictor
from gateway.store.operations import Operation, Put, Range

ENTRY_OVERHEAD = 500  # About what keys and bookkeeping take for one value.
EXPIRY_GRACE = 60  # Expired values' bookkeeping is cleared a minute's worth at a time, so that few writes pay for it.
MAX_TOUCHED = 256


class Entry(NamedTuple):
    name: str
    value: bytes
    ttl: float
    receipt: Receipt | None = None
    """Of the value that it replaces. Giving it saves two round trips."""


class SizeCappedStore:
    def __init__(self, books: Books, evictor: Evictor) -> None:
        self._books = books
        self._evictor = evictor
        self._touched: dict[str, Receipt] = {}

    async def put(self, owner: str, entries: Sequence[Entry], after: Sequence[Receipt] = ()) -> Receipt:
        """Write values that continue those of `after`, the last being the nearest. Gives the first value's receipt.

        A value that is replaced stays in its branch. Raises Conflict if one of `after` is gone or has no owner,
        and StoreError if there is no room.
        """
        self._evictor.refuse_if_too_big(sum([len(entry.value) for entry in entries]))
        old = [entry.receipt or Receipt(entry.name) for entry in entries]
        while all(receipt.owner for receipt in after):
            try:
                new, total, overdue = await self._write(owner, entries, old, after)
            except Conflict:
                found = await self._books.receipts([receipt.name for receipt in (*old, *after)])
                old, after = found[: len(old)], found[len(old) :]
                continue
            added = [receipt for receipt, previous in zip(new, old, strict=True) if previous.raw is None]
            is_kept = True
            with suppress(StoreError):  # The write itself stands, and the next one evicts.
                if overdue:
                    await self._evictor.clear_expired()
                if added and total > self._evictor.max_bytes:
                    is_kept = await self._evictor.make_room(added)
            if not is_kept:
                raise self._evictor.no_room()
            return new[0]
        raise Conflict

    async def touch(self, receipt: Receipt | None) -> None:
        """Mark a value's conversation as used. A few marks can wait for the next write, as only writes evict."""
        if receipt and receipt.owner:
            self._touched[receipt.branches[0]] = receipt
        if len(self._touched) >= MAX_TOUCHED:
            with suppress(StoreError):
                await self._books.store.batch(*self._take_marks())

    async def delete(self, name: str) -> bool:
        while (receipts := await self._books.receipts([name]))[0].raw:
            with suppress(Conflict):
                return await self._evictor.remove(receipts)
        return False

    async def _write(
        self, owner: str, entries: Sequence[Entry], old: Sequence[Receipt], after: Sequence[Receipt]
    ) -> tuple[list[Receipt], int, bool]:
        """Gives the receipts, the total, and whether anything expired a while ago."""
        books, now = self._books, time.time()
        steps: list[Operation] = []
        branches = tuple(dict.fromkeys([branch for receipt in reversed(after) for branch in receipt.branches]))
        if after and not after[-1].is_continued:
            parent = after[-1].continued()
            steps.append(Put(receipt_key(parent.name), parent.raw or b"", None))
        elif len(branches) < MAX_DEPTH:
            branches = (f"{int(now * 1000):x}{os.urandom(5).hex()}", *branches)  # In order, they share SQLite's pages.
        new = []
        for entry, previous in zip(entries, old, strict=True):
            own = previous.branches or branches
            size = len(entry.value) + ENTRY_OVERHEAD + sum(map(len, own))
            new.append(Receipt.of(entry.name, size, now, owner, previous.is_continued, own))
            steps += (Put(entry.name, entry.value, entry.ttl), *books.enter(new[-1], now + entry.ttl))
        for branch in new[0].branches:  # This write marks them.
            self._touched.pop(branch, None)
        steps += (*self._take_marks(), *books.use(new[0]))
        *_, total, overdue = await books.store.batch(
            *steps,
            *books.count(new, old),
            Range(books.key, high=now - EXPIRY_GRACE, limit=1),
            expect=unchanged((*old, *after)),
        )
        return new, total, bool(overdue)

    def _take_marks(self) -> list[Operation]:
        touched, self._touched = self._touched, {}
        return [step for receipt in touched.values() for step in self._books.use(receipt)]
