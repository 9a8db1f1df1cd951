"""Past a stated limit, a request is refused before Vertex is asked. Below it, work grows with its size."""

import base64
import gc
import json
import sys
import tracemalloc

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.catalog import Catalog
from adapters.core import limits
from adapters.core.conversation import Conversation
from adapters.core.errors import ApiError
from adapters.core.parsing import ValueCounter, read_body
from adapters.fronts import chat, messages, responses
from adapters.fronts.responses.items import Transcript
from adapters.planning import Plan, PlanOptions
from adapters.planning.history import History
from adapters.providers.translation import encode
from adapters.schema import FittingPaused, SchemaError, fitting, violation
from bench.worst_bodies import KINDS, ROUTES, body, call_and_result, doubling, with_tools
from tests.support.fronts import post
from tests.support.loops import WEATHER, step
from tests.support.servers import CLAUDE, GEMINI, GEMINI_VIA_OPENAPI

SMALL_KINDS = [
    "messages",
    "parts",
    "values",
    "options",
    "tools",
    "schema",
    "unions",
    "overlap",
    "namespace",
    "instructions",
    "percent-url",
]


@pytest.mark.parametrize("kind", SMALL_KINDS)
def test_just_past_a_limit_on_every_route(serve, vertex, kind):
    gateway, refused = serve(project="bench"), 0
    for route in ROUTES.values():
        if content := body(route, KINDS[kind], KINDS[kind].past):
            response = gateway.http.post(route.path, content=content)
            assert (response.status_code, "more than" in response.text) == (400, True), route
            refused += 1
    assert (refused > 0, vertex.requests()) == (True, [])


def test_a_long_history_in_extra_body_counts_too(gateway):
    hidden = {"extra_body": {"messages": [{"role": "user", "content": "a"}] * (limits.MAX_MESSAGES + 1)}}
    error = gateway.http.post("/v1/chat/completions", json={"model": GEMINI, **hidden}).json()["error"]
    assert (error["code"], error["param"]) == ("request_limit_exceeded", "messages")


@pytest.mark.parametrize("count", [270_000, 2_000_000], ids=["large", "huge"])
def test_a_flood_of_values_is_refused_before_it_is_parsed(gateway, count):
    content = b'{"model": "%b", "messages": [%b{}]}' % (GEMINI.encode(), b'{"role":"user","content":"a"},' * count)
    tracemalloc.start()
    response = gateway.http.post("/v1/chat/completions", content=content)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "250,000 JSON values" in response.json()["error"]["message"]
    assert peak < 3 * len(content)  # Parsed, it is ten times its size.


def test_values_are_counted_exactly_and_keys_are_not():
    def wide(count):
        return orjson.dumps({"a": dict.fromkeys(map(str, range(count - 1)), 1)})

    assert len(read_body(wide(limits.MAX_VALUES))[0]["a"]) == limits.MAX_VALUES - 1
    with pytest.raises(ApiError, match="JSON values"):
        read_body(wide(limits.MAX_VALUES + 1))


def marks(value):
    items = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if items is None else max(len(items), 1) + sum(map(marks, items))


TEXTS = st.text('\\",[{a', max_size=8)
VALUES = st.recursive(TEXTS | st.none(), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=20)


@given(VALUES, st.integers(1, 9))
def test_only_what_is_outside_strings_is_counted_however_the_bytes_are_cut(value, size):
    data, counter = json.dumps(value).encode(), ValueCounter(1000)
    assert sum(counter.count(data[start : start + size]) for start in range(0, len(data), size)) == marks(value)


def test_json_inside_strings_is_counted_for_the_whole_request(gateway):
    many = {"a": [0] * 1000}
    calls = call_and_result("chat", "a", many, as_text=True) * 300
    token = "vgw1." + base64.urlsafe_b64encode(orjson.dumps(["claude", [{"block": many}]])).decode()
    thoughts = [{"type": "reasoning", "encrypted_content": token}] * 300
    for response in (post(gateway, "chat", GEMINI, messages=calls), post(gateway, "responses", CLAUDE, input=thoughts)):
        assert "values in its tool arguments" in response.json()["error"]["message"]


def test_a_stored_conversation_counts_with_the_request(gateway):
    half = [{"role": "user", "content": "a"}] * (limits.MAX_MESSAGES // 2)
    first = post(gateway, "responses", GEMINI, input=half).json()
    second = post(gateway, "responses", GEMINI, input=half, previous_response_id=first["id"]).json()
    assert "20,000 messages" in second["error"]["message"]


def test_one_call_id_restores_its_thinking_once(gateway, vertex):
    vertex.script({"reply": {"thought": "x" * 100_000, "calls": [{"name": "get_weather"}]}})
    history = [{"role": "user", "content": "Hi"}]
    step(gateway.openai(), CLAUDE, history)
    response = gateway.chat(CLAUDE, messages=history + history[1:] * 100, tools=[WEATHER], reasoning_effort="high")
    assert (response.status_code, response.headers["x-gateway-adjusted"]) == (200, "thinking")
    assert 100_000 < len(json.dumps(vertex.last()["body"])) < 150_000


def plan_of(schemas, model=GEMINI_VIA_OPENAPI, progress=None):
    conversation, *_ = chat.decode({"model": model, **with_tools("chat", schemas)})
    return Plan(conversation, Catalog().find(model), PlanOptions(), progress)


def test_references_are_written_out_up_to_a_limit_for_the_request():
    schemas = [doubling() for _ in range(128)]
    first, *cached = (orjson.dumps(encode(plan_of(schemas)).body) for _ in range(3))
    assert len(first) < 1_500_000  # Each schema alone may grow to 128 KB.
    assert cached == [first, first]


def test_many_new_schemas_are_fitted_in_slices(monkeypatch):
    attempts, attempt = [], fitting._attempt
    monkeypatch.setattr(fitting, "_attempt", lambda *key: attempts.append(key) or attempt(*key))
    schemas, progress, slices = [doubling() for _ in range(300)], {}, [0]
    while len(attempts) < len(schemas):
        try:
            plan_of(schemas, progress=progress)
        except FittingPaused:
            slices.append(len(attempts))
    assert len(attempts) == len(set(attempts)) == len(schemas)
    assert len(slices) > 10


def test_a_schema_is_fitted_once(monkeypatch):
    attempts, attempt = [], fitting._attempt
    monkeypatch.setattr(fitting, "_attempt", lambda *key: attempts.append(key) or attempt(*key))
    schemas = [doubling()]
    for _ in range(3):
        plan_of(schemas)
    assert len(attempts) == 1


def test_patterns_are_limited_together():
    def schema(count):
        return orjson.dumps(
            {"properties": {f"p{n}": {"pattern": rf"^\p{{L}}{{{100 + n}}}-[0-9]$"} for n in range(count)}}
        )

    assert violation(schema(1), {"p0": "é" * 100 + "-1"}) is None
    with pytest.raises(SchemaError, match="patterns are too large"):
        violation(schema(50), {})


@pytest.mark.parametrize("pattern", [r"(?=\pL{50}a+)" * 99, "(?i)" + r"\pL" * 2000, "(?i)" + "[a-\U0010ffff]" * 200])
def test_one_pattern_of_many_costly_pieces_is_refused(pattern):
    with pytest.raises(SchemaError, match="patterns are too large"):
        violation(orjson.dumps({"pattern": pattern}), "a")


def test_usual_patterns_are_checked():
    patterns = [rf"^(?!\.)(?!.*\.\.)([a-z0-9_.]*)[a-z{n}]@([a-z0-9-]+\.)+[a-z]{{2,}}$" for n in range(50)]
    schema = orjson.dumps({"properties": {f"p{n}": {"pattern": each} for n, each in enumerate(patterns)}})
    assert (violation(schema, {"p0": "a@b.org"}), violation(schema, {"p0": ".a@b.org"})[:7]) == (None, "at $.p0")


def test_emoji_count_in_keys_and_in_stored_history(serve):
    with pytest.raises(ApiError, match="emoji"):
        read_body(orjson.dumps({"a": {"😀" + "x" * 34_000_000: 1}}))
    gateway = serve(responses={"conversation_mb": 1})
    for start, status in (("x", 200), ("😀", 400)):
        first = post(gateway, "responses", GEMINI, start + "x" * 400_000, max_output_tokens=500).json()
        assert post(gateway, "responses", GEMINI, previous_response_id=first["id"]).status_code == status


class Counted(str):
    """A string that notes being added to another, which copies both."""

    additions = 0

    def __radd__(self, other):
        Counted.additions += 1
        return str.__add__(other, self)


def test_runs_of_thinking_are_not_joined_piece_by_piece(monkeypatch):
    monkeypatch.setattr(Counted, "additions", 0)
    transcript = Transcript(Conversation("", []), {})
    for number in range(100):
        transcript.add({"type": "reasoning", "summary": [{"text": f"{number} "}]}, "input")
    transcript.add({"type": "message", "role": "assistant", "content": "a"}, "input")
    blocks = [{"type": "thinking", "thinking": Counted(f"{number} ")} for number in range(100)]
    message = messages.blocks.read_message({"role": "assistant", "content": blocks}, 0, Conversation("", []))
    pieces = [f"{number} " for number in range(100)]
    assert (transcript.messages()[0].thoughts, message.thoughts, Counted.additions) == (pieces, pieces, 0)


def lines_run(work):
    """A count of steps that no clock affects."""
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(None)
    return count


def test_ten_times_the_calls_with_ids_that_clash_take_ten_times_the_steps():
    few, many = (chat.decode({"model": "", **KINDS["calls"].fields("chat", n)})[0].messages for n in (200, 2000))
    assert lines_run(lambda: History(many, None)) < 11 * lines_run(lambda: History(few, None))


def test_changes_of_tools_take_steps_for_each_change_and_not_for_each_pair():
    few, many = ({"model": "", **KINDS["tool-changes"].fields("messages", n)} for n in (1, 100))
    assert lines_run(lambda: messages.decode(many)) < 1.5 * lines_run(lambda: messages.decode(few))


LONG = "x" * 1_000_000
KEPT_BY_NO_CACHE = [
    ("responses", {"input": [{**call_and_result("responses", "a", {})[0], "namespace": LONG}]}),
    ("chat", {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": f"gs://a/{LONG}.png"}]}]}),
    ("chat", {"google": {"tools": [{"a": f"https://a.example/{LONG}"}]}}),
    ("chat", {"model": LONG}),
    ("chat", {LONG: 1}),
]


@pytest.mark.parametrize(("front", "fields"), KEPT_BY_NO_CACHE, ids=range(len(KEPT_BY_NO_CACHE)))
def test_no_cache_keeps_a_clients_long_text(serve, front, fields):
    gateway, key = serve(api_keys=["key"]), {"x-api-key": "key"}
    post(gateway, front, GEMINI, headers=key)
    tracemalloc.start()
    statuses = set()
    for number in range(10):
        own = json.loads(json.dumps({"model": GEMINI, **fields}).replace("xxxx", f"xxx{number}", 1))
        statuses.add(post(gateway, front, headers=key, **own).status_code)
    del own
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (statuses, kept < 3 * len(LONG)) == ({400}, True)


def test_responses_takes_a_namespace_of_the_usual_length():
    call, result = call_and_result("responses", "a", {})
    checked, items = responses.check({"model": GEMINI, "input": [{**call, "namespace": "n" * 256}, result]})
    assert responses.decode(checked, [], items)[0].messages[0].parts[0].name == "n" * 256 + "__f"
