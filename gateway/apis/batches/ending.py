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
from gateway.files import Blob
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
    """Its outcome must have been saved. What is lost of its storage costs only the file that needed it."""
    files, output, errors = batches.files, None, None
    try:
        if batch.totals.succeeded:
            output = await _joined(batches, batch, results.read(has_succeeded=True))
        if batch.totals.succeeded < batch.lines:
            errors = await _joined(batches, batch, _errors(batches, batch, results))
        operations = await results.erasure(time.time())
    except ApiError:
        for blob in filter(None, (output, errors)):  # Or each try would leave a copy.
            await files.blobs.delete(blob)
        raise
    batch.output_file_id = _as_file(batches, batch, "output", output, operations)
    batch.error_file_id = _as_file(batches, batch, "error", errors, operations)
    batch.ended_at, batch.waiting_for = time.time(), None
    assert batch.input
    operations += (files.blobs.expiry(batch.input, batch.ended_at), files.quota(batch.caller).remove(batch.holding))
    await batches.records.save(batch, *operations, batches.records.closing(batch))


async def _joined(batches: Batches, batch: Batch, chunks: AsyncGenerator[bytes]) -> Blob | None:
    try:
        async with aclosing(chunks):
            return await batches.files.blobs.write(chunks, time.time() + 2 * WRITE_SECONDS)
    except ApiError as error:
        if error.status == 503:
            raise
        decide(batch, "failed", error)
        return None


def _as_file(batches: Batches, batch: Batch, name: str, blob: Blob | None, operations: list[Operation]) -> str | None:
    """Gives its id, and adds the operations that make it."""
    if not blob:
        return None
    filename, until = f"{batch.id}_{name}.jsonl", time.time() + batch.output_seconds
    file, making = batches.files.new(batch.caller, blob, filename=filename, purpose="batch_output", expires_at=until)
    operations += making
    return file.id


async def _errors(batches: Batches, batch: Batch, results: Results) -> AsyncGenerator[bytes]:
    async with aclosing(results.read(has_succeeded=False)) as chunks:
        async for chunk in chunks:
            yield chunk
    if not batch.unanswered:
        return
    code, message = _REASONS.get(batch.outcome or "") or (batch.errors[0]["code"], batch.errors[0]["message"])
    why = ApiError(429, message, code)
    await results.load()
    with Line.reader(batches, batch) as reader:
        async with aclosing(lines_left(batches.files.blobs, batch, results.is_done)) as lines:
            async for position, raw in lines:
                await reader.read(raw)
                yield batch.format.unanswered(reader.custom_id, f"{reader.id}_{position}", why)
