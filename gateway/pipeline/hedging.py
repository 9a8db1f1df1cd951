"""A second attempt beside one that is unusually slow."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from gateway.concurrency import parallel
from gateway.pipeline.bill import Bill
from gateway.pipeline.call import Output
from gateway.routing.lanes import Lanes
from gateway.routing.retries import RetryBudget
from gateway.routing.router import Route
from gateway.vertex import Target

SAMPLES = 200
LEAST_SAMPLES = 10
SLOW = 1.5
"""Times the 90th percentile."""
CHECK_SECONDS = 0.25
SHARE = 0.07
BURST = 10


class Hedges:
    """How long first output takes, by model, mode and size of request; and the budget of each model."""

    def __init__(self) -> None:
        self._seconds: defaultdict[tuple[object, ...], deque[float]] = defaultdict(lambda: deque(maxlen=SAMPLES))
        self._budgets: defaultdict[str, RetryBudget] = defaultdict(lambda: RetryBudget(BURST, trickle=0))

    def seconds_of(self, bill: Bill) -> deque[float]:
        size_class = max(bill.size, 4096).bit_length() // 2  # Each is four times the last.
        model = bill.target.model.entry or (bill.context.route and bill.context.route.label)
        return self._seconds[model, bill.context.streamed, bill.pool, size_class]

    def budget_of(self, route: Route) -> RetryBudget:
        return self._budgets[route.label]


class Race:
    """The attempts of one call, up to its first output."""

    def __init__(self, hedges: Hedges, lanes: Lanes, route: Route) -> None:
        self._hedges, self._lanes, self._budget = hedges, lanes, hedges.budget_of(route)
        self._budget.earn(SHARE, time.monotonic())
        self._sent_at: dict[Bill, float] = {}
        self._is_won = False

    @property
    def running(self) -> int:
        return len(self._sent_at)

    def enter(self, bill: Bill) -> None:
        self._sent_at[bill] = time.monotonic()

    def leave(self, bill: Bill) -> None:
        self._sent_at.pop(bill, None)

    async def finish(self, bill: Bill) -> None:
        """Called before an attempt's first output. If another has come first, it waits to be cancelled."""
        if self._is_won:
            await asyncio.Event().wait()
        self._is_won = True
        if bill in self._sent_at:
            self._hedges.seconds_of(bill).append(time.monotonic() - self._sent_at[bill])

    def run(
        self,
        first: AsyncGenerator[Output],
        second: Callable[[list[Target]], AsyncGenerator[Output]],
        targets: list[Target],
    ) -> AsyncGenerator[Output]:
        async def hedge() -> AsyncGenerator[Output]:
            async with aclosing(second([await self._hedge_target(targets)])) as outputs:
                async for output in outputs:
                    yield output

        return parallel.race(first, hedge())

    async def _hedge_target(self, targets: list[Target]) -> Target:
        """Waits until a hedge is due. It goes to the same model, elsewhere if possible, and never joins a queue."""
        pause = CHECK_SECONDS
        while True:
            await asyncio.sleep(pause)
            pause = CHECK_SECONDS
            for bill, sent_at in self._sent_at.items():
                if len(seconds := sorted(self._hedges.seconds_of(bill))) < LEAST_SAMPLES:
                    continue
                if (left := sent_at + SLOW * seconds[len(seconds) * 9 // 10] - time.monotonic()) > 0:
                    pause = left
                    continue
                others = [each for each in targets if each.model.id == bill.target.model.id and not each.cool_until]
                for target in sorted(others, key=lambda each: each is bill.target):
                    if not self._lanes.of(target, bill.pool).queue.length and self._budget.spend():
                        return target
