"""One attempt's money: the most that it can cost, and what it did cost."""

import time
from typing import Any

from adapters.core import Usage
from adapters.forecast import Forecast
from gateway.billing.budgets import ANYTHING
from gateway.billing.holds import Hold
from gateway.billing.ledger import account_of
from gateway.billing.pricing import PriceBook
from gateway.billing.subjects import nanos, subjects_of, with_budgets
from gateway.context import Charge, RequestContext
from gateway.pipeline.call import Attempt
from gateway.routing.lanes import Lanes
from gateway.vertex import Outbound, Target
from gateway.vertex.client import TIER_HEADER, TYPE_HEADER


class Stopwatch:
    """It is apart from the bill because a pooled connection keeps hold of whatever started it."""

    started: float | None = None

    def start(self) -> None:
        self.started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started if self.started else 0


class Bill:
    hold: Hold | None = None
    counted = 0
    """The answer to `question`."""

    def __init__(
        self,
        context: RequestContext,
        target: Target,
        attempt: Attempt[Any],
        prices: PriceBook,
        lanes: Lanes,
        written: int,
    ) -> None:
        """The attempt's body must have been written, which took `written` bytes more of memory."""
        self.context, self.target, self.written = context, target, written
        self.attempt, self._prices, outbound = attempt, prices, attempt.outbound
        self.size = len(outbound.content)
        self._forecast = Forecast(outbound.outline, self.size, target.model.profile, attempt.audio_seconds)
        self.at_vertex = Stopwatch()
        self._tier = outbound.headers.get(TIER_HEADER)
        is_dedicated = outbound.headers.get(TYPE_HEADER) == "dedicated"
        self.pool = "free" if not attempt.is_billed else "dedicated" if is_dedicated else self._tier or ""
        """The capacity that it draws on. Each is short, or not, by itself."""
        self.lane = lanes.of(target, self.pool, is_background=context.is_background)

    def input_tokens(self) -> int:
        return self._forecast.input_tokens()

    def ceiling(self) -> float:
        usage = self._forecast.ceiling()
        usage.tier = usage.tier or self._tier
        return self._prices.ceiling(self.target.model.id, self.target.location, usage)

    def claim(self) -> Hold:
        context = self.context
        subjects = with_budgets(subjects_of(context.caller, context.user))
        if not self.attempt.is_billed:
            return Hold(subjects, amount=0, needs=0)
        self.hold = hold = Hold(subjects, nanos(self.ceiling()), ANYTHING, is_background=context.is_background)
        if known := self._forecast.known():
            hold.needs = max(nanos(self._priced(known).least_cost), ANYTHING)
        if not context.charged_elsewhere:
            hold.account, hold.estimate = account_of(context, self.target), self.if_left_now
        return hold

    def question(self) -> Outbound | None:
        """For a call that was cancelled, on a budget: the free call that counts its input, if a guess will not do."""
        usage, target = self.attempt.usage(), self.target
        if self.hold and self.at_vertex.started and not (usage and usage.input) and (body := self._forecast.question()):
            return Outbound(target.url("v1beta1", f"{target.model.path}:countTokens"), body)
        return None

    def final(self, *, abandoned: bool, cancelled: bool) -> Charge | None:
        """Vertex bills a call that is abandoned in mid-flight. If we cancelled it, the model was still at work."""
        attempt = self.attempt
        if not attempt.is_billed or self.context.charged_elsewhere:
            return None
        usage = attempt.usage()
        if attempt.has_ended():
            return self._priced(usage or self._forecast.estimate(None, attempt.tally()))
        if not abandoned or not self.at_vertex.started:
            return self._priced(usage) if usage else None
        return self.if_left_now() if cancelled else self._priced(self._forecast.estimate(usage, attempt.tally()))

    def if_left_now(self) -> Charge:
        attempt, seconds = self.attempt, self.at_vertex.seconds
        return self._priced(self._forecast.estimate(attempt.usage(), attempt.tally(), seconds, self.counted))

    def _priced(self, usage: Usage) -> Charge:
        return self._prices.charge(self.target.model.id, self.target.location, usage)
