"""The end of a batch: its results become files, in which every request has one line."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from adapters.batches.formats import CANCELLED, EXPIRED
from adapters.core import ApiError
from gateway.apis.batches.line import Line
from gateway.apis.batches.reading import lines_left
from gateway.apis.batches.records import Batch, Outcome
from gateway.apis.batches.results import Results
from gateway.apis.batches.service import Batches
from gateway.files.blobs import WRITE_SECONDS
from gateway.store import Operation

_REASONS = {
    "cancelled": (CANCELLED, "The batch was cancelled before this request was answered."),
    "expired": (EXPIRED, "The batch's completion window ended before this request was answered."),
}


def decide(batch: Batch, outcome: Outcome, error: ApiError | None = None) -> None:
    batch.outcome, batch.finalizing_at, batch.waiting_for = outcome, time.time(), None
    if error:
        batch.errors.append({"code": error.code, "message": str(error), "param": None, "line": None})


async def end(batches: Batches, batch: Batch, results: Results) -> None:
    """Its outcome must have been decided. What is lost of its storage costs only the file that needed it."""
    await batches.records.save(batch)
    operations: list[Operation] = []
    if batch.totals.succeeded:
        batch.output_file_id = await _file(batches, batch, "output", results.read(has_succeeded=True), operations)
    if batch.totals.succeeded < batch.lines:
        batch.error_file_id = await _file(batches, batch, "error", _errors(batches, batch, results), operations)
    assert batch.input
    batch.ended_at = now = time.time()
    operations += (batches.files.blobs.expiry(batch.input, now), batches.quota(batch.caller).remove(batch.holding))
    await batches.records.save(batch, *operations, *await results.erasure(now))


async def _file(
    batches: Batches, batch: Batch, name: str, chunks: AsyncGenerator[bytes], operations: list[Operation]
) -> str | None:
    files = batches.files
    try:
        async with aclosing(chunks):
            blob = await files.blobs.write(chunks, time.time() + 2 * WRITE_SECONDS)
    except ApiError as error:
        if error.status == 503:
            raise
        decide(batch, "failed", error)
        return None
    filename, expires_at = f"{batch.id}_{name}.jsonl", time.time() + batch.output_seconds
    file, making = files.new(batch.caller, blob, filename=filename, purpose="batch_output", expires_at=expires_at)
    operations += making
    return file.id


async def _errors(batches: Batches, batch: Batch, results: Results) -> AsyncGenerator[bytes]:
    async with aclosing(results.read(has_succeeded=False)) as chunks:
        async for chunk in chunks:
            yield chunk
    if not batch.unanswered:
        return
    code, message = _REASONS.get(batch.outcome or "") or (batch.errors[0]["code"], batch.errors[0]["message"])
    why, reader = ApiError(429, message, code), Line(batches, batch)
    try:
        async with aclosing(lines_left(batches.files.blobs, batch, results.is_done)) as lines:
            async for position, raw in lines:
                await reader.read(raw)
                yield batch.format.unanswered(reader.custom_id, f"{reader.id}_{position}", why)
    finally:
        reader.load.leave(reader)
