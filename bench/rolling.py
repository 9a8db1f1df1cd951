"""Two replicas on one Redis are replaced in turn, under tool loops, tasks, and keys with limits and a budget."""

import asyncio
import itertools
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace

from bench.calls import PATHS
from bench.lab import LIMITED_KEY, Server, caller
from bench.traffic import MODELS, WHOLE, Client, Outcomes, outcome
from bench.trial import Trial, eventually, show

PER_MINUTE, CONCURRENCY = 40, 3
SPENDERS = 2
NARROW_KEY, BUDGETED_KEY = f"{LIMITED_KEY}-narrow", f"{LIMITED_KEY}-budgeted"
REFUSED = "status 429"
SETTINGS = {
    "limits": {"drain_delay_seconds": 1},
    "prices": {MODELS[0]: {"input": 1_000_000, "output": 0}},  # A dollar for a prompt of one token.
}
KEYS = {
    "rated": caller(LIMITED_KEY, requests_per_minute=PER_MINUTE),
    "narrow": caller(NARROW_KEY, concurrency=CONCURRENCY),
}


class Users:
    """None of them retries, so whatever a restart loses shows."""

    def __init__(self, trial: Trial, client: Client) -> None:
        self._trial, self._client = trial, client
        self._numbers = itertools.count()
        self.is_over = False
        self.loops, self.creates, self.rated, self.narrow = Outcomes(), Outcomes(), Outcomes(), Outcomes()
        self.budgeted = Outcomes()
        self.costs: list[float] = []
        """What each reply to the key with a budget said that it cost."""
        self.tasks: list[str] = []
        self.admissions: list[tuple[float, float]] = []
        """When each admitted request was sent and answered."""
        self.most_streams = 0

    async def run(self) -> None:
        narrow = replace(self._client, key=NARROW_KEY)
        await asyncio.gather(
            *(self._repeat(lambda chance: self._client.tool_loop(chance, 5, 0.3), self.loops) for _ in range(10)),
            *(self._repeat(lambda chance: narrow.converse(chance, stream=True), self.narrow) for _ in range(6)),
            *(self._repeat(self._ask_rated, self.rated) for _ in range(4)),
            *(self._repeat(self._spend, self.budgeted) for _ in range(SPENDERS)),
            self._repeat(self._create_task, self.creates),
            self._repeat(self._count_streams, Outcomes()),
        )

    async def _repeat(self, ask: Callable[[random.Random], Awaitable[str]], outcomes: Outcomes) -> None:
        while not self.is_over:
            result = await outcome(ask(random.Random(next(self._numbers))))
            outcomes[result] += 1
            await asyncio.sleep(0.2)

    async def _ask_rated(self, chance: random.Random) -> str:
        sent = time.monotonic()
        result = await replace(self._client, key=LIMITED_KEY).converse(chance, stream=False)
        if result == WHOLE:
            self.admissions.append((sent, time.monotonic()))
        return result

    async def _spend(self, _: random.Random) -> str:
        body = {"model": MODELS[0], "messages": [{"role": "user", "content": "Hi"}]}
        async with replace(self._client, key=BUDGETED_KEY).send(PATHS["chat"], body) as reply:
            await reply.read()
        if reply.status != 200:
            return f"status {reply.status}"
        self.costs.append(float(reply.headers["x-gateway-cost"]))
        return WHOLE

    async def _create_task(self, chance: random.Random) -> str:
        body = {"model": "gemini-omni-1.2-flash", "input": f"[seconds=3] Clip {chance.random()}", "background": True}
        self.tasks.append((await self._client.json("/v1beta/interactions", body))["id"])
        return WHOLE

    async def _count_streams(self, _: random.Random) -> str:
        """Only the key with a concurrency limit streams."""
        self.most_streams = max(self.most_streams, await self._trial.stat("open_streams"))
        return WHOLE


async def rolling(trial: Trial) -> None:
    await trial.script({"stall_after": 3, "stall": 0.5, "path": "stream"})
    # A spender asks almost five times a second, so this runs out between the two restarts.
    budget = round(8 * SPENDERS * trial.options.seconds)
    keys = {**KEYS, "budgeted": caller(BUDGETED_KEY, monthly_budget_usd=budget)}
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(trial.lab.redis())

        async def start() -> Server:
            return (await stack.enter_async_context(trial.gateway(store=store, keys=keys, **SETTINGS)))[0]

        serving = [await start(), await start()]
        client = Client(trial.emulator.session, lambda: random.choice(serving).url)
        users, exits = Users(trial, client), []
        running = asyncio.create_task(users.run())
        for old in list(serving):
            await asyncio.sleep(trial.options.seconds)
            old.process.terminate()
            await asyncio.sleep(0.3)  # A load balancer hears of it late.
            serving.remove(old)
            exits.append(await old.exited())
            serving.append(await start())
        await asyncio.sleep(trial.options.seconds)
        users.is_over = True
        await running
        trial.require(exits == [0, 0], f"the old replicas exit cleanly: {exits}")
        await _judge_tasks(trial, client, users)
        await _judge_loops(trial, users)
        _judge_limits(trial, users)
        await _judge_budget(trial, client, users)


async def _judge_tasks(trial: Trial, client: Client, users: Users) -> None:
    statuses = Outcomes()

    async def have_ended() -> bool:
        statuses.clear()
        statuses.update([await outcome(status(task)) for task in users.tasks])
        return not statuses.keys() & {"queued", "in_progress"}

    async def status(task: str) -> str:
        return str((await client.json(f"/v1/tasks/{task}"))["status"])

    await eventually(have_ended, 45)
    show("creates", users.creates)
    show("tasks", statuses)
    trial.require(set(users.creates) == {WHOLE} and set(statuses) == {"completed"}, "every task completed")
    created = await trial.stat("interactions_created")
    trial.require(created == len(users.tasks), f"each was created once: {created} upstream")


async def _judge_loops(trial: Trial, users: Users) -> None:
    show("tool loops", users.loops)
    verified, sentinels = await trial.stat("signatures_verified"), await trial.stat("sentinels")
    met = set(users.loops) == {WHOLE} and verified > 0 and sentinels == 0
    trial.require(met, f"every loop kept its thinking: {verified:,} signatures verified, {sentinels} sentinels")


def _judge_limits(trial: Trial, users: Users) -> None:
    show("the key with a rate", users.rated)
    show("the key with a concurrency", users.narrow)
    # The gateway's window moves in whole seconds.
    windows = [
        sum(start <= sent and answered < start + 59 for sent, answered in users.admissions)
        for start, _ in users.admissions
    ]
    most = max(windows, default=0)
    trial.require(
        set(users.rated) == set(users.narrow) == {WHOLE, REFUSED}, "both keys hit their limits, and lost nothing"
    )
    trial.require(most <= PER_MINUTE, f"at most {PER_MINUTE} requests in a minute: {most}")
    trial.require(users.most_streams <= CONCURRENCY, f"at most {CONCURRENCY} streams at once: {users.most_streams}")


async def _judge_budget(trial: Trial, client: Client, users: Users) -> None:
    show("the key with a budget", users.budgeted)
    (budget,) = (await client.json("/v1/usage?caller=budgeted"))["budgets"]
    limit, spent, told = budget["limit"], budget["spent"], sum(users.costs)
    trial.require(set(users.budgeted) == {WHOLE, REFUSED}, "it ran out, and lost nothing")
    trial.require(spent == told, f"each reply was counted once: ${spent:g} in the ledger, ${told:g} in the replies")
    # Cost counts when a request ends, so each spender may have one in flight as the budget runs out.
    met = limit <= told < limit + SPENDERS * max(users.costs, default=0)
    trial.require(met, f"only requests in flight pass the budget of ${limit:g}: ${told:g}")
