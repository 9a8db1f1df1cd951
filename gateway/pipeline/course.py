"""One call's way to Vertex: the target that it tries next, and how long it waits for that."""

import asyncio
from dataclasses import replace

from adapters.core import ApiError
from adapters.providers.upstream_errors import SHORTAGE, is_shortage
from gateway.context import RequestContext
from gateway.pipeline.bill import Bill
from gateway.routing.lanes import Lane, Lanes, NoRoom, Sent, Waiter
from gateway.routing.retries import Failover
from gateway.routing.router import Route
from gateway.settings.routing import Retries
from gateway.vertex import Outbound, Target
from gateway.vertex.client import TIER_HEADER

LEAST_SIZE = 100


class Course:
    is_priority = False
    _turn_at: Target | None = None
    """Where it has been given a turn, for which its attempt must be prepared anew."""
    _waiter: Waiter | None = None
    _lane: Lane
    _sent: Sent
    _size: int

    def __init__(
        self, context: RequestContext, route: Route, targets: list[Target], policy: Retries, lanes: Lanes
    ) -> None:
        self.context, self.route, self._lanes = context, route, lanes
        self.failover = Failover(targets, policy, route.budget)
        self._since = asyncio.get_running_loop().time()

    def at_its_tier(self, outbound: Outbound) -> Outbound:
        if self.is_priority and self.failover.target.model.profile.family == "gemini":
            return replace(outbound, headers=outbound.headers | {TIER_HEADER: "priority"})
        return outbound

    def try_turn(self, bill: Bill) -> bool:
        """Take a turn at the bill's target, if that needs no wait."""
        self._lane = lane = self._lanes.of(bill.target, bill.pool)
        self._size = LEAST_SIZE + (bill.input_tokens() if lane.pacer.rate else bill.size // 3)
        has_turn, self._turn_at = self._turn_at is bill.target, None
        return has_turn or lane.try_turn(self._size)

    async def wait_for_turn(self, bill: Bill, *, takes_priority: bool) -> bool:
        """False if the turn is at another target or tier. One with room comes before waiting."""
        targets = self.failover.ready()
        target = next((each for each in targets[1:] if self._lanes.of(each, bill.pool).try_turn(self._size)), None)
        patience = self._patience(bill) if takes_priority else None
        try:
            target = target or await self._queue(bill, targets, patience)
        except NoRoom as lack:
            if patience is None:
                raise self._refusal(lack.seconds) from None
            self.is_priority = True
            return False
        if target is not bill.target:
            self.failover.target = self._turn_at = target
        return target is bill.target

    def note_sent(self) -> None:
        self._sent = self._lane.note_sent(self._size)

    async def fail(self, bill: Bill, error: ApiError, *, may_repeat: bool, takes_priority: bool) -> None:
        """Wait for the next attempt, or raise if there is to be none."""
        failover = self.failover
        if not (may_repeat and is_shortage(error)):
            seconds = failover.fail(error, may_repeat=may_repeat, is_fallback=self.route.is_fallback(bill.target))
            await self.pause(seconds, failover.failure or error)
            return
        self._lane.note_refused(self._sent)
        is_paced = bool(self._lane.pacer.rate and self._lane.pacer.accepted)
        seconds = None if self._lanes.is_closed else failover.wait_out(error, is_paced=is_paced)
        patience = self._patience(bill) if takes_priority else None
        if patience is not None and (seconds is None or seconds > patience):
            self.is_priority = True
        elif seconds is None:
            raise self._refusal(error.retry_after or failover.pause())
        elif seconds:
            with self.context.waiting_for_room():
                await self.pause(seconds, error)

    async def pause(self, seconds: float | None, failure: ApiError) -> None:
        if seconds is None:
            raise failure
        if seconds:
            self.context.begin_call()
            try:
                await asyncio.sleep(seconds)
            finally:
                self.context.end_call()

    async def _queue(self, bill: Bill, targets: list[Target], patience: float | None) -> Target:
        context, caller, now = self.context, self.context.caller, asyncio.get_running_loop().time()
        self._waiter = self._waiter or Waiter(
            caller.name, context.user, caller.settings.weight, self._since, self._size
        )
        self._waiter.memory = 2 * bill.size
        self._waiter.deadline = now + min(self.failover.seconds_left(), float("inf") if patience is None else patience)
        context.begin_call()
        try:
            with context.waiting_for_room():
                return await self._lanes.wait(self._waiter, targets, bill.pool)
        finally:
            context.end_call()

    def _patience(self, bill: Bill) -> float | None:
        """The seconds until it is to use the priority tier, if it may."""
        seconds = self.route.alias.priority_after_seconds
        if seconds is None or bill.pool or bill.target.model.profile.family != "gemini" or self._lanes.is_closed:
            return None
        return self._since + seconds - asyncio.get_running_loop().time()

    def _refusal(self, seconds: float) -> ApiError:
        """In Vertex's words, if it has refused this call."""
        error = self.failover.failure
        if not (error and is_shortage(error)):
            message = f"Vertex AI is short of capacity for {self.route.name}, and the wait would be too long."
            error = ApiError(429, message, SHORTAGE)
        error.retry_after = error.retry_after or max(seconds, 1)
        return error
