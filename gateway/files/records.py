"""Each caller's files: a record in the store for a blob."""

import re
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakValueDictionary

import orjson

from adapters.core import ApiError
from gateway.files.blobs import WRITE_SECONDS, Blob, Blobs
from gateway.files.errors import needing_store
from gateway.files.quota import Holding, Quota, Reservation
from gateway.settings.files import FileSettings
from gateway.store import Delete, Operation, Put, Store
from gateway.store.base import READ_PAGE
from gateway.store.ids import ID_PATTERN, id_at

FILE_ID = f"file-{ID_PATTERN}"


@dataclass(frozen=True)
class File:
    id: str
    """Ids sort by age."""
    blob: Blob
    filename: str
    purpose: str
    created_at: float
    expires_at: float
    mime_type: str | None = None

    @property
    def holding(self) -> Holding:
        return Holding(self.blob.size, self.id, self.purpose)


class Description(NamedTuple):
    filename: str
    purpose: str
    expires_at: float
    mime_type: str | None = None


class Files:
    """Every failure is an ApiError. A caller is given by its name."""

    def __init__(self, store: Store, blobs: Blobs, settings: FileSettings) -> None:
        self._store, self.blobs, self.settings = store, blobs, settings
        self._quotas: WeakValueDictionary[str, Quota] = WeakValueDictionary()

    async def get(self, caller: str, file_id: str, param: str | None = None) -> File:
        if re.fullmatch(FILE_ID, file_id) and (found := await self.find(caller, [file_id])):
            return found[0]
        message = f"This key has no file {file_id[:100]!r}. It may have been deleted, or have expired."
        raise ApiError(404, message, "file_not_found", param)

    async def page(
        self, caller: str, limit: int, *, after: str | None, purpose: str | None, newest_first: bool
    ) -> tuple[list[File], bool]:
        """And whether there are more. The file that `after` names need not exist any longer."""
        ids = sorted(await self.quota(caller).file_ids(purpose), reverse=newest_first)
        if after:
            ids = [each for each in ids if (each < after if newest_first else each > after)]
        files: list[File] = []
        while ids and len(files) < limit:
            count = min(limit - len(files), READ_PAGE)
            files += await self.find(caller, ids[:count])
            del ids[:count]
        return files, bool(ids)

    def new(
        self, caller: str, blob: Blob, *, filename: str, purpose: str, expires_at: float, mime_type: str | None = None
    ) -> tuple[File, list[Operation]]:
        """The operations make the blob a file, and have it expire with that. The quota counts it, but never refuses."""
        now = time.time()
        file_id = f"file-{id_at(now)}"
        file = File(file_id, blob, filename, purpose, now, expires_at, mime_type)
        return file, [
            Put(_key(caller, file_id), orjson.dumps(file), max(expires_at - now, 1)),
            *self.quota(caller).add(file.holding, expires_at),
            self.blobs.expiry(blob, expires_at),
        ]

    async def upload(
        self, caller: str, chunks: AsyncIterable[bytes], at_least: int, describe: Callable[[], Description]
    ) -> File:
        """`describe` is called once the chunks have ended. After any failure, nothing is kept or counted."""
        reservation = Reservation(self.quota(caller))
        blob = None
        try:
            await reservation.resize(at_least)
            async with aclosing(_covered(chunks, reservation)) as covered:
                blob = await self.blobs.write(covered, time.time() + WRITE_SECONDS)
            file, operations = self.new(caller, blob, **describe()._asdict())
            await reservation.resize(blob.size)
            blob = None  # A batch that fails or is cancelled may still be applied. If not, the sweep takes the blob.
            with needing_store():
                await self._store.batch(reservation.removal(), *operations)
        except BaseException:
            await reservation.release()
            if blob:
                with suppress(ApiError):
                    await self.blobs.delete(blob)
            raise
        return file

    async def delete(self, caller: str, file_id: str) -> None:
        file = await self.get(caller, file_id, "file_id")
        with needing_store():
            await self._store.batch(
                Delete(_key(caller, file_id)),
                self.quota(caller).remove(file.holding),
                self.blobs.expiry(file.blob, time.time()),
            )
        with suppress(ApiError):
            await self.blobs.delete(file.blob)

    def quota(self, caller: str) -> Quota:
        return self._quotas.setdefault(caller, Quota(self._store, self.settings, caller))

    async def find(self, caller: str, ids: list[str]) -> list[File]:
        """Those that the caller has."""
        with needing_store():
            stored = await self._store.get_many([_key(caller, each) for each in ids])
        files = [File(**each | {"blob": Blob(**each["blob"])}) for each in map(orjson.loads, filter(None, stored))]
        now = time.time()
        return [file for file in files if file.expires_at > now]


def _key(caller: str, file_id: str) -> str:
    return f"files:{file_id}:{caller}"


async def _covered(chunks: AsyncIterable[bytes], reservation: Reservation) -> AsyncGenerator[bytes]:
    size = 0
    async for chunk in chunks:
        await reservation.cover(size := size + len(chunk))
        yield chunk
