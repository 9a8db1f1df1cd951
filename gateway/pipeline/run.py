"""One call's attempts. Each is prepared, waits for room, holds its money, is sent and read, and is settled."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from dataclasses import replace
from typing import Any

import httpx

from adapters.core import ApiError
from adapters.core.ending import more_telling
from adapters.planning.recovery import FLEX, NAMED_BY_GOOGLE, NO_RECOVERY, Recovery
from adapters.providers.upstream_errors import SHORTAGE
from gateway.billing.budgets import SPENT
from gateway.billing.outage import STORE_UNAVAILABLE
from gateway.context import AttemptNote, RequestContext
from gateway.guard.load import OVERLOADED
from gateway.pipeline.background import patient
from gateway.pipeline.bill import Bill
from gateway.pipeline.call import Call, Output
from gateway.pipeline.course import Course
from gateway.pipeline.hedging import Race
from gateway.pipeline.recheck import has_waited, recheck
from gateway.pipeline.steps import Steps
from gateway.routing.retries import TOO_SLOW, Failover
from gateway.routing.router import Route
from gateway.vertex import Reply, Target
from gateway.vertex.client import UNREACHABLE, transport_failure
from gateway.vertex.hints import hint_for

_NO_TIMEOUT = nullcontext()


class Run:
    _recovery = NO_RECOVERY
    _refuser: Target | None = None
    """The target whose refusals are in the recovery."""

    def __init__(self, steps: Steps, context: RequestContext, route: Route, race: Race | None = None) -> None:
        self._steps, self._context, self._route, self._race = steps, context, route, race

    async def outputs(
        self, call: Call[Output], targets: list[Target], *, is_hedge: bool = False
    ) -> AsyncGenerator[Output]:
        """A hedge gets one attempt, and waits for no room."""
        course, idle_since = self._course(call, targets), time.monotonic()
        while True:
            bill = await self._get_turn(course, call, may_wait=not is_hedge)
            try:
                await self._hold(course, bill)
            except ApiError as refusal:
                if is_hedge:
                    raise
                yield await self._cut_short(bill, refusal)
                return

            reply, failure, delivered, abandoned = None, None, False, True
            now = time.monotonic()
            self._context.attempt_notes.append(note := AttemptNote(bill.target, now - idle_since, now, is_hedge))
            try:
                async with self._first_output_timeout(bill) as timeout:
                    reply = await self._send(course, bill)
                    async with aclosing(bill.attempt.read(reply)) as outputs:
                        async for output in outputs:
                            if not delivered:
                                if self._race:
                                    await self._race.finish(bill)
                                self._begin_output(bill, timeout)
                                delivered = True
                            yield output
                abandoned = False
            except (httpx.TransportError, TimeoutError, ApiError) as error:
                failure = self._note_failure(bill, error)
                abandoned = delivered or isinstance(error, httpx.ReadTimeout | TimeoutError)
            finally:
                idle_since = time.monotonic()
                note.seconds, note.error = idle_since - note.sent_at, failure
                _note_ending(bill, note, delivered=delivered, abandoned=abandoned)
                await self._end(bill, reply, delivered=delivered, abandoned=abandoned, has_failed=bool(failure))

            if failure and is_hedge:
                raise failure
            if failure:
                await self._go_on_after(course, bill, failure, delivered=delivered)
            elif following := bill.attempt.continuation():
                call, self._race, is_hedge = following, None, False
                course = self._course(call, [bill.target])
            else:
                return

    def _course(self, call: Call[Output], targets: list[Target]) -> Course:
        retries = self._steps.retries
        failover = Failover(targets, patient(retries) if self._context.is_background else retries, self._route.budget)
        return Course(self._context, self._route, failover, self._steps.lanes, takes_priority=call.takes_priority)

    async def _get_turn(self, course: Course, call: Call[Output], *, may_wait: bool) -> Bill:
        """An attempt that is prepared for a target with room."""
        steps, context, failover = self._steps, self._context, course.failover
        while True:
            target = failover.target
            if self._refuser and self._refuser is not target:
                self._refuser, self._recovery = None, replace(self._recovery, refused=frozenset())
            try:
                attempt = await steps.prepare(context, self._route, call, target, self._recovery)
            except ApiError as refusal:
                if refusal.status != 400 or not self._route.is_fallback(target):
                    raise
                # A fallback that cannot take this request is no fault of the client's.
                await course.pause(failover.skip(), failover.failure or refusal)
                continue
            if course.is_priority:
                attempt.outbound = course.as_priority(attempt.outbound)
            bill = steps.write(context, target, attempt)
            if course.try_turn(bill) or (may_wait and await self._wait_for_turn(course, bill)):
                return bill
            steps.free(bill)
            if not may_wait:
                raise ApiError(429, "There is no room.", SHORTAGE)

    async def _wait_for_turn(self, course: Course, bill: Bill) -> bool:
        steps, context = self._steps, self._context
        if not (context.attempts or context.charged_elsewhere):
            await steps.limiter.require_money(context)  # Or it would wait only to be refused.
        return await course.wait_for_turn(bill)

    async def _hold(self, course: Course, bill: Bill) -> None:
        context, payments = self._context, self._steps.payments
        if has_waited(context):  # Before the hold, as the caller's budgets may have changed too.
            recheck(self._steps.keyring, context)
        if context.charged_elsewhere:
            await bill.attempt.commit()
        elif context.caller.has_budgets:
            course.failover.postpone(await payments.hold(bill))
        elif context.is_background:
            payments.insure(bill)
        if context.is_ending:
            payments.release(bill)
            raise ApiError(499, "The reply is no longer wanted.", "client_disconnected")

    async def _cut_short(self, bill: Bill, refusal: ApiError) -> Any:
        """The end of a reply that has been partly paid for, and that no more is to be spent on. Else it raises."""
        context = self._context
        is_partly_paid = context.attempts - len(context.failures) > (self._race.running if self._race else 0)
        is_final = refusal.code == SPENT or context.is_ending
        if not (is_partly_paid and is_final and (ending := await bill.attempt.cut_short())):
            raise refusal
        context.adjustments["budget"] = "the reply was cut short for lack of money"
        context.finish_reason = "length"
        return ending

    def _first_output_timeout(self, bill: Bill) -> AbstractAsyncContextManager[asyncio.Timeout | None]:
        seconds = self._route.alias.first_output_seconds
        return asyncio.timeout(seconds) if seconds and _may_be_replaced(bill) else _NO_TIMEOUT

    async def _send(self, course: Course, bill: Bill) -> Reply:
        _attribute(bill)
        self._context.attempts += 1
        self._context.begin_call()
        course.note_sent(bill)
        if self._race and _may_be_replaced(bill):
            self._race.enter(bill)
        try:
            return await self._steps.vertex.send(bill.target, bill.attempt.outbound, bill.at_vertex.start)
        finally:
            self._steps.free(bill)

    def _begin_output(self, bill: Bill, timeout: asyncio.Timeout | None) -> None:
        if timeout and not timeout.expired():
            timeout.reschedule(None)
        if self._race:
            _attribute(bill)
        bill.target.succeed()
        if self._refuser:
            self._refuser.remember(self._recovery.refused - NAMED_BY_GOOGLE, self._context.caller.name)
        self._context.first_output = self._context.first_output or time.monotonic()

    def _note_failure(self, bill: Bill, error: httpx.TransportError | TimeoutError | ApiError) -> ApiError:
        target = bill.target
        if isinstance(error, TimeoutError):
            message = f"Vertex AI in {target.location} gave no output in time (first_output_seconds)."
            error = ApiError(504, message, TOO_SLOW)
        elif isinstance(error, httpx.TransportError):
            error = transport_failure(error, target)
        error.hint = hint_for(error.code, target)
        self._context.failures.append((target, error))
        return error

    async def _end(
        self, bill: Bill, reply: Reply | None, *, delivered: bool, abandoned: bool, has_failed: bool
    ) -> None:
        self._context.end_call()
        if self._race:
            self._race.leave(bill)
        try:
            if reply:
                await reply.close()
        finally:
            cancelled = abandoned and not has_failed
            await self._steps.payments.settle(bill, delivered=delivered, abandoned=abandoned, cancelled=cancelled)

    async def _go_on_after(self, course: Course, bill: Bill, failure: ApiError, *, delivered: bool) -> None:
        """Raises if there is to be no other attempt."""
        attempt = bill.attempt
        if failure.status == 400 and not delivered and (remedy := self._remedy(bill, failure.message)):
            self._context.continuity_misses += remedy.loses_thinking and not self._recovery.loses_thinking
            self._recovery, self._refuser = remedy, bill.target
            bill.target.remember(remedy.refused & NAMED_BY_GOOGLE)
            return
        if is_refused := not delivered and was_refused(failure):
            await attempt.note_refused()
        may_repeat = is_refused or (attempt.repeatable and not delivered)
        await course.fail(bill, failure, may_repeat=may_repeat, was_charged=attempt.usage() is not None)

    def _remedy(self, bill: Bill, message: str) -> Recovery | None:
        without_flex = self._recovery.after_feature(message, [FLEX]) if self._context.is_background else None
        return without_flex or bill.attempt.recover(message)


def _may_be_replaced(bill: Bill) -> bool:
    return bill.attempt.repeatable and bill.attempt.is_billed


def _attribute(bill: Bill) -> None:
    """Make this the attempt that the reply's headers and the log speak of."""
    bill.context.target = bill.target
    if bill.attempt.adjustments is not None:
        bill.context.adjustments = bill.attempt.adjustments


def _note_ending(bill: Bill, note: AttemptNote, *, delivered: bool, abandoned: bool) -> None:
    context, ending = bill.context, bill.attempt.ending()
    note.ending = ending
    note.was_cancelled = abandoned and not (delivered and (ending.reason or bill.attempt.has_ended()))
    if delivered:
        context.vertex_response_id = ending.response_id or context.vertex_response_id
        if not note.error:
            context.finish_reason = more_telling(context.finish_reason, ending.reason)


def was_refused(error: ApiError) -> bool:
    """Whether it is certain that Vertex did not act on the request."""
    turned_away = error.status < 500 and error.status != 408
    return turned_away or error.code in (UNREACHABLE, OVERLOADED, STORE_UNAVAILABLE, "upstream_authentication_failed")
