"""Ranking under keys, budgets, shortages and limits on locations."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from adapters.core import Usage
from gateway.billing.pricing import PriceBook
from gateway.doctor.examination import examine
from gateway.routing.router import Router
from gateway.settings import Settings, SetupError, Source
from gateway.settings.limits import Limits
from gateway.vertex import Outbound
from gateway.vertex.client import VertexClient
from tests.rerank.support import FAST, RANKER, numbered, order, rerank
from tests.spend.support import budget, code, grouped, key, keys, message
from tests.support.servers import GEMINI, settings_file, wait_until


def router(**settings):
    return Router(Settings.model_validate(settings), "p")


def test_keys_labels_and_the_record(serve, vertex):
    callers = keys(ann={"models": ["*-fast-*"], "labels": {"team": "a"}}, bob={"requests_per_minute": 1})
    gateway = serve(keys=callers, labels={"via": "gateway"})
    assert rerank(gateway).status_code == 401
    assert [code(rerank(gateway, each, key("ann"))) for each in (["a"], [])] == ["model_not_allowed"] * 2
    assert [rerank(gateway, [], key("bob")).status_code for _ in range(2)] == [200, 429]

    # These are text, which Google does not follow, so the identity guard has nothing to refuse.
    documents = ["gs://secret/file", "projects/other/secrets/a", "word " * 2000]
    reply = rerank(gateway, documents, key("ann"), model=FAST, query="gs://b/c", labels={"team": "b", "job": "x"})
    assert vertex.last()["body"]["userLabels"] == {"team": "a", "job": "x", "via": "gateway"}
    assert len(order(rerank(gateway, headers=key("boss"), model=None))) == 3

    path = f"/v1/requests/{reply.headers['x-request-id']}"
    wait_until(lambda: gateway.http.get(path, headers=key("boss")).is_success)
    record = gateway.http.get(path, headers=key("boss")).json()
    assert (record["operation"], record["served_model"], record["cost_usd"]) == ("rerank", FAST, 0.001)
    assert (record["adjusted"], record["estimated"]) == (["documents"], False)
    assert grouped(gateway, "caller,model", "cost")["ann", FAST] == 0.001
    assert f'gen_ai_response_model="{FAST}"' in gateway.http.get("/metrics", headers=key("boss")).text


def test_a_request_must_fit_the_budget_whole(serve, vertex):
    gateway = serve(keys=keys(ann={"daily_budget_usd": 0.0145}))
    too_dear = rerank(gateway, numbered(1401), key("ann"))
    assert (code(too_dear), vertex.requests()) == ("insufficient_quota", [])
    assert "would cost about $0.015" in message(too_dear)
    assert len(order(rerank(gateway, numbered(1100), key("ann")))) == 1100
    assert code(rerank(gateway, numbered(301), key("ann"))) == "insufficient_quota"
    with ThreadPoolExecutor(8) as pool:
        statuses = [*pool.map(lambda _: rerank(gateway, headers=key("ann")).status_code, range(8))]
    assert sorted(statuses) == [200] * 3 + [429] * 5
    assert budget(gateway) == (0.014, 0)


def test_requests_that_compete_for_a_budget_are_each_served_whole_or_not_at_all(serve, vertex):
    gateway = serve(keys=keys(ann={"daily_budget_usd": 0.075}))
    vertex.script({"status": 429, "times": 2}, {"stall": 0.2, "times": None})
    with ThreadPoolExecutor(8) as pool:
        replies = [*pool.map(lambda count: rerank(gateway, numbered(count), key("ann")), [5001, 1001] * 4)]
    served = [reply for reply in replies if reply.is_success]
    assert {code(reply) for reply in replies if reply not in served} == {"insufficient_quota"}
    units = sum(reply.json()["meta"]["billed_units"]["search_units"] for reply in served)
    assert units == sum(call["usage"]["queries"] for call in vertex.requests() if "usage" in call) > 0
    assert budget(gateway) == (pytest.approx(units / 1000), 0)


@pytest.mark.parametrize(("dollars", "status", "spent"), [(0.0305, 200, 0.03), (0.0205, 429, 0.02)])
def test_a_call_that_is_paid_for_twice_needs_more_of_the_budget(serve, vertex, dollars, status, spent):
    gateway = serve(keys=keys(ann={"daily_budget_usd": dollars}))
    vertex.script({"raw": {"body": "{}"}})
    reply = rerank(gateway, numbered(2000), key("ann"))
    assert reply.status_code == status
    assert reply.is_success or code(reply) == "insufficient_quota"
    assert budget(gateway) == (spent, 0)


def test_a_request_of_several_calls_that_its_client_leaves_holds_nothing(serve, vertex):
    gateway = serve(keys=keys(ann={"daily_budget_usd": 1}))
    vertex.script({"stall": 30, "times": None})
    with pytest.raises(httpx.ReadTimeout):
        gateway.http.post("/v1/rerank", json={"query": "a", "documents": numbered(5000)}, headers=key("ann"), timeout=1)
    wait_until(lambda: budget(gateway) == (0.04, 0))


def test_small_calls_are_each_rounded_up_in_the_price_of_a_request(serve, vertex):
    gateway = serve(keys=keys(ann={"daily_budget_usd": 0.0035}), profiles={RANKER: {"rerank_batch": 150}})
    assert (code(rerank(gateway, numbered(300), key("ann"))), vertex.requests()) == ("insufficient_quota", [])


def test_a_call_that_its_client_leaves_is_paid_for(serve, vertex):
    gateway = serve(keys=keys(ann={"daily_budget_usd": 1}))
    vertex.script({"stall": 30})
    body = {"query": "a", "documents": numbered(101)}
    with pytest.raises(httpx.ReadTimeout):
        gateway.http.post("/v1/rerank", json=body, headers=key("ann"), timeout=0.5)
    wait_until(lambda: budget(gateway) == (0.002, 0))


def test_a_shortage_is_waited_out_and_a_refusal_is_free(gateway, vertex):
    vertex.script({"status": 429, "times": 2}, {"status": 503})
    reply = rerank(gateway)
    assert (order(reply), reply.headers["x-gateway-attempts"]) == ([1, 2, 0], "4")
    assert float(reply.headers["x-gateway-cost"]) == 0.001


def test_a_burst_is_paced_to_what_google_accepts(serve, vertex):
    gateway = serve()
    vertex.capacity({"model": RANKER, "requests_per_second": 30, "burst_seconds": 0.2})
    with ThreadPoolExecutor(30) as pool:
        assert [*pool.map(lambda _: order(rerank(gateway)), range(30))] == [[1, 2, 0]] * 30
    assert vertex.stats()["by_status"]["429"] > 0
    assert grouped(gateway, "model", "cost") == {(RANKER,): pytest.approx(0.03)}


def test_failover_to_another_project_and_to_another_ranker(serve, vertex):
    targets = [{"location": "global"}, {"location": "global", "project": "spare", "priority": 1}]
    alias = {"model": RANKER, "targets": targets, "fallbacks": [FAST], "defaults": {"top_n": 1}}
    gateway = serve(models={"best": alias})
    vertex.script({"status": 503})
    assert order(rerank(gateway, model="best")) == [1]
    assert vertex.last()["headers"]["x-goog-user-project"] == "spare"
    vertex.script({"model": RANKER, "status": 503, "times": None})
    assert rerank(gateway, model="best").json()["model"] == vertex.last()["model"] == FAST

    vertex.reset()
    vertex.script({"model": RANKER, "status": 503, "times": None})
    assert rerank(gateway, numbered(1001), model="best").status_code == 503
    assert {call["model"] for call in vertex.requests()} == {RANKER}, "two models' scores must not be merged"


def test_a_fallback_that_reads_less_says_so(serve, vertex):
    gateway = serve(models={RANKER: {"fallbacks": ["semantic-ranker-default-003"]}})
    vertex.script({"model": RANKER, "status": 503, "times": None})
    reply = rerank(gateway, ["word " * 500])
    assert reply.headers["x-gateway-adjusted"] == "documents"
    assert "default-003 reads only the first 512 tokens" in reply.json()["meta"]["warnings"][0]


def test_only_a_ranker_stands_in_for_a_ranker():
    for name, fallback in [(RANKER, GEMINI), (GEMINI, RANKER)]:
        with pytest.raises(SetupError, match="only rankers for a ranker"):
            router(models={name: {"fallbacks": [fallback]}})
    for name, fallback in [(RANKER, GEMINI), (GEMINI, RANKER)]:
        assert len(router(models={"*": {"fallbacks": [fallback]}}).route(name).targets) == 1


def test_a_gateway_limited_to_eu_sends_nothing_to_global(serve, vertex):
    gateway = serve(locations=["eu"], models={FAST: {"targets": [{"location": "eu"}]}})
    for model in (RANKER, None, "semantic-ranker-default-009"):
        assert code(rerank(gateway, model=model)) == "location_not_allowed"
    assert vertex.requests() == []
    assert rerank(gateway, model=FAST).headers["x-gateway-location"] == vertex.last()["location"] == "eu"
    assert code(rerank(gateway, model=FAST, vertex_location="us")) == "location_not_allowed"


def test_the_hosts():
    places = {"targets": [{"location": "global"}, {"location": "eu"}]}
    assert [target.origin for target in router(models={RANKER: places}).route(RANKER).targets] == [
        "https://discoveryengine.googleapis.com",
        "https://eu-discoveryengine.googleapis.com",
    ]


async def test_the_calls_quota_project_replaces_that_of_the_credentials():
    class UserCredentials:
        async def headers(self):
            return [(b"authorization", b"Bearer token"), (b"x-goog-user-project", b"from-gcloud")]

    seen = []
    transport = httpx.MockTransport(lambda request: seen.append(request.headers) or httpx.Response(200))
    client, (target,) = VertexClient(transport, {None: UserCredentials()}, Limits()), router().route(RANKER).targets
    for headers in ({"x-goog-user-project": "p"}, {}):
        await client.send(target, Outbound("http://127.0.0.1/", headers=headers))
    assert [each.get_list("x-goog-user-project") for each in seen] == [["p"], ["from-gcloud"]]


@pytest.mark.parametrize(
    ("rule", "fix"),
    [
        ({"failure": "api_disabled"}, "gcloud services enable discoveryengine.googleapis.com --project test-project"),
        ({"failure": "missing_role"}, "--role roles/discoveryengine.viewer"),
        (
            {"status": 403, "message": "Grant the caller a role with the serviceusage.services.use permission."},
            "test-project --member MEMBER --role roles/serviceusage.serviceUsageConsumer",
        ),
    ],
)
def test_a_fault_of_set_up_names_the_right_api(emulator_url, vertex, tmp_path, rule, fix):
    vertex.script(rule | {"times": None})
    *_, finding = asyncio.run(examine(Source(settings_file(tmp_path, emulator_url, {})), [RANKER], None))
    assert finding.status == "fail"
    assert fix in finding.fix


def test_the_doctor_probes_each_kind_as_it_can(emulator_url, vertex, tmp_path):
    names = [RANKER, "gemini-3.5-transcribe", "gemini-3.1-flash-image"]
    *_, ranker, transcriber, painter = asyncio.run(
        examine(Source(settings_file(tmp_path, emulator_url, {})), names, None)
    )
    assert [each.status for each in (ranker, transcriber, painter)] == ["ok"] * 3
    assert (ranker.cost, 0 < transcriber.cost < 0.001, painter.cost) == (0.001, True, 0)


def test_prices():
    three = Usage(rerank_queries=3)
    assert PriceBook({}).cost("semantic-ranker-fast@latest", "eu", three) == pytest.approx(0.003)
    own = Settings.model_validate({"prices": {"semantic-ranker-default": {"rerank_query": 0.5}}}).prices
    assert [PriceBook(own).cost(model, "global", three) for model in (RANKER, FAST)] == [1.5, pytest.approx(0.003)]
    assert PriceBook(own).rates(RANKER) == {"rerank_query": 0.5}


@pytest.mark.parametrize(
    ("model", "defaults"),
    [
        ("gemini-3.1-flash-image", {"size": "1536x1024", "response_format": "b64_json"}),
        ("gemini-3.8-flash-tts", {"voice": "Kore", "response_format": "wav"}),
        ("gemini-3.5-transcribe", {"language": "de", "response_format": "srt"}),
        (RANKER, {"top_n": 3}),
    ],
)
def test_an_alias_has_the_defaults_of_its_own_api(model, defaults):
    assert router(models={"mine": {"model": model, "defaults": defaults}}).route("mine").defaults == defaults


def test_those_defaults_reach_the_model(serve, vertex):
    models = {
        "draw": {"model": "gemini-3.1-flash-image", "defaults": {"size": "1536x1024", "response_format": "b64_json"}},
        "say": {"model": "gemini-3.8-flash-tts", "defaults": {"voice": "Puck", "response_format": "wav"}},
        "hear": {"model": "gemini-3.5-transcribe", "defaults": {"response_format": "vtt"}},
    }
    http = serve(models=models).http
    assert http.post("/v1/images/generations", json={"model": "draw", "prompt": "A dog"}).is_success
    assert vertex.last()["body"]["generationConfig"]["imageConfig"]["aspectRatio"] == "3:2"
    sound = http.post("/v1/audio/speech", json={"model": "say", "input": "Good morning."}).content
    assert (sound[:4], "Puck" in str(vertex.last()["body"])) == (b"RIFF", True)
    assert http.post("/v1/audio/transcriptions", data={"model": "hear"}, files={"file": sound}).text[:6] == "WEBVTT"


@pytest.mark.parametrize(
    ("model", "defaults"),
    [(GEMINI, {"response_format": "wav"}), ("gemini-3.8-flash-tts", {"seed": "x"}), (RANKER, {"top_n": "few"})],
)
def test_a_wrong_default_still_stops_the_start(model, defaults):
    with pytest.raises(SetupError, match=next(iter(defaults))):
        router(models={"mine": {"model": model, "defaults": defaults}})
