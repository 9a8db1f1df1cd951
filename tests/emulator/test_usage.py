"""What the emulator says that it served is what its replies say."""

from contextlib import suppress

import httpx
import pytest

from tests.support.servers import CLAUDE, GEMINI, wait_until
from tests.support.tasks import VIDEO

STREAM = "streamGenerateContent?alt=sse"
THINK = "Hi [thinking=700]"


def test_gemini_counts_every_candidate_and_its_unshown_thinking(vertex):
    config = {"candidateCount": 2, "thinkingConfig": {"includeThoughts": True}}
    response = vertex.gemini("gemini-3.5-flash", THINK, generationConfig=config)
    usage = response.json()["usageMetadata"]
    assert usage["thoughtsTokenCount"] == 700 > len(response.text) / 4
    assert vertex.last()["usage"] == {"input": usage["promptTokenCount"], "output": usage["candidatesTokenCount"] + 700}


@pytest.mark.parametrize(("limit", "thought"), [(300, 300), (702, 700)])
def test_thinking_stays_within_the_limit(vertex, limit, thought):
    reply = vertex.gemini(text=THINK, generationConfig={"maxOutputTokens": limit}).json()
    assert reply["candidates"][0]["finishReason"] == "MAX_TOKENS"
    assert (reply["usageMetadata"]["thoughtsTokenCount"], vertex.last()["usage"]["output"]) == (thought, limit)


def test_claude_counts_cached_input(vertex):
    system = [{"type": "text", "text": "word" * 1000, "cache_control": {"type": "ephemeral"}}]
    for cached in ("cache_creation_input_tokens", "cache_read_input_tokens"):
        usage = vertex.claude(CLAUDE, THINK, system=system).json()["usage"]
        assert usage[cached] >= 1000
        assert usage["output_tokens"] > 700
        read = usage["input_tokens"] + usage[cached]
        assert vertex.last()["usage"] == {"input": read, "output": usage["output_tokens"]}


def test_openapi_counts_reasoning_that_is_reported_apart(vertex):
    usage = vertex.openapi(text=THINK).json()["usage"]
    assert vertex.last()["usage"] == {"input": usage["prompt_tokens"], "output": usage["completion_tokens"] + 700}


def test_embeddings_have_only_input(vertex):
    vertex.post("publishers/google/models/text-embedding-005:predict", {"instances": [{"content": "word" * 5}] * 2})
    vertex.post("publishers/google/models/gemini-embedding-2:embedContent", {"content": {"parts": [{"text": "word"}]}})
    assert [entry["usage"] for entry in vertex.requests()] == [{"input": 10, "output": 0}, {"input": 1, "output": 0}]


def test_a_background_interaction_is_counted_once_when_it_is_created(vertex):
    task = vertex.post("interactions", {"model": GEMINI, "input": THINK, "background": True}).json()
    usage = vertex.http.get(vertex.path(f"interactions/{task['id']}")).json()["usage"]
    created, polled = vertex.requests()
    assert created["usage"] == {"input": usage["total_input_tokens"], "output": usage["total_output_tokens"] + 700}
    assert "usage" not in polled


@pytest.mark.parametrize(("resolution", "rate"), [("360p", 1931), (None, 5792), ("1080p", 8688), ("4k", 17_376)])
def test_video_tokens_follow_the_resolution(vertex, resolution, rate):
    shape = {"type": "video", "duration": "5s", "resolution": resolution}
    reply = vertex.post("interactions", {"model": VIDEO, "input": "A dog [seconds=0]", "response_format": shape})
    assert reply.json()["usage"]["total_output_tokens"] == 5 * rate


def test_refusals_and_token_counts_have_no_usage(vertex):
    vertex.script({"status": 429}, {"error_after": 1})
    statuses = [vertex.gemini(verb=verb).status_code for verb in ("generateContent", "generateContent", "countTokens")]
    assert [status == 200 for status in statuses] == [False, False, True]
    assert not any("usage" in entry for entry in vertex.requests())


@pytest.mark.parametrize(
    "rule", [{"drop": True}, {"cut_after": 1}, {"end_after": 1}, {"error_after": 1}, {"stall_after": 1}]
)
def test_a_broken_reply_is_not_finished_and_has_the_usage_of_a_whole_one(vertex, rule):
    path, body = f"publishers/google/models/{GEMINI}:{STREAM}", {"contents": {"parts": {"text": "Hi"}}}
    vertex.post(path, body)
    vertex.script(rule)
    with suppress(httpx.TransportError):
        vertex.post(path, body, timeout=0.3)
    wait_until(lambda: vertex.stats()["requests"] == 2 and not vertex.stats()["open_streams"])
    whole, broken = vertex.requests()
    assert (whole["finished"], broken["finished"], broken["usage"]) == (True, False, whole["usage"])
