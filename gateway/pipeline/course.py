"""One call's way to Vertex: the target that it tries next, and how long it waits for that."""

import asyncio
import logging
import math
import time
from dataclasses import replace

from adapters.core import ApiError
from adapters.providers.upstream_errors import QUOTA_EXCEEDED, SHORTAGE, is_shortage
from gateway.context import RequestContext
from gateway.pipeline.bill import Bill
from gateway.routing.lanes import UNKNOWN_WAIT, Lane, Lanes, NoRoom, Sent, Waiter
from gateway.routing.quota import QuotaWatch
from gateway.routing.retries import Failover
from gateway.routing.router import Route
from gateway.vertex import Outbound, Target
from gateway.vertex.client import TIER_HEADER
from gateway.vertex.hints import hint_for

LEAST_SIZE = 100

log = logging.getLogger(__name__)


class Course:
    is_priority = False
    _turn_at: Target | None = None
    """Where it has been given a turn, for which its attempt must be prepared anew."""
    _waiter: Waiter | None = None
    _sent: Sent

    def __init__(
        self, context: RequestContext, route: Route, failover: Failover, lanes: Lanes, *, takes_priority: bool = False
    ) -> None:
        self.context, self.route, self.failover, self._lanes = context, route, failover, lanes
        self._takes_priority = takes_priority

    def as_priority(self, outbound: Outbound) -> Outbound:
        if self.failover.target.model.profile.family == "gemini":
            return replace(outbound, headers=outbound.headers | {TIER_HEADER: "priority"})
        return outbound

    def try_turn(self, bill: Bill) -> bool:
        """Take a turn at the bill's target, if that needs no wait."""
        has_turn, self._turn_at = self._turn_at is bill.target, None
        lane = bill.lane
        return has_turn or lane.is_open or lane.try_turn(LEAST_SIZE + bill.input_tokens())

    async def wait_for_turn(self, bill: Bill) -> bool:
        """False if the turn is at another target or tier. One with room comes before waiting."""
        size, target = LEAST_SIZE + bill.input_tokens(), None
        self.failover.note_short(bill.target)
        while target is None:
            targets, until_more = self.failover.ready()
            lanes = {self._lane(each, bill): each for each in targets}
            roomy = (each for lane, each in lanes.items() if lane.try_turn(size))
            until_priority = self._until_priority(bill)
            try:
                target = next(roomy, None) or await self._queue(bill, size, lanes, until_more, until_priority)
            except NoRoom as lack:
                if until_priority == math.inf:
                    raise self._refusal(bill, lack.seconds) from None
                self.is_priority = True
                return False
        if target is not bill.target:
            self.failover.target = self._turn_at = target
        return target is bill.target

    def note_sent(self, bill: Bill) -> None:
        lane = bill.lane
        lane.quota.note_sent()
        self._sent = lane.note_sent(LEAST_SIZE + (bill.input_tokens() if lane.pacer.rate else bill.size // 3))

    async def fail(self, bill: Bill, error: ApiError, *, may_repeat: bool, was_charged: bool) -> None:
        """Wait for the next attempt, or raise if there is to be none. Only what costs nothing is waited out."""
        failover, lane = self.failover, bill.lane
        if is_shortage(error):
            lane.note_refused(self._sent)
        if may_repeat and not was_charged:
            self._note_unserved(bill, error)
        if was_charged or not (may_repeat and is_shortage(error)):
            seconds = failover.fail(error, may_repeat=may_repeat, is_fallback=self.route.is_fallback(bill.target))
            await self.pause(seconds, failover.failure or error)
            return
        is_paced = bool(lane.pacer.rate and lane.pacer.accepted)
        seconds = failover.wait_out(error, is_paced=is_paced)
        if all(watch.seems_zero for watch in self._watches(bill)):
            seconds = None
        until_priority = self._until_priority(bill)
        if until_priority < math.inf and (seconds is None or seconds > until_priority):
            self.is_priority = True
        elif seconds is None or self._lanes.is_closed:
            raise self._refusal(bill, UNKNOWN_WAIT)
        elif seconds:
            with self.context.waiting_for_room():
                await asyncio.sleep(seconds)

    async def pause(self, seconds: float | None, failure: ApiError) -> None:
        if seconds is None:
            raise failure
        if seconds:
            with self.context.waiting():
                await asyncio.sleep(seconds)

    async def _queue(
        self, bill: Bill, size: int, lanes: dict[Lane, Target], until_more: float, until_priority: float
    ) -> Target | None:
        """None once another target could be tried too, or it is time to see whether there is any quota."""
        watches = self._watches(bill)
        if all(watch.seems_zero for watch in watches):
            raise NoRoom(UNKNOWN_WAIT)
        if (until_known := max(watch.seconds_in_doubt() for watch in watches)) > 0:
            until_more = min(until_more, until_known)
        context, caller = self.context, self.context.caller
        # A batch's call queues anew each time. It waits so long that one which is always refused would starve others.
        if self._waiter is None or context.is_background:
            since = time.monotonic() if context.is_background else self.failover.started
            self._waiter = Waiter(caller.name, context.user, caller.settings.weight, since, size)
        self._waiter.memory = 2 * bill.size
        self._waiter.deadline = asyncio.get_running_loop().time() + min(self.failover.seconds_left(), until_priority)
        with context.waiting_for_room():
            return await self._lanes.wait(self._waiter, lanes, until_more)

    def _until_priority(self, bill: Bill) -> float:
        """The seconds until it is to use the priority tier. Infinite if it never is."""
        seconds, is_gemini = self.route.alias.priority_after_seconds, bill.target.model.profile.family == "gemini"
        if seconds is None or not (self._takes_priority and is_gemini) or bill.pool or self._lanes.is_closed:
            return math.inf
        return seconds - self.failover.seconds_used()

    def _note_unserved(self, bill: Bill, error: ApiError) -> None:
        watch = bill.lane.quota
        watch.note_unserved()
        if error.code == QUOTA_EXCEEDED:
            if not (watch.is_exceeded or watch.may_have_served):  # A new user need not sit out the wait to learn why.
                log.warning("Vertex AI says that a quota is exceeded. %s", error.hint)
            watch.note_exceeded()

    def _watches(self, bill: Bill) -> list[QuotaWatch]:
        return [self._lane(target, bill).quota for target in self.failover.targets]

    def _lane(self, target: Target, bill: Bill) -> Lane:
        return self._lanes.of(target, bill.pool, is_background=self.context.is_background)

    def _refusal(self, bill: Bill, seconds: float) -> ApiError:
        """In Vertex's words, if it has refused this call."""
        error = self.failover.failure
        if not (error and is_shortage(error)):
            message = f"Vertex AI is short of capacity for {self.route.name}, and the wait would be too long."
            code = QUOTA_EXCEEDED if bill.lane.quota.is_exceeded else SHORTAGE
            error = ApiError(429, message, code, hint=hint_for(code, bill.target))
        error.retry_after = error.retry_after or max(seconds, 1)
        return error
