"""A route, as an API declares it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from adapters.catalog.profile import Purpose
from adapters.core import Json
from adapters.core.limits import MAX_VALUES
from adapters.fronts.dialects import OPENAI, Dialect
from gateway.context import RequestContext
from gateway.pipeline import Work

STREAMS = ("text/event-stream",)


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    """An ordinary FastAPI handler. Its docstring is what /docs says of the route; with none, it is not listed."""
    operation: str
    """Its name in logs and metrics."""
    reply: Any = None
    """The type of its plain JSON reply."""
    dialect: Dialect = OPENAI
    body: Any = None
    """The type of its JSON body, for /docs. It marks the hot path, where FastAPI's own steps would cost too much.

    Such a handler takes only `request`, checks the body itself, and returns a `Response`.
    """
    most_values: int = MAX_VALUES
    """In that body. The handler gives it to `request.json`."""
    batches: Purpose | None = None
    """If a batch may be made of such bodies: the kind of model that they need."""
    takes_form: bool = False
    """Whether that body may also come as a form, for /docs."""
    takes_json: bool = True
    """False if it must come as a form, for /docs."""
    work: Callable[[RequestContext, Json], Awaitable[Work]] | None = None
    """What a body asks of Vertex. The handler runs that, and `explain` shows it under the operation's name."""
    query: tuple[str, ...] = ()
    """The query parameters that the handler reads for itself, for /docs."""
    also_sends: tuple[str, ...] = ()
    """The media types of its other replies, for /docs."""
    open: bool = False
    """Whether anyone may call it. It must neither spend nor reveal anything."""
    probe: bool = False
    """Whether it watches the gateway. It is never shed, and is logged and counted only if it is refused."""
