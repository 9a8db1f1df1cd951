"""A load generator that checks every reply. It writes ready-made bytes, so it costs far less than any server here."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import httptools
import orjson

from bench.lab import KEY, Failed, Server

REPLY_SECONDS = 60


@dataclass
class Call:
    path: str
    body: object
    """Bytes go as they are."""
    expected: dict[bytes, int]
    """What a right reply holds, and how often at least."""
    headers: dict[str, str] = field(default_factory=dict)

    @cached_property
    def wire(self) -> bytes:
        body = self.body if isinstance(self.body, bytes) else orjson.dumps(self.body)
        headers = {"host": "127.0.0.1", "authorization": f"Bearer {KEY}", "content-type": "application/json"}
        lines = [f"{name}: {value}\r\n" for name, value in (headers | self.headers).items()]
        return f"POST {self.path} HTTP/1.1\r\n{''.join(lines)}content-length: {len(body)}\r\n\r\n".encode() + body


@dataclass
class Run:
    latencies: list[float] = field(default_factory=list)
    """Of the right replies, in seconds."""
    failures: list[str] = field(default_factory=list)
    seconds: float = 0
    cpu_seconds: float = 0

    @property
    def cpu_ms(self) -> float:
        return 1000 * self.cpu_seconds / len(self.latencies)

    @property
    def per_second(self) -> float:
        return len(self.latencies) / self.seconds

    @property
    def busy_percent(self) -> float:
        return 100 * self.cpu_seconds / self.seconds

    def percentile_ms(self, percent: int) -> float:
        return 1000 * sorted(self.latencies)[len(self.latencies) * percent // 100]

    def checked(self) -> "Run":
        if self.failures:
            total = len(self.failures) + len(self.latencies)
            raise Failed(f"{len(self.failures)} of {total} replies were wrong, such as: {self.failures[0]}")
        return self


class Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.reads: list[float] = []
        """When each part of the last reply came."""
        self._parser = httptools.HttpResponseParser(self)
        self._body: list[bytes] = []
        self._status: asyncio.Future[int] = asyncio.Future()

    async def ask(self, call: Call) -> bytes:
        await self.send(call)
        return self.right_reply(call)

    async def send(self, call: Call) -> None:
        """Waits for the reply's end."""
        if self.transport.is_closing():
            raise Failed("the connection was closed")
        self._body, self.reads, self._status = [], [], asyncio.Future()
        self.transport.write(call.wire)
        timer = asyncio.get_running_loop().call_later(REPLY_SECONDS, self.transport.abort)
        await self._status
        timer.cancel()

    @property
    def last_reply(self) -> tuple[int, bytes]:
        return self._status.result(), b"".join(self._body)

    def right_reply(self, call: Call) -> bytes:
        """Gives the last reply's body, or raises Failed."""
        status, body = self.last_reply
        if status != 200 or any(body.count(text) < times for text, times in call.expected.items()):
            raise Failed(f"{status or 'no whole reply'} {body[-300:].decode(errors='replace')!r}")
        return body

    async def record(self, call: Call, run: Run, since: float) -> bool:
        try:
            await self.ask(call)
        except Failed as failure:
            run.failures.append(str(failure))
            return False
        run.latencies.append(time.perf_counter() - since)
        return True

    def connection_made(self, transport: Any) -> None:
        self.transport: asyncio.Transport = transport

    def connection_lost(self, error: Exception | None) -> None:
        self._finish(0)

    def data_received(self, data: bytes) -> None:
        self.reads.append(time.perf_counter())
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        self._finish(self._parser.get_status_code())

    def _finish(self, status: int) -> None:
        if not self._status.done():
            self._status.set_result(status)


@asynccontextmanager
async def connected(port: int, count: int, tls: ssl.SSLContext | None = None) -> AsyncIterator[list[Connection]]:
    loop, connections = asyncio.get_running_loop(), []
    try:
        for _ in range(count):
            try:
                connections.append((await loop.create_connection(Connection, "127.0.0.1", port, ssl=tls))[1])
            except OSError as error:
                raise Failed(f"cannot connect: {error}") from None
        yield connections
    finally:
        for connection in connections:
            connection.transport.abort()


async def saturate(server: Server, call: Call, connections: int, seconds: float, ramp: float = 0) -> Run:
    """Each connection asks once, and again until the time is up. The run ends with the last reply."""
    run = Run()

    async def keep_asking(position: int, connection: Connection) -> None:
        await asyncio.sleep(ramp * position / connections)
        while await connection.record(call, run, time.perf_counter()) and time.perf_counter() < started + seconds:
            pass

    async with connected(server.port, connections) as pool:
        cpu, started = server.cpu_seconds(), time.perf_counter()
        await asyncio.gather(*map(keep_asking, range(connections), pool))
        run.seconds = time.perf_counter() - started
        if server.process.poll() is not None:
            raise Failed(f"exited: {server.last_words()}")
        run.cpu_seconds = server.cpu_seconds() - cpu
    return run


async def pace(port: int, call: Call, rate: float, seconds: float, tls: ssl.SSLContext | None = None) -> Run:
    """Asks at a fixed rate, whether or not replies keep up. Waiting for a free connection counts as latency."""
    run, free = Run(), asyncio.Queue[Connection]()

    async def ask() -> None:
        since, connection = time.perf_counter(), await free.get()
        await connection.record(call, run, since)
        free.put_nowait(connection)

    async with connected(port, 8, tls) as pool, asyncio.TaskGroup() as group:
        for connection in pool:
            free.put_nowait(connection)
        started = time.perf_counter()
        for number in range(max(round(rate * seconds), 1)):
            await asyncio.sleep(started + number / rate - time.perf_counter())
            group.create_task(ask())
    return run
