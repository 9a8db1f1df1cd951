"""What the store holds of each batch. Its requests and its results are kept apart, encrypted."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Literal

import orjson

from adapters.batches.formats import FORMATS, Format, FormatName
from adapters.core import ApiError, Json, Usage
from gateway.auth.allow_list import Principal
from gateway.billing.periods import DAY
from gateway.files import Blob
from gateway.files.quota import Holding
from gateway.jobs import Listing, Schedule
from gateway.store import Conflict, Count, Delete, Get, Index, Operation, Put, Range, Store, Unindex

FORMAT = 1
LONGEST_WINDOW = 7 * DAY
KEPT_SECONDS = 30 * DAY
"""From the end of its window."""
LONGEST_LIFE = LONGEST_WINDOW + KEPT_SECONDS
MOST_INVALID = 100
"""For each caller. They cost nothing to make, and no quota counts them."""
RETRY_SECONDS = 0.2
QUEUED = "queued"
"""What a batch is `waiting_for` when others have all the places."""
Outcome = Literal["completed", "failed", "expired", "cancelled"]


@dataclass(slots=True)
class Totals:
    """The lines that have ended, and the usage of every try."""

    succeeded: int = 0
    failed: int = 0
    full_price: int = 0
    """Those that succeeded, but not on the flex tier."""
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = 0

    def add(self, usage: Usage, cost: float | None) -> None:
        self.input_tokens += usage.input
        self.cached_tokens += usage.cache_read
        self.output_tokens += usage.output
        self.reasoning_tokens += usage.reasoning
        self.cost = None if cost is None or self.cost is None else self.cost + cost


@dataclass(slots=True)
class Batch:
    id: str
    caller: str
    format_name: FormatName
    endpoint: str
    window: str
    created_at: float
    expires_at: float
    output_seconds: float
    """How long its results are kept."""
    input_file_id: str = ""
    metadata: dict[str, str] | None = None
    headers: dict[str, str] = field(default_factory=dict)
    """Those of the request that made it, which each line gets too."""
    user: str = ""
    principal: Principal | None = None
    """If it was made with a token."""

    input: Blob | None = None
    """Its own copy, so that the caller may delete the file. None if that was not valid."""
    lines: int = 0
    model: str | None = None
    """If all its lines have one."""
    lines_without_flex: int = 0
    why_no_flex: str | None = None

    runner: str = ""
    """The run that last took it. Changing this makes every write of an earlier one conflict."""
    totals: Totals = field(default_factory=Totals)
    spool_key: Blob | None = None
    spooled: int = 0
    """The groups of results that are in the store, and not yet in a blob."""
    spooled_bytes: int = 0
    waiting_for: str | None = None
    """The code of the error that it is waiting out."""

    outcome: Outcome | None = None
    errors: list[Json] = field(default_factory=list)
    finalizing_at: float | None = None
    ended_at: float | None = None
    output_file_id: str | None = None
    error_file_id: str | None = None

    _stored: bytes | None = field(default=None, repr=False)  # orjson leaves out what starts with an underscore.
    _cancel_asked_at: float | None = None

    @property
    def key(self) -> str:
        return key_of(self.caller, self.id)

    @property
    def format(self) -> Format:
        return FORMATS[self.format_name]

    @property
    def stored(self) -> bytes | None:
        return self._stored

    @property
    def cancelling_at(self) -> float | None:
        """None too if that was asked for too late."""
        return self._cancel_asked_at if self.outcome in (None, "cancelled") else None

    @property
    def unanswered(self) -> int:
        return self.lines - self.totals.succeeded - self.totals.failed

    @property
    def kept_until(self) -> float:
        return self.expires_at + KEPT_SECONDS

    @property
    def holding(self) -> Holding:
        """Its input counts towards its caller's quota of files, until it ends."""
        return Holding(self.input.size if self.input else 0, self.id)

    def ttl(self) -> float:
        return max(self.kept_until - time.time(), 1)


class BatchRecords(Schedule):
    """Every key holds the caller's name, so another caller's id is simply not there.

    Only a batch's runner writes its record. A request to cancel is a mark beside it.
    """

    def __init__(self, store: Store, lease_seconds: float) -> None:
        outage = "Batches cannot be kept track of while the gateway's store is down."
        super().__init__(store, "batches-due", lease_seconds, outage)

    async def read(self, key: str) -> Batch | None:
        (raw,) = await self.batch(Get(key))
        return (await self._decoded([raw]))[0] if raw else None

    async def get(self, caller: str, batch_id: str, format_name: FormatName | None = None) -> Batch:
        batch = await self.read(key_of(caller, batch_id[:100]))
        if batch and format_name in (None, batch.format_name):
            return batch
        raise ApiError(404, f"This key has no batch {batch_id[:100]!r}.", "not_found")

    async def page(self, listing: Listing, limit: int, after: str, before: str = "") -> tuple[list[Batch], bool]:
        stored, has_more = await listing.page(limit, after, before)
        return await self._decoded(stored), has_more

    def listing(self, caller: str, *, only_messages: bool = False) -> Listing:
        name = "message-batches" if only_messages else "batches"
        return Listing(self, f"{name}:{caller}", key_of(caller, ""), LONGEST_LIFE)

    def listings_of(self, batch: Batch) -> list[Listing]:
        return [self.listing(batch.caller, only_messages=each) for each in {False, batch.format_name == "anthropic"}]

    def write(self, batch: Batch) -> Put:
        return Put(batch.key, b"%d %b" % (FORMAT, orjson.dumps(batch)), batch.ttl())

    def opening(self, batch: Batch) -> list[Operation]:
        """Operations that store a valid batch, and make it due."""
        unfinished = Index(_unfinished_key(batch.caller), batch.id, batch.kept_until, LONGEST_LIFE)
        return [*self._listed(batch), unfinished, self.add(batch.key)]

    def closing(self, batch: Batch) -> Operation:
        return Unindex(_unfinished_key(batch.caller), batch.id)

    async def count_unfinished(self, caller: str) -> int:
        return int((await self.batch(Count(_unfinished_key(caller), low=time.time())))[0])

    async def keep_invalid(self, batch: Batch) -> None:
        """In place of its caller's oldest, if it has too many."""
        key, listing = f"batches-invalid:{batch.caller}", self.listing(batch.caller)
        entry = Index(key, batch.id, batch.created_at, LONGEST_LIFE)
        *_, newest_first = await self.batch(*self._listed(batch), entry, Range(key, reverse=True))
        for old, _ in newest_first[MOST_INVALID:]:
            await self.batch(Delete(key_of(batch.caller, old)), Unindex(key, old), listing.remove(old))

    async def save_if_changed(self, batch: Batch) -> None:
        if self.write(batch).value != batch.stored:
            await self.save(batch)

    async def save(self, batch: Batch, *operations: Operation) -> None:
        """It waits out an outage of the store. Raises Conflict, and does nothing, if another run has the batch."""
        put = self.write(batch)
        while True:
            try:
                try:
                    await self.batch(put, *operations, expect={batch.key: batch.stored})
                except Conflict:
                    await self.batch(expect={batch.key: put.value})  # A try that timed out may have been applied.
            except ApiError:
                await asyncio.sleep(RETRY_SECONDS)
            else:
                batch._stored = put.value
                return

    async def cancel(self, batch: Batch) -> None:
        if batch.cancelling_at is None:
            batch._cancel_asked_at = time.time()
            await self.batch(Put(cancel_key(batch), b"%f" % batch._cancel_asked_at, batch.ttl()), self.add(batch.key))

    async def look_for_cancels(self, *batches: Batch) -> None:
        for batch, mark in zip(batches, await self.batch(*(Get(cancel_key(each)) for each in batches)), strict=True):
            batch._cancel_asked_at = float(mark) if mark else None

    def _listed(self, batch: Batch) -> list[Operation]:
        return [self.write(batch), *(step for each in self.listings_of(batch) for step in each.add(batch.id))]

    async def _decoded(self, stored: list[bytes]) -> list[Batch]:
        batches = [*map(_decode, stored)]
        await self.look_for_cancels(*batches)
        return batches


def key_of(caller: str, batch_id: str) -> str:
    return f"batch:{caller}:{batch_id}"


def cancel_key(batch: Batch) -> str:
    return f"batch-cancel:{batch.id}"


def _unfinished_key(caller: str) -> str:
    return f"batches-unfinished:{caller}"


_PARTS = {"principal": Principal, "input": Blob, "totals": Totals, "spool_key": Blob}


def _decode(raw: bytes) -> Batch:
    version, _, written = raw.partition(b" ")
    if int(version) != FORMAT:
        raise ApiError(503, "This batch was stored by a newer version of the gateway.", "unknown_batch_format")
    fields = orjson.loads(written)
    parts = {name: kind(**fields[name]) for name, kind in _PARTS.items() if fields.get(name)}
    return Batch(**fields | parts, _stored=raw)
