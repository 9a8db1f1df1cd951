"""A task's life, its list and its content."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.apis.interactions import records
from tests.operations.watching import counted
from tests.support.servers import wait_until
from tests.support.tasks import VIDEO_TOKENS, create, finished, listed, named_keys, start, used

FINISHED = "gateway_tasks_finished_total"


def test_replicas_finish_and_count_each_task_once_unasked(serve, store_url):
    replicas = [serve(store=store_url) for _ in range(3)]
    for number in range(12):
        start(replicas[number % 3], f"{number} [seconds=0.1]")
    wait_until(lambda: sum(counted(each, FINISHED, status="completed") for each in replicas) >= 12)
    first = replicas[0]
    usage = finished(first, listed(first)[0]["id"])["result"]["usage"]
    total = 12 * (usage["total_output_tokens"] + usage["total_thought_tokens"])
    assert (used(first, "requests"), used(first, "output_tokens")) == (12, total)
    assert sum(counted(each, "gen_ai_client_inference_usage_output_tokens_total") for each in replicas) == total


def test_many_who_see_it_end_count_it_once(serve, store_url):
    gateway = serve(store=store_url, tasks={"poll_seconds": 60})
    path = f"/v1/interactions/{start(gateway)}"
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: gateway.http.get(path).json()["status"], range(8))) == {"completed"}
    assert used(gateway, "requests") == counted(gateway, FINISHED, status="completed") == 1


def test_deleting_a_running_task_stops_it_or_counts_it(serve, vertex):
    gateway = serve(tasks={"poll_seconds": 60})
    for seconds in (60, 0):
        assert gateway.http.delete(f"/v1/tasks/{start(gateway, f'[seconds={seconds}]')}").json()["deleted"]
        assert (vertex.last()["method"], vertex.last()["status"]) == ("DELETE", 200)
    assert listed(gateway) == []
    assert VIDEO_TOKENS <= used(gateway, "output_tokens") < 2 * VIDEO_TOKENS


def test_the_list_pages_from_the_newest(serve, store_url):
    gateway = serve(store=store_url)
    ids = [start(gateway, str(number)) for number in range(5)][::-1]
    first = gateway.http.get("/v1/tasks?limit=2").json()
    assert ([task["id"] for task in first["data"]], first["has_more"]) == (ids[:2], True)
    gateway.http.delete(f"/v1/tasks/{first['last_id']}")
    rest = gateway.http.get("/v1/tasks", params={"limit": 3, "after": first["last_id"]}).json()
    assert ([task["id"] for task in rest["data"]], rest["has_more"]) == (ids[2:], False)
    for name, value in [("limit", "0"), ("limit", "x"), ("after", "x")]:
        assert gateway.http.get("/v1/tasks", params={name: value}).json()["error"]["param"] == name


def test_the_list_ends_with_the_last_task_that_is_still_stored(serve, vertex, monkeypatch, tmp_path):
    store = f"sqlite:///{tmp_path}/store.db"
    longer = serve(store=store, tasks={"poll_seconds": 60})
    with monkeypatch.context() as patch:
        patch.setattr(records, "TOMBSTONE_SECONDS", 0)
        brief = serve(store=store, tasks={"poll_seconds": 60, "retention_days": 2 / 86400})
        old = [start(brief) for _ in range(2)]
    new = start(longer)
    wait_until(lambda: longer.http.get(f"/v1/tasks/{old[-1]}").status_code == 404)
    page = longer.http.get("/v1/tasks?limit=1").json()
    assert (page["last_id"], page["has_more"]) == (new, False)


def test_a_gateway_that_may_not_use_global_leaves_a_running_task_alone(serve, tmp_path):
    store = f"sqlite:///{tmp_path}/store.db"
    patient = {"poll_seconds": 60}
    gateway, regional = serve(store=store, tasks=patient), serve(store=store, tasks=patient, locations=["eu"])
    task_id = start(gateway)
    assert regional.http.get(f"/v1/interactions/{task_id}").status_code == 400
    assert gateway.http.get(f"/v1/tasks/{task_id}/content").status_code == 200


def test_failed_polls_are_tried_again_and_a_refusal_ends_the_task(serve, vertex):
    gateway = serve(tasks={"lease_seconds": 0.3}, retries={"attempts": 1})
    vertex.script(*({"path": "interactions/", "status": status} for status in (503, 404, 403)))
    assert finished(gateway, start(gateway))["status"] == "completed"
    vertex.script({"path": "interactions/", "status": 400, "message": "Blocked."})
    assert finished(gateway, start(gateway))["error"]["message"] == "Blocked."


def test_an_expired_task_says_so(serve):
    gateway = serve(tasks={"retention_days": 0.5 / 86400})
    done, stuck = start(gateway), start(gateway, "[seconds=60]")
    wait_until(lambda: [task["status"] for task in listed(gateway)] == ["failed", "completed"])
    assert all(task["expired"] for task in listed(gateway))
    for path in (f"tasks/{done}", f"tasks/{stuck}", f"tasks/{done}/content", f"interactions/{done}"):
        response = gateway.http.get(f"/v1/{path}")
        assert (response.status_code, "has expired" in response.text) == (410, True)
    assert create(gateway, previous_interaction_id=done).status_code == 410
    assert gateway.http.delete(f"/v1/tasks/{done}").is_success


def test_a_task_that_vertex_has_forgotten_has_expired(serve, vertex):
    gateway = serve(tasks={"missing_seconds": 0})
    done, running = finished(gateway, start(gateway))["id"], start(gateway, "[seconds=60]")
    vertex.reset()
    assert gateway.http.get(f"/v1/tasks/{done}/content").json()["error"]["code"] == "task_expired"
    assert finished(gateway, running)["error"]["code"] == "task_expired"
    assert used(gateway, "estimated_requests") == 1


def test_with_the_store_down_nothing_is_bought_and_nothing_accepted_is_lost(serve, private_redis, vertex):
    gateway = serve(store=private_redis.url, tasks={"lease_seconds": 0.3})
    vertex.script({"stall": 0.5})
    with ThreadPoolExecutor(1) as pool:
        accepted = pool.submit(start, gateway)
        wait_until(lambda: vertex.stats()["interactions_created"])
        private_redis.stop()
        assert create(gateway, "Another").status_code == 503
        wait_until(lambda: vertex.requests()[0]["status"])
        with pytest.raises(TimeoutError):
            accepted.result(0.7)
        private_redis.start()
        assert finished(gateway, accepted.result())["status"] == "completed"
    assert vertex.stats()["interactions_created"] == used(gateway, "requests") == 1


def test_content_and_ranges_of_a_video_too_large_to_keep(gateway):
    task = finished(gateway, start(gateway, "[seconds=0] [video_mb=5]"))
    clip = base64.b64decode(task["result"]["steps"][-1]["content"][0]["data"])
    size, url = len(clip), task["content_url"]
    whole = gateway.http.get(url)
    assert (size, whole.headers["content-type"], whole.content == clip) == (5 << 20, "video/mp4", True)
    assert gateway.http.head(url).headers["content-length"] == str(size)
    parts = {"0-0": (0, 1), "5-300000": (5, 300001), "-7": (size - 7, size), f"{size - 2}-{2 * size}": (size - 2, size)}
    for asked, (first, stop) in (parts | {"1-": (1, size)}).items():
        part = gateway.http.get(url, headers={"range": f"bytes={asked}"})
        assert (part.status_code, part.headers["content-range"]) == (206, f"bytes {first}-{stop - 1}/{size}")
        assert part.content == clip[first:stop]
    assert gateway.http.get(url, headers={"range": f"bytes={size}-"}).status_code == 416
    for ignored in ({"range": "bytes=5-1"}, {"range": "bytes=0-1,4-5"}, {"range": "bytes=0-1", "if-range": '"other"'}):
        assert gateway.http.head(url, headers=ignored).status_code == 200


def test_the_content_is_the_models_video_not_the_users(gateway, vertex):
    steps = [
        {"content": [{"data": base64.b64encode(clip).decode(), "mime_type": "video/webm", "type": "video"}], "type": by}
        for by, clip in [("user_input", b"given"), ("model_output", b"made"), ("user_input", b"given")]
    ]
    body = json.dumps({"id": "x", "status": "completed", "steps": steps}, indent=2).replace("=", "\\u003d")
    vertex.script({"path": "interactions/", "raw": {"body": body}, "times": None})
    task = finished(gateway, start(gateway))
    content = gateway.http.get(task["content_url"])
    assert (task["result"]["steps"], content.content, content.headers["content-type"]) == (steps, b"made", "video/webm")


def test_content_that_is_not_there_says_why(gateway):
    assert gateway.http.get(f"/v1/tasks/{start(gateway, '[seconds=60]')}/content").status_code == 409
    task = finished(gateway, start(gateway, response_format={"type": "video", "delivery": "uri", "gcs_uri": "gs://b/"}))
    assert task["status"] == "completed"
    assert "gs://b/video-" in gateway.http.get(f"/v1/tasks/{task['id']}/content").json()["error"]["message"]


def test_a_task_whose_cost_is_partly_unknown_counts_against_the_budget(serve, vertex):
    model = "gemini-9-unheard-of"
    gateway = serve(keys=named_keys(ada={"daily_budget_usd": 1}), prices={model: {"input": 1000, "output": 2000}})
    gateway.http.headers["x-api-key"] = "ada"
    searches = [{"type": "google_search", "count": 1}]
    usage = {"total_input_tokens": 1000, "total_output_tokens": 500, "grounding_tool_count": searches}
    body = json.dumps({"id": "x", "status": "completed", "usage": usage})
    vertex.script({"path": "interactions", "raw": {"body": body}, "times": None})
    assert "cost" not in finished(gateway, start(gateway, model=model))
    report = gateway.http.get("/v1/usage").json()
    assert (report["data"][0]["cost"], report["budgets"][0]["spent"]) == (None, 2)
    assert create(gateway, model=model, background=True).status_code == 429


def test_deleting_a_task_ends_the_request_that_waits_for_it(serve):
    gateway = serve(tasks={"poll_seconds": 0.5})
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(create, gateway, "[seconds=60]", timeout=10)
        (task,) = wait_until(lambda: [each for each in listed(gateway) if each["status"] == "in_progress"])
        assert gateway.http.delete(f"/v1/tasks/{task['id']}").json()["deleted"]
        answer = waiting.result()
    assert answer.status_code == 404 or answer.json()["status"] == "cancelled"  # If it looked between the two steps.


def test_an_agents_name_is_bounded_in_the_store_and_the_log(gateway):
    task = finished(gateway, start(gateway, model=None, agent="helper" + " " * 300 + "x" * 100_000))
    assert task["model"] == "helper"


def test_a_request_that_the_identity_guard_refuses_leaves_no_task(serve):
    gateway = serve(keys=named_keys(ada={}))
    gateway.http.headers["x-api-key"] = "ada"
    refusal = create(gateway, [{"type": "image", "mime_type": "image/png", "uri": "gs://private/a.png"}])
    assert (refusal.status_code, "gcs_read" in refusal.text) == (403, True)
    assert (listed(gateway), used(gateway, "requests")) == ([], 0)
