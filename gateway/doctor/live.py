"""Runs a check at a target, within the cost that was stated for it."""

import math
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from adapters.core import ApiError, bad_reply
from adapters.providers.translation import WRONG_SHAPE
from gateway.billing.pricing import PriceBook
from gateway.billing.subjects import NANO
from gateway.doctor.checks import Check
from gateway.doctor.facts import Fact, Seen, seen_in
from gateway.doctor.findings import Finding
from gateway.doctor.trial import Trial
from gateway.routing.router import Route
from gateway.services import Services
from gateway.vertex import Target

STOPPED = "a request that should be served"
"""The name of the fact that a check ended with an error."""
_ANYTHING = 100 / NANO


@dataclass
class Observation:
    """One check at one target. It has the facts so far, even if it was interrupted."""

    check: Check
    trial: Trial
    facts: list[Fact] = field(default_factory=list)
    error: ApiError | None = None

    @classmethod
    def of(cls, check: Check, gateway: Services, route: Route, target: Target) -> "Observation":
        return cls(check, Trial(gateway, route, target, _budget(gateway.prices, check, target)))

    async def run(self) -> "Observation":
        self.error = await self.trial.run(self._collect(), self.check.seconds)
        if self.error:
            self.facts.append(Fact(STOPPED, seen_in(self.error), Seen.ACCEPTED))
        return self

    def finding(self, name: str) -> Finding:
        wrong = [f"{fact.name}: {fact.seen}, not {fact.believed}" for fact in self.facts if fact.is_surprise]
        error = self.error or (ApiError(502, "\n".join(wrong), "wrong_reply") if wrong else None)
        return self.trial.finding(name, "; ".join(fact.name for fact in self.facts if fact.seen is Seen.YES), error)

    async def _collect(self) -> None:
        try:
            async with aclosing(self.check.observe(self.trial)) as facts:
                async for fact in facts:
                    self.facts.append(fact)
        except WRONG_SHAPE as error:
            raise bad_reply(f"The check could not read Vertex AI's reply ({error!r}).") from error


def most_cost(prices: PriceBook, check: Check, target: Target) -> float | None:
    """In US dollars, retries included. None if the price is unknown."""
    model, location = target.model.id, target.location
    if prices.cost(model, location, check.most) is None:
        return None
    return check.calls * prices.ceiling(model, location, check.most) + _ANYTHING


def _budget(prices: PriceBook, check: Check, target: Target) -> float | None:
    """A budget can be passed by one call, so it is one call short of the most. But a known cost must fit in it."""
    if (most := most_cost(prices, check, target)) is None or check.most.output_video or check.most.rerank_queries:
        return most
    return most_cost(prices, replace(check, calls=check.calls - 1), target)


def dollars(most: float) -> str:
    """Rounded up, as it is a promise."""
    return f"${math.ceil(most * 100) / 100:.2f}"


def estimate(prices: PriceBook, checks: list[Check], targets: list[Target]) -> str:
    costs = {target.model.id: [most_cost(prices, check, target) for check in checks] for target in targets}
    unknown = [model for model, each in costs.items() if None in each]
    calls, longest = len(targets) * sum(check.calls for check in checks), max(check.most.output for check in checks)
    notice = f"The live test makes {calls} calls of up to {longest:,} output tokens each."
    if len(unknown) == len(costs):
        return f"{notice} The price of {', '.join(unknown)} is unknown."
    rest = f" That leaves out {', '.join(unknown)}, whose price is unknown." if unknown else ""
    return f"{notice} It costs at most {dollars(sum(cost or 0 for each in costs.values() for cost in each))}.{rest}"
