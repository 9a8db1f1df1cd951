"""A FastAPI application whose every route is led through the lifecycle."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NoReturn

from fastapi import FastAPI
from fastapi.exception_handlers import request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Lifespan, Receive, Scope, Send

from adapters.core import ApiError, Json, invalid
from gateway.http import openapi
from gateway.http.advice import advise
from gateway.http.endpoint import Endpoint
from gateway.http.lifecycle import Lifecycle
from gateway.http.paths import LoosePath
from gateway.http.request import MODEL_KEY, SCOPE_KEY, Request


class Application(FastAPI):
    def __init__(
        self, lifecycle: Lifecycle, endpoints: Sequence[Endpoint], lifespan: Lifespan[FastAPI] | None = None
    ) -> None:
        unknown = Endpoint("*", "", self._unknown_route, "unknown", open=True)
        self._serve_unknown = partial(lifecycle.serve, unknown, None)

        async def wrong_method(*_: object) -> Any:
            return self._serve_unknown

        super().__init__(
            openapi_url=None,
            lifespan=lifespan,
            redirect_slashes=False,
            telemetry={"tracing": False, "metrics": False, "logs": False},
            exception_handlers={405: wrong_method, RequestValidationError: _invalid_parameter},
        )
        self.endpoints, self.router.default = endpoints, self._reroute
        self._routes = [(endpoint, _route(lifecycle, endpoint)) for endpoint in endpoints]
        self.router.routes += [route for _, route in self._routes]
        self._hot: dict[tuple[object, object], ASGIApp] = {
            (each.method, each.path): route.app for each, route in self._routes if each.body and "{" not in each.path
        }

    def openapi(self) -> Json:
        self.openapi_schema = self.openapi_schema or openapi.describe(self.endpoints)
        return self.openapi_schema

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Unless middleware has been added, a hot route with a fixed path needs neither the stack nor a search."""
        hot = None if self.user_middleware else self._hot.get((scope.get("method"), scope.get("path")))
        await (hot or super().__call__)(scope, receive, send)

    async def _reroute(self, scope: Scope, receive: Receive, send: Send) -> None:
        """No route has this path as it is written. The route that was meant serves it, with its own checks."""
        loose = LoosePath.read(_own_path(scope))
        for path in loose.spellings:
            if scope.get("method") in self._methods(path):
                scope.update({"path": scope.get("root_path", "") + path, MODEL_KEY: loose.model})
                return await self.router(scope, receive, send)
        return await self._serve_unknown(scope, receive, send)

    async def _unknown_route(self, request: Request) -> NoReturn:
        method, path = request.scope["method"], _own_path(request.scope)[:300]
        for spelling in (path, *LoosePath.read(path).spellings):
            if allowed := self._methods(spelling):
                message = f"{path} takes {' or '.join(allowed)}, not {method}."
                raise ApiError(405, message, "method_not_allowed", headers={"allow": ", ".join(allowed)})
        message = f"This gateway does not serve {method} {path}. {advise(path, self.endpoints)}"
        raise ApiError(404, message.rstrip(), "unknown_route")

    def _methods(self, path: str) -> list[str]:
        return sorted({each.method for each, route in self._routes if route.path_regex.match(path)})


def _own_path(scope: Scope) -> str:
    path, root = str(scope["path"]), scope.get("root_path", "")
    return path.removeprefix(root) if f"{path}/".startswith(f"{root}/") else path


def _route(lifecycle: Lifecycle, endpoint: Endpoint) -> APIRoute:
    """It only matches paths. The models of the handler's parameters and reply are built at its first request."""

    @cache
    def built() -> ASGIApp:
        return APIRoute(endpoint.path, endpoint.handler, methods=[endpoint.method], response_model=endpoint.reply).app

    route = APIRoute(endpoint.path, lambda: None, methods=[endpoint.method], name=endpoint.operation)
    route.app = partial(lifecycle.serve, endpoint, None if endpoint.body else lambda *asgi: built()(*asgi))
    return route


async def _invalid_parameter(request: Any, failure: RequestValidationError) -> Any:
    if SCOPE_KEY not in request.scope:  # The route is one that the host program added.
        return await request_validation_exception_handler(request, failure)
    error = failure.errors()[0]
    param = ".".join(map(str, error["loc"][1:]))[:200]
    raise invalid(f"Invalid '{param}': {error['msg'][:500]}.", param)
