"""The garbage collector runs seldom, so a prompt must be freed without it."""

import gc
import tracemalloc

import pytest

from adapters.core.errors import ApiError
from adapters.fronts import chat
from tests.spend.support import key, keys
from tests.support.loops import WEATHER
from tests.support.servers import CLAUDE, GEMINI, GEMINI_VIA_OPENAPI, wait_until

SIZE = 1_000_000
MESSAGES = [{"role": "user", "content": "x" * SIZE}]
REQUESTS = [
    *(("/v1/chat/completions", {"model": model, "messages": MESSAGES}) for model in (GEMINI, CLAUDE)),
    ("/v1/chat/completions", {"model": GEMINI_VIA_OPENAPI, "messages": MESSAGES, "tools": [WEATHER], "n": 2}),
    ("/v1/chat/completions", {"model": GEMINI, "messages": MESSAGES, "n": "refused"}),
    ("/v1/responses", {"model": GEMINI, "input": MESSAGES, "store": False}),
    *(("/v1/messages", {"model": model, "messages": MESSAGES, "max_tokens": 9}) for model in (GEMINI, CLAUDE)),
    (
        "/v1/projects/test-project/locations/global/endpoints/openapi/chat/completions",
        {"model": GEMINI_VIA_OPENAPI, "messages": MESSAGES},
    ),
    ("/v1beta/interactions", {"model": GEMINI, "input": "x" * SIZE, "store": False}),
]
FAULTS = [{}, {"status": 400}, {"status": 503}, {"drop": True}, {"cut_after": 2}, {"stall": 9}]


@pytest.fixture
def no_collector():
    gc.disable()
    tracemalloc.start()
    yield
    tracemalloc.stop()
    gc.enable()


def prompts_held():
    """Large blocks that the gateway, and not this test's client or the emulator, has made."""
    places = (trace.traceback[0].filename for trace in tracemalloc.take_snapshot().traces if trace.size >= SIZE)
    return [place for place in places if ("/adapters/" in place or "/gateway/" in place) and "/emulator/" not in place]


@pytest.mark.parametrize(("path", "body"), REQUESTS, ids=range(len(REQUESTS)))
def test_a_prompt_is_freed_however_its_request_ends(serve, vertex, no_collector, path, body):
    assert serve().http.post(path, json=body).status_code == (400 if body.get("n") == "refused" else 200)
    budgeted = keys(ann={"daily_budget_usd": 1000})
    gateway = serve(retries={"attempts": 2}, limits={"upstream_idle_seconds": 0.2}, keys=budgeted)
    gateway.http.headers.update(key("ann"))
    for fault in FAULTS:
        for stream in (False, True):
            vertex.reset()
            vertex.script({**fault, "times": None})
            gateway.http.post(path, json={**body, "stream": stream})
            try:
                wait_until(lambda: not prompts_held(), 2)
            except AssertionError:
                pytest.fail(f"{fault}, stream={stream}: {prompts_held()}")


def test_a_long_list_of_bad_items_costs_little_more_than_its_parsing(no_collector):
    body = {"model": GEMINI, "messages": [{}] * 100_000}
    with pytest.raises(ApiError, match=r"messages\[0\].role"):
        chat.decode(body)
    assert tracemalloc.get_traced_memory()[1] < 10_000_000
