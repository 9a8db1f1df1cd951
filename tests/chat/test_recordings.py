"""Every recorded reply, through the real server and SDK, against a plain reading of the same bytes."""

import json
import re
from dataclasses import dataclass, field

import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapters.catalog import Catalog
from adapters.core.conversation import Conversation, Message, Text
from adapters.core.errors import ApiError
from adapters.core.sse import Splitter
from adapters.planning import Plan, PlanOptions
from adapters.providers.translation import Translation
from tests.support.loops import ask
from tests.support.recordings import recordings
from tests.support.servers import CLAUDE, GEMINI, GEMINI_VIA_OPENAPI

MODELS = {"gemini": GEMINI, "claude": CLAUDE, "openapi": GEMINI_VIA_OPENAPI}
NORMAL = {"STOP", "UNEXPECTED_TOOL_CALL", "end_turn", "stop_sequence", "tool_use", "stop", "tool_calls"}
CUT_SHORT = {"MAX_TOKENS", "max_tokens", "length", "model_context_window_exceeded"}
ALL = recordings(*MODELS)


@dataclass
class Expected:
    text: str = ""
    calls: list = field(default_factory=list)
    reason: str | None = None
    tokens: dict = field(default_factory=dict)
    error: dict | None = None

    @property
    def finish(self):
        if self.reason not in NORMAL | CUT_SHORT:
            return "content_filter"
        return "length" if self.reason in CUT_SHORT else "tool_calls" if self.calls else "stop"


def payloads(body):
    body = re.sub(r"(?m)^(event:.*|data: \[DONE\]|data:)", "", body).strip()
    while body:
        payload, end = json.JSONDecoder().raw_decode(body)
        yield from payload if isinstance(payload, list) else [payload]
        body = body[end:].strip()


def read_gemini(payload, expected):
    expected.tokens |= {"total": total} if (total := payload.get("usageMetadata", {}).get("totalTokenCount")) else {}
    if "promptFeedback" in payload and not payload.get("candidates") and not expected.reason:
        expected.reason = "SAFETY"
    for candidate in payload.get("candidates", ())[:1]:
        expected.reason = candidate.get("finishReason", expected.reason)
        for part in candidate.get("content", {}).get("parts", ()):
            expected.text += "" if part.get("thought") else part.get("text", "")
            if (call := part.get("functionCall", {})).get("name"):
                is_piecemeal = call.get("willContinue") or call.get("partialArgs")
                expected.calls.append([call["name"], None if is_piecemeal else json.dumps(call.get("args", {}))])


def read_claude(payload, expected):
    message, delta = payload.get("message", payload), payload.get("delta", {})
    usage = message.get("usage", {})
    expected.tokens |= {name: count for name, count in usage.items() if name.endswith("put_tokens") and count}
    expected.reason = delta.get("stop_reason") or message.get("stop_reason") or expected.reason
    for block in [*message.get("content", ()), payload.get("content_block", {})]:
        expected.text += block.get("text", "")
        if block.get("type", "").endswith("tool_use"):
            name = block["name"] if block["type"] == "tool_use" else None
            expected.calls.append([name, json.dumps(block["input"]) if block.get("input") else ""])
    expected.text += delta.get("text", "")
    if "partial_json" in delta:
        expected.calls[-1][1] += delta["partial_json"]


def read_openapi(payload, expected):
    (choice,) = payload["choices"]
    expected.text, expected.reason = choice["message"].get("content") or "", choice["finish_reason"]
    expected.calls = [
        [c["function"]["name"], c["function"]["arguments"]] for c in choice["message"].get("tool_calls", ())
    ]
    expected.tokens = {"total": payload["usage"]["total_tokens"]}


def expectation(recording):
    expected = Expected()
    if "html" in recording["response"]["content_type"]:
        return Expected(error={"message": "was not found on this server"})
    read = {"gemini": read_gemini, "claude": read_claude, "openapi": read_openapi}[recording["dialect"]]
    for payload in payloads(recording["response"]["body"]):
        if "error" in payload:
            expected.error = payload["error"]
            break
        read(payload, expected)
    expected.calls = [call for call in expected.calls if call[0]]
    return expected


@pytest.mark.parametrize("recording", ALL)
def test_reply_arrives_intact_or_as_its_error(gateway, vertex, recording):
    vertex.script({"raw": recording["response"], "times": None})
    expected, status = expectation(recording), recording["response"]["status"]
    options = {"model": MODELS[recording["dialect"]], "say": "Hi"}
    if expected.error or expected.reason in (None, "MALFORMED_FUNCTION_CALL"):
        with pytest.raises(openai.APIError) as failure:
            ask(gateway.openai(), recording["stream"], **options)
        if expected.error:
            assert expected.error["message"] in failure.value.body["message"]
        if status != 200:
            assert failure.value.status_code == (502 if status == 401 else status)
        return
    reply = ask(gateway.openai(), recording["stream"], **options)
    choice = reply.choices[0]
    assert (choice.message.content or "") == expected.text
    assert choice.finish_reason == expected.finish
    calls = [call.function for call in choice.message.tool_calls or ()]
    assert [call.name for call in calls] == [name for name, _ in expected.calls]
    for call, (_, arguments) in zip(calls, expected.calls, strict=True):
        if arguments is None:
            assert json.loads(call.arguments) != {}
        elif choice.finish_reason != "length":
            assert json.loads(call.arguments) == json.loads(arguments or "{}")
    if expected.tokens:
        assert reply.usage.total_tokens == sum(expected.tokens.values())


def outcome(dialect, pieces):
    conversation = Conversation("any", [Message("user", [Text("Hi")])], stream=True)
    translation = Translation(Plan(conversation, CATALOG.find(MODELS[dialect]), PlanOptions()))
    splitter, events = Splitter(), []
    try:
        for data in [*(data for piece in pieces for data in splitter.feed(piece)), *splitter.close()]:
            events += translation.feed(data)
        events += translation.close()
    except ApiError as error:
        events.append(error)
    return re.sub(r"call_s?[0-9a-f]{32}", "call", repr(events)), translation.usage()


CATALOG = Catalog()
STREAMS = [each for each in ALL if not each.values[0] or each.values[0]["stream"]]


@pytest.mark.parametrize("recording", STREAMS)
@settings(max_examples=10)
@given(data=st.data())
def test_a_stream_cut_at_any_byte_gives_the_same_result(recording, data):
    body = recording["response"]["body"].encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(body)), max_size=40)))
    if not cuts and len(body) < 20_000:
        cuts = list(range(len(body)))
    pieces = [body[start:end] for start, end in zip([0, *cuts], [*cuts, len(body)], strict=True)]
    assert outcome(recording["dialect"], pieces) == outcome(recording["dialect"], [body])
