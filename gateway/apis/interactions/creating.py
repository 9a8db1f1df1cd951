"""Answers a create: from a task, or by relaying it."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

from starlette.types import Send

from adapters.core.errors import ApiError
from adapters.core.jsonio import Json
from adapters.core.sse import DONE
from adapters.interactions import protocol as interactions
from gateway.apis.interactions import calls, replies
from gateway.apis.interactions.create_request import CreateRequest
from gateway.apis.interactions.idempotency import IdempotencyLease
from gateway.apis.interactions.records import TaskRecord, error_of, expired
from gateway.http.request import Request
from gateway.http.responses import EventStream, Response, json_response
from gateway.pipeline import steps as pipeline

log = logging.getLogger(__name__)


class TaskAnswer(Response):
    """It does its work while it is delivered, as it must know whether the client got the answer."""

    def __init__(self, create: CreateRequest) -> None:
        super().__init__(b"")
        self._create_request = create
        self._response: Response | None = None

    async def deliver(self, request: Request, send: Send) -> None:
        request.charged_elsewhere = True
        lease = IdempotencyLease(request, self._create_request)
        try:
            self._response = await self._prepare(request, lease)
            await self._response.deliver(request, send)
            lease.end(answered=True)
        except ApiError as error:
            lease.end(answered=not request.status and not _invites_retry(error))
            raise
        finally:
            lease.end(answered=False)

    async def abort(self, request: Request, send: Send, error: ApiError) -> None:
        if self._response:
            await self._response.abort(request, send, error)

    async def _prepare(self, request: Request, lease: IdempotencyLease) -> Response:
        body, timeout = self._create_request.body, request.gateway.settings.tasks.wait_seconds
        try:
            async with asyncio.timeout(timeout):
                task = await _accepted(request, await lease.begin())
                if body.get("stream"):
                    frames = replies.resumed(request, task, {}, lambda: lease.end(answered=True))
                    return EventStream(frames, interactions.error_frame)
                if body.get("background") and task.is_running:
                    return json_response(replies.present(task, None))
                return await _result(request, task)
        except TimeoutError:
            message = f"The task did not finish in {timeout:g} s, and goes on. Repeat the request to wait again."
            raise ApiError(504, message, "task_timeout") from None


async def _accepted(request: Request, task: TaskRecord) -> TaskRecord:
    """Another request may still be creating a task that was joined."""
    tasks = request.gateway.tasks
    while task.upstream_id is None and task.is_running:
        await asyncio.sleep(tasks.settings.poll_seconds / 10)
        task = await tasks.records.get(task.caller, task.id)
    if task.upstream_id is None:
        raise error_of(task)
    if task.is_expired:
        raise expired(task)
    return task


async def _result(request: Request, task: TaskRecord) -> Response:
    """The request polls in the poller's stead, so that the finished video is fetched only once."""
    tasks = request.gateway.tasks
    request.begin_call()
    try:
        while True:
            try:
                if task.is_running:
                    await tasks.records.batch(*tasks.records.hold(task.key, 3 * tasks.pause(task)))
                    await asyncio.sleep(tasks.pause(task))
                    task = await tasks.records.get(task.caller, task.id)  # Another request may have deleted it.
                task, reading = await tasks.look(tasks.context_for(task.caller), task, replies.KEPT_BYTES)
            except ApiError as error:
                if not task.is_running or not _invites_retry(error):
                    raise
                await asyncio.sleep(tasks.pause(task))
                continue
            if not task.is_running:
                break
    finally:
        request.end_call()
    if task.cost is not None:
        request.reply_headers["x-gateway-cost"] = f"{task.cost:.8f}"
    return replies.with_blobs(request, task, reading, replies.present(task, reading))


def _invites_retry(error: ApiError) -> bool:
    return error.status in (408, 409, 429) or error.status >= 500


async def relay(request: Request, create: CreateRequest) -> Response:
    """An interaction that lives and dies with its request."""
    await create.admit(request)
    record = create.draft(request)
    if create.body.get("stream"):
        return EventStream(_relayed_events(request, create, record), interactions.error_frame)
    call = calls.CreateWhole(create.body, repeatable=_is_cheap(create), video_tokens=record.video_tokens)
    async with _buying(request, create, record):
        interaction = await pipeline.complete(request, create.route, call)
    await _remember(request, create, record, interaction)
    return json_response(replies.present_whole(record, interaction))


async def _relayed_events(request: Request, create: CreateRequest, record: TaskRecord) -> AsyncGenerator[bytes]:
    call = calls.CreateStream(create.body, repeatable=_is_cheap(create), video_tokens=record.video_tokens)
    is_known = False
    async with _buying(request, create, record), aclosing(pipeline.run(request, create.route, call)) as events:
        async for event in events:
            if not is_known and call.progress.interaction.get("id"):
                is_known = True
                await _remember(request, create, record, call.progress.interaction)
            yield replies.event_frames(event, record, call.progress, is_whole=True)
    yield DONE


def _is_cheap(create: CreateRequest) -> bool:
    return create.route.model.profile.kind == "chat" and "agent" not in create.body


@asynccontextmanager
async def _buying(request: Request, create: CreateRequest, record: TaskRecord) -> AsyncIterator[None]:
    """What is dear is reserved while it runs, and is not bought again when its outcome is unknown."""
    tasks, ledger = request.gateway.tasks, request.gateway.ledger
    amount = tasks.estimate(record) if request.caller.settings.budgets else 0
    try:
        if amount:
            await tasks.records.batch(*ledger.reserve(record.caller, amount, record.id, tasks.settings.wait_seconds))
        yield
    except ApiError as error:
        if _is_cheap(create) or not request.attempts or pipeline.was_refused(error):
            raise
        raise calls.outcome_unknown(str(error)) from None
    finally:
        if amount:
            tasks.start(tasks.records.batch(*ledger.release(record.caller, amount, record.id)))


async def _remember(request: Request, create: CreateRequest, record: TaskRecord, interaction: Json) -> None:
    """Note whose it is, before the client learns its id. If that fails, the reply is still worth having."""
    upstream_id, records = interaction.get("id"), request.gateway.tasks.records
    if create.is_stored and upstream_id and isinstance(upstream_id, str) and request.target:
        record = replace(record, id=upstream_id, upstream_id=upstream_id, project=request.target.project)
        try:
            await records.batch(records.write(record)[1])
        except ApiError as error:
            log.warning("The interaction of request %s cannot be fetched or continued: %s", request.id, error.__cause__)
            request.adjustments["store"] = "the gateway's store is down"
