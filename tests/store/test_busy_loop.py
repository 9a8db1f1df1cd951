"""A busy event loop, or a large batch, is not an outage."""

import asyncio
import ctypes
import sqlite3
import time
from contextlib import closing

import pytest

from gateway.store import Add, Put, StoreError, base, sqlite


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(base, "TIMEOUT", 0.5)


def block(seconds):
    """As a long parse does, it holds the interpreter's lock too."""
    ctypes.PyDLL(None).usleep(int(seconds * 1e6))


@pytest.mark.parametrize("is_connected", [False, True])
async def test_a_loop_that_is_blocked_at_every_step(store, impatient, is_connected):
    if is_connected:
        await store.check()
    write = asyncio.create_task(store.batch(Add("k", "n", 1, 60)))
    for _ in range(6):
        await asyncio.sleep(0)
        block(0.3)
    assert await write == [1]


async def test_the_redis_client_has_no_timeout_of_its_own(private_redis, connect):
    store = connect(private_redis.url)
    await store.check()
    with private_redis.frozen():
        write = asyncio.create_task(store.batch(Add("k", "n", 1, 60)))
        await asyncio.sleep(0.05)
        block(5.1)  # redis-py's default is 5 s.
        await asyncio.sleep(0.05)
    assert await write == [1]


async def test_a_long_read_on_a_loop_that_is_never_idle(store, impatient):
    values = {"big": bytes(30 << 20)} | {str(number): b"%d" % number for number in range(200)}
    await store.batch(*(Put(key, value, 60) for key, value in values.items()))
    read = asyncio.create_task(store.get_many(list(values)))
    while not read.done():
        block(0.01)
        await asyncio.sleep(0)
    assert read.result() == list(values.values())


async def test_a_large_write_is_given_more_time(private_redis, connect, impatient):
    store = connect(private_redis.url)
    await store.check()
    with private_redis.frozen():
        write = asyncio.create_task(store.put("k", bytes(40 << 20), 60))
        await asyncio.sleep(1.5)
    await write
    assert private_redis.client.strlen("vertex-gateway:v:k") == 40 << 20


async def test_others_are_served_during_a_read_of_many_keys(store):
    await store.put("19999", b"last", 60)
    many = asyncio.create_task(store.get_many(list(map(str, range(20_000)))))
    await asyncio.sleep(0)
    for _ in range(3):
        await store.check()
    assert not many.done()
    assert await many == [None] * 19_999 + [b"last"]


async def test_a_worker_waits_for_another_that_is_held_up_in_a_transaction(connect, tmp_path, impatient, monkeypatch):
    slow, other = (connect(f"sqlite:///{tmp_path}/x.db") for _ in range(2))
    await asyncio.gather(slow.check(), other.check())
    run, entered = sqlite.Transaction.run, []

    def held_up(self, batch):
        if not entered:
            entered.append(True)
            time.sleep(2.5)
        return run(self, batch)

    monkeypatch.setattr(sqlite.Transaction, "run", held_up)
    first = asyncio.create_task(slow.batch(Add("k", "n", 1, 60)))
    while not entered:  # noqa: ASYNC110
        await asyncio.sleep(0.001)
    assert await other.batch(Add("k", "n", 1, 60)) == [2]
    with pytest.raises(StoreError, match="no answer"):  # Its own loop was running, so to it this is a hang.
        await first


async def test_a_lock_that_another_program_holds_is_an_outage_for_every_worker(connect, tmp_path):
    stores = [connect(f"sqlite:///{tmp_path}/x.db") for _ in range(3)]
    await asyncio.gather(*(store.check() for store in stores))
    with closing(sqlite3.connect(tmp_path / "x.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        writes = asyncio.gather(*(store.put("k", b"v", 60) for store in stores), return_exceptions=True)
        await asyncio.sleep(5)  # Well short of the patience that workers have with each other.
    assert [type(outcome) for outcome in await writes] == [StoreError] * 3
