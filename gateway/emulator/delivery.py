"""Sends an answer as its rule says: late, slowly, in part or not at all. Notices a client that leaves."""

import asyncio
from typing import Any, NoReturn

import orjson
from starlette.types import Receive, Send

from gateway.emulator.wire import Answer, Exchange, Refusal, sse

FOREVER = 3600


class ClientLeft(Exception):
    pass


class Dropped(Exception):
    pass


class Delivery:
    def __init__(self, exchange: Exchange, receive: Receive, send: Send) -> None:
        self.exchange, self.rule, self.receive, self.send = exchange, exchange.rule, receive, send
        self.disconnect: asyncio.Future[Any] | None = None

    async def run(self, answer: Answer, late_error: Refusal | None) -> bool:
        """Returns whether the whole answer was sent."""
        rule, state, is_whole = self.rule, self.exchange.state, True
        streamed = answer.events is not None
        state.open_streams += streamed
        try:
            if wait := answer.wait + (0 if streamed and rule.stall_after is not None else rule.stall):
                await self._pause(wait)
            if rule.drop:
                await self._drop()
            headers = [(b"content-type", answer.content_type.encode())]
            if rule.retry_after is not None:
                headers.append((b"retry-after", str(rule.retry_after).encode()))
            if not streamed:
                headers.append((b"content-length", b"%d" % len(answer.body)))
            await self.send({"type": "http.response.start", "status": answer.status, "headers": headers})
            if streamed:
                is_whole = await self._stream(answer, late_error)
            elif rule.cut_after is not None:
                await self._write(answer.body[: len(answer.body) // 2])
                await self._drop()
            await self.send({"type": "http.response.body", "body": answer.body})
            return is_whole
        finally:
            state.open_streams -= streamed
            if self.disconnect:
                self.disconnect.cancel()

    async def _stream(self, answer: Answer, late_error: Refusal | None) -> bool:
        rule, sent = self.rule, 0
        for event in answer.events or ():
            if not isinstance(event, bytes):
                await self._pause(event)
                continue
            if sent == rule.stall_after:
                await self._pause(rule.stall or FOREVER)
            if sent == rule.cut_after:
                await self._drop()
            if sent == rule.end_after:
                return False
            if sent == rule.error_after and late_error:
                await self._write(self._error_event(answer, late_error, sent))
                return False
            await self._pause(rule.event_delay if sent else 0)
            await self._write(event)
            sent += 1
        return True

    def _error_event(self, answer: Answer, error: Refusal, sent: int) -> bytes:
        dialect = self.exchange.dialect
        if dialect in ("claude", "interactions"):
            body = Refusal(error.message, error.status).envelope(dialect)
            return sse(body if dialect == "claude" else body | {"event_type": "error"}, "error")
        body = error.envelope("gemini")
        if answer.content_type.startswith("text/event-stream"):
            return sse(body)
        return (b"," if sent else b"[") + orjson.dumps(body) + b"]"

    async def _write(self, data: bytes) -> None:
        await self.send({"type": "http.response.body", "body": data, "more_body": True})

    async def _pause(self, seconds: float) -> None:
        self.disconnect = self.disconnect or asyncio.ensure_future(self.receive())
        await (asyncio.wait([self.disconnect], timeout=seconds) if seconds else asyncio.sleep(0))
        if self.disconnect.done():
            raise ClientLeft

    async def _drop(self) -> NoReturn:
        # ASGI cannot close a connection without a reply, so this reaches for uvicorn's transport.
        self.receive.__self__.transport.close()  # type: ignore[attr-defined]
        await (self.disconnect or self.receive())
        raise Dropped
