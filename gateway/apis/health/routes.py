"""Probes and metrics. No probe depends on Vertex or the store: a sidecar's readiness counts toward its whole pod's."""

from dataclasses import dataclass, replace
from typing import Literal

from typing_extensions import TypedDict

from adapters.core import ApiError
from gateway.apis.health.budgets import budget_metrics
from gateway.auth.keys import Keyring
from gateway.billing.ledger import Ledger
from gateway.guard.load import Load
from gateway.http import Current, Endpoint, Response
from gateway.telemetry.metrics import Metrics

_PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8"


class Health(TypedDict):
    status: Literal["ok", "draining"]


@dataclass
class HealthApi:
    load: Load
    metrics: Metrics
    ledger: Ledger
    keyring: Keyring

    def endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("GET", "/healthz", self.alive, "health", Health, open=True, probe=True),
            Endpoint("GET", "/readyz", self.ready, "health", Health, open=True, probe=True),
            Endpoint("GET", "/metrics", self.scrape_as_operator, "metrics", also_sends=("text/plain",), probe=True),
        ]

    def open_endpoints(self) -> list[Endpoint]:
        """For the operations port, which asks for no key."""
        *probes, metrics = self.endpoints()
        return [*probes, replace(metrics, handler=self.scrape, open=True)]

    async def alive(self) -> Health:
        """Say that the process is alive."""
        return {"status": "ok"}

    async def ready(self, response: Response) -> Health:
        """Say whether to send requests here: 503 once the gateway is draining."""
        response.status_code = 503 if self.load.is_draining else 200
        return {"status": "draining" if self.load.is_draining else "ok"}

    async def scrape_as_operator(self, request: Current) -> Response:
        """Get Prometheus metrics, from every worker. With keys configured, it takes an operator's."""
        if not request.caller.settings.operator:
            message = "Metrics need a key marked `operator: true`. GATEWAY_OPS_PORT serves them with no key."
            raise ApiError(403, message, "operator_required")
        return await self.scrape()

    async def scrape(self) -> Response:
        budgets = await budget_metrics(self.ledger, self.keyring)
        return Response(await self.metrics.scrape() + budgets, media_type=_PROMETHEUS)
