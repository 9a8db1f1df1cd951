"""Tells a retry, which joins its task, from a new request, which makes one."""

import asyncio
import hashlib
import time
from contextlib import suppress
from dataclasses import replace

from adapters.core import ApiError, dumps, invalid
from adapters.forecast import Forecast
from adapters.interactions.protocol import DEFERRED, is_deferred
from gateway.apis.interactions.calls import Launch
from gateway.apis.interactions.create_request import CreateRequest
from gateway.apis.interactions.records import TaskRecord, idempotency_key
from gateway.apis.interactions.service import Tasks
from gateway.billing.subjects import Payer
from gateway.context import RequestContext
from gateway.http import Request
from gateway.jobs.schedule import BEATS_PER_LEASE
from gateway.pipeline import Bill
from gateway.store import Conflict, Delete, Get, Index, Operation, Put, Range, Trim, Unindex

MAX_TWINS = 100


class IdempotencyLease:
    """One request's tie to its task.

    With no Idempotency-Key, the task stays in an index of its twins (the tasks of identical requests) until
    its client has an answer. Its score there is the time from which nobody waits for it: a waiting request keeps
    pushing that ahead, so a crash leaves the task to be joined just as a disconnect does.
    """

    def __init__(self, tasks: Tasks, request: Request, create: CreateRequest) -> None:
        self._request = request
        self._create_request = create
        self._launch = Launch(create.body, tasks.records)
        self._tasks = tasks
        self._records = tasks.records
        self._fingerprint = create.fingerprint()
        owners, given = _owners(request), (request.header("idempotency-key") or "").strip()
        self._keys = [idempotency_key(owner, given) for owner in owners] if given else []
        self._key = self._keys[0] if given else None
        self._twin_indexes = [f"task-twins:{owner}:{self._fingerprint}" for owner in owners]
        self._twins = self._twin_indexes[0]
        self._heartbeat: tuple[str, asyncio.Task[None]] | None = None
        """The id of the task that this request waits for, and what keeps saying so in the store."""

    async def begin(self) -> TaskRecord:
        """The task, joined or new. A join spends nothing, so no limit stands in its way."""
        task = await self._find()
        while task is None:
            found = await self._reserve()  # It is sent only once it is stored, and must be refused before that.
            try:
                task = found if isinstance(found, TaskRecord) else await self._create(found)
            except Conflict:  # Another request with the same key got there first.
                assert self._key
                task = await self._find_by_key(self._key)
        self._request.reply_headers["x-gateway-task"] = task.id
        return task

    def end(self, *, answered: bool) -> None:
        """Only the first call counts."""
        if self._heartbeat is None:
            return
        (task_id, beat), self._heartbeat = self._heartbeat, None
        beat.cancel()
        operations = [Delete(_presence(task_id)), self._listing(task_id, time.time())]
        if answered:
            operations = [
                Put(_presence(task_id), b"", self._tasks.settings.join_seconds),
                Unindex(self._twins, task_id),
            ]
        self._tasks.start(self._records.batch(*operations))

    async def _find(self) -> TaskRecord | None:
        for key in self._keys:
            if task := await self._find_by_key(key):
                return task
        for index in () if self._keys else self._twin_indexes:
            self._twins = index
            if task := await self._find_twin():
                return task
        self._twins = self._twin_indexes[0]
        return None

    async def _find_by_key(self, key: str) -> TaskRecord | None:
        (entry,) = await self._records.batch(Get(key))
        if entry is None:
            return None
        fingerprint, task_id = entry.decode().split()
        if fingerprint != self._fingerprint:
            if key != self._key:  # It may have been any user's.
                return None
            raise invalid("This Idempotency-Key was first used with another body.", None, "idempotency_key_reused")
        if task := await self._records.find(self._request.caller.name, task_id):
            return task
        raise ApiError(410, f"This Idempotency-Key made {task_id}, which was deleted. Use a new key.", "task_deleted")

    async def _find_twin(self) -> TaskRecord | None:
        """A twin that seems to be waited for is watched until its next heartbeat, or the end of its lease."""
        settings = self._tasks.settings
        span = Range(self._twins, low=time.time() - settings.join_seconds, limit=MAX_TWINS)
        doubtful = twins = dict((await self._records.batch(span))[0])
        while doubtful:
            for task_id, alone_from in list(doubtful.items()):
                latest = twins.get(task_id)
                if latest is None or latest > max(alone_from, time.time()):
                    del doubtful[task_id]
                elif latest <= time.time():
                    task = await self._records.find(self._request.caller.name, task_id)
                    if task is None or task.was_refused or task.status == "cancelled":
                        del doubtful[task_id]
                    elif await self._adopt(task_id):
                        return task
            if doubtful:
                await asyncio.sleep(settings.lease_seconds / BEATS_PER_LEASE / 10)
                twins = dict((await self._records.batch(span))[0])
        return None

    async def _adopt(self, task_id: str) -> bool:
        with suppress(Conflict):
            await self._records.batch(*self._renewal(task_id), expect={_presence(task_id): None})
            self._start_heartbeat(task_id)
        return self._heartbeat is not None

    async def _reserve(self) -> Bill | TaskRecord:
        """The money for a new task; or the task that another request with the same key has made meanwhile."""
        pipeline = self._tasks.pipeline
        reserving = pipeline.reserve(self._request, self._create_request.route, self._launch)
        if not (self._key and self._request.caller.has_budgets):
            return await reserving
        job = asyncio.create_task(reserving)
        try:
            while True:
                await asyncio.wait([job], timeout=self._tasks.settings.poll_seconds)
                if job.done() and not job.exception():
                    return job.result()
                if task := await self._find_by_key(self._key):
                    job.add_done_callback(self._give_back)
                    return task
                if job.done():
                    return job.result()
        except BaseException:
            job.add_done_callback(self._give_back)
            raise
        finally:
            job.cancel()

    def _give_back(self, job: asyncio.Task[Bill]) -> None:
        if not job.cancelled() and not job.exception():
            self._tasks.pipeline.payments.release(job.result())

    async def _create(self, bill: Bill) -> TaskRecord:
        request = self._request
        task = self._create_request.draft(request.caller.name, self._tasks.settings.retention_days)
        task = replace(task, idempotency=self._key, reserved=self._ceiling(bill))
        context = self._tasks.context_for(task.caller)
        context.caller, context.user = request.caller, request.user
        if not self._key:
            self._start_heartbeat(task.id)
        request.begin_call()
        slot = self._tasks.pipeline.limiter.pass_slot(request, task.id)
        try:
            return await self._tasks.to_the_end(self._store_and_launch(context, task, bill, slot))
        finally:
            request.end_call()
            request.target, request.attempts, request.failures = context.target, context.attempts, context.failures
            request.attempt_notes, request.vertex_response_id = context.attempt_notes, context.vertex_response_id

    def _ceiling(self, bill: Bill) -> float:
        """The bill is for the first target, but the task may fail over to a dearer location."""
        body, route, prices = self._launch.body, self._create_request.route, self._tasks.pipeline.prices
        usage = Forecast(body, bill.size, route.model.profile).ceiling()
        if is_deferred(body):
            usage.tier = DEFERRED
        return max(prices.ceiling(route.model.id, target.location, usage) for target in route.targets)

    async def _store_and_launch(
        self, context: RequestContext, task: TaskRecord, bill: Bill, slot: list[Operation]
    ) -> TaskRecord:
        records, pipeline, payer = self._records, self._tasks.pipeline, Payer.of(context)
        try:
            task, put = records.write(task)
            estimate = Put(task.input_key, b"%d" % bill.input_tokens(), put.ttl)
            writes = [put, estimate, records.mark_unsent(task), *records.enlist(task), *records.hold(task.key), *slot]
            if self._key:
                lifetime = task.expires_at - task.created_at
                writes.append(Put(self._key, f"{self._fingerprint} {task.id}".encode(), lifetime))
            else:
                writes += self._renewal(task.id)
            if is_deferred(self._launch.body):
                writes.append(Put(task.deferred_key, b"", put.ttl))
            if not payer.is_only_caller:
                writes.append(Put(task.payer_key, dumps(list(payer)), put.ttl))
            if task.reserved:
                writes += pipeline.ledger.reserve(payer, task.reserved, task.id)
            await records.batch(*writes, expect={self._key: None} if self._key else None)
        finally:
            pipeline.payments.release(bill)
            pipeline.limiter.release(self._request)
        self._request.reply_headers["x-gateway-task"] = task.id
        return await self._tasks.launch(context, task, self._create_request.route, self._launch)

    def _start_heartbeat(self, task_id: str) -> None:
        self._heartbeat = task_id, self._records.renewing(lambda: self._renewal(task_id))

    def _renewal(self, task_id: str) -> list[Operation]:
        settings, now = self._tasks.settings, time.time()
        return [
            Put(_presence(task_id), b"", settings.lease_seconds),
            Trim(self._twins, high=now - settings.join_seconds),
            self._listing(task_id, now + settings.lease_seconds),
        ]

    def _listing(self, task_id: str, alone_from: float) -> Operation:
        settings = self._tasks.settings
        return Index(self._twins, task_id, alone_from, settings.join_seconds + settings.lease_seconds)


def _owners(request: Request) -> list[str]:
    """Whose tasks it may join, with its own first. Those from before a caller had end users are any user's."""
    caller = request.caller
    if not caller.tracks_users:
        return [caller.name]
    return [f"{caller.name}#{hashlib.sha256(request.user.encode()).hexdigest()}", caller.name]


def _presence(task_id: str) -> str:
    return f"task-attended:{task_id}"
