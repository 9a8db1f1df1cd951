"""The life that every request leads: authentication, shedding, its handler, errors and accounting."""

import asyncio
import logging
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial
from typing import cast

from starlette.types import ASGIApp, Receive, Scope, Send

from adapters.core import ApiError
from gateway.auth.callers import LOCAL
from gateway.auth.keyless import refuse_foreign_pages, refuse_outsiders
from gateway.auth.keys import Keyring
from gateway.auth.refusal import Refusal
from gateway.billing.limits import Limiter
from gateway.guard.load import RETRY_SECONDS, Load
from gateway.history.captures import Captures
from gateway.http.endpoint import Endpoint
from gateway.http.request import CLIENT_LEFT, SCOPE_KEY, Request
from gateway.http.responses import error_response
from gateway.http.sending import send_for
from gateway.pipeline import Pipeline
from gateway.settings import Settings

log = logging.getLogger(__name__)


@dataclass
class Lifecycle:
    settings: Settings
    keyring: Keyring
    load: Load
    limiter: Limiter
    pipeline: Pipeline
    captures: Captures

    def serve(
        self, endpoint: Endpoint, app: ASGIApp | None, scope: Scope, receive: Receive, send: Send
    ) -> Awaitable[None]:
        """`app` is FastAPI's way to the handler. With none, the handler is called directly."""
        return self.lead(Request(endpoint, scope, receive, self.load, self.limiter), endpoint, app, receive, send)

    async def lead(
        self, request: Request, endpoint: Endpoint, app: ASGIApp | None, receive: Receive, send: Send
    ) -> None:
        scope = request.scope
        scope[SCOPE_KEY], send = request, partial(send_for, request, send)
        try:
            try:
                if not (endpoint.open or request.is_background):
                    try:
                        self._authenticate(request)
                    except Refusal as refusal:
                        await self._authenticate_again(request, refusal)
                if not endpoint.probe:
                    self.load.enter(request)
                    self.captures.begin(request)
                await (app or await endpoint.handler(request))(scope, receive, send)
            except ApiError as error:
                request.error = error
                if isinstance(error, Refusal):
                    request.rejected_caller = error.caller
            except asyncio.CancelledError:
                task = asyncio.current_task()
                if request.interruption is None or (task and task.uncancel()):
                    raise
                request.error = request.interruption
            except Exception:
                log.exception("Request %s failed", request.id)
                request.error = ApiError(500, f"The gateway failed on request {request.id}.", "internal_error")
            request.detach()
            if request.error:
                await _report(request, request.error, receive, send)
        finally:
            request.detach()
            self.load.leave(request)
            if request.error or not endpoint.probe:
                self.pipeline.account(request)
            # Cycles would hold the prompt until the garbage collector came, which might take long.
            scope[SCOPE_KEY] = request.last_frame = None
            if request.error or request.failures:
                _forget_tracebacks(request)

    def end_stalled_bodies(self) -> None:
        """Called now and then, so that no request needs a timer."""
        now = time.monotonic()
        for request in cast(set[Request], self.load.requests):
            request.end_if_stalled(now)

    def interrupt_all(self) -> None:
        for request in cast(set[Request], self.load.requests):
            message = "The gateway shut down before the reply was complete. Send the request again."
            request.interrupt(ApiError(503, message, "shutting_down", retry_after=RETRY_SECONDS))

    async def _authenticate_again(self, request: Request, first: Refusal) -> None:
        if not first.catch_up:
            raise first
        await first.catch_up()
        try:
            self._authenticate(request)
        except Refusal as second:
            raise first.meanwhile or second from None

    def _authenticate(self, request: Request) -> None:
        if self.keyring:
            caller, is_ambient, request.principal = self.keyring.identify(request.headers)
            if is_ambient:
                refuse_foreign_pages(request.headers, self.settings)
            request.caller = caller
        else:
            refuse_outsiders(request.scope.get("server"), request.headers, self.settings)
            request.caller = LOCAL


def _forget_tracebacks(request: Request) -> None:
    for error in (request.error, *[error for _, error in request.failures]):
        if error:
            error.__traceback__ = error.__context__ = None


async def _report(request: Request, error: ApiError, receive: Receive, send: Send) -> None:
    if error.status == CLIENT_LEFT:
        request.status = CLIENT_LEFT
    elif not request.status:
        await error_response(request, error)(request.scope, receive, send)
    elif request.last_frame:
        await send({"type": "http.response.body", "body": request.last_frame(error)})
