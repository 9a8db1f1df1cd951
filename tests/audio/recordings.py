"""Recordings, made for the tests."""

import io
import math
from array import array
from functools import cache

import av

KINDS = {
    "wav": ("wav", "pcm_s16le"),
    "mp3": ("mp3", "libmp3lame"),
    "flac": ("flac", "flac"),
    "ogg": ("ogg", "libopus"),
    "webm": ("webm", "libopus"),
    "m4a": ("ipod", "aac"),
    "aac": ("adts", "aac"),
    "mkv": ("matroska", "aac"),
    "mpeg": ("mpeg", "mp2"),
    "aiff": ("aiff", "pcm_s16be"),
}
PITCH = 400


class Pipe(bytearray):
    """A muxer cannot go back to state the length, as in a browser's recorder."""

    def write(self, data):
        self.extend(data)

    def getvalue(self):
        return bytes(self)


@cache
def recording(kind, seconds, rate=16000, quiet=(), skipped=(), video=0, live=False, layout="mono", **options):
    """A tone. It is silent in the `quiet` seconds, and has no audio at all in the `skipped` ones."""
    muxer, codec = KINDS.get(kind, (kind, "aac"))
    channels = av.AudioLayout(layout).nb_channels
    tone = array(
        "h", [round(9000 * math.sin(math.tau * PITCH * (n // channels) / rate)) for n in range(rate * channels)]
    )
    with av.open(file := Pipe() if live else io.BytesIO(), "w", muxer, container_options=options) as output:
        stream = output.add_stream(codec, rate, layout=layout)
        if video:
            picture = output.add_stream("libvpx" if muxer == "webm" else "mpeg4", 2, width=32, height=32)
            for number in range(2 * video):
                frame = av.VideoFrame(32, 32, "yuv420p")
                frame.pts = number
                output.mux(picture.encode(frame))
            output.mux(picture.encode(None))
        for second in range(math.ceil(seconds)) if seconds else ():
            if second not in skipped:
                frame = av.AudioFrame("s16", layout, round(min(seconds - second, 1) * rate))
                size = 2 * channels * frame.samples
                frame.planes[0].update(bytes(size) if second in quiet else tone.tobytes()[:size])
                frame.sample_rate, frame.pts = rate, second * rate
                output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()


def seconds_in(data):
    """By decoding all of it."""
    with av.open(io.BytesIO(data)) as file:
        assert not file.streams.video
        return sum(frame.samples / frame.sample_rate for frame in file.decode(audio=0))
