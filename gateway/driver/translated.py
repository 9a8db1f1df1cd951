"""The attempts for which a conversation is translated."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from weakref import WeakValueDictionary

from adapters.core import ApiError, Conversation, Json, Usage
from adapters.core.conversation import Text
from adapters.core.ending import Ending
from adapters.core.events import ChoiceEvent, Signed
from adapters.core.usage import Tally
from adapters.planning import Plan, PlanOptions, Recovery
from adapters.planning.media import exceeds_gemini_links, must_fetch
from adapters.providers.translation import Translation, encode
from gateway.context import RequestContext
from gateway.driver.signatures import RECORD_NOT_FOUND, SignatureStore, last_anchor
from gateway.driver.slices import in_slices
from gateway.guard.headers import vetted_headers
from gateway.pipeline import AFFINITY_CHARACTERS, Attempt, Call, Pipeline
from gateway.pipeline.call import Output
from gateway.routing.router import Route
from gateway.vertex import Outbound, Reply, Target

_HISTORIES = ("contents", "messages")


@dataclass(slots=True, kw_only=True)
class Encoded(Outbound):
    plan: Plan
    kept_body: Json | None
    """For a continuation, if another attempt could change the conversation by fetching its links."""


@dataclass
class Translator:
    """One conversation, made into a request for each target."""

    pipeline: Pipeline
    signatures: SignatureStore
    labels: dict[str, str]
    context: RequestContext
    route: Route
    conversation: Conversation

    def __post_init__(self) -> None:
        n = self.conversation.n
        self.first_choices = range(0, n, n if _has_candidates(self.conversation, self.route) else 1)
        """Of each call that the request needs."""
        self._is_restored = len(self.conversation.messages) < 2  # One message has no turn before it.
        if size := self.conversation.embedded.size:
            self.pipeline.load.hold(self.context, size)
        self._shared = _Shared() if len(self.first_choices) > 1 else None

    async def prepare(self, target: Target, recovery: Recovery, first_choice: int) -> "TranslatedAttempt":
        if (shared := self._shared) is None:
            encoded = await self.encode(target, recovery)
        else:
            async with shared.lock:
                encoded = shared.in_flight.get((target, recovery)) or await self.encode(target, recovery)
                shared.in_flight[target, recovery] = encoded
        return TranslatedAttempt(self, encoded, Translation(encoded.plan, first_choice), encoded.kept_body)

    async def encode(self, target: Target, recovery: Recovery) -> Encoded:
        context, conversation = self.context, self.conversation
        if not self._is_restored:
            await self._restore()
        if linked := [media for media in conversation.embedded.media if media.url or media.file_id]:
            fetch_all = recovery.fetches_links or exceeds_gemini_links(conversation)
            wanted = [media for media in linked if must_fetch(media, target.model, vertex_failed=fetch_all)]
            await self.pipeline.fetch(context, wanted)
        if self.route.fallback_protections:  # A fallback keeps the protections that the settings give it.
            conversation = replace(conversation, google=self.route.protections_at(target) | conversation.google)
        cache, candidates = self.route.alias.prompt_cache, self.first_choices.step
        options = PlanOptions(target.location, self.labels, cache, candidates, recovery, self.route.is_fallback(target))
        plan = await in_slices(partial(Plan, conversation, target.model, options), self.pipeline.load, context)
        request = encode(plan)
        if context.continuity_misses:
            plan.adjustments.setdefault("thinking", RECORD_NOT_FOUND)
        url, headers = target.url(request.version, request.resource), vetted_headers(context) | plan.headers
        inert = _HISTORIES if plan.is_only_words else ()
        return Encoded(url, request.body, headers, inert=inert, plan=plan, kept_body=request.body if linked else None)

    async def remember(self, signed: Signed) -> None:
        await self.signatures.remember(self.context.caller.name, signed, last_anchor(self.conversation))

    def affinity(self) -> bytes:
        """The client's key, else the opening of the conversation, which later turns leave as it is."""
        opening = []
        for message in self.conversation.messages:
            opening += [part.text[:AFFINITY_CHARACTERS] for part in message.parts if type(part) is Text]
            if message.role == "user":
                break
        return (self.conversation.cache_key or "".join(opening)).encode()

    async def _restore(self) -> None:
        """Give the conversation its signed thinking."""
        self._is_restored, context, load = True, self.context, self.pipeline.load
        hold = partial(load.hold, context)
        context.continuity_misses += await self.signatures.restore(context.caller.name, self.conversation, hold)
        await load.take_turn(context)


class _Shared:
    """The choices of one request send the same bytes, so they are translated and held once."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.in_flight: WeakValueDictionary[tuple[Target, Recovery], Encoded] = WeakValueDictionary()


class ProviderAttempt(Attempt[Output]):
    """Its reply goes through a provider's reader, which knows the usage and the ending."""

    def __init__(self, outbound: Outbound, translation: Translation) -> None:
        self.outbound, self.adjustments = outbound, translation.plan.adjustments
        self._translation = translation
        self._is_read = False

    def usage(self) -> Usage | None:
        return self._translation.usage()

    def has_ended(self) -> bool:
        return self._is_read

    def tally(self) -> Tally:
        return self._translation.reader.output.tally

    def ending(self) -> Ending:
        return self._translation.ending()


class TranslatedAttempt(ProviderAttempt[list[ChoiceEvent]]):
    def __init__(
        self, translator: Translator, outbound: Outbound, translation: Translation, kept_body: Json | None
    ) -> None:
        super().__init__(outbound, translation)
        self.guarantees = translation.plan.tooling.guarantees
        self.is_continuation = False
        self._translator = translator
        self._kept_body = kept_body

    async def read(self, reply: Reply) -> AsyncGenerator[list[ChoiceEvent]]:
        translation = self._translation
        events: list[ChoiceEvent] = []
        self.repeatable = not self.is_continuation  # From here on, the reader that they share holds part of this one.
        if not translation.plan.conversation.stream:
            events = translation.feed(await reply.read())
        else:
            async for batch in reply.events():
                try:
                    for data in batch:
                        events += translation.feed(data)
                except ApiError:
                    if events:  # What the client gets must not depend on how the bytes were cut.
                        yield events
                    raise
                if events:
                    yield events
                    events = []
        events += translation.close()
        self._is_read = True
        yield await self._remembered(events)

    async def cut_short(self) -> list[ChoiceEvent]:
        return await self._remembered(self._translation.cut_short())

    def recover(self, message: str) -> Recovery | None:
        if self.is_continuation:
            return None
        plan = self._translation.plan
        recovery = plan.options.recovery
        remedy = recovery.after_signature(message, plan.profile) or recovery.after_feature(message, plan.spare)
        if plan.max_tokens and plan.profile.family == "open":  # Few of their limits are published.
            remedy = remedy or recovery.after_limit(message)
        return remedy or recovery.after_translation(message)

    def continuation(self) -> Call[list[ChoiceEvent]] | None:
        reader = self._translation.reader
        if (change := reader.continuation) is None:
            return None
        reader.resume()
        return _Continuation(self._translator, self._translation, self._kept_body, change)

    async def _remembered(self, events: list[ChoiceEvent]) -> list[ChoiceEvent]:
        for event in events:
            if type(event) is Signed:
                await self._translator.remember(event)
        return events


@dataclass
class _Continuation(Call[list[ChoiceEvent]]):
    """It keeps the translation, whose reader holds the reply so far."""

    translator: Translator
    translation: Translation
    kept_body: Json | None
    change: Callable[[Json], Json]

    async def prepare(self, target: Target, recovery: Recovery) -> TranslatedAttempt:
        first = await self.translator.encode(target, recovery)
        outbound = Outbound(first.url, self.change(self.kept_body or first.body or {}), first.headers)
        attempt = TranslatedAttempt(self.translator, outbound, self.translation, self.kept_body)
        attempt.is_continuation = True
        return attempt


def _has_candidates(conversation: Conversation, route: Route) -> bool:
    """Whether one call can give every choice, so that the prompt is paid for once."""
    if conversation.n == 1 or conversation.stream or conversation.json or conversation.tools:
        return False
    return all(
        model.upstream == "gemini"
        and model.profile.candidates >= conversation.n
        and len(conversation.stop) <= (model.profile.max_stop or inf)  # The gateway finds the rest in one choice only.
        for model in (target.model for target in route.targets)
    )
