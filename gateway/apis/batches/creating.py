"""From a file to a batch that is stored and due. A retry gets the batch that the first request made."""

import hashlib
import time

from adapters.batches.formats import FORMATS, FormatName
from adapters.core import ApiError, invalid
from gateway.apis.batches.records import Batch, key_of
from gateway.apis.batches.service import Batches
from gateway.apis.batches.validation import Validation
from gateway.billing.periods import DAY
from gateway.files import Blob
from gateway.files.blobs import WRITE_SECONDS
from gateway.http import Request
from gateway.jobs import new_id
from gateway.store import Conflict, Get, Operation, Put

RETRY_SECONDS = 600
MAX_HEADER = 2000
_KEPT_HEADERS = ("anthropic-beta", "anthropic-version")


def draft(batches: Batches, request: Request, name: FormatName, endpoint: str, window: str, seconds: float) -> Batch:
    now, output_seconds = time.time(), batches.files.settings.retention_days * DAY
    batch_id = new_id(FORMATS[name].id_prefix, now)
    batch = Batch(batch_id, request.caller.name, name, endpoint, window, now, now + seconds, output_seconds)
    batch.headers = {each: value[:MAX_HEADER] for each in _KEPT_HEADERS if (value := request.header(each))}
    batch.user = request.user if request.caller.tracks_users else ""
    batch.principal = request.principal
    return batch


async def create(batches: Batches, request: Request, batch: Batch, source: Blob) -> Batch:
    """If its file is not valid, it comes back failed, and is not stored yet."""
    endpoint, most_lines = batches.endpoints[batch.endpoint], batches.settings.max_lines
    async with batches.creations.turn(batch.caller):
        validation = Validation(request, batch, endpoint, batches.router, batches.pipeline, most_lines)
        digest = await validation.run(batches.files.blobs.read(source))
        if batch.errors:
            batch.outcome, batch.ended_at, batch.lines = "failed", time.time(), 0
            return batch
        repeats = _Repeats(batches, request, batch, digest)
        batch = await repeats.find() or await _store(batches, request, batch, source, repeats)
    request.reply_headers["x-gateway-task"] = batch.id
    return batch


async def _store(batches: Batches, request: Request, batch: Batch, source: Blob, repeats: "_Repeats") -> Batch:
    records, blobs, quota = batches.records, batches.files.blobs, batches.files.quota(batch.caller)
    await batches.require_money(request)
    await quota.require_room(source.size)
    batch.input = await blobs.copy(source, time.time() + WRITE_SECONDS)  # Unless the batch is stored, it is swept.
    keeping = blobs.expiry(batch.input, batch.kept_until), *quota.add(batch.holding, batch.kept_until)
    try:
        await records.batch(*records.opening(batch), *keeping, *repeats.marks(batch), expect=repeats.expected)
    except Conflict:
        await blobs.delete(batch.input)
        earlier = await repeats.find()
        assert earlier
        return earlier
    return batch


class _Repeats:
    """A repeat has the same Idempotency-Key. With none, it asks for the same, and an SDK says that it retries."""

    def __init__(self, batches: Batches, request: Request, batch: Batch, digest: str) -> None:
        self._records, self._caller, self._digest = batches.records, request.caller.name, digest
        self._given = (request.header("idempotency-key") or "").strip()
        asked = self._given or (digest, batch.input_file_id, batch.metadata, batch.window)
        name = hashlib.sha256(f"{request.user}\n{asked}".encode()).hexdigest()
        self._key = f"batch-repeat:{self._caller}:{name}"
        self._is_repeat = bool(self._given) or request.header("x-stainless-retry-count") not in (None, "0")
        self.expected = {self._key: None} if self._is_repeat else {}

    async def find(self) -> Batch | None:
        if not (self._is_repeat and (mark := (await self._records.batch(Get(self._key)))[0])):
            return None
        batch_id, digest = mark.decode().split()
        if digest != self._digest:
            raise invalid("This Idempotency-Key was first used with other requests.", None, "idempotency_key_reused")
        if batch := await self._records.read(key_of(self._caller, batch_id)):
            return batch
        raise ApiError(410, f"The same request made {batch_id}, which was deleted.", "batch_deleted")

    def marks(self, batch: Batch) -> list[Operation]:
        return [Put(self._key, f"{batch.id} {self._digest}".encode(), batch.ttl() if self._given else RETRY_SECONDS)]
