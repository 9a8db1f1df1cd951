"""Message batches with Anthropic's SDK."""

import anthropic
import httpx
import pytest

from tests.support.servers import CLAUDE, GEMINI, UPSTREAMS, wait_until


def asking(custom_id, model=CLAUDE, say="Hello"):
    params = {"model": model, "max_tokens": 2000, "messages": [{"role": "user", "content": say}]}
    return {"custom_id": custom_id, "params": params}


@pytest.fixture
def batches(gateway):
    sdk = anthropic.Anthropic(base_url=gateway.url, api_key="unused", max_retries=0, _strict_response_validation=True)
    return sdk.messages.batches


def results(batches, batch):
    wait_until(lambda: batches.retrieve(batch.id).processing_status == "ended")
    return {each.custom_id: each.result for each in batches.results(batch.id)}


def test_a_batch_runs_on_each_upstream(batches, vertex):
    vertex.script({"contains": "Refuse", "status": 400, "message": "No."})
    requests = [asking(f"id-{number}", model, f"Hello <{number}>") for number, model in enumerate(UPSTREAMS)]
    made = batches.create(requests=[*requests, asking("refused", say="Refuse")])
    assert (made.processing_status, made.request_counts.processing, made.results_url) == ("in_progress", 5, None)
    found = results(batches, made)
    for number in range(len(UPSTREAMS)):
        assert f"<{number}>" in found[f"id-{number}"].message.content[-1].text
    assert (found["refused"].type, found["refused"].error.error.message) == ("errored", "No.")
    counts = batches.retrieve(made.id).request_counts
    assert (counts.processing, counts.succeeded, counts.errored) == (0, 4, 1)


def test_the_betas_of_the_create_reach_claude(batches, vertex):
    beta = "context-management-2025-06-27"
    results(batches, batches.create(requests=[asking("a")], extra_headers={"anthropic-beta": beta}))
    assert beta in str(vertex.last())


def test_a_cancelled_batch_can_be_deleted_with_its_results(batches, gateway, vertex):
    vertex.script({"contains": "Never", "status": 503, "times": None})
    made = batches.create(requests=[asking("done"), asking("not", say="Never")])
    wait_until(lambda: batches.retrieve(made.id).request_counts.succeeded)
    with pytest.raises(anthropic.BadRequestError, match="has not ended"):
        batches.delete(made.id)
    assert batches.cancel(made.id).processing_status == "canceling"
    assert {name: each.type for name, each in results(batches, made).items()} == {
        "done": "succeeded",
        "not": "canceled",
    }
    assert batches.retrieve(made.id).request_counts.canceled == 1
    assert batches.delete(made.id).type == "message_batch_deleted"
    with pytest.raises(anthropic.NotFoundError):
        batches.retrieve(made.id)
    assert made.id not in gateway.http.get("/v1/files").text


def test_the_list_pages_both_ways(batches):
    ids = [batches.create(requests=[asking("a", GEMINI)]).id for _ in range(4)]
    assert [each.id for each in batches.list(limit=1)][:4] == ids[::-1]
    newer = batches.list(before_id=ids[0], limit=2)
    assert ([each.id for each in newer.data], newer.has_more) == ([ids[2], ids[1]], True)
    wait_until(lambda: all(each.ended_at for each in batches.list()))


def test_curl_gets_a_whole_address_for_the_results(batches, gateway):
    results(batches, made := batches.create(requests=[asking("a")]))
    url = gateway.http.get(f"/v1/messages/batches/{made.id}").json()["results_url"]
    assert httpx.get(url).json()["custom_id"] == "a"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"requests": [asking("a"), asking("a")]}, "requests.1: Its custom_id is the same as that of requests.0."),
        ({"requests": [{"custom_id": "a"}]}, "requests.0: Each request needs a 'params'"),
        ({"requests": []}, "requests: There is no request"),
        ({"requests": [asking("a"), 3]}, "with an object for each request"),
        ({"requests": [asking("a")], "inference_geo": "us"}, "Put it in the 'params' of each request"),
        ({"other": [asking("a")]}, "with an object for each request"),
    ],
)
def test_a_mistaken_create_is_refused_and_leaves_nothing(gateway, vertex, body, words):
    reply = gateway.http.post("/v1/messages/batches", json=body)
    assert (reply.status_code, reply.json()["type"]) == (400, "error")
    assert words in reply.json()["error"]["message"]
    assert "requests.jsonl" not in gateway.http.get("/v1/files").text
    assert vertex.stats()["requests"] == 0
