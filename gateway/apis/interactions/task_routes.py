"""Background interactions, as tasks."""

import asyncio
import re
from dataclasses import replace

from adapters.core.errors import invalid
from adapters.core.jsonio import Json
from gateway.apis.interactions import replies
from gateway.apis.interactions.content import video_file
from gateway.apis.interactions.records import TaskRecord, expired, not_found
from gateway.apis.interactions.redaction import SOME_BUCKET
from gateway.http.endpoint import Endpoint
from gateway.http.request import Request
from gateway.http.responses import Response, json_response

DEFAULT_PAGE, MAX_PAGE = 20, 100


async def list_tasks(request: Request) -> Response:
    """List this key's tasks from the newest, without their results. Pass `last_id` as `after` for the next page."""
    limit = request.query.get("limit", str(DEFAULT_PAGE)).strip()
    if not re.fullmatch("[0-9]{1,3}", limit) or not 1 <= int(limit) <= MAX_PAGE:
        raise invalid(f"'limit' must be a number from 1 to {MAX_PAGE}.", "limit")
    tasks, more = await request.gateway.tasks.records.page(request.caller.name, request.query.get("after"), int(limit))
    first, last = (tasks[0].id, tasks[-1].id) if tasks else (None, None)
    data = [_describe(task) for task in await asyncio.gather(*map(request.gateway.tasks.explained, tasks))]
    return json_response({"object": "list", "data": data, "first_id": first, "last_id": last, "has_more": more})


async def get_task(request: Request) -> Response:
    """Get a task's status, and then its `result` or its `error`."""
    task = await _live(request)
    if task.is_running or task.status in ("failed", "cancelled"):
        return json_response(_describe(await request.gateway.tasks.explained(task)))
    task, reading = await request.gateway.tasks.look(request, task, replies.KEPT_BYTES)
    return replies.with_blobs(request, task, reading, _describe(task) | {"result": replies.present(task, reading)})


async def get_content(request: Request) -> Response:
    """Download a task's video, or with a Range header a part of it."""
    task, tasks = await _live(request), request.gateway.tasks
    # The client may have seen it end before the poller has; and only Vertex keeps the address of a video.
    if task.is_running or (task.video and task.video.get("uri") == SOME_BUCKET):
        task, reading = await tasks.look(request, task)
        if reading and task.video and "uri" in task.video:
            task = replace(task, video=reading.locate_video())
    return video_file(request, await tasks.explained(task))


async def cancel_task(request: Request) -> Response:
    """Cancel a running task."""
    task, _ = await request.gateway.tasks.cancel(request, await _live(request))
    return json_response(_describe(task))


async def delete_task(request: Request) -> Response:
    """Delete a task, here and at Vertex. A running one is cancelled first."""
    task = await _owned(request)
    await request.gateway.tasks.delete(request, task)
    return json_response({"id": task.id, "object": "task.deleted", "deleted": True})


async def _owned(request: Request) -> TaskRecord:
    task = await request.gateway.tasks.records.get(request.caller.name, request.path_params["id"])
    if not task.is_task:
        raise not_found(task.id)
    return task


async def _live(request: Request) -> TaskRecord:
    request.watch()
    task = await _owned(request)
    if task.is_expired:
        raise expired(task)
    return task


def _describe(task: TaskRecord) -> Json:
    described: Json = {
        "id": task.id,
        "object": "task",
        "status": task.status,
        "model": task.model,
        "created_at": int(task.created_at),
        "completed_at": task.finished_at and int(task.finished_at),
        "expires_at": int(task.expires_at),
        "expired": task.is_expired,
    }
    if task.cost is not None:
        described["cost"] = task.cost
    if task.error:
        described["error"] = {"code": task.error["code"], "message": task.error["message"]}
    if task.video and "blob" in task.video and not task.is_expired:
        described["content_url"] = f"/v1/tasks/{task.id}/content"
    return described


ENDPOINTS = [
    Endpoint("GET", "/v1/tasks", list_tasks, "tasks.list", query=("limit", "after")),
    Endpoint("GET", "/v1/tasks/{id}", get_task, "tasks.get"),
    Endpoint("GET", "/v1/tasks/{id}/content", get_content, "tasks.content"),
    Endpoint("POST", "/v1/tasks/{id}/cancel", cancel_task, "tasks.cancel"),
    Endpoint("DELETE", "/v1/tasks/{id}", delete_task, "tasks.delete"),
]
