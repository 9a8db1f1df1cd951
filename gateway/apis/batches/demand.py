"""Workers tell each other where callers are queueing, so that a batch gives way to them on any replica."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gateway.routing.lanes import Lanes
from gateway.store import Index, Operation, Range, Store, StoreError, Trim
from gateway.vertex import Target

SECONDS = 0.5
LASTS_SECONDS = 3 * SECONDS
_KEY = "targets-in-demand"


@contextmanager
def sharing_demand(store: Store, lanes: Lanes) -> Iterator[None]:
    task = asyncio.create_task(_share(store, lanes), name="demand")
    try:
        yield
    finally:
        task.cancel()


async def _share(store: Store, lanes: Lanes) -> None:
    """A worker with no queue and no batch does not touch the store."""
    queued = set[str]()
    while True:
        await asyncio.sleep(SECONDS)
        now, before = time.time(), queued
        queued = {_name(target) for target, lane in lanes if lane.demand.waiting}
        marks: list[Operation] = [Index(_KEY, name, now + LASTS_SECONDS, 60) for name in queued & before]
        in_use = [(_name(target), lane) for target, lane in lanes if lane.is_background and lane.is_in_use]
        if marks or in_use:
            with suppress(StoreError):
                *_, marked = await store.batch(*marks, *[Trim(_KEY, high=now)] * bool(marks), Range(_KEY, low=now))
                for name, lane in in_use:
                    if until := dict(marked).get(name):
                        lane.demand.give_way_for(min(until - now, LASTS_SECONDS))


def _name(target: Target) -> str:
    return f"{target.project} {target.location} {target.model.id}"
