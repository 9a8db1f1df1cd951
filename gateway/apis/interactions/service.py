"""A task's life: stored, created upstream once, looked at, and finished once."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any, TypeVar

from cachetools import TTLCache

from adapters.core import ApiError, Json, Usage
from adapters.interactions import protocol as interactions
from gateway.apis.interactions import calls
from gateway.apis.interactions.calls import Reading
from gateway.apis.interactions.placement import route_of
from gateway.apis.interactions.records import (
    TaskRecord,
    TaskRecords,
    cancelled,
    error_of,
    expired,
    finished,
    project_field,
    starting,
)
from gateway.auth.callers import ANONYMOUS, Caller
from gateway.billing.ledger import NO_CHARGE
from gateway.billing.subjects import Payer
from gateway.context import RequestContext
from gateway.pipeline import Call, Pipeline, was_refused
from gateway.routing.router import Route, Router
from gateway.settings.keys import Allowance, CallerSettings
from gateway.settings.tasks import TaskSettings
from gateway.store import Conflict, Delete, Operation, Store

log = logging.getLogger(__name__)

Result = TypeVar("Result")
SHUTDOWN_SECONDS = 10
MAX_SLOWDOWN = 30
REASON_SECONDS = 3
MISS_SECONDS = 60
"""How long a reason that Vertex did not give is not asked for again."""
MAX_MISSES = 4096
_NO_ANSWER = ("upstream_timeout", "upstream_disconnected")
"""After these, a create is probably being worked on, and billed."""


class Tasks:
    def __init__(
        self, settings: TaskSettings, store: Store, router: Router, pipeline: Pipeline, on_finish: Callable[[str], None]
    ) -> None:
        self.settings, self.router, self.pipeline, self.ledger = settings, router, pipeline, pipeline.ledger
        self.records = TaskRecords(store, settings)
        self.throttle = calls.DownloadThrottle()
        self.launching: set[str] = set()
        """The keys of the tasks that this process is creating, even if a blocked loop has let their leases lapse."""
        self._on_finish = on_finish
        self._jobs: set[asyncio.Task[Any]] = set()
        self._misses: TTLCache[str, bool] = TTLCache(MAX_MISSES, MISS_SECONDS)

    async def close(self) -> None:
        self.pipeline.lanes.close()  # A create that waits for room is then known to have been refused.
        if self._jobs:  # Above all creates, whose outcome would be unknown.
            await asyncio.wait(self._jobs, timeout=SHUTDOWN_SECONDS)
        for job in self._jobs:
            job.cancel()

    async def to_the_end(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Do work that goes on even if the caller is cancelled."""
        job = self.start(work)
        await asyncio.wait([job])
        return job.result()

    def start(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        job = asyncio.create_task(work)
        self._jobs.add(job)
        job.add_done_callback(self._forget)
        return job

    def context_for(self, caller_name: str) -> RequestContext:
        """For work on a task that its caller was admitted to."""
        context = RequestContext("task", Caller(caller_name, ANONYMOUS.settings))
        context.is_admitted = context.charged_elsewhere = True
        return context

    def pause(self, task: TaskRecord) -> float:
        """Until the next look."""
        least = self.settings.poll_seconds
        return min(max((time.time() - task.created_at) / MAX_SLOWDOWN, least), least * MAX_SLOWDOWN)

    async def launch(self, context: RequestContext, task: TaskRecord, route: Route, call: calls.Launch) -> TaskRecord:
        """Send the create of a task that is stored and held. Nothing else ever sends one."""
        lease = self.records.renewing(lambda: self.records.hold(task.key))
        self.launching.add(task.key)
        call.task = task
        try:
            try:
                accepted = await self.pipeline.complete(context, route, call)
            except ApiError as failure:
                error = failure if was_refused(failure) else calls.outcome_unknown(str(failure))
                with suppress(ApiError):
                    await self.fail(task, error, await self._estimate(task) if failure.code in _NO_ANSWER else None)
                raise error from None
            assert context.target
            while True:  # This is the only copy of Vertex's id, so it must outlast an outage of the store.
                try:
                    return await self._accept(task, accepted, project_field(context.target, Payer.of(context)), lease)
                except Conflict:
                    pass
                except ApiError as error:
                    if error.status != 503:
                        raise
                    await asyncio.sleep(self.settings.poll_seconds)
        finally:
            lease.cancel()
            self.launching.discard(task.key)

    async def look(
        self, context: RequestContext, record: TaskRecord, keep: int = 0
    ) -> tuple[TaskRecord, Reading | None]:
        """Fetch an interaction, and finish its task if it has ended. A failed one may have nothing to read."""
        if record.upstream_id is None:
            return record, None
        try:
            reading = await self.ask(context, record, calls.Fetch(record, self.throttle, keep))
        except ApiError as error:
            # That this gateway may not ask says nothing of the task, which another may yet finish.
            if record.is_running and error.status in (400, 410) and error.code != "location_not_allowed":
                return await self._lose(record, error), None
            if record.error and error.status in (400, 410):
                is_repeated = record.lacks_reason and error.code == record.error["code"]
                return (self.records.with_reason(record, _reason(error)) if is_repeated else record), None
            raise
        if record.is_running:
            record = await self._note(record, reading)
        if record.lacks_reason and (failure := reading.find_failure(record)):
            record = self.records.with_reason(record, failure)
        return record, reading

    async def explained(self, task: TaskRecord) -> TaskRecord:
        """With Vertex's message if it has failed, as far as Vertex gives that promptly."""
        if task.lacks_reason and task.key not in self._misses:
            with suppress(ApiError, TimeoutError):
                async with asyncio.timeout(REASON_SECONDS):
                    task, _ = await self.look(self.context_for(task.caller), task)
            if task.lacks_reason:
                self._misses[task.key] = True
        return task

    async def run(self, context: RequestContext, record: TaskRecord, call: Call[Result]) -> AsyncGenerator[Result]:
        """The outputs of a call about an interaction that Vertex once had. Close it if you leave early."""
        context.is_admitted = context.charged_elsewhere = True  # Reading an interaction is no new use of its model.
        try:
            async with aclosing(self.pipeline.run(context, route_of(self.router, record), call)) as outputs:
                async for output in outputs:
                    yield output
        except ApiError as error:
            if error.status != 404:
                raise
            if record.is_running and time.time() - record.created_at < self.settings.missing_seconds:
                message = f"Vertex AI does not show {record.id} yet."
                raise ApiError(503, message, "task_not_visible", retry_after=1) from None
            raise expired(record) from None

    async def ask(self, context: RequestContext, record: TaskRecord, call: Call[Result]) -> Result:
        """As `run`, for a call that gives just one output."""
        (output,) = [output async for output in self.run(context, record, call)]
        return output

    async def poll(self, task: TaskRecord) -> TaskRecord:
        """Take a running task a step further. Its lease has lapsed, so no process is still creating it."""
        if task.upstream_id is None:
            if await self.records.take_unsent(task):
                return await self.fail(task, ApiError(503, "The gateway stopped before sending it.", "shutting_down"))
            error = calls.outcome_unknown("The gateway stopped while sending it.")
            return await self.fail(task, error, await self._estimate(task))
        try:
            task, _ = await self.look(self.context_for(task.caller), task)
        except ApiError:
            if not task.is_expired:
                raise
        return await self._lose(task, expired(task)) if task.is_running and task.is_expired else task

    async def cancel(
        self, context: RequestContext, record: TaskRecord, keep: int = 0
    ) -> tuple[TaskRecord, Reading | None]:
        if record.upstream_id is None and record.is_running:
            if not await self.records.take_unsent(record):
                raise starting(record)
            ending = self._finish(record, None, status="cancelled", error=_reason(cancelled(record)))
            return await self.to_the_end(ending), None
        if record.status != "cancelled":
            if record.is_task and not record.is_running:
                raise finished(record)
            try:
                await self.ask(context, record, calls.Command(record, method="POST", verb="/cancel"))
            except ApiError as error:
                if error.status != 409 or not record.is_task:
                    raise
                record, _ = await self.look(context, record)  # It has ended since the last look.
                if record.status != "cancelled":
                    raise (error if record.is_running else finished(record)) from None
        return await self.look(context, record, keep)

    async def delete(self, context: RequestContext, record: TaskRecord) -> None:
        """A running task is cancelled first, and must end, so that what it used is counted."""
        if record.is_running:
            try:
                record, _ = await self.cancel(context, record)
            except ApiError as error:
                if error.status not in (400, 409, 410) or record.upstream_id is None:
                    raise
                record, _ = await self.look(context, record)
        if record.is_running:
            message = f"{record.id} is being cancelled. Delete it when it has stopped."
            raise ApiError(409, message, "task_running", retry_after=1)
        if record.upstream_id:
            try:
                await self.ask(context, record, calls.Command(record, method="DELETE"))
            except ApiError as error:
                if error.status != 410:
                    raise
        await self.records.batch(*self.records.erase(record))

    async def fail(self, task: TaskRecord, error: ApiError, usage: Usage | None = None) -> TaskRecord:
        return await self.to_the_end(self._finish(task, usage, status="failed", error=_reason(error)))

    async def _accept(self, task: TaskRecord, accepted: Json, project: str, lease: asyncio.Task[None]) -> TaskRecord:
        """It also revives a task that was given up as unknown while this process was cut off from the store."""
        task = await self.records.get(task.caller, task.id)
        if task.upstream_id:
            return task
        status = "queued" if accepted["status"] == "queued" else "in_progress"
        task = replace(task, upstream_id=accepted["id"], project=project, status=status, error=None, finished_at=None)
        lease.cancel()
        return await self.records.swap(task, *self.records.hold(task.key, self.pause(task)))

    async def _lose(self, task: TaskRecord, error: ApiError) -> TaskRecord:
        """Vertex will not show how it ended. A video that it accepted and never refused was probably billed."""
        return await self.fail(task, error, await self._estimate(task) if error.status == 410 else None)

    async def _note(self, task: TaskRecord, reading: Reading) -> TaskRecord:
        interaction = reading.interaction
        status = interaction["status"]
        if status not in interactions.SETTLED:
            if status != task.status and status in ("queued", "in_progress"):
                with suppress(Conflict):
                    return await self.records.swap(replace(task, status=status))
            return task
        usage, video = interactions.read_usage(interaction), reading.locate_video()
        if failure := reading.find_failure(task):
            return await self.to_the_end(self._finish(task, usage, status="failed", error=failure))
        if not usage and (video or status == "completed"):
            usage = await self._estimate(task)
        return await self.to_the_end(self._finish(task, usage, status=status, video=video))

    async def _finish(self, task: TaskRecord, usage: Usage | None, **outcome: Any) -> TaskRecord:
        """The new state and the charge are one atomic step, which only the first to try can take."""
        upstream_id = task.upstream_id
        if usage and not usage.tier and await self.records.is_deferred(task):
            usage = replace(usage, tier=interactions.DEFERRED)
        payer = await self.records.payer(task)
        context = self._final_context(task, payer, usage)
        while task.is_running and task.upstream_id == upstream_id:
            ended = replace(task, finished_at=time.time(), cost=context.cost, **outcome)
            operations: list[Operation] = [self.records.remove(task.key)]
            operations += map(Delete, (task.input_key, task.unsent_key, task.deferred_key))
            operations += self.ledger.release(payer, task.reserved, task.id)
            operations += self.pipeline.limiter.free_slot(payer, task.id)
            if task.cost is None:  # Or it was given up, charged its estimate, and then revived.
                operations += self.ledger.charge(payer, task.label, context.total or NO_CHARGE)
            if ended.was_refused and task.idempotency:
                operations.append(Delete(task.idempotency))  # Nothing was bought, so the key may try again.
            try:
                task = await self.records.swap(ended, *operations)
            except Conflict:
                task = await self.records.get(task.caller, task.id)
            else:
                self._report(task, context)
        return task

    async def _estimate(self, task: TaskRecord) -> Usage:
        video = task.video_tokens
        return Usage(await self.records.input_tokens(task), video, output_video=video, estimated=True)

    def _final_context(self, task: TaskRecord, payer: Payer, usage: Usage | None) -> RequestContext:
        context = self.context_for(task.caller)
        settings = CallerSettings(models=[], team=payer.team, per_user=None if payer.user is None else Allowance())
        context.id, context.caller, context.user = task.id, Caller(task.caller, settings), payer.user or ""
        with suppress(ApiError):  # Its project or location may no longer be configured.
            context.route = route_of(self.router, task)
            context.target = context.route.targets[0]
        if usage:
            context.total = self.pipeline.prices.charge(task.model, task.home[1], usage)
            context.charges = {context.target: context.total} if context.target else {}
        return context

    def _report(self, task: TaskRecord, context: RequestContext) -> None:
        context.upstream_seconds = max(time.time() - task.created_at, 0)
        context.started = time.monotonic() - context.upstream_seconds
        context.error = error_of(task) if task.error else None
        context.status = context.error.status if context.error else 200
        self.pipeline.account(context)
        self._on_finish(task.status)

    def _forget(self, job: asyncio.Task[Any]) -> None:
        self._jobs.discard(job)
        if not job.cancelled() and (error := job.exception()) and not isinstance(error, ApiError | Conflict):
            log.error("Work on a task failed", exc_info=error)


def _reason(error: ApiError) -> Json:
    return {"status": error.status, "code": error.code or "upstream_error", "message": str(error)}
