"""Chat completions."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from adapters.core.conversation import Conversation
from adapters.core.events import Event
from adapters.fronts import chat
from gateway.driver.stowage import is_long
from gateway.driver.translated import converse
from gateway.http.endpoint import Endpoint
from gateway.http.fronts import read_again, routed
from gateway.http.request import Request
from gateway.http.responses import EventStream, Response, json_response
from gateway.pipeline import steps as pipeline


async def create_completion(request: Request) -> Response:
    """Create a chat completion with any chat model."""
    raw = await request.body()
    body, route = await routed(request, raw)
    conversation, checked = chat.decode(body)
    writer = chat.ChatWriter(checked, request.id.removeprefix("req_"), int(time.time()))
    reread = partial(_reread, request, raw) if is_long(conversation.messages) else None
    del raw, body, checked  # Freed now, their memory is still in the CPU's cache when the translation needs it.
    await pipeline.admit(request, route, "chat")
    batches = converse(request, route, conversation, reread)
    if conversation.stream:
        return EventStream(_frames(batches, writer))
    return json_response(writer.plain([event async for batch in batches for event in batch]))


async def _frames(batches: AsyncGenerator[list[Event]], writer: chat.ChatWriter) -> AsyncGenerator[bytes]:
    async with aclosing(batches):
        async for batch in batches:
            yield writer.stream(batch)


def _reread(request: Request, raw: bytes) -> Conversation:
    return chat.decode(read_again(request, raw))[0]


ENDPOINTS = [Endpoint("POST", "/v1/chat/completions", create_completion, "chat", body=chat.ChatRequest)]
