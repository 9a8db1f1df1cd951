"""The keys and teams in the store. Every worker has a copy, so no request waits for the store or fails with it.

Each name belongs to a shard. A write changes the name's stamp in its shard, and the shard's stamp in one list. So a
poll reads that list, and a change costs one shard's stamps and one record, however many keys there are. A stamp is a
counter that rises by a random amount, so a store that has lost or gone back on its data differs too.
"""

import asyncio
import logging
import random
import time
import zlib
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress

from pydantic import ValidationError

from gateway.auth.record import KeyRecord, Record, TeamRecord
from gateway.settings.keys import TeamSettings
from gateway.store import Add, Conflict, Counters, Operation, Put, Store, StoreError

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
LEAST_POLL_SECONDS = 0.02
"""However many unknown keys arrive, the store is asked no more often."""
CATCH_UP_SECONDS = 1
STALE_SECONDS = 2
"""A change is to hold everywhere in this time."""
SHARDS = 64
_SHARD_STAMPS = "keys:shards"


class StoredKeys:
    def __init__(self, store: Store, on_change: Callable[[Record], None]) -> None:
        self.store, self._on_change = store, on_change
        self.records: dict[str, KeyRecord] = {}
        """By name, with those that were revoked."""
        self.by_digest: dict[str, KeyRecord] = {}
        self.names: list[str] = []
        """Of those that are not revoked, in order."""
        self.team_records: dict[str, TeamRecord] = {}
        self.teams: dict[str, TeamSettings] = {}
        """Those that are not deleted."""
        self.is_loaded = False
        self._has_failed = False
        self._read_at = time.monotonic()
        self._raw: dict[str, bytes] = {}
        self._shard_stamps: dict[str, int] = {}
        self._stamps: defaultdict[str, dict[str, int]] = defaultdict(dict)
        """By shard, then by name."""
        self._reading = asyncio.Lock()
        self._is_wanted, self._next_poll = asyncio.Event(), asyncio.Event()

    @property
    def age_seconds(self) -> float:
        """Since the copy was last known to match the store."""
        return time.monotonic() - self._read_at

    @property
    def is_stale(self) -> bool:
        return self._has_failed or not self.is_loaded or self.age_seconds > STALE_SECONDS

    def members_of(self, team: str) -> list[str]:
        return [name for name, record in self.records.items() if record.settings and record.settings.team == team]

    async def follow(self, is_needed: Callable[[], bool]) -> None:
        while True:
            await asyncio.sleep(LEAST_POLL_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_wanted.wait(), POLL_SECONDS)
            self._is_wanted.clear()
            this_poll, self._next_poll = self._next_poll, asyncio.Event()
            if is_needed():
                await self.try_refresh()
            this_poll.set()

    async def catch_up(self) -> None:
        """For a key or a team that is not known, and may have been made a moment ago by another worker."""
        self._is_wanted.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._next_poll.wait(), CATCH_UP_SECONDS)

    async def has_any(self) -> bool:
        """Whether a key or a team was ever made. It reads none."""
        return bool((await self.store.batch(Counters(_SHARD_STAMPS)))[0])

    async def try_refresh(self) -> None:
        try:
            await self.refresh()
        except Exception as error:
            if not self._has_failed:
                message = (
                    "The keys in the store cannot be read. Known keys work, even if revoked since, until they can."
                )
                log.warning(message, exc_info=not isinstance(error, StoreError))
            self._has_failed = True

    async def refresh(self) -> None:
        async with self._reading:
            (stamps,) = await self.store.batch(Counters(_SHARD_STAMPS))
            for shard in _differing(stamps, self._shard_stamps):
                if await self._refresh_shard(shard):
                    self._shard_stamps[shard] = stamps.get(shard, 0)
            if self._has_failed:
                log.info("The keys in the store can be read again, after %d seconds.", self.age_seconds)
            self.is_loaded, self._has_failed, self._read_at = True, False, time.monotonic()

    async def save(self, record: Record, also: Sequence[Operation], expect: Mapping[str, bytes | None]) -> None:
        """Raises Conflict if the store's record is not the one that is known here."""
        name, raw = record.id, record.model_dump_json(exclude_defaults=True).encode()
        try:
            await self.store.batch(
                *_writes(name, raw), *also, expect={_record_key(name): self._raw.get(name), **expect}
            )
        except Conflict:
            await self._read([name])
            raise
        async with self._reading:
            self._accept(record, raw)
            # The next poll must look at it, even if the store has lost this write and has its old stamps again.
            self._stamps[_shard_of(name)][name] = self._shard_stamps[_shard_of(name)] = -1

    async def _refresh_shard(self, shard: str) -> bool:
        (stamps,) = await self.store.batch(Counters(_shard_key(shard)))
        if is_settled := await self._read(_differing(stamps, self._stamps[shard])):
            self._stamps[shard] |= stamps
        return is_settled

    async def _read(self, names: list[str], followed: Set[str] = frozenset()) -> bool:
        """Takes what is newer in the store, and writes back what the store has lost. False if that is still to do."""
        known = [self._raw.get(name) for name in names]
        found = await self.store.get_many([_record_key(name) for name in names])
        changed = [
            (name, ours, theirs) for name, ours, theirs in zip(names, known, found, strict=True) if theirs != ours
        ]
        records = {name: self._parse(name, theirs) for name, _, theirs in changed if theirs}
        if earlier := self._earlier_changes(records.values()) - followed:
            await self._read([*earlier], earlier | followed)
        lost = {
            name: theirs
            for name, ours, theirs in changed
            if not (theirs and self._accept(records[name], theirs)) and ours is self._raw.get(name)
        }
        if not lost:
            return True
        writes = [step for name in lost for step in _writes(name, self._raw[name])]
        try:
            await self.store.batch(*writes, expect={_record_key(name): theirs for name, theirs in lost.items()})
        except (Conflict, StoreError):
            return False
        log.warning("The store had lost %d keys or teams, or their last changes. They were written back.", len(lost))
        return True

    def _earlier_changes(self, records: Iterable[Record]) -> set[str]:
        """A team is made before a key joins it, and its keys leave before it is deleted.

        Shards are read in no order. A key that had no team for a moment would lose its waiting calls and its batches.
        """
        names: set[str] = set()
        for record in records:
            if isinstance(record, KeyRecord):
                if record.settings and (team := record.settings.team) and team not in self.teams:
                    names.add(TeamRecord.prefix + team)
            elif not record.settings and record.name in self.teams:
                names.update(self.members_of(record.name))
        return names

    def _parse(self, stored_name: str, raw: bytes) -> Record:
        shape = TeamRecord if stored_name.startswith(TeamRecord.prefix) else KeyRecord
        try:
            return shape.model_validate_json(raw)
        except ValidationError:
            # A later release may have given it a limit that this one would ignore.
            name = stored_name.removeprefix(shape.prefix)
            log.error("The stored %s %s cannot be read by this release, so it is refused.", shape.kind, name)
            old = (self.team_records if shape is TeamRecord else self.records).get(name)
            revision = old.revision + 1 if old else 0
            return shape(name=name, revision=revision, settings=None, created_at=0, created_by="", updated_by="")

    def _accept(self, record: Record, raw: bytes) -> bool:
        """False if what is known here is newer."""
        old = (self.team_records if isinstance(record, TeamRecord) else self.records).get(record.name)
        if old and old.revision >= record.revision:
            return False
        self._raw[record.id] = raw
        if isinstance(record, KeyRecord):
            self._index_key(record)
        elif isinstance(record, TeamRecord):
            self._index_team(record)
        self._on_change(record)
        return True

    def _index_team(self, record: TeamRecord) -> None:
        self.team_records[record.name] = record
        if record.settings:
            self.teams[record.name] = record.settings
        else:
            self.teams.pop(record.name, None)

    def _index_key(self, record: KeyRecord) -> None:
        name, old = record.name, self.records.get(record.name)
        for known in old.digests if old else ():
            if self.by_digest.get(known) is old:
                del self.by_digest[known]
        self.by_digest |= dict.fromkeys(record.digests, record)
        self.records[name] = record
        before = old.settings if old else None
        if record.settings and not before:
            insort(self.names, name)
        elif before and not record.settings:
            del self.names[bisect_left(self.names, name)]


def _differing(theirs: Mapping[str, int], ours: Mapping[str, int]) -> list[str]:
    return [name for name in {*theirs, *ours} if theirs.get(name, 0) != ours.get(name, 0)]


def _writes(name: str, raw: bytes) -> list[Operation]:
    shard, step = _shard_of(name), random.randrange(1, 2**32)
    return [
        Put(_record_key(name), raw, None),
        Add(_shard_key(shard), name, step, None),
        Add(_SHARD_STAMPS, shard, step, None),
    ]


def _shard_of(name: str) -> str:
    return str(zlib.crc32(name.encode()) % SHARDS)


def _shard_key(shard: str) -> str:
    return f"keys:shard:{shard}"


def _record_key(name: str) -> str:
    return f"keys:record:{name}"
