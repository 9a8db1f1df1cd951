import os
import signal

import pytest

from tests.native.schemas import claude_body, claude_path, gemini_body, gemini_path
from tests.operations.watching import get, log_lines, measure, operations_url, samples, total, worker_pids
from tests.support.servers import CLAUDE, GEMINI, wait_until
from tests.support.tasks import named_keys

REQUESTS = "gateway_requests_total"
GEN_AI = "gen_ai_client_inference"


def test_traffic_tokens_and_cost_agree_with_the_replies(serve):
    gateway = serve(models={"gpt-4o": GEMINI})
    replies = [gateway.chat("gpt-4o", "one " * count) for count in (1, 50)]
    gateway.chat(CLAUDE, stream=True)
    gateway.http.get("/readyz")
    found = samples(gateway.http.get("/metrics"))

    assert total(found, REQUESTS) == 3
    assert total(found, REQUESTS, operation="chat", model="gpt-4o", status="200", error_type="") == 2
    call = {"gen_ai_request_model": "gpt-4o", "gen_ai_response_model": GEMINI, "location": "global"}
    for ours, theirs in [("input", "prompt"), ("output", "completion")]:
        expected = sum(reply.json()["usage"][f"{theirs}_tokens"] for reply in replies)
        assert total(found, f"{GEN_AI}_usage_{ours}_tokens_total", **call) == expected > 0
    cost = sum(float(reply.headers["x-gateway-cost"]) for reply in replies)
    assert total(found, "gateway_cost_usd_total", model=GEMINI) == pytest.approx(cost, abs=1e-7)
    assert total(found, f"{GEN_AI}_duration_seconds_bucket", le="+Inf", **call) == 2
    assert total(found, f"{GEN_AI}_time_to_first_chunk_seconds_count") == 1
    assert total(found, "gateway_overhead_seconds_count") == 3
    assert total(found, "gateway_requests_in_flight") == total(found, "gateway_request_bytes_in_flight") == 0


def test_a_stream_that_fails_after_its_200_counts_as_an_error(serve, vertex):
    gateway = serve()
    vertex.script({"cut_after": 2})
    assert gateway.chat(say="[words=200]", stream=True).status_code == 200
    assert measure(gateway, REQUESTS, status="502", error_type="upstream_disconnected") == 1
    assert measure(gateway, "gateway_retries_total") == 0


def test_retries_and_target_health(serve, vertex):
    gateway = serve(locations=["us", "eu"], retries={"cool_down_seconds": 600})
    vertex.script({"location": "us", "status": 503, "times": None})
    for _ in range(4):
        assert gateway.chat().status_code == 200
    found = samples(gateway.http.get("/metrics"))
    assert total(found, "gateway_retries_total", model=GEMINI) == 3
    assert total(found, "gateway_upstream_failures_total", location="us", status="503") == 3
    health = {each.labels["location"]: each.value for each in found if each.name == "gateway_target_healthy"}
    assert health == {"us": 0, "eu": 1}


def test_continuity_misses_and_tasks(serve):
    first, second = serve(), serve()
    tools = [{"type": "function", "function": {"name": "look"}}]
    call = first.chat(tools=tools).json()["choices"][0]["message"]["tool_calls"][0]
    history = [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "tool_calls": [{name: call[name] for name in ("id", "type", "function")}]},
        {"role": "tool", "tool_call_id": call["id"], "content": "seen"},
    ]
    for gateway, misses in [(first, 0), (second, 1)]:
        assert gateway.chat(tools=tools, messages=history).status_code == 200
        assert measure(gateway, "gateway_continuity_misses_total") == misses
    first.parts.metrics.task_finished("failed")
    assert measure(first, "gateway_tasks_finished_total", status="failed") == 1


def test_nothing_that_a_client_or_an_upstream_makes_up_becomes_a_label(serve, vertex):
    gateway = serve(models={"gpt-5*": GEMINI})
    contents = {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}

    def series_after(number):
        made_up = f"madeup{number}"
        for model in (f"gemini-{made_up}", f"gpt-5{made_up}", made_up, f"../{made_up}"):
            gateway.chat(model)
        gateway.http.get(f"/{made_up}")
        native = f"/v1/projects/test-project/locations/{made_up}/publishers/google/models/gemini-2.5-flash"
        assert gateway.http.post(f"{native}:generateContent", json=contents).headers["x-gateway-location"] == made_up
        body = f'{{"error": {{"status": "{made_up}", "message": "No."}}}}'
        vertex.script({"raw": {"status": 400, "content_type": "application/json", "body": body}})
        assert gateway.chat().status_code == 400
        scrape = gateway.http.get("/metrics")
        assert "madeup" not in scrape.text
        return len(samples(scrape))

    assert series_after(1) == series_after(2) == series_after(3)


def test_with_keys_the_main_port_shows_metrics_only_to_operators(serve):
    gateway = serve(keys=named_keys(app={}, ops={"operator": True}))
    statuses = [gateway.http.get("/metrics", headers={"x-api-key": key}).status_code for key in ("no", "app", "ops")]
    assert statuses == [401, 403, 200]


def test_the_operations_port_serves_three_routes_to_anyone_and_nothing_else(spawn):
    url = operations_url(spawn(env={"GATEWAY_OPS_PORT": "0"}, api_keys=["secret"]))
    assert [get(url + path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    for path in ("/", "/v1/models", "/v1/chat/completions", "/v1/usage", "/ui", "/docs", "/openapi.json"):
        assert get(url + path).json()["error"]["code"] == "unknown_route"


def test_one_scrape_shows_every_worker_and_loses_nothing_when_they_die(spawn):
    gateway = spawn("--workers", "2")
    wait_until(lambda: measure(gateway, "gateway_workers") == 2, 60)
    gateway.http.get("/healthz", headers={"connection": "close"})  # Leaves no connection tied to one worker.
    workers = worker_pids(gateway)
    for asleep in workers:  # While one is stopped, the other must take the requests.
        os.kill(asleep, signal.SIGSTOP)
        for _ in range(5):
            assert gateway.chat(headers={"connection": "close"}).status_code == 200
        os.kill(asleep, signal.SIGCONT)

    seen = []
    wait_until(lambda: seen.append(measure(gateway, REQUESTS)) or seen[-1] == 10)
    assert seen == sorted(seen)

    for pid in workers:
        os.kill(pid, signal.SIGKILL)
    assert gateway.chat(headers={"connection": "close"}).status_code == 200
    wait_until(lambda: measure(gateway, REQUESTS) == 11)
    assert measure(gateway, f"{GEN_AI}_duration_seconds_count") == 11
    wait_until(lambda: measure(gateway, "gateway_workers") == 2 == len(set(worker_pids(gateway)) - set(workers)), 60)


def test_native_calls_have_opentelemetrys_operation_names(serve):
    gateway = serve()
    gateway.http.post(gemini_path(), json=gemini_body())
    gateway.http.post(claude_path(), json=claude_body())
    gateway.http.post(gemini_path("predict", "text-embedding-005"), json={"instances": [{"content": "Hi"}]})
    found = samples(gateway.http.get("/metrics"))
    for name in ("generate_content", "chat", "embeddings"):
        assert total(found, f"{GEN_AI}_duration_seconds_count", gen_ai_operation_name=name, error_type="") == 1
    assert total(found, REQUESTS, operation="native") == 3


def test_strangers_and_refusals_leave_nothing_of_their_own(spawn):
    gateway = spawn(keys=named_keys(boss={"operator": True}, ann={"models": ["none"]}))

    def series_after(word):
        for key in (word, "ann"):
            headers = {"x-api-key": key, "x-request-id": word, "user-agent": word}
            gateway.http.get(f"/{word}?{word}", headers=headers)
            gateway.http.get(f"/v1/tasks/{word}", headers=headers)
            gateway.http.post(f"/v1beta/models/gemini-{word}:{word}", headers=headers)
            gateway.http.post("/v1/interactions", json={"agent": f"{word[:9]:300}{word}"}, headers=headers)
            gateway.chat(f"gemini-{word[:20]}", headers=headers)
        found = samples(gateway.http.get("/metrics", headers={"x-api-key": "boss"}))
        return {(each.name, *each.labels.values()) for each in found}

    assert series_after("a" * 5000) == series_after("b" * 5000)
    assert max(len(str(line)) for line in log_lines(gateway, 20)) < 500
    assert gateway.http.get("/v1/usage", headers={"x-api-key": "boss"}).json()["data"] == []
