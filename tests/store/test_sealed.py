import asyncio
import random
from contextlib import suppress

import pytest

from gateway.store import Add, Conflict, Counters, Delete, Put, Range, StoreError, Unindex
from gateway.store.books import Books, receipt_key
from gateway.store.eviction import Cap
from gateway.store.sealed import SealedRecords
from gateway.store.size_cap import Entry
from tests.store.test_backends import sql

MB = 2**20


def sealed(store, kind="turn", cap=MB):
    return SealedRecords(store, kind, Cap(cap, "store_mb"))


async def names(store, kind="turn"):
    return [name for name, _ in (await store.batch(Range(f"shelf:{kind}")))[0]]


async def read(records, caller, ids):
    return [record and record.data for record in await records.get_many(caller, ids)]


async def test_records_belong_to_their_kind_and_caller(store):
    records = sealed(store)
    await records.put("ann", Entry("id", b"thought", 60))
    await records.put("ann", Entry("\ud800", b"", 60))
    assert await read(records, "ann", ["id", "other", "\ud800", "id"]) == [
        b"thought",
        None,
        b"",
        b"thought",
    ]
    assert await read(records, "an", ["id", "nid"]) == [None, None]
    assert await read(sealed(store, "response"), "ann", ["id"]) == [None]
    assert [await records.delete(caller, "id") for caller in ("bob", "ann", "ann")] == [False, True, False]
    assert await read(records, "ann", ["id"]) == [None]


async def test_the_file_reveals_nothing(connect, tmp_path):
    store = connect(f"sqlite:///{tmp_path}/x.db")
    await sealed(store).put("secret-caller", Entry("secret-id", b"secret-thought", 60))
    await store.close()
    stored = (tmp_path / "x.db").read_bytes()
    assert b"sealed:" in stored
    assert b"secret" not in stored


async def test_a_damaged_record_reads_as_none(store):
    records = sealed(store)
    await records.put("ann", Entry("id", b"thought", 60))
    (name,) = await names(store)
    good = await store.get(name)
    for i in range(len(good)):
        for damaged in (good[:i], good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :]):
            await store.put(name, damaged, 60)
            assert await read(records, "ann", ["id"]) == [None]


async def test_the_cap_evicts_the_oldest_of_its_own_kind(store):
    await store.put("task", b"running", 60)
    other = sealed(store, "response")
    await other.put("ann", Entry("0", b"kept", 60))
    records = sealed(store, cap=100_000)
    ids = list(map(str, range(50)))
    for secret_id in ids:
        await records.put("ann", Entry(secret_id, bytes(10_000), 60))
    with pytest.raises(StoreError, match="no room"):
        await records.put("ann", Entry("huge", bytes(100_000), 60))
    kept = [data is not None for data in await read(records, "ann", ids)]
    assert kept == sorted(kept)
    assert sum(kept) in (8, 9)
    assert (await store.get("task"), await read(other, "ann", ["0"])) == (b"running", [b"kept"])


async def test_a_large_record_displaces_any_number_of_small_ones(store):
    records = sealed(store, cap=4 * MB)
    await asyncio.gather(*(records.put("ann", Entry(str(number), b"", 60)) for number in range(7500)))
    await records.put("ann", Entry("large", bytes(2 * MB - 1000), 60))
    assert (await store.batch(Counters("shelf:turn")))[0]["bytes"] <= 4 * MB


async def test_a_fork_of_a_fork_costs_the_same_at_any_depth(store):
    records, sizes = sealed(store), []
    last = await records.put("ann", Entry("start", b"", 60))
    for turn in range(50):
        await records.put("ann", Entry(f"discarded {turn}", b"", 60), after=[last])
        last = await records.put("ann", Entry(f"kept {turn}", b"", 60), after=[last])
        sizes.append(last.size)
    assert sizes[10:] == [sizes[10]] * 40


async def test_a_page_of_branches_does_not_end_inside_a_conversation(store, monkeypatch):
    monkeypatch.setattr("gateway.store.eviction.BRANCH_PAGE", 2)
    records, ids = sealed(store, cap=100_000), ["start"]
    last = await records.put("ann", Entry("start", b"", 60))
    for turn in range(4):
        ids += (f"discarded {turn}", f"kept {turn}")
        await records.put("ann", Entry(ids[-2], b"", 60), after=[last])
        last = await records.put("ann", Entry(ids[-1], b"", 60), after=[last])
    await records.put("ann", Entry("large", bytes(100_000 - await books_agree(store)), 60))
    assert await read(records, "ann", ids) == [None] * 9


async def books_agree(store):
    """Gives the total."""
    (counters,) = await store.batch(Counters("shelf:turn"))
    expected = dict.fromkeys(counters, 0)
    for receipt in await Books(store, "turn").receipts(await names(store)):
        expected[receipt.owner] += receipt.size
        expected["bytes"] += receipt.size
    assert counters == expected
    return counters["bytes"]


@pytest.mark.parametrize("seed", range(3))
async def test_racing_writers_keep_the_books_exact_and_leave_no_record_without_its_parent(
    store, store_url, connect, seed
):
    parents, receipts = {}, {"ann": [], "bob": []}

    async def churn(records, dice):
        for _ in range(80):
            caller, secret_id = dice.choice(["ann", "ann", "bob"]), dice.randbytes(8).hex()
            parent = dice.choice([None, *receipts[caller][-3:]])
            with suppress(Conflict, StoreError):
                entry = Entry(secret_id, bytes(dice.randrange(2000)), 60)
                receipt = await records.put(caller, entry, after=[parent] if parent else [])
                receipts[caller].append(receipt)
                parents[receipt.name] = parent and parent.name
            if dice.random() < 0.2:
                with suppress(StoreError):
                    await records.put(caller, Entry("scratch", bytes(dice.randrange(500)), 60))
                await records.delete(caller, "scratch")

    writers = [sealed(connect(store_url), cap=60_000) for _ in range(3)]
    await asyncio.gather(*(churn(each, random.Random(seed * 10 + n)) for n, each in enumerate(writers * 2)))
    assert 0 < await books_agree(store) <= 60_000
    kept = set(await names(store))
    assert len(parents) > 200
    assert {parents[name] for name in kept} <= kept | {None}


async def test_the_books_mend_after_a_replica_that_knows_no_owners(store):
    """Release 0.1.0 removes a value, or writes it again, and changes only the total."""
    records = sealed(store, cap=20_000)
    removed, rewritten = [await records.put("ann", Entry(name, bytes(3000), 60)) for name in "ab"]
    await store.batch(
        Delete(removed.name),
        Delete(receipt_key(removed.name)),
        Unindex("shelf:turn", removed.name),
        Add("shelf:turn", "bytes", -removed.size, None),
        Put(receipt_key(rewritten.name), f"{rewritten.size} {rewritten.written}".encode(), None),
    )
    for number in range(10):
        await records.put("ann", Entry(str(number), bytes(3000), 60))
    assert await read(records, "ann", ["b"]) == [bytes(3000)]
    assert await records.delete("ann", "b")
    assert 0 < await books_agree(store) <= 20_000


async def test_records_expire_and_leave_nothing_behind(connect, tmp_path, monkeypatch):
    monkeypatch.setattr("gateway.store.size_cap.EXPIRY_GRACE", 0)
    store = connect(f"sqlite:///{tmp_path}/x.db")
    records = sealed(store)
    trunk = await records.put("ann", Entry("trunk", b"thought", 0.5))
    for fork in "abc":
        await records.put("ann", Entry(fork, b"thought", 0.5), after=[trunk])
    await asyncio.sleep(0.6)
    assert await read(records, "ann", ["trunk", "c"]) == [None, None]
    await records.put("bob", Entry("new", b"thought", 60))
    assert await records.delete("bob", "new")
    assert await books_agree(store) == 0
    assert sql(tmp_path / "x.db", "SELECT key FROM entries") == [("shelf:turn",)]
