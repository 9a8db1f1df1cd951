"""Usage by day, caller and model, and spend against budgets."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from typing import Any

from adapters.core import Usage
from gateway.auth.keys import Caller
from gateway.billing import windows
from gateway.billing.journal import Increment, Journal, as_operations
from gateway.billing.periods import DAY, day_name, period_name
from gateway.context import Charge, RequestContext
from gateway.routing.router import Route
from gateway.settings.keys import Period
from gateway.store import Counters, Index, Operation, Range, Store, Trim, Unindex
from gateway.vertex.targets import Target

NANO = 10**9
"""Money is counted in billionths of a dollar, so that sums are exact."""
KEPT_DAYS = 400
USAGE_TTL = KEPT_DAYS * DAY
SPEND_TTL = 35 * DAY
RESERVATION_SECONDS = 2 * DAY
WRITE_DELAY = 1.0
MAX_COUNT = 10**14  # Whatever an upstream reports, one request cannot overflow a counter.
COUNTS = (
    "requests", "input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens", "cost", "unpriced_requests",
    "estimated_requests",
)  # fmt: skip
NO_CHARGE = Charge(Usage(), 0, 0)
DIRECTORY = "usage"
"""The index of the days and callers that have any usage."""


@dataclass(slots=True)
class Balance:
    """One budget, in billionths of a dollar."""

    period: Period
    limit: int
    spent: int
    reserved: int

    @property
    def remaining(self) -> int:
        return max(self.limit - self.spent - self.reserved, 0)


class Ledger:
    """`record` counts a request in the background. `reserve`, `release` and `charge` write nothing: they give
    operations for the caller's own batch, so that money moves in the same atomic step as a task's state."""

    def __init__(self, store: Store, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self.at_once = Journal(store, 0)
        """For what a limit depends on."""
        self.soon = Journal(store, WRITE_DELAY)
        self._listed: dict[str, int] = {}

    def reserve(
        self, caller_name: str, amount_usd: float, reservation_id: str, seconds: float = RESERVATION_SECONDS
    ) -> list[Operation]:
        """Hold an amount against the caller's budgets until it is released, or else for `seconds`.

        Applying it again with the same id and amount only renews it.
        """
        key, now = _reserved_key(caller_name), self.clock()
        member = _reservation(amount_usd, reservation_id)
        return [Trim(key, high=now), Index(key, member, now + seconds, max(seconds, SPEND_TTL))]

    def release(self, caller_name: str, amount_usd: float, reservation_id: str) -> list[Operation]:
        """End the reservation made with these same arguments. It is harmless if there is none."""
        return [Unindex(_reserved_key(caller_name), _reservation(amount_usd, reservation_id))]

    def charge(self, caller_name: str, model_label: str, charge: Charge) -> list[Operation]:
        """Count one request today. `label_of` gives a model's label.

        Each application counts, so guard the batch with `expect`, and set `charged_elsewhere` on the
        contexts of the same work.
        """
        now, tokens = self.clock(), _count(charge.usage.total)
        day = int(now // DAY)
        increments = [
            _usage_row(caller_name, model_label, charge, day),
            *_spend(caller_name, charge.least_cost, day),
            windows.total(caller_name, "tokens", tokens, now),
            windows.split(caller_name, "tokens", tokens, now),
        ]
        return [*as_operations(increments), _listing(caller_name, day)]

    def record(self, context: RequestContext) -> None:
        """Count a request that went to Vertex under the model that was tried last, and each attempt under its own."""
        if context.charged_elsewhere or context.target is None:
            return
        name, settings, now = context.caller.name, context.caller.settings, self.clock()
        day, total = int(now // DAY), context.total or NO_CHARGE
        last, by_model = label_of(context.route, context.target), dict[str, Charge]()
        for target, charge in context.charges.items():
            model = last if target is context.target else label_of(context.route, target)
            by_model[model] = by_model[model] + charge if model in by_model else charge
        by_model.setdefault(last, NO_CHARGE)
        for model, charge in by_model.items():
            self.soon.add(_usage_row(name, model, charge, day, requests=model == last))
        if self._listed.get(name) != (minute := int(now // 60)):  # Not once a day: the store may lose its data.
            self._listed[name] = minute
            self.soon.mark(_listing(name, day))
        if total.least_cost:
            (self.at_once if settings.budgets else self.soon).add(*_spend(name, total.least_cost, day))
        if settings.tokens_per_minute and (tokens := _count(total.usage.total)):
            self.at_once.add(windows.total(name, "tokens", tokens, now))
            self.soon.add(windows.split(name, "tokens", tokens, now))

    def read_balances(self, caller: Caller, now: float) -> tuple[list[Operation], Callable[[list[Any]], list[Balance]]]:
        """Operations to give the store at once, and what makes balances of their results."""
        budgets = caller.settings.budgets
        keys = [_spend_key(caller.name, period, int(now // DAY)) for period in budgets]
        unsent = [self.at_once.unsent(key, "spent") for key in keys]

        def balances(results: list[Any]) -> list[Balance]:
            reserved = sum(int(member.partition(" ")[0]) for member, _ in results[-1])
            return [
                Balance(period, round(dollars * NANO), counters.get("spent", 0) + more, reserved)
                for (period, dollars), counters, more in zip(budgets.items(), results, unsent, strict=False)
            ]

        return [*map(Counters, keys), Range(_reserved_key(caller.name), low=now)], balances

    async def flush(self) -> None:
        await self.at_once.flush()
        await self.soon.flush()

    async def close(self) -> None:
        await asyncio.gather(self.at_once.close(), self.soon.close())


def label_of(route: Route | None, target: Target | None) -> str:
    """The catalogue's name for the model that served, else the alias, else `other`: never a client's own text."""
    return (target and target.model.entry) or (route.label if route else "other")


def usage_key(caller: str, day: str) -> str:
    return f"usage:{caller}:{day}"


def _usage_row(caller: str, model: str, charge: Charge, day: int, requests: int = 1) -> Increment:
    usage, cost = charge.usage, charge.cost
    counts = [requests, usage.input, usage.output, usage.cache_read, usage.reasoning]
    counts += (_count((cost or 0) * NANO), cost is None, usage.estimated)
    key, fields = _usage_place(caller, model, day)
    return key, dict(zip(fields, map(min, counts, repeat(MAX_COUNT)), strict=True)), USAGE_TTL


@lru_cache(maxsize=1024)
def _usage_place(caller: str, model: str, day: int) -> tuple[str, list[str]]:
    return usage_key(caller, day_name(day)), [f"{column} {model}" for column in COUNTS]


def _listing(caller: str, day: int) -> Index:
    return Index(DIRECTORY, f"{day_name(day)} {caller}", day, USAGE_TTL)


def _spend(caller: str, cost: float, day: int) -> list[Increment]:
    """Kept for every caller, so that a new budget starts from what has been spent."""
    spent = {"spent": _count(cost * NANO)}
    return [(_spend_key(caller, "day", day), spent, SPEND_TTL), (_spend_key(caller, "month", day), spent, SPEND_TTL)]


def _count(amount: float) -> int:
    return round(amount) if 0 <= amount <= MAX_COUNT else MAX_COUNT if amount > 0 else 0


@lru_cache(maxsize=1024)
def _spend_key(caller: str, period: Period, day: int) -> str:
    return f"spend:{caller}:{period_name(period, day * DAY)}"


def _reserved_key(caller: str) -> str:
    return f"reserved:{caller}"


def _reservation(amount_usd: float, reservation_id: str) -> str:
    return f"{_count(amount_usd * NANO)} {reservation_id}"
