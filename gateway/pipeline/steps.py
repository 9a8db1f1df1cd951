"""The order of a call's steps: authorise, prepare, guard, admit, wait for room, hold, send, settle, try again."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import httpx

from adapters.core import ApiError, invalid
from adapters.core.conversation import Media
from adapters.planning import Recovery
from adapters.planning.media import type_of
from adapters.planning.recovery import NO_RECOVERY
from adapters.providers.upstream_errors import SHORTAGE
from gateway.auth.keys import Keyring
from gateway.billing.budgets import SPENT
from gateway.billing.ledger import Ledger
from gateway.billing.limits import Limiter
from gateway.billing.outage import STORE_UNAVAILABLE
from gateway.billing.pricing import PriceBook
from gateway.context import RequestContext
from gateway.guard.identity import IdentityGuard
from gateway.guard.load import OVERLOADED, Load
from gateway.media.fetcher import MediaFetcher
from gateway.pipeline.bill import Bill
from gateway.pipeline.call import Attempt, Call, Output
from gateway.pipeline.course import Course
from gateway.pipeline.hedging import Hedges, Race
from gateway.pipeline.payments import Payments
from gateway.routing.lanes import Lanes
from gateway.routing.retries import TOO_SLOW, Failover
from gateway.routing.router import Route
from gateway.settings.routing import Retries
from gateway.telemetry.recorder import Recorder
from gateway.vertex import Reply, Target
from gateway.vertex.client import UNREACHABLE, VertexClient, transport_failure
from gateway.vertex.hints import hint_for

_NO_TIMEOUT = nullcontext()
_PLACES = {"chat": "/v1/chat/completions", "embedding": "/v1/embeddings"}
_USUAL_TYPES = {"image": "image/png", "audio": "audio/wav", "video": "video/mp4", "document": "application/pdf"}


@dataclass
class Pipeline:
    """Nothing else sends to Vertex or takes from a caller's limits, so every call takes the steps in one order."""

    retries: Retries
    keyring: Keyring
    identity: IdentityGuard
    load: Load
    limiter: Limiter
    payments: Payments
    ledger: Ledger
    prices: PriceBook
    media: MediaFetcher
    vertex: VertexClient
    recorder: Recorder
    lanes: Lanes
    hedges: Hedges = field(default_factory=Hedges)

    def run(self, context: RequestContext, route: Route, call: Call[Output]) -> AsyncGenerator[Output]:
        """The call's output, from the first attempt that gives any. Close it if you leave early."""
        targets = self._targets(context, route, call)
        if not route.alias.hedge or context.charged_elsewhere:
            return self._run(context, route, call, targets)
        race = Race(self.hedges, self.lanes, route)
        return race.run(targets, partial(self._run, context, route, call))

    async def complete(self, context: RequestContext, route: Route, call: Call[Output]) -> Output:
        """The output of a call that gives just one."""
        (output,) = [output async for output in self.run(context, route, call)]
        return output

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
            if context.caller.settings.is_limited and not context.is_dry_run:
                await self.limiter.screen(context)  # Or a caller at its limit could still make us work.
        await self.load.take_turn(context)
        attempt = await call.prepare(target, recovery)
        await self.load.take_turn(context)
        outbound = attempt.outbound
        claims = self.identity.check(outbound.body or {}, target.model.id, outbound.inert) if self.keyring else None
        await self.admit(context)
        if claims and context.is_dry_run:
            context.notes.append("The gateway would test that the signed URLs work. They have not been tested.")
        elif claims:
            await self.limiter.require_money(context)
            await self.media.verify(claims)
        return attempt

    async def reserve(self, context: RequestContext, route: Route, call: Call[Output]) -> Bill:
        """Every step before sending, for a task. Release the bill's hold once the task's own is in the store."""
        target = route.targets[0]
        bill = self._write(context, target, await self.prepare(context, route, call, target))
        self._free(bill)
        await self.payments.hold(bill)
        return bill

    def authorise(self, context: RequestContext, route: Route, kinds: tuple[str, ...]) -> None:
        """Refuse a route that the caller may not use, or that is of none of these kinds."""
        context.route, caller, kind = route, context.caller, route.model.profile.kind
        if not caller.may_use(*route.names):
            raise ApiError(403, f"This key may not use the model {route.name}.", "model_not_allowed", "model")
        if kind not in kinds:
            there = _PLACES.get(kind, "/v1beta/interactions")
            raise invalid(f"{route.name} is of the kind '{kind}'. Call it at {there}.", "model", "unsupported_model")
        if caller.settings.budgets and not context.is_dry_run and not self.prices.knows(route.model.id):
            message = f"This key has a budget, and the price of {route.model.id} is unknown. Set it under `prices`."
            raise ApiError(403, message, "model_price_unknown", "model")

    async def fetch(self, context: RequestContext, wanted: list[Media]) -> None:
        """For a call that is being prepared: replace each one's URL with its data. That counts as a request."""
        if context.is_dry_run:
            for media in wanted:
                note = f"The gateway would fetch {media.param} and send its data and real type."
                context.notes.append(f"{note} It has not been fetched.")
                media.mime_type = type_of(media) or _USUAL_TYPES[media.kind]
                media.data, media.url = "NOT+FETCHED+", None
        elif wanted:
            await self.admit(context)
            await self.limiter.require_money(context)
            await self.media.inline(wanted, partial(self.load.hold, context))

    def account(self, context: RequestContext) -> None:
        """Called once for each request, when it has ended."""
        self.limiter.release(context)
        self.ledger.record(context)
        self.recorder.record(context)

    async def admit(self, context: RequestContext) -> None:
        if context.caller.settings.is_rationed and not (context.is_admitted or context.is_dry_run):
            async with context.admission:
                if not context.is_admitted:
                    await self.limiter.admit(context)
        context.is_admitted = True

    def _targets(self, context: RequestContext, route: Route, call: Call[Output]) -> list[Target]:
        targets = route.order(call.affinity()) if route.is_weighted else [*route.targets]
        if context.caller.settings.budgets:  # A fallback with no price would be a way around a budget.
            return [each for each in targets if not route.is_fallback(each) or self.prices.knows(each.model.id)]
        return targets

    async def _run(
        self,
        context: RequestContext,
        route: Route,
        call: Call[Output],
        targets: list[Target],
        race: Race | None = None,
        *,
        is_hedge: bool = False,
    ) -> AsyncGenerator[Output]:
        """A hedge gets one attempt."""
        course, recovery = self._course(context, route, call, targets), NO_RECOVERY
        while True:
            bill = await self._get_turn(course, call, recovery, may_wait=not is_hedge)
            target, attempt = bill.target, bill.attempt
            try:
                await self._hold(bill, course.failover)
            except ApiError as refusal:
                if is_hedge:
                    raise
                yield await _cut_short(bill, refusal, race)
                return

            reply, failure, delivered, abandoned = None, None, False, True
            try:
                async with _first_output_timeout(route, attempt) as timeout:
                    reply = await self._send(course, bill, race)
                    async with aclosing(attempt.read(reply)) as outputs:
                        async for output in outputs:
                            if not delivered:
                                if race:
                                    await race.finish(bill)
                                _begin_output(bill, timeout, race)
                                delivered = True
                            yield output
                abandoned = False
            except (httpx.TransportError, TimeoutError, ApiError) as error:
                failure = _as_failure(error, bill)
                abandoned = delivered or isinstance(error, httpx.ReadTimeout | TimeoutError)
            finally:
                await self._end(bill, reply, race, delivered=delivered, abandoned=abandoned, has_failed=bool(failure))

            if failure is None:
                if not (following := attempt.continuation()):
                    return
                call, race, is_hedge = following, None, False
                course = self._course(context, route, call, [target])
            elif is_hedge:
                raise failure
            elif failure.status == 400 and not delivered and (remedy := attempt.recover(failure.message)):
                context.continuity_misses += remedy.loses_thinking and not recovery.loses_thinking
                recovery = remedy
            else:
                await _fail(course, bill, failure, delivered=delivered)

    def _course(self, context: RequestContext, route: Route, call: Call[Output], targets: list[Target]) -> Course:
        failover = Failover(targets, self.retries, route.budget)
        return Course(context, route, failover, self.lanes, takes_priority=call.takes_priority)

    async def _get_turn(self, course: Course, call: Call[Output], recovery: Recovery, *, may_wait: bool) -> Bill:
        """An attempt that is prepared for a target with room."""
        context, route, failover = course.context, course.route, course.failover
        while True:
            target = failover.target
            try:
                attempt = await self.prepare(context, route, call, target, recovery)
            except ApiError as refusal:
                if refusal.status != 400 or not route.is_fallback(target):
                    raise
                # A fallback that cannot take this request is no fault of the client's.
                await course.pause(failover.skip(), failover.failure or refusal)
                continue
            if course.is_priority:
                attempt.outbound = course.as_priority(attempt.outbound)
            if course.try_turn(bill := self._write(context, target, attempt)):
                return bill
            if not may_wait:
                self._free(bill)
                raise ApiError(429, "There is no room.", SHORTAGE)
            if not (context.attempts or context.charged_elsewhere):
                await self.limiter.require_money(context)  # Or it would wait only to be refused.
            has_turn = await course.wait_for_turn(bill)
            if context.has_client and self.keyring:  # Its key may have been revoked or limited meanwhile.
                context.caller = self.keyring.renew(context.caller, context.headers)
            if has_turn:
                return bill
            self._free(bill)

    def _write(self, context: RequestContext, target: Target, attempt: Attempt[Output]) -> Bill:
        written = attempt.outbound.write()
        self.load.hold(context, written - context.reserved)
        context.reserved = 0
        return Bill(context, target, attempt, self.prices, self.lanes, written)

    async def _hold(self, bill: Bill, failover: Failover) -> None:
        context = bill.context
        if context.charged_elsewhere:
            await bill.attempt.commit()
        elif context.caller.settings.budgets:
            failover.postpone(await self.payments.hold(bill))
        if context.is_ending:
            self.payments.release(bill)
            raise ApiError(499, "The reply is no longer wanted.", "client_disconnected")

    async def _send(self, course: Course, bill: Bill, race: Race | None) -> Reply:
        context, attempt = bill.context, bill.attempt
        _attribute(bill)
        context.attempts += 1
        context.begin_call()
        course.note_sent(bill)
        if race and attempt.repeatable and attempt.is_billed:
            race.enter(bill)
        try:
            return await self.vertex.send(bill.target, attempt.outbound, bill.at_vertex.start)
        finally:
            self._free(bill)

    async def _end(
        self, bill: Bill, reply: Reply | None, race: Race | None, *, delivered: bool, abandoned: bool, has_failed: bool
    ) -> None:
        bill.context.end_call()
        if race:
            race.leave(bill)
        try:
            if reply:
                await reply.close()
        finally:
            cancelled = abandoned and not has_failed
            await self.payments.settle(bill, delivered=delivered, abandoned=abandoned, cancelled=cancelled)

    def _free(self, bill: Bill) -> None:
        del bill.attempt.outbound
        self.load.count(bill.context, -bill.written)


def _first_output_timeout(
    route: Route, attempt: Attempt[Output]
) -> AbstractAsyncContextManager[asyncio.Timeout | None]:
    seconds = route.alias.first_output_seconds
    return asyncio.timeout(seconds) if seconds and attempt.repeatable and attempt.is_billed else _NO_TIMEOUT


def _begin_output(bill: Bill, timeout: asyncio.Timeout | None, race: Race | None) -> None:
    if timeout and not timeout.expired():
        timeout.reschedule(None)
    if race:
        _attribute(bill)
    bill.target.succeed()
    bill.context.first_output = bill.context.first_output or time.monotonic()


def _attribute(bill: Bill) -> None:
    """Make this the attempt that the reply's headers and the log speak of."""
    bill.context.target = bill.target
    if bill.attempt.adjustments is not None:
        bill.context.adjustments = bill.attempt.adjustments


def _as_failure(error: httpx.TransportError | TimeoutError | ApiError, bill: Bill) -> ApiError:
    """It is also noted in the context."""
    target = bill.target
    if isinstance(error, TimeoutError):
        error = ApiError(
            504, f"Vertex AI in {target.location} gave no output in time (first_output_seconds).", TOO_SLOW
        )
    elif isinstance(error, httpx.TransportError):
        error = transport_failure(error, target)
    error.hint = hint_for(error.code, target)
    bill.context.failures.append((target, error))
    return error


async def _fail(course: Course, bill: Bill, failure: ApiError, *, delivered: bool) -> None:
    attempt = bill.attempt
    if is_refused := not delivered and was_refused(failure):
        await attempt.note_refused()
    may_repeat = is_refused or (attempt.repeatable and not delivered)
    await course.fail(bill, failure, may_repeat=may_repeat, was_charged=attempt.usage() is not None)


async def _cut_short(bill: Bill, refusal: ApiError, race: Race | None) -> Any:
    """The end of a reply that has been partly paid for, and that no more is to be spent on. Else it raises."""
    context, attempt = bill.context, bill.attempt
    is_partly_paid = context.attempts - len(context.failures) > (race.running if race else 0)
    if is_partly_paid and (refusal.code == SPENT or context.is_ending) and (ending := await attempt.cut_short()):
        context.adjustments["budget"] = "the reply was cut short for lack of money"
        return ending
    raise refusal


def was_refused(error: ApiError) -> bool:
    """Whether it is certain that Vertex did not act on the request."""
    turned_away = error.status < 500 and error.status != 408
    return turned_away or error.code in (UNREACHABLE, OVERLOADED, STORE_UNAVAILABLE, "upstream_authentication_failed")
