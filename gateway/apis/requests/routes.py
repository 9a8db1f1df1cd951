"""The history of requests, and the capture of their bodies."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Header, Path, Query
from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from adapters.core import ApiError, Json, invalid, validate
from gateway.apis.requests import shapes
from gateway.apis.requests.query import RequestsQuery, cursor
from gateway.auth.callers import ANONYMOUS, LOCAL
from gateway.auth.keys import Keyring
from gateway.concurrency.queues import CallerQueues
from gateway.history import sealing
from gateway.history.archive import OPERATION, History
from gateway.history.captures import MAX_MINUTES, Captures
from gateway.history.search import AnyOf, Filter
from gateway.http import Current, Endpoint, JsonBytes, Request, Response, json_response
from gateway.http.refusals import require_operator, store_needed

Name = Annotated[str, Path(max_length=1000)]
_ONE, _CAPTURE = "/v1/requests/{id}", "/v1/captures/{caller:path}"  # A token's caller may have a slash.
_DOWN = "The history cannot be used while the gateway's store is down."
_NOT_CACHED = {"cache-control": "no-store"}


@with_config(ConfigDict(extra="forbid"))
class CaptureRequest(TypedDict):
    minutes: Annotated[float, Field(gt=0, le=MAX_MINUTES)]


@dataclass
class RequestsApi:
    history: History
    captures: Captures
    keyring: Keyring
    _queues: CallerQueues = field(default_factory=CallerQueues)

    def endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("GET", "/v1/requests", self.list_requests, OPERATION, shapes.RequestList),
            Endpoint("GET", _ONE, self.get_request, OPERATION, shapes.RequestRecord),
            Endpoint("GET", f"{_ONE}/bodies", self.get_bodies, "captures.read", shapes.CapturedBodies),
            Endpoint("GET", "/v1/captures", self.list_captures, "captures.list", shapes.CaptureList),
            Endpoint("PUT", _CAPTURE, self.start_capture, "captures.start", shapes.NewCapture, body=CaptureRequest),
            Endpoint("DELETE", _CAPTURE, self.stop_capture, "captures.stop", shapes.EndedCapture),
        ]

    async def list_requests(self, request: Current, query: Annotated[RequestsQuery, Query()]) -> Response:
        """Past requests, newest first. Only an operator sees other callers'.

        While `has_more` is true, pass `next` as `after`. A page may be short, or even empty, before the end.
        """
        if query.caller not in (None, request.caller.name):
            require_operator(request.caller, "see other callers' requests")
        if query.first and query.last and query.first > query.last:
            raise invalid("from must not be after to.", "from")
        wanted = self._filter(request, query.wanted(), query.unwanted_operations)
        request.watch()
        with store_needed(_DOWN):
            async with self._queues.turn(request.caller.name):
                records, resume_at = await self.history.page(wanted, query.since, query.before, query.limit)
        more = {"has_more": resume_at is not None, "next": cursor(resume_at) if resume_at else None}
        return json_response({"object": "list", "data": [*map(_shown, records)], **more})

    async def get_request(self, request: Current, id: Name) -> Response:
        """What became of one request, by its reply's `x-request-id`."""
        wanted = self._filter(request, [])
        request.watch()
        with store_needed(_DOWN):
            async with self._queues.turn(request.caller.name):
                record = await self.history.find(id, wanted)
        if record is None:
            message = "The history has no such request. One that ended in the last two seconds may still come."
            raise ApiError(404, message, "request_not_found")
        return json_response(_shown(record))

    async def get_bodies(self, request: Current, id: Name, x_capture_secret: Annotated[str, Header()] = "") -> Response:
        """A captured request and its reply, for an operator who has the capture's secret."""
        require_operator(request.caller, "read captured bodies")
        with store_needed(_DOWN):
            sealed = await self.captures.sealed(id)
        if sealed is None:
            raise ApiError(404, "This request's bodies were not captured, or have expired.", "capture_not_found")
        if (bodies := sealing.unseal(sealed, x_capture_secret.strip(), id)) is None:
            message = "The header x-capture-secret must hold the secret that was given when this capture began."
            raise ApiError(403, message, "wrong_capture_secret")
        return JsonBytes(bodies, headers=_NOT_CACHED)

    async def list_captures(self, request: Current) -> Response:
        """The captures that are on, and who has lately turned any on or off. For operators."""
        require_operator(request.caller, "see captures")
        with store_needed(_DOWN):
            switches, changes = await self.captures.switches(), await self.captures.changes()
        return json_response({"object": "list", "data": [each.shown() for each in switches], "changes": changes})

    async def start_capture(self, request: Current) -> Response:
        """Capture one caller's bodies for some minutes. The `secret` that opens them is shown once. For operators."""
        require_operator(request.caller, "capture bodies")
        minutes = validate(CaptureRequest, await request.json())["minutes"]
        name = request.scope["path_params"]["caller"]
        if not (self.keyring.find(name) if self.keyring else name == LOCAL.name):
            raise ApiError(404, f"There is no caller named {name[:200]!r}.", "caller_not_found")
        with store_needed(_DOWN):
            switch, secret = await self.captures.turn_on(name, minutes, request.caller.name)
        reply = json_response(switch.shown() | {"secret": secret})
        reply.headers.update(_NOT_CACHED)
        return reply

    async def stop_capture(self, request: Current, caller: Name) -> Response:
        """End a capture early. What it has kept stays until it expires. For operators."""
        require_operator(request.caller, "end a capture")
        with store_needed(_DOWN):
            if not await self.captures.turn_off(caller, request.caller.name):
                raise ApiError(404, "This caller's bodies are not being captured.", "capture_not_found")
        return json_response({"caller": caller, "deleted": True})

    def _filter(self, request: Request, wanted: list[AnyOf], unwanted_operations: Collection[str] = ()) -> Filter:
        """Held to what the caller may see."""
        if not self.history.is_enabled:
            raise ApiError(404, "This gateway keeps no history (history.enabled).", "history_disabled")
        caller = request.caller
        sees_all = caller.settings.operator
        has_strangers_name = caller.name == ANONYMOUS.name and not sees_all

        def also(record: Json) -> bool:
            is_strangers = has_strangers_name and "authenticated" in record
            return not is_strangers and record["operation"] not in unwanted_operations

        return Filter(wanted if sees_all else [[("caller", caller.name)], *wanted], also)


def _shown(record: Json) -> Json:
    return {"id": record["request_id"], "object": "request", **record}
