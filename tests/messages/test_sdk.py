"""Anthropic's SDK, unmodified, against each upstream in both modes."""

import json

import anthropic
import pytest

from tests.messages.asking import ADAPTIVE, BUDGETED, HAIKU, WEATHER, ask, client_of, each_mode, tool_loop
from tests.support.servers import CLAUDE, GEMINI, GEMINI_VIA_OPENAPI, OPEN, UPSTREAMS

pytestmark = each_mode
each_upstream = pytest.mark.parametrize("model", UPSTREAMS)
SENTINEL = "skip_thought_signature_validator"


@each_upstream
def test_text_and_usage(client, model, stream):
    message = ask(client, stream, "héllo 世界", model=model, system="Be brief.")
    assert (message.content[-1].text, message.stop_reason) == ("[emulated] You said: héllo 世界", "end_turn")
    assert len(message.content) == 1 or model == CLAUDE
    assert message.usage.input_tokens > 0 < message.usage.output_tokens
    assert ask(client, stream, "[words=500]", model=model, max_tokens=40).stop_reason == "max_tokens"


@pytest.mark.parametrize(
    ("model", "thinking"),
    [*((model, ADAPTIVE) for model in UPSTREAMS), (HAIKU, BUDGETED), ("gemini-2.5-flash", BUDGETED)],
)
def test_thinking_tool_loop(client, vertex, model, thinking, stream):
    turns = tool_loop([client], [model], stream, thinking=thinking)
    kinds = [[block.type for block in turn.content] for turn in turns]
    assert kinds == [["thinking", "tool_use", "tool_use"]] * 3 + [["thinking", "text"]]
    assert all(turn.content[0].thinking and turn.content[0].signature for turn in turns)
    assert "city" in turns[0].content[1].input
    assert [request["status"] for request in vertex.requests()] == [200] * 4
    assert vertex.stats()["signatures_verified"] >= (0 if model == OPEN else 6)
    assert SENTINEL not in json.dumps(vertex.requests())


@pytest.mark.parametrize("model", [GEMINI, GEMINI_VIA_OPENAPI])
def test_signature_alone_carries_the_turn(serve, vertex, model, stream):
    strangers = [client_of(serve()), client_of(serve())]
    vertex.script({"reply": {"text": "Looking.", "calls": [{"name": "weather", "arguments": {"city": "Oslo"}}]}})
    tool_loop(strangers, [model], stream, "[turns=2]", thinking=ADAPTIVE)
    assert vertex.stats()["signatures_verified"] >= 3
    assert SENTINEL not in json.dumps(vertex.requests())


@pytest.mark.parametrize("options", [{}, {"thinking": ADAPTIVE}], ids=["no thinking", "thinking dropped"])
def test_store_alone_carries_the_turn(client, vertex, options, stream):
    tool_loop([client], [GEMINI], stream, keep=lambda block: block.type != "thinking", **options)
    assert vertex.stats()["signatures_verified"] >= 6
    assert SENTINEL not in json.dumps(vertex.requests())


@pytest.mark.parametrize(
    ("models", "thinking"),
    [([GEMINI, CLAUDE, OPEN], ADAPTIVE), ([GEMINI, HAIKU], BUDGETED), ([HAIKU, GEMINI], BUDGETED)],
)
def test_model_changes_in_mid_loop(client, vertex, models, thinking, stream):
    turns = tool_loop([client], models, stream, "[turns=4]", thinking=thinking)
    assert turns[-1].stop_reason == "end_turn"
    assert [request["status"] for request in vertex.requests()] == [200] * 5
    assert "vgw1." not in json.dumps(vertex.requests())


@pytest.mark.parametrize(("first", "second"), [(CLAUDE, GEMINI), (GEMINI, CLAUDE), (GEMINI, HAIKU), (HAIKU, OPEN)])
def test_alias_falls_back_across_families(serve, vertex, first, second, stream):
    client = client_of(serve(models={"smart": {"model": first, "fallbacks": [second]}}))
    vertex.script({"model": first, "contains": "sunny", "status": 429, "times": None})
    turns = tool_loop([client], ["smart"], stream, "[turns=2]", thinking=ADAPTIVE, max_tokens=65_000)
    assert "sunny" in turns[-1].content[-1].text
    assert {request["status"] for request in vertex.requests()} == {200, 429}
    assert first in vertex.requests()[0]["model"] and second in vertex.last()["model"]


@pytest.mark.parametrize("model", [GEMINI, OPEN, HAIKU])
def test_named_tool_and_json_output(client, model, stream):
    tools = [WEATHER, {"name": "1_find", "input_schema": {"type": "object"}}]
    call = ask(client, stream, model=model, tools=tools, tool_choice={"type": "tool", "name": "1_find"}).content[-1]
    assert (call.name, call.input) == ("1_find", {})
    wanted = {"type": "json_schema", "schema": {**WEATHER["input_schema"], "additionalProperties": False}}
    assert "city" in json.loads(ask(client, stream, model=model, output_config={"format": wanted}).content[-1].text)


def test_web_search_on_gemini_gives_citations(client, stream):
    message = ask(client, stream, model=GEMINI, tools=[{"type": "web_search_20250305", "name": "web_search"}])
    (block,) = message.content
    assert block.citations[0].url.startswith("https://")
    assert block.citations[0].cited_text and block.citations[0].cited_text in block.text
    assert message.usage.server_tool_use.web_search_requests == 1


def test_long_gemini_reply_is_continued(client, vertex, stream):
    message = ask(client, stream, "[continue=2] [words=90]", model="gemini-4-carbon", max_tokens=200_000)
    assert (len(message.content[0].text.split()), message.stop_reason) == (90, "end_turn")
    assert len(vertex.requests()) > 1


@each_upstream
def test_errors_are_anthropics(client, vertex, model, stream):
    vertex.script({"failure": "context_overflow"}, {"status": 429, "retry_after": 600})
    with pytest.raises(anthropic.BadRequestError) as overflow:
        ask(client, stream, model=model)
    assert overflow.value.body["error"]["message"].startswith("prompt is too long")
    with pytest.raises(anthropic.RateLimitError) as limited:
        ask(client, stream, model=model)
    assert limited.value.body["error"]["type"] == "rate_limit_error"
    assert limited.value.response.headers["retry-after"] == "600"
    assert limited.value.request_id
