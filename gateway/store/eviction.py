"""Makes room under a cap: whole conversations, the least recently used first, from whoever holds most."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from gateway.store.base import Conflict, StoreError
from gateway.store.books import MAX_DEPTH, TOTAL, UNOWNED, Books, Receipt, receipt_key, unchanged
from gateway.store.operations import Add, Counters, Get, Range

PAGE = 128
BRANCH_PAGE = 64
SHARE = 0.1  # A round frees this much of what one owner holds, so that few writes pay for it.
ROUNDS = 32
BYTES_PER_ROUND = 10_000  # A large write gets more rounds, in case all that it displaces is small.
LOG_SECONDS = 60
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cap:
    max_bytes: int
    setting: str
    """Its name, for the log."""
    on_evict: Callable[[int], None] | None = None
    """Gets the number of conversations."""
    ttl_spread: float = 0
    """How much longer than the other one of two values that are written together lasts."""


class Branch(NamedTuple):
    stamp: bytes | None
    """Branches with the same stamp were last used as one conversation."""
    names: list[str]
    """Of its values."""


class Evictor:
    def __init__(self, books: Books, cap: Cap) -> None:
        self.max_bytes = cap.max_bytes
        self._books = books
        self._batch = books.store.batch
        self._cap = cap
        self._turn = asyncio.Lock()
        self._is_clearing = False
        self._unowned_from = -math.inf
        self._unlogged = 0
        self._quiet_until = 0.0

    def no_room(self) -> StoreError:
        return StoreError(f"there is no room for its conversation under {self._cap.setting}")

    def refuse_if_too_big(self, size: int) -> None:
        if size > self.max_bytes:
            raise self.no_room()

    async def make_room(self, added: Sequence[Receipt]) -> bool:
        """Evict anything but their conversation. False if they could not be kept, and are gone."""
        first, size = added[0], sum([receipt.size for receipt in added])
        async with self._turn:
            for _ in range(ROUNDS + size // BYTES_PER_ROUND):
                holdings, receipt = await self._batch(Counters(self._books.key), Get(receipt_key(first.name)))
                if receipt is None:
                    return False
                if (total := holdings.pop(TOTAL, 0)) <= self.max_bytes:
                    break
                holdings[UNOWNED] = total - sum(holdings.values())
                with suppress(Conflict):
                    if await self._is_overgrown(first, holdings):
                        await self.remove(added)
                        return False
                    if not await self._evict(holdings, first.branches):
                        break
        return True

    async def clear_expired(self) -> None:
        if self._is_clearing:
            return
        self._is_clearing = True
        try:
            for _ in range(ROUNDS):
                expired = await self._page(high=time.time())
                with suppress(Conflict):
                    await self.remove([receipt for receipt, _ in expired])
                if len(expired) < PAGE:
                    break
        finally:
            self._is_clearing = False

    async def remove(self, receipts: Sequence[Receipt]) -> bool:
        """With the branches that this leaves empty. Gives whether the first value was still there."""
        books = self._books
        owners = {branch: receipt.owner for receipt in receipts for branch in receipt.branches}
        steps = books.remove(receipts)
        looks = [look for key in map(books.branch_key, owners) for look in (Range(key, limit=1), Get(key))]
        results = await self._batch(*steps, *looks, expect=unchanged(receipts))
        seen = zip(owners, results[len(steps) :: 2], results[len(steps) + 1 :: 2], strict=True)
        drops = [
            self._batch(*books.drop(owners[branch], branch), expect={books.branch_key(branch): stamp})
            for branch, members, stamp in seen
            if not members
        ]
        await asyncio.gather(*drops, return_exceptions=True)  # One that has been used since is to stay.
        return bool(results[0])

    async def _is_overgrown(self, receipt: Receipt, holdings: dict[str, int]) -> bool:
        """A conversation may take room from other owners until it fills half of the cap."""
        held = holdings.get(receipt.owner, 0)
        most = max(self.max_bytes / 2, self.max_bytes - (sum(holdings.values()) - held))
        if held <= most:
            return False
        branches = await self._batch(*(Range(self._books.branch_key(branch)) for branch in receipt.branches))
        return bool(sum([size for members in branches for _, size in members]) > most)

    async def _evict(self, holdings: dict[str, int], spared: Sequence[str]) -> bool:
        """False if there is nothing to evict."""
        for owner, held in sorted(holdings.items(), key=lambda holding: -holding[1]):
            wanted = held * SHARE
            if held > 0 and await (self._evict_owned(owner, wanted, spared) if owner else self._evict_unowned(wanted)):
                return True
        return False

    async def _evict_owned(self, owner: str, wanted: float, spared: Sequence[str]) -> bool:
        books = self._books
        if not (branches := await self._oldest_branches(owner, wanted, spared)):
            return False
        stamps = {books.branch_key(name): branch.stamp for name, branch in branches.items()}
        names = [name for branch in branches.values() for name in branch.names]
        results = await self._batch(*map(Range, stamps), *(Get(receipt_key(name)) for name in names))
        indexes, found = results[: len(stamps)], map(Receipt.read, names, results[len(stamps) :])
        victims = [receipt for receipt in dict.fromkeys(found) if receipt.owner and receipt.branches[0] in branches]
        # A replica of release 0.1.0 removes and rewrites values without a word to their owner's books.
        stale = sum([size for index in indexes for _, size in index]) - sum([victim.size for victim in victims])
        await self._batch(
            *books.remove(victims),
            *(step for name in branches for step in books.drop(owner, name)),
            Add(books.key, owner, -int(stale), None),
            expect=unchanged(victims) | stamps,
        )
        self._report(len({branches[victim.branches[0]].stamp for victim in victims}))
        return True

    async def _oldest_branches(self, owner: str, wanted: float, spared: Sequence[str]) -> dict[str, Branch]:
        """It reads past its page, so as not to end among branches that share a stamp."""
        oldest = Range(self._books.owner_key(owner), limit=BRANCH_PAGE + MAX_DEPTH + len(spared))
        (listed,) = await self._batch(oldest)
        listed = [(name, used) for name, used in listed if name not in spared]
        keys = [self._books.branch_key(name) for name, _ in listed]
        again, *results = await self._batch(oldest, *map(Get, keys), *map(Range, keys))
        chosen: dict[str, Branch] = {}
        count, last_stamp = 0, None
        for (name, used), stamp, members in zip(listed, results, results[len(keys) :], strict=False):
            if (wanted <= 0 or count >= PAGE or len(chosen) >= BRANCH_PAGE) and stamp != last_stamp:
                break
            if (name, used) not in again:  # It has just been used, or another process is evicting.
                raise Conflict
            chosen[name], last_stamp = Branch(stamp, [member for member, _ in members]), stamp
            wanted -= sum([size for _, size in members])
            count += len(members)
        return chosen

    async def _evict_unowned(self, wanted: float) -> bool:
        """Their conversations are not known, so they go in the order in which they were written."""
        while page := await self._page(low=self._unowned_from):
            if expiries := [expires for receipt, expires in page if not receipt.owner]:
                break
            self._unowned_from = math.nextafter(page[-1][1], math.inf)
        else:
            self._unowned_from = -math.inf
            return False
        # The index is by expiry, so what was written together with these may lie further on.
        page += await self._page(low=expiries[0] + self._cap.ttl_spread - 0.01)
        victims: list[Receipt] = []
        for receipt in sorted({each for each, _ in page if not each.owner}, key=lambda each: each.written)[:PAGE]:
            if wanted > 0:
                victims.append(receipt)
                wanted -= receipt.size
        await self.remove(victims)
        self._report(len(victims))
        return True

    async def _page(self, low: float = -math.inf, high: float = math.inf) -> list[tuple[Receipt, float]]:
        """Receipts, with their values' times of expiry."""
        (page,) = await self._batch(span := Range(self._books.key, low, high, PAGE))
        names = [name for name, _ in page]
        again, *found = await self._batch(span, *(Get(receipt_key(name)) for name in names))
        expiries = dict(again)  # A value that was renewed between the two reads has moved.
        return [
            (Receipt.read(name, raw), expiries[name])
            for name, raw in zip(names, found, strict=True)
            if name in expiries
        ]

    def _report(self, count: int) -> None:
        if self._cap.on_evict:
            self._cap.on_evict(count)
        self._unlogged += count
        if self._unlogged and time.monotonic() >= self._quiet_until:
            message = "%s is full. Conversations evicted since the last such warning: %d."
            log.warning(message, self._cap.setting, self._unlogged)
            self._unlogged, self._quiet_until = 0, time.monotonic() + LOG_SECONDS
