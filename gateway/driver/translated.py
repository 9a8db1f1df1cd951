"""A conversation's way through the pipeline, for every front."""

import asyncio
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

from adapters.catalog import Model
from adapters.core.conversation import Conversation, Text
from adapters.core.errors import ApiError
from adapters.core.events import ChoiceEvent, Event, Signed, Totals
from adapters.core.jsonio import Json
from adapters.core.signed import BINDING_BETA, UNBOUND
from adapters.core.usage import Usage
from adapters.planning import Plan, PlanOptions
from adapters.planning.media import all_media, exceeds_gemini_links, must_fetch
from adapters.providers.translation import Translation, encode
from adapters.schema import FittingPaused, Progress
from gateway.concurrency import parallel
from gateway.context import RequestContext
from gateway.driver.signatures import RECORD_NOT_FOUND, last_anchor
from gateway.driver.stowage import Reread, Stowage
from gateway.pipeline import steps as pipeline
from gateway.routing.router import Route
from gateway.vertex.client import Outbound, Reply
from gateway.vertex.targets import Target

FLEX_READ_TIMEOUT = 1800
AFFINITY_CHARACTERS = 4096
SIGNATURE_REJECTED = re.compile(
    r"thought.signature|Base64 decoding failed|Invalid `(signature|data)`|bound to a different conversation"
    r"|thinking.{0,80}cannot be modified|Expected `thinking`",
    re.IGNORECASE,
)
_SCHEMAS_REFUSED = re.compile(r"structured_outputs|too many strict tools|parameters with union types|too complex", re.I)
_FETCH_FAILED = re.compile(r"Cannot fetch content from the provided URL")


@dataclass(slots=True, kw_only=True)
class Encoded(Outbound):
    plan: Plan
    first_body: Json | None = None


class Shared:
    """The choices of one request send the same bytes, so they are translated and held once."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.in_flight: WeakValueDictionary[object, Encoded] = WeakValueDictionary()


class TranslatedCall(pipeline.Call[list[ChoiceEvent]]):
    def __init__(
        self,
        context: RequestContext,
        route: Route,
        conversation: Conversation,
        choice: int = 0,
        count: int = 1,
        reread: Reread | None = None,
        shared: "Shared | None" = None,
    ) -> None:
        self.used = Usage()
        """By the last attempt, and the calls whose continuation it is."""
        self._used_before: Usage | None = None
        self.translation: Translation
        self._context = context
        self._route = route
        self._conversation = conversation
        self._shared = shared
        self._previous_turn = last_anchor(conversation)  # Before the messages are stowed.
        self._stowage = Stowage(conversation, reread)
        self._choice = choice
        self._options = PlanOptions("", context.gateway.settings.labels, route.alias.prompt_cache, count)
        self._vertex_cannot_fetch = False
        self._continuation: Callable[[Json], Json] | None = None
        """Makes the body from the first one, once the reply goes on in another call."""
        self._first_body: Json | None = None
        """Kept for continuations if another choice's call could change the conversation, by fetching its media."""
        self._has_ended = False

    async def build(self, target: Target) -> Outbound:
        self._has_ended = False
        self._stowage.unpack()
        await self.fetch_media(target.model)
        self._options.location = target.location
        encoded = await (self._encode(target) if self._shared is None else self._encode_once(target, self._shared))
        self._stowage.stow()
        if self._continuation:  # It keeps the reader that holds the reply so far.
            body = self._continuation(self._first_body or encoded.first_body or encoded.body or {})
            return Outbound(encoded.url, body, encoded.headers, read_timeout=encoded.read_timeout)
        self.translation = Translation(encoded.plan, self._choice)
        self._first_body = encoded.first_body
        self._context.adjustments = encoded.plan.adjustments
        if self._context.continuity_misses:
            self._context.adjustments.setdefault("thinking", RECORD_NOT_FOUND)
        return encoded

    async def _encode(self, target: Target) -> Encoded:
        conversation = protected(self._conversation, self._route, target)
        # Other choices share the plan, and must not see this call's later changes to its options.
        options = self._options if self._shared is None else replace(self._options)
        plan = await plan_in_turns(conversation, target.model, options, self._context.take_turn)
        request = encode(plan)
        url, read_timeout = (
            target.url(request.version, request.resource),
            FLEX_READ_TIMEOUT if plan.tier == "flex" else 0,
        )
        return Encoded(url, request.body, plan.headers, read_timeout=read_timeout, plan=plan)

    async def _encode_once(self, target: Target, shared: "Shared") -> Encoded:
        options = self._options
        key = (target, options.unsigned, options.unbound, options.unconstrained, self._vertex_cannot_fetch)
        async with shared.lock:
            if (encoded := shared.in_flight.get(key)) is None:
                encoded = shared.in_flight[key] = await self._encode(target)
                encoded.first_body = encoded.body
        return encoded

    async def read(self, reply: Reply) -> AsyncGenerator[list[ChoiceEvent]]:
        translation = self.translation
        events: list[ChoiceEvent] = []
        self.repeatable = not self._continuation  # From here on, the reader holds part of this attempt.
        if not self._conversation.stream:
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
        self._has_ended = True
        for event in events:
            if type(event) is Signed:
                await self._context.gateway.signatures.remember(self._context.caller.name, event, self._previous_turn)
        yield events

    def usage(self, *, abandoned: bool) -> Usage | None:
        usage = self.translation.usage(estimate=False)
        is_incomplete = (usage is None) if self._has_ended else abandoned
        if is_incomplete:
            self._stowage.unpack()
            usage = self.translation.usage(estimate=True)
        if usage:
            self.used = self._used_before + usage if self._used_before else usage
        return usage

    def recover(self, error: ApiError) -> bool:
        options = self._options
        if error.status != 400 or self._continuation:
            return False
        plan = self.translation.plan
        if UNBOUND in error.message and not options.unbound and BINDING_BETA in plan.profile.betas:
            options.unbound = True
            self._context.continuity_misses += 1
        elif not options.unsigned and (SIGNATURE_REJECTED.search(error.message) or plan.drops_unbound_thinking):
            options.unsigned = True
            self._context.continuity_misses += not options.unbound
        elif not options.unconstrained and _SCHEMAS_REFUSED.search(error.message):
            options.unconstrained = True
        elif not self._vertex_cannot_fetch and _FETCH_FAILED.search(error.message):
            self._vertex_cannot_fetch = True
        else:
            return False
        return True

    def affinity(self) -> bytes:
        """The client's key, else the opening of the conversation, which later turns leave as it is."""
        opening = []
        for message in self._conversation.messages:
            opening += [part.text[:AFFINITY_CHARACTERS] for part in message.parts if type(part) is Text]
            if message.role == "user":
                break
        return (self._conversation.cache_key or "".join(opening)).encode()

    def take_continuation(self) -> bool:
        reader = self.translation.reader
        if reader.continuation is None:
            return False
        self._continuation = reader.continuation
        self._used_before = self.used
        reader.resume()
        self.repeatable = True
        return True

    async def fetch_media(self, model: Model) -> None:
        if linked := [media for media in all_media(self._conversation) if media.url]:
            self._stowage.keep_unpacked()
            fetch_all = self._vertex_cannot_fetch or exceeds_gemini_links(self._conversation)
            wanted = [media for media in linked if must_fetch(media, model, vertex_failed=fetch_all)]
            await self._context.gateway.media.inline(wanted, self._context.hold)


async def converse(
    context: RequestContext, route: Route, conversation: Conversation, reread: Reread | None = None
) -> AsyncGenerator[list[Event]]:
    """The reply's events, in batches, ending with `Totals`. The caller has been admitted to the route."""
    await restore(context, conversation)
    count = conversation.n if has_candidates(conversation, route) else 1
    firsts = range(0, conversation.n, count)
    reread, shared = (reread, None) if len(firsts) == 1 else (None, Shared())
    calls = [TranslatedCall(context, route, conversation, first, count, reread, shared) for first in firsts]
    if len(calls) == 1:
        batches = pipeline.run(context, route, calls[0])
    else:
        await calls[0].fetch_media(route.model)  # Once for them all.
        batches = parallel.merge([pipeline.run(context, route, call) for call in calls])
    async with aclosing(batches):
        try:
            async for batch in batches:
                yield batch  # type: ignore[misc]
        except ApiError as error:
            error.param = error.param and conversation.name_of(error.param)
            raise
    yield [Totals(sum([call.used for call in calls[1:]], calls[0].used), context.cost)]


async def restore(context: RequestContext, conversation: Conversation) -> None:
    """Give the conversation its signed thinking, and count what it holds beyond the request's body."""
    context.hold(conversation.embedded.size)
    context.continuity_misses += await context.gateway.signatures.restore(
        context.caller.name, conversation, context.hold
    )


def protected(conversation: Conversation, route: Route, target: Target) -> Conversation:
    """A fallback keeps the protections that the settings give it."""
    if options := route.protections_at(target):
        return replace(conversation, google=options | conversation.google)
    return conversation


async def plan_in_turns(
    conversation: Conversation, model: Model, options: PlanOptions, take_turn: Callable[[], Awaitable[None]]
) -> Plan:
    """Hundreds of schemas that are new take too long to fit at one go."""
    progress: Progress = {}
    while True:
        try:
            return Plan(conversation, model, options, progress)
        except FittingPaused:
            pass
        await take_turn()


def has_candidates(conversation: Conversation, route: Route) -> bool:
    """Whether one call can give every choice, so that the prompt is paid for once."""
    if conversation.n == 1 or conversation.stream or conversation.json or conversation.tools:
        return False
    models = [target.model for target in route.targets]
    return all(model.upstream == "gemini" and model.profile.candidates >= conversation.n for model in models)
