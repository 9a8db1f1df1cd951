"""Chat completions."""

import time
from dataclasses import dataclass

from adapters.core import Json
from adapters.fronts import chat
from adapters.fronts.replies import ChatCompletion
from gateway.context import RequestContext
from gateway.driver import Decoded, Driver, Front
from gateway.http import STREAMS, Current, Endpoint, Response


@dataclass
class ChatApi(Front):
    driver: Driver

    def endpoints(self) -> list[Endpoint]:
        path = "/v1/chat/completions"
        return [
            Endpoint(
                "POST",
                path,
                self.create,
                "chat",
                ChatCompletion,
                body=chat.ChatRequest,
                also_sends=STREAMS,
                batches="chat",
            )
        ]

    async def create(self, request: Current) -> Response:
        """Create a chat completion with any chat model."""
        return await self.driver.respond(request, self)

    async def decode(self, context: RequestContext, body: Json) -> Decoded:
        conversation, checked, style = chat.decode(body)
        writer = chat.ChatWriter(checked, style, context.id.removeprefix("req_"), int(time.time()))
        return Decoded(conversation, writer)
