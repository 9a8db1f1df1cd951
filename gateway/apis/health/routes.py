"""Probes and metrics. No probe depends on Vertex or the store: a sidecar's readiness counts toward its whole pod's."""

from dataclasses import replace

from starlette.types import ASGIApp, Receive, Scope, Send

from adapters.core.errors import ApiError
from gateway.http.endpoint import Endpoint, Lifecycle
from gateway.http.request import Request
from gateway.http.responses import Response, json_response
from gateway.services import Services


async def alive(request: Request) -> Response:
    """Say that the process is alive."""
    return json_response({"status": "ok"})


async def ready(request: Request) -> Response:
    """Say whether to send requests here: 503 once the gateway is draining."""
    if request.gateway.load.is_draining:
        return json_response({"status": "draining"}, 503)
    return json_response({"status": "ok"})


async def metrics(request: Request) -> Response:
    """Get Prometheus metrics, from every worker. With keys configured, it takes an operator's."""
    if not request.caller.settings.operator:
        message = "Metrics need a key marked `operator: true`. GATEWAY_OPS_PORT serves them with no key."
        raise ApiError(403, message, "operator_required")
    return await _scrape(request)


async def _scrape(request: Request) -> Response:
    return Response(await request.gateway.metrics.scrape(), content_type="text/plain; version=0.0.4; charset=utf-8")


async def _not_here(request: Request) -> Response:
    raise ApiError(404, "The operations port serves only GET /healthz, /readyz and /metrics.", "unknown_route")


_PROBES = [
    Endpoint("GET", "/healthz", alive, "health", open=True, probe=True),
    Endpoint("GET", "/readyz", ready, "health", open=True, probe=True),
]
_METRICS = Endpoint("GET", "/metrics", metrics, "metrics", probe=True)
ENDPOINTS = [*_PROBES, _METRICS]


def operations_app(gateway: Services) -> ASGIApp:
    """What the operations port serves, to anyone who can reach it."""
    routes = {each.path: Lifecycle(gateway, each) for each in [*_PROBES, replace(_METRICS, handler=_scrape, open=True)]}
    unknown = Lifecycle(gateway, Endpoint("*", "", _not_here, "unknown", open=True, probe=True))

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        route = routes.get(scope["path"], unknown) if scope["method"] in ("GET", "HEAD") else unknown
        await route(scope, receive, send)

    return app
