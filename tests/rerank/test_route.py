"""What a client sends to /v1/rerank, and what it gets back."""

import json

import pytest

from tests.rerank.support import DOCUMENTS, FAST, QUERY, RANKER, numbered, order, rerank, sent
from tests.spend.support import code, message
from tests.support.emulator import own_headers
from tests.support.servers import GEMINI

PARENT = "/v1/projects/test-project/locations/global"


def test_a_request_on_the_wire_and_its_reply(gateway, vertex):
    reply = rerank(gateway)
    call = vertex.last()
    assert call["path"] == f"{PARENT}/rankingConfigs/default_ranking_config:rank"
    assert own_headers(call) == {"x-goog-user-project": "test-project"}
    records = [{"id": str(index), "content": text} for index, text in enumerate(DOCUMENTS)]
    assert call["body"] == {"model": RANKER, "query": QUERY, "records": records, "ignoreRecordDetailsInResponse": True}
    assert reply.json() == {
        "id": reply.headers["x-request-id"],
        "model": RANKER,
        "results": [
            {"index": index, "relevance_score": score, "document": {"text": DOCUMENTS[index]}}
            for index, score in [(1, 1.0), (2, 0.6), (0, 0.0001)]
        ],
        "meta": {"billed_units": {"search_units": 1}},
        "usage": {"total_tokens": 0},
    }
    assert float(reply.headers["x-gateway-cost"]) == 0.001
    assert "x-gateway-adjusted" not in reply.headers


@pytest.mark.parametrize(
    ("path", "asked", "given"),
    [
        ("/v1/rerank", False, False),
        ("/rerank", None, True),
        ("/v2/rerank", None, False),
        ("/v1/v2/rerank", None, False),
        ("/v2/rerank", True, True),
    ],
)
def test_whether_the_documents_come_back(gateway, path, asked, given):
    assert ("document" in rerank(gateway, path=path, return_documents=asked).json()["results"][0]) is given


@pytest.mark.parametrize(("top_n", "indexes"), [(1, [1]), (99, [1, 2, 0]), (0, [1, 2, 0]), (None, [1, 2, 0])])
def test_top_n(gateway, top_n, indexes):
    assert order(rerank(gateway, top_n=top_n)) == indexes


@pytest.mark.parametrize("model", [None, ""])
def test_with_no_model_it_is_googles_default(gateway, vertex, model):
    assert rerank(gateway, model=model).json()["model"] == vertex.last()["model"] == "semantic-ranker-default@latest"


def test_every_document_comes_back_though_empty_and_repeated_ones_are_not_sent(gateway, vertex):
    reply = rerank(gateway, ["", "blue", " \n", {"text": "sky blue"}, "blue", {"text": ""}])
    assert sent(vertex) == ["blue", "sky blue"]
    assert order(reply) == [3, 1, 4, 0, 2, 5]
    assert [result["relevance_score"] for result in reply.json()["results"]] == [0.4, 0.2, 0.2, 0, 0, 0]


@pytest.mark.parametrize("documents", [[], ["", " "]])
def test_nothing_to_rank_costs_nothing(gateway, vertex, documents):
    reply = rerank(gateway, documents, top_n=len(documents))
    assert order(reply) == list(range(len(documents)))
    assert (reply.json()["meta"]["billed_units"]["search_units"], vertex.requests()) == (0, [])


def test_more_documents_than_one_call_takes(gateway, vertex):
    documents = numbered(2101)
    documents[2100], documents[5], documents[1500] = "the sky is blue", "sky blue", "the sky blue"
    reply = rerank(gateway, documents)
    assert order(reply)[:3] == [2100, 1500, 5]
    assert sorted(order(reply)) == list(range(2101))
    assert sorted(len(call["body"]["records"]) for call in vertex.requests()) == [101, 1000, 1000]
    billed = sum(call["usage"]["queries"] for call in vertex.requests())
    assert billed == reply.json()["meta"]["billed_units"]["search_units"] == 22
    assert float(reply.headers["x-gateway-cost"]) == pytest.approx(0.022)


def test_objects_are_ranked_by_their_fields_and_come_back_whole(gateway, vertex):
    documents = [{"title": "Bread", "year": 1990, "id": "a"}, {"title": "Blue sky", "tags": ["why"], "id": "b"}, "sea"]
    reply = rerank(gateway, documents, rank_fields=["title", "year", "tags"])
    assert sent(vertex) == ["title: Bread\nyear: 1990", 'title: Blue sky\ntags: ["why"]', "sea"]
    assert reply.json()["results"][0]["document"] == documents[1]


@pytest.mark.parametrize("long", ["word " * 1100, "1" * 1100, "天" * 1100, "天" * 1_000_000])
def test_a_document_that_is_longer_than_the_model_reads_is_reported(gateway, vertex, long):
    reply = rerank(gateway, ["word " * 500, long])
    assert reply.headers["x-gateway-adjusted"] == "documents"
    warning = f"documents: {RANKER} reads only the first 1,024 tokens, and these may be longer: 1"
    assert reply.json()["meta"]["warnings"] == [warning]
    assert sent(vertex)[1] == long.strip()[: 4096 if long[0] == "天" else None]
    assert {"text": long} in [result["document"] for result in reply.json()["results"]]


def test_an_older_model_reads_less(gateway):
    reply = rerank(gateway, ["word " * 500], model="semantic-ranker-default-003")
    assert "first 512 tokens" in reply.json()["meta"]["warnings"][0]


def test_what_google_cannot_do_is_reported(gateway, vertex):
    reply = rerank(gateway, query="why " * 2000, max_tokens_per_doc=5, max_chunks_per_doc=3, user="ann")
    assert reply.headers["x-gateway-adjusted"] == "max_chunks_per_doc, query, max_tokens_per_doc"
    assert sent(vertex) == [DOCUMENTS[0], DOCUMENTS[1][:20], DOCUMENTS[2]]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"query": None}, "query"),
        ({"query": " "}, "query"),
        ({"query": ["a"]}, "query"),
        ({"documents": None}, "documents"),
        ({"documents": "a"}, "documents"),
        ({"documents": [""] * 10_001}, "documents"),
        ({"documents": ["a", None]}, "documents[1]"),
        ({"documents": ["a", {"image": "https://example.com/a.png"}]}, "documents[1]"),
        ({"documents": [{"text": "a"}], "rank_fields": ["titel"]}, "documents[0]"),
        ({"top_n": -1}, "top_n"),
        ({"model": 3}, "model"),
        ({"model": GEMINI}, "model"),
        ({"labels": {"Team": "a"}}, "labels.Team"),
        ({"labels": {f"a{number}": "" for number in range(65)}}, "labels"),
        ({"safety_settings": [{"category": "HARM_CATEGORY_HARASSMENT"}]}, "safety_settings"),
        ({"guardrails": ["pii"]}, "guardrails"),
    ],
)
def test_a_bad_request_is_refused_by_name_before_any_call(gateway, vertex, fields, param):
    reply = rerank(gateway, **fields)
    assert (reply.status_code, reply.json()["error"]["param"], vertex.requests()) == (400, param, [])


def test_coheres_model_is_shown_an_alias(gateway):
    reply = rerank(gateway, model="rerank-v3.5")
    assert reply.status_code == 404
    assert f"models: {{rerank-v3.5: {RANKER}}}" in message(reply)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", {"messages": [{"role": "user", "content": "Hi"}]}),
        ("/v1/messages", {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 9}),
        ("/v1/messages/count_tokens", {"messages": [{"role": "user", "content": "Hi"}]}),
        ("/v1/responses", {"input": "Hi"}),
        ("/v1/completions", {"prompt": "Hi"}),
        ("/v1/embeddings", {"input": "Hi"}),
        ("/v1beta/interactions", {"input": "Hi"}),
        (f"/v1beta/models/{RANKER}:generateContent", {}),
        (f"{PARENT}/endpoints/openapi/chat/completions", {}),
    ],
)
def test_other_routes_send_a_ranker_here(gateway, vertex, path, body):
    reply = gateway.http.post(path, json={"model": RANKER, **body})
    assert (reply.status_code, vertex.requests()) == (400, [])
    assert "Call it at /v1/rerank." in reply.text


def test_it_is_listed_but_not_for_googles_clients(gateway):
    described = gateway.http.get(f"/v1/models/{FAST}").json()
    assert (described["kind"], described["owned_by"], described["locations"]) == ("rerank", "google", ["global"])
    assert described in gateway.http.get("/v1/models").json()["data"]
    assert "ranker" not in gateway.http.get("/v1beta/models").text


def replying(*records, **rule):
    return {"raw": {"body": json.dumps({"records": records})}, **rule}


def test_googles_order_settles_ties_and_a_missing_score_is_zero(gateway, vertex):
    vertex.script(replying({"id": "2", "score": 0.5}, {"id": "0", "score": 0.5}, {"id": "1"}))
    reply = rerank(gateway)
    assert (order(reply), reply.json()["results"][2]["relevance_score"]) == ([2, 0, 1], 0)


@pytest.mark.parametrize(("ids", "score"), [("", 1), ("0", 1), ("00", 1), ("02", 1), ("01", "x"), ("01", None)])
def test_a_reply_that_does_not_score_each_document_is_no_success(gateway, vertex, ids, score):
    records = [{"id": each, "score": score} if score else {"id": each} for each in ids]
    vertex.script(replying(*records, times=None))
    reply = rerank(gateway, ["a", "b"])
    assert (reply.status_code, code(reply)) == (502, "bad_upstream_reply")


def test_explain_shows_the_call_and_sends_none(gateway, vertex):
    path, documents = "/v1/explain?api=rerank", ["", "a", "a", "word " * 2000, *numbered(1000)]
    shown = rerank(gateway, documents, path=path, top_n=2).json()
    assert vertex.requests() == []
    assert (list(shown["adjusted"]), list(shown["emulated"])) == (["documents"], ["documents", "top_n"])
    assert shown["notes"] == ["This is the first of 2 calls, whose scores are merged."]
    rerank(gateway, documents)
    assert shown["body"] in [call["body"] for call in vertex.requests()]
    assert "without a call" in message(rerank(gateway, [], path=path))
