"""The requests that one worker has in flight: it sheds those beyond its caps, and ends the rest at shutdown."""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from adapters.core.errors import ApiError
from gateway.concurrency.turns import Turns
from gateway.settings.limits import Limits

if TYPE_CHECKING:
    from gateway.context import RequestContext
    from gateway.http.request import Request

Hold = Callable[[int], None]
"""Counts bytes of memory against a request, and raises if there is no room."""

OVERLOADED = "gateway_overloaded"
RETRY_SECONDS = 1
SHARE = 3
"""A caller may hold this many times what is still free: three quarters of the room, if nobody else is there."""


class Load:
    def __init__(self, limits: Limits) -> None:
        self.requests: set[Request] = set()
        self.bytes = 0
        self.turns = Turns()
        self.is_draining = False
        self._most_requests = limits.requests_in_flight
        self._most_bytes = int(limits.in_flight_mb * 1024 * 1024)
        self._requests_of: Counter[str] = Counter()
        self._bytes_of: Counter[str] = Counter()
        self._oversized: set[RequestContext] = set()
        """Those that hold more than half the room."""

    def enter(self, request: "Request") -> None:
        name, free = request.caller.name, self._most_requests - len(self.requests) - 1
        own = self._requests_of[name]
        if free < 0 or (own and own + 1 > SHARE * free and _has_other_callers(request)):
            raise _overloaded("requests_in_flight", is_full=free < 0)
        self.requests.add(request)
        self._requests_of[name] += 1

    def leave(self, request: "Request") -> None:
        self.count(request, -request.held)
        if request in self.requests:
            self.requests.remove(request)
            self._requests_of[request.caller.name] -= 1

    def require_room(self, context: "RequestContext", size: int) -> None:
        """Raises a 503 unless it may hold this many bytes more.

        The largest request counts for at most half the room, so any legal one can run, and others beside it.
        """
        half, name = self._most_bytes // 2, context.caller.name
        if self.bytes + size <= half:
            return
        own = context.held + size
        largest, holder = max([(own, name), *((each.held, each.caller.name) for each in self._oversized)])
        excess = max(largest - half, 0)
        free = self._most_bytes - (self.bytes + size - excess)
        callers = self._bytes_of[name] + size
        is_over_share = callers > own and callers - (excess if holder == name else 0) > SHARE * free
        if free < 0 or (is_over_share and _has_other_callers(context)):
            raise _overloaded("in_flight_mb", is_full=free < 0)

    def count(self, context: "RequestContext", size: int) -> None:
        """Note that it holds this many bytes more, or fewer."""
        context.held += size
        self.bytes += size
        self._bytes_of[context.caller.name] += size
        if context.held > self._most_bytes // 2:
            self._oversized.add(context)
        elif self._oversized:
            self._oversized.discard(context)

    def is_callers_only(self, request: "Request") -> bool:
        return self._requests_of[request.caller.name] == 1

    def interrupt_all(self) -> None:
        for request in self.requests:
            message = "The gateway shut down before the reply was complete. Send the request again."
            request.interrupt(ApiError(503, message, "shutting_down", retry_after=RETRY_SECONDS))


def _has_other_callers(context: "RequestContext") -> bool:
    return len(context.gateway.keyring.callers) > 1


def _overloaded(setting: str, *, is_full: bool) -> ApiError:
    state = "The gateway is at its limit" if is_full else "This key holds its whole share of the gateway"
    return ApiError(503, f"{state} (limits.{setting}). Try again shortly.", OVERLOADED, retry_after=RETRY_SECONDS)
