"""An exchange with a client on the other end."""

import asyncio
import math
import time
from typing import TYPE_CHECKING

from starlette.datastructures import QueryParams
from starlette.types import Receive, Scope

from adapters.errors import ApiError
from adapters.fronts.dialects import Dialect
from adapters.jsonio import Json, read_object
from gateway.exchange import Exchange
from gateway.web.connection import Connection

if TYPE_CHECKING:
    from gateway.services import Gateway

CLIENT_LEFT = 499


class Request(Exchange):
    def __init__(self, gateway: "Gateway", operation: str, dialect: Dialect, scope: Scope, receive: Receive) -> None:
        super().__init__(gateway, operation)
        self.dialect = dialect
        self.scope = scope
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.body_size = 0
        self.interruption: ApiError | None = None
        self._receive = receive
        self._task = asyncio.current_task()
        self._connection = Connection.of(scope)
        self._body_due = math.inf

    @property
    def path_params(self) -> dict[str, str]:
        params: dict[str, str] = self.scope.get("path_params", {})
        return params

    @property
    def query(self) -> QueryParams:
        return QueryParams(self.scope["query_string"])

    def header(self, name: str) -> str | None:
        value = self.headers.get(name.encode())
        return None if value is None else value.decode("latin-1")

    async def json(self) -> Json:
        return read_object(await self.body())

    async def body(self) -> bytes:
        """Read the body, once. From then on, the handler is cancelled if the client leaves."""
        limits = self.gateway.settings.limits
        most = limits.body_mb * 1024 * 1024
        size = int(self.headers.get(b"content-length", 0))
        chunks: list[bytes] = []
        more = True
        while more and size <= most:
            self.gateway.load.hold(self, self.body_size, size)
            self._body_due = time.monotonic() + limits.body_idle_seconds
            message = await self._receive()
            self._body_due = math.inf
            if message["type"] == "http.disconnect":
                raise _client_left()
            chunks.append(message["body"])
            self.body_size += len(message["body"])
            size, more = max(size, self.body_size), message["more_body"]
        if size > most:
            reason = f"The request body is larger than the limit of {limits.body_mb:g} MB (limits.body_mb)."
            raise ApiError(413, reason, "request_too_large")
        self.gateway.load.hold(self, size, size)
        self.watch()
        return b"".join(chunks)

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
            message = "The request body stopped arriving."
            self.interrupt(ApiError(408, message, "request_timeout", headers={"connection": "close"}))

    def _depart(self) -> None:
        self.interrupt(_client_left())


def _client_left() -> ApiError:
    return ApiError(CLIENT_LEFT, "The client closed the connection.", "client_disconnected")
