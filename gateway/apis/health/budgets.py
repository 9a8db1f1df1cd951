"""Each budget as metrics. They are read from the store when scraped, so every replica gives the same figures."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from gateway.auth.callers import Caller
from gateway.auth.keys import Keyring
from gateway.billing.ledger import Ledger
from gateway.billing.standings import caller_subjects, team_subjects
from gateway.billing.subjects import NANO, Balance, Subject
from gateway.store import StoreError

MAX_CALLERS = 500
NEARLY_SPENT = 0.8
"""Where the alert fires."""
_PREFIXES = {"caller": "gateway_budget", "team": "gateway_team_budget"}
_GAUGES = {
    "limit": ("usd", "A {}'s budget, in US dollars."),
    "spent": ("spent_usd", "What it has spent in this period."),
    "held": ("held_usd", "What is held for its running calls and tasks."),
}


async def budget_metrics(ledger: Ledger, keyring: Keyring) -> bytes:
    """None while the store is down, which must not hide the other metrics."""
    callers, teams = keyring.callers if keyring.has_budgets else [], team_subjects(keyring.teams)
    try:
        shown = await _worth_showing(ledger, callers)
        balances = {
            "caller": {subject.name: each async for subject, each in ledger.balances(shown)},
            "team": {teams[subject]: each async for subject, each in ledger.balances(teams)},
        }
    except StoreError:
        return b""
    return await asyncio.to_thread(generate_latest, _Collector(balances))


async def _worth_showing(ledger: Ledger, callers: list[Caller]) -> list[Subject]:
    """Of very many, those that have spent the largest share, and any other that the alert must see."""
    if sum([bool(caller.settings.budgets) for caller in callers]) <= MAX_CALLERS:
        return list(caller_subjects(callers))
    shares = {
        subject: max([each.spent / each.limit if each.limit else 0 for each in balances])
        async for subject, balances in ledger.balances(caller_subjects(callers), with_holds=False)
    }
    ranked = sorted(shares.items(), key=lambda item: -item[1])
    return [subject for place, (subject, share) in enumerate(ranked) if place < MAX_CALLERS or share >= NEARLY_SPENT]


@dataclass
class _Collector:
    balances: dict[str, dict[str, list[Balance]]]
    """By label, and by its value."""

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for label, by_name in self.balances.items():
            for field, (suffix, meaning) in _GAUGES.items():
                name = f"{_PREFIXES[label]}_{suffix}"
                gauge = GaugeMetricFamily(name, meaning.format(label), labels=(label, "period"))
                for owner, balances in by_name.items():
                    for balance in balances:
                        gauge.add_metric((owner, balance.period), getattr(balance, field) / NANO)
                yield gauge
