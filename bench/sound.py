"""How soon speech starts, and what a large recording costs the gateway and its other requests.

The gateway has one core, which it shares with the process that decodes a recording. Vertex is the emulator.
"""

import argparse
import asyncio
import base64
import io
import math
import random
import time
from array import array
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache, partial
from typing import cast
from urllib.parse import urlsplit

import av
import psutil

from adapters.audio.speech import MEDIA_TYPES
from adapters.fronts.chat.audio import as_wav_file
from bench import report
from bench.lab import MEGABYTE, Server
from bench.load import Call
from bench.pictures import BOUNDARY, MOST_STALL_MS, UPLOAD_BYTES, measure
from bench.traffic import Client
from bench.trial import Trial, run_and_exit

MOST_FIRST_BYTE_MS = 50
VERTEX_SECONDS = 0.3
"""Until the emulator's first audio. Its next comes too late to help."""
WARM_REQUESTS = 5
PATH = "/v1/audio/transcriptions"
HOUR = 3600


class Tap:
    """Stands before the emulator, and notes when its first audio goes by."""

    def __init__(self, port: int) -> None:
        self._port = port
        self.first_audio: float | None = None

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies, requests = await asyncio.open_connection("127.0.0.1", self._port)
        with suppress(asyncio.CancelledError):  # At the end of the run. Python 3.11 would log it.
            await asyncio.gather(self._copy(reader, requests), self._copy(replies, writer))

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(MEGABYTE):
                if self.first_audio is None and b"inlineData" in data:
                    self.first_audio = time.perf_counter()
                writer.write(data)

    async def delay_ms(self, client: Client, fields: dict[str, object]) -> float:
        self.first_audio = None
        async with client.send("/v1/audio/speech", {"input": "A sentence that is read aloud.", **fields}) as reply:
            reply.raise_for_status()
            await reply.content.readany()
            assert self.first_audio
            return 1000 * (time.perf_counter() - self.first_audio)


async def first_byte(trial: Trial) -> None:
    await trial.script({"stall": VERTEX_SECONDS, "event_delay": 1})
    cases: dict[str, dict[str, object]] = {name: {"response_format": name} for name in MEDIA_TYPES}
    tap, port, worst = Tap(urlsplit(trial.emulator.url()).port or 0), trial.lab.port(), 0.0
    print(report.heading("Format", "A gateway's first request, ms", "Later ones, ms"))
    async with await asyncio.start_server(tap.serve, "127.0.0.1", port):
        for name, fields in (cases | {"mp3 at speed 1.5": {"speed": 1.5}}).items():
            async with trial.lab.gateway(vertex_base_url=f"http://127.0.0.1:{port}", access_token="bench") as gateway:
                client = Client(trial.emulator.session, partial(str, gateway.url))
                first, *later = [await tap.delay_ms(client, fields) for _ in range(1 + WARM_REQUESTS)]
            print(report.row(name, report.number(first), report.spread(later)))
            worst = max(worst, first, *later)
    trial.require(worst < MOST_FIRST_BYTE_MS, f"the first audio within {MOST_FIRST_BYTE_MS} ms of Vertex's")


@cache
def _murmur(rate: int) -> bytes:
    """Ten seconds of a tone that swells and fades over noise, so that it is as hard to compress as a voice."""
    noise, times = random.Random(0), [step / rate for step in range(10 * rate)]
    return array(
        "h", [round(6000 * math.sin(5 * t) * math.sin(1400 * t) + noise.gauss(0, 200)) for t in times]
    ).tobytes()


def wav(size: int, rate: int) -> bytes:
    return as_wav_file((_murmur(rate) * (size // len(_murmur(rate)) + 1))[:size], rate)


def compressed(muxer: str, codec: str, rate: int, kilobits: int, seconds: float) -> bytes:
    """The same packets over and over, as encoding an hour would take minutes."""
    with av.open(file := io.BytesIO(), "w", muxer) as output:
        stream = cast(av.AudioStream, output.add_stream(codec, rate, {"b": str(kilobits * 1000)}, layout="mono"))
        frame = av.AudioFrame("s16", "mono", 10 * rate)
        frame.planes[0].update(_murmur(rate))
        frame.sample_rate, frame.pts = rate, 0
        packets, position = stream.encode(frame), 0
        while position < seconds * rate:
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.stream, copy.time_base, copy.duration = stream, packet.time_base, packet.duration
                copy.pts = copy.dts = position
                position += packet.duration or 0
                output.mux_one(copy)
    return file.getvalue()


def form(make: Callable[[], bytes], response_format: str = "json") -> Call:
    opening = f"--{BOUNDARY}\r\ncontent-disposition: form-data; name="
    body = f'{opening}"response_format"\r\n\r\n{response_format}\r\n{opening}"file"; filename="a"\r\n\r\n'.encode()
    body += make() + f"\r\n--{BOUNDARY}--\r\n".encode()
    return Call(PATH, body, {b'"usage"': 1}, {"content-type": f"multipart/form-data; boundary={BOUNDARY}"})


def as_json(make: Callable[[], bytes]) -> Call:
    return Call(PATH, {"input_audio": {"data": base64.b64encode(make()).decode()}}, {b'"usage"': 1})


_LARGE_MP3 = partial(compressed, "mp3", "libmp3lame", 44100, 128, UPLOAD_BYTES / 16_000)
RECORDINGS: dict[str, Callable[[], Call]] = {
    "dictation/webm": partial(form, partial(compressed, "webm", "libopus", 48000, 32, 9)),
    "25mb/wav": partial(form, partial(wav, UPLOAD_BYTES, 16000)),
    "25mb/mp3": partial(form, _LARGE_MP3),
    "25mb/mp3-in-json": partial(as_json, _LARGE_MP3),
    "hour/mp3": partial(form, partial(compressed, "mp3", "libmp3lame", 44100, 64, HOUR), "verbose_json"),
    "hour/m4a": partial(form, partial(compressed, "ipod", "aac", 44100, 64, HOUR), "diarized_json"),
    "hour/webm": partial(form, partial(compressed, "webm", "libopus", 48000, 32, HOUR), "verbose_json"),
    "hour/wav": partial(form, partial(wav, HOUR * 16_000, 8000), "verbose_json"),
}


def _cpu_seconds(gateway: Server) -> float:
    """With that of the processes that it has seen out."""
    return float(sum(gateway.process.cpu_times()[:4]))


async def _note_peaks(gateway: Server, peaks: list[float]) -> None:
    while True:
        for child in gateway.process.children():
            with suppress(psutil.Error, OSError, IndexError):  # It has just ended.
                peaks.append(Server(cast(psutil.Popen, child), 0, gateway.output).peak_memory_mb())
        await asyncio.sleep(0.02)


async def recordings(names: list[str], trial: Trial) -> None:
    columns = "File, MB", "Stall, ms", "Longest probe, ms", "Seconds", "CPU, s", "Peak, MB", "Decoder's peak, MB"
    print(report.heading("Recording", *columns))
    worst = 0.0
    trial.lab.pin()
    for name in names:
        await trial.script()
        call, peaks = RECORDINGS[name](), [0.0]
        async with trial.gateway() as (gateway, _):
            before, watching = _cpu_seconds(gateway), asyncio.create_task(_note_peaks(gateway, peaks))
            found = await measure(gateway, [call])
            watching.cancel()
            await gateway.settle()
            cpu = _cpu_seconds(gateway) - before
        figures = len(call.wire) / MEGABYTE, found.stall_ms, found.wait_ms, found.seconds, cpu, found.peak_mb
        print(report.row(name, *map(report.number, (*figures, max(peaks)))))
        worst = max(worst, found.stall_ms)
    trial.require(worst < MOST_STALL_MS, f"no stall of {MOST_STALL_MS} ms")


def main() -> None:
    options: argparse.Namespace = report.options(__doc__, "cases, such as speech or 'hour/*'").parse_args()
    names = report.chosen(["speech", *RECORDINGS], options.only)
    files = [name for name in names if name in RECORDINGS]
    runs = [("Speech", first_byte)] * ("speech" in names)
    run_and_exit([*runs, *[("Recordings", partial(recordings, files))] * bool(files)], options)


if __name__ == "__main__":
    main()
