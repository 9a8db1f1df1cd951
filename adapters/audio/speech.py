"""OpenAI's request for speech, and Gemini's reply to it as samples."""

import base64
from dataclasses import dataclass
from typing import Annotated, Literal, Required

from pydantic import Field
from pydantic.alias_generators import to_snake
from typing_extensions import TypedDict

from adapters.audio.meter import WholeMeter
from adapters.audio.request import AudioOptions, new_conversation
from adapters.catalog import Model
from adapters.core import BAD_OUTPUT, DONE, Conversation, Json, Usage, bad_reply, frame, invalid, validate
from adapters.core.conversation import Message, Text
from adapters.core.jsonio import MAX_FIELD_NAME
from adapters.fronts.chat.audio import DEFAULT_RATE, GEMINI_VOICES, gemini_voice, read_samples

DEFAULT_MODEL = "gemini-3.8-flash-tts"
DEFAULT_VOICE = "alloy"
MAX_CHARACTERS = 4096
Format = Literal["mp3", "opus", "aac", "flac", "wav", "pcm"]
MEDIA_TYPES: dict[Format, str] = {
    "mp3": "audio/mpeg", "opus": "audio/ogg", "aac": "audio/aac", "flac": "audio/flac", "wav": "audio/wav",
    "pcm": "audio/pcm",
}  # fmt: skip
_Words = Annotated[str, Field(max_length=MAX_CHARACTERS)]


class VoiceId(TypedDict):
    id: str


class SpeechRequest(AudioOptions, total=False):
    """Other fields are named in `x-gateway-adjusted`."""

    input: Required[_Words]
    voice: str | VoiceId
    instructions: _Words
    response_format: Format
    speed: Annotated[float, Field(ge=0.25, le=4)]
    stream_format: Literal["audio", "sse"]


@dataclass(frozen=True, slots=True)
class Speech:
    conversation: Conversation
    format: Format
    speed: float
    as_events: bool

    def emulated(self) -> dict[str, str]:
        emulated = {} if self.format == "pcm" else {"response_format": "the gateway makes it from Gemini's samples"}
        return emulated | ({} if self.speed == 1 else {"speed": "the gateway changes the tempo, and keeps the pitch"})


def speaks(model: Model) -> bool:
    return model.upstream == "gemini" and model.profile.purpose == "speech"


def check_model(model: Model) -> None:
    if not speaks(model):
        raise invalid(f"{model.id} does not speak. Use {DEFAULT_MODEL}.", "model", "unsupported_model")


def read_speech(body: Json) -> Speech:
    request = validate(SpeechRequest, body)
    if not request["input"].strip():
        raise invalid("'input' has nothing to say.", "input", "invalid_value")
    conversation = new_conversation(body, frozenset(SpeechRequest.__annotations__), "speech_config")
    conversation.stream = True
    if instructions := request.get("instructions", "").strip():
        conversation.messages.append(Message("system", [Text(instructions)]))
    conversation.messages.append(Message("user", [Text(request["input"])]))
    _choose_voice(request.get("voice"), conversation)
    as_events = request.get("stream_format") == "sse"
    return Speech(conversation, request.get("response_format", "mp3"), request.get("speed", 1), as_events)


def _choose_voice(asked: str | VoiceId | None, conversation: Conversation) -> None:
    native = conversation.google.get("speech_config", {})
    config = {to_snake(name[:MAX_FIELD_NAME]): value for name, value in native.items()}
    if not config.keys() & {"voice_config", "multi_speaker_voice_config"}:
        name = gemini_voice((asked["id"] if isinstance(asked, dict) else asked or "").strip() or DEFAULT_VOICE)
        # Every model takes the first form, but only for these voices.
        is_prebuilt = name in GEMINI_VOICES
        config["voice_config"] = {"prebuilt_voice_config": {"voice_name": name}} if is_prebuilt else {"voice": name}
    elif asked:
        conversation.adjustments["voice"] = "google.speech_config takes its place"
    conversation.google["speech_config"] = config


class SpeechMeter(WholeMeter):
    """The frames that it gives are bare samples: 16-bit, mono, at 24 kHz."""

    _has_spoken = False
    _half_sample = b""

    def close(self) -> bytes:
        ending = super().close()
        if not self._has_spoken:
            raise bad_reply("Gemini's reply has no audio.", BAD_OUTPUT)
        return ending

    def _read(self, payload: Json) -> None:
        super()._read(payload)
        self.has_output = self._has_spoken  # Until there is sound, an error keeps its status and can be retried.

    def _frame(self, payload: Json, data: bytes) -> bytes:
        samples = self._half_sample
        for candidate in (payload.get("candidates") or ())[:1]:
            for part in (candidate.get("content") or {}).get("parts") or ():
                samples += _samples_in(part["inlineData"]) if "inlineData" in part else b""
        whole = len(samples) & ~1
        self._half_sample = samples[whole:]
        self.has_output = self._has_spoken = self._has_spoken or whole > 0
        return samples[:whole]


def _samples_in(blob: Json) -> bytes:
    mime_type = blob["mimeType"].lower()
    rate, samples = read_samples(mime_type, blob.get("data", ""))
    if rate not in (None, DEFAULT_RATE) or not mime_type.startswith(("audio/l16", "audio/pcm", "audio/wav")):
        raise bad_reply(f"Vertex AI sent {mime_type[:100]}, and not samples at 24 kHz.", BAD_OUTPUT)
    return samples


def audio_event(audio: bytes) -> bytes:
    return frame({"type": "speech.audio.delta", "audio": base64.b64encode(audio).decode()})


def last_events(usage: Usage) -> bytes:
    counts = {"input_tokens": usage.input, "output_tokens": usage.output, "total_tokens": usage.total}
    return frame({"type": "speech.audio.done", "usage": counts}) + DONE
