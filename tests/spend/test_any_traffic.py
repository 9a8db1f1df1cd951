"""Whatever the traffic, budgets hold and the ledger agrees with what Vertex served.

Two replicas share a store, and one is killed and replaced. For other traffic, set TRAFFIC_SEED. Money is counted in
millionths of a dollar, so that every sum is exact.
"""

import asyncio
import os
import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from random import Random

import aiohttp

from gateway.billing.periods import DAY
from gateway.emulator import state
from tests.spend import traffic
from tests.spend.support import key, keys, usage
from tests.spend.traffic import Request, Traffic
from tests.support.servers import CLAUDE, GEMINI, wait_until
from tests.support.tasks import VIDEO

SEED = int(os.environ.get("TRAFFIC_SEED", "1"))
FACTOR = 3  # How far estimates may be from Vertex's bill, either way.
CLIENTS = 20  # For each key, in each of three waves.

# A call costs about 30,000. Only the reckless keys leave early, lose calls and use the replica that is being killed.
PLENTY = 10**12
CAREFUL = {"poor": 150_000, "modest": 800_000, "rich": PLENTY}
RECKLESS = {"rash": 150_000, "hasty": 600_000, "lavish": PLENTY}
BUDGETS = CAREFUL | RECKLESS
PRICES = {  # Of an input token and an output token. They differ, so that a call booked to the wrong model shows.
    GEMINI: (10, 20),
    CLAUDE: (11, 23),
    VIDEO: (2, 1),
    traffic.OPEN: (9, 17),
    traffic.CONTINUING: (8, 19),
    traffic.WITH_CANDIDATES: (12, 16),
    traffic.FAILING: (7, 13),
    **dict.fromkeys(traffic.EMBEDDERS, (6, 0)),
}


def test_budgets_hold_and_the_ledger_agrees_with_vertex(spawn, store_url, vertex, monkeypatch):
    wait_until(lambda: time.time() % DAY < DAY - 120, 130)  # Budgets start again at midnight.
    monkeypatch.setattr(state, "MAX_REQUESTS", 100_000)
    vertex.script({"model": traffic.FAILING, "failure": "malformed_call", "times": None})
    run = Run(vertex, lambda: spawn(store=store_url, **settings()))
    asyncio.run(run.play())
    accounts = run.accounts()

    for account in accounts:
        check_the_budget(account)
    for account in accounts:
        check_the_answers(account, run.left_when_refused)
        check_the_totals(account)
        for model in PRICES:
            check_the_row(account, model)


def check_the_budget(account):
    dearest = max(call.cost for call in account.calls)
    ceiling = account.budget + dearest * (1 if account.name in CAREFUL else FACTOR)  # The last may be an estimate.
    assert account.spent <= ceiling, f"{account.name} was charged too far past its budget"
    served = sum(call.cost / (1 if call.is_exact else FACTOR) for call in account.calls if call.finished)
    assert served <= ceiling, f"{account.name} was served too far past its budget"
    if account.budget != PLENTY:
        assert account.spent >= account.budget, f"{account.name} never reached its budget"


def check_the_answers(account, left_when_refused):
    for request in account.requests:
        if request.is_refused:
            # A video's estimate has a token for each byte of its prompt.
            needed = price(VIDEO, len(str(request.body)), request.video_tokens) if request.video_tokens else 0
            assert left_when_refused[request.marker] <= needed, f"Refused with money left: {request}"
        elif not request.is_disturbed:
            assert request.status == 200, str(request)


def check_the_totals(account):
    assert account.rows.keys() <= PRICES.keys()
    assert account.spent == sum(micro(row["cost"]) for row in account.rows.values()), account.name


def check_the_row(account, model):
    """Take away the calls whose count the gateway must have had. What is left are its estimates."""
    row = account.rows.get(model) or defaultdict(int)
    where = f"{account.name}, {model}: {dict(row)}"
    calls = [call for call in account.calls if call.model == model]
    read = row["input_tokens"] - sum(call.input for call in calls if call.is_exact)
    written = row["output_tokens"] - sum(call.output for call in calls if call.is_exact)
    assert micro(row["cost"]) == price(model, row["input_tokens"], row["output_tokens"]), where

    disturbed = [call for call in calls if not call.is_exact]
    least = sum(call.cost for call in disturbed if not call.may_be_free)
    most = sum(call.cost for call in disturbed) + account.cost_of_unsent_calls(model)
    if account.name in CAREFUL or not most:
        assert (read, written, row["estimated_requests"]) == (0, 0, 0), where
        assert all(call.finished for call in calls), where
    assert least / FACTOR <= price(model, read, written) <= most * FACTOR, where
    assert written >= sum(call.output for call in disturbed if call.broke_halfway) / FACTOR, where
    assert row["estimated_requests"] >= len({call.request.marker for call in calls if call.is_uncounted}), where


def settings():
    flat = {
        model: {"input": read, "cache_read": read, "cache_write": read, "output": written, "output_video": written}
        for model, (read, written) in PRICES.items()
    }
    return {
        "keys": keys(**{name: {"daily_budget_usd": budget / 1e6} for name, budget in BUDGETS.items()}),
        "prices": flat,
        "models": traffic.ALIASES,
        "retries": {"budget": 5, "cool_down_seconds": 0.001},  # Or the failing model would soon be left out.
        "tasks": {"poll_seconds": 0.1, "lease_seconds": 2},
        "limits": {"lease_seconds": 2},
    }


def price(model, read, written):
    return read * PRICES[model][0] + written * PRICES[model][1]


def micro(dollars):
    return round(dollars * 1e6)


class Run:
    """Three waves of clients. A replica is killed during the second, and its replacement serves the third."""

    def __init__(self, vertex, start_replica):
        self.vertex, self.start_replica = vertex, start_replica
        self.dice = Random(SEED)
        self.traffic = Traffic(self.dice)
        self.survivor, self.doomed = start_replica(), start_replica()
        self.requests = {}
        self.left_when_refused = {}

    async def play(self):
        survivor, doomed = self.survivor, self.doomed
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, force_close=True)) as self.http:
            await asyncio.gather(*self.wave(careful=[survivor, doomed], reckless=[survivor, doomed]))
            usage(doomed)  # Writes the careful keys' usage, if any is waiting.

            clients = self.wave(careful=[survivor], reckless=[survivor, doomed], dying=doomed)
            for ending in islice(asyncio.as_completed(clients), len(clients) // 4):
                await ending
            await self.kill_in_mid_stream(doomed)
            self.replacement, *_ = await asyncio.gather(asyncio.to_thread(self.start_replica), *clients)

            replicas = [survivor, self.replacement]
            await asyncio.gather(*self.wave(careful=replicas, reckless=replicas))

    def wave(self, *, careful, reckless, dying=None):
        requests = [self.traffic.request(name, careful=name in CAREFUL) for name in [*BUDGETS] * CLIENTS]
        self.announce(*requests)
        clients = []
        for request in requests:
            replica = self.dice.choice(careful if request.caller in CAREFUL else reckless)
            request.was_on_killed_replica = replica is dying
            clients.append(asyncio.create_task(self.client(replica, request)))
        return clients

    def announce(self, *requests):
        self.requests |= {request.marker: request for request in requests}
        self.vertex.script(*(request.rule for request in requests))

    async def client(self, replica, request):
        await asyncio.sleep(request.delay)
        await traffic.send(self.http, replica, request)
        if replica is self.doomed and request.status is None:  # Its calls can outlive the client, and the wave.
            request.was_on_killed_replica = True
        if request.is_refused:  # Ask now: by the end of the run, the money will be gone in any case.
            async with self.http.get(f"{self.survivor.url}/v1/usage", headers=key(request.caller)) as response:
                (budget,) = (await response.json())["budgets"]
            self.left_when_refused[request.marker] = micro(budget["limit"] - budget["spent"])

    async def kill_in_mid_stream(self, replica):
        """Whatever else it is doing, it dies with a call open."""
        request = self.traffic.stalled_stream("lavish")
        request.was_on_killed_replica = True
        self.announce(request)
        async with traffic.post(self.http, replica, request) as response:
            await response.content.readany()
            replica.process.kill()

    def is_settled(self):
        """No task is running, no call is open and nothing is held."""
        tasks = [self.survivor.http.get("/v1/tasks?limit=100", headers=key(name)).json()["data"] for name in BUDGETS]
        return not (
            any(task["status"] in ("queued", "in_progress") for listed in tasks for task in listed)
            or self.vertex.stats()["open_streams"]
            or any(budget["reserved"] for budget in usage(self.replacement)["budgets"])
        )

    def accounts(self):
        wait_until(self.is_settled, 60)
        report, calls = usage(self.survivor), []
        for entry in self.vertex.requests():
            if "usage" in entry:
                request = self.requests[traffic.MARKER.search(str(entry["body"]))[0]]
                calls.append(Call(request, entry["model"], entry["status"], entry["finished"], **entry["usage"]))
        spent = {budget["caller"]: micro(budget["spent"]) for budget in report["budgets"]}
        return [
            Account(
                name,
                budget,
                spent[name],
                rows={row["model"]: row for row in report["data"] if row["caller"] == name},
                requests=[request for request in self.requests.values() if request.caller == name],
                calls=[call for call in calls if call.request.caller == name],
            )
            for name, budget in BUDGETS.items()
        ]


@dataclass
class Call:
    """One that Vertex worked on, with the tokens of its whole reply."""

    request: Request
    model: str
    status: int
    finished: bool
    input: int
    output: int

    @property
    def cost(self):
        return price(self.model, self.input, self.output)

    @property
    def is_exact(self):
        """That Vertex finished is not enough: the gateway may have stopped reading, or died."""
        return self.finished and not self.request.may_abandon_calls

    @property
    def may_be_free(self):
        """A dropped call reports nothing. But a task runs on without its connection."""
        return self.status == 0 and not self.request.is_task

    @property
    def is_uncounted(self):
        """Vertex never sent its count. A flowing stream may have been closed between its count and its end."""
        return not (self.finished or self.may_be_free or self.request.mishap == "client leaves a flowing stream")

    @property
    def broke_halfway(self):
        """So the gateway saw enough to estimate its output."""
        request = self.request
        is_alone = request.calls == 1 and self.model == request.model and not request.was_on_killed_replica
        return is_alone and not self.finished and traffic.HALFWAY in request.rule.values()


@dataclass
class Account:
    """One key, as the gateway, its clients and Vertex saw it."""

    name: str
    budget: int
    spent: int
    rows: dict[str, dict]
    requests: list[Request]
    calls: list[Call]

    def cost_of_unsent_calls(self, model):
        """A call that is interrupted on its way can be booked though Vertex never saw it."""
        cost = 0
        for request in self.requests:
            if request.may_abandon_calls and not request.is_refused and model in (request.model, request.first_model):
                seen = sum(call.request is request and call.model == model for call in self.calls)
                if seen < request.calls:
                    cost += price(model, 2000, request.video_tokens or 900)  # A large call.
        return cost
