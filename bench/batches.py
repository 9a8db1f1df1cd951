"""Batches through kills and a shortage, beside other callers, and their CPU. Exits with 1 if a criterion fails."""

import asyncio
import io
import math
import random
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from statistics import median, quantiles
from typing import NamedTuple

import aiohttp
import orjson

from bench import calls, report
from bench.lab import KEY, Failed, Server, caller
from bench.load import saturate
from bench.replies import Json, Shape
from bench.traffic import Client
from bench.trial import Trial, run_and_exit
from bench.upstream import canned

MODEL, CHAT = "gemini-3.8-flash", "/v1/chat/completions"
PERSON = "sk-person-0123456789abcdef0123456789abcdef"
REPLY_SECONDS = 0.3
MOST_MB, MOST_DELAY, LEAST_USED, MOST_CPU, MOST_GROWTH = 200, 0.5, 0.9, 1.5, 12


def prompt(number: int) -> Json:
    words = " ".join(f"word{number * each % 9973}" for each in range(random.Random(number).randrange(20, 200)))
    return {"model": MODEL, "messages": [{"role": "user", "content": f"[words=40] Sum this up: {words}"}]}


async def start(client: Client, bodies: Iterable[object]) -> Json:
    lines = (
        orjson.dumps({"custom_id": f"id-{number}", "url": CHAT, "body": body}) for number, body in enumerate(bodies)
    )
    form = aiohttp.FormData({"purpose": "batch"})
    form.add_field("file", io.BytesIO(b"\n".join(lines)), filename="requests.jsonl")
    async with client.session.post(f"{client.url()}/v1/files", data=form, headers={"x-api-key": KEY}) as reply:
        file = await reply.json()
    batch: Json = await client.json("/v1/batches", {"input_file_id": file["id"], "endpoint": CHAT})
    if batch["errors"]:
        raise Failed(str(batch["errors"]))
    return batch


async def until(client: Client, batch: Json, answered: float = math.inf) -> Json:
    """Until it has ended, or that many of its lines have been answered."""
    while batch["status"] in ("in_progress", "finalizing") and batch["request_counts"]["completed"] < answered:
        await asyncio.sleep(0.1)
        batch = await client.json(f"/v1/batches/{batch['id']}")
    return batch


async def result_ids(client: Client, batch: Json) -> Counter[str]:
    found = Counter[str]()
    for file_id in filter(None, (batch["output_file_id"], batch["error_file_id"])):
        async with client.send(f"/v1/files/{file_id}/content") as reply:
            found.update(orjson.loads(line)["custom_id"] for line in (await reply.read()).splitlines())
    return found


async def set_capacity(trial: Trial, rate: float | None) -> None:
    limits = [] if rate is None else [{"requests_per_second": rate}]
    async with trial.emulator.session.put(f"{trial.emulator.url()}/emulator/capacity", json=limits) as reply:
        reply.raise_for_status()


async def ask(client: Client, rate: float, seconds: float) -> list[float]:
    """The latencies of a person's requests, which come at random. One that fails counts as endless."""

    async def timed(delay: float) -> float:
        await asyncio.sleep(delay)
        began = time.monotonic()
        async with replace(client, key=PERSON).send(CHAT, prompt(0)) as reply:
            await reply.read()
        return time.monotonic() - began if reply.ok else math.inf

    chance = random.Random(1)
    return await asyncio.gather(*(timed(chance.uniform(0, seconds)) for _ in range(round(rate * seconds))))


def p90(latencies: list[float]) -> float:
    return quantiles(latencies, n=10)[-1]


async def beside(trial: Trial, batch: Json, runner: Client, asked: Client, capacity: float, rate: float) -> None:
    """A person's wait, and the batch's use of what they leave, in a shortage that has had 3 s to begin."""
    await set_capacity(trial, capacity)
    await asyncio.sleep(3)
    before, began = await runner.json(f"/v1/batches/{batch['id']}"), time.monotonic()
    latencies = await ask(asked, rate, trial.options.seconds)
    after, seconds = await runner.json(f"/v1/batches/{batch['id']}"), time.monotonic() - began
    answered = after["request_counts"]["completed"] - before["request_counts"]["completed"]
    used, delay = answered / (capacity * seconds - len(latencies)), p90(latencies) - REPLY_SECONDS
    case = f"Vertex takes {capacity:g} a second, and a person asks {rate:g}"
    trial.require(used >= LEAST_USED, f"{case}: the batch uses {used:.0%} of what is free")
    trial.require(delay < MOST_DELAY, f"{case}: their p90 is {delay:.2f} s over Vertex's own time")


async def night(trial: Trial) -> None:
    count, peak, batch = trial.options.lines, 0.0, None
    await trial.script({"stall": REPLY_SECONDS})
    settings = {"store": f"sqlite:///{trial.lab.folder}/night.db", "keys": {"person": caller(PERSON)}}
    for share in (0.3, 0.6):
        async with trial.gateway(**settings) as (server, client):
            batch = await until(client, batch or await start(client, map(prompt, range(count))), share * count)
            peak = max(peak, server.peak_memory_mb())
            server.kill()
    async with trial.gateway(**settings) as (server, client):
        assert batch
        batch = await until(client, batch, 0.7 * count)
        await beside(trial, batch, client, client, 300, 5)
        await set_capacity(trial, None)
        batch = await until(client, batch)
        found = await result_ids(client, batch)
        peak = max(peak, server.peak_memory_mb())
        is_whole = found == Counter(f"id-{number}" for number in range(count))
        trial.require(
            is_whole, f"each of {count:,} ids is in one result file; {batch['request_counts']['failed']} failed"
        )
        trial.require(peak < MOST_MB, f"memory peaks at {peak:.0f} MB")
        await asyncio.sleep(2)  # For the ledger's last write.
        rows = {row["caller"]: row for row in (await client.json("/v1/usage?group_by=caller"))["data"]}
    own, served = rows["bench"], sum((await trial.stat("admitted_calls")).values()) - rows["person"]["requests"]
    counted, guessed = own["requests"] - own["estimated_requests"], own["estimated_requests"]
    trial.require(
        counted >= count and abs(own["requests"] - served) <= count / 500,
        f"Vertex took {served:,} calls; the ledger has {counted:,}, and {guessed:,} estimates for those open at a kill",
    )


async def sharing(trial: Trial) -> None:
    for is_other_replica in (False, True):
        print(f"  The person calls {'another replica' if is_other_replica else 'the same worker'}")
        await trial.script({"stall": REPLY_SECONDS})
        await set_capacity(trial, 50)
        store = f"sqlite:///{trial.lab.folder}/sharing-{is_other_replica}.db"
        async with AsyncExitStack() as stack:
            serve = partial(trial.gateway, store=store, keys={"person": caller(PERSON)})
            _, runner = await stack.enter_async_context(serve())
            batch = await until(runner, await start(runner, map(prompt, range(5000))), 1)
            asked = (await stack.enter_async_context(serve()))[1] if is_other_replica else runner
            for rate in (2, 25):
                await beside(trial, batch, runner, asked, 50, rate)


class Cost(NamedTuple):
    """Of a batch, from its upload to its download."""

    cpu_ms: float
    """For each line."""
    running_ms: float
    """The part of that which comes after `create` has returned."""
    seconds: float


async def cost_of(server: Server, client: Client, body: object, count: int) -> Cost:
    at_first, began = server.cpu_seconds(), time.monotonic()
    batch = await start(client, [body] * count)
    at_start, batch = server.cpu_seconds(), await until(client, batch)
    if len(await result_ids(client, batch)) != count or batch["request_counts"]["failed"]:
        raise Failed(f"wrong results: {batch}")
    at_end = server.cpu_seconds()
    return Cost(1000 * (at_end - at_first) / count, 1000 * (at_end - at_start) / count, time.monotonic() - began)


async def cpu(trial: Trial) -> None:
    lab, count = trial.lab, trial.options.lines // 10
    async with canned(lab) as upstream, lab.gateway() as server:
        client = Client(trial.emulator.session, lambda: server.url)
        ids = await calls.mint(server, upstream, "gemini", calls.AGENT_TURNS)
        await upstream.set(Shape())
        for name, history, lines in (
            ("200 KB", calls.History(calls.AGENT_TOOLS, ids), count // 10),
            ("20 KB", calls.History(3, ids[:4]), count // 2),
            ("small", calls.History(), count),
        ):
            call, online, costs = calls.call("chat", "gemini", history), [], []
            for _ in range(3):
                online.append((await saturate(server, call, 32, 2)).checked().cpu_ms)
                costs.append(await cost_of(server, client, call.body, lines))
            whole = [cost.cpu_ms / each for cost, each in zip(costs, online, strict=True)]
            running = median(cost.running_ms / each for cost, each in zip(costs, online, strict=True))
            found = (
                f"a {name} line takes {report.spread(whole)}x its CPU online; {running:.2f}x once its file is checked"
            )
            trial.require(median(whole) <= MOST_CPU, found)
        longer = (await cost_of(server, client, call.body, 10 * count)).seconds
        growth = longer / median(cost.seconds for cost in costs)
        trial.require(
            growth <= MOST_GROWTH, f"{10 * count:,} lines take {longer:.0f} s, {growth:.1f}x as long as {count:,}"
        )
        trial.require((peak := server.peak_memory_mb()) < MOST_MB, f"memory peaks at {peak:.0f} MB")


RUNS = {"night": night, "sharing": sharing, "cpu": cpu}

if __name__ == "__main__":
    parser = report.options(__doc__, "runs")
    parser.add_argument("--lines", type=int, default=100_000, help="in the largest batch")
    parser.add_argument("--seconds", type=float, default=20, help="of each shortage")
    options = parser.parse_args()
    run_and_exit([(name, RUNS[name]) for name in report.chosen(RUNS, options.only)], options)
