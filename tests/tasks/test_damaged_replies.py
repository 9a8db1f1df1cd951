"""Seeded fuzzing of what Vertex says about a task: no reading of it gives a 500."""

import json
import random

import httpx
import pytest

from tests.support.damage import ROUNDS, assert_handled, damaged
from tests.support.tasks import start
from tests.support.wire import raw, sse


@pytest.mark.parametrize("stream", [False, True])
def test_damaged_accounts_of_a_video(serve, vertex, caplog, stream):
    gateway = serve(tasks={"poll_seconds": 60}, retries={"attempts": 1})
    gateway.http.get(f"/v1/interactions/{start(gateway)}")
    asked = {"url": vertex.url + vertex.last()["path"], "headers": {"authorization": "Bearer x"}}
    whole, lines = httpx.get(**asked).json(), httpx.get(**asked, params={"stream": "true"}).text.splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith("data: {")]
    dice, statuses = random.Random(0), set()
    for _ in range(ROUNDS):
        vertex.reset()
        task_id, broken = start(gateway), damaged(events if stream else whole, dice)
        if stream:
            vertex.script(sse(*(f"data: {json.dumps(each)}\n\n" for each in broken)))
            paths = [f"interactions/{task_id}?stream=true"]
        else:
            vertex.script(raw(broken))
            paths = [f"interactions/{task_id}", f"tasks/{task_id}", f"tasks/{task_id}/content"]
        for path in paths:
            assert_handled(response := gateway.http.get(f"/v1/{path}"), broken)
            statuses.add(response.status_code)
    assert 200 in statuses
    assert not [record for record in caplog.records if record.exc_info]
