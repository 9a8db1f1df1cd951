"""Whatever needs a history again, such as a retry or an estimate of usage, gets all of it."""

import base64
import json

import anthropic
import openai
import pytest
from starlette.responses import Response

from tests.chat.samples import PNG, link, user
from tests.support.loops import WEATHER, ask, step
from tests.support.servers import CLAUDE, GEMINI, UPSTREAMS, serving, wait_until

SMALL_TALK = [user("x" * 400), {"role": "assistant", "content": "y" * 400}] * 10


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", UPSTREAMS)
def test_a_retry_sends_the_same_request(serve, vertex, model, stream):
    client = serve(models={"agent": {"model": model, "defaults": {"tools": [WEATHER]}}}).openai()
    messages = [user("[turns=20]")]
    while len(messages) < 10:
        step(client, "agent", messages, tools=None)
    vertex.reset()
    vertex.script({"status": 503, "times": 2})
    step(client, "agent", messages, stream, tools=None)
    first, second, third = vertex.requests()
    assert (third["status"], vertex.stats()["sentinels"]) == (200, 0)
    assert first["body"] == second["body"] == third["body"]


def test_a_fallback_gets_the_whole_history(serve, vertex):
    vertex.script({"model": "gemini", "status": 503, "times": None})
    served = serve(models={GEMINI: {"fallbacks": [CLAUDE]}})
    assert served.chat(messages=[*SMALL_TALK, user("Hi")], tools=[WEATHER]).headers["x-gateway-model"] == CLAUDE
    body = vertex.last()["body"]
    assert (len(body["messages"]), len(body["tools"])) == (len(SMALL_TALK) + 1, 1)


@pytest.mark.parametrize("n", [1, 2])
def test_a_reply_that_goes_on(gateway, vertex, n):
    reply = ask(gateway.openai(), True, model="gemini-4-argon", messages=[*SMALL_TALK, user("[continue=2]")], n=n)
    assert [choice.message.content for choice in reply.choices] == ["[emulated] You said: [continue=2]"] * n
    assert [len(request["body"]["contents"]) for request in vertex.requests()] == [len(SMALL_TALK) + 1] * 3 * n


def test_fetched_media_is_kept_for_a_retry(serve, vertex):
    paths = []

    async def image(scope, receive, send):
        paths.append(scope["path"])
        await Response(base64.b64decode(PNG), headers={"cache-control": "no-store"})(scope, receive, send)

    vertex.script({"status": 503})
    with serving(image, lifespan="off") as url:
        messages = [*SMALL_TALK, user([link(f"{url}/a.png")])]
        assert serve(media={"allowed_hosts": ["127.0.0.1"]}).chat(CLAUDE, messages=messages).status_code == 200
    assert (len(paths), json.dumps(vertex.last()["body"]).count(PNG)) == (1, 1)


def test_an_abandoned_call_is_charged_for_the_whole_history(serve, vertex):
    served = serve()
    vertex.script({"stall": 60})
    with pytest.raises(openai.APITimeoutError):
        ask(served.openai().with_options(timeout=1, max_retries=0), False, model=GEMINI, messages=SMALL_TALK[:-1])
    (row,) = wait_until(lambda: served.http.get("/v1/usage").json()["data"])
    assert row["input_tokens"] == pytest.approx(400 / 3 * (len(SMALL_TALK) - 1), rel=0.15)


@pytest.mark.parametrize("store", [False, True])
@pytest.mark.parametrize("source", ["input", "previous_response_id", "item_reference"])
def test_a_retried_response_sends_the_same_request(gateway, vertex, source, store):
    client = gateway.openai()
    first = client.responses.create(model=GEMINI, input="Remember me")
    options = {"previous_response_id": first.id} if source == "previous_response_id" else {}
    referred = [{"type": "item_reference", "id": first.output[-1].id}] if source == "item_reference" else []
    vertex.reset()
    vertex.script({"status": 503})
    tools = [{"type": "function", **WEATHER["function"]}]
    items = [*referred, *SMALL_TALK, user("Hi")]
    reply = client.responses.create(model=GEMINI, input=items, tools=tools, store=store, **options)
    refused, served = vertex.requests()
    assert refused["body"] == served["body"]
    assert ("Remember me" in json.dumps(served["body"])) == (source != "input")
    assert [tool.name for tool in reply.tools] == ["get_weather"]


def test_a_retried_message_sends_the_same_request_and_its_fallback_gets_it_whole(serve, vertex):
    vertex.script({"model": "gemini", "status": 503, "times": None})
    body = {"model": GEMINI, "max_tokens": 2000, "messages": [*SMALL_TALK, user("Hi")]}
    tools = [{"name": "get_weather", "input_schema": WEATHER["function"]["parameters"]}]
    assert serve().http.post("/v1/messages", json=body | {"tools": tools}).status_code == 503
    first, *later = [request["body"] for request in vertex.requests()]
    assert (len(first["contents"]), len(first["tools"])) == (len(SMALL_TALK) + 1, 1)
    assert later and all(each == first for each in later)

    served = serve(models={GEMINI: {"fallbacks": [CLAUDE]}})
    assert served.http.post("/v1/messages", json=body | {"tools": tools}).headers["x-gateway-model"] == CLAUDE
    sent = vertex.last()["body"]
    assert (len(sent["messages"]), len(sent["tools"])) == (len(SMALL_TALK) + 1, 1)


@pytest.mark.parametrize("stream", [False, True])
def test_a_message_that_goes_on_counts_every_call(gateway, vertex, stream):
    client = anthropic.Anthropic(base_url=gateway.url, api_key="unused").messages
    asked = {"model": "gemini-4-argon", "max_tokens": 2000, "messages": [*SMALL_TALK, user("[continue=2]")]}
    if stream:
        with client.stream(**asked) as events:
            reply = events.get_final_message()
    else:
        reply = client.create(**asked)
    assert reply.content[-1].text == "[emulated] You said: [continue=2]"
    assert [len(request["body"]["contents"]) for request in vertex.requests()] == [len(SMALL_TALK) + 1] * 3
    assert reply.usage.input_tokens > 3 * 100 * len(SMALL_TALK)


def test_a_continuation_keeps_its_prompt_when_another_choice_fetches_media(serve, vertex):
    async def inline(wanted, *_):
        for media in wanted:
            media.mime_type, media.data, media.url = "image/png", PNG, None

    served = serve()
    served.parts.media.inline = inline
    vertex.script({"stall": 1}, {"status": 400, "message": "Cannot fetch content from the provided URL"})
    message = user([{"type": "text", "text": "[continue=1]"}, link("https://127.0.0.1/a.png")])
    ask(served.openai(), True, model="gemini-4-argon", messages=[message], n=2)
    continuations = [request["body"] for request in vertex.requests() if "continuationToken" in request["body"]]
    assert sorted(PNG in json.dumps(body) for body in continuations) == [False, True]
