import asyncio
import sqlite3
from contextlib import closing

import pytest

from gateway.store import Add, Index, Put, StoreError, open_store
from gateway.store.sqlite import CHECKPOINT_DELAY, COMMITS_PER_CHECKPOINT


async def recovered(store):
    async with asyncio.timeout(10):
        while True:
            try:
                return await store.check()
            except StoreError:
                await asyncio.sleep(0.02)


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("sqlite:///x.db", "{cwd}/x.db"),
        ("sqlite:///./state/x.db", "{cwd}/state/x.db"),
        ("sqlite:///~/state/x.db", "{cwd}/home/state/x.db"),
        ("sqlite:///var/lib/x.db", "/var/lib/x.db"),
        (" SQLite:////var/lib/x.db\n", "/var/lib/x.db"),
        ("valkey://user:hunter2@127.0.0.1:1/2", "redis://127.0.0.1:1/2"),
        ("rediss://127.0.0.1:1?password=hunter2", "rediss://127.0.0.1:1"),
    ],
)
def test_urls(url, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert open_store(url).name == name.format(cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "url",
    [
        "",
        "postgres://u:hunter2@127.0.0.1",
        "sqlite://x.db",
        "sqlite:///:memory:",
        "redis://u:hunter2/x@127.0.0.1",
        "redis://hunter2#x@127.0.0.1",
        "redis://u:hunter2",
        "redis://127.0.0.1?pasword=hunter2",
    ],
)
def test_bad_urls_are_refused_without_being_quoted(url):
    with pytest.raises(StoreError, match="URL") as caught:
        open_store(url)
    assert "hunter2" not in str(caught.value)


async def test_sqlite_files_are_private(connect, tmp_path):
    await connect(f"sqlite:///{tmp_path}/a/b/x.db").put("k", b"v", 60)
    modes = {path.name: path.stat().st_mode & 0o777 for path in (tmp_path / "a/b").iterdir()}
    assert modes == {"x.db": 0o600, "x.db-wal": 0o600, "x.db-shm": 0o600}


async def test_sqlite_applies_the_rest_of_a_group_once_if_some_of_it_is_refused(connect, tmp_path):
    store = connect(f"sqlite:///{tmp_path}/x.db")
    await store.batch(Add("full", "n", 2**62, 60))
    good, bad = [Add("new", "n", 1, 60)], [Add("new", "n", 100, 60), Add("full", "n", 2**62, 60)]
    outcomes = await asyncio.gather(*(store.batch(*each) for each in [good, bad] * 2 + [good]), return_exceptions=True)
    assert outcomes[::2] == [[1], [2], [3]]
    assert [type(each) for each in outcomes[1::2]] == [StoreError] * 2


async def test_sqlite_makes_its_checkpoints_between_commits(connect, tmp_path):
    store, file = connect(f"sqlite:///{tmp_path}/x.db"), tmp_path / "x.db"
    for number in range(COMMITS_PER_CHECKPOINT - 1):
        await store.put(f"written {number}.", bytes(80_000), 60)
    assert b"written 0." not in file.read_bytes()  # By default, a commit would have made one.
    await store.put("the last one", b"v", 60)
    await asyncio.sleep(2 * CHECKPOINT_DELAY)
    await store.get("anything")
    assert b"the last one" in file.read_bytes()


async def test_sqlite_sweeps_expired_rows(connect, tmp_path):
    url = f"sqlite:///{tmp_path}/x.db"
    await connect(url).batch(Put("k", b"v", 0.01), Add("k", "n", 1, 0.01), Index("k", "m", 1, 0.01))
    await asyncio.sleep(0.05)
    await connect(url).put("kept", b"v", 60)
    rows = "SELECT key FROM entries UNION SELECT field FROM counters UNION SELECT member FROM members"
    assert sql(tmp_path / "x.db", rows) == [("kept",)]


@pytest.mark.parametrize(
    ("ours", "statement", "message"),
    [(True, "PRAGMA user_version = 2", "format version 2"), (False, "CREATE TABLE t (x)", "another program")],
)
async def test_sqlite_leaves_an_unknown_file_alone(connect, tmp_path, ours, statement, message):
    path = tmp_path / "x.db"
    if ours:
        first = connect(f"sqlite:///{path}")
        await first.check()
        await first.close()
    sql(path, statement)
    before = path.read_bytes()
    store = connect(f"sqlite:///{path}")
    with pytest.raises(StoreError, match=message):
        await store.put("k", b"v", 60)
    await store.close()
    assert path.read_bytes() == before


async def test_sqlite_recovers_from_a_held_lock(connect, tmp_path):
    store = connect(f"sqlite:///{tmp_path}/x.db")
    await store.check()
    with closing(sqlite3.connect(tmp_path / "x.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError):
            await store.put("k", b"v", 60)
    await recovered(store)
    assert await store.batch(Add("k", "n", 1, 60)) == [1]


async def test_redis_keys_are_prefixed_and_a_newer_format_is_left_alone(private_redis, connect):
    store = connect(private_redis.url)
    await store.put("k", b"old", 60)
    assert sorted(private_redis.client.keys()) == [b"vertex-gateway:format", b"vertex-gateway:v:k"]
    private_redis.client.set("vertex-gateway:format", 2)
    with pytest.raises(StoreError, match="format version 2"):
        await store.put("k", b"new", 60)
    assert private_redis.client.mget("vertex-gateway:format", "vertex-gateway:v:k") == [b"2", b"old"]


async def test_redis_recovers_from_a_restart(private_redis, connect):
    store = connect(private_redis.url)
    await store.put("k", b"v", 60)
    private_redis.stop()
    with pytest.raises(StoreError, match=private_redis.url):
        await store.get("k")
    private_redis.start()
    await recovered(store)
    assert await store.get("k") == b"v"


async def test_an_idle_connection_that_redis_closed_is_no_outage(private_redis, connect):
    store = connect(private_redis.url)
    await store.put("k", b"v", 60)
    private_redis.client.client_kill_filter(_type="normal", skipme=True)
    await asyncio.sleep(0.05)
    assert await store.get("k") == b"v"


async def test_a_silent_redis_times_out_once_and_nothing_is_resent(private_redis, connect):
    store = connect(private_redis.url)
    await store.check()
    with private_redis.frozen():
        with pytest.raises(StoreError, match="no answer"):
            await store.batch(Add("k", "n", 1, 60))
        with pytest.raises(StoreError):
            store.get("k").send(None)  # Fails without waiting at all.
    await recovered(store)
    assert await store.batch(Add("k", "n", 0, 60)) in ([0], [1])


async def test_a_full_redis_refuses_writes_and_still_reads(private_redis, connect):
    store = connect(private_redis.url)
    await store.put("k", b"v", 60)
    private_redis.client.config_set("maxmemory", 1)
    with pytest.raises(StoreError, match="maxmemory"):
        await store.put("k", b"new", 60)
    assert await store.get("k") == b"v"


async def test_redis_passwords(private_redis, connect):
    private_redis.client.config_set("requirepass", "p/ss")
    await connect(private_redis.url.replace("//", "//:p%2Fss@")).check()
    with pytest.raises(StoreError, match="password") as caught:
        await connect(private_redis.url.replace("//", "//:hunter2@")).check()
    assert "hunter2" not in str(caught.value)
