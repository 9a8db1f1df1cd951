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
from gateway.apis.batches.footprint import foreseen_bytes
from gateway.apis.batches.line import Line
from gateway.apis.batches.patience import Patience
from gateway.apis.batches.reading import lines_left
from gateway.apis.batches.records import Batch
from gateway.apis.batches.results import SPOOL_BYTES, Result, Results
from gateway.apis.batches.service import Batches
from gateway.apis.batches.window import Window
from gateway.auth.callers import Caller
from gateway.auth.refusal import Refusal
from gateway.billing.budgets import SPENT
from gateway.concurrency.lull import lull
from gateway.context import RequestContext
from gateway.store import StoreError
from gateway.telemetry.outcome import code_of

GATHER_SECONDS = 0.02
"""Results that come within this time share one write."""
LAST_CALLS_SECONDS = 600
"""Once it stops, the calls that are with Vertex have this long to end. They are paid for."""
LINES_AT_A_TIME = 16
"""Then other requests get their turn."""
STOPPED = "batch_stopped"
Share = Callable[[Caller], tuple[float, float]]


class BatchRun:
    def __init__(self, batches: Batches, batch: Batch, results: Results, caller: Caller, share: Share) -> None:
        self.obstacle: BaseException | None = None
        """What has stopped it, other than a cancel, the end of its window or that of this process."""
        self._batches, self._batch, self._results, self._lifecycle = batches, batch, results, batches.lifecycle
        self._caller = caller
        """As it was for the latest try, since its limits may change."""
        self._window = Window(lambda: share(self._caller), self._lifecycle.settings.retries.backoff_seconds)
        self._workers: dict[asyncio.Task[None], Line | None] = {}
        """The task that reads the file, and one for each open line, with its try if it has one running."""
        self._unsaved: list[tuple[Result, int]] = []
        """With the size that each has in the window."""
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
                foreseen = await foreseen_bytes(self._batches, self._batch, raw)
                await self._window.admit(len(raw) + foreseen)
                self._start(self._work(position, raw, foreseen))
                if (count := count + 1) % LINES_AT_A_TIME == 0:
                    await lull()

    async def _work(self, position: int, raw: bytes, foreseen: int) -> None:
        """The line keeps its place in the window until its result is saved."""
        batch, window, task = self._batch, self._window, asyncio.current_task()
        assert task
        patience = Patience(window.successes)
        while not (self._stopped_at or self._lifecycle.load.is_draining):
            line = self._workers[task] = Line(self._batches, batch, raw)
            line.caller = self._caller = self._current_caller()
            written, error = await line.run(), line.error
            if line.total:
                batch.totals.add(line.total.usage, line.total.cost)
            if error is None:
                window.note_success(len(written) + line.fetched - foreseen)
                batch.waiting_for = None
            else:
                await self._raise_if_fatal(line, error)
                if error is line.interruption:
                    break
                if patience.allows_retry(line, error, window.successes):
                    batch.waiting_for, self._workers[task] = code_of(error), None
                    await self._pause(line.caller, max(window.note_failure(line.started), error.retry_after or 0))
                    window.leave()
                    await window.enter()
                    continue
            is_flex = bool(line.usage and line.usage.tier == FLEX)
            self._unsaved.append((Result(position, written, error is None, is_flex), len(raw) + foreseen))
            return
        self.stop()

    def _current_caller(self) -> Caller:
        return self._lifecycle.keyring.for_batch(self._batch.caller, self._batch.principal)

    async def _pause(self, caller: Caller, seconds: float) -> None:
        """It ends early if the caller changes, as the limit that it waits for may have been raised."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            await asyncio.sleep(min(left, self._lifecycle.settings.tasks.poll_seconds))
            if self._current_caller() != caller:
                return

    async def _raise_if_fatal(self, line: Line, error: ApiError) -> None:
        """If no other line could do better."""
        if isinstance(error, Refusal):
            raise error
        if error.code == SPENT:
            context = RequestContext(line.operation, line.caller)
            context.user = self._batch.user
            await self._batches.require_money(context)

    async def _save(self) -> None:
        if not self._unsaved:
            await self._batches.records.save_if_changed(self._batch)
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
