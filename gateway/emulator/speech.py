"""Speech: a tone that lasts as long as its text would take to say."""

import base64
import io
import math
import struct
import wave
from collections import Counter

from gateway.emulator import author
from gateway.emulator.models import Gemini
from gateway.emulator.wire import Exchange, Json, require

RATE = 24_000
SECONDS_PER_CHARACTER = 0.06
TOKENS_PER_SECOND = 25
PIECE_BYTES = 9600  # A fifth of a second.
VOICES = """achernar achird algenib algieba alnilam aoede autonoe callirrhoe charon despina enceladus erinome fenrir
gacrux iapetus kore laomedeia leda orus puck pulcherrima rasalgethi sadachbia sadaltager schedar sulafat umbriel
vindemiatrix zephyr zubenelgenubi"""
_PERIOD = 80  # Of 300 Hz, in samples.
_WAVE = struct.pack(f"<{_PERIOD}h", *(round(8000 * math.sin(math.tau * step / _PERIOD)) for step in range(_PERIOD)))


def tokens_in(seconds: float) -> int:
    return math.ceil(round(seconds * TOKENS_PER_SECOND, 6))


def speak(exchange: Exchange, body: Json, model: Gemini, ending: Json) -> tuple[list[Json], Counter[str]]:
    """The parts and their tokens. A speech that runs out of tokens changes `ending`."""
    config = body["generationConfig"]
    require(config["responseModalities"] == ["AUDIO"], "The model supports only the response modality AUDIO.")
    _check_voices(config.get("speechConfig", {}), exchange.location)
    seconds = len(author.text_of(body["contents"][-1]["parts"])) * SECONDS_PER_CHARACTER
    longest = config.get("maxOutputTokens", model.max_output) / TOKENS_PER_SECOND
    ending["finishReason"] = "MAX_TOKENS" if seconds > longest else "STOP"
    seconds = min(seconds, longest)
    count = round(seconds * RATE)
    samples = (_WAVE * (count // _PERIOD + 1))[: 2 * count]
    is_streamed = exchange.verb == "streamGenerateContent"
    if _wants_wav(config, by_default=model.fixed_sampling and not is_streamed):
        mime_type, samples = "audio/wav", _wav(samples)
    else:
        mime_type = f"audio/L16;codec=pcm;rate={RATE}"
    size = PIECE_BYTES if is_streamed else len(samples) + 1
    encoded = [base64.b64encode(samples[start : start + size]).decode() for start in range(0, len(samples), size)]
    parts = [{"inlineData": {"mimeType": mime_type, "data": data}} for data in encoded]
    return parts, Counter(AUDIO=tokens_in(seconds))


def _check_voices(config: Json, location: str) -> None:
    speakers = config.get("multiSpeakerVoiceConfig", {}).get("speakerVoiceConfigs", ())
    require(not (speakers and "voiceConfig" in config), "voice_config and multi_speaker_voice_config are exclusive.")
    for voice in filter(None, [each.get("voiceConfig") for each in (config, *speakers)]):
        require(len(voice) == 1, "required oneof field 'voice_config' must have one initialized field")
        name = voice.get("voice") or voice.get("prebuiltVoiceConfig", {}).get("voiceName", "")
        is_projects = voice.get("voice", "").startswith("voice_") and location == "global"
        is_in_library = "-" in voice.get("voice", "")
        require(is_projects or is_in_library or name.lower() in VOICES.split(), f"Voice {name} is not supported.")


def _wants_wav(config: Json, *, by_default: bool) -> bool:
    asked = [each["audio"].get("mimeType") for each in config.get("responseFormat", ()) if "audio" in each]
    require(set(asked) <= {"AUDIO_WAV", "AUDIO_L16"}, "The audio response format is not supported.")
    return "AUDIO_WAV" in asked if asked else by_default


def _wav(samples: bytes) -> bytes:
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, RATE, 0, "NONE", ""))
        writer.writeframes(samples)
    return file.getvalue()
