"""Numbers keep their digits, and text its characters, in both directions."""

import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.core import jsonio
from adapters.core.parsing import read_body
from tests.support.fronts import FRONTS, PATHS, post, question
from tests.support.servers import CLAUDE, GEMINI, OPEN, UPSTREAMS, serving
from tests.support.wire import raw, sse

ARGUMENTS = '{"id":18446744073709551617,"debt":-9223372036854775809,"ether":1.000000000000000001,"n":[1,0.5]}'
CALLS = {
    GEMINI: '{"candidates":[{"content":{"parts":[{"functionCall":{"name":"pay","args":%s}}]},"finishReason":"STOP"}]}',
    CLAUDE: '{"type":"message","content":[{"type":"tool_use","name":"pay","input":%s}],"stop_reason":"tool_use"}',
    OPEN: '{"choices":[{"delta":{"tool_calls":[{"function":{"name":"pay","arguments":%s}}]},"finish_reason":"stop"}]}',
}
TOOLS = {
    "chat": [{"type": "function", "function": {"name": "pay", "parameters": "@"}}],
    "responses": [{"type": "function", "name": "pay", "parameters": "@"}],
    "messages": [{"name": "pay", "input_schema": "@"}],
}
SCHEMA = '{"type":"object","properties":{"id":{"type":"integer","maximum":340282366920938463463374607431768211455}}}'
HISTORIES = {
    "chat": [
        {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "pay", "arguments": ARGUMENTS}}]},
        {"role": "tool", "tool_call_id": "a", "content": "Paid"},
    ],
    "responses": [
        {"type": "function_call", "call_id": "a", "name": "pay", "arguments": ARGUMENTS},
        {"type": "function_call_output", "call_id": "a", "output": "Paid"},
    ],
    "messages": [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "pay", "input": "#"}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "Paid"}]},
    ],
}


def with_tool(front, model, history=(), **fields):
    body = question(front, model, tools=TOOLS[front], **fields)
    body["input" if front == "responses" else "messages"] += history
    return json.dumps(body).replace('"@"', SCHEMA).replace('"#"', ARGUMENTS)


def unescaped(text):
    return text.replace("\\", "")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", CALLS)
@pytest.mark.parametrize("front", FRONTS)
def test_numbers_in_a_models_call(gateway, vertex, front, model, stream):
    reply = CALLS[model] % ARGUMENTS
    closing = [{"type": "message_delta", "delta": {"stop_reason": "tool_use"}}] if model == CLAUDE else []
    vertex.script(sse(f"data: {reply}\n\n", *closing) if stream else raw(reply))
    assert ARGUMENTS in unescaped(gateway.http.post(PATHS[front], content=with_tool(front, model, stream=stream)).text)


@pytest.fixture
def recorded(serve):
    """A gateway, and the bytes that it sends: the emulator would round them."""
    sent = []

    async def upstream(scope, receive, send):
        sent.append((await receive())["body"].decode())
        await send({"type": "http.response.start", "status": 400})
        await send({"type": "http.response.body"})

    with serving(upstream, lifespan="off") as url:
        yield serve(vertex_base_url=url), sent


@pytest.mark.parametrize("front", FRONTS)
def test_numbers_in_a_history_and_a_schema(recorded, front):
    gateway, sent = recorded
    for model in UPSTREAMS:
        body = with_tool(front, model, HISTORIES[front])
        gateway.http.post(PATHS[front], content=body)
        for text in (sent.pop(), gateway.http.post(f"/v1/explain?api={front}", content=body).text):
            assert ARGUMENTS in unescaped(text)
            assert '"maximum":340282366920938463463374607431768211455' in text


def test_numbers_on_the_untranslated_routes(recorded):
    gateway, sent = recorded
    call = f'{{"functionCall":{{"name":"pay","args":{ARGUMENTS}}}}}'
    gateway.http.post(f"/v1beta/models/{GEMINI}:generateContent", content=f'{{"contents":[{{"parts":[{call}]}}]}}')
    step = f'{{"type":"function_call","arguments":{ARGUMENTS}}}'
    for background in ("false", "true"):
        body = f'{{"model":"{GEMINI}","background":{background},"input":[{step}]}}'
        gateway.http.post("/v1beta/interactions", content=body)
    assert [ARGUMENTS in text for text in sent] == [True] * 3


def test_numbers_in_a_stored_response(gateway, vertex):
    vertex.script(raw(CALLS[GEMINI] % ARGUMENTS))
    history = [{**HISTORIES["responses"][0], "arguments": "#"}, HISTORIES["responses"][1]]
    stored = gateway.http.post("/v1/responses", content=with_tool("responses", GEMINI, history)).json()
    assert SCHEMA in gateway.http.get(f"/v1/responses/{stored['id']}").text
    assert ARGUMENTS in gateway.http.get(f"/v1/responses/{stored['id']}/input_items").text


def test_numbers_in_geminis_options(recorded):
    gateway, sent = recorded
    body = json.dumps(question("chat", GEMINI, google={"image_config": "#"})).replace('"#"', ARGUMENTS)
    gateway.http.post(PATHS["chat"], content=body)
    assert ARGUMENTS in sent[0]


def test_numbers_in_a_call_to_a_tool_of_cached_content(gateway, vertex):
    vertex.script(raw(CALLS[GEMINI] % ARGUMENTS))
    assert ARGUMENTS in unescaped(gateway.chat(google={"cached_content": "projects/p/cachedContents/1"}).text)


def test_a_large_event_is_escaped_whole_with_no_keep_alive_inside(serve):
    said = "é\u2028\x85" * 1_000_000
    gateway = serve(limits={"keep_alive_seconds": 0.001})
    response = post(gateway, "responses", GEMINI, instructions=said, stream=True, max_output_tokens=500)
    events = [json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: ")]
    assert {event["response"]["instructions"] == said for event in events if "response" in event} == {True}


def test_a_knob_with_many_digits_is_still_a_number(gateway, vertex):
    body = json.dumps(question("chat", OPEN, temperature="@", metadata={"a": 0.5})).replace(
        '"@"', "0.69999999999999996"
    )
    assert gateway.http.post(PATHS["chat"], content=body).status_code == 200
    assert vertex.last()["body"]["temperature"] == 0.7


@given(st.lists(st.from_regex(r"\A-?(0|[1-9][0-9]{0,40})(\.[0-9]{1,40})?(e[+-]?[0-9]{1,2})?\Z"), max_size=5))
def test_any_number_is_written_as_it_was_read(numbers):
    text = f'{{"a":[{",".join(numbers)}],"b":"12345678901234567890"}}'.encode()
    expected = json.loads(text, parse_float=Decimal)
    for value in (
        jsonio.loads(text),
        jsonio.loads_exactly(text) if read_body(text).may_be_rounded else read_body(text).body,
    ):
        assert json.loads(jsonio.dumps(value), parse_float=Decimal) == expected


@pytest.mark.parametrize("model", UPSTREAMS)
def test_no_character_ends_a_line_inside_an_event(gateway, model):
    said = "a\u2028b\u2029c\x85d"
    responses = [post(gateway, front, model, said, stream=True) for front in FRONTS]
    native = {"contents": [{"parts": [{"text": said}]}]}
    responses.append(gateway.http.post(f"/v1beta/models/{GEMINI}:streamGenerateContent?alt=sse", json=native))
    responses.append(gateway.http.post("/v1beta/interactions", json={"model": GEMINI, "input": said, "stream": True}))
    for response in responses:
        lines = [line.removeprefix("data: ") for line in response.iter_lines() if line.startswith("data: {")]
        read = json.dumps([json.loads(line) for line in lines], ensure_ascii=False)
        assert set(said) <= set(read)


def test_two_lines_of_one_header_both_count(gateway, vertex):
    betas = ["context-management-2025-06-27", "interleaved-thinking-2025-05-14"]
    post(gateway, "messages", CLAUDE, headers=[("anthropic-beta", beta) for beta in betas])
    assert vertex.last()["headers"]["anthropic-beta"] == ",".join(betas)
