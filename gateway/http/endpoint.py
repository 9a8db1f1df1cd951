"""A route, and the life that every request to one leads."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from starlette.types import Receive, Scope, Send

from adapters.core.errors import ApiError
from adapters.fronts.dialects import OPENAI, Dialect
from gateway.auth.browsers import refuse_foreign_pages
from gateway.auth.keys import LOCAL
from gateway.http.request import CLIENT_LEFT, Request
from gateway.http.responses import Response, error_response
from gateway.services import Services

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    handler: Callable[[Request], Awaitable[Response]]
    """Its docstring is what /docs says of the route."""
    operation: str
    """Its name in logs and metrics."""
    dialect: Dialect = OPENAI
    body: Any = None
    """The type of its JSON body, for /docs."""
    query: tuple[str, ...] = ()
    """Its query parameters, for /docs."""
    open: bool = False
    """Whether anyone may call it. It must neither spend nor reveal anything."""
    probe: bool = False
    """Whether it watches the gateway. It is never shed, and is logged and counted only if it is refused."""


class Lifecycle:
    """The ASGI application of one endpoint: access, the handler, errors, accounting."""

    def __init__(self, gateway: Services, endpoint: Endpoint) -> None:
        self._gateway = gateway
        self._endpoint = endpoint

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gateway, endpoint = self._gateway, self._endpoint
        request = Request(gateway, endpoint.operation, endpoint.dialect, scope, receive)
        response = None
        try:
            try:
                if not endpoint.open:
                    self._identify(request)
                if not endpoint.probe:
                    gateway.load.enter(request)
                response = await endpoint.handler(request)
                await response.deliver(request, send)
            except ApiError as error:
                request.error = error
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
                await _report(request, response, request.error, send)
        finally:
            request.detach()
            gateway.load.leave(request)
            if request.error or not endpoint.probe:
                gateway.account(request)
            if request.error or request.failures:
                _forget_tracebacks(request)

    def _identify(self, request: Request) -> None:
        if self._gateway.keyring:
            request.caller = self._gateway.keyring.identify(request.headers)
        else:
            refuse_foreign_pages(request.headers, self._gateway.settings)
            request.caller = LOCAL


def _forget_tracebacks(request: Request) -> None:
    """They hold the prompt in a cycle, which the garbage collector might not visit for a long time."""
    for error in (request.error, *(error for _, error in request.failures)):
        if error:
            error.__traceback__ = error.__context__ = None


async def _report(request: Request, response: Response | None, error: ApiError, send: Send) -> None:
    if error.status == CLIENT_LEFT:
        request.status = CLIENT_LEFT
    elif response and request.status:
        await response.abort(request, send, error)
    else:
        await error_response(request, error).deliver(request, send)
