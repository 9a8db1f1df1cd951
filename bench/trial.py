"""What the runs that pass or fail share: the emulator, a gateway on it, and a verdict."""

import argparse
import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import uvloop

from bench.lab import KEY, Failed, Lab, Server, caller, isolate, open_lab
from bench.replies import Json
from bench.traffic import LOCATIONS, Client, Outcomes, session

CUTS = [{"cut_after": 2}, {"end_after": 2}, {"error_after": 2}, {"cut_after": 5}, {"end_after": 5}]
"""The ways in which a reply can stop early."""


@dataclass
class Trial:
    lab: Lab
    emulator: Client
    options: argparse.Namespace
    failed: bool = False

    @asynccontextmanager
    async def gateway(self, **settings: Any) -> AsyncIterator[tuple[Server, Client]]:
        """It is stopped at the end, and a crash in its log fails the trial."""
        keys = {"bench": caller(KEY, operator=True), **settings.pop("keys", {})}
        vertex = {"vertex_base_url": self.emulator.url(), "access_token": "bench", "locations": LOCATIONS}
        async with self.lab.gateway(keys=keys, **vertex, **settings) as server:
            yield server, Client(self.emulator.session, lambda: server.url)
            if server.process.poll() is None:
                server.process.terminate()  # A kill would lose the last lines of its log.
                await server.exited()
        if found := crashes(server):
            self.require(False, f"no crash in the log, but {len(found):,}. The first: {found[0]}")

    async def script(self, *rules: Json) -> None:
        """Start afresh with these rules, which apply for ever unless they give `times`."""
        await self.emulator.json("/emulator/reset", {})
        await self.emulator.json("/emulator/script", [{"times": None, **rule} for rule in rules])

    async def stat(self, name: str) -> Any:
        return (await self.emulator.json("/emulator/stats"))[name]

    def require(self, met: bool, criterion: str) -> None:
        print(f"  {'pass' if met else 'FAIL'}  {criterion}")
        self.failed |= not met


Run = Callable[[Trial], Awaitable[None]]


def run_and_exit(runs: Iterable[tuple[str, Run]], options: argparse.Namespace) -> NoReturn:
    """Each named run in turn, on one emulator, with no network but loopback. Exits with 1 if a criterion fails."""
    isolate()
    sys.exit(not uvloop.run(_all_pass(runs, options)))


async def _all_pass(runs: Iterable[tuple[str, Run]], options: argparse.Namespace) -> bool:
    with open_lab() as lab:
        port = lab.port()
        command = [sys.executable, "-m", "gateway", "emulator", "--port", str(port)]
        async with lab.server(command, port) as emulator, session() as http:
            trial = Trial(lab, Client(http, lambda: emulator.url), options)
            for name, run in runs:
                print(name)
                try:
                    await run(trial)
                except Failed as failure:
                    trial.require(False, str(failure))
            return not trial.failed


def crashes(server: Server) -> list[str]:
    # The log gives a crash a field. Python's own traceback is for one that the log could not take.
    lines = server.output.read_text().splitlines()
    return [line for line in lines if '"exception":' in line or line.startswith("Traceback")]


def sometimes(probability: float, *rules: Json) -> list[Json]:
    return [{"probability": probability, "seed": seed, **rule} for seed, rule in enumerate(rules)]


def show(title: str, outcomes: Outcomes) -> None:
    print(f"  {title}: " + ", ".join(f"{count:,} {name}" for name, count in outcomes.most_common()))


async def eventually(condition: Callable[[], Awaitable[bool]], seconds: float, pause: float = 0.1) -> bool:
    deadline = time.monotonic() + seconds
    while not await condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(pause)
    return True
