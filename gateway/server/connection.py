"""A client's connection, with the limits that uvicorn lacks. It is inspected now and then: no request sets a timer."""

import asyncio
from collections.abc import Callable

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gateway.http.disconnects import WATCHER
from gateway.settings.limits import Limits

MAX_HEAD_BYTES = 256 * 1024


class Connection(HttpToolsProtocol):
    _on_loss: Callable[[], None] | None = None
    _head_bytes = 0
    _awaited: object = None
    _awaited_since = 0.0
    _unsent = 0
    _unsent_since = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {WATCHER: self}  # uvicorn copies it into each scope.

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.app_state = {}
        if self._on_loss:
            self._on_loss()

    def watch(self, on_loss: Callable[[], None]) -> None:
        """As `disconnects.Watcher`, with no task."""
        if self in self.connections:
            self._on_loss = on_loss
            self.flow.resume_reading()  # A large body pauses it, and only a read can see the end.
        else:
            self.loop.call_soon(on_loss)

    def unwatch(self) -> None:
        self._on_loss = None

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            unread = data
            while unread:
                unread = self._parse(unread)
        except httptools.HttpParserError:
            self.send_400_response("The request is not valid HTTP/1.1.")
        self._head_bytes = self._head_bytes + len(data) if self._is_in_head() else 0
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are larger than {MAX_HEAD_BYTES // 1024} KB.")

    def resume_writing(self) -> None:
        super().resume_writing()
        self._unsent = 0

    def is_stalled(self, now: float, limits: Limits) -> bool:
        """A stalled body is left to `Request`, which can still answer."""
        return self._reader_is_stalled(now, limits) or self._sender_is_stalled(now, limits)

    def _should_upgrade(self) -> bool:
        """While this is true, uvicorn starts no request."""
        return self.parser.should_upgrade() and any(name == b"upgrade" for name, _ in self.headers)

    def _parse(self, data: bytes) -> bytes:
        """Gives what must be parsed anew.

        Java and curl offer `Upgrade: h2c`, and the parser then skips the body. We decline by replaying the head
        without that header.
        """
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            if not self._should_upgrade():  # CONNECT
                return b""
            start = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
            headers = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
            self.parser = httptools.HttpRequestParser(self)
            return b"\r\n".join([start, *headers, b"", data[upgrade.args[0] :]])
        return b""

    def _is_in_head(self) -> bool:
        return self.cycle is None or self.scope is not self.cycle.scope

    def _reader_is_stalled(self, now: float, limits: Limits) -> bool:
        unsent = self.transport.get_write_buffer_size()
        if not 0 < self._unsent <= unsent:
            self._unsent_since = now
        self._unsent = unsent
        return now - self._unsent_since > limits.reader_idle_seconds

    def _sender_is_stalled(self, now: float, limits: Limits) -> bool:
        if self.cycle and not self.cycle.response_complete:
            return False
        # Any byte stops uvicorn's own idle timer, even the rest of a body that has been refused.
        timeout = limits.header_seconds if self._is_in_head() else self.timeout_keep_alive
        if (awaited := self.scope or self.transport) is not self._awaited:
            self._awaited, self._awaited_since = awaited, now
        return now - self._awaited_since > timeout
