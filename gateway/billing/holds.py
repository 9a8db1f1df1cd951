"""What this process holds of each budget, as the other processes see it; and what becomes of that if it dies."""

import asyncio
import logging
import math
import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import orjson

from gateway.billing.ledger import SPEND_TTL, Account, Ledger, held_key
from gateway.billing.pages import Counts
from gateway.billing.subjects import Payer, Subject, nanos
from gateway.context import Charge
from gateway.store import Conflict, Delete, Get, Index, Operation, Put, Range, Store, StoreError, Unindex

log = logging.getLogger(__name__)

RENEWALS_PER_LEASE = 4
LEASES = "holders"
"""The index of the processes that have made holds, by when each is taken for dead."""

Estimate = tuple[int, int, int, int]
"""Calls, input tokens, output tokens and cost."""
_NOTHING: Estimate = (0, 0, 0, 0)


@dataclass(eq=False, slots=True)
class Hold:
    """One call's claim on the budgets of its subjects. Amounts are in billionths of a dollar."""

    subjects: tuple[Subject, ...]
    amount: int
    """The most that the call can cost."""
    needs: int
    """What must be free for it to go ahead: its cost if that is known, else anything at all. Zero only asks."""
    account: Account | None = None
    estimate: Callable[[], Charge] | None = None
    """What to book to the account if this process died now."""
    is_background: bool = False
    is_granted: bool = False
    refused_by: Subject | None = None
    estimated: Estimate = field(default=_NOTHING, init=False)


class Holds:
    """The store has one total for each process and subject, so any number of holds cost one write.

    That write also books the calls that have ended, and replaces this process's statement: the subjects under which
    it is listed, and an estimate of its open calls. When a lease has lapsed, another process acts on the statement.
    """

    def __init__(self, store: Store, ledger: Ledger, lease_seconds: float) -> None:
        self.process = os.urandom(8).hex()
        self._store, self._ledger, self._lease_seconds = store, ledger, lease_seconds
        self._holds: set[Hold] = set()
        self._totals: Counter[str] = Counter()
        self._estimates: dict[Account, Estimate] = {}
        self._waiting_since: dict[str, float] = {}
        self._stated_waits: dict[str, float] = {}
        self._changed: set[str] = set()
        self._lease_end = 0.0

    def __contains__(self, hold: Hold) -> bool:
        return hold in self._holds

    def add(self, hold: Hold) -> None:
        self._holds.add(hold)
        self._count(hold, hold.amount)
        self._estimate(hold)

    def discard(self, hold: Hold) -> None:
        if hold in self._holds:
            self._holds.remove(hold)
            self._count(hold, -hold.amount)
            self._replace_estimate(hold, _NOTHING)

    def show_waits(self, since: dict[str, float]) -> None:
        """Tell the others when the longest wait for each subject's money began."""
        if since != self._waiting_since:
            self._changed.update(since, self._waiting_since)
            self._waiting_since = since
            self._ledger.at_once.conclude_with(self._statement)

    async def watch(self) -> None:
        """Renews this process's lease and ends those that have lapsed, until it is cancelled."""
        suspects: set[str] = set()
        while True:
            await asyncio.sleep(self._lease_seconds / RENEWALS_PER_LEASE)
            if self._holds or self._waiting_since:
                self._renew()
            try:
                suspects = await self._end_lapsed(suspects)
            except StoreError:
                suspects = set()

    async def close(self) -> None:
        if self._lease_end:
            with suppress(StoreError):
                await self._take_back(await self._store.get(_ended_key(self.process)))

    def _renew(self) -> None:
        for hold in self._holds:
            self._estimate(hold)
        self._changed.update(self._totals, self._waiting_since)  # The store may have lost them.
        self._lease_end, self._stated_waits = -math.inf, dict.fromkeys(self._stated_waits, 0)
        self._ledger.at_once.conclude_with(self._statement)

    def _count(self, hold: Hold, amount: int) -> None:
        for subject in hold.subjects:
            self._totals[subject.name] += amount
            self._changed.add(subject.name)
        self._ledger.at_once.conclude_with(self._statement)

    def _estimate(self, hold: Hold) -> None:
        if hold.estimate:
            charge = hold.estimate()
            self._replace_estimate(hold, (1, charge.usage.input, charge.usage.output, nanos(charge.least_cost)))

    def _replace_estimate(self, hold: Hold, new: Estimate) -> None:
        if hold.account:
            old, hold.estimated, sums = hold.estimated, new, self._estimates.pop(hold.account, _NOTHING)
            calls, sent, written, cost = [total - was + now for total, was, now in zip(sums, old, new, strict=True)]
            if calls:
                self._estimates[hold.account] = (calls, sent, written, cost)

    def _statement(self) -> list[Operation]:
        now, process, steps = self._ledger.clock(), self.process, list[Operation]()
        if now > self._lease_end - self._lease_seconds / 2:
            self._lease_end = now + self._lease_seconds
            steps.append(Index(LEASES, process, self._lease_end, SPEND_TTL))
        for name in self._changed:
            if total := self._totals[name]:
                steps.append(Index(held_key(name), process, total, SPEND_TTL))
            else:
                del self._totals[name]
                steps.append(Unindex(held_key(name), process))
            if (since := self._waiting_since.get(name)) != self._stated_waits.get(name):
                key = waiting_key(name)
                steps.append(Index(key, process, since, SPEND_TTL) if since else Unindex(key, process))
        self._changed, self._stated_waits = set(), self._waiting_since
        calls = [(*payer, model, *estimate) for (payer, model), estimate in self._estimates.items()]
        statement = {"at": now, "subjects": [*self._totals, *self._waiting_since], "calls": calls}
        return [*steps, Put(_statement_key(process), orjson.dumps(statement), SPEND_TTL)]

    async def _end_lapsed(self, suspects: set[str]) -> set[str]:
        """A lease must be seen lapsed twice, so that after an outage of the store each process has time to renew."""
        lapsed, own = await self._store.batch(Range(LEASES, high=self._ledger.clock()), Get(_ended_key(self.process)))
        await self._take_back(own)
        processes = {process for process, _ in lapsed}
        for process in processes & suspects:
            await self._end(process)
        return processes

    async def _take_back(self, statement: bytes | None) -> None:
        """Another has acted on this process's statement. It was only cut off, and books its calls itself."""
        if statement:
            await self._apply(_ended_key(self.process), statement, *_bookings(statement, -1))

    async def _end(self, process: str) -> None:
        key = _statement_key(process)
        raw, lapsed = await self._store.batch(Get(key), Range(LEASES, high=self._ledger.clock()))
        if process not in dict(lapsed):
            return
        steps: list[Operation] = [Unindex(LEASES, process)]
        for name in orjson.loads(raw)["subjects"] if raw else ():
            steps += (Unindex(held_key(name), process), Unindex(waiting_key(name), process))
        if raw and (bookings := _bookings(raw, 1)):
            steps += (*bookings, Put(_ended_key(process), raw, SPEND_TTL))
            log.warning("A process has stopped with calls open. They are booked as estimates, and their holds freed.")
        await self._apply(key, raw, *steps)

    async def _apply(self, key: str, statement: bytes | None, *steps: Operation) -> None:
        """Once, whoever else tries."""
        with suppress(Conflict):
            await self._store.batch(Delete(key), *steps, expect={key: statement})


def waiting_key(subject: str) -> str:
    """Of the index of the processes in which a call waits for the subject's money, by since when."""
    return f"waiting:{subject}"


def _bookings(raw: bytes, sign: int) -> list[Operation]:
    statement, steps = orjson.loads(raw), list[Operation]()
    for caller, team, user, model, *estimate in statement["calls"]:
        calls, sent, written, cost = [sign * count for count in estimate]
        counts = Counts(calls, sent, written, cost=cost, estimated_requests=calls)
        steps += Account(Payer(caller, team, user), model).operations(statement["at"], counts, cost)
    return steps


def _statement_key(process: str) -> str:
    return f"holder:{process}"


def _ended_key(process: str) -> str:
    return f"holder:{process}:ended"
