"""The relayed call, and the response that it becomes."""

import re
from collections.abc import AsyncGenerator, Callable

from adapters.core.errors import ApiError, invalid
from adapters.core.jsonio import Json, dumps
from adapters.core.usage import Usage
from adapters.providers.gemini.passthrough import protected
from adapters.providers.meter import Meter
from gateway.driver.translated import AFFINITY_CHARACTERS, FLEX_READ_TIMEOUT
from gateway.http.request import Request
from gateway.http.responses import EventStream, Response
from gateway.pipeline import steps as pipeline
from gateway.routing.router import Route
from gateway.vertex.client import Outbound, Reply
from gateway.vertex.targets import Target

_TIER = "x-vertex-ai-llm-shared-request-type"
# No other header of the client's goes upstream, and no other value.
_VETTED_HEADERS = {
    "x-vertex-ai-llm-request-type": re.compile("dedicated|shared"),
    _TIER: re.compile("priority|flex"),
    "x-server-timeout": re.compile("[0-9]{1,5}"),
}


class RelayedCall(pipeline.Call[bytes]):
    """Gives a plain reply in one piece, and a stream as whole frames."""

    def __init__(self, request: Request, body: Json, meter: type[Meter], *, stream: bool = False) -> None:
        self.stream = stream
        self._request = request
        self._body = body
        self._meter_type = meter
        self._meter = meter()
        self._has_ended = False

    def _outbound(self, url: str, body: Json, headers: dict[str, str] | None = None) -> Outbound:
        """Begins an attempt."""
        self._meter, self._has_ended = self._meter_type(), False
        headers = headers or {}
        for name, values in _VETTED_HEADERS.items():
            if (given := self._request.header(name)) is not None:
                headers[name] = given.strip().lower()
                if not values.fullmatch(headers[name]):
                    raise invalid(f"The header {name} must match {values.pattern}.")
        return Outbound(url, body, headers, read_timeout=FLEX_READ_TIMEOUT if headers.get(_TIER) == "flex" else 0)

    async def read(self, reply: Reply) -> AsyncGenerator[bytes]:
        meter = self._meter
        if not self.stream:
            body = await reply.read()
            meter.plain(body)
            self._has_ended = True
            yield body
            return
        frames: list[bytes] = []
        async for batch in reply.events():
            try:
                for data in batch:
                    frames.append(meter.event(data))
            except ApiError:
                if frames and meter.has_output:  # What the client gets must not depend on how the bytes were cut.
                    yield b"".join(frames)
                raise
            if meter.has_output:
                yield b"".join(frames)
                frames.clear()
        frames.append(meter.close())
        self._has_ended = True
        yield b"".join(frames)

    def usage(self, *, abandoned: bool) -> Usage | None:
        meter = self._meter
        if not meter.is_billed:
            return None
        if self._has_ended:
            return meter.reported() or meter.estimated(self._body)
        return meter.estimated(self._body) if abandoned else meter.reported()


class GoogleCall(RelayedCall):
    """In Gemini's schema, the openapi endpoint's or an embedding model's."""

    def __init__(
        self, request: Request, body: Json, meter: type[Meter], url: Callable[[Target], str], *, stream: bool = False
    ) -> None:
        super().__init__(request, body, meter, stream=stream)
        self._url = url

    async def build(self, target: Target) -> Outbound:
        return self._outbound(self._url(target), self._body)

    def affinity(self) -> bytes | None:
        contents = self._body.get("contents")
        return dumps(contents[:1])[:AFFINITY_CHARACTERS] if type(contents) is list else None


class GeminiCall(GoogleCall):
    """Of an alias's defaults, only its protections apply."""

    async def build(self, target: Target) -> Outbound:
        assert self._request.route
        return self._outbound(self._url(target), protected(self._body, self._request.route.protections_at(target)))


async def relay(request: Request, route: Route, call: RelayedCall) -> Response:
    if call.stream:
        return EventStream(pipeline.run(request, route, call))
    return Response(await pipeline.complete(request, route, call))
