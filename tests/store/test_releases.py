"""What each release stored opens whole. The gateway runs with its clock set to just after the store was written."""

import base64
import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import ANY

import pytest
import redis

from tests.responses.client import create, text_of
from tests.support import tasks
from tests.support.batches import client_for
from tests.support.loops import step
from tests.support.servers import OPEN

RELEASES = sorted(file.parent for file in Path(__file__).with_name("releases").glob("*/sqlite.sql"))
only_the_first = pytest.mark.parametrize("release", RELEASES[:1], ids=lambda release: release.name)
"""Its records have no owner."""
after_the_first = pytest.mark.parametrize("release", RELEASES[1:], ids=lambda release: release.name)
HOUR, DAY = 3600, 86400
CLOCK = "import time\nreal = time.time\ntime.time = lambda: real() + {}\n"


class SqliteDump:
    def __init__(self, url):
        self.path = url.removeprefix("sqlite:///")

    def load(self, release, now):
        with closing(sqlite3.connect(self.path)) as connection:
            connection.executescript((release / "sqlite.sql").read_text())

    def sizes(self):
        """Of each value, by its key."""
        with closing(sqlite3.connect(self.path)) as connection:
            return dict(connection.execute("SELECT key, length(value) FROM entries WHERE value IS NOT NULL"))


class RedisDump:
    def __init__(self, url):
        self.url = url

    def load(self, release, now):
        with redis.Redis.from_url(self.url) as client:
            for entry in map(json.loads, (release / "redis.jsonl").read_text().splitlines()):
                key = entry["key"]
                if "hash" in entry:
                    client.hset(key, mapping=entry["hash"])
                elif "zset" in entry:
                    client.zadd(key, entry["zset"])
                else:
                    client.set(key, entry["text"] if "text" in entry else base64.b64decode(entry["base64"]))
                if entry["expires_ms"] >= 0:
                    client.pexpire(key, entry["expires_ms"] - int(now * 1000))

    def sizes(self):
        with redis.Redis.from_url(self.url) as client:
            return {key.decode().split(":", 2)[2]: client.strlen(key) for key in client.keys("vertex-gateway:v:*")}


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture
def seen(release, store_url):
    return json.loads((release / f"{store_url.partition(':')[0]}-seen.json").read_text())


@pytest.fixture
def dump(store_url):
    return SqliteDump(store_url) if store_url.startswith("sqlite") else RedisDump(store_url)


@pytest.fixture
def upgrade(release, seen, dump, store_url, spawn, tmp_path):
    """`upgrade(seconds, **settings)` starts today's gateway on the store, that long after the release stopped."""

    def upgrade(seconds, **settings):
        now = seen["time"] + seconds
        dump.load(release, now)
        for name, data in seen.get("files", {}).items():
            (file := tmp_path / "files" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(base64.b64decode(data))
        settings["files"] = {"url": str(tmp_path / "files")}
        (tmp_path / "sitecustomize.py").write_text(CLOCK.format(now - time.time()))
        gateway = spawn(env={"PYTHONPATH": str(tmp_path)}, store=store_url, **seen["settings"] | settings)
        gateway.http.headers["x-api-key"] = "ada"
        return gateway

    return upgrade


def last_sent(vertex):
    """Apart from the polls of a task and the line of a batch, which go on by themselves."""
    bodies = [each["body"] for each in vertex.requests() if each["method"] == "POST"]
    return [body for body in bodies if "Late <" not in str(body)][-1]


def continue_and_check(gateway, vertex, conversation):
    """Gives the conversation with one more turn."""
    turns, responses = conversation["turns"], conversation["responses"]
    response = create(gateway, model=OPEN, input="More", previous_response_id=responses[-1]["id"])
    sent = last_sent(vertex)
    history = [text for turn, each in zip(turns, responses, strict=True) for text in (turn, text_of(each))]
    assert [message["content"] for message in sent["messages"]] == [*history, "More"]
    assert response["store"] is True
    return {"turns": [*turns, "More"], "responses": [*responses, response]}


def statuses(gateway, conversation):
    return [gateway.http.get(f"/v1/responses/{each['id']}").status_code for each in conversation["responses"]]


def sealed(dump):
    return {key: size for key, size in dump.sizes().items() if key.startswith("sealed:")}


@pytest.mark.parametrize("seconds", [0, 2 * HOUR], ids=["at once", "when renewal is due"])
def test_thinking_and_conversations(upgrade, seen, vertex, seconds):
    gateway = upgrade(seconds)
    for turn in seen["thinking"]:
        step(gateway.openai("ada"), turn["model"], list(turn["messages"]))
        assert turn["signature"] in json.dumps(last_sent(vertex))
    for conversation in seen["conversations"]:
        for response in conversation["responses"]:
            assert gateway.http.get(f"/v1/responses/{response['id']}").json() == response
        continue_and_check(gateway, vertex, continue_and_check(gateway, vertex, conversation))
        first = f"/v1/responses/{conversation['responses'][0]['id']}"
        assert [gateway.http.delete(first).status_code for _ in range(2)] == [200, 404]


def test_tasks_and_usage(upgrade, release, seen, vertex):
    gateway, known = upgrade(0, tasks={"poll_seconds": 0.02}), seen["tasks"]
    for name in ("failed", "refused") if release != RELEASES[0] else ():
        known[name]["error"]["message"] = ANY  # Only the first release stored Vertex's messages.
    day = seen["usage"]["data"][0]["day"]
    assert gateway.http.get("/v1/usage", params={"from": day}).json() == seen["usage"]
    assert tasks.listed(gateway) == list(known.values())[::-1]
    for name in ("failed", "refused"):  # Vertex has neither, so their messages come from the store.
        assert gateway.http.get(f"/v1/tasks/{known[name]['id']}").json() == known[name]

    vertex.script(
        *({"path": path, "raw": {"body": body}, "times": None} for path, body in seen["interactions"].items())
    )
    completed, _, running = map(json.loads, seen["interactions"].values())
    for task, interaction in ((known["completed"], completed), (known["running"], running)):
        video = base64.b64decode(interaction["steps"][-1]["content"][0]["data"])
        assert gateway.http.get(f"/v1/tasks/{task['id']}/content").content == video
        assert tasks.finished(gateway, task["id"])["result"] == interaction | {"id": task["id"]}
    assert tasks.start(gateway, "A cat [seconds=3]", headers={"idempotency-key": "cat"}) == known["running"]["id"]
    assert vertex.stats()["interactions_created"] == 0

    (before,), (after,) = seen["usage"]["budgets"], gateway.http.get("/v1/usage").json()["budgets"]
    cost = tasks.finished(gateway, known["running"]["id"])["cost"]
    assert (after["reserved"], after["spent"]) == (0, pytest.approx(before["spent"] + cost))


def test_the_running_task_is_finished_unasked_and_charged_once(upgrade, seen, vertex):
    *_, (path, body) = seen["interactions"].items()
    vertex.script({"path": path, "raw": {"body": body}, "times": None})
    gateway, usage = upgrade(HOUR, tasks={"poll_seconds": 0.02}), json.loads(body)["usage"]
    assert tasks.finished(gateway, seen["tasks"]["running"]["id"])["status"] == "completed"
    for column, more in (("requests", 1), ("output_tokens", usage["total_tokens"] - usage["total_input_tokens"])):
        assert tasks.used(gateway, column) == sum(row[column] for row in seen["usage"]["data"]) + more


@after_the_first
def test_keys_teams_history_files_and_batches(upgrade, seen, vertex):
    gateway, known, as_boss = upgrade(HOUR, tasks={"poll_seconds": 0.02}), seen["company"], {"x-api-key": "boss"}
    assert gateway.http.get("/v1/teams", headers=as_boss).json()["data"] == [known["team"]]
    assert gateway.http.get(f"/v1/requests/{known['record']['request_id']}", headers=as_boss).json() == known["record"]
    client = client_for(gateway, known["key"])
    assert client.sdk.batches.retrieve(known["ended"]["id"]).to_dict() == known["ended"]
    assert client.sdk.files.content(known["ended"]["output_file_id"]).text == known["output"]
    output, errors = client.results(client.sdk.batches.retrieve(known["running"]))
    assert (set(output), errors) == ({"id-0", "id-1"}, {})
    assert sum("Late" in str(each["body"]) for each in vertex.requests()) == 1


@only_the_first
def test_old_records_make_room_for_new_ones(upgrade, seen, dump, vertex):
    cap = 30_000
    gateway = upgrade(0, responses={"store_mb": cap / 2**20})
    oldest, newest = seen["conversations"]
    states = []
    for _ in range(12):
        assert create(gateway, model=OPEN, input="x" * 1000)["store"] is True
        assert sum(sealed(dump).values()) < cap
        states.append(statuses(gateway, oldest) + statuses(gateway, newest))
    assert all(state == sorted(state, reverse=True) for state in states)  # From the oldest.
    assert (states[-1][0], states[-1][-1]) == (404, 200)


@only_the_first
def test_an_old_conversation_that_is_continued_keeps_its_history_when_old_records_go(upgrade, seen, vertex):
    gateway = upgrade(0, responses={"store_mb": 0.025}, keys=tasks.named_keys(ada={}, bob={}))
    continued = seen["conversations"][0]
    continued = continue_and_check(gateway, vertex, continued)
    for _ in range(10):
        create(gateway, model=OPEN, input="Hi", headers={"x-api-key": "bob"})
    assert statuses(gateway, continued)[0] == 404  # It was the first to be written.
    continue_and_check(gateway, vertex, continued)


@only_the_first
def test_old_records_expire_and_leave_nothing(upgrade, seen, dump):
    gateway = upgrade(31 * DAY)
    before = sealed(dump)
    assert statuses(gateway, seen["conversations"][0]) == [404] * 3
    create(gateway, model=OPEN, input="Hi")
    step(gateway.openai("ada"), seen["thinking"][0]["model"], seen["thinking"][0]["messages"][:1])
    assert before and not before.keys() & sealed(dump).keys()
