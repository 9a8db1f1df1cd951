"""This gateway against three peers and a bare relay: in turn, on one core, over TLS to a canned Gemini."""

import argparse
import asyncio
import sys
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

import uvloop

from bench import calls, peers, report
from bench.calls import AGENT_TOOLS, AGENT_TURNS, History
from bench.lab import Failed, Lab, Server, is_isolated, isolate, open_lab
from bench.load import Call, pace, saturate
from bench.replies import Shape
from bench.upstream import Upstream, canned

NAMES = {
    "gateway": "vertex-gateway",
    "relay": "bare relay",
    "portkey": f"Portkey {peers.VERSIONS['portkey']}",
    "litellm": f"LiteLLM {peers.VERSIONS['litellm']}",
    "tensorzero": f"TensorZero {peers.VERSIONS['tensorzero']}",
}
RATES = {"small": 20, "agent": 8, "stream": 0}
"""Requests a second for the latency runs: what the slowest server can keep up with. 0 is no run."""
TARGETS = {
    ("small", "portkey"): 3, ("small", "litellm"): 30, ("small", "tensorzero"): 1,
    ("agent", "portkey"): 3, ("agent", "litellm"): 15, ("agent", "tensorzero"): 1,
}  # fmt: skip
CONNECTIONS = 32
LEAD_IN_SECONDS = 0.5
CPU, READY, IDLE, LOADED = "CPU per request, ms", "Time to ready, s", "Memory when idle, MB", "Memory under load, MB"


@dataclass
class Result:
    samples: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    """By workload and measure."""
    failures: dict[str, str] = field(default_factory=dict)

    def add(self, workload: str, figures: dict[str, float]) -> None:
        for measure, value in figures.items():
            self.samples[workload, measure].append(value)

    def fail(self, workload: str, failure: Exception) -> None:
        self.failures[workload] = str(failure)
        for key in [key for key in self.samples if key[0] == workload]:
            del self.samples[key]


class Comparison:
    """The servers take short turns, so that a machine whose speed drifts treats them all alike."""

    def __init__(self, lab: Lab, upstream: Upstream, options: argparse.Namespace) -> None:
        self.lab = lab
        self.upstream = upstream
        self.options = options
        self.results = {name: Result() for name in options.only}

    async def run(self) -> None:
        for _ in range(self.options.starts - 1):
            async with self._all_started():
                pass
        async with self._all_started() as servers:
            for workload in self.options.workloads:
                await self._load(servers, workload)

    @asynccontextmanager
    async def _all_started(self) -> AsyncIterator[dict[str, Server]]:
        servers = {}
        async with AsyncExitStack() as stack:
            for name, result in self.results.items():
                with self._noting_failure(name, "process"):
                    server = await stack.enter_async_context(self._start(name))
                    await asyncio.sleep(1)  # What it loads just after it is ready counts as idle memory.
                    result.add("process", {READY: server.ready_seconds, IDLE: server.memory_mb()})
                    servers[name] = server
            yield servers

    def _start(self, name: str) -> peers.Starting:
        if name == "litellm":
            return peers.litellm(self.lab, self.upstream, self.options.scratch)
        if name == "portkey":
            return peers.portkey(self.lab, self.options.scratch)
        if name == "tensorzero":
            return peers.tensorzero(self.lab, self.options.scratch)
        return peers.relay(self.lab) if name == "relay" else self.lab.gateway()

    async def _load(self, servers: dict[str, Server], workload: str) -> None:
        options, rate = self.options, RATES[workload]
        warmed: dict[str, Call] = {}
        for name, server in servers.items():
            print(f"{workload}: warming up {NAMES[name]}", file=sys.stderr)
            with self._noting_failure(name, workload, server):
                warmed[name] = await self._warm_up(name, server, workload)
                await server.settle()

        async def in_turn(rounds: int, measure: Callable[[Server, Call], Awaitable[dict[str, float]]]) -> None:
            for name in [*warmed] * rounds:
                if workload not in self.results[name].failures:
                    with self._noting_failure(name, workload, servers[name]):
                        # While it waited for its turn, a server may have closed its upstream connections.
                        (await saturate(servers[name], warmed[name], CONNECTIONS, LEAD_IN_SECONDS)).checked()
                        await servers[name].settle()
                        self.results[name].add(workload, await measure(servers[name], warmed[name]))
                        await servers[name].settle()

        await in_turn(options.rounds, self._at_full_load)
        await in_turn(options.latency_rounds if rate else 0, partial(self._added_latency, workload))

    async def _warm_up(self, name: str, server: Server, workload: str) -> Call:
        history = _history(workload)
        if name == "gateway":
            history.call_ids = await calls.mint(server, self.upstream, "gemini", len(history.call_ids))
        await self.upstream.set(Shape(call=workload == "agent"))
        call = calls.call("chat", "gemini", history, stream=workload == "stream", relayed=name == "relay")
        if name == "portkey":
            call.headers = peers.portkey_headers(self.upstream)
        if name == "tensorzero":
            call = Call(peers.TENSORZERO_PATH, call.body | {"model": peers.TENSORZERO_MODEL}, call.expected)
        seconds = self.options.node_warm_up if name == "portkey" else self.options.warm_up
        (await saturate(server, call, CONNECTIONS, seconds)).checked()
        if name == "gateway":
            await calls.check_signatures(self.upstream, len(history.call_ids))
        return call

    async def _at_full_load(self, server: Server, call: Call) -> dict[str, float]:
        run = (await saturate(server, call, CONNECTIONS, self.options.seconds)).checked()
        figures = {CPU: run.cpu_ms, "Requests a second": run.per_second, "Core busy, %": run.busy_percent}
        return figures | {LOADED: server.memory_mb()}

    async def _added_latency(self, workload: str, server: Server, call: Call) -> dict[str, float]:
        """Beyond the median of asking the upstream directly."""
        rate, seconds = RATES[workload], self.options.latency_seconds
        direct_call = calls.call("chat", "gemini", _history(workload), relayed=True)
        direct = (await pace(self.upstream.port, direct_call, rate, 0.5, self.upstream.tls)).checked()
        run = (await pace(server.port, call, rate, seconds)).checked()
        return {f"Added p{at} at {rate}/s, ms": run.percentile_ms(at) - direct.percentile_ms(50) for at in (50, 99)}

    @contextmanager
    def _noting_failure(self, name: str, workload: str, server: Server | None = None) -> Iterator[None]:
        try:
            yield
        except (Failed, OSError) as failure:
            self.results[name].fail(workload, failure)
            if server:
                print(f"{failure}\n{server.last_words()}", file=sys.stderr)


def _history(workload: str) -> History:
    if workload != "agent":
        return History()
    return History(AGENT_TOOLS, [f"call_{number:033x}" for number in range(AGENT_TURNS)])


def table(results: dict[str, Result], options: argparse.Namespace) -> str:
    lines = [report.heading("", "", *(NAMES[name] for name in results))]
    for key in dict.fromkeys(key for result in results.values() for key in result.samples):
        cells = [report.spread(each.samples[key]) if key in each.samples else "failed" for each in results.values()]
        lines.append(report.row(*key, *cells))
    lines.append(
        f"\nMedians, with the range, of {options.rounds} runs of {options.seconds:g} s at {CONNECTIONS} connections, "
        f"{options.latency_rounds} of {options.latency_seconds:g} s at a fixed rate, and {options.starts} starts.\n"
    )
    for name, result in results.items():
        lines += [f"- {NAMES[name]} failed ({what}): {why}" for what, why in result.failures.items()]
    return "\n".join(lines)


def targets(results: dict[str, Result]) -> str:
    figures = {(name, *key): median(values) for name, each in results.items() for key, values in each.samples.items()}
    lines = [report.heading("Target", "Measured", "")]
    for (workload, peer), least in TARGETS.items():
        ours, theirs = (results.get(name, Result()).samples.get((workload, CPU), []) for name in ("gateway", peer))
        ratios = [their / our for our, their in zip(ours, theirs, strict=False)]  # Round by round.
        cells = [f"{report.spread(ratios)} times", report.verdict(median(ratios) >= least)] if ratios else ["none", ""]
        lines.append(report.row(f"{workload}: {least}x {NAMES[peer]} per core", *cells))
    if idle := figures.get(("gateway", "process", IDLE)):
        lines.append(report.row("idle under 90 MB", f"{idle:.0f} MB", report.verdict(idle < 90)))
        if floor := figures.get(("relay", "process", READY)):
            later = figures["gateway", "process", READY] - floor
            lines.append(report.row("ready within 0.5 s of the relay", f"{later:+.2f} s", report.verdict(later <= 0.5)))
    return "\n".join(lines)


def chart(results: dict[str, Result], workloads: list[str]) -> str:
    panels = {f"{CPU}: {workload}": (workload, CPU) for workload in workloads}
    panels |= {measure: ("process", measure) for measure in (IDLE, READY)}
    return report.chart(
        {
            title: {NAMES[name]: result.samples.get(key, []) for name, result in results.items()}
            for title, key in panels.items()
        },
        highlight=NAMES["gateway"],
    )


async def compare(options: argparse.Namespace) -> dict[str, Result]:
    with open_lab() as lab:
        lab.pin()
        async with canned(lab, 443) as upstream:  # The only port that TensorZero calls.
            comparison = Comparison(lab, upstream, options)
            await comparison.run()
            return comparison.results


def main() -> None:
    scratch = Path(tempfile.gettempdir()) / "vertex-gateway-bench"
    parser = report.options(__doc__, ", ".join(NAMES))
    parser.add_argument("--workloads", nargs="+", choices=RATES, default=list(RATES), help="what to send")
    parser.add_argument("--seconds", type=float, default=1, help="of each run at full load")
    parser.add_argument("--rounds", type=int, default=15, help="of runs at full load")
    parser.add_argument("--latency-seconds", type=float, default=8, help="of each run at a fixed rate")
    parser.add_argument("--latency-rounds", type=int, default=3, help="of runs at a fixed rate")
    parser.add_argument("--starts", type=int, default=5, help="of each server")
    parser.add_argument("--warm-up", type=float, default=2, help="seconds before each workload")
    parser.add_argument("--node-warm-up", type=float, default=20, help="the same, for Node's compiler")
    parser.add_argument("--scratch", type=Path, default=scratch, help="where the peers are installed and kept")
    parser.add_argument("--out", type=Path, default=scratch, help="the folder for compare.md and compare.svg")
    options = parser.parse_args()
    options.only, options.scratch = report.chosen(NAMES, options.only), options.scratch.resolve()
    if not is_isolated():
        for name in peers.VERSIONS.keys() & set(options.only):
            peers.install(name, options.scratch)
    isolate()

    results = uvloop.run(compare(options))
    text = f"{table(results, options)}\n\n{targets(results)}\n"
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "compare.md").write_text(text)
    (options.out / "compare.svg").write_text(chart(results, options.workloads))
    print(f"{text}\nWrote compare.md and compare.svg in {options.out}")
    if "gateway" in results and results["gateway"].failures:
        sys.exit(1)


if __name__ == "__main__":
    main()
