"""Tasks under kill -9, in a full store and as large downloads, on the emulator. Exits with 1 if a criterion fails."""

import asyncio
import hashlib
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

import aiohttp
import httpx

from bench import report
from bench.calls import PATHS
from bench.lab import KEY, MEGABYTE, Failed, caller
from bench.replies import Json
from bench.traffic import MODELS, Client
from bench.trial import Trial, eventually, run_and_exit
from gateway.apis.interactions.records import TaskRecords, new_task_id
from gateway.settings.tasks import TaskSettings
from gateway.store import open_store

TASKS = 50
DOWNLOADS, VIDEO_MB = 20, 50
STORES = ("sqlite", "redis")
CREATE = "/v1beta/interactions"
VIDEO_TOKENS = 4 * 5792
"""Of one of the emulator's videos. The few words that come with it are lost in the division."""
ESTIMATED_VIDEOS = 2
"""A task whose outcome is unknown is charged for eight seconds."""
OUTCOME_UNKNOWN, NEVER_SENT = 424, 503
CRASH_SETTINGS = {
    "tasks": {"poll_seconds": 0.2, "lease_seconds": 3},
    "limits": {"lease_seconds": 2},
    "keys": {"bench": caller(KEY, daily_budget_usd=1000)},
}


@dataclass
class Step:
    """A point in a task's life at which the gateway is killed."""

    count: Callable[[Trial, Client], Awaitable[int]]
    kill_at: int
    """The count that shows the tasks to be there."""
    video_seconds: int = 0
    hold: Json | None = None
    """The emulator's rule that keeps them there. One with no `times` ends at the kill."""


def stat(name: str) -> Callable[[Trial, Client], Awaitable[int]]:
    return lambda trial, _: trial.stat(name)


def having(*statuses: str) -> Callable[[Trial, Client], Awaitable[int]]:
    async def count(_: Trial, client: Client) -> int:
        return sum(task["status"] in statuses for task in await listed(client))

    return count


async def polls(trial: Trial, _: Client) -> int:
    return sum(sent["method"] == "GET" for sent in await trial.emulator.json("/emulator/requests"))


STEPS = {
    "arriving": Step(stat("interactions_created"), TASKS // 2, video_seconds=3),
    "stored, not created": Step(having("queued"), TASKS, hold={"status": 429}),
    "created, id not stored": Step(stat("interactions_created"), TASKS, hold={"stall": 60, "times": TASKS}),
    "running": Step(having("in_progress"), TASKS, video_seconds=6),
    "result being fetched": Step(polls, 30, hold={"path": "interactions/", "stall": 60, "times": 30}),
    "being charged": Step(having("completed"), 1, video_seconds=2),
    "finished": Step(having("completed"), TASKS),
}


async def crashes(trial: Trial) -> None:
    print(f"  kill -9 with {TASKS} tasks at each step, then a restart")
    for kind in STORES:
        for name, step in STEPS.items():
            async with empty_store(trial, kind) as store:
                await crash_at(trial, store, step, f"{kind:7}{name:24}")


async def crash_at(trial: Trial, store: str, step: Step, title: str) -> None:
    """Half of the clients wait and half ask for a task. Each that gets no answer tries again, as Google's SDK does."""

    async def order(client: Client, number: int) -> tuple[int, Json] | None:
        await asyncio.sleep(number * 0.005)  # So that a kill can find some accepted, some in flight and some unsent.
        try:
            async with client.send(CREATE, video(f"{number} [seconds={step.video_seconds}]", number % 2 == 1)) as reply:
                if reply.status != NEVER_SENT:
                    return reply.status, await reply.json()
            return await order(client, number)
        except aiohttp.ClientError:
            return None

    async def is_time() -> bool:
        return await step.count(trial, client) >= step.kill_at

    async def have_ended() -> bool:
        return not await having("queued", "in_progress")(trial, client)

    async def holds_nothing() -> bool:
        return not (await client.json("/v1/usage"))["budgets"][0]["reserved"]

    await trial.script(*[step.hold] if step.hold else [])
    async with trial.gateway(store=store, **CRASH_SETTINGS) as (server, client):
        orders = asyncio.gather(*(order(client, number) for number in range(TASKS)))
        await wait_for(is_time, "the tasks to reach the step")
        server.kill()
        first = await orders
    if step.hold and "times" not in step.hold:
        await trial.script()
    async with trial.gateway(store=store, **CRASH_SETTINGS) as (_, client):
        again = await asyncio.gather(*(order(client, number) for number, answer in enumerate(first) if not answer))
        await wait_for(have_ended, "the tasks to end")
        tasks = await listed(client)
        done = {task["id"] for task in tasks if task["status"] == "completed"}
        await eventually(holds_nothing, 5)  # The killed process's own holds last as long as its lease.
        usage = await client.json("/v1/usage")

    answers = [*filter(None, first + again)]
    given = {body["id"] for status, body in answers if status == 200}
    unknown = sum(status == OUTCOME_UNKNOWN for status, _ in answers)
    tokens, requests = (sum(row[column] for row in usage["data"]) for column in ("output_tokens", "requests"))
    charged = len(done) + ESTIMATED_VIDEOS * unknown
    faults = {
        "lost": len(given - done) + TASKS - len(given) - unknown,
        "created twice": sum(count > 1 for count in (await trial.stat("interactions_by_input")).values()),
        "miscounted": abs(tokens // VIDEO_TOKENS - charged) + abs(requests - len(tasks)),
        "still reserved": usage["budgets"][0]["reserved"],
    }
    figures = {"answered before": TASKS - len(again), "completed": len(done), "unknown": unknown, **faults}
    trial.require(not any(faults.values()), title + ", ".join(f"{name} {count:g}" for name, count in figures.items()))


async def polling(trial: Trial) -> None:
    """The cost of polling one running task, among few finished ones and among many."""
    await trial.script()
    for kind in STORES:
        for count in (10, 10_000):
            async with empty_store(trial, kind) as store:
                await poll_among(trial, store, count, f"{kind:7}{count:6} tasks")


async def poll_among(trial: Trial, store: str, count: int, title: str) -> None:
    requests, idle_seconds = 2000, 5
    async with trial.gateway(store=store) as (server, client):
        await add_copies(store, (await finished(client, "A dog [seconds=0]"))["id"], count - 2)
        running = await client.json(CREATE, video("[seconds=600]"))
        if (found := len(await listed(client))) != count:
            raise Failed(f"{found:,} tasks are listed, not {count:,}")
        before = server.cpu_seconds()
        times = [await milliseconds(client, f"/v1/tasks/{running['id']}") for _ in range(requests)]
        after = server.cpu_seconds()
        await asyncio.sleep(idle_seconds)
        print(
            f"  {title}: GET median {statistics.median(times):.2f} ms, "
            f"gateway CPU {(after - before) / requests * 1000:.2f} ms each; "
            f"poller alone {(server.cpu_seconds() - after) / idle_seconds * 1000:.1f} ms of CPU a second"
        )


async def add_copies(url: str, task_id: str, count: int) -> None:
    """Of a finished task, written as the gateway writes them."""
    store = open_store(url)
    records = TaskRecords(store, TaskSettings())
    original = await records.get("bench", task_id)
    for _ in range(count):
        task = replace(original, id=new_task_id(time.time()))
        await records.batch(records.write(task)[1], *records.enlist(task))
    await store.close()


async def downloads(trial: Trial) -> None:
    print(f"  {DOWNLOADS} at once, of a {VIDEO_MB} MB video")
    chat = PATHS["chat"], {"model": MODELS[0], "messages": [{"role": "user", "content": "Hello"}]}

    async def meanwhile(path: str, body: Json | None = None) -> list[float]:
        times = []
        while not all(job.done() for job in jobs):
            times.append(await milliseconds(client, path, body))
        return times

    await trial.script()
    async with trial.gateway() as (server, client):
        quiet = [await milliseconds(client, *chat) for _ in range(200)]
        before = server.memory_mb()
        url = server.url + (await finished(client, f"[seconds=0] [video_mb={VIDEO_MB}]"))["content_url"]
        began = time.monotonic()
        with ThreadPoolExecutor(DOWNLOADS) as pool:  # On this event loop, they would delay the requests that are timed.
            jobs = [pool.submit(download, url) for _ in range(DOWNLOADS)]
            # Chat also waits for the emulator, which is writing the videos. A probe waits only for the gateway.
            busy, probes = await asyncio.gather(meanwhile(*chat), meanwhile("/healthz"))
        seconds = time.monotonic() - began
        print(f"  {seconds:.1f} s; memory {before:.0f} MB before, {server.peak_memory_mb():.0f} MB at most")
    for name, times in (("chat before", quiet), ("chat during", busy), ("/healthz during", probes)):
        print(
            f"  {name}: median {statistics.median(times):.1f} ms, "
            f"p95 {statistics.quantiles(times, n=20)[-1]:.1f} ms, most {max(times):.0f} ms, of {len(times)}"
        )
    files = {job.result() for job in jobs}
    trial.require([size for size, _ in files] == [VIDEO_MB * MEGABYTE], "every download is the same whole video")


def download(url: str) -> tuple[int, bytes]:
    digest = hashlib.sha256()
    with httpx.stream("GET", url, headers={"x-api-key": KEY}, timeout=300, verify=False, trust_env=False) as response:
        for chunk in response.raise_for_status().iter_raw():
            digest.update(chunk)
        return response.num_bytes_downloaded, digest.digest()


@asynccontextmanager
async def empty_store(trial: Trial, kind: str) -> AsyncIterator[str]:
    if kind == "redis":
        async with trial.lab.redis() as url:
            yield url
    else:
        yield f"sqlite:///{trial.lab.folder}/{time.monotonic_ns()}.db"


def video(prompt: str, background: bool = True) -> Json:
    return {"model": "gemini-omni-1.2-flash", "input": prompt, "background": background}


async def listed(client: Client) -> list[Json]:
    tasks: list[Json] = []
    page: Json = {"has_more": True, "last_id": ""}
    while page["has_more"]:
        page = await client.json(f"/v1/tasks?limit=100&after={page['last_id']}")
        tasks += page["data"]
    return tasks


async def finished(client: Client, prompt: str) -> Json:
    """Makes a store's first task, and gives it as it is listed, which is without its video."""

    async def has_finished() -> bool:
        return bool((await listed(client))[0]["status"] == "completed")

    await client.json(CREATE, video(prompt))
    await wait_for(has_finished, "a video")
    return (await listed(client))[0]


async def wait_for(condition: Callable[[], Awaitable[bool]], what: str) -> None:
    # Some steps last only a few hundredths of a second.
    if not await eventually(condition, 60, pause=0.01):
        raise Failed(f"waited a minute for {what}")


async def milliseconds(client: Client, path: str, body: Json | None = None) -> float:
    began = time.perf_counter()
    await client.json(path, body)
    return (time.perf_counter() - began) * 1000


RUNS = {run.__name__: run for run in (crashes, polling, downloads)}


def main() -> None:
    options = report.options(__doc__, ", ".join(RUNS)).parse_args()
    run_and_exit([(name, RUNS[name]) for name in report.chosen(RUNS, options.only)], options)


if __name__ == "__main__":
    main()
