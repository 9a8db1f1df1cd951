"""The responses that Starlette lacks."""

import asyncio
import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from adapters.core import ApiError, dumps
from adapters.core.sse import escape_line_breaks
from gateway.http.request import SCOPE_KEY, Request
from gateway.http.sending import PIECE_BYTES, send_in_pieces

_STREAM_HEADERS = {"content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no"}


class JsonBytes(Response):
    media_type = "application/json"


def json_response(value: Any, status: int = 200) -> Response:
    return JsonBytes(dumps(value), status)


def error_response(request: Request, error: ApiError) -> Response:
    headers = dict(error.headers)
    if error.retry_after is not None:
        headers["retry-after"] = str(math.ceil(error.retry_after))
        headers["retry-after-ms"] = str(math.ceil(error.retry_after * 1000))
    return JsonBytes(request.dialect.error_body(error, request.id), error.status, headers)


class Download(JsonBytes):
    """Unlike a `StreamingResponse`, it holds its status for the first piece, so that an early error keeps its own."""

    def __init__(self, chunks: AsyncGenerator[bytes], headers: Mapping[str, str], status: int = 200) -> None:
        self.status_code, self.background, self._chunks = status, None, chunks
        self.init_headers(headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = scope[SCOPE_KEY]
        async with aclosing(self._chunks):
            async for chunk in self._chunks:
                if chunk:
                    await self._send(request, send, chunk)
        await self._send(request, send, b"", more=False)

    async def _send(self, request: Request, send: Send, chunk: bytes, *, more: bool = True) -> None:
        if not request.status:
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await self._write(request, send, chunk, more=more)

    def _write(self, request: Request, send: Send, chunk: bytes, *, more: bool) -> Awaitable[None]:
        return send({"type": "http.response.body", "body": chunk, "more_body": more})


class EventStream(Download):
    """Server-sent events. In silence, keep-alives go out; the first of them gives up on holding the status."""

    _is_mid_event = False
    _beat: asyncio.Task[None] | None = None

    def __init__(self, frames: AsyncGenerator[bytes], error_frame: Callable[[ApiError], bytes] | None = None) -> None:
        super().__init__(frames, _STREAM_HEADERS)
        self._error_frame = error_frame

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request: Request = scope[SCOPE_KEY]
        request.streamed, request.last_frame = True, partial(self._last_frame, request)
        request.watch()
        self._schedule(request, send)
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._timer.cancel()
            if self._beat:
                self._beat.cancel()

    def _last_frame(self, request: Request, error: ApiError) -> bytes:
        frame = self._error_frame(error) if self._error_frame else request.dialect.error_event(error, request.id)
        return b"\n\n" * self._is_mid_event + escape_line_breaks(frame)

    def _write(self, request: Request, send: Send, chunk: bytes, *, more: bool) -> Awaitable[None]:
        if len(chunk) > PIECE_BYTES:
            return self._write_large(request, send, chunk)
        return send({"type": "http.response.body", "body": escape_line_breaks(chunk), "more_body": more})

    async def _begin_event(self) -> None:
        self._is_mid_event = True
        if self._beat:  # A keep-alive that is already on its way must not land inside an event.
            await asyncio.wait([self._beat])

    async def _write_large(self, request: Request, send: Send, chunk: bytes) -> None:
        await self._begin_event()
        await send_in_pieces(request, send, chunk, more=True, escape=escape_line_breaks)
        self._is_mid_event = False

    def _schedule(self, request: Request, send: Send) -> None:
        seconds = request.limits.keep_alive_seconds
        self._timer = asyncio.get_running_loop().call_later(seconds, self._tick, request, send)

    def _tick(self, request: Request, send: Send) -> None:
        # On a fixed beat, and between whole events: noting the time of every event would cost more.
        if self._beat is None or self._beat.done():
            self._beat = asyncio.create_task(self._keep_alive(request, send))
        self._schedule(request, send)

    async def _keep_alive(self, request: Request, send: Send) -> None:
        if not self._is_mid_event:
            await self._send(request, send, request.dialect.keep_alive)
