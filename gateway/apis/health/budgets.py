"""Each budget as metrics. They are read from the store when scraped, so every replica gives the same figures."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from gateway.auth.keys import Keyring
from gateway.billing.ledger import Ledger
from gateway.billing.subjects import NANO, Balance, Subject, subjects_of
from gateway.store import StoreError

_GAUGES = {
    "limit": ("gateway_budget_usd", "A caller's budget, in US dollars."),
    "spent": ("gateway_budget_spent_usd", "What it has spent in this period."),
    "held": ("gateway_budget_held_usd", "What is held for its running calls and tasks."),
}


async def budget_metrics(ledger: Ledger, keyring: Keyring) -> bytes:
    """None while the store is down, which must not hide the other metrics."""
    try:
        balances = await ledger.balances([subject for caller in keyring.callers for subject in subjects_of(caller)])
    except StoreError:
        return b""
    return generate_latest(_Collector(balances))


@dataclass
class _Collector:
    balances: dict[Subject, list[Balance]]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for field, (name, meaning) in _GAUGES.items():
            gauge = GaugeMetricFamily(name, meaning, labels=("caller", "period"))
            for subject, balances in self.balances.items():
                for balance in balances:
                    gauge.add_metric((subject.name, balance.period), getattr(balance, field) / NANO)
            yield gauge
