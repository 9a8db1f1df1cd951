"""Images."""

from dataclasses import dataclass

from gateway.http import Endpoint
from gateway.pipeline import Pipeline
from gateway.routing.router import Router


@dataclass
class ImagesApi:
    router: Router
    pipeline: Pipeline
    labels: dict[str, str]

    def endpoints(self) -> list[Endpoint]:
        return []
