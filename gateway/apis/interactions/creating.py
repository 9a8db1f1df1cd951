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
from gateway.apis.interactions.joining import Attendance
from gateway.apis.interactions.orders import Order
from gateway.apis.interactions.records import Record, error_of, expired
from gateway.http.request import Request
from gateway.http.responses import EventStream, Response, json_response
from gateway.pipeline import steps as pipeline

log = logging.getLogger(__name__)


class TaskAnswer(Response):
    """It does its work while it is delivered, as it must know whether the client got the answer."""

    def __init__(self, order: Order) -> None:
        super().__init__(b"")
        self._order = order
        self._response: Response | None = None

    async def deliver(self, request: Request, send: Send) -> None:
        request.charged_elsewhere = True
        attendance = Attendance(request, self._order)
        try:
            self._response = await self._prepare(request, attendance)
            await self._response.deliver(request, send)
            attendance.end(answered=True)
        except ApiError as error:
            attendance.end(answered=not request.status and not _invites_retry(error))
            raise
        finally:
            attendance.end(answered=False)

    async def abort(self, request: Request, send: Send, error: ApiError) -> None:
        if self._response:
            await self._response.abort(request, send, error)

    async def _prepare(self, request: Request, attendance: Attendance) -> Response:
        body, patience = self._order.body, request.gateway.settings.tasks.wait_seconds
        try:
            async with asyncio.timeout(patience):
                task = await _accepted(request, await attendance.begin())
                if body.get("stream"):
                    frames = replies.resumed(request, task, {}, lambda: attendance.end(answered=True))
                    return EventStream(frames, interactions.error_frame)
                if body.get("background") and task.is_running:
                    return json_response(replies.present(task, None))
                return await _result(request, task)
        except TimeoutError:
            message = f"The task did not finish in {patience:g} s, and goes on. Repeat the request to wait again."
            raise ApiError(504, message, "task_timeout") from None


async def _accepted(request: Request, task: Record) -> Record:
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


async def _result(request: Request, task: Record) -> Response:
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
                task, reading = await tasks.look(tasks.exchange_for(task.caller), task, replies.KEPT_BYTES)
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


async def relay(request: Request, order: Order) -> Response:
    """An interaction that lives and dies with its request."""
    await order.admit(request)
    record = order.draft(request)
    if order.body.get("stream"):
        return EventStream(_relayed_events(request, order, record), interactions.error_frame)
    call = calls.CreateWhole(order.body, repeatable=_is_cheap(order), video_tokens=record.video_tokens)
    async with _buying(request, order, record):
        interaction = await pipeline.complete(request, order.route, call)
    await _remember(request, order, record, interaction)
    return json_response(replies.present_whole(record, interaction))


async def _relayed_events(request: Request, order: Order, record: Record) -> AsyncGenerator[bytes]:
    call = calls.CreateStream(order.body, repeatable=_is_cheap(order), video_tokens=record.video_tokens)
    is_known = False
    async with _buying(request, order, record), aclosing(pipeline.run(request, order.route, call)) as events:
        async for event in events:
            if not is_known and call.progress.interaction.get("id"):
                is_known = True
                await _remember(request, order, record, call.progress.interaction)
            yield replies.event_frames(event, record, call.progress, is_whole=True)
    yield DONE


def _is_cheap(order: Order) -> bool:
    return order.route.model.profile.kind == "chat" and "agent" not in order.body


@asynccontextmanager
async def _buying(request: Request, order: Order, record: Record) -> AsyncIterator[None]:
    """What is dear is reserved while it runs, and is not bought again when its outcome is unknown."""
    tasks, ledger = request.gateway.tasks, request.gateway.ledger
    amount = tasks.estimate(record) if request.caller.settings.budgets else 0
    try:
        if amount:
            await tasks.records.batch(*ledger.reserve(record.caller, amount, record.id, tasks.settings.wait_seconds))
        yield
    except ApiError as error:
        if _is_cheap(order) or not request.attempts or pipeline.was_refused(error):
            raise
        raise calls.outcome_unknown(str(error)) from None
    finally:
        if amount:
            tasks.start(tasks.records.batch(*ledger.release(record.caller, amount, record.id)))


async def _remember(request: Request, order: Order, record: Record, interaction: Json) -> None:
    """Note whose it is, before the client learns its id. If that fails, the reply is still worth having."""
    upstream_id, records = interaction.get("id"), request.gateway.tasks.records
    if order.is_stored and upstream_id and isinstance(upstream_id, str) and request.target:
        record = replace(record, id=upstream_id, upstream_id=upstream_id, project=request.target.project)
        try:
            await records.batch(records.write(record)[1])
        except ApiError as error:
            log.warning("The interaction of request %s cannot be fetched or continued: %s", request.id, error.__cause__)
            request.adjustments["store"] = "the gateway's store is down"
