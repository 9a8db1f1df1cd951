"""From upload to results with OpenAI's SDK."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from openai.types import Completion, CreateEmbeddingResponse, ImagesResponse
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from tests.support.batches import CHAT, as_file, client_for, line, lines
from tests.support.servers import CLAUDE, GEMINI, GEMINI_VIA_OPENAPI, UPSTREAMS
from tests.support.tasks import named_keys

TIER, TYPE = "x-vertex-ai-llm-shared-request-type", "x-vertex-ai-llm-request-type"


@pytest.mark.parametrize("model", UPSTREAMS)
def test_a_batch_runs_on_each_upstream_at_the_price_that_it_states(client, gateway, vertex, model):
    has_flex = model in (GEMINI, GEMINI_VIA_OPENAPI)
    made = client.start(lines(3, model=model), metadata={"job": "nightly"})
    assert (made.status, made.service_tier) == ("in_progress", "flex" if has_flex else "default")
    assert (
        (made.notice is None) if has_flex else made.notice.startswith("This batch runs at full price: Vertex AI has no")
    )

    output, errors = client.results(made)
    assert not errors
    for number in range(3):
        reply = ChatCompletion.model_validate(output[f"id-{number}"]["response"]["body"])
        assert f"<{number}>" in reply.choices[0].message.content
    assert {(each["headers"].get(TIER), each["headers"][TYPE]) for each in vertex.requests()} == {
        ("flex" if has_flex else None, "shared")
    }
    ended, billed = client.ended(made), [each["usage"] for each in vertex.requests()]
    assert (ended.status, ended.service_tier, ended.metadata) == ("completed", made.service_tier, {"job": "nightly"})
    assert ended.usage.total_tokens == sum(each["input"] + each["output"] for each in billed)
    online = sum(float(gateway.chat(model, f"Hello <{number}>").headers["x-gateway-cost"]) for number in range(3))
    assert ended.cost == pytest.approx(online / 2 if has_flex else online, rel=0.001)


@pytest.mark.parametrize(
    ("endpoint", "body", "shape"),
    [
        ("/v1/responses", {"model": GEMINI, "input": "Hi"}, Response),
        ("/v1/completions", {"model": CLAUDE, "prompt": "Hi"}, Completion),
        ("/v1/embeddings", {"model": "gemini-embedding-2", "input": ["a", "b"]}, CreateEmbeddingResponse),
        (
            "/v1/images/generations",
            {"model": "gemini-3.1-flash-image", "prompt": "A cat", "stream": True},
            ImagesResponse,
        ),
    ],
)
def test_each_endpoint_gives_the_reply_that_it_gives_online(client, endpoint, body, shape):
    output, _ = client.results(client.start([{"custom_id": "a", "url": endpoint, "body": body}], endpoint))
    assert output["a"]["response"]["status_code"] == 200
    shape.model_validate(output["a"]["response"]["body"])


def test_a_line_can_edit_an_uploaded_image(client):
    drawn = client.sdk.images.generate(model="gemini-3.1-flash-image", prompt="A cat").data[0].b64_json
    picture = client.sdk.files.create(file=("cat.png", base64.b64decode(drawn)), purpose="vision")
    body = {"model": "gemini-3.1-flash-image", "prompt": "Make it blue", "images": [{"file_id": picture.id}]}
    output, _ = client.results(client.start([{"custom_id": "a", "body": body}], "/v1/images/edits"))
    assert output["a"]["response"]["body"]["data"][0]["b64_json"]


def test_a_refused_line_goes_to_the_error_file_and_the_rest_go_on(client, vertex):
    vertex.script({"contains": "<1>", "status": 400, "message": "No."})
    output, errors = client.results(client.start([*lines(3), line("shapeless", messages="none")]))
    assert set(output) == {"id-0", "id-2"}
    assert {name: each["response"]["status_code"] for name, each in errors.items()} == {"id-1": 400, "shapeless": 400}
    assert errors["id-1"]["response"]["body"]["error"]["message"] == "No."


def test_a_file_as_people_save_it_reads_like_a_clean_one(client):
    first, second, third = (json.dumps(each).encode() for each in lines(3))
    loose = second.replace(b'"POST"', b'"post"').replace(b'"/v1/chat', b'"/chat')
    output, errors = client.results(
        client.start(b"\xef\xbb\xbf%b\r\n\r\n  \r\n %b \n\xef\xbb\xbf%b" % (first, loose, third))
    )
    assert (set(output), errors) == ({"id-0", "id-1", "id-2"}, {})


def test_text_that_breaks_lines_stays_on_its_line(client, vertex):
    odd = "a\u2028b\x85c\nd"
    vertex.script({"reply": {"text": odd}})
    output, _ = client.results(client.start([line(odd, stream=True)]))
    assert output[odd]["response"]["body"]["choices"][0]["message"]["content"] == odd


def test_every_broken_line_is_named_and_nothing_is_sent(client, vertex):
    broken = [
        line("a"),
        line("a"),
        {"body": {}},
        line("b") | {"url": "/v1/embeddings"},
        line("c", model="gpt-4o"),
        line("d", model="gemini-embedding-2"),
        {"custom_id": "e"},
        line("f") | {"vertex_location": "eu"},
    ]
    made = client.start(b"\n" + as_file(broken) + b'{"custom_id": "cut')
    assert made.status == "failed"
    assert [(each.line, each.code) for each in made.errors.data] == [
        (3, "duplicate_custom_id"),
        (4, "invalid_custom_id"),
        (5, "invalid_url"),
        (6, "model_not_found"),
        (7, "unsupported_model"),
        (8, "missing_required_parameter"),
        (9, "unsupported_parameter"),
        (10, "invalid_json"),
    ]
    assert "line 2" in made.errors.data[0].message
    assert made.errors.data[-1].message.endswith(", at column 19.")
    assert client.sdk.batches.retrieve(made.id) == made
    assert vertex.stats()["requests"] == 0


@pytest.mark.parametrize(
    ("content", "code"),
    [(b"\r\n \n", "empty_file"), (as_file(lines(2)).decode().encode("utf-16"), "invalid_encoding")],
)
def test_a_file_that_cannot_be_read_says_why(client, content, code):
    assert [each.code for each in client.start(content).errors.data] == [code]


@pytest.mark.parametrize(
    ("change", "status", "param"),
    [
        ({"endpoint": "/v1/moderations"}, 400, "endpoint"),
        ({"completion_window": "8d"}, 400, "completion_window"),
        ({"input_file_id": "file-nothing"}, 404, "input_file_id"),
        ({"metadata": {"a": "b" * 513}}, 400, "metadata.a"),
        ({"vertex_location": "eu"}, 400, "vertex_location"),
    ],
)
def test_a_mistaken_create_is_refused_by_name(client, gateway, change, status, param):
    reply = gateway.http.post("/v1/batches", json={"input_file_id": client.upload(lines(1)), "endpoint": CHAT} | change)
    assert (reply.status_code, reply.json()["error"]["param"]) == (status, param)


def test_limits_on_lines_are_stated(serve):
    client = client_for(serve(batches={"max_lines": 2}, limits={"body_mb": 0.01}))
    assert [(each.line, each.code) for each in client.start(lines(5)).errors.data] == [(3, "too_many_tasks")]
    (error,) = client.start([line("a"), line("b", "x" * 11_000)]).errors.data
    assert (error.line, error.code) == (2, "request_too_large")


def test_the_file_may_be_deleted_once_the_batch_is_made(client, vertex):
    vertex.script({"status": 503, "times": 10})
    made = client.start(lines(2), output_expires_after={"anchor": "created_at", "seconds": 3600})
    client.sdk.files.delete(made.input_file_id)
    output, _ = client.results(made)
    saved = client.sdk.files.retrieve(client.ended(made).output_file_id)
    assert (len(output), saved.purpose) == (2, "batch_output")
    assert saved.expires_at - saved.created_at == pytest.approx(3600, abs=1)


def test_a_retry_of_create_gets_the_same_batch(client, gateway):
    body = {"input_file_id": client.upload(lines(1, "Once")), "endpoint": CHAT}

    def create(headers, **change):
        return gateway.http.post("/v1/batches", json=body | change, headers=headers).json()

    with ThreadPoolExecutor(8) as pool:
        assert len({each["id"] for each in pool.map(create, [{"idempotency-key": "k"}] * 8)}) == 1
    other = create({"idempotency-key": "k"}, input_file_id=client.upload(lines(2)))
    assert other["error"]["code"] == "idempotency_key_reused"
    first, second = create({"x-stainless-retry-count": "0"}), create({"x-stainless-retry-count": "0"})
    assert first["id"] != second["id"] == create({"x-stainless-retry-count": "1"})["id"]
    assert create({"x-stainless-retry-count": "1"}, metadata={"sample": "2"})["id"] != second["id"]
    for each in client.sdk.batches.list():
        client.ended(each)


def test_batches_are_listed_from_the_newest_and_only_to_their_caller(serve):
    gateway = serve(keys=named_keys(ann={}, bob={}))
    ann, bob = client_for(gateway, "ann"), client_for(gateway, "bob")
    made = [ann.start(lines(1)) for _ in range(3)]
    assert [each.id for each in ann.sdk.batches.list(limit=2)] == [each.id for each in reversed(made)]
    assert list(bob.sdk.batches.list()) == []
    ended = ann.ended(made[0])
    for reach in (
        lambda: bob.sdk.batches.retrieve(ended.id),
        lambda: bob.sdk.batches.cancel(ended.id),
        lambda: bob.sdk.files.content(ended.output_file_id),
        lambda: bob.sdk.batches.create(input_file_id=ended.input_file_id, endpoint=CHAT, completion_window="24h"),
    ):
        with pytest.raises(openai.NotFoundError):
            reach()
    with pytest.raises(openai.ConflictError):
        ann.sdk.batches.cancel(ended.id)


def test_no_prompt_or_result_is_stored_in_the_clear(serve, vertex):
    gateway = serve()
    client = client_for(gateway)
    vertex.script({"contains": "<1>", "status": 503, "times": None})
    client.when(client.start(lines(2, "swordfish")), lambda now: now.request_counts.completed)
    stored = [each.read_bytes() for each in Path(gateway.file.parent).rglob("*") if each.is_file()]
    assert any(b"batch-spool" in each for each in stored)
    assert not any(b"swordfish" in each for each in stored)


def test_a_batch_waits_for_flex_rather_than_pay_more(serve, vertex):
    places = [{"location": "us"}, {"location": "global", "priority": 1}]
    alias = {"model": GEMINI, "targets": places, "fallbacks": [CLAUDE], "priority_after_seconds": 0}
    client = client_for(serve(models={"fast": alias}))
    vertex.script({"status": 429, "times": 4}, {"status": 503, "times": 8})
    output, _ = client.results(client.start(lines(2, model="fast", service_tier="priority")))
    assert len(output) == 2
    assert {(each["model"], each["location"], each["headers"][TIER]) for each in vertex.requests()} == {
        (GEMINI, "global", "flex")
    }


def test_a_batch_kept_to_a_region_says_that_it_has_no_flex(serve, vertex):
    client = client_for(serve(locations=["eu"]))
    made = client.start(lines(1))
    assert made.notice.startswith("This batch runs at full price: Vertex AI has the flex tier only in global")
    client.ended(made)
    assert vertex.last()["location"] == "eu"


def test_a_line_can_keep_itself_to_a_region(client, vertex):
    made = client.start(lines(1, vertex_location="eu"))
    assert (client.ended(made).request_counts.completed, made.service_tier) == (1, "default")
    assert vertex.last()["location"] == "eu"


def test_a_mixed_batch_counts_its_lines_at_full_price(client):
    made = client.start([*lines(2), line("other", model=CLAUDE)])
    assert (made.service_tier, made.model) == ("mixed", None)
    assert client.ended(made).notice.startswith("1 of its 3 requests run at full price")


def test_a_model_that_turns_out_to_have_no_flex_is_served_and_says_so(serve):
    client = client_for(serve(profiles={"gemini-4-carbon": {"flex": True}}))
    ended = client.ended(client.start(lines(2, model="gemini-4-carbon")))
    assert (ended.request_counts.completed, ended.service_tier) == (2, "default")
    assert "did not serve them on the flex tier" in ended.notice
