"""What is known of one request, from its arrival to its accounting. It is data, and leads to no other part."""

import asyncio
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from adapters.core import Adjustments, ApiError, Usage
from adapters.core.ending import NO_ENDING, Ending
from adapters.core.events import FinishReason
from gateway.auth.allow_list import Principal
from gateway.auth.callers import ANONYMOUS, Caller
from gateway.routing.router import Route
from gateway.vertex.targets import Target

_random = random.Random()  # An id is no secret, and `os.urandom` would hand the GIL to another thread.

COUNT_GRACE_SECONDS = 1
"""How long a stream that is no longer wanted is read on, as its usage comes last."""

Hold = Callable[[int], None]
"""Counts bytes of memory against a request, and raises if there is no room."""


@dataclass(slots=True)
class Charge:
    usage: Usage
    cost: float | None
    """In US dollars. None means that a price is unknown."""
    least_cost: float
    """What counts against a budget: the cost, or as much of it as is known."""

    def __add__(self, other: "Charge") -> "Charge":
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Charge(self.usage + other.usage, cost, self.least_cost + other.least_cost)


@dataclass(slots=True)
class AttemptNote:
    """What became of one attempt that was sent."""

    target: Target
    waited: float
    """The seconds since its call began, or the attempt before it ended."""
    sent_at: float
    is_hedge: bool
    seconds: float | None = None
    """None until it ends."""
    error: ApiError | None = None
    was_cancelled: bool = False
    ending: Ending = NO_ENDING


class Excerpt:
    """The start of a body."""

    def __init__(self, most_bytes: int) -> None:
        self.data, self.size, self._most_bytes = bytearray(), 0, most_bytes

    def add(self, piece: bytes) -> None:
        self.data += piece[: self._most_bytes - len(self.data)]
        self.size += len(piece)


@dataclass(slots=True)
class Bodies:
    public_key: bytes
    """What they are to be sealed with."""
    request: Excerpt
    reply: Excerpt


class RequestContext:
    """Work that no client waits for, such as polling a task, has one too."""

    has_client = False
    is_admitted = False
    """Whether its caller's allow-list and limits have been passed, or it is about work that has passed them."""
    is_background = False
    """It is a line of a batch: it takes only the capacity and the money that other requests leave."""
    is_dry_run = False
    is_ending = False
    """Its open calls are read on only for Vertex's count of their usage, so it starts no more."""
    charged_elsewhere = False
    """Its usage reaches the ledger through `Ledger.charge`, so it is only logged and measured."""

    principal: Principal | None = None
    """If its caller showed a token."""
    rejected_caller: str = ""
    """The name of a key that was recognised but refused, as an expired one is."""
    bodies: Bodies | None = None
    """Only while an operator has its caller's bodies captured."""

    user = ""
    """The end user. It shares out the caller's turns at Vertex, and is kept only if the caller tracks its users."""
    route: Route | None = None
    target: Target | None = None
    """The one that was tried last."""
    attempts = 0
    continuity_misses = 0
    first_output: float | None = None

    # Two stopwatches, each of which runs while any call is counted in it. The second times a part of the first.
    # Starting one subtracts the time and stopping it adds the time, so it holds a duration only while stopped.
    calls_in_flight = 0
    upstream_seconds = 0.0
    """The time during which some call was with Vertex, or waiting for money, for room or to try again."""
    _calls_awaiting_room = 0
    _room_seconds = 0.0

    budget_wait_seconds = 0.0
    """The longest that one of its calls has waited for money."""
    total: Charge | None = None
    """Of every attempt, as Google bills failed ones too."""
    reply_usage: Usage | None = None
    """Of the attempts whose output the client gets."""
    finish_reason: FinishReason | None = None
    vertex_response_id: object = None
    """Of the last of those attempts."""
    streamed = False
    status = 0
    error: ApiError | None = None

    held = 0
    """The bytes of memory that it counts for under `limits.in_flight_mb`."""
    reserved = 0
    """The part of that which is set aside for the body that goes to Vertex."""

    def __init__(self, operation: str, caller: Caller = ANONYMOUS, lines: Sequence[tuple[bytes, bytes]] = ()) -> None:
        """`lines` are the client's headers."""
        self.operation = operation
        self.caller = caller
        self.id = f"req_{int(time.time()) << 64 | _random.getrandbits(64):024x}"
        """It begins with the time, which tells the history where to look."""
        self.started = time.monotonic()
        self.headers, self._lines = dict(lines), lines
        self.admission = asyncio.Lock()
        """Calls that run side by side are admitted once."""
        self.charges: dict[Target, Charge] = {}
        self.failures: list[tuple[Target, ApiError]] = []
        self.attempt_notes: list[AttemptNote] = []
        self.adjustments: Adjustments = {}
        self.reply_headers: dict[str, str] = {}
        self.notes: list[str] = []
        """What a dry run has left undone."""

    @property
    def usage(self) -> Usage | None:
        return self.total.usage if self.total else None

    @property
    def cost(self) -> float | None:
        return self.total.cost if self.total else None

    def header(self, name: str) -> str | None:
        """Several lines with one name are one list."""
        if (value := self.headers.get(wanted := name.encode())) is None:
            return None
        if len(self.headers) < len(self._lines):
            value = b", ".join(dict.fromkeys(line for each, line in self._lines if each == wanted))
        return value.decode("latin-1")

    def charge(self, target: Target, charge: Charge) -> None:
        self.charges[target] = self.charges[target] + charge if target in self.charges else charge
        self.total = self.total + charge if self.total else charge

    @property
    def capacity_wait_seconds(self) -> float:
        """The time during which some call has waited for room at Vertex."""
        return self._room_seconds + time.monotonic() if self._calls_awaiting_room else self._room_seconds

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """For time that is not the gateway's own overhead."""
        self.begin_call()
        try:
            yield
        finally:
            self.end_call()

    @contextmanager
    def waiting_for_room(self) -> Iterator[None]:
        """As `waiting`, and it counts in `capacity_wait_seconds` too."""
        self._calls_awaiting_room += 1
        if self._calls_awaiting_room == 1:
            self._room_seconds -= time.monotonic()
        try:
            with self.waiting():
                yield
        finally:
            self._calls_awaiting_room -= 1
            if self._calls_awaiting_room == 0:
                self._room_seconds += time.monotonic()

    def begin_call(self) -> None:
        self.calls_in_flight += 1
        if self.calls_in_flight == 1:
            self.upstream_seconds -= time.monotonic()

    def end_call(self) -> None:
        self.calls_in_flight -= 1
        if self.calls_in_flight == 0:
            self.upstream_seconds += time.monotonic()
