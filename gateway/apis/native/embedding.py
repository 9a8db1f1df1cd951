"""Google's SDK sends a list to `batchEmbedContents`, which Vertex's published API lacks: each item is a call."""

from collections.abc import Callable

from adapters.core.jsonio import Json
from adapters.core.sse import read_payloads
from adapters.embeddings import native as embeddings
from adapters.providers.gemini.meter import EmbeddingMeter
from gateway.concurrency import parallel
from gateway.driver.relay import GoogleCall
from gateway.http.request import Request
from gateway.pipeline import steps as pipeline
from gateway.routing.router import Route
from gateway.vertex.targets import Target

MAX_BATCH = 250
BYTES_PER_NUMBER = 32
"""As a Python float in a list."""


async def embed_each(request: Request, route: Route, items: list[Json], url: Callable[[Target], str]) -> list[Json]:
    """The replies of `embedContent`, in order. The first failure ends them all."""
    request.hold(len(items) * (route.model.profile.dimensions or 0) * BYTES_PER_NUMBER)
    bodies = [embeddings.encode(item, route.model) for item in items]

    async def embed(body: Json) -> Json:
        reply = await pipeline.complete(request, route, GoogleCall(request, body, EmbeddingMeter, url))
        return embeddings.decode(read_payloads(reply, exact=False)[0])

    return await parallel.each(embed, bodies, request.gateway.settings.embedding_concurrency)
