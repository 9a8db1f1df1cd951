"""Lets a call go ahead, makes it wait for its subjects' other calls, or refuses it."""

import asyncio
import math
import random
import sys
import time
from collections import Counter, deque
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field
from itertools import islice

from adapters.core import ApiError
from gateway.auth.file_keys import Keys
from gateway.auth.keys import Keyring
from gateway.billing.holds import Hold, Holds, waiting_key
from gateway.billing.ledger import Ledger, balance_reads
from gateway.billing.outage import Outage
from gateway.billing.periods import period_end, timestamp
from gateway.billing.subjects import Balance, Subject, as_dollars
from gateway.concurrency.lull import lull
from gateway.store import Range, StoreError

POLL_SECONDS = 0.1
"""Only the store tells of calls that end in other processes."""
UNBLOCKED = sys.maxsize
OVERTAKING_SECONDS = 1.0
"""A call may pass one in another process that came this much earlier. A strict order would cost a poll for each."""
ANYTHING = 1
"""What a call of unknown cost needs to be left."""
SPENT = "insufficient_quota"


class KeysChanged(Exception):
    """The budgets that a call waits for may be others now, so it must ask again."""


@dataclass(slots=True, eq=False)
class Waiter:
    hold: Hold
    since: float
    """By the clock that processes share."""
    deadline: float
    granted: asyncio.Future[None]


@dataclass(slots=True)
class Line:
    """Calls with the same subjects, in the order in which they came. Batches and free calls have their own."""

    waiters: deque[Waiter] = field(default_factory=deque)
    room_for: int = UNBLOCKED
    """For how many of them we write a hold at the next turn."""


@dataclass(slots=True)
class Reading:
    """What the store says of one subject. Its balances leave out this process's holds."""

    balances: list[Balance]
    others_wait_since: float


class Budgets:
    """A call goes ahead only while a budget has something left beside the holds of all other calls.

    A hold is the most that a call can cost, so only the last call to go ahead can pass the budget.

    The calls that come together share one turn at the store: we write their holds, read the totals, and take back
    those that did not fit. After that we read first, so that holds that are taken back cannot starve others.
    """

    def __init__(self, ledger: Ledger, holds: Holds, outage: Outage, keyring: Keyring, wait_seconds: float) -> None:
        self._keyring = keyring
        self._ledger, self._holds, self._outage, self._wait_seconds = ledger, holds, outage, wait_seconds
        self._lines: dict[tuple[tuple[Subject, ...], bool, bool], Line] = {}
        self._granted: Counter[str] = Counter()
        self._has_changed = asyncio.Event()
        self._worker: asyncio.Task[None] | None = None

    async def take(self, hold: Hold) -> None:
        """Wait until the call may go ahead. Raises a 429 or a 503 if it may not, or KeysChanged."""
        deadline = time.monotonic() + self._wait_seconds
        waiter = Waiter(hold, self._ledger.clock(), deadline, asyncio.get_running_loop().create_future())
        if (line := self._lines.get(key := (hold.subjects, hold.needs > 0, hold.is_background))) is None:
            line = self._lines[key] = Line()
        line.waiters.append(waiter)
        if line.room_for:
            self._has_changed.set()
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work(self._keyring.keys), name="budgets", context=Context())
        try:
            await waiter.granted
        except BaseException:
            with suppress(ValueError):
                line.waiters.remove(waiter)
            self.release(hold)
            raise

    def note(self, hold: Hold) -> None:
        """As `take`, for a hold on no subject."""
        self._holds.add(hold)

    def release(self, hold: Hold) -> None:
        """Book the call's cost with no `await` in between. It is harmless to call this twice."""
        self._holds.discard(hold)
        hold.estimate = None  # A cycle would keep the prompt until the garbage collector came.
        if hold.is_granted:
            hold.is_granted = False
            self._count(self._granted, hold, -hold.amount)
            self._has_changed.set()

    async def _work(self, keys: Keys) -> None:
        while self._lines:
            await lull()
            self._has_changed.clear()
            try:
                self._offer()
                readings = await self._read()
                if self._keyring.keys is not keys:
                    keys = self._keyring.keys
                    self._send_back()
                self._serve(readings)
            except Exception as error:
                self._fail(error)
            if self._lines and all(line.room_for == 0 for line in self._lines.values()):
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS * random.uniform(0.5, 1.5)):
                        await self._has_changed.wait()

    def _offer(self) -> None:
        for line in self._lines.values():
            for waiter in islice(line.waiters, line.room_for):
                if waiter.hold.needs and waiter.hold not in self._holds:
                    self._holds.add(waiter.hold)

    def _send_back(self) -> None:
        for line in self._lines.values():
            for waiter in line.waiters if line.waiters and line.waiters[0].hold.needs else ():
                _refuse(waiter, KeysChanged())

    async def _read(self) -> dict[Subject, Reading]:
        now, own = self._ledger.clock(), self._holds.process
        subjects = {subject for some, *_ in self._lines for subject in some}
        reads = [step for each in subjects for step in (*balance_reads(each, now), Range(waiting_key(each.name)))]
        results, readings = iter(await self._ledger.at_once.flush(*reads)), {}
        self._outage.end()
        for subject in subjects:
            balances = self._ledger.read_balances(subject, now, results, but=own)
            waits = [since for process, since in next(results) if process != own]
            readings[subject] = Reading(balances, min(waits, default=math.inf))
        return readings

    def _serve(self, readings: dict[Subject, Reading]) -> None:
        taken, waiting_since = self._granted.copy(), dict[str, float]()
        for key, line in sorted(self._lines.items(), key=lambda item: (item[0][2], _first_since(item[1]))):
            subjects, _, is_background = key
            is_read = all(subject in readings for subject in subjects)  # Or it has come since.
            if is_read and (short := self._serve_line(line, readings, taken)) and not is_background:
                waiting_since.setdefault(short.name, line.waiters[line.room_for].since)
            if not line.waiters:
                del self._lines[key]
        self._holds.show_waits(waiting_since)

    def _serve_line(self, line: Line, readings: dict[Subject, Reading], taken: Counter[str]) -> Subject | None:
        """Gives the subject for which the rest must wait."""
        now, waiters, fitting = self._ledger.clock(), line.waiters, 0
        while fitting < len(waiters):
            waiter = waiters[fitting]
            hold, short = waiter.hold, _short_of_room(waiter, readings, taken)
            refusal = _refusal(hold, readings, now)
            if short and not refusal and time.monotonic() > waiter.deadline:
                refusal, hold.refused_by = _still_held(short, self._wait_seconds), short
            if refusal or waiter.granted.done():
                del waiters[fitting]
                _refuse(waiter, refusal)
            elif short:
                for each in islice(waiters, fitting, line.room_for):
                    self._holds.discard(each.hold)
                line.room_for = fitting
                return short
            else:
                self._count(taken, hold, hold.amount)
                if hold.needs and hold not in self._holds:
                    fitting += 1  # The others have not seen its hold yet.
                else:
                    del waiters[fitting]
                    hold.is_granted = True
                    self._count(self._granted, hold, hold.amount)
                    waiter.granted.set_result(None)
        line.room_for = UNBLOCKED
        return None

    def _fail(self, error: Exception) -> None:
        lines, self._lines = self._lines, {}
        self._holds.show_waits({})
        for line in lines.values():
            while line.waiters:
                _refuse(line.waiters.popleft(), self._outage.refusal(error) if isinstance(error, StoreError) else error)

    @staticmethod
    def _count(totals: Counter[str], hold: Hold, amount: int) -> None:
        for subject in hold.subjects:
            totals[subject.name] += amount
            if not totals[subject.name]:
                del totals[subject.name]


def _first_since(line: Line) -> float:
    return line.waiters[0].since if line.waiters else 0


def _refuse(waiter: Waiter, error: Exception | None) -> None:
    if error and not waiter.granted.done():
        waiter.granted.set_exception(error)


def _short_of_room(waiter: Waiter, readings: dict[Subject, Reading], taken: Counter[str]) -> Subject | None:
    """The narrowest, so that a user who waits for their own money holds up nobody else."""
    hold = waiter.hold
    for subject in hold.subjects if hold.needs else ():
        reading = readings[subject]
        if waiter.since > reading.others_wait_since + OVERTAKING_SECONDS:
            return subject
        for balance in reading.balances:
            free, held = balance.remaining - taken[subject.name], balance.held + taken[subject.name]
            # A batch leaves as much free as is held, so that no other call waits for its slow ones.
            if free < hold.needs or (hold.is_background and held and free - hold.amount < held + hold.amount):
                return subject
    return None


def _refusal(hold: Hold, readings: dict[Subject, Reading], now: float) -> ApiError | None:
    """Only money that is spent is a reason. It notes in the hold whose that is."""
    for subject in hold.subjects:
        for balance in readings[subject].balances:
            if (left := balance.limit - balance.spent) < max(hold.needs, ANYTHING):
                budget = f"its budget of {as_dollars(balance.limit)} a {balance.period}"
                why = f"{subject.title} has used {budget}."
                if left > 0:
                    cost, rest = as_dollars(_rounded(hold.needs)), as_dollars(_rounded(left))
                    why = f"This would cost about {cost}, and {subject.title} has {rest} left of {budget}."
                hold.refused_by = subject
                end = timestamp(period_end(balance.period, now))
                headers = {"x-should-retry": "false", "x-gateway-budget-reset": end}
                return ApiError(429, f"{why} It resets at {end}.", SPENT, headers=headers)
    return None


def _rounded(amount: int) -> int:
    return round(amount, -5)


def _still_held(subject: Subject, seconds: float) -> ApiError:
    message = (
        f"What is left of the budget of {subject.title} has been held for its running requests and tasks "
        f"for {seconds:g} s. Try again when one has ended."
    )
    return ApiError(429, message, "budget_held", retry_after=1)
