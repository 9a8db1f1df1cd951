"""Reading Gemini's transcripts, joining them, and grouping their words into cues."""

import html
import json
import random
import re
from itertools import pairwise

import pytest

from adapters.audio.timeline import LONGEST_CUE_CHARACTERS, LONGEST_CUE_SECONDS, Span, Timeline
from adapters.audio.transcript import read_transcript
from adapters.audio.transcript_formats import EventWriter, write_reply
from adapters.audio.transcription import read_transcription
from adapters.core import Usage

WORDS = ["a", "the", "gateway", "Zürich", "3.5", "<b>", "R&D", "-->", "東京", "です", "antidisestablishmentarianism"]
AFTER = [" "] * 12 + [", ", ". ", "? ", ".\n\n", '." ']
CUE = re.compile(r"(\d\d):(\d\d):(\d\d)[,.](\d{3}) --> (\d\d):(\d\d):(\d\d)[,.](\d{3})\n(.+)")


def transcript(*parts):
    return read_transcript(json.dumps({"candidates": [{"content": {"parts": parts}}]}).encode())


def timed(*words):
    return [{"word": word, "startOffset": f"{n}s", "endOffset": f"{n + 0.5}s"} for n, word in enumerate(words)]


def asked(format_name):
    return read_transcription({"model": "m", "response_format": format_name})


def random_piece(chance, seconds, jitter):
    """Its parts, and each word's start. With `jitter`, times overlap, go back and leave the piece."""
    parts, starts, time = [], [], 0
    while time < seconds - 5 and chance.random() < 0.8:
        text, words = "", []
        while time < seconds - 5 and (not words or chance.random() < 0.93):
            time += chance.choice([0, 0, 0, 0.1, 2])
            start, time = time, time + chance.choice([0, 0.2, 0.4, 1])
            offsets = [f"{each + chance.uniform(-jitter, jitter):.3f}s" for each in (start, time)]
            words.append({"word": chance.choice(WORDS), "startOffset": offsets[0], "endOffset": offsets[1]})
            text += words[-1]["word"] + chance.choice(AFTER)
            starts.append(start)
        turn = {"speakerLabel": f"spk_{chance.randrange(3)}", "words": words}
        parts.append(chance.choice([{"text": text}, {}]) | {"audioTranscription": turn})
    return parts, starts


def squeezed(text):
    return "".join(text.split())


@pytest.mark.parametrize("seed", range(60))
def test_any_pieces_join_into_sound_cues(seed):
    chance, timeline, jitter = random.Random(seed), Timeline(), seed % 2 * 8
    writers = [EventWriter(asked(name), timeline) for name in ("json", "diarized_json")]
    start, starts, texts, speakers, streams = 0, [], [], [], [b"", b""]
    for _ in range(chance.randint(1, 14)):
        seconds = chance.uniform(1, 900)
        parts, own = random_piece(chance, seconds, jitter)
        known = len(timeline.words)
        timeline.add(Span(seconds, [(0, start)]), piece := transcript(*parts))
        assert all(
            start - 0.001 <= word.start <= word.end <= start + seconds + 0.001 for word in timeline.words[known:]
        )
        speakers += {word.speaker for word in timeline.words[known:]}
        streams = [stream + writer.news() for stream, writer in zip(streams, writers, strict=True)]
        starts += [start + each for each in own]
        texts.append(piece.text)
        start += seconds

    cues = timeline.cues
    assert len(speakers) == len(set(speakers)), "no label is used in two pieces"
    assert timeline.seconds == pytest.approx(start, abs=0.001)
    assert jitter or [word.start for word in timeline.words] == pytest.approx(starts, abs=0.002)
    assert squeezed(timeline.text) == squeezed("".join(texts)) == squeezed("".join(cue.text for cue in cues))
    assert all(cue.start <= cue.end <= following.start for cue, following in pairwise(cues))
    assert all(0 < len(cue.text) <= LONGEST_CUE_CHARACTERS for cue in cues)
    assert jitter or all(cue.end - cue.start <= LONGEST_CUE_SECONDS for cue in cues)
    for stream in streams:
        events = [json.loads(line[6:]) for line in stream.splitlines() if line]
        assert squeezed("".join(each.get("delta", "") for each in events)) == squeezed(timeline.text)

    for name, read in (("srt", lambda text: text.replace("→", "-->")), ("vtt", html.unescape)):
        *blocks, rest = write_reply(asked(name), timeline, Usage()).decode().removeprefix("WEBVTT\n\n").split("\n\n")
        assert not rest
        for number, (block, cue) in enumerate(zip(blocks, cues, strict=True), 1):
            *clocks, text = CUE.fullmatch(block.removeprefix(f"{number}\n")).groups()
            first, last = (int(h) * 3600 + int(m) * 60 + float(f"{s}.{ms}") for h, m, s, ms in (clocks[:4], clocks[4:]))
            assert (first, last) == pytest.approx((cue.start, cue.end), abs=0.0011)
            assert first < last and "-->" not in text and read(text) == cue.text


@pytest.mark.parametrize(
    ("parts", "text", "cues"),
    [
        ([{"audioTranscription": {"words": timed("Hi", "all")}}], "Hi all", ["Hi all"]),
        ([{"audioTranscription": {"words": timed("東京", "です")}}], "東京です", ["東京です"]),
        ([{"text": "Hi. ¿Qué?"}, {"audioTranscription": {"words": timed("Hi", "Qué")}}], "Hi. ¿Qué?", ["Hi.", "¿Qué?"]),
        ([{"text": "Hi", "audioTranscription": {"text": "Hi", "words": timed("Hi")}}] * 2, "Hi Hi", ["Hi Hi"]),
        ([{"text": "$5 now", "audioTranscription": {"words": timed("five", "now")}}], "$5 now", ["five now"]),
        ([{"text": "Hm", "thought": True}, {"text": "One, "}, {"text": "two.\n"}], "One, two.", []),
    ],
)
def test_the_shapes_in_which_text_comes(parts, text, cues):
    timeline = Timeline()
    timeline.add(Span(9, [(0, 0)]), transcript(*parts))
    assert (timeline.text, [cue.text for cue in timeline.cues]) == (text, cues)


def test_a_cue_ends_at_a_pause_and_at_a_new_speaker():
    turns = [
        {"speakerLabel": "spk:1", "words": timed("a", "b")},
        {"speakerLabel": "spk:0", "words": timed(*"..cd")[2:]},
    ]
    timeline = Timeline()
    timeline.add(Span(9, [(0, 100), (2.75, 200)]), transcript(*({"audioTranscription": turn} for turn in turns)))
    assert timeline.cues == [(100, 101.5, "a b", "A"), (102, 102.5, "c", "B"), (200.25, 200.75, "d", "B")]
