"""POST /v1/audio/speech."""

import base64
import json
import subprocess
import sys

import httpx
import openai
import pytest

from tests.audio.players import play
from tests.support.servers import GEMINI, wait_until

MODEL = "gemini-3.8-flash-tts"
TEXT = "The quick brown fox jumps over the lazy dog again."
SECONDS, PITCH = 3, 300
"""Of the emulator's tone for that text."""
TYPES = {"mp3": "mpeg", "opus": "ogg", "aac": "aac", "flac": "flac", "wav": "wav", "pcm": "pcm"}
PADDING = {"mp3": 0.08, "aac": 0.09}
"""The silence that these encoders add, which a stream cannot tell a player to skip."""
FILTERS = [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_LOW_AND_ABOVE"}]


def say(gateway, path="/v1/audio/speech", **fields):
    return gateway.http.post(path, json={"model": MODEL, "input": TEXT, "voice": "alloy", **fields})


def sound(data, mime_type="audio/L16;codec=pcm;rate=24000"):
    blob = {"mimeType": mime_type, "data": base64.b64encode(data).decode()}
    return {"candidates": [{"content": {"parts": [{"inlineData": blob}]}}]}


def ending(reason):
    return {"candidates": [{"finishReason": reason}]}


def streamed(*payloads, times=None):
    body = "".join(f"data: {json.dumps(each)}\n\n" for each in payloads)
    return {"raw": {"content_type": "text/event-stream", "body": body}, "times": times}


def events_of(reply):
    lines = [line.removeprefix("data: ") for line in reply.text.splitlines() if line.startswith("data: {")]
    return [json.loads(line) for line in lines]


@pytest.mark.parametrize("format_name", TYPES)
def test_each_format_plays_for_the_right_length(gateway, format_name):
    options = {} if format_name == "mp3" else {"response_format": format_name}
    reply = gateway.openai().audio.speech.create(model=MODEL, input=TEXT, voice="alloy", **options)
    assert reply.response.headers["content-type"] == f"audio/{TYPES[format_name]}"
    assert "x-gateway-adjusted" not in reply.response.headers
    heard = play(format_name, reply.content)
    assert heard.seconds == pytest.approx(SECONDS, abs=PADDING.get(format_name, 0))
    assert heard.pitch == pytest.approx(PITCH, rel=0.01)


def test_flac_and_wav_hold_vertexs_own_samples(gateway):
    pcm, *others = [play(name, say(gateway, response_format=name).content) for name in ("pcm", "wav", "flac")]
    assert others == [pcm, pcm]


def test_joined_mp3_replies_play_as_one(gateway):
    joined = b"".join(say(gateway).content for _ in range(3))
    seconds = play("mp3", joined).seconds
    assert seconds == pytest.approx(3 * SECONDS, abs=3 * PADDING["mp3"])
    assert len(joined) * 8 / 96_000 == pytest.approx(seconds), "players tell the length from the size"


@pytest.mark.parametrize(("speed", "format_name"), [(0.25, "pcm"), (0.8, "opus"), (1.5, "mp3"), (4, "wav")])
def test_speed_changes_the_length_and_not_the_pitch(gateway, speed, format_name):
    heard = play(format_name, say(gateway, speed=speed, response_format=format_name).content)
    assert heard.seconds == pytest.approx(SECONDS / speed, rel=0.02, abs=0.08)
    assert heard.pitch == pytest.approx(PITCH, rel=0.02)


@pytest.mark.parametrize(("format_name", "speed"), [*((name, 1) for name in TYPES), ("mp3", 1.5)])
def test_sound_leaves_before_vertex_sends_more_and_leaving_stops_the_call(gateway, vertex, format_name, speed):
    vertex.script({"stall_after": 1})
    body = {"input": TEXT, "response_format": format_name, "speed": speed}
    with gateway.http.stream("POST", "/v1/audio/speech", json=body) as reply:
        assert len(next(reply.iter_raw())) > 200, "more than a header"
    wait_until(lambda: vertex.last()["disconnected"])
    wait_until(lambda: gateway.parts.load.bytes == 0)


def test_events(gateway, vertex):
    speech = gateway.openai().audio.speech.with_streaming_response
    with speech.create(model=MODEL, input=TEXT, voice="nova", stream_format="sse") as reply:
        *events, last = [line.removeprefix("data: ") for line in reply.iter_lines() if line]
    *deltas, done = map(json.loads, events)
    assert ({each["type"] for each in deltas}, last) == ({"speech.audio.delta"}, "[DONE]")
    assert done == {"type": "speech.audio.done", "usage": {"input_tokens": 13, "output_tokens": 75, "total_tokens": 88}}
    assert b"".join(base64.b64decode(each["audio"]) for each in deltas) == say(gateway).content


@pytest.mark.parametrize(
    ("voice", "sent"),
    [
        ("Onyx", {"prebuiltVoiceConfig": {"voiceName": "Fenrir"}}),
        ("puck", {"prebuiltVoiceConfig": {"voiceName": "Puck"}}),
        (None, {"prebuiltVoiceConfig": {"voiceName": "Kore"}}),
        ({"id": "voice_123"}, {"voice": "voice_123"}),
    ],
)
def test_what_vertex_is_sent(gateway, vertex, voice, sent):
    google = {"speech_config": {"languageCode": "en-GB"}, "tools": []}
    extras = {"google": google, "safety_settings": FILTERS, "labels": {"app": "a"}, "temperature": 1}
    reply = say(gateway, model="", voice=voice, instructions="Whisper.", response_format="pcm", **extras)
    assert set(reply.headers["x-gateway-adjusted"].split(", ")) == {"temperature", "google.tools"}
    assert vertex.last()["path"].endswith(f"/{MODEL}:streamGenerateContent")
    assert vertex.last()["body"] == {
        "contents": [{"role": "user", "parts": [{"text": TEXT, "speechMetadata": {"style": "Whisper."}}]}],
        "generationConfig": {
            "responseModalities": ["AUDIO"],
            "speechConfig": {"languageCode": "en-GB", "voiceConfig": sent},
        },
        "safetySettings": FILTERS,
        "labels": {"app": "a"},
    }


def test_every_listed_voice_and_model_speaks(gateway):
    voices, models = (gateway.http.get(f"/v1/audio/{name}").json()[name] for name in ("voices", "models"))
    assert (len(voices), len(models)) == (43, 2)
    for fields in [*({"voice": each["id"]} for each in voices), *({"model": each["id"]} for each in models)]:
        assert say(gateway, input="Hi", response_format="pcm", **fields).status_code == 200


@pytest.mark.parametrize(
    ("fields", "status", "param", "words"),
    [
        ({"input": " \n"}, 400, "input", "nothing to say"),
        ({"input": None}, 400, "input", "Missing"),
        ({"input": "a" * 4097}, 400, "input", "4096"),
        ({"speed": 4.1}, 400, "speed", "4"),
        ({"speed": "NaN"}, 400, "speed", "Invalid"),
        ({"response_format": "wma"}, 400, "response_format", "'mp3'"),
        ({"voice": 3}, 400, "voice", "Invalid"),
        ({"guardrails": ["pii"]}, 400, "guardrails", "nothing would be checked"),
        ({"model": GEMINI}, 400, "model", MODEL),
        ({"model": "tts-1"}, 404, "model", f"models: {{tts-1: {MODEL}}}"),
    ],
)
def test_a_bad_request_is_refused_before_vertex(gateway, vertex, fields, status, param, words):
    reply = say(gateway, **fields)
    assert (reply.status_code, reply.json()["error"]["param"]) == (status, param)
    assert words in reply.json()["error"]["message"]
    assert not vertex.requests()


def test_an_unknown_voice_gets_vertexs_refusal(gateway):
    with pytest.raises(openai.BadRequestError, match="Voice Bob"):
        gateway.openai().audio.speech.create(model=MODEL, input=TEXT, voice="Bob")


@pytest.mark.parametrize("stream_format", ["audio", "sse"])
@pytest.mark.parametrize(
    ("payload", "status", "code"),
    [
        ({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}, 400, "moderation_blocked"),
        (ending("SAFETY"), 400, "moderation_blocked"),
        (ending("STOP"), 502, "invalid_model_output"),
        (sound(b"\1\2", "audio/L16;rate=16000"), 502, "invalid_model_output"),
    ],
)
def test_a_reply_with_no_sound_is_an_error(gateway, vertex, payload, status, code, stream_format):
    vertex.script(streamed(payload))
    reply = say(gateway, response_format="wav", stream_format=stream_format)
    assert (reply.status_code, reply.json()["error"]["code"]) == (status, code)


def test_a_failure_before_any_sound_is_retried(gateway, vertex):
    vertex.script({"status": 503}, streamed(ending("OTHER"), times=1))
    reply = say(gateway, response_format="wav")
    assert (play("wav", reply.content).seconds, reply.headers["x-gateway-attempts"]) == (SECONDS, "3")


@pytest.mark.parametrize(
    "rule",
    [
        {"cut_after": 3},
        {"end_after": 3},
        {"error_after": 3},
        *(streamed(sound(bytes(9600)), ending(reason)) for reason in ("MAX_TOKENS", "SAFETY", "OTHER")),
    ],
)
def test_speech_that_is_cut_off_is_never_a_success(gateway, vertex, rule):
    vertex.script(rule | {"times": 2})
    with pytest.raises(httpx.RemoteProtocolError):
        say(gateway)
    *deltas, last = events_of(say(gateway, stream_format="sse"))
    assert ({each["type"] for each in deltas}, "error" in last) == ({"speech.audio.delta"}, True)
    assert len(vertex.requests()) == 2, "what has been heard is not said again"


def test_a_sample_may_be_split_between_events(gateway, vertex):
    vertex.script(streamed(sound(b"\1"), sound(b"\0\2"), sound(b"\0\3\0"), ending("STOP")))
    assert list(play("flac", say(gateway, response_format="flac").content).samples) == [1, 2, 3]


def test_the_shortest_speech_at_the_highest_speed_is_not_empty(gateway):
    assert any(play("pcm", say(gateway, input="A", speed=4, response_format="pcm").content).samples)


def test_explain(gateway, vertex):
    shown = say(gateway, "/v1/explain?api=speech", speed=2, seed=1).json()
    assert (set(shown["emulated"]), set(shown["adjusted"])) == ({"response_format", "speed"}, {"seed"})
    assert not vertex.requests()
    say(gateway, speed=2, seed=1)
    assert shown["body"] == vertex.last()["body"]


def test_no_codec_is_loaded_until_it_is_needed():
    code = "import sys, gateway.app, gateway.emulator, gateway.doctor; assert 'av' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
