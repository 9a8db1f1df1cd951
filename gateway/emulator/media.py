"""The small images, sounds and clips that the emulator returns, as base64."""

import base64
import io
import wave
from functools import lru_cache

from gateway.emulator.clip import lasting

MEDIA_TOKENS = 258


def speech(*, wav: bool) -> dict[str, str]:
    samples = bytes(4800)  # A tenth of a second of silence.
    if not wav:
        return {"mimeType": "audio/L16;codec=pcm;rate=24000", "data": base64.b64encode(samples).decode()}
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 24_000, 0, "NONE", ""))
        writer.writeframes(samples)
    return {"mimeType": "audio/wav", "data": base64.b64encode(file.getvalue()).decode()}


@lru_cache(maxsize=2)
def video(size: int, seconds: float) -> str:
    """The clip, padded to `size` bytes with a box that players skip."""
    clip = lasting(seconds)
    if (padding := size - len(clip)) >= 8:
        clip += padding.to_bytes(4) + b"free" + bytes(padding - 8)
    return base64.b64encode(clip).decode()
