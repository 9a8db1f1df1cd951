"""Every front, provider, mode and size, against a bare relay that does the same I/O on the same core."""

import argparse
import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from pathlib import Path
from statistics import median

import uvloop

from bench import calls, peers, report
from bench.lab import LIMITED_KEY, Failed, Lab, Server, caller, isolate, open_lab
from bench.load import Call, Run, connected, saturate
from bench.replies import Shape
from bench.scenarios import SCENARIOS, Scenario
from bench.upstream import Upstream, canned

MOST_OVER_RELAY = 1.3
MOST_GROWTH = 12
MOST_STALL_MS = 100
MOST_STREAMS_MB = 300
STALL_REPEATS = 3
TICKS = Shape(events=400, gap=0.005)
UNREACHED_RATES = {"requests_per_minute": 10**8, "tokens_per_minute": 10**11, "concurrency": 10**4}


@dataclass
class Side:
    """The gateway's or the relay's part in one scenario."""

    server: Server
    call: Call
    relayed: bool
    connections: int
    runs: list[Run] = field(default_factory=list)

    def cost_over(self, other: "Side") -> float:
        """Taken turn by turn."""
        return median(own.cpu_ms / its.cpu_ms for own, its in zip(self.runs, other.runs, strict=True))


@dataclass
class Bench:
    lab: Lab
    upstream: Upstream
    options: argparse.Namespace
    failed: bool = False

    async def run(self, names: list[str]) -> None:
        print(report.heading("Scenario", "KB", "Gateway, CPU µs", "Relay, CPU µs", "Ratio", "Notes"))
        for _, group in groupby(names, lambda name: SCENARIOS[name].alone and name):
            sharing = list(group)
            async with self._servers(SCENARIOS[sharing[0]]) as (gateway, relay):
                for name in sharing:
                    try:
                        print(await self._measure(name, gateway, relay))
                    except Failed as failure:
                        self.failed = True
                        print(report.row(name, "", "", "", "", f"**failed**: {failure}"))
        print(
            f"\nCPU is for each request, or for each event under events/: the median, with the range, of "
            f"{self.options.repeats} runs of at least {self.options.seconds:g} s. Bold is over {MOST_OVER_RELAY}x."
        )

    async def hold(self, name: str) -> None:
        """Keep the gateway under this load: until interrupted, or while py-spy records."""
        scenario, file = SCENARIOS[name], self.options.profile
        async with self._servers(scenario) as (gateway, _):
            call, _ = await scenario.calls(gateway, self.upstream)
            await self.upstream.set(scenario.shape)
            (await saturate(gateway, call, scenario.connections, 0.3, scenario.ramp)).checked()
            print(f"{name}: the gateway's pid is {gateway.process.pid}")
            spy = file and await _py_spy(gateway, file, self.options.seconds)
            while not spy or spy.returncode is None:
                run = (await saturate(gateway, call, scenario.connections, 2)).checked()
                print(f"{run.cpu_ms:.3f} ms of CPU for each request, {run.per_second:.0f} a second")
            self.failed = spy.returncode != 0

    @asynccontextmanager
    async def _servers(self, scenario: Scenario) -> AsyncIterator[tuple[Server, Server]]:
        async with AsyncExitStack() as stack:
            settings: dict[str, object] = {}
            if scenario.limited:
                rates = {} if scenario.only_budget else UNREACHED_RATES
                settings["keys"] = {"limited": caller(LIMITED_KEY, daily_budget_usd=10**8, **rates)}
            if scenario.limited == "redis":
                settings["store"] = await stack.enter_async_context(self.lab.redis())
            gateway = await stack.enter_async_context(self.lab.gateway(**settings))
            relay = await stack.enter_async_context(peers.relay(self.lab))
            await self.upstream.set(Shape())
            for server in (gateway, relay):  # What is loaded on first use is not a scenario's cost.
                first = calls.call("chat", "gemini", calls.History(), relayed=server is relay)
                (await saturate(server, first, 4, 0.5)).checked()
            yield gateway, relay

    async def _measure(self, name: str, gateway: Server, relay: Server) -> str:
        scenario = SCENARIOS[name]
        call, relayed_call = await scenario.calls(gateway, self.upstream)
        width = scenario.connections
        ours, floor = sides = [Side(gateway, call, False, width), Side(relay, relayed_call, True, width)]
        if name.endswith("/large"):
            usual = SCENARIOS[name.replace("/large", "/usual")]
            sides.append(Side(gateway, (await usual.calls(gateway, self.upstream))[0], False, usual.connections))
        if not scenario.ramp:
            for side in reversed(sides):
                await self.upstream.set(Shape(call=scenario.shape.call, delay=scenario.shape.delay))
                (await saturate(side.server, side.call, side.connections, 0.1)).checked()
            await calls.check_signatures(self.upstream, scenario.signatures)
        most_open = []
        for _ in range(1 if scenario.ramp else self.options.repeats):
            for side in sides:  # In turn, so that a slow spell of the machine hits them all.
                await self.upstream.set(scenario.shape)
                seconds = max(self.options.seconds, 4 * scenario.shape.delay)
                run = await saturate(side.server, side.call, side.connections, seconds, scenario.ramp)
                side.runs.append(run.checked())
                most_open.append((await self.upstream.seen())["most_streams"])

        units = scenario.shape.events if name.startswith("events/") else 1
        our_costs, floor_costs = ([1000 * run.cpu_ms / units for run in side.runs] for side in (ours, floor))
        ratio = ours.cost_over(floor)
        return report.row(
            name,
            report.number(len(call.wire) / 1000),
            report.spread(our_costs),
            report.spread(floor_costs),
            f"**{ratio:.2f}**" if ratio > MOST_OVER_RELAY else f"{ratio:.2f}",
            await self._notes(name, sides, most_open[0]),
        )

    async def _notes(self, name: str, sides: list[Side], most_open: int) -> str:
        ours, floor, *smaller = sides
        scenario, notes = SCENARIOS[name], []
        for usual in smaller:
            growth = ours.cost_over(usual)
            notes.append(f"{growth:.1f}x usual: {report.verdict(growth <= MOST_GROWTH)}")
        if scenario.image_mb or name.endswith("/2048"):
            stalls = [await self._longest_stall_ms(side) for side in (ours, floor) * STALL_REPEATS]
            stall, least = stalls[::2], median(stalls[1::2])
            verdict = report.verdict(median(stall) <= MOST_STALL_MS)
            notes.append(f"stalls a stream {report.spread(stall)} ms (relay {least:.0f}): {verdict}")
        if scenario.shape.delay or scenario.limited:
            rates = [median(run.per_second for run in side.runs) for side in (ours, floor)]
            slowest = [median(run.percentile_ms(99) for run in side.runs) for side in (ours, floor)]
            notes.append("{:.0f}/s (relay {:.0f}), p99 {:.0f} ms (relay {:.0f})".format(*rates, *slowest))
        if scenario.alone:
            notes.append(f"peak {ours.server.peak_memory_mb():.0f} MB (relay {floor.server.peak_memory_mb():.0f})")
        if name == "open-streams":
            met = most_open >= scenario.connections and ours.server.peak_memory_mb() < MOST_STREAMS_MB
            notes.append(f"one run: {most_open} open at once, none failed: {report.verdict(met)}")
        return "; ".join(notes)

    async def _longest_stall_ms(self, side: Side) -> float:
        """The longest wait between another stream's events, less their usual gap, while this call is served."""
        ticking = calls.call("chat", "gemini", calls.History(), stream=True, relayed=side.relayed)

        async def send() -> None:
            await asyncio.sleep(0.2)  # Until the stream is flowing.
            await sender.send(side.call)

        await self.upstream.set(TICKS)
        async with connected(side.server.port, 2) as (watcher, sender):
            waits, sending = [0.0], asyncio.create_task(send())
            while not sending.done():
                await watcher.ask(ticking)
                waits += [later - earlier for earlier, later in pairwise(watcher.reads)]
            await sending
        sender.right_reply(side.call)  # Only now: reading megabytes would hold up the watcher, which shares this loop.
        return 1000 * (max(waits) - TICKS.gap)


async def _py_spy(gateway: Server, file: Path, seconds: float) -> asyncio.subprocess.Process:
    kind = {".svg": "flamegraph", ".json": "speedscope"}.get(file.suffix, "raw")
    flags = f"record --pid {gateway.process.pid} --duration {max(round(seconds), 1)} --rate 200 --nonblocking".split()
    program = Path(sys.executable).with_name("py-spy")
    return await asyncio.create_subprocess_exec(program, *flags, "--format", kind, "--output", file)


async def measure(names: list[str], options: argparse.Namespace) -> bool:
    with open_lab() as lab:
        lab.pin()
        async with canned(lab) as upstream:
            bench = Bench(lab, upstream, options)
            await (bench.hold(names[0]) if options.hold or options.profile else bench.run(names))
            return not bench.failed


def main() -> None:
    parser = report.options(__doc__, "scenarios, such as 'chat/*/plain/small'")
    parser.add_argument("--list", action="store_true", help="name the scenarios, and stop")
    parser.add_argument("--seconds", type=float, default=0.3, help="of each run, or of the profile")
    parser.add_argument("--repeats", type=int, default=7, help="of each run")
    parser.add_argument("--hold", action="store_true", help="print the gateway's pid and keep one scenario going")
    parser.add_argument("--profile", type=Path, metavar="FILE", help="run py-spy on one: .svg, .json or folded text")
    options = parser.parse_args()
    names = report.chosen(SCENARIOS, options.only)
    if options.list:
        print(*names, sep="\n")
        return
    if (options.hold or options.profile) and len(names) > 1:
        parser.error("choose one scenario with --only")
    isolate()
    with suppress(KeyboardInterrupt):
        sys.exit(not uvloop.run(measure(names, options)))


if __name__ == "__main__":
    main()
