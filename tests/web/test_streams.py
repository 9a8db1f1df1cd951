"""Streams are unbuffered and kept alive, and a client that leaves takes its upstream call along."""

import json

import anthropic
import pytest
from google import genai

from tests.operations.watching import connect, head
from tests.support.loops import WEATHER, ask
from tests.support.servers import CLAUDE, GEMINI, UPSTREAMS, wait_until
from tests.support.wire import events_of

QUICK = {"keep_alive_seconds": 0.05}


def send_chat(gateway, **fields):
    body = json.dumps({"model": GEMINI, "messages": [{"role": "user", "content": "[words=60]"}], **fields}).encode()
    client = connect(gateway.url)
    client.sendall(head(len(body)) + body)
    return client


@pytest.mark.parametrize("model", UPSTREAMS)
def test_an_event_goes_out_before_the_next_arrives(gateway, vertex, model):
    vertex.script({"stall_after": 8, "stall": 60})
    with send_chat(gateway, model=model, stream=True) as client, client.makefile("rb") as lines:
        assert any(b'"content":"' in line for line in lines)
        assert vertex.stats()["open_streams"] == 1
    wait_until(lambda: vertex.last()["disconnected"])


@pytest.mark.parametrize(("stream", "n"), [(False, 1), (True, 1), (False, 3)])
def test_a_client_that_leaves_cancels_the_call_and_is_charged_an_estimate(serve, vertex, stream, n):
    gateway, ended = serve(), []
    gateway.parts.pipeline.account = ended.append
    vertex.script({"stall": 60, "times": n})
    with send_chat(gateway, stream=stream, n=n):
        wait_until(lambda: len(vertex.requests()) == n)
    wait_until(lambda: vertex.stats()["disconnects"] == n and ended)
    assert (ended[0].status, ended[0].usage.estimated, ended[0].cost > 0) == (499, True, True)


def test_message_start_is_not_output(gateway, vertex):
    vertex.script({"error_after": 1, "status": 400, "event_delay": 0.05})
    assert gateway.chat(CLAUDE, stream=True).status_code == 400


def test_after_silence_retries_go_on_and_a_failure_is_an_event(serve, vertex):
    gateway = serve(limits=QUICK)
    vertex.script({"stall": 0.3, "status": 429}, {"status": 400, "message": "No"})
    response = gateway.chat(stream=True)
    assert (response.status_code, response.text.startswith(": keep-alive\n\n")) == (200, True)
    assert [event["error"]["message"] for event in events_of(response)] == ["No"]


def test_each_vendors_sdk_reads_past_keep_alives(serve, vertex):
    gateway = serve(limits=QUICK)
    vertex.script({"stall": 0.3, "times": 3})
    texts = [ask(gateway.openai(), True, model=GEMINI, say="Hi").choices[0].message.content]
    messages = anthropic.Anthropic(base_url=gateway.url, api_key="unused").messages
    with messages.stream(model=CLAUDE, max_tokens=999, messages=[{"role": "user", "content": "Hi"}]) as stream:
        texts.append(stream.get_final_text())
    with genai.Client(api_key="unused", http_options={"base_url": gateway.url}) as google:
        texts.append(
            "".join(each.text or "" for each in google.models.generate_content_stream(model=GEMINI, contents="Hi"))
        )
    assert texts == ["[emulated] You said: Hi"] * 3


def test_usage_is_sent_only_when_asked_for(gateway):
    assert all("usage" not in event for event in events_of(gateway.chat(stream=True))[:-1])
    *chunks, last, _ = events_of(gateway.chat(stream=True, stream_options={"include_usage": True}))
    assert ({chunk["usage"] for chunk in chunks}, last["choices"]) == ({None}, [])
    assert last["usage"]["cost"] > 0


@pytest.mark.parametrize("model", UPSTREAMS)
def test_a_call_goes_out_before_the_reply_ends(gateway, vertex, model):
    fields = {"model": model, "stream": True, "tools": [WEATHER]}
    vertex.script({"stall_after": 8, "stall": 60})
    with (
        send_chat(gateway, messages=[{"role": "user", "content": "[parallel=9]"}], **fields) as client,
        client.makefile("rb") as lines,
    ):
        assert any(b'"arguments":"{' in line for line in lines)
        assert vertex.stats()["open_streams"] == 1
