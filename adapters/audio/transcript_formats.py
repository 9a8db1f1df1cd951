"""A transcript, in each of OpenAI's formats."""

import html
import zlib
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from adapters.audio.timeline import Cue, Timeline
from adapters.audio.transcript import gap_between
from adapters.audio.transcription import Transcription
from adapters.core import DONE, Json, Usage, dumps, frame

MEDIA_TYPES = {"text": "text/plain", "srt": "text/plain", "vtt": "text/vtt"}
"""The other formats are JSON."""


class TokenUsage(TypedDict):
    type: Literal["tokens"]
    input_tokens: int
    output_tokens: int
    total_tokens: int
    input_token_details: dict[str, int]


class TranscriptReply(TypedDict):
    """The format `json`. `verbose_json` and `diarized_json` add `duration` and `segments`."""

    text: str
    usage: NotRequired[TokenUsage]


def write_reply(asked: Transcription, timeline: Timeline, usage: Usage) -> bytes:
    match asked.format:
        case "text":
            return f"{timeline.text}\n".encode()
        case "srt":
            return "".join([_srt(number, cue) for number, cue in enumerate(timeline.cues, 1)]).encode()
        case "vtt":
            return "".join(["WEBVTT\n\n", *map(_vtt, timeline.cues)]).encode()
        case "verbose_json":
            return dumps(_verbose(asked, timeline))
        case "diarized_json":
            segments = [_diarized(number, cue) for number, cue in enumerate(timeline.cues)]
            return dumps(_overview(timeline) | {"segments": segments, "usage": _tokens(usage)})
    return dumps({"text": timeline.text, "usage": _tokens(usage)})


class EventWriter:
    """Writes what a timeline has gained since it last looked."""

    def __init__(self, asked: Transcription, timeline: Timeline) -> None:
        self._is_diarized, self._timeline = asked.format == "diarized_json", timeline
        self._characters = self._cues = 0

    def news(self) -> bytes:
        cues, events = self._timeline.cues, []
        if delta := "" if self._is_diarized else self._timeline.text[self._characters :]:
            events.append({"type": "transcript.text.delta", "delta": delta})
        for number in range(self._cues, len(cues)) if self._is_diarized else ():
            segment, text = _diarized(number, cues[number]), cues[number].text
            delta = gap_between(cues[number - 1].text if number else "", text) + text
            events += [{"type": "transcript.text.delta", "delta": delta, "segment_id": segment["id"]}, segment]
        self._characters, self._cues = len(self._timeline.text), len(cues)
        return b"".join(map(frame, events))

    def ending(self, usage: Usage) -> bytes:
        return frame({"type": "transcript.text.done", "text": self._timeline.text, "usage": _tokens(usage)}) + DONE


def _tokens(usage: Usage) -> TokenUsage:
    return {
        "type": "tokens",
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "total_tokens": usage.total,
        "input_token_details": {"audio_tokens": usage.input_audio, "text_tokens": usage.input - usage.input_audio},
    }


def _overview(timeline: Timeline) -> Json:
    return {"task": "transcribe", "duration": timeline.seconds, "text": timeline.text}


def _verbose(asked: Transcription, timeline: Timeline) -> Json:
    reply = _overview(timeline) | {"language": timeline.language or asked.language or "unknown"}
    if "segment" in asked.granularities:
        reply["segments"] = [_segment(number, cue) for number, cue in enumerate(timeline.cues)]
    if "word" in asked.granularities:
        reply["words"] = [{"word": word.word, "start": word.start, "end": word.end} for word in timeline.words]
    return reply | {"usage": {"type": "duration", "seconds": timeline.seconds}}


def _segment(number: int, cue: Cue) -> Json:
    """Whisper's own measures are required. They have the values at which no client throws a segment away."""
    whispers = {"seek": 0, "tokens": [], "temperature": 0.0, "avg_logprob": 0.0, "no_speech_prob": 0.0}
    ratio = len(text := cue.text.encode()) / len(zlib.compress(text))
    return {"id": number, "start": cue.start, "end": cue.end, "text": cue.text, "compression_ratio": ratio, **whispers}


def _diarized(number: int, cue: Cue) -> Json:
    return {"type": "transcript.text.segment", "id": f"seg_{number}", **cue._asdict()}


def _srt(number: int, cue: Cue) -> str:
    return f"{number}\n{_times(cue, ',')}\n{cue.text.replace('-->', '→')}\n\n"


def _vtt(cue: Cue) -> str:
    return f"{_times(cue, '.')}\n{html.escape(cue.text, quote=False)}\n\n"


def _times(cue: Cue, point: str) -> str:
    """A cue must end after it starts."""
    start, end = round(cue.start * 1000), round(cue.end * 1000)
    return f"{_clock(start, point)} --> {_clock(max(end, start + 1), point)}"


def _clock(milliseconds: int, point: str) -> str:
    seconds = milliseconds // 1000
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{milliseconds % 1000:03}"
