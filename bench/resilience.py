"""The gateway under outages, restarts and a long soak, against the emulator. Exits with 1 if a criterion fails."""

import asyncio
import time

from bench import report
from bench.rolling import rolling
from bench.soak import soak
from bench.traffic import HUNG, LOCATIONS, TRUNCATED, WHOLE, many
from bench.trial import CUTS, Trial, eventually, run_and_exit, show, sometimes

AT_ONCE = 100
STREAMS = 200


async def failover(trial: Trial) -> None:
    """The preferred location is dead, and the other two answer 30% of requests with 429."""
    count = trial.options.requests or 5000
    async with trial.gateway() as (_, client):
        await trial.script({"location": LOCATIONS[0], "drop": True}, *sometimes(0.3, {"status": 429}))
        outcomes = await many(client.mixed, count, AT_ONCE)
        show("outcomes", outcomes)
        print(f"  upstream requests: {await trial.stat('by_location')}")
        trial.require(outcomes[WHOLE] >= 0.99 * count, f"at least 99% succeed: {outcomes[WHOLE] / count:.2%}")

        # Those faults all come before a reply begins, so they give it little chance to be truncated.
        await trial.script(*sometimes(0.1, *CUTS))
        cut = await many(client.mixed, count // 5, AT_ONCE)
        show("then, with replies cut short", cut)
        outcomes += cut
        trial.require(not outcomes[TRUNCATED] and not outcomes[HUNG], "none is silently truncated, and none hangs")


async def amplification(trial: Trial) -> None:
    """Every location answers 503."""
    count = trial.options.requests or 5000
    async with trial.gateway() as (_, client):
        await trial.script({"status": 503})
        outcomes = await many(client.mixed, count, AT_ONCE)
    show("outcomes", outcomes)
    seen = await trial.stat("requests")
    trial.require(all(name.startswith("status 5") for name in outcomes), "every client is told")
    trial.require(seen <= 1.6 * count, f"upstream sees at most 1.6x the load: {seen:,}, or {seen / count:.2f}x")


async def sigterm(trial: Trial) -> None:
    """The signal comes while every stream is part of the way through."""

    async def all_open() -> bool:
        return bool(await trial.stat("open_streams") == STREAMS)

    async with trial.gateway() as (server, client):
        await trial.script({"stall_after": 4, "stall": trial.options.seconds})
        streams = asyncio.create_task(many(lambda chance: client.converse(chance, stream=True), STREAMS, STREAMS))
        trial.require(await eventually(all_open, 20), f"{STREAMS} streams are open at the signal")
        signalled = time.monotonic()
        server.process.terminate()
        outcomes, code = await streams, await server.exited()
    show("outcomes", outcomes)
    trial.require(outcomes[WHOLE] == STREAMS, "none is lost")
    trial.require(code == 0, f"a clean exit: {code}, after {time.monotonic() - signalled:.1f} s")


RUNS = {run.__name__: run for run in (failover, amplification, sigterm, rolling, soak)}


def main() -> None:
    parser = report.options(__doc__, ", ".join(RUNS))
    parser.add_argument("--requests", type=int, help="in place of 5,000, or the soak's 200,000")
    parser.add_argument("--seconds", type=float, default=4, help="that a stream lasts, and between two restarts")
    parser.add_argument("--repeats", type=int, default=1, help="of each run")
    options = parser.parse_args()
    run_and_exit([(name, RUNS[name]) for name in report.chosen(RUNS, options.only)] * options.repeats, options)


if __name__ == "__main__":
    main()
