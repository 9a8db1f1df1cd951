"""Mixed requests with disconnects and faults, watching memory, sockets and asyncio tasks."""

import asyncio
import random
import time
from dataclasses import dataclass, replace
from functools import partial

from bench.lab import Server
from bench.traffic import DEGRADED, HUNG, LEAVING, TRUNCATED, WHOLE, Client, Outcomes, many, session
from bench.trial import CUTS, Trial, eventually, show, sometimes

ROUNDS, WARM_UP_ROUNDS = 20, 5
AT_ONCE = 32
MOST_GROWTH = 0.05
FAULTS = sometimes(0.005, {"status": 429}, {"status": 500}, {"drop": True}, {"stall": 0.1}, *CUTS)
SETTINGS = {
    "continuity": {"cache_mb": 0.25},  # So that the cache is full when the warm-up ends.
    "retries": {"backoff_seconds": 0.01},
}


@dataclass
class Reading:
    memory_mb: float
    incoming: int
    outgoing: int
    tasks: float
    in_flight: float


async def soak(trial: Trial) -> None:
    each_round = max((trial.options.requests or 200_000) // ROUNDS, 1)
    # A stream that never ends by itself stays open upstream unless the gateway notices that its client has left.
    await trial.script({"contains": LEAVING, "stall_after": 4}, *FAULTS)
    async with trial.gateway(**SETTINGS) as (server, client):
        await asyncio.sleep(2)  # Some of its own tasks start only after the first second.
        before, readings, outcomes = await _read(server, client), [], Outcomes()
        started = time.monotonic()
        async with session() as http:
            ask = partial(_ask, replace(client, session=http))
            for number in range(ROUNDS):
                outcomes += await many(ask, each_round, AT_ONCE, seed=number * each_round)
                readings.append(now := await _read(server, client))
                print(
                    f"  {outcomes.total():>9,} sent  {time.monotonic() - started:4.0f} s  {now.memory_mb:6.1f} MB  "
                    f"{now.incoming + now.outgoing:3} sockets  {now.tasks:3.0f} asyncio tasks"
                )

        async def has_settled() -> bool:
            now = await _read(server, client)
            is_idle = not now.in_flight and not await trial.stat("open_streams")
            return is_idle and now.tasks <= before.tasks and now.incoming <= before.incoming

        await eventually(has_settled, 10)
        after, open_streams = await _read(server, client), await trial.stat("open_streams")

    show("outcomes", outcomes)
    wrong = sum(outcomes[name] for name in (TRUNCATED, DEGRADED, HUNG))
    trial.require(
        not wrong and outcomes[WHOLE] > outcomes.total() / 2, "most are whole; none truncated, degraded or hung"
    )
    warm, last = readings[WARM_UP_ROUNDS - 1].memory_mb, max(each.memory_mb for each in readings[-3:])
    trial.require(last <= warm * (1 + MOST_GROWTH), f"memory within 5% after warm-up: {warm:.1f} to {last:.1f} MB")
    trial.require(after.tasks <= before.tasks, f"no asyncio task left: {before.tasks:.0f} to {after.tasks:.0f}")
    trial.require(
        not after.in_flight and not open_streams,
        f"nothing left running: {after.in_flight:.0f} requests, {open_streams} upstream streams",
    )
    trial.require(after.incoming <= before.incoming, f"no client's socket left: {before.incoming} to {after.incoming}")
    # The pool keeps idle connections for a minute, and a user who has just left may briefly have needed two.
    most = AT_ONCE + AT_ONCE // 4
    trial.require(after.outgoing <= most, f"no more upstream sockets than the pool needs, {most}: {after.outgoing}")


async def _ask(client: Client, chance: random.Random) -> str:
    kind = chance.random()
    if kind < 0.05:
        return await client.abandon(chance)
    if kind < 0.1:
        return await client.tool_loop(chance, turns=1)
    return await client.mixed(chance)


async def _read(server: Server, client: Client) -> Reading:
    async with client.send("/metrics") as reply:
        values = dict(line.rsplit(" ", 1) for line in (await reply.text()).splitlines())
    tasks, in_flight = float(values["gateway_asyncio_tasks"]), float(values["gateway_requests_in_flight"])
    return Reading(server.memory_mb(), *server.sockets(), tasks, in_flight)
