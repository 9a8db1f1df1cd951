"""Anthropic's message batches."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from fastapi import Query
from starlette.datastructures import URL

from adapters.batches.inline import InlineRequests
from adapters.core import ApiError, Json, invalid
from adapters.fronts.dialects import ANTHROPIC
from gateway.apis.batches.creating import create, draft
from gateway.apis.batches.records import Batch
from gateway.apis.batches.service import Batches
from gateway.apis.batches.shapes import MessageBatch, MessageBatchRequest, as_anthropic
from gateway.billing.periods import DAY
from gateway.files import File
from gateway.files.blobs import WORKING_BYTES, WRITE_SECONDS
from gateway.files.records import Description
from gateway.http import Current, Download, Endpoint, Request, Response, json_response
from gateway.http.body import SizeLimit, TimeLimit
from gateway.http.shapes import Page
from gateway.settings.files import FileSettings

_ALL, _ONE = "/v1/messages/batches", "/v1/messages/batches/{id}"
_RESULTS_TYPE = "application/x-jsonl"


@dataclass
class MessageBatchesApi:
    batches: Batches

    def endpoints(self) -> list[Endpoint]:
        route = partial(Endpoint, dialect=ANTHROPIC)
        return [
            route("POST", _ALL, self.create, "batches.create", MessageBatch, body=MessageBatchRequest),
            route("GET", _ALL, self.list_batches, "batches.list", Page[MessageBatch]),
            route("GET", _ONE, self.get, "batches.get", MessageBatch),
            route("GET", f"{_ONE}/results", self.results, "batches.results", also_sends=(_RESULTS_TYPE,)),
            route("POST", f"{_ONE}/cancel", self.cancel, "batches.cancel", MessageBatch),
            route("DELETE", _ONE, self.delete, "batches.delete", Json),
        ]

    async def create(self, request: Current) -> Response:
        """Run many Messages requests, with any chat models."""
        batches, files, caller = self.batches, self.batches.files, request.caller.name
        describe = partial(Description, "requests.jsonl", "batch", time.time() + 2 * WRITE_SECONDS)
        async with aclosing(_as_lines(request, files.settings)) as lines:
            file = await files.upload(caller, lines, 0, describe)
        try:
            batch = draft(batches, request, "anthropic", "/v1/messages", "24h", DAY)
            batch = await create(batches, request, batch, file.blob)
        finally:
            with suppress(ApiError):
                await files.delete(caller, file.id)
        if not batch.input:
            error = batch.errors[0]
            where = batch.format.place_of(error["line"]) if error["line"] else "requests"
            raise invalid(f"{where}: {error['message']}", where, error["code"])
        return json_response(_show(request, batch))

    async def list_batches(
        self,
        request: Current,
        limit: Annotated[int, Query(ge=1, le=1000)] = 20,
        after_id: str = "",
        before_id: str = "",
    ) -> Page[MessageBatch]:
        """List this key's message batches from the newest."""
        records = self.batches.records
        listing = records.listing(request.caller.name, only_messages=True)
        batches, more = await records.page(listing, limit, after_id, before_id)
        first, last = (batches[0].id, batches[-1].id) if batches else (None, None)
        data = [_show(request, batch) for batch in batches]
        return {"object": "list", "data": data, "first_id": first, "last_id": last, "has_more": more}

    async def get(self, request: Current, id: str) -> MessageBatch:
        """Get a message batch's progress and cost."""
        return _show(request, await self._own(request, id))

    async def results(self, request: Current, id: str) -> Response:
        """Download the results of a message batch that has ended, a line of JSON for each request."""
        batch = await self._own(request, id)
        if not batch.ended_at:
            raise invalid(f"{batch.id} has no results until it has ended.", None, "batch_running")
        ids = [*filter(None, (batch.output_file_id, batch.error_file_id))]
        if len(ids) < (batch.totals.succeeded > 0) + (batch.totals.succeeded < batch.lines):
            raise ApiError(410, batch.errors[-1]["message"], batch.errors[-1]["code"])
        files = [await self.batches.files.get(batch.caller, each) for each in ids]
        size = sum(file.blob.size for file in files)
        request.load.hold(request, min(2 * size, WORKING_BYTES))
        request.watch()
        return Download(self._joined(files), {"content-type": _RESULTS_TYPE, "content-length": str(size)})

    async def cancel(self, request: Current, id: str) -> MessageBatch:
        """Cancel a message batch. The requests that Vertex AI is working on end first, and every result is kept."""
        batch = await self._own(request, id)
        if batch.outcome is None:
            await self.batches.records.cancel(batch)
        return _show(request, batch)

    async def delete(self, request: Current, id: str) -> Json:
        """Delete a message batch that has ended, and its results."""
        await self.batches.delete(await self._own(request, id))
        return {"id": id, "message_batch_id": id, "type": "message_batch_deleted"}

    async def _own(self, request: Request, batch_id: str) -> Batch:
        return await self.batches.records.get(request.caller.name, batch_id, "anthropic")

    async def _joined(self, files: list[File]) -> AsyncGenerator[bytes]:
        for file in files:
            async with aclosing(self.batches.files.blobs.read(file.blob)) as chunks:
                async for chunk in chunks:
                    yield chunk


async def _as_lines(request: Request, settings: FileSettings) -> AsyncGenerator[bytes]:
    """The body has the limits of an upload."""
    requests, limit = InlineRequests(), SizeLimit(settings.file_mb, "files.file_mb")
    allowed = TimeLimit(settings.upload_seconds, "files.upload_seconds")
    async with aclosing(request.pieces(limit, within=allowed)) as pieces:
        async for piece in pieces:
            request.load.hold(request, min(2 * len(piece), WORKING_BYTES - request.held))
            await request.load.take_turn(request)
            yield requests.feed(piece)
    requests.close()


def _show(request: Request, batch: Batch) -> MessageBatch:
    """Anthropic's SDKs send their key to `results_url`, and resolve a bare path against their own base URL.

    That is right behind any proxy, which an address made from the Host header may not be.
    """
    url = f"{_ALL}/{batch.id}/results"
    if not request.header("x-stainless-lang"):
        own, scheme = URL(scope=request.scope), request.header("x-forwarded-proto")
        path = request.scope.get("root_path", "") + url
        url = str(own.replace(scheme="https" if scheme == "https" else own.scheme, path=path, query=""))
    return as_anthropic(batch, url, time.time())
