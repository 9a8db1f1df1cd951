"""Anthropic's Messages API."""

from dataclasses import dataclass
from typing import NotRequired

from typing_extensions import TypedDict

from adapters.core import Json
from adapters.fronts import messages
from adapters.fronts.dialects import ANTHROPIC
from adapters.fronts.messages.request import require_limit
from adapters.fronts.replies import MessageReply
from gateway.apis.messages.counting import count_tokens
from gateway.context import RequestContext
from gateway.driver import Decoded, Driver, Front
from gateway.http import STREAMS, Current, Endpoint, JsonBytes, Response


class TokenCount(TypedDict):
    input_tokens: int
    estimated: NotRequired[bool]


@dataclass
class MessagesApi(Front):
    driver: Driver
    speaks_claude = True
    outputs = ("text",)

    def endpoints(self) -> list[Endpoint]:
        path, body = "/v1/messages", messages.MessagesRequest
        return [
            Endpoint(
                "POST", path, self.create, "messages", MessageReply, ANTHROPIC, body, also_sends=STREAMS, batches="chat"
            ),
            Endpoint("POST", f"{path}/count_tokens", self.count, "count_tokens", TokenCount, ANTHROPIC, body),
        ]

    async def create(self, request: Current) -> Response:
        """Create a message with any chat model.

        Claude gets the request nearly as it is, so it also takes what is not shown here.
        """
        return await self.driver.respond(request, self)

    async def count(self, request: Current) -> Response:
        """Count a message's input tokens. For open models the count is an estimate."""
        body, route = self.driver.resolve(request, await request.json())
        return JsonBytes(await count_tokens(self.driver, request, route, messages.fold_chat_fields(body)))

    def normalise(self, body: Json) -> Json:
        require_limit(body := messages.fold_chat_fields(body))
        return body

    async def decode(self, context: RequestContext, body: Json) -> Decoded:
        conversation, checked = messages.decode(body)
        decoded = Decoded(conversation, messages.MessagesWriter(checked, context.id.removeprefix("req_")))
        if checked.get("stop_sequences"):
            decoded.emulated["stop_sequences"] = "the gateway finds them in the reply, so that it can say which it was"
        return decoded
