"""What is relayed, what is counted, and what happens when Vertex fails."""

import json

import pytest

from adapters.core.signed import SignedTurn
from tests.native.schemas import (
    OPENAPI,
    claude_body,
    claude_path,
    each_mode,
    each_schema,
    gemini_body,
    gemini_path,
    openapi_body,
)
from tests.support.servers import wait_until
from tests.support.wire import events_of, gemini, raw, sse

TOKEN = SignedTurn("gemini", [{"length": 2, "signature": "abc"}]).token()


@pytest.mark.parametrize(
    ("location", "resource", "body", "field"),
    [
        ("us-central1", "publishers/google/models/gemini-2.5-flash:generateContent", gemini_body(), "candidates"),
        (
            "us-central1",
            "endpoints/openapi/chat/completions",
            openapi_body(model="google/gemini-2.0-flash-001"),
            "choices",
        ),
        ("us-central1", "endpoints/openapi/chat/completions", openapi_body(), "choices"),
        ("us-east5", "publishers/anthropic/models/claude-sonnet-4-5@20250929:rawPredict", claude_body(), "content"),
        ("us-central1", "endpoints/123:generateContent", gemini_body(), "candidates"),
        (
            "us-central1",
            "publishers/google/models/text-embedding-005:predict",
            {"instances": [{"content": "a"}]},
            "predictions",
        ),
        (
            "us",
            "publishers/google/models/gemini-embedding-2:embedContent",
            {"content": {"parts": [{"text": "a"}]}},
            "embedding",
        ),
    ],
)
@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_path_and_body_go_up_as_they_came(gateway, vertex, accounted, version, location, resource, body, field):
    path = f"/{version}/projects/test-project/locations/{location}/{resource}"
    response = gateway.http.post(path, json=body)
    assert response.json()[field]
    assert (vertex.last()["path"], vertex.last()["body"]) == (path, body)
    usage = accounted(response).usage
    assert usage.input > 0 and not usage.estimated


@pytest.mark.parametrize(
    ("bare", "full"),
    [("gpt-oss-120b-maas", "openai/gpt-oss-120b-maas"), ("gemini-2.5-flash", "google/gemini-2.5-flash")],
)
def test_bare_id_gets_its_publisher(gateway, vertex, bare, full):
    assert gateway.http.post(OPENAPI, json=openapi_body(model=bare)).status_code == 200
    assert vertex.last()["body"]["model"] == full


@each_schema
def test_both_modes_count_the_same(gateway, accounted, schema):
    plain, streamed = (accounted(gateway.http.post(**schema.request(stream=stream))) for stream in (False, True))
    assert plain.usage == streamed.usage
    assert plain.usage.output > 0 < plain.cost


def test_counting_is_free(gateway, accounted):
    wrapped = {
        "generateContentRequest": {"model": "models/gemini-3.8-flash", "contents": [{"parts": [{"text": "Hi"}]}]}
    }
    wrapped["generateContentRequest"] |= {"system_instruction": {"parts": [{"text": "Be kind"}]}, "cachedContent": "c"}
    response = gateway.http.post("/v1beta/models/gemini-3.8-flash:countTokens", json=wrapped)
    assert response.json()["totalTokens"] > 0
    assert response.headers["x-gateway-adjusted"] == "cachedContent"
    assert accounted(response).usage is None


@each_schema
@each_mode
def test_retried_until_the_first_output(gateway, vertex, schema, stream):
    before_output = 2 if schema.name == "claude" else 0
    vertex.script({"status": 429}, {"error_after": before_output}, {"cut_after": before_output})
    response = gateway.http.post(**schema.request(stream=stream))
    assert (response.status_code, response.headers["x-gateway-attempts"]) == (200, "4")
    assert response.content.count(b"event: message_start") == (stream and schema.name == "claude")
    assert b'"error"' not in response.content


@each_schema
@pytest.mark.parametrize("fault", ["end_after", "cut_after", "error_after"])
def test_broken_stream_ends_in_an_error(gateway, vertex, accounted, schema, fault):
    vertex.script({fault: 6})
    response = gateway.http.post(**schema.request("[words=300]", stream=True))
    assert "error" in json.loads(response.content.rpartition(b"data: ")[2])
    assert schema.ending not in response.content
    assert len(vertex.requests()) == 1
    usage = accounted(response).usage
    assert usage.estimated and usage.input > 0 < usage.output


def test_stop_that_is_followed_by_more_is_not_the_end(gateway, vertex):
    vertex.script(sse(gemini({"text": "a"}, finish="STOP"), gemini({"text": "b"})))
    response = gateway.http.post(gemini_path("streamGenerateContent?alt=sse"), json=gemini_body())
    assert events_of(response)[-1]["error"]["code"] == 502


def test_half_an_event_is_never_sent(gateway, vertex):
    vertex.script(sse(gemini({"text": "a"}), 'data: {"candidates": [{"content": {"par'))
    first, last = events_of(gateway.http.post(gemini_path("streamGenerateContent?alt=sse"), json=gemini_body()))
    assert (first, last["error"]["code"]) == (gemini({"text": "a"}), 502)


@each_schema
def test_client_that_leaves_is_estimated(gateway, vertex, accounted, schema):
    vertex.script({"stall_after": 6})
    with gateway.http.stream("POST", **schema.request("[words=300]", stream=True)) as response:
        next(response.iter_bytes())
    assert accounted(response).usage.estimated
    wait_until(lambda: vertex.last()["disconnected"])


@each_schema
def test_keep_alives_go_between_events(serve, vertex, schema):
    vertex.script({"stall": 0.2, "stall_after": 4})
    response = serve(limits={"keep_alive_seconds": 0.03}).http.post(**schema.request("[words=60]", stream=True))
    assert schema.keep_alive in response.content and schema.ending in response.content
    for line in filter(None, response.content.split(b"\n")):
        assert line.startswith((b"event: ", b": ", b"data: [DONE]")) or json.loads(line.removeprefix(b"data: "))


@each_schema
@each_mode
def test_refusal_is_untouched(gateway, vertex, schema, stream):
    body = '[{"error": {"code": 400, "message": "No.", "status": "INVALID_ARGUMENT", "details": [1]}}]'
    vertex.script(raw(body, 400))
    response = gateway.http.post(**schema.request(stream=stream))
    assert (response.status_code, response.text, len(vertex.requests())) == (400, body, 1)


def test_stream_without_sse_is_a_json_array(gateway, vertex):
    path = gemini_path("streamGenerateContent")
    response = gateway.http.post(path, json=gemini_body("[words=50]"))
    assert response.headers["content-type"] == "application/json"
    assert response.json()[-1]["candidates"][0]["finishReason"] == "STOP"
    vertex.script({"end_after": 2})
    assert [next(iter(each)) for each in gateway.http.post(path, json=gemini_body("[words=50]")).json()] == [
        "candidates", "candidates", "error",
    ]  # fmt: skip


@pytest.mark.parametrize("verb", ["embedContent", "batchEmbedContents"])
@pytest.mark.parametrize(
    "reply", [{"embedding": None}, {"embedding": {}}, {"predictions": [{"embeddings": {"values": []}}]}]
)
def test_reply_without_a_vector_is_no_embedding(gateway, vertex, verb, reply):
    vertex.script(raw(reply))
    item = {"content": {"parts": [{"text": "a"}]}}
    body = item if verb == "embedContent" else {"requests": [item]}
    assert gateway.http.post(f"/v1beta/models/gemini-embedding-2:{verb}", json=body).status_code == 502


def test_unknown_beta_is_dropped_with_its_field(gateway, vertex):
    headers = {"anthropic-beta": "context-1m-2025-08-07, novel-2027-01-01"}
    response = gateway.http.post(claude_path(), json=claude_body(novelty=True), headers=headers)
    assert (response.status_code, response.headers["x-gateway-adjusted"]) == (200, "anthropic-beta, novelty")
    assert vertex.last()["headers"]["anthropic-beta"] == "context-1m-2025-08-07"
    assert gateway.http.post(claude_path(), json=claude_body(novelty=True)).status_code == 400


def test_tokens_reach_no_provider(gateway, vertex):
    call = {"functionCall": {"name": "f", "args": {}}, "thought_signature": TOKEN}
    contents = [
        *gemini_body()["contents"],
        {"role": "model", "parts": [{"text": "So.", "thoughtSignature": TOKEN}, call]},
        {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {}}}]},
    ]
    hello = {"role": "user", "content": "Hello"}
    thought = [{"type": "thinking", "thinking": "Hm.", "signature": TOKEN}, {"type": "text", "text": "So."}]
    extra = {"anthropic": {"signed_turn": TOKEN}, "google": {"thought_signature": "of-gemini"}}
    for path, body in [
        (gemini_path(), {"contents": contents}),
        (claude_path(), claude_body(messages=[hello, {"role": "assistant", "content": thought}, hello])),
        (
            OPENAPI,
            openapi_body(messages=[hello, {"role": "assistant", "content": "So.", "extra_content": extra}, hello]),
        ),
    ]:
        response = gateway.http.post(path, json=body)
        assert (response.status_code, response.headers["x-gateway-adjusted"]) == (200, "thinking")
    sent = json.dumps(vertex.requests())
    assert TOKEN not in sent and "of-gemini" not in sent


def test_short_path_follows_aliases_within_the_schema(serve, vertex):
    models = {"fast": {"model": "gemini-3.8-flash", "fallbacks": ["claude-opus-5-5", "gemini-3.5-flash"]}}
    vertex.script({"model": "3.8", "status": 503, "times": None})
    response = serve(models=models, labels={"team": "a"}).http.post(
        "/v1beta/models/fast:generateContent", json=gemini_body()
    )
    assert response.status_code == 200
    assert [request["model"] for request in vertex.requests()] == ["gemini-3.8-flash", "gemini-3.5-flash"]
    assert vertex.last()["body"]["labels"] == {"team": "a"}
