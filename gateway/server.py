"""Runs the gateway's processes."""

import asyncio
import multiprocessing
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from ctypes import c_bool
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path

from gateway.access.browsers import is_loopback
from gateway.access.keys import Keyring
from gateway.greeting import greeting
from gateway.services import Gateway
from gateway.settings.root import Settings
from gateway.settings.source import SetupError, Source
from gateway.store import StoreError, UnknownFormat, open_store
from gateway.worker import BACKLOG, CLOSING_SECONDS, Worker

WANTED_OPEN_FILES = 65536
UNSENT_BYTES = 128 * 1024
RESTART_SECONDS = 1


def serve(source: Source, *, demo: bool = False) -> None:
    # Until a server takes the signal over. As PID 1, a process with no handler would ignore it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    settings = source.load()
    locked = _shared_flag() if settings.workers > 1 else c_bool()
    if not Keyring(settings, locked) and not is_loopback(settings.host):
        raise SetupError(
            f"Refusing to listen on {settings.host} with no keys: anyone who reaches it could spend your money.\n"
            "Set GATEWAY_API_KEYS, or add `keys` to the settings file, or use --host 127.0.0.1."
        )
    gateway = Gateway(source, locked)
    warnings = [*asyncio.run(_check_store(gateway.store_url)), *_raise_file_limit(settings)]
    listener = listen(settings.host, settings.port)
    operations = None if settings.ops_port is None else listen("", settings.ops_port, "GATEWAY_OPS_PORT")
    with temporary_folder("--workers") if settings.workers > 1 else nullcontext() as folder:
        print(greeting(gateway, listener, operations, warnings, demo=demo), flush=True)
        if folder:
            _supervise(partial(_work, source, locked, listener, operations, Path(folder)), settings, listener)
        else:
            Worker(gateway, operations).run([listener])


def listen(host: str, port: int, setting: str = "--host or --port") -> socket.socket:
    """An empty host means every interface, of both IP versions."""
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=both)
    except OSError as error:
        reason = (error.strerror or str(error)).split(" (")[0]
        raise SetupError(f"Cannot listen on {host}:{port}: {reason}.\nChoose another with {setting}.") from None
    # The kernel would otherwise take megabytes for each slow reader, and hide its progress for minutes.
    with suppress(AttributeError, OSError):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, UNSENT_BYTES)
    return listener


def temporary_folder(purpose: str) -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory(prefix="vertex-gateway-")
    except OSError:
        raise SetupError(f"{purpose} needs a temporary folder. Set TMPDIR to one that can be written.") from None


def _shared_flag() -> c_bool:
    try:
        return multiprocessing.RawValue(c_bool)
    except OSError:
        raise SetupError("--workers needs shared memory. Mount a /dev/shm that can be written.") from None


async def _check_store(url: str) -> list[str]:
    """An outage may pass, and most requests need no store. A format that is not known will not."""
    store = open_store(url)
    try:
        await store.check()
    except UnknownFormat as error:
        raise SetupError(f"{error}.") from None
    except StoreError as error:
        reason = str(error).rstrip(".")
        return [f"{reason}. Until it can, tasks and keys with limits are refused, and signed thinking is not kept."]
    finally:
        await store.close()
    return []


def _raise_file_limit(settings: Settings) -> list[str]:
    if sys.platform == "win32":
        return []
    import resource

    needed = 2 * settings.limits.requests_in_flight  # One socket to the client and one to Vertex.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(WANTED_OPEN_FILES, 2 * needed)
    wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    if 0 <= soft < needed:
        return [f"Only {soft} files may be open, enough for about {soft // 2} requests at once. Raise `ulimit -n`."]
    return []


def _work(
    source: Source, locked: c_bool, listener: socket.socket, operations: socket.socket | None, metrics_folder: Path
) -> None:
    try:
        Worker(Gateway(source, locked), operations, metrics_folder).run([listener])
    except SetupError as error:  # The settings file has changed since the start.
        sys.exit(f"A worker cannot start: {error}")
    except KeyboardInterrupt:
        pass


def _supervise(work: Callable[[], None], settings: Settings, listener: socket.socket) -> None:
    """Keep the workers running until a signal comes, then let them drain."""

    def start() -> BaseProcess:
        worker = multiprocessing.get_context("spawn").Process(target=work)
        worker.start()
        return worker

    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    workers = [start() for _ in range(settings.workers)]
    checked = time.monotonic()
    try:
        while not signals:
            if time.monotonic() - checked > RESTART_SECONDS:
                workers, checked = [worker if worker.is_alive() else start() for worker in workers], time.monotonic()
            time.sleep(0.1)
    finally:
        listener.close()  # Or it would queue connections that no worker will accept.
        for worker in workers:
            worker.terminate()
        limits = settings.limits
        deadline = time.monotonic() + limits.drain_delay_seconds + limits.drain_seconds + 2 * CLOSING_SECONDS
        for worker in workers:
            worker.join(max(deadline - time.monotonic(), 0))
            worker.kill()
