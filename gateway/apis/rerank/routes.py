"""Rerank."""

from dataclasses import dataclass

from gateway.http import Endpoint
from gateway.pipeline import Pipeline
from gateway.routing.router import Router


@dataclass
class RerankApi:
    router: Router
    pipeline: Pipeline
    labels: dict[str, str]

    def endpoints(self) -> list[Endpoint]:
        return []
