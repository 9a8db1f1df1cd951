"""What a handler returns."""

import asyncio
import math
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import aclosing
from typing import Any
from urllib.parse import quote

from starlette.types import Message, Send

from adapters.core.errors import ApiError
from adapters.core.jsonio import dumps
from adapters.core.sse import escape_line_breaks
from gateway.http.request import Request

MAX_ADJUSTED_NAMES = 20
PIECE_BYTES = 256 * 1024
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_STREAM_HEADERS = {
    "content-type": "text/event-stream",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}


class Response:
    _is_mid_write = False
    _beat: asyncio.Task[None] | None = None

    def __init__(
        self,
        body: bytes,
        status: int = 200,
        content_type: str = "application/json",
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.body = body
        self.status = status
        self.headers = {"content-type": content_type, **(headers or {})}

    async def deliver(self, request: Request, send: Send) -> None:
        self.headers["content-length"] = str(len(self.body))
        await send(_start(request, self.status, self.headers))
        await self._write(request, send, self.body, more=False)

    async def abort(self, request: Request, send: Send, error: ApiError) -> None:
        """End a reply that has begun. Here the connection just closes, so the client sees it cut short."""

    async def _write(self, request: Request, send: Send, data: bytes, *, more: bool) -> None:
        if len(data) <= PIECE_BYTES:
            await send({"type": "http.response.body", "body": self._escaped(data), "more_body": more})
            return
        # Sent whole, it would wait in the transport for a slow reader, where no limit counts it.
        request.gateway.load.count(request, len(data))
        self._is_mid_write = True
        if self._beat:  # A keep-alive that is already on its way must not land inside an event.
            await asyncio.wait([self._beat])
        for piece in _pieces(data):
            await request.take_turn()
            await send({"type": "http.response.body", "body": self._escaped(piece), "more_body": True})
        self._is_mid_write = False
        request.gateway.load.count(request, -len(data))
        await send({"type": "http.response.body", "body": b"", "more_body": more})

    @staticmethod
    def _escaped(data: bytes) -> bytes:
        return data


def _pieces(data: bytes) -> Iterator[bytes]:
    """None ends inside a character."""
    start = 0
    while start < len(data):
        end = start + PIECE_BYTES
        end += len(data[end : end + 3]) - len(data[end : end + 3].lstrip(_CONTINUATION_BYTES))
        yield data[start:end]
        start = end


def json_response(value: Any, status: int = 200) -> Response:
    return Response(dumps(value), status)


def error_response(request: Request, error: ApiError) -> Response:
    headers = dict(error.headers)
    if error.retry_after is not None:
        headers["retry-after"] = str(math.ceil(error.retry_after))
        headers["retry-after-ms"] = str(math.ceil(error.retry_after * 1000))
    return Response(request.dialect.error_body(error, request.id), error.status, headers=headers)


class Download(Response):
    """A body in pieces. Its status waits for the first, so that an early error keeps its own."""

    def __init__(self, chunks: AsyncGenerator[bytes], headers: Mapping[str, str], status: int = 200) -> None:
        super().__init__(b"", status, headers=headers)
        self._chunks = chunks

    async def deliver(self, request: Request, send: Send) -> None:
        async with aclosing(self._chunks):
            async for chunk in self._chunks:
                if chunk:
                    await self._send(request, send, chunk)
        await self._send(request, send, b"", more=False)

    async def _send(self, request: Request, send: Send, chunk: bytes, *, more: bool = True) -> None:
        if not request.status:
            await send(_start(request, self.status, self.headers))
        await self._write(request, send, chunk, more=more)


class EventStream(Download):
    """Server-sent events. In silence, keep-alives go out; the first of them gives up on holding the status."""

    def __init__(self, frames: AsyncGenerator[bytes], error_frame: Callable[[ApiError], bytes] | None = None) -> None:
        super().__init__(frames, _STREAM_HEADERS)
        self._error_frame = error_frame

    async def deliver(self, request: Request, send: Send) -> None:
        request.streamed = True
        request.watch()
        self._schedule(request, send)
        try:
            await super().deliver(request, send)
        finally:
            self._timer.cancel()
            if self._beat:
                self._beat.cancel()

    async def abort(self, request: Request, send: Send, error: ApiError) -> None:
        frame = self._error_frame(error) if self._error_frame else request.dialect.error_event(error, request.id)
        await self._send(request, send, b"\n\n" * self._is_mid_write + frame, more=False)

    @staticmethod
    def _escaped(data: bytes) -> bytes:
        return escape_line_breaks(data)

    def _schedule(self, request: Request, send: Send) -> None:
        interval = request.gateway.settings.limits.keep_alive_seconds
        self._timer = asyncio.get_running_loop().call_later(interval, self._tick, request, send)

    def _tick(self, request: Request, send: Send) -> None:
        # On a fixed beat, and between whole events: noting the time of every event would cost more.
        if self._beat is None or self._beat.done():
            self._beat = asyncio.create_task(self._keep_alive(request, send))
        self._schedule(request, send)

    async def _keep_alive(self, request: Request, send: Send) -> None:
        if not self._is_mid_write:
            await self._send(request, send, request.dialect.keep_alive)


def _start(request: Request, status: int, own: Mapping[str, str]) -> Message:
    request.status = status
    headers = {"x-request-id": request.id, "request-id": request.id, **request.reply_headers, **own}
    if target := request.target:
        headers["x-gateway-model"] = target.model.id
        headers["x-gateway-location"] = target.location
        headers["x-gateway-attempts"] = str(request.attempts)
    if request.cost is not None and not request.streamed:
        headers["x-gateway-cost"] = f"{request.cost:.8f}"
    if request.adjustments:
        names = list(request.adjustments)[:MAX_ADJUSTED_NAMES]
        headers["x-gateway-adjusted"] = ", ".join(quote(name[:64], safe="[]") for name in names)
    raw = [(name.encode(), value.encode()) for name, value in headers.items()]
    return {"type": "http.response.start", "status": status, "headers": raw}
