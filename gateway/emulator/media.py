"""The clips that the emulator returns, as base64."""

import base64
from functools import lru_cache

from gateway.emulator.clip import lasting

MEDIA_TOKENS = 258


@lru_cache(maxsize=2)
def video(size: int, seconds: float) -> str:
    """The clip, padded to `size` bytes with a box that players skip."""
    clip = lasting(seconds)
    if (padding := size - len(clip)) >= 8:
        clip += padding.to_bytes(4) + b"free" + bytes(padding - 8)
    return base64.b64encode(clip).decode()
