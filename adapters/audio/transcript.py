"""Gemini's transcript of one piece of a recording."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from adapters.audio.meter import FINAL, WholeMeter
from adapters.core import BAD_OUTPUT, ApiError, Json, bad_reply, read_payloads
from adapters.providers.reading import string
from adapters.providers.translation import WRONG_SHAPE

UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces between their words."""
_MOST_BETWEEN_WORDS = 40
_OPENING = "\"'“‘«„([¿¡「『（$£€"


class Word(NamedTuple):
    word: str
    written: str
    """With the punctuation and the space that the text has around it."""
    start: float
    end: float
    speaker: str


@dataclass(frozen=True, slots=True)
class Transcript:
    text: str
    words: list[Word]
    language: str | None = None


def gap_between(before: str, after: str) -> str:
    return "" if not (before and after) or (UNSPACED.match(before[-1]) and UNSPACED.match(after[0])) else " "


def joined(texts: list[str]) -> str:
    texts = [text for each in texts if (text := each.strip())]
    return "".join([gap_between(before, text) + text for before, text in zip(["", *texts], texts, strict=False)])


def read_transcript(reply: bytes) -> Transcript:
    try:
        candidates = [each for payload in read_payloads(reply, exact=False) for each in payload.get("candidates") or ()]
        parts = [part for each in candidates for part in (each.get("content") or {}).get("parts") or ()]
        return _transcript([part for part in parts if not part.get("thought")])
    except WRONG_SHAPE as error:
        raise bad_reply(f"Vertex AI's transcript has an unexpected shape ({type(error).__name__}).") from None


def _transcript(parts: list[Json]) -> Transcript:
    """A turn's text can be in its annotation, in its part, in another part, or nowhere but in its words."""
    turns: list[str] = []
    loose: list[str] = []
    words: list[Word] = []
    language = None
    for part in parts:
        if not (turn := part.get("audioTranscription")):
            loose.append(string(part.get("text", "")))
            continue
        speaker = string(turn.get("speakerLabel", ""))
        own = [_word(each, speaker) for each in turn.get("words") or () if each.get("word", "").strip()]
        turns.append(string(turn.get("text") or part.get("text") or joined([each.word for each in own])))
        words += own
        language = language or string(turn.get("languageCode", "")) or None
    text = max("".join(loose).strip(), joined(turns), key=len)
    return Transcript(text, _as_written(words, text), language)


def _word(given: Json, speaker: str) -> Word:
    start, end = (float(given.get(name, "0s").removesuffix("s")) for name in ("startOffset", "endOffset"))
    if not math.isfinite(start + end):
        raise ValueError("not a time")
    return Word(given["word"].strip(), "", start, end, speaker)


def _as_written(words: list[Word], text: str) -> list[Word]:
    """Words can come bare. If the text has them all in turn, it is shared out among them."""
    starts, place = list[int](), 0
    for word in words:
        found = text.find(word.word, place, place + len(word.word) + _MOST_BETWEEN_WORDS)
        if found < 0:
            pairs = zip(words, [*[each.word for each in words[1:]], ""], strict=True)
            return [each._replace(written=each.word + gap_between(each.word, after)) for each, after in pairs]
        starts.append(place + len(text[place:found].rstrip(_OPENING)) if starts else 0)
        place = found + len(word.word)
    ends = [*starts[1:], len(text)]
    return [word._replace(written=text[start:end]) for word, start, end in zip(words, starts, ends, strict=False)]


class TranscriptMeter(WholeMeter):
    """It lets through only a reply that can be used."""

    def __init__(self, *, is_timed: bool) -> None:
        super().__init__()
        self._is_timed = is_timed

    def plain(self, body: bytes) -> bytes:
        super().plain(body)
        transcript, usage = read_transcript(body), self.reported()
        if self._reason in (None, "stop") and not (transcript.text or (usage and usage.input_audio)):
            message = "Vertex AI did not hear the audio: it counted no audio tokens, and gave no text."
            raise ApiError(502, message, "audio_not_heard", headers=dict(FINAL))
        self.close()
        if self._is_timed and transcript.text and not transcript.words:
            raise bad_reply("Gemini's transcript has no times.", BAD_OUTPUT)
        return body
