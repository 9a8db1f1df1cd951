"""The checks see what is there, keep to their stated cost, and leave nothing running."""

import base64
import json
from dataclasses import replace

import pytest

from adapters.catalog import Catalog
from adapters.forecast import Forecast
from gateway.doctor import interaction
from gateway.doctor.checks import CHECKS
from gateway.doctor.checks.video import mp4_seconds
from gateway.doctor.facts import Seen, Untried
from gateway.doctor.live import STOPPED
from gateway.doctor.suite import MODELS, cases_for
from gateway.settings import Source
from tests.live.runs import Run
from tests.rerank.support import RANKER
from tests.support.servers import GEMINI, GEMINI_VIA_OPENAPI, settings_file

CLAUDE, IMAGE, SPEECH = "claude-haiku-5-5", "gemini-nano-banana-2.1", "gemini-3.8-flash-tts"
EMBEDDING, VIDEO, TRANSCRIBER = "gemini-embedding-001", "gemini-omni-1.2-flash", "gemini-3.5-transcribe"


@pytest.fixture
def side(tmp_path, emulator_url, vertex):
    with Run([]) as run:
        side = run.open(Source(settings_file(tmp_path, emulator_url, {"tasks": {"poll_seconds": 0.01}})))
        side.run = lambda case: run.observe(side, case)
        yield side


def case(model, name):
    return next(each for each in cases_for([model]) if each.check.name == name)


def raw(body):
    return {"raw": {"body": json.dumps(body)}}


def gemini_reply(*parts, ending="STOP", **counts):
    usage = {"promptTokenCount": 6, "candidatesTokenCount": 5, "totalTokenCount": 11} | counts
    return raw({"candidates": [{"content": {"parts": parts}, "finishReason": ending}], "usageMetadata": usage})


def mp4(seconds, version=0):
    """With its header after its media, as many encoders leave it."""
    width = 8 if version else 4
    header = bytes([version, 0, 0, 0]) + bytes(2 * width) + (600).to_bytes(4) + int(seconds * 600).to_bytes(width)

    def box(kind, content):
        return (len(content) + 8).to_bytes(4) + kind + content

    return box(b"ftyp", b"isom") + box(b"mdat", b"mvhd" * 9) + box(b"moov", box(b"mvhd", header))


def finished_video(seconds, tokens):
    video = {"type": "video", "data": base64.b64encode(mp4(seconds)).decode()}
    steps = [{"type": "model_output", "content": [video]}]
    return raw({"status": "completed", "steps": steps, "usage": {"total_output_tokens": tokens}})


def test_each_check_has_a_model_that_the_catalogue_lists_and_prices(side):
    assert {each.check for each in cases_for()} >= set(CHECKS)
    assert all(Catalog().find(name).entry for name in MODELS)
    assert all(map(side.most_cost, cases_for()))


DONE = gemini_reply({"text": "It is 739184."})


@pytest.mark.parametrize(
    ("model", "check", "rules", "surprises"),
    [
        (
            GEMINI,
            "text",
            [gemini_reply({"text": "Hi"}, candidatesTokenCount=0, totalTokenCount=6)],
            {"its usage is reported": "no"},
        ),
        (
            GEMINI,
            "finish reasons",
            [gemini_reply({"text": "One"}, ending="MAX_TOKENS", thoughtsTokenCount=90, totalTokenCount=101)],
            {"max_tokens bounds the thinking too": "no"},
        ),
        (
            GEMINI,
            "usage",
            [gemini_reply({"text": "Hi"}, promptTokenCount=70, totalTokenCount=99)],
            {"plain usage adds up": "no", "plain and streamed count the same input": "no"},
        ),
        (
            GEMINI,
            "thinking tool loop",
            [{"contains": "functionResponse", "status": 400, "message": "Thought signature is not valid"}],
            {"a replayed signature is accepted": "no"},
        ),
        (GEMINI, "bad signatures", [{"contains": "functionResponse", **DONE}], {"a damaged signature": "accepted"}),
        (
            CLAUDE,
            "bad signatures",
            [{"contains": "tool_result", "status": 400, "message": "New words"}],
            {"the gateway gets a reply in spite of a damaged signature": "no"},
        ),
        (
            CLAUDE,
            "betas",
            [{"status": 400, "message": "Unexpected value(s) `context-1m-2025-08-07`"}],
            dict.fromkeys(["the betas that the gateway passes on", "the beta context-1m-2025-08-07"], Seen.HTTP_400),
        ),
        (CLAUDE, "a forced tool", [{"status": 400}], {"a forced tool": Seen.HTTP_400}),
        (
            IMAGE,
            "image edit",
            [gemini_reply({"text": "I will not."})],
            {
                "an edit returns a new image": "no",
                "the image that was read is counted apart": "no",
                "the image that was made is counted apart": "no",
            },
        ),
        (SPEECH, "speech", [DONE], {"speech comes as one WAV": "no", "the speech is counted apart": "no"}),
        (
            TRANSCRIBER,
            "audio formats",
            [{"contains": "audio/webm", **gemini_reply()}],
            {"audio/webm": Seen.BAD_REPLY},
        ),
        (TRANSCRIBER, "a full piece", [{"status": 413}], {"the longest and largest piece": Seen.HTTP_4XX}),
        (SPEECH, "streamed speech", [{"status": 400}], {STOPPED: Seen.HTTP_400}),
        (EMBEDDING, "embeddings", [{"contains": "Bye", "status": 400}], {"two texts in one call": Seen.HTTP_400}),
        (EMBEDDING, "embeddings", [raw({"predictions": []})], {STOPPED: Seen.BAD_REPLY}),
        (
            RANKER,
            "ranking",
            [raw({"records": [{"id": name, "score": score} for name, score in [("0", 7), ("1", 0.5), ("2", 0.1)]]})],
            {
                "the answer comes first": "no",
                "scores are from 0 to 1": "no",
                "a score does not depend on the other documents": "no",
            },
        ),
        (RANKER, "a full ranking call", [{"status": 400}], {"1,000 documents in one call": Seen.HTTP_400}),
        (
            VIDEO,
            "video",
            [{"path": "/cancel", "status": 400}, {"path": "/interactions/", **finished_video(8, 100)}],
            {
                "the video's length": "more",
                "its tokens, beside the estimate for the request": "less",
                "cancelling a finished video": Seen.HTTP_400,
            },
        ),
        (
            VIDEO,
            "cancelling",
            [{"path": "/cancel", **raw({}), "times": 2}, {"path": "/interactions/", **finished_video(3, 100)}],
            {"its status afterwards": "completed", "it reports usage": "yes", "cancelling it again": "accepted"},
        ),
    ],
)
def test_a_check_sees_a_difference(side, vertex, model, check, rules, surprises):
    vertex.script(*rules)
    assert {fact.name: fact.seen for fact in side.run(case(model, check)) if fact.is_surprise} == surprises


@pytest.mark.parametrize("model", [GEMINI, GEMINI_VIA_OPENAPI, CLAUDE])
def test_bad_signatures_really_reach_vertex(side, vertex, model):
    side.run(case(model, "bad signatures"))
    assert [each["status"] for each in vertex.requests()] == [200, 400, 200, 400, 200]


@pytest.mark.parametrize("check", ["native structured output", "a strict tool", "the search tool"])
def test_the_projects_policy_is_observed_and_is_no_surprise(side, vertex, check):
    (denied,) = side.run(case(CLAUDE, check))
    vertex.allow("structured_outputs", "web_search")
    (allowed,) = side.run(case(CLAUDE, check))
    assert (denied.seen, allowed.seen) == (Seen.DENIED, Seen.ACCEPTED)
    assert not denied.is_surprise and not allowed.is_surprise


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"failure": "model_not_found"}, Untried.NO_ACCESS),
        ({"status": 400, "message": "Organization Policy constraint vertexai.allowedModels"}, Untried.NO_ACCESS),
        ({"failure": "daily_quota"}, Untried.NO_QUOTA),
        ({"drop": True}, Untried.NO_ANSWER),
    ],
)
def test_a_failure_that_any_request_would_meet_confirms_no_rule(side, vertex, rule, reason):
    vertex.script(rule | {"times": None})
    assert [fact.seen for fact in side.run(case(CLAUDE, "a prefill"))] == [reason]


@pytest.mark.parametrize(("model", "check"), [(IMAGE, "a seed"), (VIDEO, "video"), (CLAUDE, "access")])
def test_a_model_that_is_not_found_in_any_words_is_not_tried(side, vertex, model, check):
    vertex.script({"status": 404, "message": "New words"})
    for each in (case(model, check), cases_for([model])[-1]):
        assert [fact.seen for fact in side.run(each)] == [Untried.NO_ACCESS]
    assert len(vertex.requests()) == 1


def test_claude_need_not_think(side, vertex):
    call = {"type": "tool_use", "id": "toolu_1", "name": "get_door_code", "input": {"city": "Paris"}}
    usage = {"input_tokens": 9, "output_tokens": 9}
    vertex.script(raw({"type": "message", "content": [call], "stop_reason": "tool_use", "usage": usage}))
    assert {fact.seen for fact in side.run(case(CLAUDE, "bad signatures"))[1:]} == {Untried.NO_SIGNATURE}


def test_no_request_can_use_more_than_its_check_states(side, vertex, monkeypatch):
    lengths = []

    def forecast(body, size, profile, audio_seconds):
        lengths.append(audio_seconds or 0)
        return Forecast(body, size, profile, audio_seconds)

    monkeypatch.setattr("gateway.pipeline.bill.Forecast", forecast)
    for each in cases_for(skipped=["video"]):
        vertex.reset()
        lengths.clear()
        side.run(each)
        sent, most = vertex.requests(), each.check.most
        assert sum("usage" in request for request in sent) <= each.check.calls, each
        for body in (request["body"] for request in sent if "countTokens" not in request["path"]):
            if body.get("tool_choice") == {"type": "none"}:  # The forecast allows for a search that is only offered.
                body["tools"] = []
            ceiling = Forecast(body, len(json.dumps(body)), each.model.profile, max(lengths)).ceiling()
            assert ceiling.input <= most.input and ceiling.output <= most.output, (str(each), ceiling)


def test_retries_cannot_pass_the_stated_cost(side, vertex):
    loop = case(GEMINI, "thinking tool loop")
    dearest = {"promptTokenCount": loop.check.most.input, "candidatesTokenCount": loop.check.most.output}
    call = {"functionCall": {"id": "a", "name": "get_door_code", "args": {"city": "Paris"}}}
    vertex.script(
        gemini_reply(ending="MALFORMED_FUNCTION_CALL", **dearest),
        gemini_reply(call, **dearest),
        gemini_reply({"text": "739184"}, **dearest),
    )
    assert side.run(loop)[-1].seen is Untried.NO_MONEY
    assert len(vertex.requests()) == 2
    assert 0.9 * side.most_cost(loop) < side.cost <= side.most_cost(loop)


def test_a_check_that_runs_out_of_time_cancels_its_video(side, vertex):
    video = case(VIDEO, "video")
    assert side.run(replace(video, check=replace(video.check, seconds=0.05)))[-1].seen is Untried.NO_ANSWER
    assert any(each["path"].endswith("/cancel") for each in vertex.requests())


def test_a_check_that_fails_still_cancels_its_video(side, vertex):
    vertex.script({"path": "/cancel", "status": 503, "times": 4})
    assert side.run(cancelling := case(VIDEO, "cancelling"))[-1].seen is Untried.NO_ANSWER
    assert [each["status"] for each in vertex.requests() if "cancel" in each["path"]][-1] == 200
    assert side.observations[cancelling].trial.left_running == []


@pytest.mark.parametrize(
    ("rule", "told"), [({"path": "/cancel", "status": 503}, "video-"), ({"drop": True}, "a video")]
)
def test_a_video_that_cannot_be_cancelled_is_named_and_counted(side, vertex, monkeypatch, rule, told):
    monkeypatch.setattr(interaction, "STOP_SECONDS", 0.1)
    vertex.script(rule | {"times": None})
    side.run(cancelling := case(VIDEO, "cancelling"))
    (name,) = side.observations[cancelling].trial.left_running
    assert name.startswith(told)
    assert vertex.stats()["interactions_created"] == 1
    assert side.cost > 0


@pytest.mark.parametrize(
    ("data", "seconds"), [(mp4(3.5), 3.5), (mp4(8, version=1), 8), (mp4(3)[:-6], None), (b"", None), (bytes(99), None)]
)
def test_the_length_of_an_mp4(data, seconds):
    assert mp4_seconds(data) == seconds
