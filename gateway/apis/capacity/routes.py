"""How each target is faring."""

from dataclasses import dataclass

from gateway.http import Endpoint
from gateway.routing.lanes import Lanes
from gateway.routing.router import Router


@dataclass
class CapacityApi:
    router: Router
    lanes: Lanes

    def endpoints(self) -> list[Endpoint]:
        return []
