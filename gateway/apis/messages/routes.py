"""Anthropic's Messages API."""

from functools import partial

from adapters.core.jsonio import Json
from adapters.fronts.dialects import ANTHROPIC
from adapters.fronts.messages import MessagesRequest, fold_chat_fields
from adapters.fronts.messages.request import require_limit
from gateway.apis.messages import calls as messages
from gateway.driver.stowage import is_long
from gateway.http.endpoint import Endpoint
from gateway.http.fronts import read_again, routed
from gateway.http.request import Request
from gateway.http.responses import EventStream, Response
from gateway.pipeline import steps as pipeline
from gateway.routing.router import Route


async def create_message(request: Request) -> Response:
    """Create a message with any chat model.

    Claude gets the request nearly as it is, so it also takes what is not shown here.
    """
    raw = await request.body()
    body, route = await _read(request, raw)
    require_limit(body)
    await pipeline.admit(request, route, "chat")
    is_stowed = route.model.upstream != "claude" and is_long(body.get("messages"))
    call = messages.MessagesCall(request, route, body, partial(_reread, request, raw) if is_stowed else None)
    del raw, body
    if call.stream:
        return EventStream(call.answer())
    return Response(b"".join([piece async for piece in call.answer()]))


async def count_tokens(request: Request) -> Response:
    """Count a message's input tokens. For open models the count is an estimate."""
    body, route = await _read(request, await request.body())
    await pipeline.admit(request, route, "chat")
    return Response(await messages.count_tokens(request, route, body))


def _reread(request: Request, raw: bytes) -> Json:
    return _folded(request, read_again(request, raw))


async def _read(request: Request, raw: bytes) -> tuple[Json, Route]:
    body, route = await routed(request, raw)
    return _folded(request, body), route


def _folded(request: Request, body: Json) -> Json:
    return fold_chat_fields(body) if request.route and request.route.alias.defaults else body


ENDPOINTS = [
    Endpoint("POST", "/v1/messages", create_message, "messages", ANTHROPIC, MessagesRequest),
    Endpoint("POST", "/v1/messages/count_tokens", count_tokens, "count_tokens", ANTHROPIC, MessagesRequest),
]
