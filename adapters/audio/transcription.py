"""OpenAI's request for a transcript."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from adapters.audio.languages import language_codes
from adapters.audio.request import AudioOptions, new_conversation
from adapters.catalog import Model
from adapters.core import Adjustments, Conversation, Json, invalid, unsupported, validate
from adapters.core.conversation import Media, Message
from adapters.core.jsonio import MAX_FIELD_NAME
from adapters.core.upload import Upload
from adapters.core.validation import Number

DEFAULT_MODEL = "gemini-3.5-transcribe"
NATIVE_OPTION = "audio_transcription_config"
MOST_TOKENS_PER_SECOND = 32
"""Of a transcript: ten times those of usual speech. The limit lets a budget hold little for a short recording."""
SPARE_TOKENS = 1000
Format = Literal["json", "text", "srt", "vtt", "verbose_json", "diarized_json"]
_TIMED = ("srt", "vtt", "verbose_json", "diarized_json")
_STREAMED = ("json", "text", "diarized_json")
_REFUSED = {
    "include": "Gemini gives no logprobs for a transcript.",
    "known_speaker_names": "Gemini cannot match speakers to samples. They are labelled A, B and so on.",
    "known_speaker_references": "Gemini cannot match speakers to samples. They are labelled A, B and so on.",
}
_UNUSED = {
    "prompt": "this model takes no prompt; list names and terms in 'keywords'",
    "temperature": "this model does not take it",
}
# A form cannot tell a list of one from a value.
_AS_LIST = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_Language = Annotated[str, Field(max_length=64)]


class InputAudio(TypedDict, total=False):
    """`data` is base64. The bytes decide the type, so `format` is not read."""

    data: str
    format: str


class TranscriptionOptions(AudioOptions, total=False):
    response_format: Format
    stream: bool
    language: _Language
    languages: Annotated[list[_Language], Field(max_length=100), _AS_LIST]
    keywords: Annotated[list[Annotated[str, Field(max_length=200)]], Field(max_length=1000), _AS_LIST]
    timestamp_granularities: Annotated[list[Literal["word", "segment"]], _AS_LIST]
    chunking_strategy: str | dict[str, Any]
    prompt: str
    temperature: Number


class TranscriptionRequest(TranscriptionOptions, total=False):
    """A form has `file`, and JSON has `input_audio`. Other fields are named in `x-gateway-adjusted`."""

    file: bytes
    input_audio: InputAudio


@dataclass(frozen=True, slots=True)
class Transcription:
    conversation: Conversation
    """It has no audio yet."""
    config: Json
    format: Format
    stream: bool
    granularities: list[Literal["word", "segment"]]
    language: str | None
    """As the client named it, if it named just one that was sent."""

    @property
    def is_timed(self) -> bool:
        return self.format in _TIMED

    def of_piece(self, mime_type: str, data: str, seconds: float) -> Conversation:
        messages = [Message("user", [Media("audio", "file", mime_type, data)])]
        return replace(self.conversation, messages=messages, max_tokens=most_tokens(seconds))


def most_tokens(seconds: float) -> int:
    return SPARE_TOKENS + math.ceil(seconds) * MOST_TOKENS_PER_SECOND


def transcribes(model: Model) -> bool:
    return model.upstream == "gemini" and model.profile.purpose == "transcription"


def check_model(model: Model) -> None:
    if not transcribes(model):
        message = (
            f"{model.id} is not a transcription model. Use {DEFAULT_MODEL}. To ask a chat model about audio, send it "
            "an `input_audio` part at POST /v1/chat/completions."
        )
        raise invalid(message, "model", "unsupported_model")


def take_audio(body: Json) -> tuple[str, bytes | str]:
    """The name of its field, and its bytes or their base64. The body lets go of it."""
    file, inline = body.pop("file", None), body.pop("input_audio", None)
    if file is None and inline is None:
        message = "Missing required parameter: 'file' in a form, or 'input_audio' in JSON."
        raise invalid(message, "file", "missing_required_parameter")
    if file is not None and inline is not None:
        raise invalid("Send 'file' or 'input_audio', not both.", "input_audio")
    if isinstance(file, Upload):
        return "file", file.data
    if file is not None:
        raise invalid("'file' must be one file, as `curl -F file=@talk.mp3` sends.", "file", "invalid_value")
    if not (isinstance(inline, dict) and isinstance(inline.get("data"), str)):
        raise invalid("'input_audio' must be an object whose 'data' is base64.", "input_audio", "invalid_value")
    return "input_audio", inline["data"]


def read_transcription(body: Json) -> Transcription:
    for name, reason in _REFUSED.items():
        if body.get(name):
            raise unsupported(reason, name)
    options = validate(TranscriptionOptions, body)
    format_name, stream = options.get("response_format", "json"), options.get("stream", False)
    if stream and format_name not in _STREAMED:
        raise unsupported(f"A stream cannot hold {format_name}. Use {', '.join(_STREAMED)}, or no stream.", "stream")
    conversation = new_conversation(body, frozenset({*TranscriptionOptions.__annotations__, *_REFUSED}), NATIVE_OPTION)
    _note_the_unused(options, conversation.adjustments)

    named = {"language": [options.get("language", "")], "languages": options.get("languages", [])}
    codes = language_codes(named, conversation.adjustments)
    own = {
        "languageCodes": codes,
        "customVocabulary": [keyword for keyword in options.get("keywords", ()) if keyword.strip()],
        "wordTimestamp": format_name in _TIMED,
        "diarization": format_name == "diarized_json",
    }
    config = _native_config(conversation) | {name: value for name, value in own.items() if value}
    if format_name in _TIMED and str(config.get("mode")).upper() == "SMART":
        del config["mode"]
        conversation.adjustments[f"google.{NATIVE_OPTION}.mode"] = f"SMART gives no times, which {format_name} needs"
    language = (options.get("language") or named["languages"][0]) if len(codes) == 1 else None
    granularities = options.get("timestamp_granularities") or ["segment"]
    return Transcription(
        conversation, {"audioTranscriptionConfig": config}, format_name, stream, granularities, language
    )


def _native_config(conversation: Conversation) -> Json:
    native = conversation.google.pop(NATIVE_OPTION, {})
    if not isinstance(native, dict):
        raise invalid(f"Invalid 'google.{NATIVE_OPTION}': it must be an object.", "google", "invalid_value")
    return {to_camel(name[:MAX_FIELD_NAME]): value for name, value in native.items()}


def _note_the_unused(options: TranscriptionOptions, adjustments: Adjustments) -> None:
    adjustments |= {name: reason for name, reason in _UNUSED.items() if options.get(name)}
    if options.get("chunking_strategy", "auto") != "auto":
        adjustments["chunking_strategy"] = "the gateway cuts only a long recording, and chooses where"
    if options.get("timestamp_granularities") and options.get("response_format") != "verbose_json":
        adjustments["timestamp_granularities"] = "only verbose_json takes it"
