"""How long large images keep other requests waiting: uploads of 25 MB, and replies of ten 4K images.

The gateway has one core, which its codec threads share with its event loop. Vertex is the emulator.
"""

import argparse
import asyncio
import base64
import io
import random
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import uvloop
from PIL import Image

from bench import report
from bench.lab import MEGABYTE, Command, Server, isolate, open_lab
from bench.load import Call, connected
from bench.worst_case import Probe

MOST_STALL_MS = 100
UPLOAD_BYTES = 25 * MEGABYTE
BOUNDARY = "bench-boundary"
EDITS = "/v1/images/edits"
IMAGE = b'"b64_json"'


@dataclass
class Stall:
    waited_ms: float
    """The longest that a probe took."""
    loop_ms: float
    """The most CPU that the event loop's thread used meanwhile. Other processes do not add to it."""
    seconds: float
    reply_mb: float
    peak_mb: float


@cache
def noise(kind: str, size: int) -> bytes:
    """A file of about this many bytes."""
    side = int((size / {"png": 3, "jpeg": 2, "webp": 3}[kind]) ** 0.5)
    image, file = Image.frombytes("RGB", (side, side), random.Random(0).randbytes(3 * side**2)), io.BytesIO()
    image.save(file, kind, compress_level=0, quality=100 if kind == "jpeg" else 0, lossless=True, method=0)
    return file.getvalue()


def upload(kind: str, count: int = 1) -> Call:
    opening = f"--{BOUNDARY}\r\ncontent-disposition: form-data; name=".encode()
    file = opening + b'"image[]"; filename="a"\r\n\r\n' + noise(kind, UPLOAD_BYTES // count) + b"\r\n"
    body = file * count + opening + f'"prompt"\r\n\r\nAdd a hat\r\n--{BOUNDARY}--\r\n'.encode()
    return Call(EDITS, body, {IMAGE: 1}, {"content-type": f"multipart/form-data; boundary={BOUNDARY}"})


def data_urls(count: int) -> Call:
    url = f"data:image/png;base64,{base64.b64encode(noise('png', UPLOAD_BYTES // count)).decode()}"
    return Call(EDITS, {"prompt": "Add a hat", "images": [{"image_url": url}] * count}, {IMAGE: 1})


def drawing(n: int, directives: str = "", **fields: object) -> Call:
    body = {"prompt": f"[image=photo] {directives}", "size": "4096x4096", "n": n, **fields}
    return Call("/v1/images/generations", body, {IMAGE: n})


CASES: dict[str, Callable[[], Call]] = {
    **{f"upload/{kind}": partial(upload, kind) for kind in ("png", "jpeg", "webp")},
    "upload/4-files": partial(upload, "png", 4),
    "upload/data-url": partial(data_urls, 1),
    "upload/4-data-urls": partial(data_urls, 4),
    "4k/png": partial(drawing, 1),
    "4k/10-png": partial(drawing, 10),
    "4k/10-png-streamed": partial(drawing, 10, stream=True),
    "4k/png-from-jpeg": partial(drawing, 1, "[image=jpeg]"),
    "4k/10-webp": partial(drawing, 10, output_format="webp"),
}


def loop_seconds(gateway: Server) -> float:
    return int(Path(f"/proc/{gateway.process.pid}/schedstat").read_text().split()[0]) / 1e9


async def stall(gateway: Server, call: Call) -> Stall:
    """Asks for /healthz again and again while the call is served. Raises Failed if its reply is wrong."""
    probe, waits, turns = Probe("", b"", {b"ok": 1}), [], []
    assert call.wire  # Made now, so that the probe is not kept waiting.
    gateway.forget_peak()
    async with connected(gateway.port, 2) as (sender, prober):
        started, sending = time.perf_counter(), asyncio.ensure_future(sender.send(call))
        while not sending.done():
            await asyncio.sleep(0.002)
            asked, used = time.perf_counter(), loop_seconds(gateway)
            await prober.ask(probe)
            waits.append(time.perf_counter() - asked)
            turns.append(loop_seconds(gateway) - used)
        seconds, reply = time.perf_counter() - started, sender.right_reply(call)
    return Stall(1000 * max(waits), 1000 * max(turns), seconds, len(reply) / MEGABYTE, gateway.peak_memory_mb())


async def run(options: argparse.Namespace) -> bool:
    with open_lab() as lab:
        lab.pin()
        emulator: Command = [sys.executable, "-m", "gateway", "emulator", "--port", port := lab.port()]
        settings = {"vertex_base_url": f"http://127.0.0.1:{port}", "access_token": "bench"}
        async with lab.server(emulator, port), lab.gateway(**settings) as gateway:
            print(f"Idle: {gateway.memory_mb():.0f} MB. The first case also loads Pillow.\n")
            print(report.heading("Case", "Stall, ms", "Of the loop's CPU, ms", "Seconds", "Reply, MB", "Peak, MB", ""))
            are_met = []
            for name in report.chosen(CASES, options.only):
                found = await stall(gateway, CASES[name]())
                are_met.append(found.waited_ms < MOST_STALL_MS)
                print(report.row(name, *map(report.number, vars(found).values()), report.verdict(are_met[-1])))
                await gateway.settle()
    return all(are_met)


def main() -> None:
    options = report.options(__doc__, "cases, such as 'upload/*'").parse_args()
    isolate()
    sys.exit(not uvloop.run(run(options)))


if __name__ == "__main__":
    main()
