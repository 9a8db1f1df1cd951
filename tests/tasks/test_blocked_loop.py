"""An event loop that is blocked for longer than a lease loses no task."""

import time

import pytest

from gateway.store import Store
from tests.operations.watching import counted
from tests.support.servers import wait_until
from tests.support.tasks import finished, start, used

LEASE = 0.5


@pytest.fixture
def blocked(serve, store_url, vertex, monkeypatch):
    """`blocked(block)` gives a gateway whose loop runs `block` on renewing a lease, before Vertex has answered."""

    def blocked(block):
        gateway, batch, blocks = serve(store=store_url, tasks={"lease_seconds": LEASE}), Store.batch, [block]

        async def blocking(self, *operations, **more):
            results = await batch(self, *operations, **more)
            if self is gateway.parts.store and blocks and operations and operations[0].key.startswith("lease:"):
                blocks.pop()()
            return results

        monkeypatch.setattr(Store, "batch", blocking)
        vertex.script({"stall": 3 * LEASE})
        return gateway

    return blocked


def failures(gateway):
    return counted(gateway, "gateway_tasks_finished_total", status="failed")


def test_a_process_does_not_take_itself_for_dead(blocked):
    gateway = blocked(lambda: time.sleep(2 * LEASE))
    assert finished(gateway, start(gateway))["status"] == "completed"
    assert failures(gateway) == 0


def test_a_task_that_another_process_gave_up_is_finished_all_the_same(blocked, serve, store_url, vertex):
    other = serve(store=store_url)
    gateway = blocked(lambda: wait_until(lambda: failures(other)))
    assert finished(other, start(gateway))["status"] == "completed"
    assert failures(other) == vertex.stats()["interactions_created"] == used(other, "requests") == 1
