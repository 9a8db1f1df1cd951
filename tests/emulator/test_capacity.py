from types import SimpleNamespace

import pytest

from gateway.emulator import capacity

PRIORITY = {"x-vertex-ai-llm-shared-request-type": "priority"}


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(capacity, "monotonic", lambda: clock.now)
    return clock


def served(vertex, count=12, **request):
    return [vertex.gemini(**request).status_code for _ in range(count)].count(200)


def test_a_bucket_starts_full_and_refills_up_to_its_size(vertex, clock):
    vertex.capacity({"requests_per_second": 2, "burst_seconds": 2})
    assert served(vertex) == 4
    clock.now += 1
    assert served(vertex) == 2
    clock.now += 60
    assert served(vertex) == 4
    assert vertex.stats()["admitted_calls"] == {"global": 10}


def test_every_api_is_refused_before_its_stream_begins(vertex):
    vertex.capacity({"requests_per_second": 0})
    for response in (
        vertex.gemini(verb="streamGenerateContent?alt=sse"),
        vertex.claude(stream=True),
        vertex.openapi(stream=True),
        vertex.post("publishers/google/models/text-embedding-005:predict", {"instances": [{"content": "Hi"}]}),
        vertex.post("interactions", {"model": "gemini-3.8-flash", "input": "Hi"}),
    ):
        assert response.status_code == 429
        assert '"status":"RESOURCE_EXHAUSTED"' in response.text
        assert "retry-after" not in response.headers
    assert vertex.stats()["interactions_created"] == 0


def test_the_first_entry_that_matches_applies(vertex):
    vertex.capacity(
        {"model": "claude", "requests_per_second": 0},
        {"location": "us", "requests_per_second": 1},
        {"model": "flash", "requests_per_second": 3},
    )
    assert vertex.claude(location="us").status_code == 429
    assert [served(vertex, location=location) for location in ("us", "global", "eu")] == [1, 3, 0]
    assert served(vertex, model="gemini-2.5-pro") == 12


def test_tokens_are_counted_from_the_body(vertex):
    vertex.capacity({"tokens_per_second": 1000})
    large, refused, small = (vertex.gemini(text="a" * size) for size in (3000, 3000, 10))
    assert [each.status_code for each in (large, refused, small)] == [200, 429, 200]
    sent = len(large.request.content) + len(small.request.content)
    assert vertex.stats()["admitted_tokens"] == {"global": pytest.approx(sent / 4, abs=2)}


def test_a_call_larger_than_the_bucket_leaves_a_debt(vertex, clock):
    vertex.capacity({"tokens_per_second": 100})
    assert served(vertex, text="a" * 1000) == 1
    clock.now += 1
    assert served(vertex) == 0
    clock.now += 2
    assert served(vertex, text="a" * 1000) == 1


def test_changing_a_rate_does_not_refill_the_bucket(vertex, clock):
    vertex.capacity({"requests_per_second": 1})
    assert served(vertex) == 1
    clock.now += 1
    vertex.capacity({"model": "claude", "requests_per_second": 1}, {"requests_per_second": 10})
    assert served(vertex) == 1
    clock.now += 0.5
    assert served(vertex) == 5
    clock.now += 1
    vertex.capacity({"requests_per_second": 2})
    assert served(vertex) == 2


def test_an_empty_list_or_a_reset_removes_the_limit(vertex):
    for remove in (vertex.capacity, vertex.reset):
        vertex.capacity({"requests_per_second": 0})
        remove()
        assert vertex.gemini().is_success


def test_a_call_with_no_room_meets_no_rule(vertex):
    vertex.capacity({"requests_per_second": 0})
    vertex.script({"stall": 1, "status": 503, "retry_after": 1})
    refused = vertex.gemini()
    assert refused.status_code == 429
    assert refused.elapsed.total_seconds() < 1
    vertex.capacity()
    assert vertex.gemini().status_code == 503


@pytest.mark.parametrize(
    ("rule", "left"),
    [
        ({"status": 429}, 2),
        ({"failure": "daily_quota"}, 2),
        ({"raw": {"status": 503, "body": ""}}, 2),
        ({"error_after": 1}, 1),
    ],
)
def test_a_scripted_refusal_uses_no_capacity(vertex, rule, left):
    vertex.capacity({"requests_per_second": 2})
    vertex.script(rule)
    assert vertex.gemini().is_error
    assert served(vertex) == left


def test_priority_bypasses_the_bucket(vertex):
    vertex.capacity({"requests_per_second": 1})
    assert served(vertex, headers=PRIORITY) == 12
    assert served(vertex) == 1
    assert vertex.gemini(headers=PRIORITY).json()["usageMetadata"]["trafficType"] == "ON_DEMAND_PRIORITY"


def test_counting_tokens_and_reading_are_free(vertex):
    created = vertex.post("interactions", {"model": "gemini-3.8-flash", "input": "Hi"}).json()
    vertex.capacity({"requests_per_second": 0})
    count = {"model": "claude-opus-5-5", "messages": [{"role": "user", "content": "Hi"}]}
    assert vertex.gemini(verb="countTokens").is_success
    assert vertex.post("publishers/anthropic/models/count-tokens:rawPredict", count).is_success
    assert vertex.http.get(vertex.path(f"interactions/{created['id']}")).is_success
    assert vertex.http.post("/token").is_success
    assert vertex.stats()["admitted_calls"] == {"global": 1}


@pytest.mark.parametrize(
    "entry",
    [
        {},
        {"requests_per_second": 1, "tokens_per_second": 1},
        {"requests_per_second": -1},
        {"requests_per_second": 1, "burst_seconds": 0},
        {"requests_per_second": 1, "region": "us"},
    ],
)
def test_a_bad_entry_changes_nothing(vertex, entry):
    vertex.capacity({"requests_per_second": 0})
    assert vertex.http.put("/emulator/capacity", json=[entry]).status_code == 400
    assert vertex.gemini().status_code == 429
