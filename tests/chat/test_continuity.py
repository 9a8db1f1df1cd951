"""Signed thinking survives a client that returns only a call's id, name and arguments."""

import json
import sqlite3

import pytest

from tests.chat.samples import OLD_CLAUDE
from tests.support.loops import WEATHER, run_loop, step
from tests.support.servers import CLAUDE, GEMINI, GEMINI_VIA_OPENAPI, OPEN
from tests.support.wire import gemini, raw

SIGNERS = [GEMINI, "gemini-4-argon", GEMINI_VIA_OPENAPI, CLAUDE, "claude-opus-5-6", OLD_CLAUDE]
LONG_LOOP = "[turns=20] [parallel=3]"


def assert_every_signature_returned(vertex, turns=20):
    requests = vertex.requests()
    assert [request["status"] for request in requests] == [200] * (turns + 1)
    assert vertex.stats()["sentinels"] == 0
    assert vertex.stats()["signatures_verified"] == turns * (turns + 1) // 2
    vertex.reset()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", SIGNERS)
def test_twenty_turns(gateway, vertex, model, stream):
    run_loop([gateway.openai()], [model], LONG_LOOP, stream=stream)
    assert_every_signature_returned(vertex)


def test_two_gateways_on_one_store(serve, vertex, store_url):
    clients = [serve(store=store_url).openai() for _ in range(2)]
    for model in (GEMINI, CLAUDE):
        run_loop(clients, [model], LONG_LOOP, stream=True)
        assert_every_signature_returned(vertex)


def test_two_workers(spawn, vertex):
    gateway = spawn("--workers", "2")
    client = gateway.openai().with_options(default_headers={"connection": "close"})
    for model in (GEMINI, CLAUDE):
        run_loop([client], [model], LONG_LOOP)
        assert_every_signature_returned(vertex)


def test_a_crash_and_restart(spawn, vertex, tmp_path):
    store, messages = f"sqlite:///{tmp_path}/store.db", [{"role": "user", "content": LONG_LOOP}]
    for turns in (10, 11):
        gateway = spawn(store=store)
        for _ in range(turns):
            reply = step(gateway.openai(), CLAUDE, messages, stream=True)
        gateway.process.kill()
    assert reply.choices[0].finish_reason == "stop"
    assert_every_signature_returned(vertex)


@pytest.mark.parametrize("echo", [False, True])
@pytest.mark.parametrize(
    "models", [[GEMINI, CLAUDE], [OLD_CLAUDE, GEMINI], [GEMINI, OLD_CLAUDE, OPEN, GEMINI_VIA_OPENAPI]]
)
def test_switching_model_in_mid_loop(gateway, vertex, models, echo):
    assert len(run_loop([gateway.openai()], models, "[turns=6] [parallel=2]", echo=echo)) == 7
    assert {request["status"] for request in vertex.requests()} == {200}


def first_turn(gateway, model, **options):
    messages = [{"role": "user", "content": "[turns=1]"}]
    step(gateway.openai(options.pop("key", "unused")), model, messages, **options)
    return messages


def resume(gateway, model, messages, **options):
    response = gateway.chat(model, messages=messages, reasoning_effort="high", tools=[WEATHER], **options)
    assert response.status_code == 200, response.text
    return response


@pytest.mark.parametrize("model", SIGNERS)
def test_a_shortened_id_degrades_and_says_so(gateway, vertex, model):
    messages = first_turn(gateway, model)
    messages[1]["tool_calls"][0]["id"] = messages[2]["tool_call_id"] = messages[2]["tool_call_id"][:20]
    response = resume(gateway, model, messages)
    assert (response.headers["x-gateway-adjusted"], response.headers["x-gateway-attempts"]) == ("thinking", "1")
    assert vertex.stats()["signatures_verified"] == 0


@pytest.mark.parametrize("model", SIGNERS)
def test_a_client_that_returns_everything_needs_no_store(serve, vertex, model):
    messages = first_turn(serve(), model, echo=True)
    assert "x-gateway-adjusted" not in resume(serve(), model, messages).headers
    assert (vertex.stats()["signatures_verified"], vertex.stats()["sentinels"]) == (1, 0)


def test_a_damaged_signature_is_retried_once_without(gateway, vertex):
    messages = first_turn(gateway, GEMINI, echo=True)
    messages[1]["tool_calls"][0]["extra_content"]["google"]["thought_signature"] = "ZGFtYWdlZA=="
    assert resume(gateway, GEMINI, messages).headers["x-gateway-adjusted"] == "thinking"
    assert [request["status"] for request in vertex.requests()] == [200, 400, 200]


def test_an_edited_prefix_costs_one_more_attempt(gateway, vertex):
    messages = first_turn(gateway, "claude-opus-5-6")
    resume(gateway, "claude-opus-5-6", [{"role": "system", "content": "New rules"}, *messages])
    assert [request["status"] for request in vertex.requests()] == [200, 400, 200]


@pytest.mark.parametrize("model", [GEMINI, CLAUDE])
def test_a_record_never_overrides_the_client(gateway, vertex, model):
    vertex.script(
        {
            "reply": {
                "text": "Checking",
                "thought": "Hm",
                "calls": [{"name": "get_weather", "arguments": {"city": "Rome"}}],
            }
        }
    )
    messages = first_turn(gateway, model)
    messages[1]["content"] = "Edited words"
    messages[1]["tool_calls"][0]["function"]["arguments"] = '{"city": "Oslo"}'
    resume(gateway, model, messages)
    body = json.dumps(vertex.last()["body"])
    assert ["Edited words" in body, "Oslo" in body, "Checking" in body, "Rome" in body] == [True, True, False, False]
    assert vertex.stats()["signatures_verified"] == 1


def test_a_record_belongs_to_its_caller(serve, vertex):
    gateway = serve(api_keys=["one", "two"])
    resume(gateway, CLAUDE, first_turn(gateway, CLAUDE, key="one"), headers={"x-api-key": "two"})
    assert vertex.stats()["signatures_verified"] == 0


def test_the_store_alone_reveals_nothing(serve, vertex, tmp_path):
    vertex.script({"reply": {"thought": "a private thought", "calls": [{"name": "get_weather"}]}})
    messages = first_turn(serve(store=f"sqlite:///{tmp_path}/store.db"), CLAUDE)
    stored = "\n".join(sqlite3.connect(tmp_path / "store.db").iterdump()).lower()
    assert "sealed:" in stored
    for secret in ("a private thought", messages[2]["tool_call_id"][6:]):
        assert secret not in stored and secret.encode().hex() not in stored


@pytest.mark.parametrize("model", [GEMINI, OLD_CLAUDE])
def test_chat_goes_on_while_the_store_is_down(serve, private_redis, model):
    gateway = serve(store=private_redis.url, continuity={"cache_mb": 0})
    private_redis.stop()
    assert len(run_loop([gateway.openai()], [model], "[turns=3]")) == 4


def thoughts_sent(vertex):
    return json.dumps(vertex.last()["body"]["messages"]).count('"type": "thinking"')


def test_a_forced_first_call_leaves_the_prefix_and_its_thinking_intact(gateway, vertex):
    messages = [{"role": "user", "content": "[turns=4]"}]
    for choice in ("required", "auto", WEATHER, "auto", "auto"):
        step(gateway.openai(), CLAUDE, messages, tool_choice=choice)
    assert ([request["status"] for request in vertex.requests()], thoughts_sent(vertex)) == ([200] * 5, 4)


def test_thinking_from_after_an_edit_is_kept(gateway, vertex):
    messages = [{"role": "system", "content": "New rules"}, *first_turn(gateway, CLAUDE)]
    messages[1]["content"] = "[turns=3]"
    step(gateway.openai(), CLAUDE, messages)
    vertex.reset()
    step(gateway.openai(), CLAUDE, messages)
    assert (vertex.last()["status"], vertex.stats()["signatures_verified"]) == (200, 1)


def test_a_turn_returned_as_two_messages(gateway, vertex):
    vertex.script({"reply": {"text": "Checking", "thought": "Hm", "calls": [{"name": "get_weather"}]}})
    asked, turn, answer = first_turn(gateway, OLD_CLAUDE)
    resume(gateway, OLD_CLAUDE, [asked, {"role": "assistant", "content": "Checking"}, turn | {"content": None}, answer])
    assert [block["type"] for block in vertex.last()["body"]["messages"][1]["content"]] == [
        "thinking",
        "text",
        "tool_use",
    ]


def test_an_images_signature_goes_back_with_it(gateway, vertex):
    part = {"inlineData": {"mimeType": "image/png", "data": "AAAA"}, "thoughtSignature": "c2lnbmVk"}
    vertex.script(raw(gemini(part, finish="STOP")))
    made = gateway.chat("gemini-3-pro-image").json()["choices"][0]["message"]
    gateway.chat(
        "gemini-3-pro-image",
        messages=[{"role": "user", "content": "A cat"}, made, {"role": "user", "content": "Bigger"}],
    )
    assert vertex.requests()[1]["body"]["contents"][1]["parts"] == [part]


def test_a_loop_in_use_keeps_all_its_thinking_in_a_full_store(serve, vertex):
    gateway = serve(continuity={"cache_mb": 0, "store_mb": 0.02})
    messages = [{"role": "user", "content": "[turns=8]"}]
    for _ in range(8):
        step(gateway.openai(), GEMINI, messages)
        for _ in range(4):
            first_turn(gateway, GEMINI)
    assert "x-gateway-adjusted" not in resume(gateway, GEMINI, messages).headers
    assert vertex.stats()["sentinels"] == 0
