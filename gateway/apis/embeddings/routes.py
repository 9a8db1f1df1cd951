"""Embeddings."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass, replace

from adapters.core import flatten
from adapters.embeddings.reply import EmbeddingList, write_reply
from adapters.embeddings.request import MAX_TOKEN_IDS, EmbeddingRequest, read_inputs, read_options
from gateway.apis.embeddings import cl100k
from gateway.apis.embeddings.calls import FanOut
from gateway.http import Current, Download, Endpoint, JsonBytes, Response
from gateway.pipeline import Pipeline
from gateway.routing.router import Router, model_name

MAX_VALUES = MAX_TOKEN_IDS + 10_000
FLOAT32_BYTES = 4
PIECE_SIZE = 64 * 1024
"""The bytes of vectors that are written before other requests get a turn."""


@dataclass
class EmbeddingsApi:
    router: Router
    pipeline: Pipeline
    concurrency: int

    def endpoints(self) -> list[Endpoint]:
        route = Endpoint("POST", "/v1/embeddings", self.create, "embeddings", EmbeddingList, body=EmbeddingRequest)
        return [replace(route, most_values=MAX_VALUES, batches="embedding")]

    async def create(self, request: Current) -> Response:
        """Embed up to 2,048 texts or cl100k token arrays."""
        body = await request.json(MAX_VALUES)
        route = request.route = self.router.route(model_name(body), "embedding")
        route = self.router.within(route, flatten(body))
        options, request.adjustments = read_options(body, route.alias.defaults, route.model)
        inputs = read_inputs(body.pop("input", None))
        texts = [item for item in inputs if isinstance(item, str)]
        if len(texts) < len(inputs):
            texts = await asyncio.to_thread(cl100k.decode, inputs)
        del inputs  # Token arrays take many times the memory of their text, and the calls can take a minute.
        request.hold_body(sum(map(sys.getsizeof, texts)))
        dimensions = options.get("dimensions", route.model.profile.dimensions or 0)
        request.load.hold(request, len(texts) * dimensions * FLOAT32_BYTES)

        job = FanOut(self.pipeline, request, route, texts, options)
        await job.run(self.concurrency)
        pieces = write_reply(job.vectors, options, job.tokens, PIECE_SIZE)
        if sum(map(len, job.vectors)) <= PIECE_SIZE:
            return JsonBytes(b"".join(pieces))
        return Download(_taking_turns(pieces), {})


async def _taking_turns(pieces: Iterator[bytes]) -> AsyncGenerator[bytes]:
    for piece in pieces:
        yield piece
        await asyncio.sleep(0)  # Sending waits only when the client is slow.
