"""Who has a job after the store has been down."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

from adapters.core import ApiError
from gateway.jobs import Poller, Schedule
from gateway.store import open_store


async def test_a_lease_that_lapsed_in_an_outage_can_still_be_renewed(tmp_path, monkeypatch):
    store = open_store(f"sqlite:///{tmp_path}/store.db")
    own, holders = (Schedule(store, "due", 0.5, "Down") for _ in range(2))
    await own.batch(own.add("held"), own.add("abandoned"))
    looks, taken = [], asyncio.Queue()

    async def due(most):
        looks.append(most)
        if len(looks) == 1:
            raise ApiError(503, "Down", "store_unavailable")
        keys = await holders.due(most)
        if len(looks) == 2:  # The holder is back a moment later, and this poller would have been first.
            await holders.batch(holders.add("held", 60))
        return keys

    async def advance(key):
        taken.put_nowait(key)
        return 60

    monkeypatch.setattr(own, "due", due)
    driver = SimpleNamespace(noun="job", schedule=own, most_at_once=8, may_take=bool, advance=advance)
    driver.stop = driver.close = AsyncMock()
    async with Poller(driver, 0.01).running():
        assert await asyncio.wait_for(taken.get(), 20) == "abandoned"
    assert taken.empty()
    await store.close()
