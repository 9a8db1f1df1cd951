"""The steps of a call before it is sent: authorise, prepare, guard, admit. `run.py` has the rest."""

from dataclasses import dataclass
from functools import partial

from adapters.core import ApiError, invalid
from adapters.core.conversation import Media
from adapters.planning import Recovery
from adapters.planning.media import type_of
from adapters.planning.recovery import NO_RECOVERY
from gateway.auth.keys import Keyring
from gateway.billing.limits import Limiter
from gateway.billing.pricing import PriceBook
from gateway.context import RequestContext
from gateway.files import Files
from gateway.guard.identity import IdentityGuard
from gateway.guard.load import Load
from gateway.media.fetcher import MediaFetcher
from gateway.pipeline import background
from gateway.pipeline.bill import Bill
from gateway.pipeline.call import Attempt, Call, Output
from gateway.pipeline.payments import Payments
from gateway.pipeline.recheck import require_model
from gateway.pipeline.uploads import Inliner
from gateway.routing.lanes import Lanes
from gateway.routing.router import Route
from gateway.settings.routing import Retries
from gateway.vertex import Target
from gateway.vertex.client import VertexClient

_PLACES = {"chat": "/v1/chat/completions", "embedding": "/v1/embeddings", "rerank": "/v1/rerank"}
_USUAL_TYPES = {"image": "image/png", "audio": "audio/wav", "video": "video/mp4", "document": "application/pdf"}


@dataclass
class Steps:
    """What a `Run` works with. An API is given the `Pipeline`, which adds the ways to start one."""

    retries: Retries
    keyring: Keyring
    identity: IdentityGuard
    load: Load
    limiter: Limiter
    payments: Payments
    prices: PriceBook
    media: MediaFetcher
    files: Files
    vertex: VertexClient
    lanes: Lanes

    async def prepare(
        self,
        context: RequestContext,
        route: Route,
        call: Call[Output],
        target: Target,
        recovery: Recovery = NO_RECOVERY,
    ) -> Attempt[Output]:
        """Every step before sending. Limits come late, so that an invalid request uses up none."""
        if not context.is_admitted:
            self.authorise(context, route, call.kinds)
            if context.caller.is_limited and not context.is_dry_run:
                await self.limiter.screen(context)  # Or a caller at its limit could still make us work.
        await self.load.take_turn(context)
        if target.refusals:
            recovery = recovery.without(*target.refused_to(context.caller.name))
        attempt = await call.prepare(target, recovery)
        await self.load.take_turn(context)
        outbound = attempt.outbound
        if attempt.is_billed:
            if context.is_background:
                outbound.headers = background.cheapest_tier(outbound.headers, target, recovery)
            outbound.allow_time(target.model.profile.call_seconds)
        claims = self.identity.check(outbound.body or {}, target.model.id, outbound.inert) if self.keyring else None
        await self.admit(context)
        if claims and context.is_dry_run:
            context.notes.append("The gateway would test that the signed URLs work. They have not been tested.")
        elif claims:
            await self.limiter.require_money(context)
            await self.media.verify(claims)
        return attempt

    def authorise(self, context: RequestContext, route: Route, kinds: tuple[str, ...]) -> None:
        """Refuse a route that the caller may not use, or that is of none of these kinds."""
        context.route, caller, kind = route, context.caller, route.model.profile.kind
        require_model(caller, route)
        if kind not in kinds:
            there = _PLACES.get(kind, "/v1beta/interactions")
            raise invalid(f"{route.name} is of the kind '{kind}'. Call it at {there}.", "model", "unsupported_model")
        if caller.has_budgets and not context.is_dry_run and not self.prices.knows(route.model.id):
            message = f"This key has a budget, and the price of {route.model.id} is unknown. Set it under `prices`."
            raise ApiError(403, message, "model_price_unknown", "model")

    async def fetch(self, context: RequestContext, wanted: list[Media]) -> None:
        """For a call that is being prepared: replace each one's URL or file id with data. It counts as a request."""
        inliner = Inliner(self.files, self.media.settings, self.load, context)
        if context.is_dry_run:
            for media in wanted:
                if media.file_id:
                    await inliner.rehearse(media, _USUAL_TYPES[media.kind])
                    continue
                note = f"The gateway would fetch {media.param} and send its data and real type."
                context.notes.append(f"{note} It has not been fetched.")
                media.mime_type = type_of(media) or _USUAL_TYPES[media.kind]
                media.data, media.url = "NOT+FETCHED+", None
        elif wanted:
            await self.admit(context)
            await self.limiter.require_money(context)
            spent = await inliner.inline(uploads) if (uploads := [each for each in wanted if each.file_id]) else 0
            await self.media.inline([each for each in wanted if each.url], partial(self.load.hold, context), spent)

    async def admit(self, context: RequestContext) -> None:
        caller = context.caller
        if (caller.is_rationed or caller.tracks_users) and not (context.is_admitted or context.is_dry_run):
            async with context.admission:
                if not context.is_admitted:
                    await self.limiter.admit(context)
        context.is_admitted = True

    def write(self, context: RequestContext, target: Target, attempt: Attempt[Output]) -> Bill:
        """Its body counts as memory until `free`."""
        written = attempt.outbound.write()
        self.load.hold(context, written - context.reserved)
        context.reserved = 0
        return Bill(context, target, attempt, self.prices, self.lanes, written)

    def free(self, bill: Bill) -> None:
        del bill.attempt.outbound
        self.load.count(bill.context, -bill.written)
