"""A batch outlasts crashes, outages and limits, and stops when it is told to."""

import shutil
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from gateway.apis.batches import demand, driver, results, window
from gateway.apis.batches.window import Window
from tests.support.batches import client_for, line, lines
from tests.support.servers import CLAUDE, GEMINI, gateway_in_thread, settings_file, wait_until
from tests.support.tasks import QUICK, named_keys


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def calls_by_line(vertex):
    return Counter(
        each["body"]["contents"][0]["parts"][0]["text"] for each in vertex.requests() if each["status"] == 200
    )


def usage(gateway, key="unused"):
    return gateway.http.get("/v1/usage", headers=bearer(key)).json()["data"]


def test_a_kill_repeats_only_the_lines_in_flight_and_a_restart_none(spawn, serve, vertex, store_url, tmp_path):
    settings = {"store": store_url, "files": {"url": str(tmp_path / "files")}, "batches": {"concurrency": 4}}
    settings |= {"tasks": QUICK | {"lease_seconds": 0.5}, "limits": {"lease_seconds": 0.4}}
    vertex.script({"stall": 0.05, "times": None})
    killed = spawn(**settings)
    made = (client := client_for(killed)).start(lines(40))
    client.when(made, lambda now: now.request_counts.completed >= 4)
    killed.process.kill()
    killed.process.wait()
    sent = vertex.stats()["requests"]

    client = client_for(restarted := spawn(**settings))
    client.when(made, lambda now: now.request_counts.completed >= sent + 4)
    restarted.process.send_signal(signal.SIGTERM)
    assert restarted.process.wait() == 0
    assert vertex.stats()["requests"] < 40

    output, errors = client_for(last := serve(**settings)).results(made)
    calls = calls_by_line(vertex)
    assert (len(output), errors) == (40, {})
    assert calls.total() <= 44
    assert all(int(text[7:-1]) <= sent for text, count in calls.items() if count > 1)
    # What was in flight at the kill is booked as an estimate, whether or not it had reached Vertex.
    (row,) = usage(last)
    assert 40 <= row["requests"] - row["estimated_requests"] <= calls.total()
    assert row["estimated_requests"] <= 4


def test_two_replicas_run_each_line_once(serve, vertex, private_redis, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "SPOOL_BYTES", 5000)
    one, other = (client_for(serve(store=private_redis.url, files={"url": str(tmp_path)})) for _ in range(2))
    vertex.script({"contains": "0>", "status": 400, "times": None})
    for made in [one.start(lines(60, say)) for say in "AB"]:
        output, errors = other.results(made)
        assert (len(output), len(errors)) == (54, 6)
    assert vertex.stats()["requests"] == 120
    assert not private_redis.client.keys("*batch-spool*")


def test_results_wait_for_a_store_that_is_down_for_longer_than_a_lease(serve, vertex, private_redis, tmp_path):
    settings = {"store": private_redis.url, "files": {"url": str(tmp_path)}, "batches": {"concurrency": 5}}
    one, other = (serve(**settings, tasks=QUICK | {"lease_seconds": 1}) for _ in range(2))
    vertex.script({"stall": 0.3, "times": 3}, {"stall": 1.6, "times": 2})
    made = client_for(one).start(lines(12))
    wait_until(lambda: vertex.stats()["requests"] == 5)
    private_redis.stop()
    time.sleep(1)
    private_redis.start()
    wait_until(lambda: all(each.http.get("/v1/batches").is_success for each in (one, other)))
    output, _ = client_for(other).results(made)
    assert (len(output), vertex.stats()["requests"]) == (12, 12)


@pytest.mark.parametrize("rule", [{"status": 503}, {"status": 500}, {"failure": "daily_quota"}, {"drop": True}])
def test_an_outage_is_waited_out(serve, vertex, rule, monkeypatch):
    monkeypatch.setattr(window, "LONGEST_PAUSE", 0.02)
    client = client_for(serve())
    vertex.script(rule | {"times": None})
    made = client.start(lines(3))
    assert "It is waiting out an error" in client.when(made, lambda now: now.notice).notice
    wait_until(lambda: vertex.stats()["requests"] > (4 if "failure" in rule else 25))
    vertex.reset()
    output, _ = client.results(made)
    assert (len(output), client.ended(made).notice) == (3, None)


def test_an_outage_is_waited_out_by_a_line_of_many_calls(client, vertex):
    """When one of them fails, the others are dropped and booked as estimates."""
    down = {"status": 503, "times": None}
    vertex.script(down | {"contains": "Dropped", "stall": 0.3}, down | {"stall": 0.01})
    body = {"model": "gemini-embedding-2", "input": ["Dropped", "Refused"]}
    made = client.start([{"custom_id": "a", "body": body}], "/v1/embeddings")
    client.when(made, lambda now: now.request_counts.failed or str(vertex.requests()).count("Dropped") > 3)
    vertex.reset()
    assert client.ended(made).request_counts.completed == 1


def test_a_shortage_is_waited_out_past_the_deadline_of_other_requests(serve, vertex):
    client = client_for(serve(retries={"deadline_seconds": 0.05}))
    vertex.capacity({"requests_per_second": 40, "burst_seconds": 0.25})
    output, _ = client.results(client.start(lines(30)))
    assert len(output) == 30
    assert any(each["status"] == 429 for each in vertex.requests())


def test_a_line_that_always_fails_does_not_hold_up_its_batch(client, vertex, monkeypatch):
    monkeypatch.setattr(window, "LONGEST_PAUSE", 0.02)
    vertex.script({"contains": "<2>", "status": 500, "stall": 0.01, "times": None})
    output, errors = client.results(client.start(lines(40)))
    assert (len(output), errors["id-2"]["response"]["status_code"]) == (39, 500)


def test_at_the_end_of_its_window_the_finished_lines_are_kept(client, vertex):
    vertex.script({"contains": "<1>", "status": 429, "times": None})
    made = client.start(lines(2), window="1s")
    output, errors = client.results(made)
    assert (client.ended(made).status, set(output)) == ("expired", {"id-0"})
    assert (errors["id-1"]["response"], errors["id-1"]["error"]["code"]) == (None, "batch_expired")


def test_a_cancel_keeps_the_lines_that_vertex_was_working_on(serve, vertex):
    client = client_for(serve(batches={"concurrency": 3}))
    vertex.script({"stall": 0.4, "times": None})
    made = client.start(lines(10))
    wait_until(lambda: vertex.stats()["requests"] == 3)
    assert client.sdk.batches.cancel(made.id).status == "cancelling"
    output, errors = client.results(made)
    assert (len(output), vertex.stats()["requests"], client.ended(made).status) == (3, 3, "cancelled")
    assert {each["error"]["code"] for each in errors.values()} == {"batch_cancelled"}


def test_it_stops_at_the_budget_with_its_finished_lines(serve, vertex):
    gateway = serve(keys=named_keys(ann={"daily_budget_usd": 0.001}))
    client = client_for(gateway, "ann")
    made = client.start(lines(200, max_tokens=100))
    output, errors = client.results(made)
    ended = client.ended(made)
    assert (ended.status, ended.errors.data[0].code) == ("failed", "insufficient_quota")
    assert {each["error"]["code"] for each in errors.values()} == {"insufficient_quota"}
    assert len(output) == vertex.stats()["requests"]
    assert 0.001 <= ended.cost < 0.001 + 1.2 * ended.cost / len(output)
    assert usage(gateway, "ann")[0]["cost"] == pytest.approx(ended.cost)
    with pytest.raises(openai.RateLimitError, match="budget"):
        client.start(lines(1))


def test_one_end_users_budget_stops_only_their_lines(serve):
    client = client_for(serve(keys=named_keys(app={"per_user": {"daily_budget_usd": 1e-9}})), "app")
    made = client.start([line("ann-1", user="ann"), line("ann-2", user="ann"), line("bob", user="bob")])
    output, errors = client.results(made)
    assert (client.ended(made).status, len(output), "bob" in output) == ("completed", 2, True)
    assert [each["response"]["status_code"] for each in errors.values()] == [429]


@pytest.mark.parametrize("limit", [{"concurrency": 4}, {"requests_per_minute": 12}, {"daily_budget_usd": 2}])
def test_it_leaves_its_callers_other_requests_room_under_each_limit(monkeypatch, serve, vertex, limit):
    monkeypatch.setattr(driver, "LAST_WRITE_SECONDS", 0)  # Its slow lines are not waited for.
    gateway = serve(keys=named_keys(ann=limit), limits={"budget_wait_seconds": 1, "drain_seconds": 0})
    vertex.script({"contains": "Slow", "stall": 1.5, "times": None})
    client_for(gateway, "ann").start(lines(100, "Slow"))
    wait_until(lambda: vertex.stats()["requests"] >= 2)
    with ThreadPoolExecutor(2) as pool:
        replies = pool.map(lambda _: gateway.chat(headers=bearer("ann")), range(4))
        assert [reply.status_code for reply in replies] == [200] * 4


def test_a_batch_that_waits_for_a_rate_limit_goes_on_when_that_is_lifted(serve, monkeypatch):
    monkeypatch.setattr(Window, "note_failure", lambda *_: 3600)
    gateway, boss = serve(keys=named_keys(boss={"operator": True})), bearer("boss")
    made = gateway.http.post("/v1/keys", json={"name": "ann", "requests_per_minute": 2}, headers=boss)
    client = client_for(gateway, made.json()["key"])
    batch = client.when(client.start(lines(5)), lambda now: now.notice and now.request_counts.completed)
    assert gateway.http.patch("/v1/keys/ann", json={"requests_per_minute": None}, headers=boss).is_success
    assert client.ended(batch).request_counts.completed == 5


def test_a_revoked_keys_batch_spends_no_more(serve, vertex):
    gateway = serve(keys=named_keys(boss={"operator": True}), batches={"concurrency": 2})
    key = gateway.http.post("/v1/keys", json={"name": "ann"}, headers=bearer("boss")).json()["key"]
    vertex.script({"stall": 0.3, "times": None})
    client_for(gateway, key).start(lines(50))
    wait_until(lambda: vertex.stats()["requests"])
    assert gateway.http.delete("/v1/keys/ann", headers=bearer("boss")).is_success
    sent = vertex.stats()["requests"]
    files = [each for each in gateway.file.parent.glob("store.db*") if each.is_file()]
    wait_until(lambda: any(b'"waiting_for":"invalid_api_key"' in each.read_bytes() for each in files))
    assert vertex.stats()["requests"] <= max(sent, 2)


def test_callers_with_many_batches_do_not_keep_another_waiting(serve, vertex, monkeypatch):
    monkeypatch.setattr(driver, "MOST_RUNS", 10)
    monkeypatch.setattr(driver, "LOOKS_PER_POLL", 1e-6)  # Only a cancel brings back one that waits.
    gateway = serve(keys=named_keys(ann={}, bob={}, cat={}))
    ann, bob, cat = (client_for(gateway, name) for name in ("ann", "bob", "cat"))
    vertex.script({"contains": "Never", "status": 503, "times": None})
    for client, running in ((ann, 4), (bob, 1)):
        for _ in range(running + 1):
            last = client.when(client.start(lines(1, "Never")), lambda now: now.notice)
        assert ["other batches" in each.notice for each in client.sdk.batches.list()] == [True] + [False] * running
    assert cat.ended(cat.start(lines(3))).status == "completed"
    bob.sdk.batches.cancel(last.id)
    assert bob.ended(last).status == "cancelled"
    for each in (stuck := [*ann.sdk.batches.list()]):
        ann.sdk.batches.cancel(each.id)
    assert {ann.ended(each).status for each in stuck} == {"cancelled"}


def test_a_running_batch_follows_its_keys_limits_and_models(serve, vertex):
    gateway, boss = serve(keys=named_keys(boss={"operator": True})), bearer("boss")
    key = gateway.http.post("/v1/keys", json={"name": "ann", "concurrency": 2}, headers=boss).json()["key"]
    vertex.script({"stall": 0.1, "times": None})
    made = (client := client_for(gateway, key)).start(lines(100))
    wait_until(lambda: vertex.stats()["requests"])
    assert gateway.http.patch("/v1/keys/ann", json={"concurrency": 10}, headers=boss).is_success
    wait_until(lambda: sum(not each["finished"] for each in vertex.requests()) > 2, 5)
    assert gateway.http.patch("/v1/keys/ann", json={"models": [CLAUDE]}, headers=boss).is_success
    output, errors = client.results(made)
    assert len(output) == vertex.stats()["requests"]
    assert {each["response"]["body"]["error"]["code"] for each in errors.values()} == {"model_not_allowed"}


def test_its_cost_has_the_tries_of_a_line_that_was_never_answered(serve, vertex):
    gateway = serve(retries={"attempts": 1, "backoff_seconds": 20})
    vertex.script({"contains": "Never", "status": 503, "stall": 0.05, "times": None})
    body = {"model": "gemini-embedding-2", "input": ["Paid for", "Never"]}
    made = (client := client_for(gateway)).start([{"custom_id": "a", "body": body}], "/v1/embeddings")
    client.when(made, lambda now: "waiting out" in now.notice)
    client.sdk.batches.cancel(made.id)
    assert client.ended(made).cost == pytest.approx(usage(gateway)[0]["cost"])
    assert client.ended(made).cost > 0


def test_a_batch_whose_file_is_lost_fails_with_what_it_has(serve, vertex, tmp_path):
    client = client_for(serve(files={"url": str(tmp_path)}))
    vertex.script({"contains": "<1>", "status": 503, "times": None})
    made = client.start(lines(2))
    client.when(made, lambda now: now.request_counts.completed)
    for folder in filter(lambda each: each.is_dir(), tmp_path.iterdir()):
        shutil.rmtree(folder)
    client.sdk.batches.cancel(made.id)
    ended = client.ended(made)
    assert (ended.status, ended.errors.data[0].code, ended.error_file_id) == ("failed", "file_lost", None)
    assert "id-0" in client.sdk.files.content(ended.output_file_id).text


def test_the_store_alone_cannot_open_a_running_batchs_results(serve, vertex, tmp_path):
    settings = {"store": f"sqlite:///{tmp_path}/store.db", "files": {"url": str(tmp_path / "files")}}
    vertex.script({"contains": "<1>", "status": 503, "times": None})
    with gateway_in_thread(settings_file(tmp_path, vertex.url, settings | {"tasks": QUICK})) as first:
        made = (client := client_for(first)).start(lines(2))
        client.when(made, lambda now: now.request_counts.completed)
    for folder in filter(lambda each: each.is_dir(), (tmp_path / "files").iterdir()):
        shutil.rmtree(folder)
    ended = client_for(serve(**settings)).ended(made)
    assert (ended.status, ended.errors.data[0].code, ended.output_file_id) == ("failed", "file_lost", None)


def test_its_create_and_its_lines_are_in_the_history_under_its_id(client, gateway):
    def record(request_id):
        return wait_until(lambda: (reply := gateway.http.get(f"/v1/requests/{request_id}")).is_success and reply.json())

    output, _ = client.results(made := client.start(lines(1), extra_headers={"x-client-request-id": "night-7"}))
    create, sent = record(made._request_id), record(output["id-0"]["response"]["request_id"])
    assert (create["task_id"], create["client_request_id"]) == (made.id, "night-7")
    assert (sent["task_id"], sent["served_model"]) == (made.id, GEMINI)


def test_a_batch_gives_way_while_callers_queue_on_another_replica(serve, vertex, store_url, tmp_path, monkeypatch):
    monkeypatch.setattr(demand, "SECONDS", 0.05)
    monkeypatch.setattr(demand, "LASTS_SECONDS", 0.15)
    settings = {"store": store_url, "files": {"url": str(tmp_path / "files")}, "batches": {"concurrency": 2}}
    runner = serve(**settings, limits={"drain_seconds": 0})
    slow = {"contains": "Slow", "stall": 0.05, "times": None}
    vertex.script(slow, {"contains": "Urgent", "status": 429, "times": None})
    client_for(runner).start(lines(1000, "Slow"))
    wait_until(lambda: vertex.stats()["requests"])
    (lane,) = [lane for _, lane in runner.parts.lanes]
    other = serve(**settings, retries={"deadline_seconds": 1})
    with ThreadPoolExecutor(10) as pool:
        for _ in range(10):
            pool.submit(other.chat, say="Urgent")
        wait_until(lambda: lane.queue.length == 2)
    wait_until(lambda: lane.queue.length == 0)
