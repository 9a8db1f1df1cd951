"""Shortages of many kinds, in simulated time. `python -m bench.capacity` runs them through real servers."""

import asyncio
import random
from collections import Counter
from functools import partial

import pytest

from tests.vertex.simulation import Bucket, Replica, now, simulate

MIXED = [50] * 6 + [1000] * 3 + [8000]


@pytest.fixture(params=range(2))
def run(request, monkeypatch):
    return partial(simulate, monkeypatch, request.param)


def percentile(outcomes, share):
    assert [error for _, error in outcomes if error] == []
    return sorted(seconds for seconds, _ in outcomes)[int(share * len(outcomes))]


async def overload(seconds, *flows):
    """Each flow keeps so many requests open. Gives how many of each were served."""
    served, end = Counter(), now() + seconds

    async def keep_asking(number, ask):
        while now() < end:
            _, error = await ask()
            served[number] += not error and now() < end

    await asyncio.gather(*(keep_asking(n, ask) for n, (width, ask) in enumerate(flows) for _ in range(width)))
    return [served[number] for number in range(len(flows))]


@pytest.mark.parametrize(
    ("buckets", "replicas", "sizes", "reply_seconds"),
    [
        pytest.param([{"rate": 25}], 1, [10], 0.3, id="plain"),
        pytest.param([{"rate": 25}], 1, [10], 20, id="slow replies"),
        pytest.param([{"rate": 25, "refusal_seconds": 0.3}], 1, [10], 0.3, id="slow refusals"),
        pytest.param([{"rate": 25, "refuses": 0.3}], 1, [10], 0.3, id="and random refusals"),
        pytest.param([{"rate": 25}], 1, MIXED, 0.3, id="mixed sizes"),
        pytest.param([{"rate": 25_000, "counts_tokens": True}], 1, MIXED, 0.3, id="in tokens"),
        pytest.param([{"rate": 25}], 3, [10], 0.3, id="replicas"),
        pytest.param([{"rate": 5}, {"rate": 20}], 1, [10], 0.3, id="regions"),
        pytest.param([{"rate": 0}, {"rate": 25}], 1, [10], 0.3, id="one region refuses all"),
        pytest.param([{"rate": 25}, {"rate": 0, "status": 503}], 1, [10], 0.3, id="one region is down"),
    ],
)
def test_a_burst_is_served_in_about_the_ideal_time(run, buckets, replicas, sizes, reply_seconds):
    buckets = [Bucket(**each) for each in buckets]

    async def scene():
        gateways = [Replica(*buckets, reply_seconds=reply_seconds) for _ in range(replicas)]
        asked = [gateways[n % replicas].ask(tokens=random.choice(sizes), after=n / 1500) for n in range(450)]
        return await asyncio.gather(*asked)

    slowest = percentile(run(scene), 0.999)
    ideal = sum(each.admitted for each in buckets) / sum(each.rate for each in buckets) - 1 + reply_seconds
    assert slowest < 1.3 * ideal
    assert sum(each.calls for each in buckets) < 3 * 450


@pytest.mark.parametrize(("refuses", "p99"), [(0.1, 2), (0.3, 3), (0.5, 8)])
def test_refusals_at_random_do_not_slow_it_down(run, refuses, p99):
    async def scene():
        gateway = Replica(Bucket(1e6, refuses=refuses))
        return await asyncio.gather(*(gateway.ask(after=random.uniform(0, 20)) for _ in range(1200)))

    assert percentile(run(scene), 0.99) < p99


@pytest.mark.parametrize(("before", "after"), [(10, 100), (100, 10)])
def test_it_follows_a_tenfold_change(run, before, after):
    bucket = Bucket(before)

    async def scene():
        asyncio.get_running_loop().call_later(10, setattr, bucket, "rate", after)
        return await overload(20, (200, Replica(bucket).ask))

    assert run(scene)[0] > 0.8 * 1100
    assert bucket.calls < 2.5 * bucket.admitted


@pytest.mark.parametrize("quiet", [{"caller": "bob"}, {"user": "bob"}])
def test_a_quiet_caller_or_user_does_not_wait_behind_a_noisy_one(run, quiet):
    async def scene():
        gateway = Replica(Bucket(25))
        noise = asyncio.create_task(overload(20, (120, gateway.ask)))
        return await asyncio.gather(*(gateway.ask(after=n / 2, **quiet) for n in range(40))), await noise

    assert percentile(run(scene)[0], 0.9) < 0.9


@pytest.mark.parametrize(
    ("one", "other", "ratio"),
    [({"weight": 3}, {}, 3), ({"tokens": 400}, {"tokens": 1900}, 4), ({}, {}, 1)],
)
def test_capacity_is_shared_by_weight_and_size_however_many_users_a_caller_has(run, one, other, ratio):
    async def scene():
        gateway, users = Replica(Bucket(25)), iter(range(10**6))
        return await overload(
            40, (60, partial(gateway.ask, "ann", **one)), (90, lambda: gateway.ask("bob", user=next(users), **other))
        )

    first, second = run(scene)
    assert first / second == pytest.approx(ratio, rel=0.2)


@pytest.mark.parametrize("who", ["caller", "user"])
def test_many_who_ask_one_at_a_time_starve_neither_a_backlog_nor_each_other(run, who):
    async def scene():
        ask = Replica(Bucket(10)).ask
        return await overload(60, (20, ask), *((1, partial(ask, **{who: f"Small {n}"})) for n in range(30)))

    served = run(scene)
    assert min(served) > 0.6 * sum(served) / len(served)


@pytest.mark.parametrize(("before", "blip"), [(6, 2.5), (1000, 10)])
def test_nobody_is_refused_because_of_a_shortage_that_has_passed(run, before, blip):
    bucket = Bucket(1e6, refuses=1)

    async def scene():
        gateway = Replica(bucket)
        asyncio.get_running_loop().call_later(blip, setattr, bucket, "refuses", 0)
        starts = [blip * n / before for n in range(before)] + [blip + 0.5] * 400
        return await asyncio.gather(*(gateway.ask(after=start) for start in starts))

    assert percentile(run(scene), 0.999) < blip + 15


def test_a_request_that_is_always_refused_does_not_hold_up_the_rest(run):
    async def scene():
        gateway = Replica(Bucket(100_000, counts_tokens=True))
        others = [gateway.ask(after=random.uniform(0, 20)) for _ in range(200)]
        return await asyncio.gather(*(gateway.ask(tokens=10**6, after=n) for n in range(3)), *others)

    outcomes = run(scene)
    assert [error.status for _, error in outcomes[:3]] == [429] * 3
    assert percentile(outcomes[3:], 0.95) < 2


def test_a_wait_that_cannot_end_in_time_is_refused_early_with_its_length(run):
    async def scene():
        gateway = Replica(Bucket(10), retries={"deadline_seconds": 30})
        return await asyncio.gather(gateway.ask("bob", after=8), *(gateway.ask(after=n / 60) for n in range(1200)))

    (_, others_error), *crowd = run(scene)
    refused = sorted((seconds, error.retry_after) for seconds, error in crowd if error)
    assert refused[len(refused) // 2] == (pytest.approx(0, abs=1), pytest.approx(30, rel=0.35))
    assert (others_error, len(crowd) - len(refused) > 0.8 * 500) == (None, True)


def test_a_full_queue_refuses_whoever_has_most_in_it(run):
    async def scene():
        gateway = Replica(Bucket(10), limits={"requests_in_flight": 100})
        return await asyncio.gather(*(gateway.ask(name) for name in ["ann"] * 200 + ["bob"] * 10))

    outcomes = run(scene)
    assert 40 < sum(not error for _, error in outcomes[:200]) < 80
    assert percentile(outcomes[200:], 0.99) < 5


def test_a_target_that_refuses_everything_gets_few_calls_and_is_found_again(run):
    bucket = Bucket(1000, refuses=1)

    async def scene():
        gateway = Replica(bucket, retries={"deadline_seconds": 15})
        await asyncio.gather(*(gateway.ask(after=n / 60) for n in range(900)))
        calls, bucket.refuses = bucket.calls, 0
        return calls, await asyncio.gather(*(gateway.ask(after=3 + n / 60) for n in range(900)))

    calls, later = run(scene)
    assert (calls < 200, percentile(later, 0.5) < 0.5) == (True, True)
