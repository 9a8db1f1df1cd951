"""The ASGI application."""

import difflib
import heapq
import re
from collections.abc import Awaitable
from functools import cache

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Route, compile_path
from starlette.types import ASGIApp, Receive, Scope, Send

from adapters.core.errors import ApiError
from gateway.apis.chat import routes as chat
from gateway.apis.console import routes as console
from gateway.apis.embeddings import routes as embeddings
from gateway.apis.explain import routes as explain
from gateway.apis.health import routes as health
from gateway.apis.interactions import routes as interactions
from gateway.apis.interactions import task_routes as tasks
from gateway.apis.messages import routes as messages
from gateway.apis.models import routes as models
from gateway.apis.native import routes as native
from gateway.apis.responses import routes as responses
from gateway.apis.usage import routes as usage
from gateway.http import openapi
from gateway.http.endpoint import Endpoint, Lifecycle
from gateway.http.request import Request
from gateway.http.responses import Response, json_response
from gateway.services import Services

# Paths with parameters are tried in order, so the busiest come first.
ENDPOINTS = [
    *chat.ENDPOINTS,
    *responses.ENDPOINTS,
    *messages.ENDPOINTS,
    *native.ENDPOINTS,
    *embeddings.ENDPOINTS,
    *interactions.ENDPOINTS,
    *tasks.ENDPOINTS,
    *models.ENDPOINTS,
    *usage.ENDPOINTS,
    *explain.ENDPOINTS,
    *health.ENDPOINTS,
    *console.ENDPOINTS,
]
EXPOSED_HEADERS = [
    "x-request-id", "retry-after", "retry-after-ms", "x-should-retry", "x-gateway-adjusted", "x-gateway-attempts",
    "x-gateway-cost", "x-gateway-location", "x-gateway-model", "x-gateway-budget-reset",
    *(f"x-ratelimit-{what}-{unit}" for what in ("limit", "remaining", "reset") for unit in ("requests", "tokens")),
    "x-gateway-task", "content-range",
]  # fmt: skip


class Application(FastAPI):
    def __init__(self, gateway: Services) -> None:
        super().__init__(
            openapi_url=None,
            lifespan=lambda _: gateway.running(),
            telemetry={"tracing": False, "metrics": False, "logs": False},
        )
        self._gateway = gateway
        self._fixed: dict[tuple[str, str], ASGIApp] = {}
        """The routes with no parameter in their path, which need no search."""

    def add_endpoint(self, endpoint: Endpoint) -> None:
        lifecycle = Lifecycle(self._gateway, endpoint)
        route = Route(endpoint.path, lifecycle, methods=[endpoint.method])
        self.router.routes.append(route)
        if not route.param_convertors:
            self._fixed[endpoint.method, endpoint.path] = lifecycle

    def _dispatch(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return self._fixed.get((scope.get("method", ""), scope.get("path", "")), self.router)(scope, receive, send)

    def build_middleware_stack(self) -> ASGIApp:
        """`Lifecycle` handles errors and limits, so the usual layers would only cost time."""
        app: ASGIApp = self._dispatch
        for layer, args, options in reversed(self.user_middleware):
            app = layer(app, *args, **options)
        return app


def create_app(gateway: Services) -> FastAPI:
    app = Application(gateway)
    for endpoint in [*ENDPOINTS, Endpoint("GET", "/openapi.json", _openapi, "docs", open=True)]:
        app.add_endpoint(endpoint)
    unknown = Endpoint("*", "/{path:path}", _unknown_route, "unknown", open=True)
    app.router.routes.append(Route(unknown.path, Lifecycle(gateway, unknown)))
    app.router.default = Lifecycle(gateway, unknown)
    if origins := gateway.settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=EXPOSED_HEADERS,
        )
    return app


async def _openapi(request: Request) -> Response:
    return json_response(_document())


@cache
def _document() -> object:
    return openapi.describe(ENDPOINTS)


async def _unknown_route(request: Request) -> Response:
    method, path = request.scope["method"], request.scope["path"][:300]
    if allowed := sorted({each.method for each in ENDPOINTS if _pattern(each.path).match(path)}):
        message = f"{path} takes {' or '.join(allowed)}, not {method}."
        raise ApiError(405, message, "method_not_allowed", headers={"allow": ", ".join(allowed)})
    nearest = _nearest(path)
    message = f"This gateway does not serve {method} {path}. The nearest route is {nearest.method} {nearest.path}."
    raise ApiError(404, message, "unknown_route")


@cache
def _pattern(path: str) -> re.Pattern[str]:
    return compile_path(path)[0]


def _nearest(path: str) -> Endpoint:
    """Anyone can ask, with no key, so only the likeliest few get the slow comparison."""
    matcher = difflib.SequenceMatcher(b=path[:120])

    def against(endpoint: Endpoint) -> difflib.SequenceMatcher[str]:
        matcher.set_seq1(endpoint.path)
        return matcher

    likeliest = heapq.nlargest(4, ENDPOINTS, key=lambda each: against(each).quick_ratio())
    return max(likeliest, key=lambda each: against(each).ratio())
