"""Videos and background interactions are held and counted like any other call."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tests.spend.support import budget, code, key, keys, usage
from tests.support.servers import GEMINI, wait_until
from tests.support.tasks import QUICK, VIDEO, create, finished, listed, start, used

SECOND = 5792 * 12e-6
PRICES = {VIDEO: {"input": 1.5, "output": 9, "output_video": 12}, GEMINI: {"input": 1.5, "output": 7.5}}


@pytest.fixture
def limited(serve):
    def start_gateway(limits=None, **most):
        served = serve(keys=keys(ann=most), prices=PRICES, tasks=QUICK, limits=limits or {})
        served.http.headers.update(key("ann"))
        return served

    return start_gateway


def clip(duration="4s", **fields):
    return {"type": "video", "duration": duration, **fields}


@pytest.mark.parametrize("how", [{"store": False}, {"background": True}, {"store": False, "stream": True}])
def test_parallel_videos_are_bought_only_while_they_fit(limited, vertex, how):
    served = limited(daily_budget_usd=1)

    def order(number):
        reply = create(served, f"Dog {number} [seconds=0.2]", response_format=clip(), **how)
        return "ok" if reply.is_success else code(reply)

    with ThreadPoolExecutor(20) as pool:
        assert Counter(pool.map(order, range(20))) == {"ok": 3, "insufficient_quota": 17}
    wait_until(lambda: budget(served) == (pytest.approx(12 * SECOND, abs=0.01), 0))
    assert used(served, "requests") == vertex.stats()["interactions_created"] == 3


@pytest.mark.parametrize(
    ("shape", "cost"),
    [(None, "0.556"), (clip("8s", resolution="4K"), "1.6681"), (clip("3s", resolution="360p"), "0.0695")],
)
def test_a_video_that_does_not_fit_is_refused_with_both_figures(limited, vertex, shape, cost):
    served = limited(daily_budget_usd=0.05)
    refusal = create(served, response_format=shape)
    assert code(refusal) == "insufficient_quota"
    assert f"This would cost about ${cost}, and ann has $0.05 left of its budget of $0.05 a day." in refusal.text
    assert (vertex.requests(), usage(served)["data"], listed(served)) == ([], [], [])


def test_a_video_is_held_until_it_ends_and_its_retries_join_it(limited, vertex):
    served = limited(daily_budget_usd=0.5)

    def order(_):
        return create(served, "[seconds=60]", {"idempotency-key": "one"}, background=True, response_format=clip("5s"))

    with ThreadPoolExecutor(6) as pool:
        (task_id,) = {reply.json()["id"] for reply in pool.map(order, range(6))}
    assert budget(served) == (0, pytest.approx(5 * SECOND, rel=0.1))
    assert served.chat().is_success  # There is money beside it.
    assert served.http.post(f"/v1/tasks/{task_id}/cancel").json()["status"] == "cancelled"
    assert (budget(served)[1], vertex.stats()["interactions_created"]) == (0, 1)


def test_a_background_text_interaction_holds_money(limited):
    served = limited({"budget_wait_seconds": 0.1}, daily_budget_usd=0.1)
    task_id = start(served, "[seconds=60]", model=GEMINI)
    assert code(create(served, "Another", model=GEMINI, background=True)) == "budget_held"
    served.http.post(f"/v1/tasks/{task_id}/cancel")
    assert finished(served, start(served, "Another", model=GEMINI))["status"] == "completed"


def test_a_video_that_waits_gets_keep_alives_and_is_not_overtaken(limited, vertex):
    served = limited({"keep_alive_seconds": 0.05}, daily_budget_usd=0.6)
    first = start(served, "[seconds=60]", model=GEMINI)
    body = {"model": VIDEO, "input": "Dog [seconds=0]", "stream": True, "response_format": clip()}
    with served.http.stream("POST", "/v1beta/interactions", json=body) as video, ThreadPoolExecutor() as pool:
        chat = pool.submit(served.chat, max_tokens=5)
        assert not wait([chat], timeout=0.3).done
        served.http.post(f"/v1/tasks/{first}/cancel")
        assert (b"interaction.completed" in video.read(), chat.result().is_success) == (True, True)


def test_a_running_task_takes_one_slot(limited):
    served = limited({"lease_seconds": 0.2}, concurrency=2)
    first = start(served, "[seconds=60]", model=GEMINI)
    assert create(served).json()["status"] == "completed"
    start(served, "Second [seconds=60]")
    assert code(served.chat()) == "concurrency_limit_exceeded"
    assert served.http.post(f"/v1/tasks/{first}/cancel").is_success
    assert served.chat().is_success


@pytest.mark.parametrize(("fault", "seconds"), [({"drop": True}, 4), ({"status": 503}, 0), ({"status": 400}, 0)])
def test_a_create_that_gets_no_answer_is_charged_its_estimate(limited, vertex, fault, seconds):
    served = limited(daily_budget_usd=1)
    vertex.script(fault)
    assert not create(served, background=True, response_format=clip()).is_success
    assert budget(served) == (pytest.approx(seconds * SECOND, rel=0.001), 0)
    assert used(served, "estimated_requests") == bool(seconds)


@pytest.mark.parametrize(
    ("fault", "how"), [({"drop": True}, {"background": True}), ({"error_after": 80}, {"stream": True})]
)
def test_text_whose_count_never_comes_is_not_free(limited, vertex, fault, how):
    served = limited(daily_budget_usd=1)
    vertex.script(fault)
    create(served, "word " * 600 + "[words=500]", model=GEMINI, **how)
    (row,) = wait_until(lambda: usage(served)["data"])
    assert (row["input_tokens"], row["estimated_requests"]) == (pytest.approx(1000, rel=0.1), 1)
