"""What is done to every reply on its way out: the gateway's headers are added, and a large body goes in pieces."""

import math
from collections.abc import Awaitable, Callable, Iterator
from urllib.parse import quote

from starlette.types import Message, Send

from gateway.http.request import Request
from gateway.http.sunset import sunset

EXPOSED_HEADERS = [
    "x-request-id", "retry-after", "retry-after-ms", "x-should-retry", "x-gateway-adjusted", "x-gateway-attempts",
    "x-gateway-cost", "x-gateway-location", "x-gateway-model", "x-gateway-budget-reset",
    *(f"x-ratelimit-{what}-{unit}" for what in ("limit", "remaining", "reset") for unit in ("requests", "tokens")),
    "x-gateway-task", "x-gateway-wait-ms", "content-range", "sunset",
]  # fmt: skip
"""Those that a page at one of `cors_origins` may read."""
MAX_ADJUSTED_NAMES = 20
PIECE_BYTES = 256 * 1024
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


def send_for(request: Request, send: Send, message: Message) -> Awaitable[None]:
    if message["type"] == "http.response.start":
        request.status = message["status"]
        message["headers"] = _headers(request) + message["headers"]
        return send(message)
    body = message.get("body", b"")
    if request.bodies:
        request.bodies.reply.add(body)
    if len(body) > PIECE_BYTES:
        return send_in_pieces(request, send, body, more=message.get("more_body", False))
    return send(message)


async def send_in_pieces(
    request: Request, send: Send, data: bytes, *, more: bool, escape: Callable[[bytes], bytes] = bytes
) -> None:
    """Sent whole, it would wait in the transport for a slow reader, where no limit counts it."""
    request.load.count(request, len(data))
    for piece in _pieces(data):
        await request.load.take_turn(request)
        await send({"type": "http.response.body", "body": escape(piece), "more_body": True})
    request.load.count(request, -len(data))
    await send({"type": "http.response.body", "body": b"", "more_body": more})


def _pieces(data: bytes) -> Iterator[bytes]:
    """None ends inside a character."""
    start = 0
    while start < len(data):
        end = start + PIECE_BYTES
        end += len(data[end : end + 3]) - len(data[end : end + 3].lstrip(_CONTINUATION_BYTES))
        yield data[start:end]
        start = end


def _headers(request: Request) -> list[tuple[bytes, bytes]]:
    headers = {"x-request-id": request.id, "request-id": request.id, **request.reply_headers}
    if target := request.target:
        headers["x-gateway-model"] = target.model.id
        headers["x-gateway-location"] = target.location
        headers["x-gateway-attempts"] = str(request.attempts)
    # A request that joins a task, or reads one from the store, is answered with no call of its own.
    source = target or (request.route if request.status < 400 else None)
    if source and (retires := source.model.profile.retires) and (date := sunset(retires)):
        headers["sunset"] = date
    if waited := request.capacity_wait_seconds:
        headers["x-gateway-wait-ms"] = str(math.ceil(waited * 1000))
    if not request.streamed and (cost := request.cost) is not None:
        headers["x-gateway-cost"] = f"{cost:.8f}"
    if request.adjustments:
        names = list(request.adjustments)[:MAX_ADJUSTED_NAMES]
        headers["x-gateway-adjusted"] = ", ".join(quote(name[:64], safe="[]") for name in names)
    return [(name.encode(), value.encode()) for name, value in headers.items()]
