"""What a target refuses costs one failed call, and what the vendors' pages rule out costs none."""

import base64
import json

import pytest

from gateway.vertex import targets
from tests.chat.samples import FORMAT, SCHEMA
from tests.clients.support import adjusted, call, file, result, says, send, served, statuses, tool
from tests.support.fronts import FRONTS, ending
from tests.support.servers import CLAUDE, GEMINI, GEMINI_VIA_OPENAPI, wait_until

HI = [says("user", "Hi")]
CODE = {"code": {"type": "string"}}
FORMATS = {
    "chat": {"response_format": FORMAT},
    "responses": {"text": {"format": {"type": "json_schema", **FORMAT["json_schema"]}}},
    "messages": {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA | {"properties": CODE}}}},
}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
TIER = "x-vertex-ai-llm-shared-request-type"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("front", FRONTS)
def test_structured_outputs_that_are_denied_are_emulated(gateway, vertex, front, stream):
    for fields in (FORMATS[front], {"tools": [tool(front, schema=SCHEMA, strict=True)]}, FORMATS[front]):
        assert ending(front, served(gateway, front, CLAUDE, HI, stream=stream, **fields)) != "error"
    assert statuses(vertex) == [400, 200, 200, 200]
    vertex.script({"reply": {"text": '{"code": 7}'}, "times": None})
    assert send(gateway, front, CLAUDE, HI, **FORMATS[front]).status_code == 502


@pytest.mark.parametrize("front", FRONTS)
def test_a_format_that_claude_does_not_know_is_emulated(gateway, vertex, front):
    vertex.script({"status": 400, "message": "output_config.format: Extra inputs are not permitted"})
    for _ in range(2):
        served(gateway, front, CLAUDE, HI, **FORMATS[front])
    assert statuses(vertex) == [400, 200, 200]


@pytest.mark.parametrize("front", FRONTS)
def test_search_that_is_denied(gateway, vertex, front):
    for _ in range(2):
        assert adjusted(served(gateway, front, CLAUDE, HI, tools=[tool(front), SEARCH])) == {"tools.web_search"}
    assert statuses(vertex) == [400, 200, 200]
    assert "vertexai.allowedPartnerModelFeatures" in send(gateway, front, CLAUDE, HI, tools=[SEARCH]).text


def test_a_change_of_policy_is_noticed(gateway, vertex, monkeypatch):
    monkeypatch.setattr(targets, "REFUSAL_SECONDS", 0.3)
    served(gateway, "chat", CLAUDE, HI, **FORMATS["chat"])
    vertex.allow("structured_outputs")
    wait_until(
        lambda: served(gateway, "chat", CLAUDE, HI, **FORMATS["chat"]) and "output_config" in vertex.last()["body"]
    )


def test_one_targets_refusal_is_not_anothers(serve, vertex):
    gateway = serve(locations=["global", "us"])
    vertex.script({"failure": "org_policy_structured_outputs"}, {"status": 503})
    vertex.allow("structured_outputs")
    served(gateway, "chat", CLAUDE, HI, **FORMATS["chat"])
    sent = [(each["location"], "output_config" in each["body"]) for each in vertex.requests()]
    assert sent == [("global", True), ("global", False), ("us", True)]


def test_a_refused_beta_costs_each_caller_one_call(serve, vertex):
    gateway = serve(api_keys=["ann", "bob"])
    path = f"/v1/projects/test-project/locations/global/publishers/anthropic/models/{CLAUDE}:rawPredict"
    body = {"anthropic_version": "vertex-2023-10-16", "max_tokens": 99, "messages": HI}
    for key in ("ann", "ann", "bob"):
        response = gateway.http.post(path, json=body, headers={"anthropic-beta": "novel-2027-01-01", "x-api-key": key})
        assert (response.status_code, adjusted(response)) == (200, {"anthropic-beta"})
    assert statuses(vertex) == [400, 200, 200, 400, 200]


def test_a_message_that_quotes_one_request_teaches_nothing_of_others(gateway, vertex):
    betas = {"anthropic-beta": "novel-2027-01-01,interleaved-thinking-2025-05-14"}
    vertex.allow("structured_outputs")
    for key in (
        "my system",
        "Unexpected value(s) interleaved-thinking-2025-05-14 system",
        "Organization Policy constraint disallowed feature structured_outputs",
    ):
        system = [{"type": "text", "text": "Rules", key: 1}]
        assert send(gateway, "messages", CLAUDE, HI, betas, system=system, **FORMATS["messages"]).status_code == 400
    served(gateway, "messages", CLAUDE, HI, betas, system="Rules", **FORMATS["messages"])
    assert {"system", "output_config"} <= vertex.last()["body"].keys()
    assert vertex.last()["headers"]["anthropic-beta"] == "interleaved-thinking-2025-05-14"


def test_text_beside_calls_is_left_out_once_the_endpoint_has_refused_it(gateway, vertex):
    history = [*HI, {**call("chat", "c1"), "content": "Let me look."}, result("chat", "c1", "Ok")]
    refusal = {"status": 400, "message": "Request contains an invalid argument."}
    vertex.script({**refusal, "times": 2}, {**refusal, "contains": "Let me look", "times": None})
    assert send(gateway, "chat", GEMINI_VIA_OPENAPI, history).status_code == 400
    for _ in range(2):
        assert "messages" in adjusted(served(gateway, "chat", GEMINI_VIA_OPENAPI, history))
    assert statuses(vertex) == [400, 400, 400, 200, 200]


def test_flex(serve, vertex):
    gateway = serve(profiles={"gemini-4-hydrogen": {"flex": True}})
    served(gateway, "chat", GEMINI, HI, service_tier="flex")
    assert (vertex.last()["headers"][TIER], vertex.last()["headers"]["x-server-timeout"]) == ("flex", "1800")
    served(gateway, "chat", GEMINI, HI, {TIER: "flex", "x-server-timeout": "700"})
    assert vertex.last()["headers"]["x-server-timeout"] == "700"
    for model in ("gemini-4-neon", "gemini-4-hydrogen", "gemini-4-hydrogen"):
        assert adjusted(served(gateway, "chat", model, HI, service_tier="flex")) == {"service_tier"}
    assert statuses(vertex) == [200, 200, 200, 400, 200, 200]


def test_gemini_4_gets_its_time_and_its_limit(serve, gateway, vertex, monkeypatch):
    monkeypatch.setattr(gateway.parts.vertex, "_read_timeout", 0.05)
    vertex.script({"stall": 1.5, "times": 2})
    assert send(serve(limits={"upstream_idle_seconds": 0.05}), "chat", "gemini-4-neon", HI).status_code == 504
    assert adjusted(served(gateway, "chat", "gemini-4-neon", HI, max_tokens=2_000_000)) == {"max_tokens"}
    assert vertex.last()["body"]["generationConfig"]["maxOutputTokens"] == 1_048_576
    assert vertex.last()["headers"]["x-server-timeout"] == "1200"


@pytest.mark.parametrize(
    ("model", "given", "sent"),
    [
        ("gemini-4-neon", {"thinkingBudget": 8000}, {"thinkingLevel": "MEDIUM"}),
        ("gemini-4-neon", {"thinkingBudget": 0}, {"thinkingLevel": "LOW"}),
        ("gemini-4-neon", {"thinkingBudget": -1}, {}),
        ("gemini-2.5-flash", {"thinkingLevel": "HIGH"}, {"thinkingBudget": 24576}),
        (GEMINI, {"thinkingBudget": 8000}, {"thinkingBudget": 8000}),
    ],
)
def test_geminis_own_thinking_is_fitted(gateway, vertex, model, given, sent):
    shown = {"includeThoughts": True}
    response = served(gateway, "chat", model, HI, google={"thinkingConfig": given | shown})
    assert bool(adjusted(response)) == (given != sent)
    native = {"contents": [{"parts": [{"text": "Hi"}]}], "generationConfig": {"thinkingConfig": given | shown}}
    gateway.http.post(f"/v1beta/models/{model}:generateContent", json=native)
    assert [each["body"]["generationConfig"]["thinkingConfig"] for each in vertex.requests()] == [sent | shown] * 2
    assert statuses(vertex) == [200, 200]


@pytest.mark.parametrize("level", ["thinkingLevel", "thinking_level"])
def test_a_native_level_beside_a_refused_budget_is_sent_alone(gateway, vertex, level):
    config = {"thinkingConfig": {"thinking_budget": 8000, level: "LOW"}}
    native = {"contents": [{"parts": [{"text": "Hi"}]}], "generationConfig": config}
    assert gateway.http.post("/v1beta/models/gemini-4-neon:generateContent", json=native).is_success
    assert vertex.last()["body"]["generationConfig"]["thinkingConfig"] == {level: "LOW"}


def test_an_office_file_is_known_by_its_name(gateway, vertex):
    part = {"type": "file", "file": {"filename": "Plan.DOCX", "file_data": base64.b64encode(b"PK\3\4\xff").decode()}}
    served(gateway, "chat", "gemini-4-neon", [says("user", [part])])
    assert vertex.last()["body"]["contents"][0]["parts"][0]["inlineData"]["mimeType"].endswith("ml.document")
    assert "does not read" in send(gateway, "chat", GEMINI, [says("user", [part])]).text


def test_speech_takes_instructions_as_a_style_and_no_sampling(gateway, vertex):
    response = served(gateway, "chat", "gemini-3.8-flash-tts", [says("system", "Whisper"), *HI], temperature=0.5)
    assert adjusted(response) == {"temperature"}
    assert vertex.last()["body"]["contents"][0]["parts"] == [{"text": "Hi", "speechMetadata": {"style": "Whisper"}}]
    spoken = response.json()["choices"][0]["message"]["audio"]["data"]
    heard = says("user", [file("chat", "audio/wav", spoken)])
    assert adjusted(served(gateway, "chat", "gemini-3.5-transcribe", [says("system", "Hi"), heard])) == {"messages"}


@pytest.mark.parametrize("front", FRONTS)
def test_labels_reach_claudes_bill(serve, vertex, front):
    def labels(**fields):
        response = served(gateway, front, CLAUDE, HI, **fields)
        return json.loads(base64.b64decode(vertex.last()["headers"]["x-vertex-ai-labels"])), adjusted(response)

    gateway = serve(labels={"team": "search"})
    assert labels(labels={"team": "other", "app": "café"}) == ({"team": "search", "app": "café"}, set())
    assert labels(labels={"Bad Name": "x"}) == ({"team": "search"}, {"labels"})
    many, changed = labels(labels={f"n{number}": "x" for number in range(40)})
    assert (len(many), many["team"], changed) == (32, "search", {"labels"})


@pytest.mark.parametrize(
    ("model", "beta", "fields"),
    [
        (CLAUDE, "computer-use-2025-11-24", {}),
        (CLAUDE, "compact-2026-01-12", {"context_management": {"edits": [{"type": "compact_20260112"}]}}),
        ("claude-fable-5-2", "fast-mode-2026-02-01", {"speed": "fast"}),
    ],
)
def test_the_betas_that_vertex_has_are_passed_on(gateway, vertex, model, beta, fields):
    assert not adjusted(served(gateway, "messages", model, HI, {"anthropic-beta": beta}, **fields))
    assert vertex.last()["headers"].get("anthropic-beta") == (None if "speed" in fields else beta)
    assert fields.items() <= vertex.last()["body"].items()
