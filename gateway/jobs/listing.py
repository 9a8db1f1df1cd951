"""A caller's jobs, in the order in which they were made."""

import re
import time
from dataclasses import dataclass

from adapters.core import invalid
from gateway.jobs.schedule import Schedule
from gateway.store import Get, Index, Operation, Range, Trim, Unindex
from gateway.store.ids import ID_PATTERN, id_at, microseconds_of

_ID = re.compile(f"[a-z]+_({ID_PATTERN})")
_MOST_TIES = 16


def new_id(prefix: str, now: float) -> str:
    return f"{prefix}_{id_at(now)}"


@dataclass(frozen=True)
class Listing:
    schedule: Schedule
    key: str
    record_prefix: str
    """With an id, it makes the key of a record."""
    lifetime: float

    def add(self, job_id: str) -> list[Operation]:
        place = _place(job_id)
        return [Trim(self.key, high=place - self.lifetime * 1e6), Index(self.key, job_id, place, self.lifetime)]

    def remove(self, job_id: str) -> Operation:
        return Unindex(self.key, job_id)

    async def page(self, limit: int, after: str = "", before: str = "") -> tuple[list[bytes], bool]:
        """Records from the newest, next to the one that is named; and whether there are more on that side."""
        span = Range(self.key, (time.time() - self.lifetime) * 1e6, limit=limit + 1 + _MOST_TIES, reverse=not before)
        if after:
            span.high = _place(after, "after")
        if before:
            span.low = _place(before, "before_id")
        (members,) = await self.schedule.batch(span)
        ids = [each for each, _ in members if _order(before) < _order(each) < (_order(after) or "~")]
        # The list outlasts the records that were stored under a shorter retention.
        stored = [raw for raw in await self.schedule.batch(*(Get(self.record_prefix + each) for each in ids)) if raw]
        return stored[:limit][:: -1 if before else 1], len(stored) > limit


def _order(job_id: str) -> str:
    return job_id.partition("_")[2]


def _place(job_id: str, param: str = "id") -> int:
    if not (parts := _ID.fullmatch(job_id)):
        raise invalid(f"'{param}' must be an id from this list.", param)
    return microseconds_of(parts[1])
