"""Background interactions, as tasks."""

import asyncio
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NotRequired

from fastapi import Query
from typing_extensions import TypedDict

from adapters.core import ApiError, Json
from gateway.apis.interactions import replies
from gateway.apis.interactions.content import video_file
from gateway.apis.interactions.records import TaskRecord
from gateway.apis.interactions.redaction import SOME_BUCKET
from gateway.apis.interactions.routes import live_record
from gateway.apis.interactions.service import Tasks
from gateway.http import Current, Endpoint, Response, json_response
from gateway.http.shapes import Deleted, Page
from gateway.telemetry.outcome import code_of

CHECK_SECONDS = 20


class Task(TypedDict):
    """`cost` is in US dollars. `result` is the interaction, and comes only when one finished task is asked for."""

    id: str
    object: Literal["task"]
    status: str
    model: str
    created_at: int
    completed_at: int | None
    expires_at: int
    expired: bool
    cost: NotRequired[float]
    error: NotRequired[dict[str, str]]
    content_url: NotRequired[str]
    result: NotRequired[Json]
    problem: NotRequired[dict[str, str]]


@dataclass
class TasksApi:
    tasks: Tasks

    def endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("GET", "/v1/tasks", self.list_tasks, "tasks.list", Page[Task]),
            Endpoint("GET", "/v1/tasks/{id}", self.get, "tasks.get", Task),
            Endpoint("GET", "/v1/tasks/{id}/content", self.download, "tasks.content", also_sends=("video/mp4",)),
            Endpoint("POST", "/v1/tasks/{id}/cancel", self.cancel, "tasks.cancel", Task),
            Endpoint("DELETE", "/v1/tasks/{id}", self.delete, "tasks.delete", Deleted),
        ]

    async def list_tasks(
        self, request: Current, limit: Annotated[int, Query(ge=1, le=100)] = 20, after: str = ""
    ) -> Page[Task]:
        """List this key's tasks from the newest, without their results. The next page is `after` this `last_id`."""
        tasks, more = await self.tasks.records.page(request.caller.name, after, limit)
        first, last = (tasks[0].id, tasks[-1].id) if tasks else (None, None)
        data = [_describe(task) for task in await asyncio.gather(*map(self.tasks.explained, tasks))]
        return {"object": "list", "data": data, "first_id": first, "last_id": last, "has_more": more}

    async def get(self, request: Current, id: str, check: bool = False) -> Response:
        """Get a task's status, and then its `result` or its `error`.

        `check` leaves out `result`, and asks Vertex now about a running task. If that fails, `problem` says why.
        """
        task = await live_record(self.tasks, request, id, is_task=True)
        if check:
            return json_response(await self._checked(task))
        if task.is_running or task.status in ("failed", "cancelled"):
            return json_response(_describe(await self.tasks.explained(task)))
        task, reading = await self.tasks.look(request, task, replies.KEPT_BYTES)
        described = {**_describe(task), "result": replies.present(task, reading)}
        return replies.with_blobs(self.tasks, request, task, reading, described)

    async def download(self, request: Current, id: str) -> Response:
        """Download a task's video, or with a Range header a part of it."""
        task = await live_record(self.tasks, request, id, is_task=True)
        # The client may have seen it end before the poller has; and only Vertex keeps the address of a video.
        if task.is_running or (task.video and task.video.get("uri") == SOME_BUCKET):
            task, reading = await self.tasks.look(request, task)
            if reading and task.video and "uri" in task.video:
                task = replace(task, video=reading.locate_video())
        return video_file(self.tasks, request, await self.tasks.explained(task))

    async def cancel(self, request: Current, id: str) -> Task:
        """Cancel a running task."""
        task, _ = await self.tasks.cancel(request, await live_record(self.tasks, request, id, is_task=True))
        return _describe(task)

    async def delete(self, request: Current, id: str) -> Deleted:
        """Delete a task, here and at Vertex. A running one is cancelled first."""
        task = await self.tasks.records.get(request.caller.name, id, is_task=True)
        await self.tasks.delete(request, task)
        return {"id": task.id, "object": "task.deleted", "deleted": True}

    async def _checked(self, task: TaskRecord) -> Task:
        try:
            if task.is_running:
                async with asyncio.timeout(CHECK_SECONDS):
                    task, _ = await self.tasks.look(self.tasks.context_for(task.caller), task)
        except ApiError as error:
            problem = {"code": code_of(error), "message": str(error)}
        except TimeoutError:
            problem = {"code": "upstream_timeout", "message": f"Vertex AI gave no answer in {CHECK_SECONDS} s."}
        else:
            return _describe(await self.tasks.explained(task))
        return {**_describe(task), "problem": problem}


def _describe(task: TaskRecord) -> Task:
    described: Task = {
        "id": task.id,
        "object": "task",
        "status": task.status,
        "model": task.model,
        "created_at": int(task.created_at),
        "completed_at": int(task.finished_at) if task.finished_at else None,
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
