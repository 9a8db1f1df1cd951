"""Embeddings."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Iterator

from adapters.core.extra_body import flatten
from adapters.embeddings.reply import write_reply
from adapters.embeddings.request import MAX_TOKEN_IDS, EmbeddingRequest, read_inputs, read_options
from gateway.apis.embeddings import cl100k
from gateway.apis.embeddings.calls import FanOut
from gateway.http.endpoint import Endpoint
from gateway.http.fronts import confined, route_of
from gateway.http.request import Request
from gateway.http.responses import Download, Response
from gateway.pipeline import steps as pipeline

MAX_VALUES = MAX_TOKEN_IDS + 10_000
FLOAT32_BYTES = 4
PIECE_SIZE = 64 * 1024
"""The bytes of vectors that are written before other requests get a turn."""


async def create_embeddings(request: Request) -> Response:
    """Embed up to 2,048 texts or cl100k token arrays."""
    body = await request.parse(await request.body(MAX_VALUES), MAX_VALUES)
    route = request.route = confined(flatten(body), route_of(request, body), request.gateway.router)
    options, request.adjustments = read_options(body, route.alias.defaults, route.model)
    inputs = read_inputs(body.pop("input", None))
    await pipeline.admit(request, route, "embedding")
    texts = [item for item in inputs if isinstance(item, str)]
    if len(texts) < len(inputs):
        texts = await asyncio.to_thread(cl100k.decode, inputs)
    del inputs  # Token arrays take many times the memory of their text, and the calls can take a minute.
    request.hold_body(sum(map(sys.getsizeof, texts)))
    request.hold(len(texts) * options.get("dimensions", route.model.profile.dimensions or 0) * FLOAT32_BYTES)

    job = FanOut(request, route, texts, options)
    await job.run()
    pieces = write_reply(job.vectors, options, job.tokens, PIECE_SIZE)
    if sum(map(len, job.vectors)) <= PIECE_SIZE:
        return Response(b"".join(pieces))
    return Download(_taking_turns(pieces), {})


async def _taking_turns(pieces: Iterator[bytes]) -> AsyncGenerator[bytes]:
    for piece in pieces:
        yield piece
        await asyncio.sleep(0)  # Sending waits only when the client is slow.


ENDPOINTS = [Endpoint("POST", "/v1/embeddings", create_embeddings, "embeddings", body=EmbeddingRequest)]
