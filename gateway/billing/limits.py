"""Admits a limited caller, or says when to come back."""

import asyncio
import logging
import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from adapters.core import ApiError
from gateway.auth.keys import Caller
from gateway.billing import windows
from gateway.billing.ledger import NANO, Balance, Ledger
from gateway.billing.periods import period_end, timestamp
from gateway.billing.windows import Split
from gateway.context import RequestContext
from gateway.settings.keys import Unit
from gateway.store import Add, Count, Counters, Index, Operation, Store, StoreError, Trim, Unindex

log = logging.getLogger(__name__)

LEASE_SECONDS = 30.0
RENEWALS_PER_LEASE = 6
WARY_SECONDS = 1.0
RELEASE_GRACE = 0.05
"""A client can be back before the process that served it has freed its slot."""
MAX_WAITING_RELEASES = 10_000
"""Each request that an outage of the store refuses adds one. A slot that is not released lapses with its lease."""
BUSY = "concurrency_limit_exceeded"


@dataclass(slots=True)
class LimitUsage:
    """A caller's use of its limits, leaving out the request that asks."""

    now: float
    split: Split | None = None
    used: dict[Unit, int] = field(default_factory=dict)
    running: int = 0
    balances: list[Balance] = field(default_factory=list)


class Limiter:
    """We increment, then roll back if over the limit.

    After a refusal we read first, so rollbacks cannot starve others.
    """

    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store = store
        self._ledger = ledger
        self._slots: dict[str, str] = {}
        """The index that each running request is in, by its id."""
        self._splits: dict[str, Split] = {}
        self._wary_until: dict[str, float] = {}
        self._store_is_down = False

    async def admit(self, context: RequestContext) -> None:
        while True:
            await self.screen(context)
            if await self._take(context):
                return

    async def screen(self, context: RequestContext) -> None:
        """As `look`, but only for a caller that has just been refused."""
        if self._ledger.clock() < self._wary_until.get(context.caller.name, 0):
            await self.look(context)

    def release(self, context: RequestContext) -> None:
        key = self._slots.pop(context.id, None)
        if key and self._ledger.at_once.unsent_marks < MAX_WAITING_RELEASES:
            self._ledger.at_once.mark(Unindex(key, context.id))

    async def renew_leases(self) -> None:
        """Runs until it is cancelled. Slots are leases, so that those of a dead process lapse."""
        while True:
            await asyncio.sleep(LEASE_SECONDS / RENEWALS_PER_LEASE)
            if self._slots:
                now = self._ledger.clock()
                leases = [_lease(key, holder, now) for holder, key in self._slots.items()]
                with suppress(StoreError):
                    await self._store.batch(*leases, *(Trim(key, high=now) for key in set(self._slots.values())))

    async def look(self, context: RequestContext) -> None:
        """Refuse a caller that is at a limit, and take nothing from one that is not."""
        for pause in (0, RELEASE_GRACE):
            await asyncio.sleep(pause)
            usage = await self._read(context, take=False)
            if (refusal := _refusal(context.caller, usage)) is None:
                return
            self._wary_until[context.caller.name] = usage.now + WARY_SECONDS
            if pause or refusal.code != BUSY:
                context.reply_headers |= _headers(context.caller, usage)
                raise refusal

    async def _take(self, context: RequestContext) -> bool:
        caller = context.caller
        usage = await self._read(context, take=True)
        if _refusal(caller, usage):
            self._wary_until[caller.name] = self._ledger.clock() + WARY_SECONDS
            if caller.settings.requests_per_minute:
                self._ledger.at_once.add(windows.total(caller.name, "requests", -1, usage.now))
            self.release(context)
            await self._ledger.at_once.flush()
            return False
        if caller.settings.requests_per_minute:
            self._ledger.soon.add(windows.split(caller.name, "requests", 1, usage.now))
            usage.used["requests"] += 1
        context.reply_headers |= _headers(caller, usage)
        return True

    async def _read(self, context: RequestContext, *, take: bool) -> LimitUsage:
        caller, usage = context.caller, LimitUsage(now := self._ledger.clock())
        name, settings = caller.name, caller.settings
        reads: list[Operation] = []
        writes: list[Operation] = []
        if rates := settings.rates:
            minutes = (int(now // 60) - 1, int(now // 60))
            keys = [windows.totals_key(name, minute) for minute in minutes]
            reads += map(Counters, keys)
            usage.used = {unit: sum([self._ledger.at_once.unsent(key, unit) for key in keys]) for unit in rates}
            if (split := self._splits.get(name)) and split.second == int(now):
                usage.split = split
            else:
                reads += [Counters(windows.split_key(name, minute)) for minute in minutes]
            if take and "requests" in rates:
                writes.append(Add(keys[-1], "requests", 1, windows.TTL))
        if settings.concurrency:
            reads.append(Count(key := f"running:{name}", low=now))
            if take:
                self._slots[context.id] = key  # Before the wait, in which the request may be cancelled.
                writes.append(_lease(key, context.id, now))
        if settings.budgets:
            operations, balances = self._ledger.read_balances(caller, now)
            reads += operations

        results = iter((await self._batch(*reads, *writes))[: len(reads)])
        if rates:
            before, current = next(results), next(results)
            if usage.split is None:
                usage.split = self._splits[name] = Split.read(next(results) | next(results), int(now))
            for unit in rates:
                usage.used[unit] += before.get(unit, 0) + current.get(unit, 0) - usage.split.gone[unit]
        if settings.concurrency:
            usage.running = next(results)
        if settings.budgets:
            usage.balances = balances(list(results))
        return usage

    async def _batch(self, *operations: Operation) -> list[Any]:
        try:
            results = await self._store.batch(*operations)
        except StoreError as error:
            if not self._store_is_down:
                log.error("Keys with limits are refused until the store is back. %s", error)
            self._store_is_down = True
            message = "This key has limits, which cannot be checked while the gateway's store is down."
            raise ApiError(503, message, "store_unavailable", retry_after=1) from None
        self._store_is_down = False
        return results


def _lease(key: str, holder: str, now: float) -> Index:
    return Index(key, holder, now + LEASE_SECONDS, 2 * LEASE_SECONDS)


def _refusal(caller: Caller, usage: LimitUsage) -> ApiError | None:
    for balance in usage.balances:
        if not balance.remaining:
            return _out_of_budget(caller, balance, usage.now)
    waits = [
        (usage.split.when_freed(unit, usage.used[unit] - limit + 1) - usage.now, unit, limit)
        for unit, limit in caller.settings.rates.items()
        if usage.split and usage.used[unit] >= limit
    ]
    if waits:
        wait, unit, limit = max(waits)
        message = f"Rate limit reached for {caller.name}: {limit} {unit} per minute. Try again in {math.ceil(wait)}s."
        return ApiError(429, message, "rate_limit_exceeded", retry_after=wait)
    if (most := caller.settings.concurrency) and usage.running >= most:
        message = f"Rate limit reached for {caller.name}: {most} at a time. Try again when a request has ended."
        return ApiError(429, message, BUSY, retry_after=1)
    return None


def _out_of_budget(caller: Caller, balance: Balance, now: float) -> ApiError:
    end = period_end(balance.period, now)
    held = f", with ${_dollars(balance.reserved)} reserved for running tasks" if balance.reserved else ""
    message = (
        f"{caller.name} has used its budget of ${_dollars(balance.limit)} a {balance.period}{held}. "
        f"It resets at {timestamp(end)}."
    )
    headers = {"x-should-retry": "false", "x-gateway-budget-reset": timestamp(end)}
    return ApiError(429, message, "insufficient_quota", headers=headers)


def _dollars(amount: int) -> str:
    return f"{amount / NANO:.9f}".rstrip("0").rstrip(".")


def _headers(caller: Caller, usage: LimitUsage) -> dict[str, str]:
    headers = {}
    for unit, limit in caller.settings.rates.items():
        used = usage.used[unit]
        is_empty_in = usage.split.when_freed(unit, used) - usage.split.second if used and usage.split else 0
        headers[f"x-ratelimit-limit-{unit}"] = str(limit)
        headers[f"x-ratelimit-remaining-{unit}"] = str(max(limit - used, 0))
        headers[f"x-ratelimit-reset-{unit}"] = f"{is_empty_in}s"
    return headers
