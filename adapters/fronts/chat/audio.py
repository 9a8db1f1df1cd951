"""Speech, as OpenAI's clients ask for it and expect it."""

import base64
import io
import re
import wave

from adapters.core import bad_reply
from adapters.core.events import MediaOutput

DEFAULT_RATE = 24000
_VOICES = {
    "alloy": "Kore", "ash": "Orus", "ballad": "Algieba", "cedar": "Iapetus", "coral": "Aoede", "echo": "Charon",
    "fable": "Puck", "marin": "Despina", "nova": "Leda", "onyx": "Fenrir", "sage": "Sulafat",
    "shimmer": "Zephyr", "verse": "Enceladus",
}  # fmt: skip


def gemini_voice(voice: str | None) -> str | None:
    return voice and _VOICES.get(voice.lower(), voice)


def join_audio(pieces: list[MediaOutput], *, as_wav: bool) -> str:
    """Base64 of 16-bit mono samples. Gemini sends them bare or as WAV, by model."""
    rate, samples = DEFAULT_RATE, []
    try:
        for piece in pieces:
            data = base64.b64decode(piece.data)
            if data.startswith(b"RIFF"):
                with wave.open(io.BytesIO(data)) as source:
                    rate, data = source.getframerate(), source.readframes(source.getnframes())
            elif stated := re.search(r"rate=([1-9]\d{0,5})", piece.mime_type):
                rate = int(stated[1])
            samples.append(data)
    except (ValueError, EOFError, wave.Error):
        raise bad_reply("Vertex AI sent audio that cannot be read.") from None
    audio = b"".join(samples)
    if as_wav:
        with wave.open(file := io.BytesIO(), "wb") as output:
            output.setparams((1, 2, rate, 0, "NONE", ""))
            output.writeframes(audio)
        audio = file.getvalue()
    return base64.b64encode(audio).decode()
