import asyncio
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.spend.support import PRICES, UNPRICED, Clock, code, key, keys, open_stream, usage
from tests.support.servers import CLAUDE, GEMINI, wait_until

HOLD = {"contains": "Hold on", "stall_after": 1, "times": None}


@pytest.fixture
def pair(serve, store_url):
    """Two gateways on one store, where the caller `ann` has these limits."""
    settings = {"store": store_url, "prices": PRICES}
    return lambda limits=None, **most: [serve(**settings, limits=limits or {}, keys=keys(ann=most)) for _ in range(2)]


def ask(served, caller="ann", **fields):
    return served.chat(headers=key(caller), **fields)


def burst(gateways, count):
    with ThreadPoolExecutor(12) as pool:
        return Counter(pool.map(lambda n: ask(gateways[n % len(gateways)]).status_code, range(count)))


def test_a_burst_on_two_gateways_gets_exactly_the_limit(pair, vertex):
    gateways = pair(requests_per_minute=15)
    assert burst(gateways, 60) == {200: 15, 429: 45}
    assert vertex.stats()["requests"] == 15


def test_two_workers_share_limits_and_write_their_usage_at_shutdown(spawn, serve, store_url):
    settings = {"store": store_url, "keys": keys(ann={"requests_per_minute": 20})}
    served = spawn("--workers", "2", **settings)
    served.http.headers["connection"] = "close"
    assert burst([served], 60) == {200: 20, 429: 40}
    assert ask(served, "boss").status_code == 200
    served.process.terminate()
    served.process.wait()
    requests = Counter()
    for row in usage(serve(**settings))["data"]:
        requests[row["caller"]] += row["requests"]
    assert requests == {"ann": 20, "boss": 1}


def test_the_window_slides_and_refusals_use_none_of_it(pair):
    one, two = pair(requests_per_minute=2)
    clock = Clock(one, two)
    first = ask(one)
    assert {name: value for name, value in first.headers.items() if "ratelimit" in name} == {
        "x-ratelimit-limit-requests": "2",
        "x-ratelimit-remaining-requests": "1",
        "x-ratelimit-reset-requests": "60s",
    }
    usage(one)  # Writes what is waiting, as a real second would.
    clock.now += 20  # Into the next minute.
    assert ask(two).headers["x-ratelimit-remaining-requests"] == "0"
    usage(two)
    with pytest.raises(openai.RateLimitError) as refusal:
        one.openai("ann").chat.completions.create(model=GEMINI, messages=[{"role": "user", "content": "Hi"}])
    assert refusal.value.code == "rate_limit_exceeded"
    assert refusal.value.response.headers["retry-after"] == "40"
    assert refusal.value.response.headers["x-ratelimit-remaining-requests"] == "0"
    clock.now += 39
    assert ask(two).headers["retry-after-ms"] == "1000"
    clock.now += 1
    assert ask(two).status_code == 200
    assert ask(one).headers["retry-after"] == "20"
    assert ask(one, "boss").status_code == 200


def test_tokens_count_for_a_minute(pair):
    one, two = pair(tokens_per_minute=100)
    clock = Clock(one, two)
    used = ask(one).json()["usage"]["total_tokens"]
    assert ask(one, say="[words=200]").headers["x-ratelimit-remaining-tokens"] == str(100 - used)
    assert "100 tokens per minute" in ask(one).json()["error"]["message"]
    usage(one)
    clock.now += 59
    assert ask(two).status_code == 429
    clock.now += 1
    assert ask(two).headers["x-ratelimit-remaining-tokens"] == "100"


def test_a_long_stream_keeps_its_slot_until_its_client_leaves(pair, vertex):
    one, two = pair({"lease_seconds": 1}, concurrency=1)
    vertex.script(HOLD)
    with open_stream(one, "ann") as stream:
        assert stream.status_code == 200
        time.sleep(1.5)
        assert code(ask(two)) == "concurrency_limit_exceeded"
        Clock(one, two, now=time.time())  # From here on, no lease can lapse.
    wait_until(lambda: ask(two).status_code == 200)


def test_one_request_after_another_never_meets_the_limit_on_concurrency(pair, vertex):
    gateways = pair(concurrency=1)
    vertex.script({"status": 400, "times": 2})
    assert [ask(gateways[n % 2]).status_code for n in range(20)] == [400] * 2 + [200] * 18


def test_a_crowd_gets_exactly_the_free_slots(pair, vertex):
    gateways = pair(concurrency=3)
    vertex.script({"stall": 2, "times": None})
    assert burst(gateways, 12) == {200: 3, 429: 9}


def test_the_slot_of_a_killed_process_lapses(spawn, serve, store_url, vertex):
    settings = {"store": store_url, "keys": keys(ann={"concurrency": 1})}
    doomed, survivor = spawn(**settings), serve(**settings)
    vertex.script(HOLD)
    with open_stream(doomed, "ann"):
        doomed.process.kill()
        doomed.process.wait()
    assert ask(survivor).status_code == 429
    Clock(survivor, now=time.time() + survivor.parts.settings.limits.lease_seconds)
    assert ask(survivor).status_code == 200


@pytest.mark.parametrize(
    ("setting", "period", "reset"),
    [("daily_budget_usd", "day", "2030-12-31T00:00:00Z"), ("monthly_budget_usd", "month", "2031-01-01T00:00:00Z")],
)
def test_a_spent_budget_is_insufficient_quota_until_it_resets(pair, setting, period, reset):
    one, two = pair(**{setting: 0.001})
    clock = Clock(one, two)
    clock.now -= 86400
    cost = float(ask(one).headers["x-gateway-cost"])
    assert ask(one).status_code == 429
    refusal = ask(two)
    error = refusal.json()["error"]
    assert (refusal.status_code, error["type"], error["code"]) == (429, "insufficient_quota", "insufficient_quota")
    assert error["message"] == f"ann has used its budget of $0.001 a {period}. It resets at {reset}."
    assert (refusal.headers["x-should-retry"], refusal.headers["x-gateway-budget-reset"]) == ("false", reset)
    assert usage(two, "ann")["budgets"] == [
        {"caller": "ann", "period": period, "limit": 0.001, "spent": cost, "reserved": 0, "remaining": 0,
         "resets_at": reset}
    ]  # fmt: skip
    clock.now += 10
    assert ask(two).status_code == (200 if period == "day" else 429)
    clock.now += 86400
    assert ask(two).status_code == 200


def test_a_budget_of_zero_allows_nothing(serve):
    assert code(ask(serve(keys=keys(ann={"daily_budget_usd": 0})))) == "insufficient_quota"


def test_a_budgeted_caller_never_reaches_a_model_with_no_price(serve, vertex):
    models = {"main": {"model": GEMINI, "fallbacks": [UNPRICED, CLAUDE]}}
    served = serve(keys=keys(ann={"daily_budget_usd": 5}), models=models)
    assert code(ask(served, model=UNPRICED)) == "model_price_unknown"
    vertex.script({"model": GEMINI, "status": 503, "times": None})
    assert ask(served, model="main").headers["x-gateway-model"].startswith(CLAUDE)
    assert UNPRICED not in {request["model"] for request in vertex.requests()}
    assert ask(served, "boss", model="main").headers["x-gateway-model"] == UNPRICED


def test_what_is_known_of_a_partly_priced_request_counts_against_the_budget(serve):
    served = serve(keys=keys(ann={"daily_budget_usd": 5}), prices={UNPRICED: {"input": 1000}})
    reply = ask(served, model=UNPRICED)
    assert "x-gateway-cost" not in reply.headers
    report = usage(served)
    assert report["data"][0]["cost"] is None
    assert report["budgets"][0]["spent"] == reply.json()["usage"]["prompt_tokens"] / 1000


def test_with_the_store_down_only_limited_keys_are_refused_and_no_usage_is_lost(serve, private_redis):
    served = serve(store=private_redis.url, keys=keys(ann={"concurrency": 1}))
    Clock(served)
    assert ask(served).status_code == 200
    usage(served)
    private_redis.stop()
    refusal = ask(served)
    assert (refusal.status_code, code(refusal)) == (503, "store_unavailable")
    assert str(private_redis.port) not in refusal.text
    assert [ask(served, "boss").status_code for _ in range(3)] == [200] * 3
    assert served.http.get("/v1/usage", headers=key("boss")).status_code == 503
    private_redis.start()
    wait_until(lambda: ask(served).status_code == 200)
    assert {row["caller"]: row["requests"] for row in usage(served)["data"]} == {"ann": 2, "boss": 3}


def test_a_request_waits_for_one_batch_with_limits_and_none_without(serve, monkeypatch):
    most = {"requests_per_minute": 9, "tokens_per_minute": 9999, "concurrency": 2, "daily_budget_usd": 5}
    served = serve(keys=keys(ann=most), tasks={"poll_seconds": 0.001})
    batch, awaited = served.parts.store.batch, []

    def spy(*operations, expect=None):
        is_for_request = asyncio.current_task().get_name().startswith(("Task-", "budgets"))  # Upkeep has other names.
        if is_for_request and expect is None:  # The background writes all expect a receipt.
            awaited.append(operations)
        return batch(*operations, expect=expect)

    monkeypatch.setattr(served.parts.store, "batch", spy)
    assert (ask(served, "boss").status_code, len(awaited)) == (200, 0)
    assert (ask(served).status_code, len(awaited)) == (200, 1)


def test_refusals_during_a_store_outage_do_not_pile_up(serve, private_redis, monkeypatch):
    monkeypatch.setattr("gateway.billing.limits.MAX_WAITING_RELEASES", 5)
    served = serve(store=private_redis.url, keys=keys(ann={"concurrency": 1}))
    private_redis.stop()
    assert {code(ask(served)) for _ in range(40)} == {"store_unavailable"}
    assert served.parts.ledger.at_once.unsent_marks <= 5
    private_redis.start()
    wait_until(lambda: ask(served).status_code == 200)
