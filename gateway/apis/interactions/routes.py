"""Google's Interactions API."""

from dataclasses import dataclass
from functools import partial

from adapters.core import Json
from adapters.fronts.dialects import GOOGLE
from adapters.interactions import protocol as interactions
from gateway.apis.interactions import calls, replies
from gateway.apis.interactions.create_request import read_create_request
from gateway.apis.interactions.creating import TaskAnswer, relay
from gateway.apis.interactions.records import TaskRecord, checked_id, error_of, expired, starting
from gateway.apis.interactions.service import Tasks
from gateway.http import STREAMS, Current, Endpoint, EventStream, Request, Response


@dataclass
class InteractionsApi:
    tasks: Tasks

    def endpoints(self) -> list[Endpoint]:
        endpoint = partial(Endpoint, reply=Json, dialect=GOOGLE)
        return [
            each
            for root in ("/v1beta/interactions", "/v1/interactions")
            for each in (
                endpoint("POST", root, self.create, "interactions", body=Json, also_sends=STREAMS),
                endpoint("GET", root + "/{id}", self.get, "interactions.get", also_sends=STREAMS),
                endpoint("POST", root + "/{id}/cancel", self.cancel, "interactions.cancel"),
                endpoint("DELETE", root + "/{id}", self.delete, "interactions.delete"),
            )
        ]

    async def create(self, request: Current) -> Response:
        """Create an interaction: wait for it, stream it, or run it in the background.

        A background interaction, or any stored video, is a task, and its id works under /v1/tasks too. For a task,
        a repeat with the same Idempotency-Key header joins the first request.
        """
        tasks = self.tasks
        create = await read_create_request(request, tasks.router, tasks.records)
        return TaskAnswer(tasks, request, create) if create.is_task else await relay(tasks, request, create)

    async def get(
        self, request: Current, id: str, stream: bool = False, last_event_id: str = "", include_input: bool = False
    ) -> Response:
        """Get an interaction, or with `stream=true` its events after `last_event_id`."""
        record, tasks = await live_record(self.tasks, request, id), self.tasks
        query = {"include_input": "true"} if include_input else {}
        if stream:
            if record.upstream_id is None:
                raise error_of(record) if record.error else starting(record)
            if last_event_id:
                query["last_event_id"] = checked_id(last_event_id, "last_event_id")
            return EventStream(replies.resumed(tasks, request, record, query), interactions.error_frame)
        record, reading = await tasks.look(request, record, 0 if query else replies.KEPT_BYTES)
        if query and reading:  # A task is judged only by the plain form, in which its video has a fixed place.
            reading = await tasks.ask(request, record, calls.Fetch(record, tasks.throttle, replies.KEPT_BYTES, query))
        return replies.with_blobs(tasks, request, record, reading, replies.present(record, reading), query)

    async def cancel(self, request: Current, id: str) -> Response:
        """Cancel a background interaction."""
        record, reading = await self.tasks.cancel(
            request, await live_record(self.tasks, request, id), replies.KEPT_BYTES
        )
        return replies.with_blobs(self.tasks, request, record, reading, replies.present(record, reading))

    async def delete(self, request: Current, id: str) -> Json:
        """Delete an interaction, here and at Vertex."""
        await self.tasks.delete(request, await self.tasks.records.get(request.caller.name, id))
        return {}


async def live_record(tasks: Tasks, request: Request, record_id: str, *, is_task: bool = False) -> TaskRecord:
    request.watch()
    record = await tasks.records.get(request.caller.name, record_id, is_task=is_task)
    if record.is_expired:
        raise expired(record)
    return record
