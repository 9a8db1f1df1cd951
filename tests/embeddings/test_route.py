"""The embeddings route through real sockets, with the official SDK."""

import base64
import json
import math
from array import array

import httpx
import openai
import pytest

from gateway.settings.source import SetupError
from tests.support.recordings import recordings
from tests.support.servers import GEMINI, wait_until
from tests.support.wire import raw

BATCHED, SINGLE, CONTENT = "text-embedding-005", "gemini-embedding-001", "gemini-embedding-2"
each_model = pytest.mark.parametrize("model", [BATCHED, SINGLE, CONTENT])


def post(gateway, model=CONTENT, input="Hello", headers=None, **fields):
    return gateway.http.post("/v1/embeddings", json={"model": model, "input": input, **fields}, headers=headers)


def vectors(response):
    assert response.status_code == 200, response.text
    return [item["embedding"] for item in response.json()["data"]]


def sent_texts(vertex):
    bodies = [request["body"] for request in vertex.requests()]
    return [
        part.get("text") or part["content"]
        for body in bodies
        for part in body.get("instances") or body["content"]["parts"]
    ]


@each_model
def test_each_input_gets_its_own_vector_in_order(gateway, vertex, model):
    client, texts = gateway.openai(), ["slow one", "二", "the third"]
    alone = [client.embeddings.create(model=model, input=text) for text in texts]
    vertex.script({"contains": "slow one", "stall": 0.1})
    reply = client.embeddings.create(model=model, input=texts)
    assert [item.index for item in reply.data] == [0, 1, 2]
    assert [item.embedding for item in reply.data] == [each.data[0].embedding for each in alone]
    assert len({tuple(item.embedding) for item in reply.data}) == 3
    assert len(reply.data[0].embedding) == (768 if model == BATCHED else 3072)
    assert (reply.object, reply.model, reply.usage.prompt_tokens, reply.usage.total_tokens) == ("list", model, 6, 6)


@each_model
def test_shortened_vectors_have_unit_length_and_keep_their_direction(gateway, model):
    (full,), (short,) = vectors(post(gateway, model)), vectors(post(gateway, model, dimensions=64))
    assert short == pytest.approx([value / math.hypot(*full[:64]) for value in full[:64]], abs=1e-6)


def test_float_and_base64_agree(gateway):
    texts = [f"text {n}" for n in range(20)]  # Enough for a reply in several pieces.
    packed = vectors(post(gateway, input=texts, encoding_format="base64"))
    assert [array("f", base64.b64decode(each)).tolist() for each in packed] == vectors(post(gateway, input=texts))


@each_model
def test_cost_covers_every_call(serve, model):
    response = post(serve(prices={model: {"input": 2}}), model, ["word" * 250] * 4)
    assert response.json()["usage"]["prompt_tokens"] == 1000
    assert float(response.headers["x-gateway-cost"]) == pytest.approx(0.002)


@pytest.mark.parametrize("model", [SINGLE, CONTENT])
def test_list_price_is_known(gateway, model):
    assert float(post(gateway, model, "word" * 250).headers["x-gateway-cost"]) > 0


@pytest.mark.parametrize(
    "fields",
    [
        {"task_type": "CLUSTERING"},
        {"taskType": " clustering"},
        {"google": {"task_type": "CLUSTERING"}},
        {"extra_body": {"google": {"taskType": "CLUSTERING"}}},
    ],
)
def test_task_type_beats_the_default_of_an_alias(serve, vertex, fields):
    gateway = serve(models={"docs": {"model": SINGLE, "defaults": {"task_type": "RETRIEVAL_DOCUMENT"}}})
    assert post(gateway, "docs").json()["model"] == "docs"
    assert "x-gateway-adjusted" not in post(gateway, "docs", **fields).headers
    tasks = [request["body"]["instances"][0]["task_type"] for request in vertex.requests()]
    assert tasks == ["RETRIEVAL_DOCUMENT", "CLUSTERING"]


def test_task_type_goes_into_the_text_where_the_field_is_ignored(gateway, vertex):
    post(gateway, task_type="QUESTION_ANSWERING")
    post(gateway)
    assert sent_texts(vertex) == ["task: question answering | query: Hello", "Hello"]


def test_unknown_fields_are_named(gateway):
    assert post(gateway, colour="red", user="ann", dimensions=None).headers["x-gateway-adjusted"] == "colour"


@each_model
def test_over_long_input_is_an_error_that_names_it(gateway, model):
    texts = ["short", "short too", "word" * 9000]
    with pytest.raises(openai.BadRequestError, match=r"input\[2\] is longer") as caught:
        gateway.openai().embeddings.create(model=model, input=texts)
    assert (caught.value.code, caught.value.param) == ("context_length_exceeded", "input[2]")
    allowed = post(gateway, model, texts, auto_truncate=True)
    assert (len(vectors(allowed)), allowed.headers["x-gateway-adjusted"]) == (3, "input[2]")


def test_the_most_inputs(gateway, vertex):
    texts = [f"text {n}" for n in range(2048)]
    found = vectors(post(gateway, BATCHED, texts, dimensions=8))
    assert sorted(len(request["body"]["instances"]) for request in vertex.requests()) == [48] + [250] * 8
    assert len({tuple(vector) for vector in found}) == 2048
    for index in (0, 249, 250, 2047):
        assert [found[index]] == vectors(post(gateway, BATCHED, texts[index], dimensions=8))


def test_calls_are_filled_within_the_token_limit(gateway, vertex):
    assert len(vectors(post(gateway, BATCHED, ["word" * 2000] * 30, dimensions=8))) == 30
    assert vertex.stats()["by_status"] == {"200": 5}


def test_a_call_that_turns_out_too_full_is_split(gateway, serve, vertex):
    texts = [f"{n:4}" * 2000 for n in range(30)]
    hopeful = serve(profiles={BATCHED: {"embedding_batch_tokens": 1_000_000}})
    response = post(hopeful, BATCHED, texts, dimensions=8)
    assert vertex.stats()["by_status"] == {"400": 3, "200": 4}
    assert response.json() == post(gateway, BATCHED, texts, dimensions=8).json()


def test_only_failed_inputs_are_sent_again(gateway, vertex):
    vertex.script({"contains": "two", "status": 429, "times": 2}, {"contains": "three", "cut_after": 0})
    response = post(gateway, input=["one", "two", "three"])
    assert sorted(sent_texts(vertex)) == ["one", "three", "three", "two", "two", "two"]
    assert response.json() == post(gateway, input=["one", "two", "three"]).json()


def test_a_large_request_earns_more_retries_than_the_reserve_holds(serve, vertex):
    vertex.script({"status": 503, "probability": 0.2, "times": None})
    response = post(serve(retries={"attempts": 10}), input=[f"text {n}" for n in range(400)], dimensions=8)
    assert len(vectors(response)) == vertex.stats()["by_status"]["200"] == 400
    assert vertex.stats()["by_status"]["503"] > 50


def test_an_outage_is_not_amplified(serve, vertex):
    vertex.script({"status": 503, "times": None})
    gateway = serve()
    assert post(gateway, input=["text"] * 2048).status_code == 503
    assert vertex.stats()["requests"] <= 32 * 5


def test_a_blip_does_not_lose_a_large_request(serve, vertex):
    vertex.script({"status": 503, "stall": 0.1, "times": 96})
    assert post(serve(), input=["text"] * 100).status_code == 200


def test_calls_in_flight_are_bounded_and_end_when_the_client_leaves(serve, vertex):
    vertex.script({"stall": 30, "times": None})
    gateway = serve(embedding_concurrency=3)
    with pytest.raises(httpx.ReadTimeout):
        gateway.http.post("/v1/embeddings", json={"model": CONTENT, "input": ["text"] * 50}, timeout=1)
    wait_until(lambda: vertex.stats()["disconnects"] == 3)
    assert vertex.stats()["requests"] == 3


def test_another_location_can_stand_in_but_never_another_model(serve, vertex):
    vertex.script({"location": "us", "status": 503, "times": None})
    assert len(vectors(post(serve(locations=["us", "eu"]), input=["one", "two"]))) == 2
    with pytest.raises(SetupError, match="only chat models"):
        serve(models={"docs": {"model": CONTENT, "fallbacks": [SINGLE]}})


def test_a_refusal_names_the_input(gateway, vertex):
    vertex.script({"contains": "two", "status": 400, "message": "No."})
    response = post(gateway, input=["one", "two"])
    assert response.status_code == 400
    assert response.json()["error"]["message"] == "Vertex AI refused the call for input[1]: No."


@each_model
def test_text_about_buckets_is_only_text(serve, model):
    texts = ["gs://bucket/file", "projects/p/locations/l/cachedContents/1"]
    assert len(vectors(post(serve(api_keys=["k" * 32]), model, texts, {"x-api-key": "k" * 32}))) == 2


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"predictions": []},
        {"predictions": [{"embeddings": {"values": [0.6, 0.8]}}] * 2},
        {"embedding": {"values": []}},
        {"embedding": {"values": [1.0]}},
        {"embedding": {"values": [0.6, "NaN"]}},
        {"embedding": {"values": [[0.6], 0.8]}},
        '{"embedding": {"values": [0.6, 0.8]',
        "<html>",
    ],
)
def test_a_bad_reply_is_never_a_success(gateway, vertex, body):
    vertex.script(raw(body, times=1))
    assert post(gateway, dimensions=2).headers["x-gateway-attempts"] == "2"


def test_missing_counts_are_estimated(gateway, vertex):
    vertex.script(raw({"embedding": {"values": [0, 0]}}))
    response = post(gateway, input="word" * 10, dimensions=2)
    assert (vectors(response), response.json()["usage"]["prompt_tokens"]) == ([[0, 0]], 11)


def test_token_arrays_reach_vertex_as_text(gateway, vertex):
    post(gateway, BATCHED, [15339, 1917])
    post(gateway, BATCHED, [[15339, 100257], "plain", [15339, 9468]])
    assert sent_texts(vertex) == ["hello world", "hello<|endoftext|>", "plain", "hello\ufffd"]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": None}, "input"),
        ({"input": ""}, "input"),
        ({"input": []}, "input"),
        ({"input": 7}, "input"),
        ({"input": ["a"] * 2049}, "input"),
        ({"input": [[1] * 500] * 2001}, "input"),
        ({"input": ["a", ""]}, "input[1]"),
        ({"input": ["a", {"text": "b"}]}, "input[1]"),
        *(({"input": [[1], [1, bad]]}, "input[1]") for bad in (-1, 100256, 199999, 1.5, True, "a", [1])),
        ({"dimensions": 0}, "dimensions"),
        ({"dimensions": True}, "dimensions"),
        ({"dimensions": 3073}, "dimensions"),
        ({"encoding_format": "int8"}, "encoding_format"),
        ({"task_type": "GUESSING"}, "task_type"),
        ({"model": GEMINI}, "model"),
    ],
)
def test_bad_requests_are_refused_by_name_and_cost_nothing(gateway, vertex, fields, param):
    response = post(gateway, **fields)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
    assert not vertex.requests()


@pytest.mark.parametrize("recording", recordings("embeddings"))
def test_recording(gateway, vertex, recording):
    asked, response = recording["request"]["body"], recording["response"]
    reply = json.loads(response["body"])
    if response["status"] != 200:
        vertex.script({"raw": response})
        refused = post(gateway)
        assert refused.status_code == response["status"]
        assert reply["error"]["message"] in refused.json()["error"]["message"]
        return

    fields = {}
    if "instances" in asked:
        texts = [instance["content"] for instance in asked["instances"]]
        fields["task_type"] = asked["instances"][0].get("task_type")
        fields["dimensions"] = asked.get("parameters", {}).get("outputDimensionality")
        results = [prediction["embeddings"] for prediction in reply["predictions"]]
        tokens = sum(result["statistics"]["token_count"] for result in results)
        vertex.script({"raw": response})
    elif "content" in asked:
        texts, results = [asked["content"]["parts"][0]["text"]], [reply["embedding"]]
        tokens = reply["usageMetadata"]["promptTokenCount"]
        vertex.script({"raw": response})
    else:  # The gateway never uses the Gemini API's batch verb, so each vector answers a call of its own.
        texts = [each["content"]["parts"][0]["text"] for each in asked["requests"]]
        fields["dimensions"], results, tokens = asked["requests"][0]["outputDimensionality"], reply["embeddings"], None
        vertex.script(*(raw({"embedding": r}, times=1) | {"contains": t} for t, r in zip(texts, results, strict=True)))

    replayed = post(gateway, recording["model"], texts, **fields)
    assert vectors(replayed) == [pytest.approx(result["values"], rel=1e-4) for result in results]
    if recording["host"] == "vertex":
        assert replayed.json()["usage"]["prompt_tokens"] == tokens
        sent = vertex.last()
        assert sent["path"].rpartition("/")[2] == recording["request"]["path"].rpartition("/")[2]
        assert all(sent["body"].get(name) == asked.get(name) for name in ("instances", "content"))


@each_model
def test_explain_shows_the_first_call_and_sends_none(gateway, vertex, model):
    body = {"model": model, "input": [[9906], "two"], "task_type": "CLUSTERING", "made_up": 1}
    shown = gateway.http.post("/v1/explain?api=embeddings", json=body).json()
    assert vertex.requests() == []
    assert list(shown["adjusted"]) == ["made_up"]
    assert list(shown["emulated"]) == (["input", "task_type"] if model == CONTENT else ["input"])
    assert shown["notes"] == ([] if model == BATCHED else ["This is the first of 2 calls."])
    assert len(vectors(post(gateway, **body))) == 2
    assert shown["body"] in [call["body"] for call in vertex.requests()]
    refused = gateway.http.post("/v1/explain?api=embeddings", json=body | {"input": ["a", "word " * 9000]})
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "input[1]")
