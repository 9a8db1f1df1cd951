"""Takes a batch from where the last process left it, and shares this worker between the batches that it runs."""

import asyncio
import math
import os
import random
import time
from collections import Counter

from adapters.core import ApiError
from gateway.apis.batches.ending import decide, end
from gateway.apis.batches.records import QUEUED, Batch
from gateway.apis.batches.results import Results
from gateway.apis.batches.run import BatchRun
from gateway.apis.batches.service import Batches
from gateway.auth.callers import Caller
from gateway.auth.refusal import Refusal
from gateway.jobs import Ended, Schedule
from gateway.telemetry.outcome import code_of

MOST_RUNS = 32
"""On one worker. Half of them are kept for callers who have none."""
MOST_PER_CALLER = 4
POLLS_PER_PAUSE = 2
LOOKS_PER_POLL = 8
"""At one caller's waiting batches, however many they are."""
MEMORY_SHARE = 1 / 16
"""Of `limits.in_flight_mb`, for the lines of all batches."""
LAST_WRITE_SECONDS = 2


class BatchDriver:
    noun = "batch"
    most_at_once = MOST_RUNS + 16
    """The rest are for those that wait, which must still end when they are cancelled or expire."""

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
            await records.save_if_changed(batch)
            return await self._pause(batch)
        if batch.outcome is None:
            decide(batch, ("cancelled" if batch.cancelling_at else "expired") if batch.unanswered else "completed")
        try:
            await self._take_over(batch)
            await end(self._batches, batch, results)
        except ApiError as obstacle:
            batch.waiting_for = code_of(obstacle)
            await records.save_if_changed(batch)
            raise
        return Ended(batch.stored)

    async def stop(self) -> None:
        for run in self._runs:
            run.stop()
        if self._runs:
            await asyncio.wait(self._runs.values(), timeout=self._settings.limits.drain_seconds + LAST_WRITE_SECONDS)

    async def close(self) -> None:
        """Nothing is left open."""

    async def _pause(self, batch: Batch) -> float:
        poll = self._settings.tasks.poll_seconds
        rivals = 0 if self._lifecycle.load.is_draining else await self._batches.records.count_unfinished(batch.caller)
        turn = poll * rivals / LOOKS_PER_POLL * random.uniform(0.5, 1.5)
        return max(POLLS_PER_PAUSE * poll, min(turn, batch.expires_at - time.time()))

    async def _take_over(self, batch: Batch) -> None:
        batch.runner = os.urandom(8).hex()
        await self._batches.records.save(batch)

    async def _run(self, batch: Batch, results: Results) -> None:
        """Raises whatever stops it early."""
        caller = self._lifecycle.keyring.for_batch(batch.caller, batch.principal)
        own = self._runs_of[caller.name]
        if own >= MOST_PER_CALLER or len(self._runs) >= (MOST_RUNS / 2 if own else MOST_RUNS):
            raise ApiError(503, "Other batches are running.", QUEUED)
        run = BatchRun(self._batches, batch, results, caller, self._share)
        self._runs[run] = asyncio.get_running_loop().create_future()
        self._runs_of[caller.name] += 1
        try:
            batch.waiting_for = None
            await self._take_over(batch)
            await results.prepare()
            await results.load()
            if results.is_spool_full:
                await results.empty_spool()
            await run.run()
        finally:
            self._runs.pop(run).set_result(None)
            self._runs_of -= Counter([caller.name])
        if run.obstacle:
            raise run.obstacle

    def _share(self, caller: Caller) -> tuple[float, float]:
        """Lines and bytes: alike for each caller, and then for each of its batches."""
        limits, own = self._settings.limits, self._runs_of[caller.name]
        lines = min(self._settings.batches.concurrency, limits.requests_in_flight / 4) / len(self._runs_of)
        memory = limits.in_flight_mb * 2**20 * MEMORY_SHARE / len(self._runs_of)
        return min(lines, _most_lines(caller) if caller.is_rationed else lines) / own, memory / own


def _is_over(batch: Batch) -> bool:
    return bool(batch.outcome or batch.cancelling_at or not batch.unanswered or time.time() > batch.expires_at)


def _most_lines(caller: Caller) -> float:
    """More at once would only be refused."""
    allowances = filter(None, (caller.settings, caller.team))
    return min(most or math.inf for each in allowances for most in (each.concurrency, each.requests_per_minute))
