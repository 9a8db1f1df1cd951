"""How each target is faring."""

import os
import time
from dataclasses import dataclass
from operator import itemgetter
from typing import Literal

from typing_extensions import TypedDict

from gateway.http import Current, Endpoint, Response, json_response
from gateway.http.refusals import require_operator
from gateway.routing.lanes import Lane, Lanes
from gateway.routing.router import Router
from gateway.vertex import Target

State = Literal["cooling_down", "no_quota", "short", "failing", "healthy"]


class TargetCapacity(TypedDict):
    """`accepted_per_second` is the learnt rate, and null unless calls are paced. All figures cover every tier."""

    model: str
    project: str
    location: str
    state: State
    failures_in_a_row: int
    cool_down_seconds: float
    accepted_per_second: float | None
    waiting: int
    waiting_in_batches: int


class Capacity(TypedDict):
    """`worker` is the id of the process that answered."""

    object: Literal["list"]
    worker: int
    data: list[TargetCapacity]


@dataclass
class CapacityApi:
    router: Router
    lanes: Lanes

    def endpoints(self) -> list[Endpoint]:
        return [Endpoint("GET", "/v1/capacity", self.get_capacity, "capacity", Capacity, probe=True)]

    async def get_capacity(self, request: Current) -> Response:
        """The health, learnt rate and queue of each target that this worker has called.

        For operators. This is one worker's view: each learns and queues by itself. `/metrics` has them all.
        """
        require_operator(request.caller, "see capacity")
        by_target: dict[Target, list[Lane]] = {}
        for target, lane in self.lanes:
            by_target.setdefault(target, []).append(lane)
        rows = [_describe(target, lanes) for target, lanes in by_target.items()]
        rows.sort(key=itemgetter("model", "location", "project"))
        return json_response({"object": "list", "worker": os.getpid(), "data": rows})


def _describe(target: Target, lanes: list[Lane]) -> TargetCapacity:
    accepted = sum([lane.accepted_rate() for lane in lanes])  # First, as it also ends the pacing of a past shortage.
    is_paced = any(lane.pacer.rate for lane in lanes)
    cool_down = max(target.cool_until - time.monotonic(), 0)
    signs: dict[State, object] = {
        "cooling_down": cool_down,
        "no_quota": any(lane.quota.seems_zero for lane in lanes),
        "short": is_paced,
        "failing": target.failures,
    }
    return {
        "model": target.model.id,
        "project": target.project,
        "location": target.location,
        "state": next((state for state, sign in signs.items() if sign), "healthy"),
        "failures_in_a_row": target.failures,
        "cool_down_seconds": round(cool_down, 1),
        "accepted_per_second": round(accepted, 2) if is_paced else None,
        "waiting": sum([lane.queue.length for lane in lanes if not lane.is_background]),
        "waiting_in_batches": sum([lane.queue.length for lane in lanes if lane.is_background]),
    }
