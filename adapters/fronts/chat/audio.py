"""Speech, as OpenAI's clients ask for it and expect it."""

import base64
import io
import re
import wave

from adapters.core import bad_reply
from adapters.core.events import MediaOutput

DEFAULT_RATE = 24000
OPENAI_VOICES = {
    "alloy": "Kore", "ash": "Orus", "ballad": "Algieba", "cedar": "Iapetus", "coral": "Aoede", "echo": "Charon",
    "fable": "Puck", "marin": "Despina", "nova": "Leda", "onyx": "Fenrir", "sage": "Sulafat",
    "shimmer": "Zephyr", "verse": "Enceladus",
}  # fmt: skip
GEMINI_VOICES = (
    "Achernar", "Achird", "Algenib", "Algieba", "Alnilam", "Aoede", "Autonoe", "Callirrhoe", "Charon", "Despina",
    "Enceladus", "Erinome", "Fenrir", "Gacrux", "Iapetus", "Kore", "Laomedeia", "Leda", "Orus", "Puck", "Pulcherrima",
    "Rasalgethi", "Sadachbia", "Sadaltager", "Schedar", "Sulafat", "Umbriel", "Vindemiatrix", "Zephyr", "Zubenelgenubi",
)  # fmt: skip
_VOICES = OPENAI_VOICES | {voice.lower(): voice for voice in GEMINI_VOICES}
_UNKNOWN_SIZE = b"\xff\xff\xff\xff"


def gemini_voice(voice: str | None) -> str | None:
    return voice and _VOICES.get(voice.lower(), voice)


def read_samples(mime_type: str, encoded: str) -> tuple[int | None, bytes]:
    """The rate, if it is stated, and 16-bit mono samples. Gemini sends them bare or as WAV, by model."""
    try:
        data = base64.b64decode(encoded)
        if data.startswith(b"RIFF"):
            with wave.open(io.BytesIO(data)) as source:
                return source.getframerate(), source.readframes(source.getnframes())
    except (ValueError, EOFError, wave.Error):
        raise bad_reply("Vertex AI sent audio that cannot be read.") from None
    stated = re.search(r"rate=([1-9]\d{0,5})", mime_type)
    return int(stated[1]) if stated else None, data


def as_wav_file(samples: bytes, rate: int) -> bytes:
    with wave.open(file := io.BytesIO(), "wb") as output:
        output.setparams((1, 2, rate, 0, "NONE", ""))
        output.writeframes(samples)
    return file.getvalue()


def open_wav_header() -> bytes:
    """For samples that are still to come. As in OpenAI's own, its two sizes say "to the end of the file"."""
    header = as_wav_file(b"", DEFAULT_RATE)
    return header[:4] + _UNKNOWN_SIZE + header[8:-4] + _UNKNOWN_SIZE


def join_audio(pieces: list[MediaOutput], *, as_wav: bool) -> str:
    """Base64 of all their samples."""
    read = [read_samples(piece.mime_type, piece.data) for piece in pieces]
    rate = next((rate for rate, _ in reversed(read) if rate), DEFAULT_RATE)
    audio = b"".join([samples for _, samples in read])
    return base64.b64encode(as_wav_file(audio, rate) if as_wav else audio).decode()
