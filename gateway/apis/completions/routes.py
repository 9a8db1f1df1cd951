"""OpenAI's older completions."""

import time
from dataclasses import dataclass

from adapters.core import Json
from adapters.fronts import completions
from adapters.fronts.replies import Completion
from gateway.context import RequestContext
from gateway.driver import Decoded, Driver, Front
from gateway.http import STREAMS, Current, Endpoint, Response


@dataclass
class CompletionsApi(Front):
    driver: Driver
    outputs = ("text",)

    def endpoints(self) -> list[Endpoint]:
        path, body = "/v1/completions", completions.CompletionRequest
        return [
            Endpoint(
                "POST", path, self.create, "completions", Completion, body=body, also_sends=STREAMS, batches="chat"
            )
        ]

    async def create(self, request: Current) -> Response:
        """Complete a prompt, or several, with any chat model."""
        return await self.driver.respond(request, self)

    async def decode(self, context: RequestContext, body: Json) -> Decoded:
        (first, *others), checked = completions.decode(body)
        writer = completions.CompletionWriter(checked, context.id.removeprefix("req_"), int(time.time()))
        emulated = {"suffix": "the model is asked in words to fill the gap"} if checked.get("suffix") else {}
        return Decoded(first, writer, emulated=emulated, others=others)
