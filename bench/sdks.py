"""What each route costs through its official SDK: at a gateway's first call, and on small and large inputs.

Each row has a new gateway. Vertex is the emulator. Exits with 1 if a reply is wrong.
"""

import asyncio
import time
from datetime import UTC, datetime
from functools import partial
from statistics import median
from typing import NamedTuple

import psutil

from bench import report
from bench.lab import Failed, Server
from bench.sdks_cases import CASES, CLIENT_ID, Case, Clients
from bench.trial import Trial, run_and_exit

AFTERMATH_SECONDS = 0.005
"""For what the gateway does once its reply has gone."""
LEGEND = """
Times are in ms, and are medians but for the first. Each is of one use, which can be several requests.
CPU is the gateway's. Wait is the history's duration_ms less upstream_ms, so it lacks work that is done while a
call to Vertex is open, and routes that leave no record. KB is all that a large use moved, to and from the gateway."""


class Use(NamedTuple):
    cpu_ms: float
    wait_ms: float
    requests: int
    kilobytes: float


def cpu_seconds(gateway: Server) -> float:
    """With that of the decoders that have ended."""
    times = gateway.process.cpu_times()
    return gateway.cpu_seconds() + times.children_user + times.children_system


def use(gateway: Server, clients: Clients, case: Case, size: int) -> Use:
    began, moved, cpu = datetime.now(UTC), psutil.net_io_counters().bytes_sent, cpu_seconds(gateway)
    try:
        is_right = case(clients, size)
    except Exception as error:  # Each SDK has its own.
        raise Failed(f"at size {size}: {error!r:.300}") from error
    if not is_right:
        raise Failed(f"at size {size}: a wrong reply")
    time.sleep(AFTERMATH_SECONDS)
    cpu, moved = cpu_seconds(gateway) - cpu, psutil.net_io_counters().bytes_sent - moved
    records = clients.json(f"/v1/requests?client_request_id={CLIENT_ID}&limit=500&from={began:%FT%T.%fZ}")["data"]
    wait_ms = sum(each["duration_ms"] - each.get("upstream_ms", 0) for each in records)
    return Use(1000 * cpu, wait_ms, len(records), moved / 1000)


def cells(gateway: Server, case: Case, large: int, repeats: int) -> list[str]:
    figures = []
    with Clients(gateway.url) as clients:
        for size, count in ((1, 1), (1, repeats), (large, repeats)):
            uses = [use(gateway, clients, case, size) for _ in range(count)]
            usual = Use(*map(median, zip(*uses, strict=True)))
            figures += [report.number(usual.cpu_ms), report.number(usual.wait_ms) if usual.requests else ""]
    return [*figures, f"{usual.kilobytes:,.0f}", f"{usual.requests or 1:.0f}"]


async def measure(names: list[str], trial: Trial) -> None:
    columns = [f"{size}: {figure}" for size in ("First", "Small", "Large") for figure in ("CPU", "wait")]
    print(report.heading("Case", *columns, "KB", "Requests"))
    trial.lab.pin()
    for name in names:
        await trial.script()
        async with trial.gateway() as (gateway, _):
            await gateway.settle()
            try:
                row = await asyncio.to_thread(cells, gateway, CASES[name], trial.options.large, trial.options.repeats)
            except Failed as failure:
                trial.failed, row = True, [f"**failed** {failure}"]
        print(report.row(name, *row))
    print(LEGEND)


def main() -> None:
    parser = report.options(__doc__, "cases, such as 'openai/chat/*'")
    parser.add_argument("--large", type=int, default=100, help="how many times a small input a large one is, up to 100")
    parser.add_argument("--repeats", type=int, default=3, help="of each size")
    options = parser.parse_args()
    run_and_exit([("Routes through their SDKs\n", partial(measure, report.chosen(CASES, options.only)))], options)


if __name__ == "__main__":
    main()
