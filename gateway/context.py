"""One request, from its arrival to its accounting."""

import os
import time
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from adapters.core.conversation import Adjustments
from adapters.core.errors import ApiError
from adapters.core.usage import Usage
from gateway.auth.keys import ANONYMOUS, Caller
from gateway.routing.router import Route
from gateway.vertex.targets import Target

if TYPE_CHECKING:
    from gateway.services import Services


class RequestContext:
    """What the pipeline notes as it goes, for the reply's headers, the limits and the telemetry.

    Work that no client waits for, such as polling a task, has one too.
    """

    def __init__(self, gateway: "Services", operation: str, caller: Caller = ANONYMOUS) -> None:
        self.gateway = gateway
        self.operation = operation
        self.caller = caller
        self.id = "req_" + os.urandom(12).hex()
        self.started = time.monotonic()
        self.route: Route | None = None
        self.target: Target | None = None
        """The one that was tried last."""
        self.attempts = 0
        self.failures: list[tuple[Target, ApiError]] = []
        """Each attempt that failed."""
        self.adjustments: Adjustments = {}
        self.continuity_misses = 0
        self.usage: Usage | None = None
        """Of every attempt, as Google bills failed ones too."""
        self.cost: float | None = None
        """In US dollars. With usage, None means that a price is unknown."""
        self.least_cost = 0.0
        """What counts against a budget: the cost, or as much of it as is known."""
        self.charged_elsewhere = False
        """Its usage reaches the ledger through `Ledger.charge`, so `account` only logs and measures it."""
        self.first_output: float | None = None
        self.upstream_seconds = 0.0
        """The time during which some call was with Vertex or waiting to try again."""
        self.streamed = False
        self.status = 0
        self.error: ApiError | None = None
        self.reply_headers: dict[str, str] = {}
        self.held = 0
        """The bytes of memory that it counts for under `limits.in_flight_mb`."""
        self.reserved = 0
        """The part of that which is set aside for the body that goes to Vertex."""
        self._calls = 0

    def hold(self, size: int) -> None:
        """Count this many bytes of memory more, or fewer, until it ends."""
        self.gateway.load.count(self, size)

    def take_turn(self) -> Awaitable[None]:
        return self.gateway.load.turns.take(self.caller.name)

    def charge(self, target: Target, usage: Usage) -> None:
        cost = self.gateway.prices.cost(target.model.id, target.location, usage)
        least = self.gateway.prices.least_cost(target.model.id, target.location, usage) if cost is None else cost
        self.least_cost += least
        if self.usage is None:
            self.usage, self.cost = usage, cost
        else:
            self.usage += usage
            self.cost = None if cost is None or self.cost is None else self.cost + cost

    def begin_call(self) -> None:
        self._calls += 1
        if self._calls == 1:
            self.upstream_seconds -= time.monotonic()

    def end_call(self) -> None:
        self._calls -= 1
        if self._calls == 0:
            self.upstream_seconds += time.monotonic()
