"""What the emulator refuses in speech and transcription."""

import base64

import httpx
import pytest

from adapters.fronts.chat.audio import as_wav_file
from gateway.emulator.durations import seconds_of
from tests.audio.recordings import recording

SPEAKER, LISTENER = "gemini-3.8-flash-tts", "gemini-3.5-transcribe"


@pytest.fixture(scope="module")
def call(emulator_url):
    with httpx.Client(headers={"authorization": "Bearer a"}) as client:

        def call(model, part, verb="generateContent", **config):
            url = f"{emulator_url}/v1/projects/p/locations/eu/publishers/google/models/{model}:{verb}"
            return client.post(url, json={"contents": [{"parts": [part]}], "generationConfig": config})

        yield call


def audio(data, mime_type="audio/wav"):
    return {"inlineData": {"mimeType": mime_type, "data": base64.b64encode(data).decode()}}


def lasting(seconds):
    return audio(as_wav_file(bytes(2 * 10 * seconds), 10))


@pytest.mark.parametrize(
    ("kind", "subtype"), [("wav",) * 2, ("flac",) * 2, ("mp3", "mpeg"), ("m4a", "mp4"), ("ogg",) * 2, ("webm",) * 2]
)
def test_it_reads_the_real_length(kind, subtype):
    assert seconds_of(subtype, recording(kind, 3)) == pytest.approx(3, abs=0.15)
    assert seconds_of(subtype, b"Not audio at all." * 9) == 0


def test_it_takes_15_minutes_and_no_more(call):
    assert call(LISTENER, lasting(900)).json()["usageMetadata"]["promptTokenCount"] == 22_500
    assert "longer than 900" in call(LISTENER, lasting(901)).text


def test_it_is_deaf_to_audio_that_is_called_video(call):
    reply = call(LISTENER, audio(recording("webm", 3), "video/webm")).raise_for_status().json()
    assert (reply["candidates"], "promptTokenCount" in reply["usageMetadata"]) == ([{"finishReason": "STOP"}], False)


@pytest.mark.parametrize(
    ("model", "config", "words"),
    [
        (LISTENER, {"languageCodes": ["en"]}, "language code"),
        (LISTENER, {"mode": "SMART", "wordTimestamp": True}, "SMART"),
        (LISTENER, {"customVocabulary": ["a"] * 1001}, "too many"),
        (LISTENER, {"prompt": "Hi"}, "Unknown name"),
        ("gemini-3.8-flash", {}, "not supported"),
    ],
)
def test_options_for_transcription(call, model, config, words):
    assert words in call(model, lasting(1), audioTranscriptionConfig=config).json()["error"]["message"]


def test_a_transcriber_counts_no_tokens(call):
    assert call(LISTENER, lasting(1), "countTokens").status_code == 400


@pytest.mark.parametrize(
    "config",
    [
        {"speechConfig": {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": "alloy"}}}},
        {"speechConfig": {"voiceConfig": {"voice": "voice_only_in_global"}}},
        {"speechConfig": {"speed": 2}},
        {"responseFormat": [{"audio": {"mimeType": "AUDIO_MP3"}}]},
    ],
)
def test_options_for_speech(call, config):
    assert call(SPEAKER, {"text": "Hi"}, responseModalities=["AUDIO"], **config).status_code == 400


def test_speech_can_run_out_of_tokens(call):
    reply = call(SPEAKER, {"text": "a" * 99}, responseModalities=["AUDIO"], maxOutputTokens=5).json()
    assert (reply["candidates"][0]["finishReason"], reply["usageMetadata"]["candidatesTokenCount"]) == ("MAX_TOKENS", 5)
