import json
import re
from pathlib import Path

import httpx
import pytest

from adapters.audio.speech import SpeechRequest
from adapters.audio.transcription import TranscriptionRequest
from adapters.core import validate
from adapters.images.shapes import EditRequest
from adapters.rerank.request import RerankRequest
from gateway.apis.batches.shapes import BatchRequest
from gateway.apis.files.shapes import UploadFields
from gateway.apis.requests.shapes import RequestRecord
from gateway.telemetry.adjusted import NAMES, PARAMETERS
from gateway.telemetry.log import ATOMIC_BYTES
from tests.history.support import listed, record_of
from tests.operations.watching import log_lines
from tests.support.fronts import FRONTS, post, question
from tests.support.servers import CLAUDE, GEMINI, OPEN, UPSTREAMS, wait_until
from tests.support.tasks import QUICK, VIDEO, create, finished

PARENT = "/v1/projects/test-project/locations/global"
TRACE = "0af7651916cd43dd8448eb211c80319c"
TOOL = {"name": "look", "parameters": {"type": "object"}}


def outcomes(record):
    return [(each["location"], each["status"], each.get("error")) for each in record["attempt_details"]]


def native(gateway, model, stream, say="Hi", *, tools=False, most=4000):
    said = [{"role": "user", "content": say}]
    if model == GEMINI:
        path = f"publishers/google/models/{model}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}"
        body = {"contents": [{"role": "user", "parts": [{"text": say}]}], "generationConfig": {"maxOutputTokens": most}}
        offered = {"functionDeclarations": [{"name": "look"}]}
    elif model == CLAUDE:
        path = f"publishers/anthropic/models/{model}:{'streamRawPredict' if stream else 'rawPredict'}"
        body = {"anthropic_version": "vertex-2023-10-16", "messages": said, "max_tokens": most, "stream": stream}
        offered = {"name": "look", "input_schema": {"type": "object"}}
    else:
        path = "endpoints/openapi/chat/completions"
        body = {"model": f"openai/{model}", "messages": said, "max_tokens": most, "stream": stream}
        offered = {"type": "function", "function": TOOL}
    return gateway.http.post(f"{PARENT}/{path}", json=body | ({"tools": [offered]} if tools else {}))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", UPSTREAMS)
def test_every_front_records_its_attempts_and_its_ending(gateway, vertex, model, stream):
    for front in FRONTS:
        vertex.script({"status": 503, "stall": 0.02})
        reply = post(gateway, front, model, stream=stream)
        record = record_of(gateway, reply)
        assert validate(RequestRecord, record) == record and record.keys() <= RequestRecord.__annotations__.keys()
        assert (record["operation"], record["status"], record["finish_reason"]) == (front, 200, "stop")
        failed, served = record["attempt_details"]
        assert (failed["status"], served["status"], "error" in failed, "error" in served) == (503, 200, True, False)
        assert served["model"] == reply.headers["x-gateway-model"] and failed["duration_ms"] >= 19
        assert served["vertex_finish_reason"] in ("STOP", "end_turn", "stop")
        assert record["vertex_response_id"] and record["output_tokens"] and record["stream"] is stream
        assert "resp_" not in json.dumps(record)
        if not stream:
            assert record["cost_usd"] == pytest.approx(float(reply.headers["x-gateway-cost"]), abs=1e-8)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", [GEMINI, CLAUDE, OPEN])
def test_native_and_translated_routes_name_endings_alike(gateway, model, stream):
    for reason, options in {"stop": {}, "tool_calls": {"tools": True}, "length": {"most": 300}}.items():
        say = "[words=2000]" if reason == "length" else "Hi"
        reply = native(gateway, model, stream, say, **options)
        record = record_of(gateway, reply)
        assert record["finish_reason"] == reason
        assert re.search(r'"(?:id|responseId)": ?"' + re.escape(record["vertex_response_id"]), reply.text)
        tools = [{"type": "function", "function": TOOL}] if reason == "tool_calls" else None
        reply = gateway.chat(model, say, stream=stream, tools=tools, max_tokens=options.get("most"))
        assert record_of(gateway, reply)["finish_reason"] == reason


def test_a_blocked_prompt_has_its_reason(gateway, vertex):
    blocked = {"promptFeedback": {"blockReason": "SAFETY"}, "responseId": "abc-123"}
    vertex.script({"raw": {"body": json.dumps(blocked)}, "times": 2})
    for reply in (gateway.chat(), native(gateway, GEMINI, stream=False)):
        record = record_of(gateway, reply)
        assert (record["finish_reason"], record["vertex_response_id"]) == ("content_filter", "abc-123")
        assert record["attempt_details"][0]["vertex_finish_reason"] == "SAFETY"


def test_a_continuation_is_an_attempt_with_its_own_id(gateway, vertex):
    def part(name, **ending):
        candidate = {"content": {"role": "model", "parts": [{"text": "Words"}]}, **ending}
        return {"raw": {"body": json.dumps({"candidates": [candidate], "responseId": name})}}

    vertex.script(part("one", finishReason="CONTINUATION", continuationToken="t"), part("two", finishReason="STOP"))
    record = record_of(gateway, gateway.chat())
    first, second = record["attempt_details"]
    assert (first["vertex_finish_reason"], first["vertex_response_id"], first["status"]) == ("CONTINUATION", "one", 200)
    assert (second["vertex_finish_reason"], record["vertex_response_id"]) == ("STOP", "two")
    assert record["finish_reason"] == "stop"


def test_a_stop_that_the_gateway_finds_is_no_cancellation(gateway, vertex):
    vertex.script({"reply": {"text": "one two END " + "more " * 400}, "event_delay": 0.01})
    record = record_of(gateway, gateway.chat(stream=True, stop=[*"ABCFGH", "END"]))
    assert (record["finish_reason"], outcomes(record)) == ("stop", [("global", 200, None)])


def test_a_wait_is_its_attempts(serve, vertex):
    served = serve(retries={"backoff_seconds": 0.4})
    vertex.script({"status": 503})
    assert record_of(served, served.chat())["attempt_details"][1]["wait_ms"] >= 190


def test_a_hedge_and_the_call_that_it_beat(serve, vertex):
    served = serve(locations=["global", "eu"], models={GEMINI: {"hedge": True}})
    for _ in range(10):
        served.chat()
    vertex.script({"location": "global", "stall": 60})
    record = record_of(served, served.chat())
    assert outcomes(record) == [("global", 499, "cancelled"), ("eu", 200, None)]
    assert [each.get("hedge") for each in record["attempt_details"]] == [None, True]
    assert (record["location"], record["finish_reason"]) == ("eu", "stop")


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_is_found_by_its_own_id(gateway, vertex, stream):
    vertex.script({"stall": 60, "stall_after": 2 if stream else None})
    own = {"x-client-request-id": f"left-{stream}"}
    body = question("chat", GEMINI, "[words=200]", stream=stream)
    with pytest.raises(httpx.ReadTimeout):
        gateway.http.post("/v1/chat/completions", json=body, headers=own, timeout=0.4)
    (record,) = wait_until(lambda: listed(gateway, client_request_id=f"left-{stream}"))
    assert (record["status"], record["error"], record.get("finish_reason")) == (499, "client_disconnected", None)
    assert outcomes(record) == [("global", 499, "cancelled")]


def test_a_stream_that_breaks_has_no_finish_reason(gateway, vertex):
    vertex.script({"error_after": 2, "status": 500})
    record = record_of(gateway, gateway.chat(say="[words=200]", stream=True))
    assert record["status"] == record["attempt_details"][0]["status"] >= 500
    assert "finish_reason" not in record and record["vertex_response_id"]


def test_interactions_and_tasks(serve):
    served = serve(tasks=QUICK)
    for stream in (False, True):
        reply = create(served, "Hi", model=GEMINI, stream=stream)
        record = record_of(served, reply)
        assert (record["finish_reason"], outcomes(record)) == ("stop", [("global", 200, None)])
        assert record["vertex_response_id"] in reply.text
    reply = create(served, background=True)
    created = record_of(served, reply)
    assert (outcomes(created), created["task_id"]) == ([("global", 200, None)], reply.json()["id"])
    task = finished(served, reply.json()["id"])
    record = wait_until(lambda: (found := served.http.get(f"/v1/requests/{task['id']}")).is_success and found.json())
    assert (record["operation"], record["model"], record["cost_usd"] > 0) == ("task", VIDEO, True)


def test_the_log_has_the_same_fields_and_neither_quotes_a_request(spawn, vertex):
    served, private = spawn(), "private_words"
    headers = {"x-request-id": "mine-1", "traceparent": f"00-{TRACE}-b7ad6b7169203331-01"}
    odd = {private: 1, "store": True, "user": private, "extra_body": {"google": {private: 1}}}
    replies = [served.chat(say=private, headers=headers, **odd)]
    stored = post(served, "responses", GEMINI).json()["id"]
    replies.append(served.http.get(f"/v1/responses/{stored}", headers={"x-client-request-id": f"after-{stored}"}))
    replies.append(post(served, "messages", CLAUDE, **{private: 1}))
    worded = {"candidates": [{"finishReason": f"{private} was said"}], "responseId": {"quote": private}}
    vertex.script({"status": 400, "message": f"Cannot take {private}"}, {"raw": {"body": json.dumps(worded)}})
    replies += [served.chat(), served.chat()]
    vertex.script({"status": 503, "contains": "text 57"})
    texts = [f"text {number}" for number in range(70)]
    replies.append(served.http.post("/v1/embeddings", json={"model": "gemini-embedding-2", "input": texts}))

    records = [record_of(served, reply) for reply in replies]
    lines = {line["request_id"]: line for line in log_lines(served, 2 * len(replies) + 1)}
    for record in records[:-1]:
        assert record == lines[record["id"]] | {"id": record["id"], "object": "request"}
    assert (records[0]["client_request_id"], records[0]["trace_id"]) == ("mine-1", TRACE)
    assert {"store", "other", "google"} <= set(records[0]["adjusted"]) and records[2]["adjusted"] == ["other"]
    everything = json.dumps(listed(served)) + served.output.read_text()
    assert private not in everything and stored not in everything

    many, line = records[-1], lines[records[-1]["id"]]
    assert (many["attempts"], len(many["attempt_details"]), len(line["attempt_details"])) == (71, 50, 5)
    assert all(503 in [each["status"] for each in kept["attempt_details"]] for kept in (many, line))
    assert len(json.dumps(line)) < ATOMIC_BYTES


def test_each_adjustment_that_the_source_names_can_be_recorded():
    root = Path(__file__).parents[2]
    source = "".join(file.read_text() for package in ("adapters", "gateway") for file in (root / package).rglob("*.py"))
    named = set(re.findall(r'(?:adjustments\[|adjustments\.setdefault\(|\.adjust\()"([^"]+)"', source))
    assert len(named) > 20 and named - NAMES == set()


@pytest.mark.parametrize(
    "shape", [EditRequest, SpeechRequest, TranscriptionRequest, RerankRequest, UploadFields, BatchRequest]
)
def test_each_parameter_of_these_apis_can_be_named_in_a_record(shape):
    assert shape.__annotations__.keys() - PARAMETERS == set()


def test_a_record_names_what_was_adjusted_for_an_image(gateway):
    body = {"prompt": "A lighthouse", "size": "1000x700", "moderation": "low", "output_compression": 50}
    reply = gateway.http.post("/v1/images/generations", json=body)
    assert sorted(record_of(gateway, reply)["adjusted"]) == ["moderation", "output_compression", "size"]
