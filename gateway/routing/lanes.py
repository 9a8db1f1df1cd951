"""Where calls wait for room at Vertex."""

import asyncio
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gateway.routing.fair_queue import Claim, FairQueue
from gateway.routing.pacing import SLOT, Pacer, Slot
from gateway.settings.limits import Limits
from gateway.vertex.targets import Target

BURST_SECONDS = 0.1
UNPACED = 1e6
SURE_SECONDS = 2
"""Until pacing has lasted this long, no wait is foretold."""
HOPE_HALF_LIFE = 5
LEAST_HOPE = 1.0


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
            lane.queue.remove(self)
            lane.memory -= self.memory
        if self.outcome and not self.outcome.done():
            self.outcome.set_result(outcome)

    def wait_for(self, calls: float) -> float:
        """The seconds that its lanes need for so many."""
        return calls / (sum([lane.hope for lane in self.lanes]) or LEAST_HOPE)


class Sent(NamedTuple):
    size: int
    slot: Slot
    at: float


class Lane:
    """One pool of a target's capacity, such as its flex tier."""

    def __init__(self, limits: Limits) -> None:
        self.pacer, self.queue = Pacer(), FairQueue[Waiter]()
        self.memory = 0
        self.hope = LEAST_HOPE
        """The best rate of late. Waits are foretold from it, so that a dip refuses nobody."""
        # The rest of the worker is for the models that have room.
        self._most_waiters, self._most_memory = limits.requests_in_flight / 2, limits.in_flight_mb * 2**20 / 4
        self._loop = asyncio.get_running_loop()
        self._epoch = time.time() - self._loop.time()
        self._credit = self._credited_at = self._reviewed_at = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def try_turn(self, size: int) -> bool:
        """Take a turn, if that needs no wait."""
        return self.pacer.rate is None or (not self.queue.length and self._pause_before(size) == 0)

    def join(self, waiter: Waiter) -> None:
        self.queue.add(waiter)
        self.memory += waiter.memory
        waiter.lanes.append(self)
        self._timer = self._timer or self._loop.call_later(0, self._serve)

    def note_sent(self, size: int) -> Sent:
        return Sent(size, self.pacer.note_sent(now := self._now(), size), now)

    def note_refused(self, sent: Sent) -> None:
        now = self._now()
        self.pacer.note_refused(now, sent.size, sent.slot, now - sent.at)

    def accepted_rate(self) -> float:
        """Zero unless it is short."""
        return self.pacer.accepted if self.pacer.rate and self.pacer.rate_at(self._now(), self.queue.length) else 0

    def _now(self) -> float:
        return self._loop.time() + self._epoch

    def _pause_before(self, size: int) -> float:
        """Zero means that the turn has been taken."""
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
            queue.charge(first)
            first.leave(self)
        if (now := self._now()) >= self._reviewed_at + SLOT:
            self._review(now)
        if queue.length:
            self._timer = self._loop.call_later(min(pause, SLOT - now % SLOT) + 0.001, self._serve)

    def _review(self, now: float) -> None:
        """Refuse the calls that the queue has no room for, and those that cannot go before their deadline."""
        queue, fading = self.queue, 0.5 ** ((now - self._reviewed_at) / HOPE_HALF_LIFE)
        is_sure = now > self.pacer.since + SURE_SECONDS
        self.hope, self._reviewed_at = max(self.hope * fading * is_sure, self.pacer.accepted, LEAST_HOPE), now
        while queue.length > self._most_waiters or (queue.length > 1 and self.memory > self._most_memory):
            self._refuse_last(queue.callers()[0])
        for caller in queue.callers() if is_sure else ():
            while queue.has(caller) and self._is_hopeless(caller):
                self._refuse_last(caller)

    def _is_hopeless(self, caller: str) -> bool:
        last = self.queue.last(caller)
        left = last.deadline - self._loop.time()
        return last.wait_for(self.queue.length) > left and last.wait_for(self.queue.place_of_last(caller)) > left

    def _refuse_last(self, caller: str) -> None:
        last = self.queue.last(caller)
        last.leave(NoRoom(last.wait_for(self.queue.place_of_last(caller))))


class Lanes:
    def __init__(self, limits: Limits) -> None:
        self.is_closed = False
        self._limits = limits
        self._lanes: WeakKeyDictionary[Target, dict[str, Lane]] = WeakKeyDictionary()

    def __iter__(self) -> Iterator[tuple[Target, Lane]]:
        return ((target, lane) for target, lanes in [*self._lanes.items()] for lane in lanes.values())

    def of(self, target: Target, pool: str) -> Lane:
        try:
            return self._lanes[target][pool]
        except KeyError:
            return self._lanes.setdefault(target, {}).setdefault(pool, Lane(self._limits))

    async def wait(self, waiter: Waiter, targets: list[Target], pool: str) -> Target:
        """The first of them to have room. Raises NoRoom if none will have by the waiter's deadline."""
        loop, lanes = asyncio.get_running_loop(), {self.of(target, pool): target for target in targets}
        waiter.outcome = loop.create_future()
        for lane in lanes:
            lane.join(waiter)
        timer = loop.call_at(0 if self.is_closed else waiter.deadline, _time_out, waiter)
        try:
            outcome = await waiter.outcome
        finally:
            timer.cancel()
            waiter.leave(None)
        if isinstance(outcome, Lane):
            return lanes[outcome]
        raise NoRoom(outcome.seconds if outcome else 0)

    def close(self) -> None:
        """At shutdown: nothing waits any more."""
        self.is_closed = True
        for _, lane in self:
            while lane.queue.length:
                _time_out(lane.queue.first())


def _time_out(waiter: Waiter) -> None:
    waiter.leave(NoRoom(waiter.wait_for(min([lane.queue.length for lane in waiter.lanes], default=1))))
