"""The Responses API."""

import time
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Query

from adapters.core import Json, unsupported
from adapters.fronts import responses
from adapters.fronts.replies import ModelResponse
from adapters.fronts.responses import listing
from adapters.fronts.responses.ids import mint_response_id
from gateway.apis.responses.archive import StoredResponses
from gateway.context import RequestContext
from gateway.driver import Decoded, Driver, Front
from gateway.http import STREAMS, Current, Endpoint, Response, json_response
from gateway.http.shapes import Deleted, Page

_ONE = "/v1/responses/{response_id}"


@dataclass
class ResponsesApi(Front):
    driver: Driver
    stored: StoredResponses
    outputs = ("text", "image")

    def endpoints(self) -> list[Endpoint]:
        body = responses.ResponsesRequest
        return [
            Endpoint(
                "POST",
                "/v1/responses",
                self.create,
                "responses",
                ModelResponse,
                body=body,
                also_sends=STREAMS,
                batches="chat",
            ),
            Endpoint("GET", _ONE, self.get, "responses.get", ModelResponse),
            Endpoint("DELETE", _ONE, self.delete, "responses.delete", Deleted),
            Endpoint("GET", f"{_ONE}/input_items", self.list_input_items, "responses.items", Page[Json]),
        ]

    async def create(self, request: Current) -> Response:
        """Create a response with any chat model."""
        return await self.driver.respond(request, self)

    async def get(self, request: Current, response_id: str, stream: bool = False) -> Response:
        """Get a stored response."""
        if stream:
            raise unsupported("A stored response cannot be streamed again.", "stream")
        return json_response((await self.stored.of(request).get(response_id)).response)

    async def delete(self, request: Current, response_id: str) -> Deleted:
        """Delete a stored response."""
        await self.stored.of(request).delete(response_id)
        return {"id": response_id, "object": "response.deleted", "deleted": True}

    async def list_input_items(
        self,
        request: Current,
        response_id: str,
        after: str = "",
        limit: Annotated[int, Query(ge=1, le=100)] = 20,
        order: Literal["asc", "desc"] = "desc",
    ) -> Response:
        """List all that a stored response was given, earlier turns included."""
        items = await self.stored.of(request).input_items(response_id)
        return json_response(listing.page(items if order == "asc" else items[::-1], after, limit))

    async def decode(self, context: RequestContext, body: Json) -> Decoded:
        checked, given = responses.check(body)
        archive = self.stored.of(context)
        earlier, items = await archive.recall(checked.get("previous_response_id"), given)
        conversation, toolbox = responses.decode(checked, earlier, items)
        writer = responses.ResponsesWriter(checked, toolbox, mint_response_id(), int(time.time()))
        response = writer.response
        to_store = items if response["store"] else []  # Nothing else of the request is held through the wait.

        async def conclude() -> None:
            response["completed_at"] = int(time.time()) if response["status"] == "completed" else None
            # The reply has been paid for, so a store that is down must not lose it.
            if response["store"] and not await archive.save(response, to_store, writer.output.hidden_token):
                response["store"] = False
                context.adjustments["store"] = "the response could not be stored"

        return Decoded(conversation, writer, conclude, writer.failure)
