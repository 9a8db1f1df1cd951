"""The steps that the routes for keys and for teams share."""

from collections.abc import Iterator
from contextlib import contextmanager

from adapters.core import Json
from gateway.auth.stored import StoredKeys
from gateway.http import Request, Response, json_response
from gateway.http.refusals import require_operator, store_needed

MAX_VALUES = 2000
STORE_DOWN = "The gateway's store is down. If this was a change, check later whether it was made."


async def read_body(request: Request) -> Json:
    require_operator(request.caller, "manage keys and teams")
    request.bodies = None  # Even a sealed capture must not hold a new key.
    is_empty = request.headers.get(b"content-length", b"0") == b"0" and b"transfer-encoding" not in request.headers
    return {} if is_empty else await request.json(MAX_VALUES)


@contextmanager
def editing(request: Request) -> Iterator[None]:
    request.detach()  # A client that leaves must not stop a change halfway to the log.
    with store_needed(STORE_DOWN):
        yield


async def refresh(stored: StoredKeys) -> None:
    """In an outage, keys and teams are given as this worker knows them, if it does."""
    with store_needed(STORE_DOWN):
        await (stored.try_refresh() if stored.is_loaded else stored.refresh())


def listing(items: list[Json], limit: int) -> Response:
    return json_response({"object": "list", "data": items[:limit], "has_more": len(items) > limit})
