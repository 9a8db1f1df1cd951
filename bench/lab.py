"""Where a benchmark runs: a network with nothing but loopback, and servers whose CPU and memory can be read."""

import asyncio
import itertools
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import yaml

from gateway.auth.digests import digest

ROOT = Path(__file__).parents[1]
UV = ROOT / ".venv/bin/uv"  # From `scripts/setup`, whichever Python is being measured.
KEY = "sk-bench-0123456789abcdef0123456789abcdef"
LIMITED_KEY = "sk-limited-0123456789abcdef0123456789abcdef"
PROJECT = "bench"
MEGABYTE = 1024 * 1024
START_SECONDS = 300
_INSIDE = "BENCH_IN_NETWORK_NAMESPACE"

Command = Sequence[str | Path | int]


class Failed(Exception):
    """A server did not start, or gave a wrong reply."""


def is_isolated() -> bool:
    return _INSIDE in os.environ


def isolate() -> None:
    """Start this command again in a namespace with only loopback, unless it is in one already."""
    if not is_isolated():
        enter = ["unshare", "-n" if os.geteuid() == 0 else "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        os.execvpe("unshare", [*enter, sys.executable, "-u", *sys.orig_argv[1:]], os.environ | {_INSIDE: "1"})
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        sys.exit(f"This network has a route out. Unset {_INSIDE}.")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@dataclass
class Server:
    process: psutil.Popen
    port: int
    output: Path
    ready_seconds: float = 0

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def cpu_seconds(self) -> float:
        # This is clock_getcpuclockid(3), which Python lacks. /proc counts only in steps of 10 ms.
        return sum(time.clock_gettime(~each.pid << 3 | 2) for each in self._family())

    async def settle(self) -> None:
        """Wait out what it still does after its last reply, so that the next server has the core to itself."""
        for _ in range(100):
            before = self.cpu_seconds()
            await asyncio.sleep(0.05)
            if self.cpu_seconds() - before < 0.002:
                return

    def memory_mb(self) -> float:
        return float(sum(each.memory_info().rss for each in self._family())) / MEGABYTE

    def peak_memory_mb(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def forget_peak(self) -> None:
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")

    def sockets(self) -> tuple[int, int]:
        """From clients, and to other servers."""
        incoming = [each.laddr.port == self.port for each in self.process.net_connections("tcp") if each.raddr]
        return incoming.count(True), incoming.count(False)

    def last_words(self) -> str:
        return self.output.read_text(errors="replace")[-1500:]

    async def exited(self) -> int | None:
        return await asyncio.to_thread(self.process.wait)

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for each in self._family():
                each.kill()
        self.process.wait()

    def _family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]


class Lab:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.core: int | None = None
        """The core of the server that is measured."""
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "NO_GCE_CHECK": "true"}
        self._ports = itertools.count(20000)

    def pin(self) -> None:
        """Keep one core for the server that is measured. The load and all other servers get the rest."""
        *others, self.core = sorted(os.sched_getaffinity(0))
        if not others:
            sys.exit("This benchmark needs two cores.")
        os.sched_setaffinity(0, others)

    def port(self) -> int:
        return next(self._ports)

    @asynccontextmanager
    async def server(
        self, command: Command, port: int | None, *, measured: bool = False, env: dict[str, str] | None = None
    ) -> AsyncIterator[Server]:
        """Runs the command, and gives it once its port answers. With no port, it picks its own."""
        pin = ["taskset", "-c", self.core] if measured and self.core is not None else []
        output, started = self.folder / f"{port or self.port()}.log", time.perf_counter()
        with output.open("w") as sink:
            words = [str(word) for word in [*pin, *command]]
            process = psutil.Popen(
                words, cwd=ROOT, env=self.env | (env or {}), stdin=subprocess.DEVNULL, stdout=sink, stderr=sink
            )
        server = Server(process, port or 0, output)
        try:
            while not await asyncio.to_thread(_answers, server.port):
                if process.poll() is not None or time.perf_counter() > started + START_SECONDS:
                    raise Failed(f"did not start: {server.last_words()}")
                await asyncio.sleep(0.01)
                server.port = server.port or _listening_port(process)
            server.ready_seconds = time.perf_counter() - started
            yield server
        finally:
            server.kill()

    @asynccontextmanager
    async def gateway(self, **settings: Any) -> AsyncIterator[Server]:
        """The real command, with a key. Metrics, cost and the request log are on by default."""
        port = self.port()
        keys = {"bench": caller(KEY), **settings.pop("keys", {})}
        defaults = {"project": PROJECT, "store": f"sqlite:///{self.folder}/{port}.db", "keys": keys}
        file = self.folder / f"{port}.yaml"
        file.write_text(yaml.safe_dump(defaults | settings))
        command: Command = [sys.executable, "-m", "gateway", "serve", "--config", file, "--port", port]
        async with self.server(command, port, measured=True) as server:
            yield server

    @asynccontextmanager
    async def redis(self) -> AsyncIterator[str]:
        port = self.port()
        command: Command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", self.folder]
        async with self.server(command, port):
            yield f"redis://127.0.0.1:{port}"


@contextmanager
def open_lab() -> Iterator[Lab]:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        yield Lab(Path(folder))


def caller(key: str, **limits: float) -> dict[str, Any]:
    return {"digests": [digest(key.encode())], **limits}


def _listening_port(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return next((each.laddr.port for each in process.net_connections("tcp") if not each.raddr), 0)
    return 0


def _answers(port: int) -> bool:
    """Whether something reads a request. A port can be open well before that."""
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=1) as connection:
            connection.sendall(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n")
            connection.recv(1)
    except ConnectionResetError:  # A TLS server hangs up on plain text.
        return True
    except OSError:
        return False
    return True
