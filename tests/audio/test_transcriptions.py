"""POST /v1/audio/transcriptions."""

import asyncio
import base64
import io
import json
import random
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise

import av
import openai
import psutil
import pytest
from openai.types.audio import Transcription, TranscriptionDiarized, TranscriptionStreamEvent, TranscriptionVerbose
from pydantic import TypeAdapter

from adapters.core import ApiError
from gateway.context import RequestContext
from gateway.media import recordings
from tests.audio.players import play
from tests.audio.recordings import recording, seconds_in
from tests.support.servers import GEMINI, gateway_in_thread, settings_file, wait_until

MODEL, PATH = "gemini-3.5-transcribe", "/v1/audio/transcriptions"
SENTENCES = ["This is what the emulator heard at 3.", "This is what the emulator heard at 7.", "This is what the"]
TEXT = " ".join(SENTENCES)
"""Of ten seconds."""
FILTERS = [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_LOW_AND_ABOVE"}]
PAID = "The recording has 3 pieces. Some are paid for, and would be again if it were sent again."
HEARD = {"promptTokenCount": 250, "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 250}]}


@pytest.fixture(scope="module")
def shared_brief(emulator_url, tmp_path_factory):
    settings = {"profiles": {MODEL: {"transcribes_seconds": 40}}}
    with gateway_in_thread(settings_file(tmp_path_factory.mktemp("gateway"), emulator_url, settings)) as served:
        yield served


@pytest.fixture
def brief(shared_brief, vertex):
    """Its model takes 40 seconds."""
    return shared_brief


def post(gateway, audio=None, path=PATH, **fields):
    audio = recording("wav", 10) if audio is None else audio
    return gateway.http.post(path, data=fields, files={"file": ("notes.txt", audio, "video/webm")})


def create(gateway, **options):
    audio = gateway.openai().audio.with_raw_response
    return audio.transcriptions.create(model=MODEL, file=("a.wav", recording("wav", 10)), **options)


def sent(vertex):
    blobs = [request["body"]["contents"][0]["parts"][0]["inlineData"] for request in vertex.requests()]
    return [(blob["mimeType"], base64.b64decode(blob["data"])) for blob in blobs]


def answer(parts, reason="STOP", usage=HEARD):
    reply = {"candidates": [{"content": {"parts": parts}, "finishReason": reason}], "usageMetadata": usage}
    return {"raw": {"body": json.dumps(reply)}, "times": None}


def events_of(reply):
    return [json.loads(line[6:]) for line in reply.text.splitlines() if line.startswith("data: {")]


@contextmanager
def left_open(request):
    """The client leaves at the end of the block."""
    head = f"POST {PATH} HTTP/1.1\r\n" + "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    with socket.create_connection((request.url.host, request.url.port)) as connection:
        connection.sendall(f"{head}\r\n".encode() + request.read())
        yield


def children():
    return [each for each in psutil.Process().children() if "cutter.py" in " ".join(cmdline(each))]


def cmdline(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def test_json(gateway):
    reply = create(gateway)
    strictly = Transcription.model_validate_json(reply.content, strict=True)
    assert (reply.parse().text, strictly.usage.input_token_details.audio_tokens) == (TEXT, 250)
    assert float(reply.headers["x-gateway-cost"]) == pytest.approx((250 * 2 + strictly.usage.output_tokens * 12) / 1e6)
    assert "x-gateway-adjusted" not in reply.headers


def test_text_and_subtitles(gateway):
    text, srt, vtt = (create(gateway, response_format=name).parse() for name in ("text", "srt", "vtt"))
    times = ["00:00:00,000 --> 00:00:03,900", "00:00:04,000 --> 00:00:07,900", "00:00:08,000 --> 00:00:09,900"]
    cues = [f"{time}\n{sentence}\n\n" for time, sentence in zip(times, SENTENCES, strict=True)]
    assert text == f"{TEXT}\n"
    assert srt == "".join(f"{number}\n{cue}" for number, cue in enumerate(cues, 1))
    assert vtt == "WEBVTT\n\n" + "".join(cues).replace(",", ".")


def test_verbose_json(gateway):
    options = {"response_format": "verbose_json", "timestamp_granularities": ["word", "segment"], "language": "en"}
    reply = TranscriptionVerbose.model_validate_json(create(gateway, **options).content, strict=True)
    assert (reply.text, reply.duration, reply.language) == (TEXT, 10, "en")
    assert [segment.text for segment in reply.segments] == SENTENCES
    assert [(word.word, word.start) for word in reply.words] == [(word, n / 2) for n, word in enumerate(TEXT.split())]


def test_diarized_json(gateway):
    reply = create(gateway, response_format="diarized_json", chunking_strategy="auto")
    segments = TranscriptionDiarized.model_validate_json(reply.content, strict=True).segments
    assert [(each.speaker, each.text) for each in segments] == list(zip("AAB", SENTENCES, strict=True))
    assert "x-gateway-adjusted" not in reply.headers


@pytest.mark.parametrize(("format_name", "speakers"), [("json", ""), ("diarized_json", "AAB")])
def test_a_stream(gateway, format_name, speakers):
    *events, done = create(gateway, response_format=format_name, stream=True).parse()
    for event in (*events, done):
        TypeAdapter(TranscriptionStreamEvent).validate_python(event.to_dict(), strict=True)
    assert "".join(each.delta for each in events if each.type == "transcript.text.delta") == done.text == TEXT
    assert "".join(each.speaker for each in events if each.type == "transcript.text.segment") == speakers
    assert done.usage.input_tokens == 250


def test_what_vertex_is_sent(gateway, vertex):
    extras = {"safety_settings": json.dumps(FILTERS), "labels": {"app": "a"}, "best_of": 2}
    extras["google"] = json.dumps({"audio_transcription_config": {"mode": "SMART"}})
    options = {"languages": ["zh", "pt_PT", "xx"], "keywords": ["Vertex"], "prompt": "Hi", "temperature": 0.2}
    options |= {"chunking_strategy": {"type": "server_vad"}, "timestamp_granularities": ["word"]}
    adjusted = create(gateway, extra_body=extras, **options).headers["x-gateway-adjusted"].split(", ")
    assert set(adjusted) == {*options, "best_of"} - {"keywords"}
    body = vertex.last()["body"]
    config = {"mode": "SMART", "languageCodes": ["cmn-Hans-CN", "pt-PT"], "customVocabulary": ["Vertex"]}
    assert body["generationConfig"] == {"audioTranscriptionConfig": config, "maxOutputTokens": 1320}
    assert (body["safetySettings"], body["labels"]) == (FILTERS, {"app": "a"})
    heard = play("flac", sent(vertex)[0][1])
    assert heard == play("wav", recording("wav", 10))


def test_open_webuis_json_with_no_model(gateway):
    audio = {"data": base64.b64encode(recording("wav", 10)).decode(), "format": "mp3"}
    reply = gateway.http.post(PATH, json={"model": "", "input_audio": audio, "language": None})
    assert (reply.json()["text"], reply.headers["x-gateway-model"]) == (TEXT, MODEL)


@pytest.mark.parametrize(
    ("kind", "options", "mime_type"),
    [
        ("wav", {"rate": 44100, "layout": "stereo"}, "flac"),
        ("wav", {"live": True}, "flac"),
        ("flac", {}, "flac"),
        ("mpeg", {}, "flac"),
        ("mp3", {}, "mpeg"),
        ("ogg", {}, "webm"),
        ("webm", {"live": True}, "webm"),
        ("webm", {"video": 5}, "webm"),
        ("m4a", {}, "mp4"),
        ("aac", {}, "mp4"),
        ("mp4", {"video": 5}, "mp4"),
        ("mp4", {"live": True, "movflags": "frag_keyframe+empty_moov"}, "mp4"),
    ],
)
def test_the_bytes_decide_the_type(gateway, vertex, kind, options, mime_type):
    reply = post(gateway, recording(kind, 3, **options), response_format="verbose_json")
    assert (reply.status_code, reply.headers.get("x-gateway-adjusted")) == (200, None), reply.text
    ((label, data),) = sent(vertex)
    assert label == f"audio/{mime_type}"
    assert [reply.json()["duration"], seconds_in(data)] == pytest.approx([3, 3], abs=0.15)


def test_joined_mp3_files_of_different_rates(gateway):
    joined = recording("mp3", 3) + recording("mp3", 3, 48000, layout="stereo")
    assert post(gateway, joined, response_format="verbose_json").json()["duration"] == pytest.approx(6, abs=0.25)


@pytest.mark.parametrize(("tail", "seconds"), [(bytes(64000), 5), (b"ID3" + bytes(64000), 3)], ids=["sound", "tag"])
def test_a_wav_that_goes_on_past_its_stated_size(gateway, tail, seconds):
    assert post(gateway, recording("wav", 3) + tail, response_format="verbose_json").json()["duration"] == seconds


def test_a_second_sound_track_is_not_left_out_in_silence(gateway):
    with av.open(io.BytesIO(recording("mp3", 3))) as source, av.open(file := io.BytesIO(), "w", "matroska") as output:
        tracks = [output.add_stream_from_template(source.streams.audio[0]) for _ in range(2)]
        for number, packet in enumerate(each for each in source.demux() if each.size):
            packet.stream = tracks[number % 2]
            output.mux(packet)
    assert post(gateway, file.getvalue()).headers["x-gateway-adjusted"] == "file"


def silent_video():
    with av.open(file := io.BytesIO(), "w", "mp4") as output:
        picture = output.add_stream("mpeg4", 2, width=32, height=32)
        output.mux([*picture.encode(av.VideoFrame(32, 32, "yuv420p")), *picture.encode(None)])
    return file.getvalue()


def halved(kind):
    whole = recording(kind, 3)
    return whole[: len(whole) * 6 // 10]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (bytes, "empty"),
        (lambda: b"Hello, world.\n" * 100, "not audio"),
        (lambda: random.Random(1).randbytes(50_000), "not audio"),
        (silent_video, "no sound track"),
        (lambda: recording("aac", 3) + recording("aac", 3, 48000, layout="stereo"), "changes its rate or channels"),
        (lambda: recording("wav", 0.05), "less than 0.1 seconds"),
        *((lambda kind=kind: halved(kind), "cut short") for kind in ("wav", "mp3", "flac", "ogg", "webm", "m4a")),
    ],
)
def test_a_bad_file_is_refused_before_vertex(gateway, vertex, make, words):
    reply = post(gateway, make())
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "file")
    assert words in reply.json()["error"]["message"]
    assert not vertex.requests()


def test_a_playlist_opens_nothing(gateway, vertex, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "a.mp3").write_bytes(recording("mp3", 3))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for place in (file.name, file, f"http://127.0.0.1:{listener.getsockname()[1]}/a.mp3"):
            hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:3,\n{place}\n#EXT-X-ENDLIST\n"
            for playlist in (hls, f"ffconcat version 1.0\nfile '{place}'\n"):
                assert "not audio" in post(gateway, playlist.encode()).json()["error"]["message"]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not vertex.requests()


@pytest.mark.parametrize("live", [False, True])
def test_the_length_is_limited_whether_or_not_the_file_states_it(gateway, vertex, monkeypatch, live):
    monkeypatch.setattr(recordings, "MAX_SECONDS", 2)
    assert post(gateway, recording("webm", 3, live=live)).json()["error"]["code"] == "audio_too_long"
    assert not vertex.requests()


@pytest.mark.parametrize(
    ("fields", "status", "param"),
    [
        ({"model": "whisper-1"}, 404, "model"),
        ({"model": GEMINI}, 400, "model"),
        ({"response_format": "xml"}, 400, "response_format"),
        ({"response_format": "srt", "stream": "true"}, 400, "stream"),
        ({"include[]": "logprobs"}, 400, "include"),
        ({"known_speaker_names[]": "Ann"}, 400, "known_speaker_names"),
        ({"safety_settings[][category]": "HARM_CATEGORY_HARASSMENT"}, 400, "safety_settings"),
        ({"google": "{"}, 400, "google"),
        ({"file": "a.mp3"}, 400, "file"),
    ],
)
def test_a_bad_request_is_refused_by_name(gateway, vertex, fields, status, param):
    reply = post(gateway, **fields)
    assert (reply.status_code, reply.json()["error"]["param"]) == (status, param)
    assert not vertex.requests()


@pytest.mark.parametrize("audio", [None, "UklGRg==", {"data": "not base64!"}])
def test_bad_json_audio(gateway, audio):
    reply = gateway.http.post(PATH, json={"input_audio": audio})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "input_audio" if audio else "file")


@pytest.mark.parametrize(
    ("rule", "status", "code"),
    [
        (answer([], usage={"promptTokenCount": 1}), 502, "audio_not_heard"),
        (answer([{"text": "Half"}], "MAX_TOKENS"), 502, "upstream_incomplete"),
        (answer([{"text": "Half"}], None), 502, "upstream_incomplete"),
        (answer([], "PROHIBITED_CONTENT", {}), 400, "moderation_blocked"),
        (answer([{"text": "No times"}]), 502, "invalid_model_output"),
        (answer([{"audioTranscription": {"words": [{"word": "A", "endOffset": 1}]}}]), 502, "bad_upstream_reply"),
    ],
)
def test_a_reply_that_is_not_whole_is_an_error(gateway, vertex, rule, status, code):
    vertex.script(rule)
    reply = post(gateway, response_format="srt")
    assert (reply.status_code, reply.json()["error"]["code"]) == (status, code)


def test_silence_that_was_heard_is_empty_text(gateway, vertex):
    vertex.script(answer([]))
    assert post(gateway, response_format="verbose_json").json()["segments"] == []


@pytest.mark.parametrize("kind", ["wav", "mp3", "webm", "m4a"])
def test_a_long_recording_is_cut_at_quiet_moments(brief, vertex, kind):
    audio = recording(kind, 80, 8000, quiet=(38, 76))
    reply = post(brief, audio, response_format="diarized_json")
    lengths = sorted(seconds_in(data) for _, data in sent(vertex))
    assert (len(lengths), sum(lengths)) == (3, pytest.approx(80, abs=0.4))
    firsts = {}
    for segment in reply.json()["segments"]:
        firsts.setdefault(segment["speaker"], segment["start"])
    assert list(firsts) == list("ABCDE"), "nobody is said to be the same person in two pieces"
    assert (firsts["A"], int(firsts["C"]), int(firsts["E"])) == (0, 38, 76)
    assert reply.headers["x-gateway-adjusted"] == "speaker"


def test_a_piece_that_is_too_large_is_cut_again(gateway, vertex, monkeypatch):
    monkeypatch.setattr(recordings, "PIECE_BYTES", 4000)
    assert post(gateway, recording("mp3", 3)).status_code == 200
    assert len(pieces := [data for _, data in sent(vertex)]) > 1
    assert max(map(len, pieces)) <= 4000
    assert sum(map(seconds_in, pieces)) == pytest.approx(3, abs=0.2)


def test_times_follow_the_recording_through_its_gaps(gateway):
    audio = recording("webm", 12, skipped=(0, 1, *range(4, 10)), video=12)
    reply = post(gateway, audio, response_format="verbose_json", **{"timestamp_granularities[]": "word"}).json()
    starts = [word["start"] for word in reply["words"]]
    assert starts[:4] + starts[5:] == pytest.approx([2, 2.5, 3, 3.5, 10.5, 11, 11.5], abs=0.1)


@pytest.mark.parametrize(("kind", "status"), [("flac", 200), ("ogg", 200), ("webm", 200), ("mp3", 400)])
def test_damage_in_the_middle_is_not_passed_over_in_silence(gateway, kind, status):
    audio = bytearray(recording(kind, 10))
    tenth = len(audio) // 10
    audio[4 * tenth : 5 * tenth] = bytes(tenth)
    reply = post(gateway, bytes(audio))
    named = reply.headers["x-gateway-adjusted"] if reply.is_success else reply.json()["error"]["param"]
    assert (reply.status_code, named) == (status, "file")


def test_an_hour(gateway, vertex):
    minute = recording("mp3", 60, 8000, id3v2_version="0", write_xing="0")
    reply = post(gateway, minute * 60, response_format="verbose_json", **{"timestamp_granularities[]": "word"}).json()
    seconds = play("mp3", minute).seconds * 60
    assert (reply["duration"], len(vertex.requests())) == (pytest.approx(seconds, abs=0.01), 5)
    starts = [0, *(word["start"] for word in reply["words"]), seconds]
    assert all(0 <= later - start < 1.2 for start, later in pairwise(starts))
    assert reply["text"].split() == [word["word"] for word in reply["words"]]
    wait_until(lambda: gateway.parts.load.bytes == 0)


def test_pieces_go_side_by_side_and_come_in_order(brief, vertex):
    audio = recording("wav", 80, 8000, quiet=(38, 76))
    plain = post(brief, audio).json()["text"]
    vertex.reset()
    vertex.script({"status": 503, "stall": 0.2})
    *deltas, done = events_of(post(brief, audio, stream="true"))
    assert "".join(each["delta"] for each in deltas) == done["text"] == plain
    assert (len(deltas), len(vertex.requests())) == (3, 4), "only the piece that failed is sent again"


def test_a_piece_that_fails_fails_the_request_and_stops_the_others(brief, vertex):
    vertex.script({"stall": 600, "times": 2}, {"status": 400, "message": "No."})
    reply = post(brief, recording("wav", 80, 8000, quiet=(38, 76)))
    assert (reply.status_code, reply.json()["error"]["message"]) == (400, f"No. {PAID}")
    wait_until(lambda: vertex.stats()["disconnects"] == 2)


def test_an_sdk_does_not_buy_the_other_pieces_again(brief, vertex):
    vertex.script({"stall": 0.001, "times": 2}, {"status": 500, "times": None})
    audio, client = recording("wav", 80, 8000, quiet=(38, 76)), brief.openai().with_options(max_retries=2)
    with pytest.raises(openai.InternalServerError, match=PAID) as caught:
        client.audio.transcriptions.create(model=MODEL, file=audio)
    assert caught.value.request.headers["x-stainless-retry-count"] == "0"


def test_nor_does_it_after_a_shutdown(brief, vertex):
    vertex.script({"stall": 600, "times": None})
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(post, brief, recording("wav", 80, 8000, quiet=(38, 76)))
        wait_until(lambda: len(vertex.requests()) == 3)
        (request,) = brief.parts.load.requests
        request._task.get_loop().call_soon_threadsafe(request.interrupt, ApiError(503, "Shutting down."))
    assert (reply.result().status_code, reply.result().headers["x-should-retry"]) == (503, "false")


def test_a_failure_that_cost_nothing_may_be_retried(brief, vertex):
    vertex.script({"status": 500, "times": None})
    reply = post(brief)
    assert (reply.status_code, reply.headers.get("x-should-retry")) == (500, None)


def test_a_stream_gives_the_pieces_before_one_that_fails(brief, vertex):
    vertex.script({"stall": 0.3, "times": 2}, {"status": 400, "message": "No."})
    *deltas, failure = events_of(post(brief, recording("wav", 80, 8000, quiet=(38, 76)), stream="true"))
    assert [each["type"] for each in deltas] == ["transcript.text.delta"] * 2
    assert re.fullmatch(rf"No\. {PAID} The text so far covers its first 76\.\d seconds\.", failure["error"]["message"])


def test_processes_are_bounded_for_a_key_and_for_all():
    async def most_at_once(callers):
        cutters, inside, counts = recordings.Cutters(), [], []

        async def take(caller, size):
            async with cutters.turn(caller, size):
                inside.append(caller)
                await asyncio.sleep(0)
                counts.append(len(inside))
                inside.remove(caller)

        await asyncio.gather(*(take(caller, size) for caller in callers for size in (100, 10**7)))
        return max(counts)

    assert [asyncio.run(most_at_once(callers)) for callers in ("aaaaaa", "abcdef")] == [2, 4]


def test_no_process_is_started_without_room_for_it(gateway, vertex, monkeypatch):
    monkeypatch.setattr(recordings, "_Process", None)
    load, others = gateway.parts.load, [RequestContext("chat"), RequestContext("chat")]
    for other in others:
        load.count(other, int((load.limits.in_flight_mb / 2 - 10) * 2**20))
    reply = post(gateway)
    for other in others:
        load.leave(other)
    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "gateway_overloaded")


def test_decoding_stops_when_the_client_leaves(gateway, vertex):
    with left_open(gateway.http.build_request("POST", PATH, files={"file": recording("wav", 10)})):
        (process,) = wait_until(children)
        process.suspend()  # So it cannot end by itself.
    wait_until(lambda: not process.is_running())
    wait_until(lambda: gateway.parts.load.bytes == 0)
    assert not vertex.requests()


def test_explain(brief, vertex):
    audio = recording("wav", 80, 8000, quiet=(38, 76))
    shown = post(brief, audio, "/v1/explain?api=transcriptions", prompt="Hi", language="de").json()
    assert re.search(r"3 calls.* 0\.0, 38\.\d, 76\.\d seconds", shown["emulated"]["file"])
    assert shown["body"]["generationConfig"]["audioTranscriptionConfig"] == {"languageCodes": ["de-DE"]}
    assert (list(shown["adjusted"]), vertex.requests()) == (["prompt"], [])
