"""What counts as a retry, and what survives a crash."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.servers import wait_until
from tests.support.tasks import QUICK, create, finished, listed, named_keys, start, used

SLOW = "A dog [seconds=1]"


@pytest.fixture
def gateway(serve, store_url):
    return serve(store=store_url)


def made(vertex):
    return vertex.stats()["interactions_created"]


def abandon(gateway, **fields):
    with pytest.raises(httpx.ReadTimeout):
        create(gateway, SLOW, timeout=0.3, **fields)


def test_one_idempotency_key_makes_one_video(gateway, vertex):
    key = {"idempotency-key": "one"}
    vertex.script({"stall": 0.1})
    with ThreadPoolExecutor(5) as pool:
        ids = set(pool.map(lambda _: create(gateway, headers=key).json()["id"], range(5)))
    assert ids == {create(gateway, headers=key).json()["id"]}
    assert create(gateway, "A cat", headers=key).status_code == 400
    gateway.http.delete(f"/v1/tasks/{ids.pop()}")
    assert create(gateway, headers=key).status_code == 410
    assert made(vertex) == used(gateway, "requests") == 1


def test_a_key_may_try_again_only_after_a_certain_refusal(gateway, vertex):
    vertex.script({"status": 429, "retry_after": 100})
    assert [create(gateway, headers={"idempotency-key": "a"}).status_code for _ in range(2)] == [429, 200]
    vertex.script({"drop": True})
    assert [create(gateway, headers={"idempotency-key": "b"}).status_code for _ in range(2)] == [424, 424]
    assert made(vertex) == 2


def test_a_retry_after_a_refusal_makes_its_video(gateway, vertex):
    vertex.script({"status": 429, "retry_after": 100})
    assert [create(gateway).status_code for _ in range(2)] == [429, 200]


def test_deliberate_twins_make_a_video_each(gateway, vertex):
    ids = {start(gateway) for _ in range(2)} | {create(gateway).json()["id"] for _ in range(2)}
    ids |= {create(gateway, stream=True).headers["x-gateway-task"] for _ in range(2)}
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(create, gateway, SLOW)
        wait_until(lambda: made(vertex) == 7)
        ids |= {create(gateway, SLOW).json()["id"], first.result().json()["id"]}
    assert len(ids) == made(vertex) == 8


def test_only_one_retry_joins_an_abandoned_task(gateway, vertex):
    abandon(gateway)
    (task,) = listed(gateway)
    with ThreadPoolExecutor(2) as pool:
        ids = set(pool.map(lambda _: create(gateway, SLOW).json()["id"], range(2)))
    assert task["id"] in ids
    assert len(ids) == made(vertex) == 2


def test_a_create_outlives_a_client_that_leaves_before_the_id(gateway, vertex):
    vertex.script({"stall": 0.6})
    abandon(gateway, background=True)
    assert finished(gateway, start(gateway, SLOW))["status"] == "completed"
    assert made(vertex) == 1
    start(gateway, SLOW)
    assert made(vertex) == 2


def test_no_join_across_callers_or_after_the_window(serve, vertex):
    gateway = serve(keys=named_keys(ada={}, bob={}))
    abandon(gateway, headers={"x-api-key": "ada"})
    abandon(gateway, headers={"x-api-key": "bob"})
    assert made(vertex) == 2
    forgetful = serve(tasks={"join_seconds": 0.1})
    abandon(forgetful)
    finished(forgetful, listed(forgetful)[0]["id"])
    abandon(forgetful)
    assert made(vertex) == 4


def test_kill_9_loses_nothing_and_buys_nothing_twice(spawn, serve, vertex, store_url):
    doomed = spawn(store=store_url, tasks=QUICK)
    acknowledged = start(doomed, "acknowledged [seconds=2]")
    vertex.script({"contains": "unanswered", "stall": 60})
    with ThreadPoolExecutor(2) as pool:
        lost = [pool.submit(create, doomed, say) for say in ("waiting [seconds=2]", "unanswered")]
        wait_until(lambda: [task["status"] for task in listed(doomed)].count("in_progress") == 2 and made(vertex) == 3)
        doomed.process.kill()
        assert all(isinstance(each.exception(), httpx.TransportError) for each in lost)

    gateway = serve(store=store_url)
    assert create(gateway, "waiting [seconds=2]").json()["status"] == "completed"
    assert create(gateway, "unanswered").status_code == 424
    assert finished(gateway, acknowledged)["status"] == "completed"
    assert (made(vertex), len(listed(gateway)), used(gateway, "requests")) == (3, 3, 3)
    assert used(gateway, "estimated_requests") == 1


def test_sigterm_waits_for_a_create_whose_client_has_left(spawn, serve, vertex, tmp_path):
    store = f"sqlite:///{tmp_path}/store.db"
    stopping = spawn(store=store)
    vertex.script({"stall": 1.5})
    abandon(stopping, background=True)
    stopping.process.terminate()
    stopping.process.wait()
    gateway = serve(store=store)
    assert finished(gateway, listed(gateway)[0]["id"])["status"] == "completed"
