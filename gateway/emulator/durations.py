"""How long an audio file is, read without a codec: so it needs no FFmpeg, and shares none of its mistakes."""

import struct
from collections.abc import Callable

_MP3_KILOBITS = {
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
_MP3_DIVISORS = {3: 1, 2: 2, 0: 4}  # Of the sample rate, for MPEG 1, 2 and 2.5.
_USUAL_BYTES_PER_SECOND = 8000


def _after(data: bytes, mark: bytes) -> int:
    return data.index(mark) + len(mark)


def _wav(data: bytes) -> float:
    bytes_per_second: int = struct.unpack_from("<I", data, _after(data, b"fmt ") + 12)[0]
    return (len(data) - _after(data, b"data") - 4) / bytes_per_second


def _flac(data: bytes) -> float:
    fields = int.from_bytes(data[_after(data, b"fLaC") + 14 :][:8])
    return (fields & (2**36 - 1)) / (fields >> 44) or _by_size(data)


def _mp3(data: bytes) -> float:
    place, seconds = 0, 0.0
    if data.startswith(b"ID3"):
        place = 10 + sum(byte << shift for byte, shift in zip(data[6:10], (21, 14, 7, 0), strict=True))
    while data[place : place + 1] == b"\xff":
        version, settings = data[place + 1] >> 3 & 3, data[place + 2]
        rate = (44100, 48000, 32000)[settings >> 2 & 3] // _MP3_DIVISORS[version]
        samples, kilobits = 1152 if version == 3 else 576, _MP3_KILOBITS[version == 3][settings >> 4]
        place += max(samples * 125 * kilobits // rate + (settings >> 1 & 1), 1)
        seconds += samples / rate
    return seconds


def _mp4(data: bytes) -> float:
    header = _after(data, b"mvhd")
    scale, length = struct.unpack_from(">20xIQ" if data[header] else ">12xII", data, header)
    return length / scale or _by_size(data)


def _ogg(data: bytes) -> float:
    rate = 48000 if b"OpusHead" in data[:100] else struct.unpack_from("<I", data, _after(data, b"\1vorbis") + 5)[0]
    samples: int = struct.unpack_from("<q", data, data.rindex(b"OggS") + 6)[0]
    return samples / rate


def _webm(data: bytes) -> float:
    data.index(b"\x1a\x45\xdf\xa3", 0, 4)
    if (place := data.find(b"\x44\x89\x88", 0, 1024)) < 0:  # A browser's recorder states none.
        return _by_size(data)
    milliseconds: float = struct.unpack_from(">d", data, place + 3)[0]
    return milliseconds / 1000


def _by_size(data: bytes) -> float:
    return len(data) / _USUAL_BYTES_PER_SECOND


_READERS: dict[str, Callable[[bytes], float]] = {
    "wav": _wav, "flac": _flac, "mpeg": _mp3, "mp3": _mp3, "mpga": _mp3, "mp4": _mp4, "m4a": _mp4, "ogg": _ogg,
    "webm": _webm, "aac": _by_size, "x-aac": _by_size, "pcm": _by_size,
}  # fmt: skip


def seconds_of(subtype: str, data: bytes) -> float:
    """Zero, if it is not audio of that type."""
    try:
        return _READERS[subtype](data)
    except (LookupError, ValueError, ZeroDivisionError, struct.error):
        return 0
