"""Waiting for room, hedging and moving on, through the server."""

import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from gateway.auth.keys import Keyring
from gateway.settings import Settings
from tests.operations.watching import log_lines, measure
from tests.spend.support import code, key, keys, usage
from tests.support.fronts import FRONTS, ending, post, question
from tests.support.servers import CLAUDE, GEMINI, wait_until
from tests.support.tasks import QUICK, create, finished, listed
from tests.support.wire import gemini, raw

ALWAYS = {"times": None}
TIER = "x-vertex-ai-llm-shared-request-type"
HAIKU = "claude-haiku-4-5"
NO_BACKOFF = {"backoff_seconds": 1e-9}
"""So that a lone call does all its waiting in the queue, where a test can see it."""


def crowd(count, ask):
    with ThreadPoolExecutor(count) as pool:
        return [*pool.map(ask, range(count))]


def waiting(served):
    return sum(lane.queue.length for _, lane in served.parts.lanes)


def calls(vertex):
    return vertex.stats()["requests"]


def test_a_burst_on_every_route_waits_and_says_so(spawn, vertex):
    served = spawn(tasks=QUICK, retries={"attempts": 1})
    vertex.capacity({"requests_per_second": 20})
    ways = [
        *(lambda front=front: post(served, front, GEMINI, stream=True) for front in FRONTS),
        lambda: served.http.post(
            f"/v1beta/models/{GEMINI}:generateContent", json={"contents": {"parts": {"text": "Hi"}}}
        ),
        lambda: served.http.post("/v1/embeddings", json={"model": "gemini-embedding-2", "input": ["One", "Two"]}),
        lambda: create(served, "Hi", model=GEMINI),
        lambda: create(served, background=True),
    ]
    replies = crowd(49, lambda number: ways[number % len(ways)]())
    assert Counter(reply.status_code for reply in replies) == {200: 49}
    assert vertex.stats()["interactions_created"] == 14
    waits = {reply.headers["x-request-id"]: int(reply.headers.get("x-gateway-wait-ms", 0)) for reply in replies}
    longest = max(waits, key=waits.get)
    (line,) = wait_until(lambda: [each for each in log_lines(served) if each.get("request_id") == longest])
    assert line["capacity_wait_ms"] == pytest.approx(waits[longest], abs=2)
    assert measure(served, "gateway_capacity_wait_seconds_sum") >= waits[longest] / 1000 > 0.5


def test_waiting_streams_get_keep_alives_and_a_client_that_leaves_gives_up_its_place(serve, vertex):
    served = serve(limits={"keep_alive_seconds": 0.05}, retries=NO_BACKOFF)
    vertex.capacity({"requests_per_second": 0})
    with served.http.stream("POST", "/v1/chat/completions", json=question("chat", GEMINI, stream=True)) as stream:
        lines = stream.iter_lines()
        assert next(lines) == ": keep-alive"
        wait_until(lambda: measure(served, "gateway_capacity_queue_length", model=GEMINI) == 1)
    wait_until(lambda: not served.parts.load.requests)
    assert waiting(served) == 0


def test_the_deadline_ends_the_wait_in_vertexs_words(serve, vertex):
    vertex.script({"status": 429, "message": "Busy", **ALWAYS})
    reply = serve(retries={"deadline_seconds": 1, "attempts": 2}).chat()
    assert (reply.status_code, reply.json()["error"]["message"]) == (429, "Busy")
    assert (int(reply.headers["x-gateway-attempts"]) > 2, int(reply.headers["retry-after"]) >= 1) == (True, True)


@pytest.mark.parametrize("failure", ["zero_quota", "daily_quota"])
def test_a_quota_that_waiting_will_not_bring_back_is_not_waited_for(serve, vertex, failure):
    vertex.script({"failure": failure, **ALWAYS})
    reply = serve(locations=["us", "eu"]).chat()
    assert (code(reply), reply.headers["x-should-retry"], calls(vertex)) == (failure, "false", 2)


def test_a_fallback_with_room_comes_before_waiting(serve, vertex):
    served = serve(models={GEMINI: {"fallbacks": [CLAUDE]}})
    vertex.capacity({"model": "gemini", "requests_per_second": 0})
    replies = [served.chat() for _ in range(30)]
    assert {(reply.headers["x-gateway-model"], "x-gateway-wait-ms" in reply.headers) for reply in replies} == {
        (CLAUDE, False)
    }
    assert sum(each["model"] == GEMINI for each in vertex.requests()) < 20  # It has learnt not to ask each time.


def test_one_pools_shortage_is_not_anothers(serve, vertex):
    served = serve(retries={"deadline_seconds": 2, **NO_BACKOFF})
    vertex.script({"contains": "Cheap", "status": 429, **ALWAYS})
    with ThreadPoolExecutor() as pool:
        for _ in range(3):
            pool.submit(served.chat, say="Cheap", service_tier="flex")
        wait_until(lambda: waiting(served))
        assert [each for each in (served.chat() for _ in range(10)) if "x-gateway-wait-ms" in each.headers] == []


def test_a_drain_refuses_what_still_waits_and_buys_no_video(spawn, serve, vertex, tmp_path):
    store = f"sqlite:///{tmp_path}/store.db"
    served = spawn(store=store, limits={"drain_seconds": 0.3}, retries=NO_BACKOFF)
    vertex.capacity({"requests_per_second": 0})
    with ThreadPoolExecutor() as pool:
        asked = [pool.submit(served.chat), pool.submit(create, served, background=True)]
        wait_until(lambda: measure(served, "gateway_capacity_queue_length") == 2)
        served.process.terminate()
        assert ([each.result().status_code for each in asked], served.process.wait(8)) == ([503, 503], 0)
    after = serve(store=store)
    assert [task["error"]["code"] for task in listed(after)] == ["resource_exhausted"]
    assert [row["cost"] for row in usage(after)["data"] if row["model"] != GEMINI] == [0]


def test_a_video_that_waits_can_be_cancelled_and_a_crash_costs_nothing(spawn, serve, vertex, tmp_path):
    settings = {"store": f"sqlite:///{tmp_path}/store.db", "tasks": QUICK}
    doomed, other = spawn(**settings), serve(**settings)
    vertex.script({"status": 429, "retry_after": 25, **ALWAYS})
    marks = "SELECT count(*) FROM entries WHERE key LIKE 'unsent:%'"
    with ThreadPoolExecutor() as pool, closing(sqlite3.connect(tmp_path / "store.db")) as store:
        for name in ("One", "Two"):
            pool.submit(create, doomed, name, background=True)
        wait_until(lambda: calls(vertex) == 2 and store.execute(marks).fetchall() == [(2,)])
        first, second = listed(other)
        assert other.http.post(f"/v1/tasks/{first['id']}/cancel").is_success
        doomed.process.kill()
    assert (finished(other, first["id"])["status"], finished(other, second["id"])["status"]) == ("cancelled", "failed")
    assert {row["cost"] for row in usage(other)["data"]} == {0}


def test_a_key_that_is_revoked_loses_the_calls_that_wait(serve, vertex):
    served = serve(keys=keys(ann={}), retries=NO_BACKOFF)
    vertex.capacity({"requests_per_second": 0})
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(served.chat, headers=key("ann"))
        wait_until(lambda: waiting(served))
        served.parts.keyring.keys = Keyring(Settings(keys=keys())).keys
        assert asked.result().status_code == 401


def test_a_refusal_inside_a_stream_is_waited_out_too(serve, vertex):
    vertex.script({"status": 429, "error_after": 0, "times": 3})
    assert (ending("chat", serve(retries={"attempts": 1}).chat(stream=True)), calls(vertex)) == ("stop", 4)


def test_a_refusal_that_is_billed_uses_up_an_attempt(serve, vertex):
    vertex.script({"status": 429, "error_after": 1, **ALWAYS})
    assert (serve().chat(CLAUDE, stream=True).status_code, calls(vertex)) == (429, 5)


def test_the_priority_tier_is_used_only_when_the_wait_would_be_long(serve, vertex):
    served = serve(models={GEMINI: {"priority_after_seconds": 0.3}}, retries={"deadline_seconds": 1})
    vertex.script({"status": 429})
    standard = served.chat()
    vertex.capacity({"requests_per_second": 0})
    upgraded = served.chat()
    assert [each["headers"].get(TIER) for each in vertex.requests() if each["status"] == 200] == [None, "priority"]
    assert upgraded.json()["usage"]["cost"] == pytest.approx(1.8 * standard.json()["usage"]["cost"])
    assert crowd(2, lambda n: served.chat(service_tier=["flex", "default"][n]).status_code) == [429, 429]


@pytest.fixture
def hedging(serve, vertex):
    served = serve(locations=["global", "eu"], models={GEMINI: {"hedge": True}, "gemini-omni*": {"hedge": True}})
    for stream in (False, True):
        assert {served.chat(stream=stream).status_code for _ in range(10)} == {200}
    vertex.reset()
    return served


@pytest.mark.parametrize("stream", [False, True])
def test_a_hedge_answers_for_a_hung_call_and_both_are_booked(hedging, vertex, stream):
    vertex.script({"location": "global", "stall": 60})
    reply = hedging.chat(stream=stream)
    assert (ending("chat", reply), reply.headers["x-gateway-location"], calls(vertex)) == ("stop", "eu", 2)
    assert reply.text.count("You said") <= 1
    wait_until(lambda: vertex.stats()["disconnects"] == 1)
    (row,) = usage(hedging)["data"]
    assert (row["requests"], row["estimated_requests"]) == (21, 1)


def test_a_slow_call_still_wins_if_its_hedge_fails_or_is_slower(hedging, vertex):
    for fault in ({"status": 429}, {"stall": 60}):
        vertex.script({"location": "global", "stall": 0.8}, {"location": "eu", **fault})
        reply = hedging.chat()
        assert (reply.status_code, reply.headers["x-gateway-location"]) == (200, "global")
        assert reply.json()["usage"]["completion_tokens"] < 100
    assert calls(vertex) == 4


def test_a_hedge_with_no_money_does_not_end_the_reply(serve, vertex):
    served = serve(models={GEMINI: {"hedge": True}}, keys=keys(ann={"daily_budget_usd": 0.6}))
    for _ in range(10):
        served.chat(headers=key("boss"))
    dear = gemini({"text": "All"}, finish="STOP", usage={"promptTokenCount": 1_000_000})
    vertex.script({"contains": "Slow", "stall": 1}, {"contains": "Dear", **raw(dear)})
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(served.chat, say="Slow", headers=key("ann"))
        wait_until(lambda: calls(vertex) == 11)
        served.chat(say="Dear", headers=key("ann"))
        assert ending("chat", slow.result()) == "stop"


def test_hedges_have_a_small_budget(hedging, vertex):
    vertex.script({"stall": 1, **ALWAYS})
    assert {reply.status_code for reply in crowd(40, lambda _: hedging.chat())} == {200}
    assert 40 < calls(vertex) <= 40 + 10 + 3


def test_a_video_is_neither_hedged_nor_timed(serve, vertex):
    served = serve(models={"gemini-omni*": {"hedge": True, "first_output_seconds": 0.1}})
    for _ in range(10):
        create(served, store=False)
    vertex.script({"stall": 0.7})
    assert (create(served, store=False).status_code, calls(vertex)) == (200, 11)


def test_a_client_that_leaves_cancels_both_attempts(hedging, vertex):
    vertex.script({"stall": 60, **ALWAYS})
    with pytest.raises(httpx.ReadTimeout):
        hedging.http.post("/v1/chat/completions", json=question("chat", GEMINI), timeout=1)
    wait_until(lambda: vertex.stats()["disconnects"] == 2)


@pytest.mark.parametrize("stream", [False, True])
def test_a_target_with_no_first_output_is_left_and_then_avoided(serve, vertex, stream):
    served = serve(locations=["us", "eu"], models={GEMINI: {"first_output_seconds": 0.3}})
    vertex.script({"location": "us", "stall": 60, **ALWAYS})
    replies = [served.chat(stream=stream) for _ in range(4)]
    assert [(ending("chat", each), each.headers["x-gateway-attempts"]) for each in replies] == [
        *[("stop", "2")] * 3,
        ("stop", "1"),
    ]


def test_the_first_output_timeout_tries_each_target_once_and_spares_a_reply_that_has_begun(serve, vertex):
    served = serve(locations=["us", "eu"], models={GEMINI: {"first_output_seconds": 0.3}})
    vertex.script({"stall": 60, "times": 2}, {"stall_after": 2, "stall": 0.6})
    assert (code(served.chat()), calls(vertex)) == ("first_output_timeout", 2)
    started = time.monotonic()
    assert ending("chat", served.chat(say="[words=50]", stream=True)) == "stop"
    assert time.monotonic() - started > 0.6


@pytest.mark.parametrize("front", FRONTS)
def test_a_context_overflow_goes_on_only_to_a_larger_window(serve, vertex, front):
    served = serve(locations=["global", "eu"], models={HAIKU: {"fallbacks": ["gpt-oss-120b-maas", GEMINI]}})
    vertex.script({"model": "claude", "failure": "context_overflow", **ALWAYS})
    assert (post(served, front, HAIKU).headers["x-gateway-model"], calls(vertex)) == (GEMINI, 2)
    vertex.script({"failure": "context_overflow", **ALWAYS})
    assert (post(served, front, HAIKU).status_code, calls(vertex)) == (400, 4)
