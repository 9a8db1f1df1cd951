"""OpenAI's batches."""

import re
from dataclasses import dataclass
from typing import Annotated

from fastapi import Query

from adapters.batches.formats import FORMATS, plain_path
from adapters.core import ApiError, invalid, validate
from gateway.apis.batches.creating import create, draft
from gateway.apis.batches.records import LONGEST_WINDOW
from gateway.apis.batches.service import Batches
from gateway.apis.batches.shapes import BatchObject, BatchRequest, as_openai
from gateway.http import Current, Endpoint, Response, json_response
from gateway.http.shapes import Page

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


@dataclass
class BatchesApi:
    batches: Batches

    def endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("POST", "/v1/batches", self.create, "batches.create", BatchObject, body=BatchRequest),
            Endpoint("GET", "/v1/batches", self.list_batches, "batches.list", Page[BatchObject]),
            Endpoint("GET", "/v1/batches/{id}", self.get, "batches.get", BatchObject),
            Endpoint("POST", "/v1/batches/{id}/cancel", self.cancel, "batches.cancel", BatchObject),
        ]

    async def create(self, request: Current) -> Response:
        """Run the requests in an uploaded file, at half price where Vertex AI has the flex tier.

        The file is checked before this answers. If it is not valid, the batch has `failed`, and `errors` has the lines.
        """
        FORMATS["openai"].refuse_protections(body := await request.json())
        batches, asked = self.batches, validate(BatchRequest, body)
        if (endpoint := plain_path(asked["endpoint"])) not in batches.endpoints:
            raise invalid(f"'endpoint' is one of {', '.join(batches.endpoints)}.", "endpoint", "invalid_value")
        file = await batches.files.get(request.caller.name, asked["input_file_id"].strip(), "input_file_id")
        window = asked.get("completion_window", "24h").strip().lower()
        batch = draft(batches, request, "openai", endpoint, window, _seconds(window))
        batch.input_file_id, batch.metadata = file.id, asked.get("metadata")
        if expiry := asked.get("output_expires_after"):
            batch.output_seconds = min(expiry["seconds"], batch.output_seconds)
        batch = await create(batches, request, batch, file.blob)
        if not batch.input:
            await batches.records.keep_invalid(batch)
        return json_response(as_openai(batch))

    async def list_batches(
        self, request: Current, limit: Annotated[int, Query(ge=1, le=100)] = 20, after: str = ""
    ) -> Page[BatchObject]:
        """List this key's batches from the newest. The next page is `after` this `last_id`."""
        records = self.batches.records
        batches, more = await records.page(records.listing(request.caller.name), limit, after)
        first, last = (batches[0].id, batches[-1].id) if batches else (None, None)
        data = [*map(as_openai, batches)]
        return {"object": "list", "data": data, "first_id": first, "last_id": last, "has_more": more}

    async def get(self, request: Current, id: str) -> BatchObject:
        """Get a batch's progress and cost, and then the ids of its result files."""
        return as_openai(await self.batches.records.get(request.caller.name, id))

    async def cancel(self, request: Current, id: str) -> BatchObject:
        """Cancel a batch. The requests that Vertex AI is working on end first, and every result is kept."""
        batch = await self.batches.records.get(request.caller.name, id)
        if batch.outcome not in (None, "cancelled"):
            message = f"{batch.id} cannot be cancelled: it has ended as {batch.outcome}."
            raise ApiError(409, message, "batch_finished", headers={"x-should-retry": "false"})
        await self.batches.records.cancel(batch)
        return as_openai(batch)


def _seconds(window: str) -> int:
    parts = re.fullmatch(r"([0-9]{1,6})([smhd])", window)
    if not (parts and 0 < (seconds := int(parts[1]) * _UNITS[parts[2]]) <= LONGEST_WINDOW):
        message = "'completion_window' is a time of at most 7 days, such as 24h, 90m or 3d."
        raise invalid(message, "completion_window", "invalid_value")
    return seconds
