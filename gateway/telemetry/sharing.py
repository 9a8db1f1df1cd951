"""Workers pool their metrics through a folder, a file each.

A scrape adds up the files alone, the scraped worker's own included. Each file only grows and outlives its worker, so
no counter goes backwards, whichever worker answers and whichever has died.
"""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import orjson
from prometheus_client import CollectorRegistry, Metric, generate_latest

PUBLISH_SECONDS = 1
GAUGES_EXPIRE_SECONDS = 5
HEALTHY, RELOAD_FAILED = "gateway_target_healthy", "gateway_settings_reload_failed"
_NOT_SUMMED: dict[str, Callable[[list[float]], float]] = {HEALTHY: min, RELOAD_FAILED: max}
log = logging.getLogger(__name__)

Snapshot = list[tuple[str, str, str, list[tuple[str, dict[str, str], float]]]]
"""One worker's families: each one's name, meaning, type and samples. It survives a trip through JSON."""


def snapshot(registry: CollectorRegistry) -> Snapshot:
    return [
        (each.name, each.documentation, each.type, [one[:3] for one in each.samples]) for each in registry.collect()
    ]


def render(snapshots: list[Snapshot]) -> bytes:
    families: dict[str, Metric] = {}
    series: dict[tuple[str, str, tuple[tuple[str, str], ...]], list[float]] = {}
    for family, meaning, kind, samples in chain(*snapshots):
        families.setdefault(family, Metric(family, meaning, kind))
        for name, labels, value in samples:
            if not name.endswith("_created"):
                series.setdefault((family, name, tuple(labels.items())), []).append(value)
    for (family, name, pairs), values in series.items():
        families[family].add_sample(name, dict(pairs), _NOT_SUMMED.get(name, sum)(values))
    merged: Any = SimpleNamespace(collect=families.values)
    return generate_latest(merged)


class SharedFolder:
    def __init__(self, folder: Path, totals: CollectorRegistry, gauges: Callable[[], Snapshot]) -> None:
        self._file = folder / f"{os.urandom(8).hex()}.json"  # A pid may come round again.
        self._totals, self._gauges = totals, gauges
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="metrics")  # One, so that writes keep their order.
        self._is_failing = False

    @asynccontextmanager
    async def publishing(self) -> AsyncIterator[None]:
        publisher = asyncio.create_task(self._keep_publishing(), name="metrics")
        try:
            yield
        finally:
            publisher.cancel()
            await self._publish(gauges_last=0)
            self._thread.shutdown(wait=False)

    async def gather(self) -> list[Snapshot]:
        await self._publish()
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._read_all)

    async def _keep_publishing(self) -> None:
        while True:
            await self._publish()
            await asyncio.sleep(PUBLISH_SECONDS)

    async def _publish(self, gauges_last: float = GAUGES_EXPIRE_SECONDS) -> None:
        expiry = time.monotonic() + gauges_last
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._write, self._gauges(), expiry)
        except OSError as error:
            if not self._is_failing:
                log.warning("This worker's metrics cannot be shared: %s", error)
            self._is_failing = True
        else:
            self._is_failing = False

    def _write(self, gauges: Snapshot, expiry: float) -> None:
        draft = self._file.with_suffix(".draft")
        draft.write_bytes(orjson.dumps([snapshot(self._totals), gauges, expiry]))
        draft.replace(self._file)

    def _read_all(self) -> list[Snapshot]:
        snapshots = []
        for file in sorted(self._file.parent.glob("*.json")):  # In one order, so that sums round alike.
            totals, gauges, expiry = orjson.loads(file.read_bytes())
            snapshots.append(totals + gauges if time.monotonic() < expiry else totals)
        return snapshots
