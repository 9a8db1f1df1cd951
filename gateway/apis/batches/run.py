"""One process's turn at a batch: it sends the lines that have no result, until none is left or it must stop."""

import asyncio
import time
from bisect import bisect
from collections.abc import Callable, Coroutine
from contextlib import aclosing, suppress
from itertools import accumulate
from typing import Any

from adapters.core import ApiError
from adapters.planning.recovery import FLEX
from gateway.apis.batches.line import Line
from gateway.apis.batches.patience import Patience
from gateway.apis.batches.reading import lines_left
from gateway.apis.batches.records import Batch
from gateway.apis.batches.results import SPOOL_BYTES, Result, Results
from gateway.apis.batches.service import Batches
from gateway.apis.batches.window import Window
from gateway.auth.refusal import Refusal
from gateway.billing.budgets import SPENT
from gateway.concurrency.lull import lull
from gateway.context import Charge, RequestContext
from gateway.store import StoreError
from gateway.telemetry.outcome import code_of

GATHER_SECONDS = 0.02
"""Results that come within this time share one write."""
LAST_CALLS_SECONDS = 600
"""Once it stops, the calls that are with Vertex have this long to end. They are paid for."""
LINES_AT_A_TIME = 16
"""Then other requests get their turn."""
FIRST_IMAGE_BYTES = 2 * 1024 * 1024
STOPPED = "batch_stopped"


class BatchRun:
    def __init__(
        self, batches: Batches, batch: Batch, results: Results, share: Callable[[], tuple[float, float]]
    ) -> None:
        self.obstacle: BaseException | None = None
        """What has stopped it, other than a cancel, the end of its window or that of this process."""
        self._batches, self._batch, self._results, self._lifecycle = batches, batch, results, batches.lifecycle
        first_result = FIRST_IMAGE_BYTES if batches.endpoints[batch.endpoint].batches == "image" else 0
        self._window = Window(share, first_result, self._lifecycle.settings.retries.backoff_seconds)
        self._workers: dict[asyncio.Task[None], Line | None] = {}
        """The task that reads the file, and one for each open line, with its try if it has one running."""
        self._unsaved: list[tuple[Result, int]] = []
        """With the size of each one's request."""
        self._has_news = asyncio.Event()
        self._stopped_at: float | None = None

    def stop(self, obstacle: BaseException | None = None) -> None:
        """No more is sent, and what Vertex is working on is waited for."""
        self.obstacle = self.obstacle or obstacle
        self._stopped_at = self._stopped_at or time.monotonic()
        self._has_news.set()

    async def run(self) -> None:
        """Raises Conflict if another process has taken the batch."""
        self._start(self._feed())
        watcher = asyncio.create_task(self._watch())
        try:
            while self._workers or self._unsaved:
                await self._has_news.wait()
                await asyncio.sleep(GATHER_SECONDS)
                self._has_news.clear()
                if self._stopped_at:
                    self._end_unbilled(self._stopped_at)
                await self._save()
        finally:
            for task in (tasks := [watcher, *self._workers]):
                task.cancel()
            await asyncio.wait(tasks)

    async def _watch(self) -> None:
        batch = self._batch
        while True:
            await asyncio.sleep(self._lifecycle.settings.tasks.poll_seconds)
            with suppress(ApiError):
                await self._batches.records.look_for_cancels(batch)
            if self._stopped_at or batch.cancelling_at or time.time() > batch.expires_at:
                self.stop()
            self._has_news.set()

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._workers[task := asyncio.create_task(work)] = None
        task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[None]) -> None:
        del self._workers[task]
        self._has_news.set()
        if not task.cancelled() and (error := task.exception()):
            self.stop(error)

    def _end_unbilled(self, stopped_at: float) -> None:
        is_late = time.monotonic() - stopped_at > LAST_CALLS_SECONDS
        for task, line in self._workers.items():
            if line is None:
                task.cancel()
            elif is_late or not line.may_be_billed:
                line.interrupt(ApiError(503, "The batch has stopped.", STOPPED))

    async def _feed(self) -> None:
        async with aclosing(lines_left(self._batches.files.blobs, self._batch, self._results.is_done)) as lines:
            count = 0
            async for position, raw in lines:
                await self._window.admit(len(raw))
                self._start(self._work(position, raw))
                if (count := count + 1) % LINES_AT_A_TIME == 0:
                    await lull()

    async def _work(self, position: int, raw: bytes) -> None:
        """The line keeps its place in the window until its result is saved."""
        batch, window, task = self._batch, self._window, asyncio.current_task()
        assert task
        patience = Patience(window.successes)
        charge: Charge | None = None
        while not (self._stopped_at or self._lifecycle.load.is_draining):
            line = self._workers[task] = Line(self._batches, batch, raw)
            line.caller = self._lifecycle.keyring.for_batch(batch.caller)
            written, error = await line.run(), line.error
            if line.total:
                charge = charge + line.total if charge else line.total
            if error is None:
                window.note_success(len(written))
                batch.waiting_for = None
            else:
                await self._raise_if_fatal(line, error)
                if error is line.interruption:
                    break
                if patience.allows_retry(line, error, window.successes):
                    batch.waiting_for, self._workers[task] = code_of(error), None
                    await asyncio.sleep(max(window.note_failure(line.started), error.retry_after or 0))
                    window.leave()
                    await window.enter()
                    continue
            is_flex = bool(line.usage and line.usage.tier == FLEX)
            self._unsaved.append((Result(position, written, error is None, is_flex, charge), len(raw)))
            return
        self.stop()

    async def _raise_if_fatal(self, line: Line, error: ApiError) -> None:
        """If no other line could do better."""
        if isinstance(error, Refusal):
            raise error
        if error.code == SPENT:
            context = RequestContext(line.operation, line.caller)
            context.user = self._batch.user
            await self._batches.require_money(context)

    async def _save(self) -> None:
        batch, records = self._batch, self._batches.records
        if not self._unsaved and records.write(batch).value != batch.stored:
            await records.save(batch)
        if not self._unsaved:
            return
        count = 1 + bisect([*accumulate(len(result.line) for result, _ in self._unsaved)], SPOOL_BYTES)
        group, self._unsaved = self._unsaved[:count], self._unsaved[count:]
        if self._unsaved:
            self._has_news.set()
        with suppress(StoreError):  # Usage goes first, so that no result is kept whose cost a crash has lost.
            await self._batches.pipeline.ledger.at_once.flush()
        await self._results.add([result for result, _ in group])
        for _, size in group:
            self._window.leave()
            self._window.discharge(size)
        if self._results.is_spool_full and not self.obstacle:
            try:
                await self._results.empty_spool()
            except ApiError as error:
                self.stop(error)
