"""How long large images keep other requests waiting, and the memory that they take: 25 MB uploads and 4K replies.

The gateway has the sidecar's settings, and one core for its threads and its event loop. Vertex is the emulator.
"""

import argparse
import asyncio
import base64
import io
import random
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

import psutil
import uvloop
from PIL import Image

from bench import report
from bench.lab import MEGABYTE, Command, Server, isolate, open_lab
from bench.load import Call, Connection, connected
from bench.worst_case import MOST_MEMORY_MB, Probe, sidecar
from gateway.guard.load import OVERLOADED

MOST_STALL_MS = 100
"""For one request."""
DEFAULT_MEMORY_MB = 2 * 1024 + 400
"""What docs/limits.md says to allow."""
UPLOAD_BYTES = 25 * MEGABYTE
BOUNDARY = "bench-boundary"
EDITS = "/v1/images/edits"
IMAGE = b'"b64_json"'


@dataclass
class Result:
    stall_ms: float
    """The most CPU that the gateway used while a probe waited. It is the wait on a core that nothing else uses."""
    wait_ms: float
    """The longest that a probe took. Other processes add to it."""
    seconds: float
    served: int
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


CROWDS: dict[str, Callable[[], list[Call]]] = {
    "crowd/4-of-10-png": lambda: [drawing(10)] * 4,
    "crowd/24-of-1-png": lambda: [drawing(1)] * 24,
    "crowd/webp-and-png": lambda: [drawing(10), drawing(2, output_format="webp"), *[drawing(1)] * 3],
    "crowd/8-uploads": lambda: [upload("png")] * 8,
}


async def measure(gateway: Server, calls: list[Call]) -> Result:
    """Asks for /healthz again and again while the calls are served. Raises Failed unless each is right or shed."""
    probe, waits, stalls = Probe("", b"", {b"ok": 1}), [], []
    assert all(call.wire for call in calls)  # Made now, so that the probe is not kept waiting.
    gateway.forget_peak()
    with_children = 0.0
    async with connected(gateway.port, len(calls) + 1) as (prober, *senders):
        started, sending = time.perf_counter(), asyncio.gather(*map(Connection.send, senders, calls))
        while not sending.done():
            await asyncio.sleep(0.002)
            asked, used = time.perf_counter(), gateway.cpu_seconds()
            await prober.ask(probe)
            stalls.append(gateway.cpu_seconds() - used)
            waits.append(time.perf_counter() - asked)
            with suppress(psutil.Error):  # A child has just ended.
                with_children = max(with_children, gateway.memory_mb())
        seconds, served = time.perf_counter() - started, 0
        for sender, call in zip(senders, calls, strict=True):
            if len(calls) == 1 or OVERLOADED.encode() not in sender.last_reply[1][:1000]:
                served += bool(sender.right_reply(call))
    return Result(1000 * max(stalls), 1000 * max(waits), seconds, served, max(with_children, gateway.peak_memory_mb()))


async def run(options: argparse.Namespace) -> bool:
    settings, variables = ({}, {}) if options.defaults else sidecar()
    most_mb = DEFAULT_MEMORY_MB if options.defaults else MOST_MEMORY_MB
    with open_lab() as lab:
        lab.pin()
        lab.env |= variables
        emulator: Command = [sys.executable, "-m", "gateway", "emulator", "--port", port := lab.port()]
        settings |= {"vertex_base_url": f"http://127.0.0.1:{port}", "access_token": "bench"}
        async with lab.server(emulator, port), lab.gateway(**settings) as gateway:
            print(f"Idle: {gateway.memory_mb():.0f} MB. The first case also loads Pillow.\n")
            print(report.heading("Case", "Stall, ms", "Wait, ms", "Seconds", "Served", "Peak, MB", ""))
            are_met = []
            for name in report.chosen(CASES | CROWDS, options.only):
                found = await measure(gateway, CROWDS[name]() if name in CROWDS else [CASES[name]()])
                is_prompt = name in CROWDS or found.stall_ms < MOST_STALL_MS
                are_met.append(is_prompt and found.served > 0 and found.peak_mb < most_mb)
                times = map(report.number, (found.stall_ms, found.wait_ms, found.seconds))
                print(report.row(name, *times, str(found.served), f"{found.peak_mb:.0f}", report.verdict(are_met[-1])))
                await gateway.settle()
    return all(are_met)


def main() -> None:
    parser = report.options(__doc__, "cases, such as 'upload/*'")
    parser.add_argument("--defaults", action="store_true", help="the default settings, in place of the sidecar's")
    options = parser.parse_args()
    isolate()
    sys.exit(not uvloop.run(run(options)))


if __name__ == "__main__":
    main()
