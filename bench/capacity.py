"""The gateway and LiteLLM when the emulator is short of capacity. Exits with 1 if the gateway misses a target."""

import argparse
import asyncio
import math
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import aiohttp
import orjson
import uvloop

from bench import peers, report
from bench.calls import PATHS
from bench.lab import Failed, Lab, Server, caller, is_isolated, isolate, open_lab
from bench.replies import Json
from bench.shortages import CASES, EMBEDDER, MODEL, Case, Load
from bench.traffic import PROMPT, TRUNCATED, WHOLE, WORDS, Client, outcome
from bench.trial import crashes

OURS, LITELLM = "vertex-gateway", f"LiteLLM {peers.VERSIONS['litellm']}"
TIMEOUT_SECONDS = 150  # Past the gateway's default deadline, so that the server gives up before the client.
COLUMNS = ["Case", "Server", "Served", "Time / ideal", "Calls a request", "p50 / p90 / p99, s", "Capacity used"]
COLUMNS += ["Split", "Server's CPU", "Verdict"]
LEGEND = """
- Clients do not retry. Latency is of the requests served, from when each was due to the end of its reply.
- In `noisy-neighbour`, the share served and the latency are the quiet caller's. In `embeddings`, calls are per input.
- The ideal time is that of a queue that knows the capacity. The bucket holds one second and starts full, so for N
  requests at once it is (N - rate) / rate + the time of a reply. It is shown only if at least 99% were served.
- Capacity used is what was admitted, over the full bucket plus all that flowed in until the last reply began.
- The split is of the replies until the first caller or replica had all of its own, or of the calls that each region
  admitted. Jain's index is 1 when each has its due, and 1/n when one of n has everything.
- The server's CPU is a share of one core. If it is high, the row may measure the machine and not the retries."""


@dataclass(frozen=True)
class Sample:
    load: Load
    tokens: int
    due: float
    ended: float
    outcome: str


@dataclass
class Run:
    case: Case
    samples: list[Sample]
    stats: Json
    cpu_seconds: float

    @property
    def seconds(self) -> float:
        return max(sample.ended for sample in self.samples)

    @property
    def outcomes(self) -> Counter[str]:
        return Counter(sample.outcome for sample in self.samples if sample.load.judged)

    @property
    def served(self) -> float:
        return self.outcomes[WHOLE] / self.outcomes.total()

    @property
    def calls(self) -> float:
        return int(self.stats["requests"]) / sum(sample.load.inputs or 1 for sample in self.samples)

    def percentile(self, at: int) -> float:
        times = sorted(each.ended - each.due for each in self.samples if each.load.judged and each.outcome == WHOLE)
        return times[math.ceil(len(times) * at / 100) - 1] if times else math.inf

    def ideal_seconds(self) -> float | None:
        """None where it would mislead: failing is quick, and a closed loop sends only as much as is served."""
        case = self.case
        if not case.capacity or self.served < 0.99 or any(load.keep_open for load in case.loads):
            return None
        now, step, level = 0.0, 0.001, case.rate(0)
        for sample in sorted(self.samples, key=lambda sample: sample.due):
            for cost in [sample.tokens if case.unit == "tokens" else 1] * (sample.load.inputs or 1):
                while now < sample.due or level < min(cost, case.rate(now)):
                    now += step
                    level = min(level + case.rate(now) * step, case.rate(now))
                level -= cost
        return now + case.reply_seconds

    def capacity_used(self) -> float:
        admitted: int = sum(self.stats["admitted_tokens" if self.case.unit == "tokens" else "admitted_calls"].values())
        return admitted / self.case.supply(max(self.seconds - self.case.reply_seconds, 0))

    def split(self) -> dict[str, tuple[float, float]]:
        """The share that each party had, and the share that it was due. Empty if there is nothing to compare."""
        case = self.case
        had: Counter[str | None]
        if len(case.capacity) > 1:
            had, due = Counter(self.stats["admitted_calls"]), case.capacity
        else:
            names = {
                load: f"replica {load.replica}" if _replicas(case) > 1 else load.caller
                for load in case.loads
                if load.judged
            }
            # Once one party has nothing waiting, the others are welcome to its share.
            until = min(max(each.ended for each in self.samples if each.load == load) for load in names)
            had = Counter(
                names.get(each.load) for each in self.samples if each.outcome == WHOLE and each.ended <= until
            )
            due = {name: load.weight for load, name in names.items()}
        if len(due) < 2 or not had:
            return {}
        return {name: (had[name] / had.total(), part / sum(due.values())) for name, part in due.items()}

    def misses(self) -> list[str]:
        targets, misses = self.case.targets, []
        if targets.served and self.served < targets.served:
            misses.append(f"under {targets.served:.1%} served")
        ideal = self.ideal_seconds()
        if targets.times_ideal and ideal and self.seconds > targets.times_ideal * ideal:
            misses.append(f"over {targets.times_ideal}x the ideal time")
        if targets.calls and self.calls > targets.calls:
            misses.append(f"over {targets.calls} calls a request")
        for at, most in ((90, targets.p90), (99, targets.p99)):
            if most and self.percentile(at) >= most:
                misses.append(f"p{at} not under {most} s")
        if targets.split_within and any(abs(had - due) > targets.split_within for had, due in self.split().values()):
            misses.append(f"a share over {targets.split_within * 100:.0f} points from its due")
        if targets.status and set(self.outcomes) != {f"status {targets.status}"}:
            misses.append(f"not every client was told {targets.status}")
        return misses

    def cells(self) -> list[str]:
        ideal, split = self.ideal_seconds(), self.split()
        others = ", ".join(f"{count:,} {name}" for name, count in self.outcomes.most_common() if name != WHOLE)
        ratios = [had / due for had, due in split.values()]
        shares = ", ".join(f"{name} {had:.0%} (due {due:.0%})" for name, (had, due) in split.items())
        return [
            f"{self.served:.1%} of {self.outcomes.total():,}" + (f" ({others})" if others else ""),
            f"{self.seconds:.1f} s" + (f" / {ideal:.1f} s = {self.seconds / ideal:.2f}x" if ideal else ""),
            f"{self.calls:.2f}",
            " / ".join(report.number(self.percentile(at)) for at in (50, 90, 99)) if self.served else "",
            f"{self.capacity_used():.0%}" if self.case.capacity else "",
            f"{shares}; Jain {sum(ratios) ** 2 / len(ratios) / sum(r * r for r in ratios):.3f}" if split else "",
            f"{self.cpu_seconds / self.seconds:.0%}",
        ]


def _replicas(case: Case) -> int:
    return 1 + max(load.replica for load in case.loads)


def _key(load: Load) -> str:
    return f"sk-{load.caller}-0123456789abcdef0123456789abcdef"


def _client(http: aiohttp.ClientSession, server: Server, key: str = "") -> Client:
    return Client(http, lambda: server.url, key)


async def _ask(client: Client, load: Load, tokens: int) -> str:
    body: Json
    if load.inputs:
        inputs = [f"Passage {number}." for number in range(load.inputs)]
        path, body = "/v1/embeddings", {"model": EMBEDDER, "input": inputs, "dimensions": 64}
    else:
        messages = [{"role": "user", "content": PROMPT.ljust(tokens * 4, ".")}]
        path, body = PATHS["chat"], {"model": MODEL, "stream": load.stream, "messages": messages}
    async with client.send(path, body) as reply:
        content = await reply.read()
    if reply.status != 200:
        return f"status {reply.status}"
    lines = [line[6:] for line in content.splitlines() if line.startswith(b"data: {")] if load.stream else [content]
    try:
        payloads = [orjson.loads(line) for line in lines]
    except orjson.JSONDecodeError:
        return "broken JSON"
    if any("error" in each for each in payloads):
        return "error event"
    if load.inputs:
        vectors = len(payloads[0]["data"])
        return WHOLE if vectors == load.inputs else f"with {vectors:,} of {load.inputs:,} vectors"
    parts = [choice["delta" if load.stream else "message"] for each in payloads for choice in each["choices"]]
    return WHOLE if len("".join(part.get("content") or "" for part in parts).split()) == WORDS else TRUNCATED


async def _offer(client: Client, load: Load, chance: random.Random, started: float) -> list[Sample]:
    samples = []

    def now() -> float:
        return time.perf_counter() - started

    async def send(due: float, tokens: int) -> str:
        await asyncio.sleep(due - now())
        result = await outcome(_ask(client, load, tokens))
        samples.append(Sample(load, tokens, due, now(), result))
        return result

    async def keep_open() -> None:
        while now() < load.seconds:
            if await send(now(), chance.choice(load.tokens)) != WHOLE:
                await asyncio.sleep(0.3)  # Or instant refusals would make this a test of the CPU.

    # Each is sent when it is due, whatever became of the others. Jitter keeps the loads out of step.
    steady = [(number + chance.random()) / load.rate for number in range(int(load.rate * load.seconds))]
    await asyncio.gather(
        *(send(due, chance.choice(load.tokens)) for due in [0.0] * load.count + steady),
        *(keep_open() for _ in range(load.keep_open)),
    )
    return samples


async def _limit(emulator: Client, case: Case, after: float = 0, factor: float = 1) -> None:
    await asyncio.sleep(after)
    entries = [{"location": name, f"{case.unit}_per_second": rate * factor} for name, rate in case.capacity.items()]
    async with emulator.session.put(f"{emulator.url()}/emulator/capacity", json=entries) as reply:
        reply.raise_for_status()


async def _measure(case: Case, emulator: Client, servers: list[Server]) -> Run:
    clients = {load: _client(emulator.session, servers[load.replica], _key(load)) for load in case.loads}
    for load, client in clients.items():
        # The first request imports code and fetches a token. It also shows that the setup works.
        if (result := await outcome(_ask(client, replace(load, inputs=min(load.inputs, 1)), 10))) != WHOLE:
            raise Failed(f"a request with no shortage got {result}: {servers[load.replica].last_words()[-250:]}")
    await emulator.json("/emulator/reset", {})
    rules = [*case.faults, {"stall": case.reply_seconds}]
    await emulator.json("/emulator/script", [{"times": None, **rule} for rule in rules])
    await _limit(emulator, case)

    cpu_before, started = sum(server.cpu_seconds() for server in servers), time.perf_counter()
    change = asyncio.create_task(_limit(emulator, case, *case.change))
    offers = [_offer(clients[load], load, random.Random(seed), started) for seed, load in enumerate(case.loads)]
    samples = [sample for each in await asyncio.gather(*offers) for sample in each]
    await change
    if dead := [server for server in servers if server.process.poll() is not None]:
        raise Failed(f"exited with {dead[0].process.returncode}: {dead[0].last_words()[-250:]}")
    cpu_seconds = sum(server.cpu_seconds() for server in servers) - cpu_before
    return Run(case, samples, await emulator.json("/emulator/stats"), cpu_seconds)


def _start(lab: Lab, name: str, case: Case, vertex: str, scratch: Path) -> peers.Starting:
    if name == LITELLM:
        secrets = [_key(load) for load in case.loads]
        return peers.retrying_litellm(lab, vertex, scratch, [MODEL, EMBEDDER], secrets, case.litellm_pause)
    keys = {
        load.caller: caller(_key(load)) | ({"weight": load.weight} if load.weight != 1 else {}) for load in case.loads
    }
    settings: Json = {"locations": ["global"], **case.settings}
    return lab.gateway(vertex_base_url=vertex, access_token="bench", keys=keys, **settings)


async def _run(lab: Lab, name: str, case: Case, scratch: Path) -> tuple[list[str], list[str]]:
    """The cells of its row, and the targets that it missed. Every server is its own."""
    async with AsyncExitStack() as stack:
        port = lab.port()
        command = [sys.executable, "-m", "gateway", "emulator", "--port", str(port)]
        emulator = await stack.enter_async_context(lab.server(command, port))
        servers = [
            await stack.enter_async_context(_start(lab, name, case, emulator.url, scratch))
            for _ in range(_replicas(case))
        ]
        # An idle connection is dropped before a server would drop it, so that no request is lost to that race.
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
        async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS)) as http:
            run = await _measure(case, _client(http, emulator), servers)
        crashed = name == OURS and [line for server in servers for line in crashes(server)]
        return run.cells(), run.misses() + ([f"a crash in the log: {crashed[0][:300]}"] if crashed else [])


async def _all_pass(options: argparse.Namespace) -> bool:
    jobs = asyncio.Semaphore(options.jobs)

    async def run(lab: Lab, title: str, name: str) -> tuple[list[str], list[str]]:
        async with jobs:
            try:
                return await _run(lab, name, CASES[title], options.scratch)
            except (Failed, OSError) as failure:
                return [""] * (len(COLUMNS) - 3), [str(failure)]

    rows = [(title, name) for title in options.only for name in (OURS, LITELLM)]
    rows = [(title, name) for title, name in rows if name == OURS or (options.peers and CASES[title].peers)]
    passed = True
    print(report.heading(*COLUMNS))
    with open_lab() as lab:
        async with asyncio.TaskGroup() as group:
            for (title, name), task in [(row, group.create_task(run(lab, *row))) for row in rows]:
                cells, misses = await task
                print(report.row(title, name, *cells, f"FAIL: {'; '.join(misses)}" if misses else "pass"))
                passed &= name != OURS or not misses
    print(LEGEND)
    return passed


def main() -> None:
    scratch = Path(tempfile.gettempdir()) / "vertex-gateway-bench"
    parser = report.options(__doc__, ", ".join(CASES))
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True, help="run LiteLLM too")
    parser.add_argument("--jobs", type=int, default=1, help="rows at a time; on few cores they disturb each other")
    parser.add_argument("--scratch", type=Path, default=scratch, help="where LiteLLM is installed and kept")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    options.only, options.scratch = report.chosen(CASES, options.only), options.scratch.resolve()
    if not is_isolated() and options.peers and any(CASES[title].peers for title in options.only):
        peers.install("litellm", options.scratch)
    isolate()
    sys.exit(not uvloop.run(_all_pass(options)))


if __name__ == "__main__":
    main()
