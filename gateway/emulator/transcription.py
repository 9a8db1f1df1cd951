"""Transcription: words at a steady pace, for as long as the audio lasts."""

import math
import re
from collections import Counter
from itertools import groupby

from gateway.emulator import signing
from gateway.emulator.durations import seconds_of
from gateway.emulator.models import Gemini
from gateway.emulator.wire import Exchange, Json, require, tokens

MAX_INLINE_CHARACTERS = 20_000_000
MAX_VOCABULARY = 1000
LINKED_SECONDS = 10
SECONDS_PER_WORD = 0.5
SENTENCE = ("This", "is", "what", "the", "emulator", "heard", "at", "{}.")
WORDS_PER_TURN = 2 * len(SENTENCE)
_LANGUAGE = re.compile(r"ceb|[a-z]{2,3}(-[A-Z][a-z]{3})?-([A-Z]{2}|419)")


def listen(body: Json, model: Gemini) -> float | None:
    """The seconds that a transcribing model hears. None if this is no transcription."""
    config = body.get("generationConfig", {}).get("audioTranscriptionConfig")
    parts = [part for content in body["contents"] for part in content["parts"]]
    files = [file for part in parts if (file := part.get("inlineData") or part.get("fileData"))]
    require(config is None or model.transcribes_seconds, "audio_transcription_config is not supported by this model.")
    if not model.transcribes_seconds or (config is None and not files):
        return None
    require(len(files) == 1, "The request must have exactly one audio part.")
    _check(config or {})
    kind, _, subtype = files[0]["mimeType"].partition("/")
    if kind == "video":  # Vertex answers 200, and has heard nothing.
        return 0
    require(kind == "audio", "The model supports only audio input.")
    if (data := files[0].get("data")) is None:
        return LINKED_SECONDS
    require(len(data) <= MAX_INLINE_CHARACTERS, "Request payload size exceeds the limit.")
    seconds = seconds_of(subtype, signing.decode(data) or b"")
    require(seconds > 0, "Failed to decode the audio.")
    require(seconds <= model.transcribes_seconds, f"The audio is longer than {model.transcribes_seconds} seconds.")
    return seconds


def _check(config: Json) -> None:
    for code in config.get("languageCodes", ()):
        require(_LANGUAGE.fullmatch(code), f"Unsupported language code: {code}.")
    require(len(config.get("customVocabulary", ())) <= MAX_VOCABULARY, "custom_vocabulary has too many phrases.")
    is_annotated = config.get("wordTimestamp") or config.get("diarization")
    require(config.get("mode") != "SMART" or not is_annotated, "SMART mode excludes word_timestamp and diarization.")


def write(exchange: Exchange, body: Json, seconds: float) -> tuple[list[Json], Counter[str]]:
    """The parts and their tokens. A rule's text takes the place of the usual words."""
    if not seconds:
        return [], Counter()
    config = body.get("generationConfig", {}).get("audioTranscriptionConfig", {})
    if exchange.rule.reply:
        words = exchange.rule.reply.text.split()
        pace = seconds / max(len(words), 1)
    else:
        pace = min(SECONDS_PER_WORD, seconds)
        words = [SENTENCE[n % len(SENTENCE)].format(math.floor(n * pace)) for n in range(math.floor(seconds / pace))]
    timed = [
        {"word": word, "startOffset": f"{n * pace:.3f}s", "endOffset": f"{(n + 0.8) * pace:.3f}s"}
        for n, word in enumerate(words)
    ]
    parts = []
    for turn, places in groupby(range(len(words)), lambda n: n // WORDS_PER_TURN if config.get("diarization") else 0):
        spoken = [timed[n] for n in places]
        text = " ".join(each["word"] for each in spoken)
        details: Json = {"speakerLabel": f"spk_{turn % 2 + 1}"} if config.get("diarization") else {}
        details |= {"words": spoken} if config.get("wordTimestamp") else {}
        parts.append({"text": text, "audioTranscription": {"text": text, **details}} if details else {"text": text})
    return parts, Counter(TEXT=tokens(" ".join(words)))
