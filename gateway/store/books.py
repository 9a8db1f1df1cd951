"""The bookkeeping of capped values, kept exact across processes.

Beside each value lies a receipt, which outlives it. Every change to a total is conditional on the receipt, so no
value is counted in or out twice.

Values that continue one another in a line are a branch, and are evicted together. Each write also marks the branches
that its own forks from as used, so a branch never goes before those that lean on it.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gateway.store.base import Store
from gateway.store.operations import Add, Delete, Index, Operation, Put, Unindex

TOTAL = "bytes"
"""The counter of all values. The others are named after owners."""
MAX_DEPTH = 8
"""The most branches that a value leans on, its own included. A deeper fork stays in its parent's branch."""
UNOWNED = ""
"""Release 0.1.0 wrote receipts with neither owner nor branch."""


class Receipt(NamedTuple):
    name: str
    raw: bytes | None = None
    """None if there is no receipt."""
    size: int = 0
    written: float = 0
    owner: str = UNOWNED
    is_continued: bool = False
    branches: tuple[str, ...] = ()
    """Its own, then those that it forks from."""

    @classmethod
    def read(cls, name: str, raw: bytes | None) -> "Receipt":
        if raw is None:
            return cls(name)
        size, written, *rest = raw.decode().split()
        owner, is_continued, *branches = rest or (UNOWNED, "0")
        return cls(name, raw, int(size), float(written), owner, is_continued == "1", tuple(branches))

    @classmethod
    def of(
        cls, name: str, size: int, written: float, owner: str, is_continued: bool, branches: tuple[str, ...]
    ) -> "Receipt":
        raw = f"{size} {written} {owner} {is_continued:d} {' '.join(branches)}".encode()
        return cls(name, raw, size, written, owner, is_continued, branches)

    def continued(self) -> "Receipt":
        if self.is_continued or not self.owner:
            return self
        return self.of(self.name, self.size, self.written, self.owner, True, self.branches)


def receipt_key(name: str) -> str:
    return name + ":size"


def unchanged(receipts: Iterable[Receipt]) -> dict[str, bytes | None]:
    """What a batch must expect if it rests on these."""
    return {receipt_key(receipt.name): receipt.raw for receipt in receipts}


class Books:
    """It gives operations for its user's own batch."""

    def __init__(self, store: Store, kind: str) -> None:
        self.store = store
        self.key = f"shelf:{kind}"
        """Of the counters, and of the index of all values by time of expiry."""

    def owner_key(self, owner: str) -> str:
        """Of the index of its branches by time of last use."""
        return f"{self.key}:owner:{owner}"

    def branch_key(self, branch: str) -> str:
        """Of the index of its values, with their sizes as scores; and of a stamp that each use changes."""
        return f"{self.key}:branch:{branch}"

    async def receipts(self, names: Sequence[str]) -> list[Receipt]:
        return list(map(Receipt.read, names, await self.store.get_many(list(map(receipt_key, names)))))

    def enter(self, receipt: Receipt, expires: float) -> list[Operation]:
        return [
            Put(receipt_key(receipt.name), receipt.raw or b"", None),
            Index(self.key, receipt.name, expires, None),
            Index(self.branch_key(receipt.branches[0]), receipt.name, receipt.size, None),
        ]

    def remove(self, receipts: Sequence[Receipt]) -> list[Operation]:
        steps: list[Operation] = []
        for receipt in receipts:
            name = receipt.name
            steps += (Delete(name), Delete(receipt_key(name)), Unindex(self.key, name))
            if receipt.branches:
                steps.append(Unindex(self.branch_key(receipt.branches[0]), name))
        return steps + self.count((), receipts)

    def count(self, added: Iterable[Receipt], removed: Iterable[Receipt]) -> list[Operation]:
        """The last gives the new total."""
        changes: defaultdict[str, int] = defaultdict(int)
        for sign, receipts in ((1, added), (-1, removed)):
            for receipt in receipts:
                changes[receipt.owner] += sign * receipt.size
        owners = [Add(self.key, owner, amount, None) for owner, amount in changes.items() if owner]
        return [*owners, Add(self.key, TOTAL, sum(changes.values()), None)]

    def use(self, receipt: Receipt) -> list[Operation]:
        steps: list[Operation] = []
        now, stamp, index = time.time(), os.urandom(8).hex().encode(), self.owner_key(receipt.owner)
        for depth, branch in enumerate(reversed(receipt.branches)):  # A fork is a microsecond older than its trunk.
            steps += (Put(self.branch_key(branch), stamp, None), Index(index, branch, now - depth / 1e6, None))
        return steps

    def drop(self, owner: str, branch: str) -> list[Operation]:
        return [Delete(self.branch_key(branch)), Unindex(self.owner_key(owner), branch)]
