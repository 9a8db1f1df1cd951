"""Fills a store of each kind through a release's own gateway, and writes it out as text. See README.md."""

import base64
import json
import re
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx

from gateway import emulator
from tests.responses.client import create, user
from tests.support import tasks
from tests.support.batches import client_for, lines
from tests.support.emulator import EmulatorControl
from tests.support.loops import step
from tests.support.redis import RedisServer
from tests.support.servers import CLAUDE, GEMINI, OPEN, gateway_process, serving, settings_file, wait_until

SETTINGS = {"keys": tasks.named_keys(ada={"monthly_budget_usd": 100}, boss={"operator": True})}


def thinking(gateway, vertex, model):
    messages = [user("[turns=1]")]
    for _ in range(2):
        step(gateway.openai("ada"), model, messages)
    (signature,) = re.findall(r'ignature": "([^"]+)"', json.dumps(vertex.last()["body"]))
    return {"model": model, "messages": messages, "signature": signature}


def conversations(gateway):
    turns, chained, previous = ["One", "Two", "Three"], [], None
    for turn in turns:
        chained.append(create(gateway, model=OPEN, input=turn, previous_response_id=previous))
        previous = chained[-1]["id"]
    long = "Resent " * 600  # Long enough for the second response to share it.
    first = create(gateway, model=OPEN, input=[user(long)])
    second = create(gateway, model=OPEN, input=[user(long), *first["output"], user("Two")])
    return [{"turns": turns, "responses": chained}, {"turns": [long, "Two"], "responses": [first, second]}]


def use(gateway, vertex):
    """Gives what the client was told."""
    gateway.http.headers["x-api-key"] = "ada"
    seen = {"thinking": [thinking(gateway, vertex, model) for model in (GEMINI, CLAUDE)]}
    seen["conversations"] = conversations(gateway)
    ids = {"completed": tasks.start(gateway), "failed": tasks.start(gateway, "[seconds=0] [fail=status]")}
    for task_id in ids.values():
        gateway.http.get(f"/v1/interactions/{task_id}").raise_for_status()
    ids["refused"] = tasks.create(gateway, "[fail=http]", background=True).headers["x-gateway-task"]
    ids["running"] = tasks.start(gateway, "A cat [seconds=3]", headers={"idempotency-key": "cat"})
    assert gateway.http.get(f"/v1/interactions/{ids['running']}").json()["status"] == "in_progress"
    seen["tasks"] = {name: gateway.http.get(f"/v1/tasks/{task_id}").json() for name, task_id in ids.items()}
    del seen["tasks"]["completed"]["result"]  # It is Vertex's, and is among the interactions.
    seen["usage"] = gateway.http.get("/v1/usage").json()
    return seen


def use_as_a_company(gateway, vertex):
    """Gives what an operator and a key that it made were told. One batch is left running."""
    as_boss = {"x-api-key": "boss"}
    seen = {"team": gateway.http.post("/v1/teams", json={"name": "ops", "daily_budget_usd": 5}, headers=as_boss).json()}
    key = gateway.http.post("/v1/keys", json={"name": "eve", "team": "ops"}, headers=as_boss).json()["key"]
    client = client_for(gateway, key)
    vertex.script({"contains": "Late <1>", "status": 503, "times": None})
    ended = client.ended(client.start(lines(2)))
    running = client.when(client.start(lines(2, "Late")), lambda now: now.request_counts.completed)
    output = client.sdk.files.content(ended.output_file_id).text
    path = f"/v1/requests/{json.loads(output.splitlines()[0])['response']['request_id']}"
    record = wait_until(lambda: (reply := gateway.http.get(path, headers=as_boss)).is_success and reply.json())
    return seen | {"key": key, "ended": ended.to_dict(), "output": output, "running": running.id, "record": record}


def dump_files(folder):
    found = filter(Path.is_file, folder.rglob("*"))
    return {str(each.relative_to(folder)): base64.b64encode(each.read_bytes()).decode() for each in found}


def interactions(vertex):
    """How each ended at Vertex, by its path."""
    time.sleep(3)
    paths = [sent["path"] for sent in vertex.requests() if sent["method"] == "GET"]
    return {path: httpx.get(vertex.url + path, headers={"authorization": "Bearer x"}).text for path in paths}


def record(folder, vertex, store):
    vertex.reset()
    files = folder / f"files-{store.partition(':')[0]}"
    settings = SETTINGS | {"store": store, "files": {"url": str(files)}}
    with gateway_process(settings_file(folder, vertex.url, settings | {"tasks": {"poll_seconds": 0.05}})) as gateway:
        company = use_as_a_company(gateway, vertex)
        gateway.process.kill()  # Its lease keeps the next one from the batch.
    with gateway_process(settings_file(folder, vertex.url, settings | {"tasks": {"poll_seconds": 60}})) as gateway:
        seen = use(gateway, vertex) | {"company": company}
    seen["files"] = dump_files(files)
    return {"time": time.time(), "settings": SETTINGS, **seen, "interactions": interactions(vertex)}


def dump_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        pragmas = ("application_id", "user_version", "journal_mode")
        lines = [f"PRAGMA {name} = {connection.execute(f'PRAGMA {name}').fetchone()[0]};" for name in pragmas]
        return "\n".join([*connection.iterdump(), *lines, ""]).replace(",Inf,", ",9e999,")  # SQL has no Inf.


def dump_redis(client):
    lines = []
    for key in sorted(client.keys()):
        entry = {"key": key.decode(), "expires_ms": client.pexpiretime(key)}
        match client.type(key):
            case b"hash":
                entry["hash"] = {field.decode(): value.decode() for field, value in client.hgetall(key).items()}
            case b"zset":
                entry["zset"] = {name.decode(): score for name, score in client.zrange(key, 0, -1, withscores=True)}
            case _ if (value := client.get(key)).isascii():
                entry["text"] = value.decode()
            case _:
                entry["base64"] = base64.b64encode(value).decode()
        lines.append(json.dumps(entry) + "\n")
    return "".join(lines)


def main(output):
    output.mkdir()
    with tempfile.TemporaryDirectory() as name, serving(emulator.create_app()) as url:
        folder, vertex = Path(name), EmulatorControl(url)
        seen = {"sqlite": record(folder, vertex, f"sqlite:///{folder}/store.db")}
        (output / "sqlite.sql").write_text(dump_sqlite(folder / "store.db"))
        redis = RedisServer(folder)
        redis.start()
        try:
            seen["redis"] = record(folder, vertex, redis.url)
            (output / "redis.jsonl").write_text(dump_redis(redis.client))
        finally:
            redis.stop()
    for backend, each in seen.items():
        (output / f"{backend}-seen.json").write_text(json.dumps(each, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
