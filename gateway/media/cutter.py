"""A program that checks a recording, and cuts it into pieces that Vertex takes. `recordings.py` runs it.

It reads the file from stdin. It writes a line of JSON for each piece, followed by the piece as base64, and then a line
that says how it ended. It imports nothing of the gateway, so that it starts quickly.
"""

import base64
import io
import json
import os
import resource
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate
from typing import Any, NamedTuple, cast

import av

# None of these names other files, as a playlist does. With no protocol, one that did could not open them.
_DEMUXERS = "wav,aiff,caf,mp3,aac,flac,ogg,amr,mov,matroska,mpeg,mpegts,avi,asf"
_DECODERS = (
    "mp3float,mp2float,mp2,aac,opus,vorbis,flac,alac,ac3,eac3,amrnb,amrwb,wmav2,gsm_ms,adpcm_ms,adpcm_ima_wav,pcm_u8,"
    "pcm_alaw,pcm_mulaw,pcm_s16le,pcm_s16be,pcm_s24le,pcm_s24be,pcm_s32le,pcm_s32be,pcm_f32le,pcm_f32be,pcm_f64le"
)
_OPENING = {"format_whitelist": _DEMUXERS, "codec_whitelist": _DECODERS, "protocol_whitelist": "none"}
_COPIED = {
    "mp3float": ("mp3", "audio/mpeg"), "aac": ("mp4", "audio/mp4"), "opus": ("webm", "audio/webm"),
    "vorbis": ("webm", "audio/webm"),
}  # fmt: skip
"""These codecs are copied into such a container. Any other becomes mono FLAC."""
_RATE = 16_000
"""Gemini hears no more."""
_LIMITS = {resource.RLIMIT_AS: 1536 * 2**20, resource.RLIMIT_CPU: 120, resource.RLIMIT_CORE: 0}
_MOST_OUTPUT_BYTES = 160_000_000
_MOST_UNITS = 100_000
"""In one piece, as each takes memory. Usual frames make half as many in 15 minutes, and Opus's shortest 360,000."""
_LEAST_SECONDS = 0.1
_GAP_SECONDS = 0.25
_MOST_ANCHORS = 1000
_QUIET_SECONDS = 0.3
_LOUDNESS_STRIDE = 29
_ADTS_SETTINGS = 0xFDC0
_ADTS_HEADER_BYTES = 7
_UNSIZED_WAV = 0x7FFF0000
"""Programs that stream a WAV state a size of at least this."""


class Refusal(Exception):
    """A code and a message for the client."""


class Unit(NamedTuple):
    """The least that can be cut off: a packet to copy, or a frame to encode."""

    content: Any
    seconds: float
    loudness: float
    time: float
    """In the recording."""


def _truncated() -> Refusal:
    return Refusal("invalid_audio", "The file is cut short: it ends before the audio that it announces.")


def _too_long(how: str) -> Refusal:
    return Refusal("audio_too_long", f"The recording is {how}. Send it in parts.")


class Source:
    def __init__(self, data: bytes, most_seconds: float) -> None:
        self._unreadable = self._packets = 0
        self._gap_seconds = 0.0
        self._most_seconds, self._seconds, self._reached = most_seconds, 0.0, 0.0
        self._file, self._size = _open(data), len(data)
        if not self._file.streams.audio:
            raise Refusal("invalid_audio", "The file has no sound track.")
        self.stream = cast(av.AudioStream, self._file.streams.best("audio") or self._file.streams.audio[0])
        self.codec = self.stream.codec_context.name if self.stream.codec_context else "unknown"
        if self.codec not in _DECODERS.split(","):
            raise Refusal("invalid_audio", f"The audio's codec ({self.codec}) is not supported. Convert it to MP3.")
        self._origin = (self._file.start_time or 0) / av.time_base
        self._check_length(self._stated_seconds())

    def units(self) -> Iterator[Unit]:
        """All of it is decoded: only that tells its true length, and that it is sound."""
        time = 0.0
        for content, frames, stated in self._copied() if self.codec in _COPIED else self._resampled():
            seconds = sum([frame.samples / frame.sample_rate for frame in frames])
            if stated is not None and stated - self._origin > time + _GAP_SECONDS:
                self._gap_seconds += stated - self._origin - time if self._seconds else 0
                time = stated - self._origin
            yield Unit(content, seconds, _loudness(frames[0]), time)
            time += seconds
            self._seconds += seconds
            self._check_length(self._seconds)
        self._check_whole()

    def flaws(self) -> list[str]:
        """Call it once all the units have been read."""
        tracks = len(self._file.streams.audio)
        flaws = [f"only one of its {tracks} sound tracks was transcribed"] if tracks > 1 else []
        if self._unreadable:
            flaws.append(f"{self._unreadable} of its packets could not be decoded, and were left out")
        elif self._gap_seconds:  # A muted microphone, or damage.
            flaws.append(f"{self._gap_seconds:.1f} seconds of it hold no audio that can be read")
        if (missing := self._missing_seconds()) > _GAP_SECONDS:
            flaws.append(f"it ends {missing:.1f} seconds before the length that it states")
        return flaws

    def _copied(self) -> Iterator[tuple[Any, list[av.AudioFrame], float | None]]:
        is_adts, settings = self.codec == "aac" and not self.stream.codec_context.extradata, set()
        for packet, frames in self._decoded():
            if packet.size:
                if is_adts:  # Each packet states its rate and channels, but an MP4 keeps only those of the first.
                    settings.add(int.from_bytes(bytes(packet)[2:4]) & _ADTS_SETTINGS)
                if len(settings) > 1:
                    raise Refusal("invalid_audio", "The audio changes its rate or channels midway. Convert it to MP3.")
                yield packet, frames, frames[0].time

    def _resampled(self) -> Iterator[tuple[Any, list[av.AudioFrame], float | None]]:
        rate = min(self.stream.codec_context.sample_rate or _RATE, _RATE)
        resampler = av.AudioResampler("s16", "mono", rate, frame_size=rate // 10 or 1, threads=1)
        for _, frames in self._decoded():
            for frame in frames:
                yield from ((each, [each], each.time) for each in resampler.resample(frame))
        yield from ((each, [each], None) for each in resampler.resample(None))

    def _decoded(self) -> Iterator[tuple[Any, list[av.AudioFrame]]]:
        index, decode = self.stream.index, self.stream.codec_context.decode
        for packet in self._demuxed():
            if (pts := packet.pts) is not None:
                self._reached = max(self._reached, (pts + (packet.duration or 0)) * float(packet.time_base))
            if packet.stream is not self.stream or (packet.size and packet.stream_index != index):
                continue
            self._packets += 1
            try:
                frames = [frame for frame in decode(packet) if frame.samples]
            except av.InvalidDataError:
                self._unreadable += 1
                continue
            if frames:
                yield packet, frames

    def _demuxed(self) -> Iterator[Any]:
        formats, end = self._file.format.name.split(","), 0
        # Where only the whole file has a stated length, its picture may go on after its sound.
        has_own_length = self.stream.duration and "asf" not in formats  # ASF gives each track the file's.
        try:
            for packet in self._file.demux(self.stream) if has_own_length else self._file.demux():
                # Only an MP4 is sure to be cut. In other formats, good recordings end with a part of a packet too.
                if packet.is_corrupt and "mp4" in formats:
                    raise _truncated()
                end = (packet.pos or 0) + packet.size
                yield packet
        except av.InvalidDataError:
            # A capture of a stream can stop inside a header, after the last of its audio.
            if "aac" not in formats or self._size - end >= _ADTS_HEADER_BYTES:
                raise

    def _stated_seconds(self) -> float:
        if self._file.duration_estimation_method == "bitrate":
            return 0
        if self.stream.duration and self.stream.time_base:
            return self.stream.duration * float(self.stream.time_base)
        return (self._file.duration or 0) / av.time_base

    def _missing_seconds(self) -> float:
        return self._stated_seconds() - max(self._reached, self._seconds)

    def _check_length(self, seconds: float) -> None:
        if seconds > self._most_seconds:
            raise _too_long(f"longer than {self._most_seconds / 3600:g} hours")

    def _check_whole(self) -> None:
        if self._missing_seconds() > self._stated_seconds() / 100 + _GAP_SECONDS:
            raise _truncated()
        if self._unreadable > 2 + self._packets / 20:
            raise Refusal("invalid_audio", "The file is damaged: much of its audio cannot be decoded.")
        if self._seconds < _LEAST_SECONDS - 1e-6:
            raise Refusal("audio_too_short", f"The file holds less than {_LEAST_SECONDS} seconds of audio.")


def _open(data: bytes) -> av.container.InputContainer:
    if _lacks_its_end(data):
        raise _truncated()
    options = _OPENING | ({"ignore_length": "1"} if _outgrew_its_header(data) else {})
    try:
        return av.open(io.BytesIO(data), "r", container_options=options)
    except av.FFmpegError:
        if data[4:8] == b"ftyp" and b"moov" not in data:
            raise Refusal("invalid_audio", "The file is cut short, or is no recording: it has no MP4 index.") from None
        formats = "flac, m4a, mp3, mp4, mpeg, ogg, wav and webm"
        raise Refusal("invalid_audio", f"The file is not audio that can be read. The formats are {formats}.") from None


def _wav_size(data: bytes) -> int | None:
    """As its header states it."""
    return 8 + int.from_bytes(data[4:8], "little") if data.startswith(b"RIFF") and data[8:12] == b"WAVE" else None


def _outgrew_its_header(data: bytes) -> bool:
    """A recorder that saves as it goes may leave an early size in the header. FFmpeg would stop there."""
    size = _wav_size(data)
    return size is not None and len(data) > size + 1024 and not data.startswith((b"ID3", b"id3 ", b"LIST"), size)


def _lacks_its_end(data: bytes) -> bool:
    """For the formats whose length FFmpeg takes from what is there."""
    if size := _wav_size(data):
        return len(data) + 72 < size < _UNSIZED_WAV  # Some writers count the header twice.
    if data.startswith(b"OggS"):
        page = data[data.rindex(b"OggS") :]
        if len(page) < 27:
            return True
        size, is_last = 27 + page[26] + sum(page[27 : 27 + page[26]]), page[5] & 4
        return len(page) < size or (len(page) > size and not is_last)
    return False


def _loudness(frame: av.AudioFrame) -> float:
    """From a few samples of its first channel."""
    kind = "h" if frame.format.bytes == 2 else "f"
    plane = memoryview(cast(bytes, frame.planes[0]))[: frame.samples * struct.calcsize(kind)]
    samples = plane.cast(cast(Any, kind))[::_LOUDNESS_STRIDE]
    return float(sum(map(abs, samples)) / len(samples))


def _quietest(units: list[Unit], first: float, last: float) -> int:
    """The place to cut: the middle of the quietest moment between those shares of the units."""
    low, high = int(first * len(units)), int(last * len(units)) + 1
    width = min(max(round(_QUIET_SECONDS / units[low].seconds), 1), high - low)
    totals = [0, *accumulate(unit.loudness for unit in units[low:high])]
    start = min(reversed(range(len(totals) - width)), key=lambda place: totals[place + width] - totals[place])
    return min(max(low + start + width // 2, 1), len(units) - 1)


@dataclass
class Cutter:
    source: Source
    piece_seconds: float
    piece_bytes: int
    written: int = 0

    def run(self) -> None:
        held: list[Unit] = []
        seconds = 0.0
        for unit in self.source.units():
            while len(held) > 1 and (seconds + unit.seconds > self.piece_seconds or len(held) > _MOST_UNITS):
                cut = _quietest(held, 0.95, 0.995)
                self._send(held[:cut])
                del held[:cut]
                seconds = sum([each.seconds for each in held])
            held.append(unit)
            seconds += unit.seconds
        self._send(held)

    def _send(self, units: list[Unit]) -> None:
        mime_type, data = self._copy(units) if self.source.codec in _COPIED else _encode(units)
        if len(data) > self.piece_bytes and len(units) > 1:
            del data
            cut = _quietest(units, 0.45, 0.55)
            self._send(units[:cut])
            self._send(units[cut:])
            return
        self.written += len(data)
        if self.written > _MOST_OUTPUT_BYTES:
            raise _too_long(f"more than {_MOST_OUTPUT_BYTES // 10**6} MB once it has been converted")
        encoded, seconds = base64.b64encode(data), round(sum([unit.seconds for unit in units]), 6)
        _tell({"size": len(encoded), "type": mime_type, "seconds": seconds, "anchors": _anchors(units)}, encoded)

    def _copy(self, units: list[Unit]) -> tuple[str, bytes]:
        muxer, mime_type = _COPIED[self.source.codec]
        try:
            return mime_type, self._muxed(units, muxer)
        except av.InvalidDataError:
            if muxer != "mp3":
                raise
            # Files of different rates were joined, so no header fits them all. Bare frames need none.
            return mime_type, b"".join([bytes(unit.content) for unit in units])

    def _muxed(self, units: list[Unit], muxer: str) -> bytes:
        rate, position = self.source.stream.codec_context.sample_rate, 0
        tick = Fraction(1, rate)
        with av.open(file := io.BytesIO(), "w", muxer) as output:
            stream = output.add_stream_from_template(self.source.stream)
            stream.time_base = tick
            for packet, seconds, _, _ in units:
                packet.stream, packet.time_base, packet.duration = stream, tick, (ticks := round(seconds * rate) or 1)
                packet.pts = packet.dts = position
                position += ticks
                output.mux_one(packet)
        return file.getvalue()


def _encode(units: list[Unit]) -> tuple[str, bytes]:
    rate, position = units[0].content.sample_rate, 0
    with av.open(file := io.BytesIO(), "w", "flac", container_options={"metadata_header_padding": "0"}) as output:
        stream = output.add_stream("flac", rate, {"compression_level": "1"}, layout="mono")
        for frame, *_ in units:
            frame.time_base, frame.pts = Fraction(1, rate), position
            position += frame.samples
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return "audio/flac", file.getvalue()


def _anchors(units: Iterable[Unit]) -> list[tuple[float, float]]:
    """A piece is written without the recording's gaps. These give its times back."""
    anchors: list[tuple[float, float]] = []
    own = 0.0
    for unit in units:
        if not anchors or unit.time - own > anchors[-1][1] - anchors[-1][0] + _GAP_SECONDS / 2:
            anchors.append((own, unit.time))
        own += unit.seconds
    return anchors[:: len(anchors) // _MOST_ANCHORS + 1]


def _tell(line: dict[str, Any], data: bytes = b"") -> None:
    sys.stdout.buffer.write(json.dumps(line).encode() + b"\n")
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def _read_input(*, is_base64: bool) -> bytes:
    data = sys.stdin.buffer.read()
    if is_base64:
        text = data.partition(b",")[2] if data.startswith(b"data:") else data
        try:
            text = text.translate(bytes.maketrans(b"-_", b"+/"), b" \t\r\n=")
            data = base64.b64decode(text + b"=" * (-len(text) % 4), validate=True)
        except ValueError:
            raise Refusal("invalid_audio", "The audio is not base64.") from None
    if not data:
        raise Refusal("invalid_audio", "The file is empty.")
    return data


def main(order: dict[str, Any]) -> None:
    os.nice(10)  # The gateway's streams come first.
    for limit, value in _LIMITS.items():
        with suppress(ValueError, OSError):  # It is lower already, or this system does not have it.
            resource.setrlimit(limit, (value, resource.getrlimit(limit)[1]))
    try:
        source = Source(_read_input(is_base64=order["is_base64"]), order["most_seconds"])
        Cutter(source, order["piece_seconds"], order["piece_bytes"]).run()
        _tell({"flaws": source.flaws()})
    except Refusal as refusal:
        _tell({"refusal": refusal.args})
    except (av.FFmpegError, ValueError, MemoryError):
        _tell({"refusal": ("invalid_audio", "The file is damaged or cut short: its audio cannot be decoded.")})


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
