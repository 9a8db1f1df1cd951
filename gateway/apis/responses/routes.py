"""The Responses API."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from adapters.core.conversation import Conversation
from adapters.core.errors import unsupported
from adapters.fronts import responses
from adapters.fronts.responses import listing
from adapters.fronts.responses.ids import mint_response_id
from gateway.apis.responses.archive import Archive
from gateway.driver.stowage import is_long
from gateway.driver.translated import converse
from gateway.http.endpoint import Endpoint
from gateway.http.fronts import read_again, routed
from gateway.http.request import Request
from gateway.http.responses import EventStream, Response, json_response
from gateway.pipeline import steps as pipeline


async def create_response(request: Request) -> Response:
    """Create a response with any chat model."""
    raw = await request.body()
    body, route = await routed(request, raw)
    checked, given = responses.check(body)
    archive = _archive(request)
    earlier, items = await archive.recall(checked.get("previous_response_id"), given)
    conversation, toolbox = responses.decode(checked, earlier, items)
    writer = responses.ResponsesWriter(checked, toolbox, mint_response_id(), int(time.time()))
    await pipeline.admit(request, route, "chat")
    reread = None
    if not writer.response["store"]:
        if items is given and not earlier and is_long(conversation.messages):
            reread = partial(_reread, request, raw)
        items = []
    del raw, body, checked, given, earlier  # Only what is to be stored is held through the wait.
    batches = converse(request, route, conversation, reread)

    async def conclude() -> None:
        response = writer.response
        response["completed_at"] = int(time.time()) if response["status"] == "completed" else None
        # The reply has been paid for, so a store that is down must not lose it.
        if response["store"] and not await archive.save(response, items, writer.output.hidden_token):
            response["store"] = False
            request.adjustments["store"] = "the response could not be stored"

    async def frames() -> AsyncGenerator[bytes]:
        async with aclosing(batches):
            async for batch in batches:
                yield writer.stream(batch)
        await conclude()
        yield writer.ending()

    if conversation.stream:
        return EventStream(frames(), writer.failure)
    writer.plain([event async for batch in batches for event in batch])
    await conclude()
    return json_response(writer.response)


def _reread(request: Request, raw: bytes) -> Conversation:
    checked, items = responses.check(read_again(request, raw))
    return responses.decode(checked, [], items)[0]


async def get_response(request: Request) -> Response:
    """Get a stored response."""
    if request.query.get("stream", "").lower() == "true":
        raise unsupported("A stored response cannot be streamed again.", "stream")
    record = await _archive(request).get(request.path_params["response_id"])
    return json_response(record.response)


async def delete_response(request: Request) -> Response:
    """Delete a stored response."""
    response_id = request.path_params["response_id"]
    await _archive(request).delete(response_id)
    return json_response({"id": response_id, "object": "response.deleted", "deleted": True})


async def list_input_items(request: Request) -> Response:
    """List all that a stored response was given, earlier turns included."""
    items = await _archive(request).input_items(request.path_params["response_id"])
    return json_response(listing.page(items, request.query))


def _archive(request: Request) -> Archive:
    return request.gateway.responses.of(request)


_ONE = "/v1/responses/{response_id}"
ENDPOINTS = [
    Endpoint("POST", "/v1/responses", create_response, "responses", body=responses.ResponsesRequest),
    Endpoint("GET", _ONE, get_response, "responses.get"),
    Endpoint("DELETE", _ONE, delete_response, "responses.delete"),
    Endpoint("GET", f"{_ONE}/input_items", list_input_items, "responses.items", query=("after", "limit", "order")),
]
