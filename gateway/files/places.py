"""A folder or a bucket, through obstore. That is loaded at the first use, as most gateways never have a file."""

import asyncio
import hashlib
import logging
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from adapters.core import ApiError
from gateway.files.errors import unavailable
from gateway.settings.files import FileSettings
from gateway.store import Store
from gateway.vertex.credentials import Credentials

if TYPE_CHECKING:
    from obstore.store import GCSCredential, GCSStore, LocalStore

Result = TypeVar("Result")
_THREADS = ThreadPoolExecutor(4, thread_name_prefix="files")
"""Not the loop's own, where a slow disk would hold up the lookup of Vertex's address."""
RESERVE_BYTES, RESERVE_SHARE = 1024**3, 1 / 20
"""The smaller is left free on a folder's disk, where the SQLite store may be too."""
log = logging.getLogger(__name__)


class Place(ABC):
    """Holds each blob as numbered objects under its name. A missing one is a FileNotFoundError, all else a 503."""

    _objects: "GCSStore | LocalStore | None" = None

    @abstractmethod
    async def identity(self) -> str:
        """The same in every process that sees the same objects. It does not load obstore."""

    @abstractmethod
    async def remove(self, name: str) -> None:
        """All of a blob, however little of it was written."""

    @asynccontextmanager
    async def creating(self, name: str) -> AsyncIterator[None]:
        """What is put or copied within is durable at the end."""
        yield

    async def put(self, name: str, number: int, data: bytes) -> None:
        async with self._using() as objects:
            await objects.put_async(f"{name}/{number}", data, use_multipart=False)

    async def get(self, name: str, number: int) -> memoryview:
        async with self._using(may_miss=True) as objects:
            return memoryview(await (await objects.get_async(f"{name}/{number}")).bytes_async())

    async def copy(self, source: str, name: str, number: int) -> None:
        async with self._using(may_miss=True) as objects:
            await objects.copy_async(f"{source}/{number}", f"{name}/{number}")

    @abstractmethod
    def _open(self) -> "GCSStore | LocalStore": ...

    @asynccontextmanager
    async def _using(self, *, may_miss: bool = False) -> AsyncIterator["GCSStore | LocalStore"]:
        self._objects = self._objects or await _in_thread(self._open)
        with _reported(may_miss=may_miss):
            yield self._objects


class Folder(Place):
    def __init__(self, path: Path) -> None:
        self._path = path

    async def identity(self) -> str:
        return await _in_thread(self._read_identity)

    async def remove(self, name: str) -> None:
        await _in_thread(lambda: _remove_tree(self._path / name))  # obstore would not list its own partial files.

    @asynccontextmanager
    async def creating(self, name: str) -> AsyncIterator[None]:
        folder = self._path / name
        await _in_thread(lambda: folder.mkdir(0o700))
        yield
        await _in_thread(lambda: _flush(*folder.iterdir(), folder, self._path))

    async def put(self, name: str, number: int, data: bytes) -> None:
        disk = await _in_thread(lambda: shutil.disk_usage(self._path))
        if disk.free - len(data) < min(RESERVE_BYTES, RESERVE_SHARE * disk.total):
            log.warning("The disk for files (files.url) has only %d MB free, so it takes no more.", disk.free >> 20)
            raise unavailable("its disk is nearly full")
        await super().put(name, number, data)

    async def copy(self, source: str, name: str, number: int) -> None:
        try:
            await super().copy(source, name, number)
        except ApiError:  # Some network file systems have no hard links.
            await self.put(name, number, bytes(await self.get(source, number)))

    def _open(self) -> "LocalStore":
        from obstore.store import LocalStore

        self._path.mkdir(0o700, parents=True, exist_ok=True)
        return LocalStore(self._path)

    def _read_identity(self) -> str:
        marker = self._path / "folder-id"
        if not marker.exists():
            self._path.mkdir(0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError), marker.open("x") as file:
                file.write(os.urandom(16).hex())
            _flush(marker)
        return _digest(marker.read_bytes())


class Bucket(Place):
    def __init__(self, url: str, base_url: str, credentials: Credentials) -> None:
        self._url, self._base_url, self._credentials = url.rstrip("/"), base_url, credentials
        self._token = ""

    async def identity(self) -> str:
        return _digest(self._url.encode())

    async def remove(self, name: str) -> None:
        async with self._using() as objects:
            paths = [each["path"] for each in await objects.list(name).collect_async()]
            try:
                await objects.delete_async(paths)
            except FileNotFoundError:  # Another process is at it too, but may not finish.
                if await objects.list(name).collect_async():
                    raise

    def _open(self) -> "GCSStore":
        from obstore.store import GCSStore

        return GCSStore.from_url(
            self._url,
            base_url=self._base_url,
            skip_signature=False,
            credential_provider=self._credential,  # With one, obstore looks for no credentials of its own.
            client_options={"allow_http": self._base_url.startswith("http:"), "user_agent": "vertex-gateway"},
            retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=60)},
        )

    def _credential(self) -> "GCSCredential":
        """It expires at once, so that obstore keeps no token that the gateway has replaced."""
        return {"token": self._token, "expires_at": datetime.now(UTC)}

    @asynccontextmanager
    async def _using(self, *, may_miss: bool = False) -> AsyncIterator["GCSStore | LocalStore"]:
        try:
            headers = await self._credentials.headers()
        except ApiError:
            raise unavailable("it has no Google access token") from None
        self._token = dict(headers)[b"authorization"].decode().removeprefix("Bearer ")
        async with super()._using(may_miss=may_miss) as objects:
            from obstore.exceptions import UnauthenticatedError

            try:
                yield objects
            except UnauthenticatedError:
                self._credentials.reject(headers)
                raise


def place_for(settings: FileSettings, store: Store, credentials: Credentials) -> Place | None:
    """None for replicas that were given none."""
    if not settings.url:
        return None if store.spans_hosts else Folder(Path(f"{store.name}-files"))
    if settings.url.startswith("gs://"):
        return Bucket(settings.url, settings.storage_base_url, credentials)
    return Folder(Path(settings.url).expanduser().absolute())


async def _in_thread(work: Callable[[], Result]) -> Result:
    with _reported():
        return await asyncio.get_running_loop().run_in_executor(_THREADS, work)


@contextmanager
def _reported(*, may_miss: bool = False) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if may_miss and isinstance(error, FileNotFoundError):
            raise
        log.warning("The storage for files (files.url) failed: %s", str(error).partition("\n\n")[0][:600])
        reason = error.strerror if isinstance(error, OSError) else None
        raise unavailable(reason.lower() if reason else "its log has the reason") from None


def _remove_tree(folder: Path) -> None:
    while folder.exists():
        with suppress(FileNotFoundError):  # Another process is at it too.
            shutil.rmtree(folder)


def _flush(*paths: Path) -> None:
    """obstore leaves what it writes in the system's cache."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]
