"""One process's server: its ports, its watch over connections, and its drain."""

import asyncio
import logging
import multiprocessing
import signal
import socket
import time
from contextlib import AbstractContextManager, nullcontext
from types import FrameType
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp

from gateway.app import create_app, create_operations_app
from gateway.server.connection import Connection
from gateway.server.heap import Heap, freeze, tidy
from gateway.services import Services

IDLE_CONNECTION_SECONDS = 650  # Longer than Google's load balancer keeps one, which is 620.
BACKLOG = 4096
WATCHDOG_SECONDS = 1
LAST_WORDS_SECONDS = 1
"""For a client to take the error that ends its reply."""
CLOSING_SECONDS = 4
"""From the drain's deadline until nothing more is waited for."""
log = logging.getLogger(__name__)


class Worker(uvicorn.Server):
    def __init__(self, gateway: Services, operations: socket.socket | None) -> None:
        self._gateway = gateway
        self._limits = gateway.settings.limits
        self._operations_socket = operations
        self._operations = _Unsignalled(
            _config(create_operations_app(gateway), lifespan="off", timeout_graceful_shutdown=1)
        )
        self._interrupts = 0
        super().__init__(_config(create_app(gateway), timeout_lame_duck=self._limits.drain_delay_seconds))

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        with self._gateway.recorder.exporting(log_requests=self._gateway.settings.log_requests):
            super().run(sockets)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        freeze()
        self._watchdog = asyncio.create_task(self._run_watchdog(), name="watchdog")
        if self._operations_socket:
            self._operating = asyncio.create_task(self._operations.serve([self._operations_socket]), name="operations")

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, it does not raise the signal again later, so the process cleans up and exits with 0."""
        self._interrupts += sig == signal.SIGINT
        self._gateway.load.is_draining = self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """The operations port outlasts the main one, so that probes and scrapes see the drain."""
        closing = asyncio.create_task(super().shutdown(sockets))
        deadline = time.monotonic() + self._limits.drain_delay_seconds + self._limits.drain_seconds
        while not closing.done() and time.monotonic() < deadline and self._interrupts < 2:
            await asyncio.wait([closing], timeout=0.1)
        self._gateway.lifecycle.interrupt_all()
        await asyncio.wait([closing], timeout=LAST_WORDS_SECONDS)
        for connection in _connections(self):
            connection.transport.abort()
        await asyncio.wait([closing], timeout=CLOSING_SECONDS - LAST_WORDS_SECONDS)
        if closing.done():
            closing.result()
        else:
            log.warning("The gateway's parts took too long to close.")
        self._watchdog.cancel()
        if self._operations_socket:
            self._operations.should_exit = True
            await self._operating

    async def _run_watchdog(self) -> None:
        parent, heap = multiprocessing.parent_process(), Heap()
        heap.trim_if_grown(0)  # Notes the size at rest.
        while True:
            await asyncio.sleep(WATCHDOG_SECONDS)
            tidy(self._gateway.load.bytes)
            heap.trim_if_grown(self._gateway.load.bytes)
            now = time.monotonic()
            for connection in _connections(self) + _connections(self._operations):
                if connection.is_stalled(now, self._limits):
                    connection.transport.abort()
            if parent and not parent.is_alive():  # An orphan would hold the port for ever.
                self.handle_exit(signal.SIGTERM, None)


class _Unsignalled(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()


def _connections(server: uvicorn.Server) -> list[Connection]:
    return cast(list[Connection], list(server.server_state.connections))


def _config(app: ASGIApp, **options: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        workers=1,
        backlog=BACKLOG,
        timeout_keep_alive=IDLE_CONNECTION_SECONDS,
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        **options,
    )
