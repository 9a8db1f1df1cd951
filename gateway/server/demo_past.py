"""A made-up past for the demo, so that the console's reports have something to show.

Every name begins with `sample-`, or is at example.com. The prices are made up too.
"""

import asyncio
import random
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from adapters.core import Json
from gateway.apis.keys.demo_mark import MARK
from gateway.billing.ledger import Account
from gateway.billing.pages import Counts
from gateway.billing.periods import DAY
from gateway.billing.subjects import Payer, nanos
from gateway.history.archive import History
from gateway.settings.history import HistorySettings
from gateway.store import Operation, open_store

DAYS = 35
TEAMS = {
    "sample-support": {"monthly_budget_usd": 400},
    "sample-product": {"monthly_budget_usd": 600, "daily_budget_usd": 25},
    "sample-research": {"monthly_budget_usd": 900, "concurrency": 20},
}
FLASH, OLD_FLASH, OPUS, SONNET = "gemini-3.8-flash", "gemini-3.7-flash", "claude-opus-5-5", "claude-sonnet-5-5"


class Habit(NamedTuple):
    """What one payer asks of one model on a working day."""

    payer: Payer
    model: str
    requests: int
    input_tokens: int
    output_tokens: int
    cost: float
    """The tokens and the cost are of one request."""


class Try(NamedTuple):
    wait_ms: float
    duration_ms: float
    status: int = 200
    error: str | None = None
    model: str | None = None
    location: str = "global"


def _helpdesk(user: str) -> Payer:
    return Payer("sample-helpdesk", "sample-support", f"{user}@example.com")


ANN = Habit(_helpdesk("ann"), SONNET, 260, 4200, 380, 0.018)
BEN = Habit(_helpdesk("ben"), SONNET, 150, 3900, 410, 0.017)
CHLOE = Habit(_helpdesk("chloe"), FLASH, 420, 3100, 350, 0.0036)
SHOP = Habit(Payer("sample-shop", "sample-product"), FLASH, 5200, 1500, 220, 0.002)
NIGHTLY = Habit(Payer("sample-nightly", "sample-product"), OLD_FLASH, 900, 5200, 160, 0.0045)
AGENT = Habit(Payer("sample-agent", "sample-research"), OPUS, 170, 21000, 900, 0.1)
HABITS = ANN, BEN, CHLOE, SHOP, NIGHTLY, AGENT

_NO_ROOM, _OVERLOADED = (429, "resource_exhausted"), (529, "overloaded_error")
EVENTS: dict[int, tuple[Habit, list[Try]]] = {
    1: (SHOP, [Try(0.2, 90, *_NO_ROOM), Try(420, 85, *_NO_ROOM), Try(830, 940)]),
    3: (AGENT, [Try(0.3, 2100, *_OVERLOADED), Try(380, 1500, *_OVERLOADED), Try(1, 3200, model=FLASH)]),
    6: (BEN, [Try(0.2, 640, 503, "unavailable"), Try(0.4, 2300, location="us")]),
    9: (NIGHTLY, [Try(0.2, 160, 400, "context_length_exceeded")]),
    14: (SHOP, [Try(0.2, 300, 500, "internal"), Try(350, 280, 500, "internal"), Try(900, 310, 500, "internal")]),
}  # fmt: skip
"""The requests that did not go smoothly, by their place from the newest."""
RECORDS = 24


def new_store(folder: Path) -> str:
    """Makes a store in a temporary folder, and gives its URL. It takes no URL, so it cannot be given a real one."""
    url = f"sqlite:///{folder}/store.db"
    asyncio.run(_fill(url, time.time()))
    return url


async def _fill(url: str, now: float) -> None:
    store, chance = open_store(url), random.Random(0)
    try:
        await store.batch(MARK, *_usage(now, chance))
        history = History(store, HistorySettings(), lambda *_: None)
        for place in range(RECORDS):
            usual = chance.choice(HABITS), [Try(0.2, chance.uniform(500, 3500))]
            history.add(_record(*EVENTS.get(place, usual), now - 95 * (place + chance.random()), chance))
        await history.upkeep()
    finally:
        await store.close()


def _usage(now: float, chance: random.Random) -> Iterator[Operation]:
    for days_ago in range(DAYS):
        moment = now - days_ago * DAY
        is_weekend = datetime.fromtimestamp(moment, UTC).weekday() >= 5
        level = (0.4 if is_weekend else 1) * (1 - days_ago / 100) * (1 if days_ago else max(now % DAY / DAY, 0.1))
        for payer, model, usual, sent, received, cost in HABITS:
            requests = round(usual * level * chance.uniform(0.75, 1.25))
            counts = Counts(requests, requests * sent, requests * received, cost=nanos(requests * cost))
            yield from Account(payer, model).operations(moment, counts, counts.cost)


def _record(habit: Habit, tries: list[Try], ended: float, chance: random.Random) -> Json:
    attempts = [_given(each._asdict() | {"model": each.model or habit.model}) for each in tries]
    last, size = tries[-1], chance.uniform(0.6, 1.4)
    record = {
        "time": datetime.fromtimestamp(ended, UTC),
        "severity": "INFO" if last.status < 400 else "WARNING" if last.status < 500 else "ERROR",
        "request_id": f"req_{chance.randbytes(12).hex()}",
        "operation": "chat",
        **habit.payer._asdict(),
        "status": last.status,
        "error": last.error,
        "duration_ms": round(sum([each.wait_ms + each.duration_ms for each in tries]) + 1, 2),
        "model": habit.model,
        "served_model": attempts[-1]["model"],
        "location": last.location,
        "attempts": len(tries),
        "attempt_details": attempts,
    }
    if not last.error:
        tokens = {"input_tokens": round(habit.input_tokens * size), "output_tokens": round(habit.output_tokens * size)}
        record |= {"finish_reason": "stop", **tokens, "cost_usd": round(habit.cost * size, 6)}
    return _given(record)


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
