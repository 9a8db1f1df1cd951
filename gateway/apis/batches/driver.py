"""Takes a batch from where the last process left it, and shares this worker between the batches that it runs."""

import asyncio
import math
import os
import time
from collections import Counter
from functools import partial

from adapters.core import ApiError
from gateway.apis.batches.ending import decide, end
from gateway.apis.batches.records import Batch
from gateway.apis.batches.results import Results
from gateway.apis.batches.run import BatchRun
from gateway.apis.batches.service import Batches
from gateway.auth.callers import Caller
from gateway.auth.refusal import Refusal
from gateway.jobs import Ended, Schedule
from gateway.telemetry.outcome import code_of

MOST_PER_CALLER = 4
"""On one worker. A caller's other batches wait for these."""
POLLS_PER_PAUSE = 2
MEMORY_SHARE = 1 / 16
"""Of `limits.in_flight_mb`, for the lines of all batches."""
LAST_WRITE_SECONDS = 2
QUEUED = "queued"


class BatchDriver:
    noun = "batch"
    most_at_once = 32

    def __init__(self, batches: Batches) -> None:
        self.schedule: Schedule = batches.records
        self._batches, self._lifecycle, self._settings = batches, batches.lifecycle, batches.lifecycle.settings
        self._runs: dict[BatchRun, asyncio.Future[None]] = {}
        """Each with a future that is done when it has saved its last result."""
        self._runs_of: Counter[str] = Counter()

    def may_take(self, key: str) -> bool:
        return not self._lifecycle.load.is_draining

    async def advance(self, key: str) -> float | Ended:
        records = self._batches.records
        batch = await records.read(key)
        if batch is None or batch.ended_at:
            return Ended(batch.stored if batch else None)
        results = Results(records, self._batches.files.blobs, batch)
        if not _is_over(batch):
            try:
                await self._run(batch, results)
            except ApiError as obstacle:
                if obstacle.status == 503 or isinstance(obstacle, Refusal):
                    batch.waiting_for = code_of(obstacle)
                elif batch.unanswered:
                    decide(batch, "failed", obstacle)
        if not _is_over(batch):
            await records.save(batch)
            return POLLS_PER_PAUSE * self._settings.tasks.poll_seconds
        if batch.outcome is None:
            decide(batch, ("cancelled" if batch.cancelling_at else "expired") if batch.unanswered else "completed")
        await self._take_over(batch, results)
        await end(self._batches, batch, results)
        return Ended(batch.stored)

    async def stop(self) -> None:
        for run in self._runs:
            run.stop()
        if self._runs:
            await asyncio.wait(self._runs.values(), timeout=self._settings.limits.drain_seconds + LAST_WRITE_SECONDS)

    async def close(self) -> None:
        """Nothing is left open."""

    async def _take_over(self, batch: Batch, results: Results) -> None:
        batch.runner = os.urandom(8).hex()
        await self._batches.records.save(batch)
        await results.load()

    async def _run(self, batch: Batch, results: Results) -> None:
        """Raises whatever stops it early."""
        caller = self._lifecycle.keyring.for_batch(batch.caller)
        if self._runs_of[caller.name] >= MOST_PER_CALLER:
            raise ApiError(503, "The caller's other batches are running.", QUEUED)
        run = BatchRun(self._batches, batch, results, partial(self._share, caller.name, _most_lines(caller)))
        self._runs[run] = asyncio.get_running_loop().create_future()
        self._runs_of[caller.name] += 1
        try:
            batch.waiting_for = None
            await self._take_over(batch, results)
            if results.is_spool_full:
                await results.empty_spool()
            await run.run()
        finally:
            self._runs.pop(run).set_result(None)
            self._runs_of -= Counter([caller.name])
        if run.obstacle:
            raise run.obstacle

    def _share(self, caller: str, most_lines: float) -> tuple[float, float]:
        """Lines and bytes: alike for each caller, and then for each of its batches."""
        limits, own = self._settings.limits, self._runs_of[caller]
        lines = min(self._settings.batches.concurrency, limits.requests_in_flight / 4) / len(self._runs_of)
        return min(lines, most_lines) / own, limits.in_flight_mb * 2**20 * MEMORY_SHARE / len(self._runs_of) / own


def _is_over(batch: Batch) -> bool:
    return bool(batch.outcome or batch.cancelling_at or not batch.unanswered or time.time() > batch.expires_at)


def _most_lines(caller: Caller) -> float:
    """More at once would only be refused."""
    allowances = filter(None, (caller.settings, caller.team))
    return min(most or math.inf for each in allowances for most in (each.concurrency, each.requests_per_minute))
