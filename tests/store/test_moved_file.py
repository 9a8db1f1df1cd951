"""The SQLite file is deleted or replaced under a running gateway."""

import asyncio
import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from gateway.store import Add, Counters, StoreError, base, sqlite_file
from tests.operations.watching import measure
from tests.responses.client import create
from tests.store.test_backends import recovered
from tests.support.servers import OPEN, wait_until


def unlink(*suffixes):
    return lambda path: [path.with_name(path.name + suffix).unlink() for suffix in suffixes]


LOSSES = {
    "file": unlink(""),
    "wal": unlink("-wal"),
    "shm": unlink("-shm"),
    "all three": unlink("", "-wal", "-shm"),
    "folder": lambda path: shutil.rmtree(path.parent),
    "file renamed": lambda path: path.rename(path.with_name("old.db")),
    "folder renamed": lambda path: path.parent.rename(path.parent.with_name("old")),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state" / "store.db"


@pytest.fixture
def url(path):
    return f"sqlite:///{path}"


async def after_a_crash(connect, path, *keys):
    """Reads the files as they are, with no connection closed."""
    copy = shutil.copytree(path.parent, path.parent.with_name("copy"), ignore=shutil.ignore_patterns("*-shm"))
    return await connect(f"sqlite:///{copy / path.name}").get_many(keys)


@pytest.mark.parametrize("loss", LOSSES)
async def test_nothing_is_lost(connect, path, url, caplog, loss):
    first, second = connect(url), connect(url)
    await first.put("a", b"1", 60)
    await second.put("b", b"2", 60)
    LOSSES[loss](path)
    await first.put("c", b"3", 60)
    assert await second.get("c") == b"3"
    await second.put("d", b"4", 60)
    assert await after_a_crash(connect, path, *"abcd") == [b"1", b"2", b"3", b"4"]
    assert caplog.text.count("written back") == 1
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("loss", LOSSES)
async def test_each_write_of_racing_workers_counts_once(connect, path, url, loss):
    stores = [connect(url) for _ in range(3)]
    await asyncio.gather(*(store.check() for store in stores))

    async def count(store):
        for number in range(40):
            await store.batch(Add("k", "n", 1, 60))
            if number == 20 and store is stores[0]:
                LOSSES[loss](path) if loss != "folder" else shutil.rmtree(path.parent, ignore_errors=True)

    await asyncio.gather(*map(count, stores))
    await asyncio.gather(*(store.close() for store in stores))
    assert await connect(url).batch(Counters("k")) == [{"n": 120}]
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


async def test_a_loss_just_before_shutdown(connect, path, url):
    store = connect(url)
    await store.put("k", b"v", 60)
    shutil.rmtree(path.parent)
    await store.close()
    assert await connect(url).get("k") == b"v"


async def test_a_file_that_is_put_in_its_place_is_used(connect, path, url, tmp_path, caplog):
    backup, workers = connect(f"sqlite:///{tmp_path}/backup.db"), [connect(url), connect(url)]
    await backup.put("backup", b"1", 60)
    await backup.close()
    for worker in workers:
        await worker.put("before", b"2", 60)
    (tmp_path / "backup.db").replace(path)
    for number, worker in enumerate(workers):
        await worker.put(str(number), b"3", 60)
    assert await after_a_crash(connect, path, "backup", "before", "0", "1") == [b"1", None, b"3", b"3"]
    assert "replaced" in caplog.text


@pytest.mark.parametrize("is_replaced", [False, True])
async def test_a_file_that_is_moved_aside_is_whole(connect, path, url, tmp_path, is_replaced):
    other, workers = connect(f"sqlite:///{tmp_path}/other.db"), [connect(url), connect(url)]
    await other.check()
    await other.close()
    for number, worker in enumerate(workers):
        await worker.put(str(number), b"1", 60)
    aside = path.rename(path.with_name("aside.db"))
    if is_replaced:
        (tmp_path / "other.db").rename(path)
    for worker in workers:
        await worker.put("later", b"2", 60)
    assert await after_a_crash(connect, aside, "0", "1", "later") == [b"1", b"1", None]


async def test_a_file_that_is_moved_aside_is_whole_though_it_was_being_read(connect, path, url):
    store = connect(url)
    await store.check()
    with closing(sqlite3.connect(path)) as reader:
        reader.executescript("BEGIN; SELECT * FROM entries")
        await store.put("k", b"v", 60)
        aside = path.rename(path.with_name("aside.db"))
        check = asyncio.create_task(store.check())
        await asyncio.wait([check], timeout=0.2)
        reader.rollback()
        await check
    assert await after_a_crash(connect, aside, "k") == [b"v"]


async def test_a_worker_waits_for_another_that_is_writing_the_file_back(connect, path, url, monkeypatch):
    workers = [connect(url), connect(url)]
    for number, worker in enumerate(workers):
        await worker.put(str(number), bytes(200_000), 60)
    monkeypatch.setattr(base, "TIMEOUT", 0.5)
    monkeypatch.setattr(sqlite_file, "COPY_PAGES", 1)
    for worker in workers:  # A slow disk.
        file = worker._database._file
        file._on_progress = lambda step=file._on_progress: (step(), time.sleep(0.015))
    path.unlink()
    assert sorted(await asyncio.gather(*(worker.batch(Add("k", "n", 1, 60)) for worker in workers))) == [[1], [2]]


async def test_a_file_that_is_emptied_starts_anew(connect, path, url, caplog):
    workers = [connect(url), connect(url)]
    for worker in workers:
        await worker.put("before", b"1", 60)
    os.truncate(path, 0)
    for number, worker in enumerate(workers):
        await worker.put(str(number), b"2", 60)
    assert await after_a_crash(connect, path, "before", "0", "1") == [None, b"2", b"2"]
    assert "could not be saved" in caplog.text


async def test_writes_are_refused_while_there_is_no_place_for_the_file(connect, path, url):
    store = connect(url)
    await store.check()
    shutil.rmtree(path.parent)
    path.parent.touch()
    with pytest.raises(StoreError):
        await store.put("k", b"v", 60)
    path.parent.unlink()
    await recovered(store)
    await store.put("k", b"v", 60)
    assert await after_a_crash(connect, path, "k") == [b"v"]


async def test_a_link_to_the_file_is_no_loss(connect, path, url, tmp_path, caplog):
    await connect(url).put("k", b"v", 60)
    (tmp_path / "link.db").symlink_to(path)
    assert await connect(f"sqlite:///{tmp_path}/link.db").get("k") == b"v"
    assert caplog.text == ""


def test_responses_of_two_workers_last_through_a_restart(spawn, path, url):
    gateway, fresh = spawn("--workers", "2", store=url), {"connection": "close"}
    made = [create(gateway, model=OPEN, input="Before", headers=fresh) for _ in range(6)]
    path.unlink()
    made += [create(gateway, model=OPEN, input="After", headers=fresh) for _ in range(6)]
    gateway.process.terminate()
    gateway.process.wait()
    assert "written back" in gateway.output.read_text()
    again = spawn(store=url)
    assert [again.http.get(f"/v1/responses/{each['id']}").json() for each in made] == made


def test_responses_of_two_workers_last_when_the_file_is_moved_aside_and_back(spawn, path, url):
    gateway, fresh = spawn("--workers", "2", store=url), {"connection": "close"}
    made = [create(gateway, model=OPEN, input="Before", headers=fresh) for _ in range(6)]
    wait_until(lambda: measure(gateway, "gateway_workers") == 2, 60)
    aside = path.rename(path.with_name("aside.db"))
    wait_until(lambda: gateway.output.read_text().count("The store's file") == 2)
    aside.rename(path)
    assert [gateway.http.get(f"/v1/responses/{each['id']}", headers=fresh).json() for each in made] == made
