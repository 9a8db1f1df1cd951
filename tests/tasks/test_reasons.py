"""Why a task failed can quote its prompt. Its caller learns it, and the log and the store do not."""

import json
import socket
import sqlite3
from contextlib import closing

import pytest

from tests.support.servers import wait_until
from tests.support.tasks import QUICK, create, finished, listed, start
from tests.tasks.test_interactions import events_of

SECRET = "Rosebud was a sled"
SAID = [{"type": "model_output", "content": [{"type": "text", "text": SECRET}]}]


def ending(**interaction):
    return {"path": "interactions/", "raw": {"body": json.dumps({"id": "x", **interaction})}, "times": None}


ENDINGS = {
    "failed": ending(status="failed", errors=[{"code": "prohibited_content", "message": SECRET}]),
    "as its code": ending(status="failed", errors=[{"code": SECRET, "message": SECRET}]),
    "on a step": ending(status="completed", steps=[{"type": "model_output", "error": {"message": SECRET}}]),
    "no video": ending(status="completed", steps=SAID),
    "poll refused": {"path": "interactions/", "status": 400, "message": SECRET, "times": None},
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def replica(serve, path):
    return lambda: serve(store=f"sqlite:///{path}")


def stored(path):
    with closing(sqlite3.connect(path)) as connection:
        text = str(connection.execute("SELECT key, value FROM entries").fetchall())
    assert "task:" in text
    return text


@pytest.mark.parametrize("form", ENDINGS)
def test_every_route_of_another_replica_gives_the_reason(replica, vertex, path, form):
    vertex.script(ENDINGS[form])
    waited = create(replica())
    assert SECRET in waited.json()["errors"][0]["message"]
    assert "Rosebud" not in stored(path)
    task_id = waited.json()["id"]
    assert SECRET in listed(replica())[0]["error"]["message"]
    assert SECRET in finished(replica(), task_id)["error"]["message"]
    assert SECRET in replica().http.get(f"/v1/tasks/{task_id}/content").json()["error"]["message"]
    assert SECRET in replica().http.get(f"/v1/interactions/{task_id}").json()["errors"][0]["message"]


def test_a_resumed_stream_gives_the_reason(replica):
    task_id = create(replica(), "[seconds=0] [fail=novideo]").json()["id"]
    events = events_of(replica().http.get(f"/v1/interactions/{task_id}?stream=true").text)
    assert "I made no video" in events[-2]["error"]["message"]


@pytest.mark.parametrize(("status", "code"), [(400, "invalid_request"), (500, "outcome_unknown")])
def test_a_create_that_fails_tells_its_request_and_keeps_the_code(replica, vertex, path, status, code):
    vertex.script({"status": status, "message": SECRET})
    gateway = replica()
    refusal = create(gateway, background=True)
    assert SECRET in refusal.text
    assert SECRET in listed(gateway)[0]["error"]["message"]
    assert "Rosebud" not in stored(path)
    assert finished(replica(), refusal.headers["x-gateway-task"])["error"]["code"] == code


def test_a_failed_task_is_still_shown_while_vertex_is_down(replica, vertex):
    task_id = create(replica(), "[seconds=0] [fail=status]").json()["id"]
    vertex.script({"status": 503, "times": None})
    gateway = replica()
    assert finished(gateway, task_id)["error"]["code"] == listed(gateway)[0]["error"]["code"] == "prohibited_content"


def test_a_reason_is_fetched_once(replica, vertex):
    create(replica(), "[seconds=0] [fail=status]")
    gateway, before = replica(), vertex.stats()["requests"]
    assert listed(gateway) == listed(gateway)
    assert vertex.stats()["requests"] == before + 1


@pytest.mark.parametrize("miss", [{"status": 503}, {"status": 404}, {"stall": 3600}], ids=str)
def test_a_reason_that_vertex_does_not_give_is_not_asked_for_again_at_once(replica, vertex, monkeypatch, miss):
    monkeypatch.setattr("gateway.apis.interactions.service.REASON_SECONDS", 0.5)
    create(replica(), "[seconds=0] [fail=status]")
    vertex.script(miss | {"times": None})
    gateway = replica()
    first, before = listed(gateway), vertex.stats()["requests"]
    assert (listed(gateway), vertex.stats()["requests"]) == (first, before)


def test_a_reason_is_asked_for_again_later(replica, vertex, monkeypatch):
    monkeypatch.setattr("gateway.apis.interactions.service.MISS_SECONDS", 0.05)
    reason = create(replica(), "[seconds=0] [fail=status]").json()["errors"][0]["message"]
    vertex.script({"status": 404})
    gateway = replica()
    assert listed(gateway)[0]["error"]["message"] != reason
    assert wait_until(lambda: listed(gateway)[0]["error"]["message"] == reason)


def test_a_failure_to_reach_vertex_is_not_put_down_to_vertex(serve, replica, path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        create(serve(store=f"sqlite:///{path}", vertex_base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}"))
    assert listed(replica())[0]["error"] == {
        "code": "upstream_unreachable",
        "message": "The gateway could not reach Vertex AI, so this task was not started.",
    }


def test_a_failure_to_sign_in_is_not_put_down_to_the_task(replica, vertex):
    vertex.script({"status": 401, "times": None})
    create(replica())
    assert listed(replica())[0]["error"] == {
        "code": "upstream_authentication_failed",
        "message": "The gateway's own Google credentials failed, so this task was not started.",
    }


def test_the_address_that_a_video_went_to_is_not_stored(replica, path):
    shape = {"type": "video", "delivery": "uri", "gcs_uri": "gs://rosebud/"}
    task_id = create(replica(), response_format=shape).json()["id"]
    assert "rosebud" not in stored(path)
    assert "gs://rosebud/video-" in replica().http.get(f"/v1/tasks/{task_id}/content").text


def test_a_poll_that_fails_is_logged_without_its_message(spawn, vertex):
    gateway = spawn(tasks=QUICK)
    vertex.script({"path": "interactions/", "status": 503, "message": SECRET, "times": None})
    start(gateway)
    wait_until(lambda: "could not be polled" in gateway.output.read_text())
    assert "Rosebud" not in gateway.output.read_text()
    assert "tried again: 503" in gateway.output.read_text()
