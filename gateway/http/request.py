"""A context with a client on the other end."""

import asyncio
import math
import time
from typing import TYPE_CHECKING

from starlette.datastructures import QueryParams
from starlette.types import Receive, Scope

from adapters.core.errors import ApiError
from adapters.core.jsonio import Json, loads_exactly
from adapters.core.limits import MAX_VALUES
from adapters.core.parsing import read_body
from adapters.fronts.dialects import Dialect
from gateway.context import RequestContext
from gateway.http.body import COPIES, Body
from gateway.http.compression import decompressor_for
from gateway.server.connection import Connection

if TYPE_CHECKING:
    from gateway.services import Services

CLIENT_LEFT = 499
SMALL_BODY = 512 * 1024
"""A smaller one is cheaper to read than a second look at the caller's limits."""


class Request(RequestContext):
    def __init__(self, gateway: "Services", operation: str, dialect: Dialect, scope: Scope, receive: Receive) -> None:
        super().__init__(gateway, operation)
        self.dialect = dialect
        self.scope = scope
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.interruption: ApiError | None = None
        self._receive = receive
        self._task = asyncio.current_task()
        self._connection = Connection.of(scope)
        self._body_due = math.inf
        self._body_held = 0

    @property
    def path_params(self) -> dict[str, str]:
        params: dict[str, str] = self.scope.get("path_params", {})
        return params

    @property
    def query(self) -> QueryParams:
        return QueryParams(self.scope["query_string"])

    def header(self, name: str) -> str | None:
        """Several lines with one name are one list."""
        if (value := self.headers.get(wanted := name.encode())) is None:
            return None
        if len(self.headers) < len(self.scope["headers"]):
            value = b", ".join(dict.fromkeys(line for each, line in self.scope["headers"] if each == wanted))
        return value.decode("latin-1")

    async def json(self, *, may_join: bool = False) -> Json:
        return await self.parse(await self.body(may_join=may_join))

    async def parse(self, raw: bytes, most_values: int = MAX_VALUES) -> Json:
        body, size, may_be_rounded = read_body(raw, most_values)
        self.hold_body(size)
        if may_be_rounded:
            del body
            await self.take_turn()
            text = raw.decode("utf-8-sig")  # As slow as the parsing, if one emoji widens all of it.
            await self.take_turn()
            body = loads_exactly(text)
            del text
        await self.take_turn()
        return body

    def hold(self, size: int) -> None:
        """With no room it is a 503, unless a call may have been paid for."""
        if size > 0 and not (self._calls or self.first_output):
            self.gateway.load.require_room(self, size)
        super().hold(size)

    def hold_body(self, size: int) -> None:
        """The body takes this much memory now, in place of what it took before."""
        self.hold(size - self._body_held)
        self._body_held = size

    async def body(self, most_values: int = MAX_VALUES, *, may_join: bool = False) -> bytes:
        """Read the body, once. From then on, the handler is cancelled if the client leaves.

        With `may_join`, the request may be the retry of one that is paid for, which no limit should stop.
        """
        body, declared = Body(self, most_values), int(self.headers.get(b"content-length", 0))
        body.check_size(declared)
        self.gateway.load.require_room(self, COPIES * declared)  # What is only promised reserves nothing, but must fit.
        decompressor = decompressor_for(self.header("content-encoding"))
        must_look = self.caller.settings.is_limited and not (may_join and self.gateway.load.is_callers_only(self))
        deadline = time.monotonic() + self.gateway.settings.limits.body_seconds
        received, more = 0, True
        while more:
            if must_look and max(declared, body.size) > SMALL_BODY:
                must_look = False
                await self.gateway.limiter.look(self)
            chunk, more = await self._next_chunk(deadline)
            if decompressor is None:
                body.add(chunk)
                continue
            body.check_size(received := received + len(chunk))
            for piece in decompressor.feed(chunk):
                body.add(piece)
                await self.take_turn()
        if decompressor:
            decompressor.close()
        self._body_held = self.reserved = body.size
        self.watch()
        await self.take_turn()
        return body.take()

    async def _next_chunk(self, deadline: float) -> tuple[bytes, bool]:
        """And whether more is to come."""
        if (now := time.monotonic()) > deadline:
            raise _too_slow("took too long to arrive (limits.body_seconds)")
        self._body_due = now + self.gateway.settings.limits.body_idle_seconds
        message = await self._receive()
        self._body_due = math.inf
        if message["type"] == "http.disconnect":
            raise _client_left()
        return message["body"], message["more_body"]

    def watch(self) -> None:
        """Cancel the handler if the client leaves. For a request whose body is not read."""
        self._connection.watch(self._depart)

    def interrupt(self, error: ApiError) -> None:
        """Cancel the handler, and end the request with this error."""
        if self._task and self.interruption is None:
            self.interruption = error
            self._task.cancel()

    def detach(self) -> None:
        """The reply is complete, so nothing is left to interrupt."""
        if self._task:
            self._task = None
            self._connection.unwatch()

    def end_if_stalled(self, now: float) -> None:
        if now > self._body_due:
            self.interrupt(_too_slow("stopped arriving"))

    def _depart(self) -> None:
        self.interrupt(_client_left())


def _client_left() -> ApiError:
    return ApiError(CLIENT_LEFT, "The client closed the connection.", "client_disconnected")


def _too_slow(how: str) -> ApiError:
    return ApiError(408, f"The request body {how}.", "request_timeout", headers={"connection": "close"})
