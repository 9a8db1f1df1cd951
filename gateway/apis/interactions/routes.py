"""Google's Interactions API."""

from typing import Any

from adapters.fronts.dialects import GOOGLE
from adapters.interactions import protocol as interactions
from gateway.apis.interactions import calls, creating, replies
from gateway.apis.interactions.create_request import read_create_request
from gateway.apis.interactions.records import TaskRecord, checked_id, error_of, expired, starting
from gateway.http.endpoint import Endpoint
from gateway.http.request import Request
from gateway.http.responses import EventStream, Response, json_response


async def create_interaction(request: Request) -> Response:
    """Create an interaction: wait for it, stream it, or run it in the background.

    A background interaction, or any stored video, is a task, and its id works under /v1/tasks too. For a task,
    a repeat with the same Idempotency-Key header joins the first request.
    """
    create = await read_create_request(request)
    return creating.TaskAnswer(create) if create.is_task else await creating.relay(request, create)


async def get_interaction(request: Request) -> Response:
    """Get an interaction, or with `stream=true` its events after `last_event_id`."""
    record, tasks = await _live(request), request.gateway.tasks
    query = {"include_input": "true"} if _is_set(request, "include_input") else {}
    if _is_set(request, "stream"):
        if record.upstream_id is None:
            raise error_of(record) if record.error else starting(record)
        if last := request.query.get("last_event_id"):
            query["last_event_id"] = checked_id(last, "last_event_id")
        return EventStream(replies.resumed(request, record, query), interactions.error_frame)
    record, reading = await tasks.look(request, record, 0 if query else replies.KEPT_BYTES)
    if query and reading:  # A task is judged only by the plain form, in which its video has a fixed place.
        reading = await tasks.ask(request, record, calls.Fetch(record, tasks.throttle, replies.KEPT_BYTES, query))
    return replies.with_blobs(request, record, reading, replies.present(record, reading), query)


async def cancel_interaction(request: Request) -> Response:
    """Cancel a background interaction."""
    record, reading = await request.gateway.tasks.cancel(request, await _live(request), replies.KEPT_BYTES)
    return replies.with_blobs(request, record, reading, replies.present(record, reading))


async def delete_interaction(request: Request) -> Response:
    """Delete an interaction, here and at Vertex."""
    tasks = request.gateway.tasks
    await tasks.delete(request, await tasks.records.get(request.caller.name, request.path_params["id"]))
    return json_response({})


async def _live(request: Request) -> TaskRecord:
    request.watch()
    record = await request.gateway.tasks.records.get(request.caller.name, request.path_params["id"])
    if record.is_expired:
        raise expired(record)
    return record


def _is_set(request: Request, name: str) -> bool:
    return request.query.get(name, "").lower() in ("true", "1")


_QUERY = ("stream", "last_event_id", "include_input")
ENDPOINTS = [
    endpoint
    for root in ("/v1beta/interactions", "/v1/interactions")
    for endpoint in (
        Endpoint("POST", root, create_interaction, "interactions", GOOGLE, body=dict[str, Any]),
        Endpoint("GET", root + "/{id}", get_interaction, "interactions.get", GOOGLE, query=_QUERY),
        Endpoint("POST", root + "/{id}/cancel", cancel_interaction, "interactions.cancel", GOOGLE),
        Endpoint("DELETE", root + "/{id}", delete_interaction, "interactions.delete", GOOGLE),
    )
]
