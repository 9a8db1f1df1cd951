"""google-auth's blocking calls, with a deadline. Its own timeouts are for one read, and it retries."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from google.auth.exceptions import TransportError
from google.auth.transport.requests import Request

T = TypeVar("T")


def in_daemon_thread(work: Callable[[], T]) -> Future[T]:
    """An executor's threads are waited for at exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="google-auth", daemon=True).start()
    return future


class TimedRequest(Request):
    """The transport for one refresh, all of whose calls share the time."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.problem: str | None = None
        """What was wrong with the last call, in none of the endpoint's words."""
        self._deadline = time.monotonic() + seconds
        self._response: Any = None
        self.session.hooks["response"].append(self._keep)

    def __call__(
        self, url: str, method: str = "GET", body: Any = None, headers: Any = None, timeout: Any = None, **options: Any
    ) -> Any:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError  # google-auth would retry its own TransportError.
        send: Any = super().__call__
        try:
            response = send(url, method, body, headers, min(timeout or left, left), **options)
        except TransportError as error:
            self.problem = f"the connection to the token endpoint failed ({type(error.__cause__).__name__})"
            # google-auth logs this error, and the original may quote a malformed reply.
            raise TransportError(self.problem) from error  # type: ignore[no-untyped-call]
        self.problem = f"the token endpoint answered HTTP {response.status}" if response.status >= 300 else None
        return response

    @property
    def is_late(self) -> bool:
        return time.monotonic() >= self._deadline

    def abort(self) -> None:
        """Frees the thread from a body that trickles in, which no read's timeout would end."""
        self._deadline = 0
        with suppress(AttributeError, OSError, RuntimeError, ValueError):  # No reply is being read.
            self._response.raw.shutdown()

    def _keep(self, response: Any, **_: Any) -> None:
        """requests calls this between the headers and the body."""
        self._response = response
        if self.is_late:
            self.abort()
