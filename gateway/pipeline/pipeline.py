"""Where an API starts a call, and where its request is accounted for."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from functools import partial

from gateway.billing.ledger import Ledger
from gateway.context import RequestContext
from gateway.pipeline import background
from gateway.pipeline.bill import Bill
from gateway.pipeline.call import Call, Output
from gateway.pipeline.hedging import Hedges, Race
from gateway.pipeline.run import Run
from gateway.pipeline.steps import Steps
from gateway.routing.router import Route
from gateway.telemetry.recorder import Recorder
from gateway.vertex import Target


@dataclass
class Pipeline(Steps):
    """Nothing else sends to Vertex or takes from a caller's limits, so every call takes the steps in one order."""

    ledger: Ledger
    recorder: Recorder
    hedges: Hedges = field(default_factory=Hedges)

    def run(self, context: RequestContext, route: Route, call: Call[Output]) -> AsyncGenerator[Output]:
        """The call's output, from the first attempt that gives any. Close it if you leave early."""
        if context.is_background:
            route = background.thrifty(route)
        targets = self._targets(context, route, call)
        if not route.alias.hedge or context.charged_elsewhere:
            return Run(self, context, route).outputs(call, targets)
        race = Race(self.hedges, self.lanes, route)
        first, second = (Run(self, context, route, race) for _ in range(2))
        return race.run(first.outputs(call, [*targets]), partial(second.outputs, call, is_hedge=True), targets)

    async def complete(self, context: RequestContext, route: Route, call: Call[Output]) -> Output:
        """The output of a call that gives just one."""
        (output,) = [output async for output in self.run(context, route, call)]
        return output

    async def reserve(self, context: RequestContext, route: Route, call: Call[Output]) -> Bill:
        """Every step before sending, for a task. Release the bill's hold once the task's own is in the store."""
        target = route.targets[0]
        bill = self.write(context, target, await self.prepare(context, route, call, target))
        self.free(bill)
        await self.payments.hold(bill)
        return bill

    def account(self, context: RequestContext) -> None:
        """Called once for each request, when it has ended."""
        self.limiter.release(context)
        self.ledger.record(context)
        self.recorder.record(context)

    def _targets(self, context: RequestContext, route: Route, call: Call[Output]) -> list[Target]:
        targets = route.order(call.affinity()) if route.is_weighted else [*route.targets]
        if context.caller.has_budgets:  # A fallback with no price would be a way around a budget.
            return [each for each in targets if not route.is_fallback(each) or self.prices.knows(each.model.id)]
        return targets
