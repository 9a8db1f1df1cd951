"""What goes when the store is full."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.apis.responses.archive import Archive
from tests.operations.watching import counted
from tests.responses.client import create, post, read, user
from tests.responses.test_stored import references, said
from tests.support.servers import OPEN
from tests.support.tasks import named_keys

ADA, BOB = {"x-api-key": "ada"}, {"x-api-key": "bob"}
REPLY = {"reply": {"text": "Yes."}, "times": None}


@pytest.fixture
def capped(serve, store_url, vertex):
    """Each has room for about twenty responses of 10 KB."""
    vertex.script(REPLY)
    return lambda: serve(store=store_url, keys=named_keys(ada={}, bob={}), responses={"store_mb": 0.25})


@pytest.fixture
def gateway(capped):
    return capped()


def say(gateway, text="x" * 10_000, after=None, headers=ADA):
    response = create(gateway, model=OPEN, input=text, previous_response_id=after, headers=headers)
    assert response["store"] is True
    return response["id"]


def kept(gateway, *ids, headers=ADA):
    return [gateway.http.get(f"/v1/responses/{each}", headers=headers).status_code == 200 for each in ids]


def test_a_flood_costs_only_its_own_oldest_responses(gateway, caplog):
    bobs, adas = [say(gateway, headers=BOB) for _ in range(3)], []
    for _ in range(60):
        adas.append(say(gateway))
        assert kept(gateway, adas[-1]) == [True]
    assert kept(gateway, *bobs, headers=BOB) == [True] * 3
    left = kept(gateway, *adas)
    assert left == sorted(left)
    assert 15 <= sum(left) <= 21
    assert counted(gateway, "gateway_store_evictions_total", kind="responses") == left.count(False)
    (line,) = [record.getMessage() for record in caplog.records if "evicted" in record.getMessage()]
    assert "responses.store_mb" in line
    assert not re.search("[0-9a-f]{12}|xxx|ada", line)


def test_a_newcomer_takes_room_from_whoever_holds_most_until_they_are_even(gateway):
    adas = [say(gateway) for _ in range(25)]
    bobs = [say(gateway, headers=BOB) for _ in range(25)]
    counts = sum(kept(gateway, *adas)), sum(kept(gateway, *bobs, headers=BOB))
    assert min(counts) >= 9
    assert abs(counts[0] - counts[1]) <= 2


@pytest.mark.parametrize("resends", [False, True], ids=["previous_response_id", "whole history"])
def test_conversations_go_whole_and_the_least_recently_continued_first(gateway, resends):
    histories, ids = {name: [] for name in "abc"}, {name: [] for name in "abc"}
    for name in "abcabcbca":
        histories[name].append(user(name * 10_000))
        previous = None if resends or not ids[name] else ids[name][-1]
        items = histories[name] if resends else histories[name][-1:]
        response = read(post(gateway, ADA, model=OPEN, input=items, previous_response_id=previous))
        histories[name] += response["output"]
        ids[name].append(response["id"])
    gone = ""
    for _ in range(25):
        say(gateway)
        for name in "abc":
            (is_kept,) = set(kept(gateway, *ids[name]))
            gone += "" if is_kept or name in gone else name
    assert gone == "bca"


@pytest.mark.parametrize("most_touched", [256, 2])
def test_responses_that_are_named_by_references_are_in_use(gateway, monkeypatch, most_touched):
    monkeypatch.setattr("gateway.store.size_cap.MAX_TOUCHED", most_touched)
    items, ids, idle = [], [], []
    for turn in range(12):
        items.append(user(f"Turn {turn}"))
        response = create(gateway, model=OPEN, input=items, headers=ADA)
        items += references(response)
        ids.append(response["id"])
        idle.append(say(gateway, "x" * 30_000))
    assert kept(gateway, idle[0], *ids) == [False] + [True] * 12


def test_a_shared_start_outlasts_its_branches(gateway, vertex):
    start, branches = say(gateway, "Start"), []
    for _ in range(50):
        first = say(gateway, after=start)
        branches.append((first, say(gateway, "More", after=first)))
    assert kept(gateway, start, *branches[0]) == [True] * 3  # Its first continuation is no branch.
    left = [kept(gateway, *branch) for branch in branches[1:]]
    assert left == [[False] * 2] * left.count([False] * 2) + [[True] * 2] * left.count([True] * 2)
    assert left.count([True] * 2) >= 14
    say(gateway, "End", after=branches[-10][1])
    assert said(vertex) == ["Start", "x" * 10_000, "More", "End"]


def test_a_conversation_with_a_turn_made_again_goes_whole(gateway):
    first = say(gateway)
    discarded = say(gateway, after=first)
    ids = [first, discarded, say(gateway, after=say(gateway, after=first))]
    for _ in range(25):
        say(gateway)
        assert len(set(kept(gateway, *ids))) == 1
    assert kept(gateway, first) == [False]


def test_a_long_conversation_with_every_turn_made_again_goes_whole(serve, store_url, vertex):
    vertex.script(REPLY)
    gateway = serve(store=store_url, responses={"store_mb": 1.2})
    ids = [say(gateway, "Start")]
    for _ in range(100):
        ids += [say(gateway, "Turn", after=ids[-1]) for _ in range(2)]
    assert all(kept(gateway, *ids))
    while kept(gateway, ids[-1]) == [True]:
        say(gateway, "x" * 50_000)
    assert not any(kept(gateway, *ids))


def test_a_conversation_that_outgrows_the_cap_is_told_so_and_evicts_nobody_else(gateway):
    bob, ids = say(gateway, headers=BOB), [say(gateway)]
    for _ in range(30):
        reply = post(gateway, ADA, model=OPEN, input="x" * 10_000, previous_response_id=ids[-1])
        if not read(reply)["store"]:
            break
        ids.append(reply.json()["id"])
    assert (reply.json()["store"], reply.headers["x-gateway-adjusted"], len(ids) >= 18) == (False, "store", True)
    assert kept(gateway, *ids, reply.json()["id"]) == [True] * len(ids) + [False]
    assert kept(gateway, bob, headers=BOB) == [True]


@pytest.mark.parametrize("size", [220_000, 300_000])
def test_a_response_that_cannot_be_kept_evicts_nothing(gateway, size):
    bobs, ada = [say(gateway, headers=BOB) for _ in range(5)], say(gateway)
    assert create(gateway, model=OPEN, input="x" * size, headers=ADA, stream=True)["store"] is False
    assert kept(gateway, *bobs, headers=BOB) + kept(gateway, ada) == [True] * 6


def test_a_conversation_that_is_evicted_while_its_reply_is_made_comes_back(capped, vertex, monkeypatch):
    slow, other = capped(), capped()
    second = say(slow, "Two", after=say(slow, "One"))
    save = Archive.save

    async def save_after_a_flood(*given):
        monkeypatch.setattr(Archive, "save", save)
        for _ in range(25):
            say(other)
        assert kept(other, second) == [False]
        return await save(*given)

    monkeypatch.setattr(Archive, "save", save_after_a_flood)
    say(other, "Four", after=say(slow, "Three", after=second))
    assert said(vertex) == ["One", "Two", "Three", "Four"]


def test_with_several_replicas_at_once_every_response_that_is_kept_has_its_history(capped):
    replicas = [capped() for _ in range(3)]
    bob = say(replicas[0], headers=BOB)

    def converse(number):
        ids = [None]
        for turn in range(3):
            body = {"model": OPEN, "input": "x" * 5000, "previous_response_id": ids[-1]}
            reply = post(replicas[(number + turn) % 3], ADA, **body)
            if reply.status_code != 200 or not reply.json()["store"]:
                break
            ids.append(reply.json()["id"])
        return ids[1:]

    with ThreadPoolExecutor(6) as pool:
        conversations = list(pool.map(converse, range(40)))
    left = [ids for ids in conversations if any(kept(replicas[0], *ids))]
    assert 8 <= len(left) <= 15
    for ids in left:
        items = replicas[0].http.get(f"/v1/responses/{ids[-1]}/input_items", headers=ADA).json()["data"]
        assert json.dumps(items).count("x" * 5000) == len(ids)
    assert kept(replicas[0], bob, headers=BOB) == [True]
