"""A context with a client on the other end."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Callable
from typing import Annotated

from fastapi import Depends
from starlette.datastructures import QueryParams
from starlette.requests import HTTPConnection
from starlette.types import Receive, Scope

from adapters.core import ApiError, Json
from adapters.core.jsonio import loads_exactly
from adapters.core.limits import MAX_VALUES
from adapters.core.parsing import read_body, without_half_pairs
from gateway.billing.limits import Limiter
from gateway.billing.users import plain_user, user_in
from gateway.context import COUNT_GRACE_SECONDS, RequestContext
from gateway.guard.load import Load
from gateway.http.body import COPIES, JsonBody, SizeLimit, TimeLimit
from gateway.http.compression import decompressor_for
from gateway.http.disconnects import watcher_for
from gateway.http.endpoint import Endpoint
from gateway.http.form import Part, as_fields, is_form, read_parts

SCOPE_KEY = "gateway.request"
MODEL_KEY = "gateway.model"
"""In the scope: the model that the path names, which stands for the body's."""
CLIENT_LEFT = 499
SMALL_BODY = 512 * 1024
"""A smaller one is cheaper to read than a second look at the caller's limits."""


class Request(RequestContext):
    has_client = True
    interruption: ApiError | None = None
    last_frame: Callable[[ApiError], bytes] | None = None
    """Ends a reply that has begun. With none, the connection just closes, so the client sees the reply cut short."""
    _body_due = math.inf
    _body_held = 0

    def __init__(self, endpoint: Endpoint, scope: Scope, receive: Receive, load: Load, limiter: Limiter) -> None:
        super().__init__(endpoint.operation, lines=scope["headers"])
        self.dialect, self.scope, self.limits, self.load = endpoint.dialect, scope, load.limits, load
        self._limiter = limiter
        self._receive = receive
        self._task = asyncio.current_task()
        self._watcher = watcher_for(scope, receive)

    @property
    def query(self) -> QueryParams:
        return QueryParams(self.scope["query_string"])

    async def json(self, most_values: int = MAX_VALUES, *, may_join: bool = False) -> Json:
        """Read the body, once. From then on, the handler is cancelled if the client leaves.

        With `may_join`, the request may be the retry of one that is paid for, which no limit should stop.
        """
        arriving = JsonBody(most_values)
        async for piece in self.pieces(may_join=may_join):
            arriving.add(piece)
        await self.load.take_turn(self)
        return await self._completed(await self.parse(arriving.take(), most_values))

    async def parse(self, raw: bytes, most_values: int, what: str = "The request body") -> Json:
        try:
            body, size, may_be_rounded = read_body(raw, most_values, what)
        except ApiError as error:
            await self.load.take_turn(self)
            if "surrogate" not in error.message or not (raw := without_half_pairs(raw) or b""):
                raise
            await self.load.take_turn(self)
            body, size, may_be_rounded = read_body(raw, most_values, what)
        self.hold_body(size)
        if may_be_rounded:
            del body
            await self.load.take_turn(self)
            text = raw.decode("utf-8-sig")  # As slow as the parsing, if one emoji widens all of it.
            await self.load.take_turn(self)
            body = loads_exactly(text)
        return body

    async def fields(self) -> Json:
        """As `json`, for a route that also takes a form."""
        if not is_form(content_type := self.header("content-type")):
            return await self.json()
        parts: dict[Part, list[bytes]] = {}
        async for part, piece in read_parts(content_type, self.pieces()):
            parts.setdefault(part, []).append(piece)
        await self.load.take_turn(self)
        return await self._completed(as_fields(parts))

    async def _completed(self, body: Json) -> Json:
        if model := self.scope.get(MODEL_KEY):
            body["model"] = model
        if self.caller.tracks_users:
            self.user = self.user or user_in(body)
        await self.load.take_turn(self)
        return body

    def hold_body(self, size: int) -> None:
        """The body takes this much memory now, in place of what it took before."""
        self.load.hold(self, size - self._body_held)
        self._body_held = size

    async def pieces(
        self, passing: SizeLimit | None = None, *, within: TimeLimit | None = None, may_join: bool = False
    ) -> AsyncGenerator[bytes]:
        """The body as it arrives, decompressed. It counts as memory, unless it is only `passing` under that limit."""
        limit, copies = (passing, 0) if passing else (SizeLimit(self.limits.body_mb, "limits.body_mb"), COPIES)
        if header := self.caller.settings.user_header:
            self.user = plain_user(self.headers.get(header.lower().encode(), b"").decode(errors="backslashreplace"))
        limit.check(declared := int(self.headers.get(b"content-length", 0)))
        self.load.require_room(self, copies * declared)  # What is only promised reserves nothing, but must fit.
        decompressor = decompressor_for(self.header("content-encoding"))
        must_look = self.caller.is_limited and not (may_join and self.load.is_callers_only(self))
        seconds, setting = within or (self.limits.body_seconds, "limits.body_seconds")
        deadline = time.monotonic() + seconds
        received, size, more = 0, 0, True
        while more:
            if must_look and max(declared, size) > SMALL_BODY:
                must_look = False
                await self._limiter.look(self, knows_user=bool(self.user))
            chunk, more = await self._next_chunk(deadline, setting)
            received += len(chunk)
            for piece in decompressor.feed(chunk) if decompressor else (chunk,):
                limit.check(size := size + len(piece))
                self.load.hold(self, copies * len(piece))
                if self.bodies:
                    self.bodies.request.add(piece)
                yield piece
                if decompressor:
                    await self.load.take_turn(self)
            limit.check(received)
        if decompressor:
            decompressor.close()
        self._body_held = self.reserved = size if copies else 0
        self.watch()

    async def _next_chunk(self, deadline: float, setting: str) -> tuple[bytes, bool]:
        """And whether more is to come."""
        if (now := time.monotonic()) > deadline:
            raise _too_slow(f"took too long to arrive ({setting})")
        self._body_due = now + self.limits.body_idle_seconds
        message = await self._receive()
        self._body_due = math.inf
        if message["type"] == "http.disconnect":
            raise _client_left()
        return message.get("body", b""), message.get("more_body", False)

    def watch(self) -> None:
        """Cancel the handler if the client leaves. For a request whose body is not read."""
        self._watcher.watch(self._depart)

    def interrupt(self, error: ApiError) -> None:
        """Cancel the handler, and end the request with this error."""
        if self._task and self.interruption is None:
            self.interruption = error
            self._task.cancel()

    def detach(self) -> None:
        """The reply is complete, so nothing is left to interrupt."""
        if self._task:
            self._task = None
            self._watcher.unwatch()

    def end_if_stalled(self, now: float) -> None:
        if now > self._body_due:
            self.interrupt(_too_slow("stopped arriving"))

    def _depart(self) -> None:
        if self.streamed and self.first_output and self.caller.has_budgets:
            # Or a client could take a whole answer, and leave just before its price is known.
            self.error, self.is_ending = _client_left(), True
            self._limiter.release(self)
            asyncio.get_running_loop().call_later(COUNT_GRACE_SECONDS, self.interrupt, self.error)
        else:
            self.interrupt(_client_left())


async def _current(connection: HTTPConnection) -> Request:
    request: Request = connection.scope[SCOPE_KEY]
    return request


Current = Annotated[Request, Depends(_current)]
"""The type of a handler's `request`."""


def _client_left() -> ApiError:
    return ApiError(CLIENT_LEFT, "The client closed the connection.", "client_disconnected")


def _too_slow(how: str) -> ApiError:
    return ApiError(408, f"The request body {how}.", "request_timeout", headers={"connection": "close"})
