"""One authenticated request to Vertex."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import httpx

from adapters.core import ApiError, Json, dumps
from adapters.core.sse import Splitter
from adapters.providers import upstream_errors
from gateway.settings.limits import Limits
from gateway.vertex.credentials import Credentials
from gateway.vertex.targets import Target

UNREACHABLE = "upstream_unreachable"
"""The code of a failure before anything was sent."""

TIER_HEADER = "x-vertex-ai-llm-shared-request-type"
TYPE_HEADER = "x-vertex-ai-llm-request-type"
TIMEOUT_HEADER = "x-server-timeout"
MAX_CALL_SECONDS = 1800
"""The longest that Vertex lets a call take, which one on the flex tier may need."""
MAX_ERROR_BYTES = 1024 * 1024
_parse_url = lru_cache(maxsize=256)(httpx.URL)


@dataclass(slots=True, weakref_slot=True)
class Outbound:
    url: str
    """From `Target.url`. Whatever a client chose in it must have been checked or quoted."""
    body: Json | None = None
    headers: dict[str, str] = field(default_factory=dict)
    method: str = "POST"
    inert: tuple[str, ...] = ()
    """Fields that the gateway wrote from plain text, which the identity guard need not search."""
    content: bytes = b""
    outline: Json = field(default_factory=dict)
    """The body with its inert fields emptied, once it has been written: enough to forecast its usage."""

    def allow_time(self, seconds: int | None) -> None:
        """For a slow model, or the flex tier. Unless it is told, Vertex ends a call after ten minutes."""
        if seconds := MAX_CALL_SECONDS if self.headers.get(TIER_HEADER) == "flex" else seconds:
            self.headers = {TIMEOUT_HEADER: str(seconds)} | self.headers

    def write(self) -> int:
        """Replace the body with `content`, and give the size that this adds: none, if it has been written already.

        A prompt's objects should be freed before the long wait for a reply.
        """
        if self.body is None:
            return 0
        self.outline = self.body.copy()
        for name in self.inert:
            if name in self.outline:
                self.outline[name] = None
        self.body, self.content = None, dumps(self.body)
        return len(self.content)


class Reply:
    """A successful response, still open."""

    __slots__ = ("_body", "_most_bytes", "headers", "status")

    def __init__(self, response: httpx.Response, most_bytes: float) -> None:
        self._most_bytes = most_bytes
        self.status = response.status_code
        self.headers = response.headers
        self._body = cast(httpx.AsyncByteStream, response.stream)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._body)

    async def read(self) -> bytes:
        chunks, size = [], 0
        async for chunk in self._body:
            chunks.append(chunk)
            self.check_size(size := size + len(chunk))
        return b"".join(chunks)

    def check_size(self, size: int) -> None:
        """Of a piece that must be held whole. Another attempt would be paid for, and be no smaller."""
        if size > self._most_bytes:
            message = (
                f"Vertex AI sent a reply or an event of more than {self._most_bytes / 2**20:g} MB (limits.reply_mb)."
            )
            raise ApiError(502, message, "upstream_reply_too_large", headers={"x-should-retry": "false"})

    async def events(self) -> AsyncIterator[list[bytes]]:
        """The data of the events, grouped as they arrive."""
        splitter, unfinished = Splitter(), 0
        async for chunk in self._body:
            if events := splitter.feed(chunk):
                unfinished = 0
                yield events
            else:
                self.check_size(unfinished := unfinished + len(chunk))
        if events := splitter.close():
            yield events

    async def close(self) -> None:
        await self._body.aclose()


class VertexClient:
    def __init__(
        self, transport: httpx.AsyncBaseTransport, credentials: dict[Path | None, Credentials], limits: Limits
    ) -> None:
        self._transport = transport
        self._credentials = credentials
        self._read_timeout = limits.upstream_idle_seconds
        self._is_timeout_chosen = "upstream_idle_seconds" in limits.model_fields_set
        self._most_reply_bytes = limits.reply_mb * 2**20

    def member(self, target: Target) -> str | None:
        return self._credentials[target.credentials].member

    async def send(self, target: Target, outbound: Outbound, on_connect: Callable[[], None] | None = None) -> Reply:
        """The body must have been written. Raises ApiError for an error status, or httpx.TransportError.

        Until `on_connect` is called, nothing has reached Vertex.
        """
        credentials = self._credentials[target.credentials]
        url = _parse_url(outbound.url)
        timeout = {"read": max(self._read_timeout, self._seconds_allowed(outbound.headers))}
        extensions = {"timeout": timeout, "on_connect": on_connect}
        for _ in range(2):
            authority = await credentials.headers()
            request = httpx.Request(
                outbound.method,
                url,
                headers=_headers(*authority, *outbound.headers.items()),
                stream=httpx.ByteStream(outbound.content),
                extensions=extensions,
            )
            response = await self._transport.handle_async_request(request)
            if response.status_code < 300:
                return Reply(response, self._most_reply_bytes)
            error = await _read_error(Reply(response, MAX_ERROR_BYTES), authority[0][1].removeprefix(b"Bearer "))
            if error.status != 401:
                raise error
            credentials.reject(authority)
        message = f"Vertex AI rejected the gateway's own Google credentials: {error.message}"
        raise ApiError(502, message, "upstream_authentication_failed", headers={"x-should-retry": "false"})

    async def close(self) -> None:
        await self._transport.aclose()

    def _seconds_allowed(self, headers: dict[str, str]) -> int:
        """As long as Vertex was asked to wait, unless the operator has chosen otherwise."""
        if headers.get(TIER_HEADER) == "flex":
            return MAX_CALL_SECONDS
        return 0 if self._is_timeout_chosen else min(int(headers.get(TIMEOUT_HEADER, 0)), MAX_CALL_SECONDS)


@lru_cache(maxsize=64)
def _headers(*own: Any) -> httpx.Headers:
    """The last of a name counts, so a call's quota project beats that of the credentials."""
    named = {name.decode() if type(name) is bytes else name: value for name, value in own}
    return httpx.Headers({"content-type": "application/json", "user-agent": "vertex-gateway"} | named)


async def _read_error(reply: Reply, token: bytes) -> ApiError:
    try:
        body = await reply.read()
    except (httpx.TransportError, ApiError):
        body = b""
    finally:
        await reply.close()
    if len(token) > 16:  # A proxy's error page may echo the request.
        body = body.replace(token, b"[token]")
    error = upstream_errors.from_response(reply.status, body)
    if (pause := reply.headers.get("retry-after", "")).isdecimal() and len(pause) < 10:
        error.retry_after = float(pause)
    return error


def transport_failure(error: httpx.TransportError, target: Target) -> ApiError:
    where = f"Vertex AI in {target.location}"
    if isinstance(error, httpx.ConnectError):
        return ApiError(502, f"Could not reach {where}: {error}.", UNREACHABLE, retryable=True)
    if isinstance(error, httpx.TimeoutException):  # The model may still be at work, and billing for it.
        return ApiError(504, f"{where} was silent for too long.", "upstream_timeout")
    return ApiError(502, f"The connection to {where} broke: {error}.", "upstream_disconnected", retryable=True)
