"""Usage by day, payer and model, and spend against budgets."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from adapters.core import Usage
from gateway.billing import windows
from gateway.billing.journal import Increment, Journal, as_operations
from gateway.billing.pages import USAGE_TTL, Counts, listing, page_key, row_name
from gateway.billing.periods import DAY, period_name
from gateway.billing.subjects import MAX_COUNT, Balance, Payer, Subject, nanos, subjects_of
from gateway.context import Charge, RequestContext
from gateway.routing.router import Route
from gateway.settings.keys import Period
from gateway.store import AddRows, Counters, Index, Operation, Range, Store, Trim, Unindex
from gateway.vertex.targets import Target

SPEND_TTL = 35 * DAY
RESERVATION_SECONDS = 2 * DAY
WRITE_DELAY = 1.0
READ_SIZE = 100  # Small enough that admissions do not queue behind a report.
NO_CHARGE = Charge(Usage(), 0, 0)
ONE_REQUEST = Counts(requests=1)


class Account(NamedTuple):
    """Where a call is booked."""

    payer: Payer
    model: str

    def operations(self, now: float, counts: Counts, spent: int) -> list[Operation]:
        key = page_key(self.payer, day := int(now // DAY))
        row = AddRows(key, {row_name(*self): list(counts)}, USAGE_TTL)
        return [row, listing(key, day), *as_operations(_spending(self.payer, now, spent))]


class Ledger:
    """`book` and `record` write in the background. `reserve`, `release` and `charge` are for tasks, and write nothing:
    they give operations for the caller's own batch, so that money moves in the same atomic step as a task's state."""

    def __init__(self, store: Store, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self.at_once = Journal(store, 0)
        """For what a limit depends on."""
        self.soon = Journal(store, WRITE_DELAY)
        self._store = store
        self._listed: set[tuple[str, Journal]] = set()
        self._listed_in = 0
        """The minute in which those pages were listed. Once a day would not do: the store may lose its data."""

    def book(self, context: RequestContext, target: Target, charge: Charge) -> None:
        """Add an attempt that has ended to its own model. Call it before the charge is added to the context."""
        usage, earlier = charge.usage, context.charges.get(target, NO_CHARGE)
        counts = _counts(
            charge,
            requests=0,
            is_unpriced=charge.cost is None and earlier.cost is not None,
            is_estimated=usage.estimated and not earlier.usage.estimated,
        )
        account, now, journal = account_of(context, target), self.clock(), self._journal_for(context)
        self._add_row(journal, account, now, counts)
        journal.add(*_spending(account.payer, now, nanos(charge.least_cost)))

    def record(self, context: RequestContext) -> None:
        """Count a request that has ended, if it went to Vertex, under the model that was tried last."""
        if context.charged_elsewhere or context.target is None:
            return
        now = self.clock()
        self._add_row(self._journal_for(context), account_of(context, context.target), now, ONE_REQUEST)
        if context.caller.is_rationed and context.usage:
            tokens = min(context.usage.total, MAX_COUNT)
            for subject in subjects_of(context.caller, context.user):
                if "tokens" in dict(subject.rates):
                    self.at_once.add(windows.total(subject.name, "tokens", tokens, now))
                    self.soon.add(windows.split(subject.name, "tokens", tokens, now))

    def reserve(self, payer: Payer, amount_usd: float, task_id: str) -> list[Operation]:
        """Hold an amount against the payer's budgets until it is released. No process need stay alive for that."""
        now, member, steps = self.clock(), _reservation(amount_usd, task_id), list[Operation]()
        for key in map(_reserved_key, payer.subject_names()):
            steps += (Trim(key, high=now), Index(key, member, now + RESERVATION_SECONDS, SPEND_TTL))
        return steps

    def release(self, payer: Payer, amount_usd: float, task_id: str) -> list[Operation]:
        """End the reservation made with these same arguments. It is harmless if there is none."""
        return [Unindex(_reserved_key(name), _reservation(amount_usd, task_id)) for name in payer.subject_names()]

    def charge(self, payer: Payer, model_label: str, charge: Charge) -> list[Operation]:
        """Count one request today. `label_of` gives a model's label.

        Each application counts, so guard the batch with `expect`, and set `charged_elsewhere` on the
        contexts of the same work.
        """
        now, tokens = self.clock(), min(charge.usage.total, MAX_COUNT)
        counts = _counts(charge, requests=1, is_unpriced=charge.cost is None, is_estimated=charge.usage.estimated)
        names, parts = payer.subject_names(), (windows.total, windows.split)
        rates = as_operations([part(name, "tokens", tokens, now) for name in names for part in parts])
        return [*Account(payer, model_label).operations(now, counts, nanos(charge.least_cost)), *rates]

    async def balances(
        self, subjects: Iterable[Subject], *, with_holds: bool = True
    ) -> AsyncIterator[tuple[Subject, list[Balance]]]:
        """Of those that have a budget. It takes a third of the time without their holds. Raises StoreError."""
        now, budgeted = self.clock(), (subject for subject in subjects if subject.budgets)
        reads, read = (balance_reads, self.read_balances) if with_holds else (_spend_reads, self._read_spend)
        while some := list(islice(budgeted, READ_SIZE)):
            results = iter(await self._store.batch(*[step for each in some for step in reads(each, now)]))
            for subject in some:
                yield subject, read(subject, now, results)

    def read_balances(self, subject: Subject, now: float, results: Iterator[Any], but: str = "") -> list[Balance]:
        """Takes the results of `balance_reads`. The holds of the process `but` are left out."""
        held = sum([int(member.partition(" ")[0]) for member, _ in next(results)])
        held += sum([int(amount) for process, amount in next(results) if process != but])
        return self._read_spend(subject, now, results, held)

    async def flush(self) -> None:
        await self.at_once.flush()
        await self.soon.flush()

    async def close(self) -> None:
        await asyncio.gather(self.at_once.close(), self.soon.close())

    def _read_spend(self, subject: Subject, now: float, results: Iterator[Any], held: int = 0) -> list[Balance]:
        balances = []
        for period, limit in subject.budgets:
            unsent = self.at_once.unsent(_spend_key(subject.name, period, now), "spent")
            balances.append(Balance(period, limit, next(results).get("spent", 0) + unsent, held))
        return balances

    def _journal_for(self, context: RequestContext) -> Journal:
        return self.at_once if context.caller.has_budgets or context.is_background else self.soon

    def _add_row(self, journal: Journal, account: Account, now: float, counts: Counts) -> None:
        key, name = _row_of(account, day := int(now // DAY))
        journal.add_row(key, name, counts, USAGE_TTL)
        if self._listed_in != (minute := int(now // 60)):
            self._listed, self._listed_in = set(), minute
        if (key, journal) not in self._listed:
            self._listed.add((key, journal))
            journal.mark(listing(key, day))


def account_of(context: RequestContext, target: Target) -> Account:
    return Account(Payer.of(context), label_of(context.route, target))


def label_of(route: Route | None, target: Target | None) -> str:
    """The catalogue's name for the model that served, else the alias, else `other`: never a client's own text."""
    return (target and target.model.entry) or (route.label if route else "other")


def balance_reads(subject: Subject, now: float) -> list[Operation]:
    return [Range(_reserved_key(subject.name), low=now), Range(held_key(subject.name)), *_spend_reads(subject, now)]


def held_key(subject: str) -> str:
    """Of the index of the processes that have calls open, with what they hold as scores."""
    return f"held:{subject}"


def _counts(charge: Charge, *, requests: int, is_unpriced: bool, is_estimated: bool) -> Counts:
    usage = charge.usage
    tokens = [usage.input, usage.output, usage.cache_read, usage.reasoning]
    if max(tokens) > MAX_COUNT:
        tokens = [min(count, MAX_COUNT) for count in tokens]
    return Counts._make((requests, *tokens, nanos(charge.cost or 0), int(is_unpriced), int(is_estimated)))


def _spending(payer: Payer, now: float, spent: int) -> list[Increment]:
    """Spend is kept for every subject, so that a new budget starts from what has been spent."""
    amount = {"spent": spent}
    return [(key, amount, SPEND_TTL) for key in _spend_keys(payer, int(now // DAY))] if spent else []


@lru_cache(maxsize=1024)
def _row_of(account: Account, day: int) -> tuple[str, str]:
    return page_key(account.payer, day), row_name(*account)


@lru_cache(maxsize=1024)
def _spend_keys(payer: Payer, day: int) -> list[str]:
    return [_spend_key(name, period, day * DAY) for name in payer.subject_names() for period in ("day", "month")]


def _spend_reads(subject: Subject, now: float) -> list[Operation]:
    return [Counters(_spend_key(subject.name, period, now)) for period, _ in subject.budgets]


def _spend_key(subject: str, period: Period, now: float) -> str:
    return f"spend:{subject}:{period_name(period, now)}"


def _reserved_key(subject: str) -> str:
    return f"reserved:{subject}"


def _reservation(amount_usd: float, task_id: str) -> str:
    return f"{nanos(amount_usd)} {task_id}"
