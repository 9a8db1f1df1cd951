"""A Messages request's way through the pipeline: relayed to Claude and translated for the rest, attempt by attempt."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace

from adapters.catalog import Model
from adapters.core.conversation import Conversation
from adapters.core.errors import ApiError, bad_reply, unsupported
from adapters.core.events import ChoiceEvent, Event, Totals
from adapters.core.jsonio import Json, dumps
from adapters.core.sse import read_payloads
from adapters.core.usage import Usage
from adapters.fronts import messages
from adapters.providers.gemini.passthrough import COUNTED_FIELDS
from adapters.providers.meter import Meter
from adapters.providers.translation import estimate_input
from gateway.driver.claude import AnthropicCall, opening_of
from gateway.driver.relay import RelayedCall
from gateway.driver.translated import TranslatedCall, restore
from gateway.http.request import Request
from gateway.pipeline import steps as pipeline
from gateway.routing.router import Route
from gateway.vertex.client import Outbound, Reply
from gateway.vertex.targets import Target


class MessagesCall(pipeline.Call[bytes | list[ChoiceEvent]]):
    """The body is decoded only when a model needs that, as Claude takes much that no other can."""

    def __init__(self, request: Request, route: Route, body: Json, reread: Callable[[], Json] | None) -> None:
        """With `reread`, it lets go of the body once that is translated."""
        self._request = request
        self._route = route
        self.stream = body.get("stream") is True
        self._body: Callable[[], Json] = lambda: body
        self._reread = reread
        self._relayed: AnthropicCall | None = None
        self._translated: TranslatedCall | None = None
        self._current: AnthropicCall | TranslatedCall
        self._checked: messages.MessagesRequest

    @property
    def repeatable(self) -> bool:  # type: ignore[override]
        return self._current.repeatable

    async def build(self, target: Target) -> Outbound:
        if target.model.upstream == "claude":
            self._current = self._relayed = self._relayed or AnthropicCall(self._request, self._route, self._body())
        else:
            require_text(target.model)
            self._current = self._translated = self._translated or await self._translate()
        return await self._current.build(target)

    async def _translate(self) -> TranslatedCall:
        conversation, self._checked = await _decode(self._request, self._body())
        self._checked["messages"], self._checked["tools"] = [], []  # The writer needs neither.
        if not (reread := self._reread):
            return TranslatedCall(self._request, self._route, conversation)
        self._body = reread
        return TranslatedCall(self._request, self._route, conversation, reread=lambda: messages.decode(reread())[0])

    def read(self, reply: Reply) -> AsyncGenerator[bytes | list[ChoiceEvent]]:
        return self._current.read(reply)

    def usage(self, *, abandoned: bool) -> Usage | None:
        return self._current.usage(abandoned=abandoned)

    def recover(self, error: ApiError) -> bool:
        return self._current.recover(error)

    def take_continuation(self) -> bool:
        return self._current.take_continuation()

    def affinity(self) -> bytes:
        return opening_of(self._body())

    async def answer(self) -> AsyncGenerator[bytes]:
        """The client's frames, or its plain reply in one piece."""
        writer: messages.MessagesWriter | None = None
        events: list[Event] = []
        async with aclosing(pipeline.run(self._request, self._route, self)) as outputs:
            async for output in outputs:
                if isinstance(output, bytes):
                    yield output
                elif self.stream:
                    writer = writer or self._writer()
                    if frames := writer.stream([*output]):
                        yield frames
                    if writer.has_stopped:
                        break
                else:
                    events += output
        if not isinstance(self._current, TranslatedCall):
            return
        writer = writer or self._writer()
        events.append(Totals(self._current.used, self._request.cost))
        yield writer.stream(events) if self.stream else dumps(writer.plain(events))

    def _writer(self) -> messages.MessagesWriter:
        assert self._request.target
        reply_id = self._request.id.removeprefix("req_")
        return messages.MessagesWriter(self._checked, reply_id, self._request.target.model.profile.family)


class GeminiCount(RelayedCall):
    def __init__(self, request: Request, translated: TranslatedCall) -> None:
        super().__init__(request, {}, Meter)
        self._translated = translated

    async def build(self, target: Target) -> Outbound:
        body = (await self._translated.build(target)).body or {}
        url = target.url("v1beta1", f"{target.model.path}:countTokens")
        return self._outbound(url, {name: body[name] for name in COUNTED_FIELDS if name in body})

    def recover(self, error: ApiError) -> bool:
        return self._translated.recover(error)


async def count_tokens(request: Request, route: Route, body: Json) -> bytes:
    # A fallback has another tokenizer, so its count would be wrong.
    tiers = [tier for tier in route.tiers if tier[0][0].model.id == route.model.id]
    route = replace(route, tiers=tiers)
    if route.model.upstream == "claude":
        return await pipeline.complete(request, route, AnthropicCall(request, route, body, counts=True))
    conversation, _ = await _decode(request, body)
    if route.model.upstream == "openapi":
        request.adjustments["input_tokens"] = "Vertex AI cannot count this model's tokens, so this is an estimate"
        return dumps({"input_tokens": estimate_input(conversation), "estimated": True})
    call = GeminiCount(request, TranslatedCall(request, route, conversation))
    total = read_payloads(await pipeline.complete(request, route, call))[0].get("totalTokens")
    if type(total) is not int:
        raise bad_reply("Vertex AI's reply holds no count of tokens.")
    return dumps({"input_tokens": total})


async def _decode(request: Request, body: Json) -> tuple[Conversation, messages.MessagesRequest]:
    conversation, checked = messages.decode(body)
    await restore(request, conversation)
    await request.take_turn()
    return conversation, checked


def require_text(model: Model) -> None:
    if model.profile.outputs != ("text",):
        raise unsupported(f"{model.id} makes media, which a message cannot hold. Use /v1/chat/completions.", "model")
