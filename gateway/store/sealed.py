"""Records that only the holder of their id can find or read."""

import hashlib
import os
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from gateway.store.base import READ_PAGE, Store
from gateway.store.books import Books, Receipt
from gateway.store.eviction import Cap, Evictor
from gateway.store.size_cap import Entry, SizeCappedStore

RECORDS_PER_READ = READ_PAGE // 2
VERSION = 1
HEADER = struct.Struct(">Bd12s")  # The version, the time of expiry and the nonce; all are authenticated.


class Unsealed(NamedTuple):
    data: bytes
    expires: float


class Seal:
    """A record's name in the store and its key: two parts of one digest, so neither tells the other."""

    def __init__(self, kind: str, caller: str, secret_id: str) -> None:
        identity = f"{len(kind)}:{kind}{len(caller)}:{caller}{secret_id}".encode(errors="surrogatepass")
        digest = hashlib.sha512(b"vertex-gateway sealed record:" + identity).digest()
        self.name = "sealed:" + digest[:16].hex()
        self._key = digest[32:]

    def close(self, record: Unsealed) -> bytes:
        nonce = os.urandom(12)
        header = HEADER.pack(VERSION, record.expires, nonce)
        return header + AESGCM(self._key).encrypt(nonce, record.data, header)

    def open(self, sealed: bytes) -> Unsealed | None:
        with suppress(struct.error, InvalidTag):
            version, expires, nonce = HEADER.unpack_from(sealed)
            if version == VERSION:
                header, body = sealed[: HEADER.size], sealed[HEADER.size :]
                return Unsealed(AESGCM(self._key).decrypt(nonce, body, header), expires)
        return None


class SealedRecords:
    """Encrypted records of one kind, under a size cap. Ids must be unguessable."""

    def __init__(self, store: Store, kind: str, cap: Cap) -> None:
        self._store = store
        self._kind = kind
        self._books = Books(store, kind)
        self._capped = SizeCappedStore(self._books, Evictor(self._books, cap))
        self.touch = self._capped.touch

    async def put(self, caller: str, *entries: Entry, after: Sequence[Receipt] = ()) -> Receipt:
        """As `SizeCappedStore.put`, with secret ids for names."""
        sealed = []
        for secret_id, data, ttl, receipt in entries:
            seal = Seal(self._kind, caller, secret_id)
            sealed.append(Entry(seal.name, seal.close(Unsealed(data, time.time() + ttl)), ttl, receipt))
        owner = hashlib.sha256(caller.encode(errors="surrogatepass")).hexdigest()[:16]
        return await self._capped.put(owner, sealed, after)

    async def get_many(self, caller: str, secret_ids: Sequence[str]) -> list[Unsealed | None]:
        records: list[Unsealed | None] = []
        for start in range(0, len(secret_ids), RECORDS_PER_READ):
            seals = [Seal(self._kind, caller, secret_id) for secret_id in secret_ids[start : start + RECORDS_PER_READ]]
            stored = await self._store.get_many([seal.name for seal in seals])
            records += [seal.open(sealed) if sealed else None for seal, sealed in zip(seals, stored, strict=True)]
        return records

    async def receipts(self, caller: str, secret_ids: Sequence[str]) -> list[Receipt]:
        return await self._books.receipts([Seal(self._kind, caller, secret_id).name for secret_id in secret_ids])

    async def delete(self, caller: str, secret_id: str) -> bool:
        return await self._capped.delete(Seal(self._kind, caller, secret_id).name)
