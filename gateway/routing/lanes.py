"""Where calls wait for room at Vertex."""

import asyncio
import math
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from gateway.routing.fair_queue import Claim, FairQueue
from gateway.routing.pacing import SLOT, STEADY_SLOTS, Pacer, Slot
from gateway.routing.quota import QuotaWatch
from gateway.settings.limits import Limits
from gateway.vertex.targets import Target

BURST_SECONDS = 0.1
UNPACED = 1e6
GIVE_WAY_SECONDS = 0.05
RETRY_SECONDS = 0.3
IN_USE_SECONDS = 60
HOPE_HALF_LIFE = 10
LEAST_HOPE = 0.001
UNKNOWN_WAIT = 5
"""The `Retry-After` when nothing tells how long a shortage will last."""


@dataclass
class NoRoom(Exception):
    seconds: float
    """How much longer the wait would have been."""


@dataclass(eq=False, slots=True)
class Waiter(Claim):
    """It stands in the queue of each lane that could serve it, until one does."""

    memory: int = 0
    deadline: float = 0
    lanes: list["Lane"] = field(default_factory=list)
    outcome: asyncio.Future["Lane | NoRoom | None"] | None = None

    def leave(self, outcome: "Lane | NoRoom | None") -> None:
        while self.lanes:
            lane = self.lanes.pop()
            lane.queue.remove(self, is_served=lane is outcome)
            lane.memory -= self.memory
            lane.demand.waiting -= not lane.is_background
        self.has_had_turn |= isinstance(outcome, Lane)
        if self.outcome and not self.outcome.done():
            self.outcome.set_result(outcome)

    def longest_wait(self) -> float | None:
        """If it were to go last. None unless the rate of each of its lanes is known."""
        if self.lanes and all(lane.pacer.is_steady for lane in self.lanes):
            return min([lane.queue.length for lane in self.lanes]) / sum([lane.hope for lane in self.lanes])
        return None

    def refuse(self) -> None:
        self.leave(NoRoom(self.longest_wait() or UNKNOWN_WAIT))


Sent = tuple[int, Slot, float]
"""A call's size, and the slot and the time in which it was sent."""


class Demand:
    """Of the callers who are waiting for an answer from one target, in any of its lanes."""

    waiting = 0
    """The calls in its queues."""
    _until = _refused_at = 0.0

    def note_refused(self) -> None:
        """Batches pause so that the retry finds room. Not for every refusal, as Vertex also refuses at random."""
        if (now := time.monotonic()) > self._refused_at + 3 * RETRY_SECONDS:
            self._refused_at = now
            self.give_way_for(RETRY_SECONDS)

    def give_way_for(self, seconds: float) -> None:
        self._until = max(self._until, time.monotonic() + seconds)

    def is_pressing(self) -> bool:
        return self.waiting > 0 or time.monotonic() < self._until


class Lane:
    """One pool of a target's capacity, such as its flex tier. Batches have lanes of their own, which give way."""

    def __init__(self, limits: Limits, demand: Demand, *, is_background: bool) -> None:
        self.pacer, self.queue, self.quota = Pacer(), FairQueue[Waiter](), QuotaWatch()
        self.demand, self.is_background = demand, is_background
        self.memory = 0
        self.hope = LEAST_HOPE
        """The best rate of late. Waits are foretold from it, so that a dip refuses nobody."""
        # The rest of the worker is for the models that have room.
        self._most_waiters, self._most_memory = limits.requests_in_flight / 2, limits.in_flight_mb * 2**20 / 4
        self._loop = asyncio.get_running_loop()
        self._epoch = time.time() - self._loop.time()
        self._credit = self._credited_at = self._reviewed_at = self._sent_at = 0.0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_open(self) -> bool:
        """Whether any call may go at once."""
        return self.pacer.rate is None and not self._gives_way()

    @property
    def is_in_use(self) -> bool:
        return self.queue.length > 0 or self._now() < self._sent_at + IN_USE_SECONDS

    def try_turn(self, size: int) -> bool:
        """Take a turn, if that needs no wait."""
        return self.is_open or (not self.queue.length and self._pause_before(size) == 0)

    def join(self, waiter: Waiter) -> None:
        self.queue.add(waiter)
        self.memory += waiter.memory
        self.demand.waiting += not self.is_background
        waiter.lanes.append(self)
        self._timer = self._timer or self._loop.call_later(0, self._serve)

    def note_sent(self, size: int) -> Sent:
        self._sent_at = now = self._now()
        return size, self.pacer.note_sent(now, size), now

    def note_refused(self, sent: Sent) -> None:
        now, (size, slot, sent_at) = self._now(), sent
        self.pacer.note_refused(now, size, slot, now - sent_at)
        if not self.is_background:
            self.demand.note_refused()

    def accepted_rate(self) -> float:
        """Zero unless it is short."""
        return self.pacer.accepted if self.pacer.rate and self.pacer.rate_at(self._now(), self.queue.length) else 0

    def _now(self) -> float:
        return self._loop.time() + self._epoch

    def _gives_way(self) -> bool:
        return self.is_background and self.demand.is_pressing()

    def _pause_before(self, size: int) -> float:
        """Zero means that the turn has been taken."""
        if self._gives_way():
            return GIVE_WAY_SECONDS
        now = self._now()
        rate, turns = self.pacer.rate_at(now, self.queue.length) or UNPACED, self.pacer.turns(size)
        self._credit = min(self._credit + (now - self._credited_at) * rate, max(turns, 1) + rate * BURST_SECONDS)
        self._credited_at = now
        if self._credit < turns:
            return (turns - self._credit) / rate
        # Random gaps give each replica the same chance. With even ones, the fastest would nearly always win.
        self._credit -= turns + min(turns, 1) * (min(random.expovariate(1), 3) - 0.95)
        return 0

    def _serve(self) -> None:
        queue, pause, self._timer = self.queue, 0.0, None
        while queue.length and not (pause := self._pause_before((first := queue.first()).size)):
            first.leave(self)
        if (now := self._now()) >= self._reviewed_at + SLOT:
            self._review(now)
        if queue.length:
            self._timer = self._loop.call_later(min(pause, SLOT - now % SLOT) + 0.001, self._serve)

    def _review(self, now: float) -> None:
        """Refuse the calls that the queue has no room for, and those that cannot go before their deadline."""
        queue, fading = self.queue, 0.5 ** ((now - self._reviewed_at) / HOPE_HALF_LIFE)
        is_settled = now > self.pacer.since + STEADY_SLOTS * SLOT  # At first, Vertex accepts all that it had saved up.
        self.hope, self._reviewed_at = max(self.hope * fading * is_settled, self.pacer.accepted, LEAST_HOPE), now
        while queue.length:
            last = queue.last()
            is_full = queue.length > self._most_waiters or (queue.length > 1 and self.memory > self._most_memory)
            if not is_full and (last.longest_wait() or -math.inf) < last.deadline - self._loop.time():
                break
            last.refuse()


class Lanes:
    def __init__(self, limits: Limits) -> None:
        self.is_closed = False
        self._limits = limits
        self._lanes: WeakKeyDictionary[Target, dict[tuple[str, bool], Lane]] = WeakKeyDictionary()

    def __iter__(self) -> Iterator[tuple[Target, Lane]]:
        return ((target, lane) for target, lanes in [*self._lanes.items()] for lane in lanes.values())

    def of(self, target: Target, pool: str, *, is_background: bool = False) -> Lane:
        try:
            return self._lanes[target][pool, is_background]
        except KeyError:
            lanes = self._lanes.setdefault(target, {})
            demand = next((lane.demand for lane in lanes.values()), None) or Demand()
            return lanes.setdefault((pool, is_background), Lane(self._limits, demand, is_background=is_background))

    async def wait(self, waiter: Waiter, lanes: dict[Lane, Target], seconds: float) -> Target | None:
        """The first of them to have room, or None after so many seconds. Raises NoRoom if none will have in time."""
        loop = asyncio.get_running_loop()
        waiter.outcome = loop.create_future()
        for lane in lanes:
            lane.join(waiter)
        left = 0 if self.is_closed else waiter.deadline - loop.time()
        timer = (
            loop.call_later(left, waiter.refuse) if left <= seconds else loop.call_later(seconds, waiter.leave, None)
        )
        try:
            outcome = await waiter.outcome
        finally:
            timer.cancel()
            waiter.leave(None)
        if isinstance(outcome, NoRoom):
            raise outcome
        return lanes[outcome] if outcome else None

    def close(self) -> None:
        """At shutdown: nothing waits any more."""
        self.is_closed = True
        for _, lane in self:
            while lane.queue.length:
                lane.queue.last().refuse()
