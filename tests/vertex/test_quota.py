"""A quota of zero, which Vertex words as a spent one; and features that the organization's policy denies."""

from types import SimpleNamespace

import pytest

from gateway.routing import quota
from tests.spend.support import code
from tests.support.fronts import FRONTS, post
from tests.support.servers import CLAUDE, GEMINI, wait_until
from tests.vertex.test_capacity import NO_BACKOFF, calls, crowd

WORDS = (
    "Quota exceeded for aiplatform.googleapis.com/global_online_prediction_requests_per_base_model with base model: "
    "anthropic-claude-opus. Please submit a quota increase request."
)
EXCEEDED = {"model": "claude", "status": 429, "message": WORDS, "times": None}
HINT = ["has no quota for claude-opus-5-5 in global", "used this minute's", "quotas?project=test-project"]
FOREVER = {"deadline_seconds": 3600}
"""A call that waited for this would outlast its client."""


def has_hint(reply):
    return all(words in reply.json()["error"]["message"] for words in HINT)


@pytest.mark.parametrize("front", FRONTS)
def test_it_is_waited_out_and_the_error_names_both_causes(serve, vertex, front):
    vertex.script(EXCEEDED)
    reply = post(serve(retries={"deadline_seconds": 1, "attempts": 1}), front, CLAUDE)
    assert (reply.status_code, has_hint(reply), calls(vertex) > 1) == (429, True, True)


def test_a_target_that_never_served_is_given_up_on_until_it_serves(serve, vertex, monkeypatch, caplog):
    monkeypatch.setattr(quota, "REFILL_SECONDS", 0.5)
    served = serve(retries=FOREVER | NO_BACKOFF)
    vertex.script({"failure": "model_not_found"}, EXCEEDED)
    assert code(served.chat(CLAUDE)) == "model_not_found"
    assert code(served.chat(CLAUDE)) == "quota_exceeded"
    assert caplog.text.count(HINT[0]) == 1
    for _ in range(5):
        before, reply = calls(vertex), served.chat(CLAUDE)
        assert (code(reply), has_hint(reply), calls(vertex) - before <= 1) == ("quota_exceeded", True, True)
    vertex.reset()
    wait_until(lambda: served.chat(CLAUDE).status_code == 200)


def test_calls_that_never_left_the_queue_get_the_hint_too(serve, vertex):
    served = serve(retries={"deadline_seconds": 0.5, **NO_BACKOFF})
    vertex.script(EXCEEDED)
    served.chat(CLAUDE)
    replies = crowd(12, lambda _: served.chat(CLAUDE))
    assert {(code(reply), has_hint(reply)) for reply in replies} == {("quota_exceeded", True)}
    assert any(WORDS not in reply.text for reply in replies)


def test_a_target_that_has_served_is_waited_for(serve, vertex, monkeypatch):
    monkeypatch.setattr(quota, "REFILL_SECONDS", 0)
    served = serve()
    assert served.chat(CLAUDE).status_code == 200
    vertex.script(EXCEEDED | {"times": 3})
    reply = served.chat(CLAUDE)
    assert (reply.status_code, reply.headers["x-gateway-attempts"]) == (200, "4")


def test_counting_tokens_does_not_prove_a_quota(serve, vertex, monkeypatch):
    monkeypatch.setattr(quota, "REFILL_SECONDS", 0)
    served = serve(retries=FOREVER)
    body = {"model": CLAUDE, "messages": [{"role": "user", "content": "Hi"}]}
    assert served.http.post("/v1/messages/count_tokens", json=body).status_code == 200
    vertex.script(EXCEEDED)
    assert (code(served.chat(CLAUDE)), calls(vertex)) == ("quota_exceeded", 2)


def test_a_shortage_elsewhere_is_still_waited_out(serve, vertex, monkeypatch):
    monkeypatch.setattr(quota, "REFILL_SECONDS", 0)
    vertex.script(EXCEEDED, {"model": "gemini", "status": 429, "times": 3})
    assert serve(models={CLAUDE: {"fallbacks": [GEMINI]}}).chat(CLAUDE).headers["x-gateway-model"] == GEMINI


def test_refusals_far_apart_prove_nothing(monkeypatch):
    watch, verdicts = quota.QuotaWatch(), []
    for now in (0, 100, 125, 150, 175, 300):
        monkeypatch.setattr(quota, "time", SimpleNamespace(monotonic=lambda now=now: now))
        watch.note_exceeded()
        verdicts.append(watch.seems_zero)
    assert verdicts == [False, False, False, False, True, False]


def test_a_denied_feature_names_the_policy_and_does_not_count_against_the_target(serve, vertex):
    message = (
        "Organization Policy constraint constraints/vertexai.allowedPartnerModelFeatures violated for `projects/1` "
        "attempting to use a disallowed feature web_search for Partner model claude-haiku-4-5."
    )
    served, model = serve(locations=["global", "us-east5"]), "claude-haiku-4-5@20251001"
    vertex.script({"status": 400, "message": message, "times": 4})
    for _ in range(4):
        reply = served.chat(model)
        assert (reply.status_code, code(reply)) == (400, "feature_not_allowed")
    hint = reply.json()["error"]["message"].partition("Hint:")[2]
    assert "vertexai.allowedPartnerModelFeatures" in hint
    assert "`publishers/anthropic/models/claude-haiku-4-5:web_search`" in hint
    assert (served.chat(model).headers["x-gateway-location"], calls(vertex)) == ("global", 5)
