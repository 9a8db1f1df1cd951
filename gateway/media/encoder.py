"""Speech, encoded by FFmpeg as it comes. PyAV is large, so `encoding.py` imports this late, and in a thread."""

import math
import weakref
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple, cast

import av
import av.filter


class _Format(NamedTuple):
    muxer: str
    muxer_options: dict[str, str]
    codec: str
    codec_options: dict[str, str]


_FORMATS = {
    # Bare frames at one bit rate, each whole in itself: files can be joined, and their size tells their length.
    "mp3": _Format(
        "mp3",
        {"id3v2_version": "0", "write_xing": "0"},
        "libmp3lame",
        {"b": "96000", "reservoir": "0", "compression_level": "7"},
    ),
    # A page would otherwise wait for a second of sound.
    "opus": _Format("ogg", {"page_duration": "40000"}, "libopus", {"b": "48000", "compression_level": "5"}),
    "aac": _Format("adts", {}, "aac", {"b": "64000", "aac_coder": "fast"}),
    "flac": _Format("flac", {"metadata_header_padding": "0"}, "flac", {"frame_size": "960"}),
    "pcm": _Format("s16le", {}, "pcm_s16le", {}),
}
_TEMPOS = (0.5, 2)
"""One `atempo` filter refuses less, and skips samples for more."""


class _Sink(bytearray):
    """It cannot seek, so a muxer never goes back to what has been sent."""

    def write(self, data: bytes) -> None:
        self.extend(data)


class Encoder:
    """It takes 16-bit mono samples. One thread at a time may use it."""

    def __init__(self, format_name: str, rate: int, speed: float) -> None:
        chosen = _FORMATS[format_name]
        self._rate, self._sink, self._position = rate, _Sink(), 0
        options = chosen.muxer_options | {"flush_packets": "1"}
        self._file = av.open(self._sink, "w", chosen.muxer, container_options=options)
        weakref.finalize(self, self._file.close)  # Left open, it would keep its codec until the next collection.
        stream = self._file.add_stream(chosen.codec, rate, chosen.codec_options, layout="mono")
        self._stream = cast(av.AudioStream, stream)
        self._file.start_encoding()
        self._tempo = None if speed == 1 else _tempo_filter(rate, speed)

    def feed(self, samples: bytes) -> bytes:
        frame = av.AudioFrame("s16", "mono", len(samples) // 2)
        frame.planes[0].update(samples)
        frame.sample_rate, frame.time_base, frame.pts = self._rate, Fraction(1, self._rate), self._position
        self._position += frame.samples
        self._encode(frame)
        return self._take()

    def finish(self) -> bytes:
        lacking = self._rate // 4 - self._position if self._tempo else 0  # Of less, `atempo` can make nothing.
        padding = self.feed(bytes(2 * lacking)) if lacking > 0 else b""
        self._encode(None)
        self._file.mux(self._stream.encode(None))
        self._file.close()
        return padding + self._take()

    def _encode(self, frame: av.AudioFrame | None) -> None:
        for paced in self._paced(frame):
            self._file.mux(self._stream.encode(paced))

    def _paced(self, frame: av.AudioFrame | None) -> Iterator[av.AudioFrame]:
        if self._tempo is None:
            yield from [frame] if frame else []
            return
        self._tempo.push(frame)
        with suppress(BlockingIOError, EOFError):
            while True:
                yield cast(av.AudioFrame, self._tempo.pull())

    def _take(self) -> bytes:
        written = bytes(self._sink)
        self._sink.clear()
        return written


def _tempo_filter(rate: int, speed: float) -> av.filter.Graph:
    steps = [speed] if _TEMPOS[0] <= speed <= _TEMPOS[1] else [math.sqrt(speed)] * 2
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add("abuffer", f"sample_rate={rate}:sample_fmt=s16:channel_layout=mono:time_base=1/{rate}")
    short = graph.add("asetnsamples", f"n={rate // 50}:p=0")  # `atempo` holds back as much as one frame that it gets.
    tempos = [graph.add("atempo", str(step)) for step in steps]
    graph.link_nodes(source, short, *tempos, graph.add("abuffersink")).configure()
    return graph
