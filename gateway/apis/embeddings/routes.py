"""Embeddings."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass, replace

from adapters.core import Json, flatten
from adapters.embeddings.reply import EmbeddingList, write_reply
from adapters.embeddings.request import (
    MAX_TOKEN_IDS,
    EmbeddingRequest,
    batches,
    is_surely_too_long,
    read_inputs,
    read_options,
    too_long,
)
from gateway.apis.embeddings import cl100k
from gateway.apis.embeddings.calls import EmbeddingCall, EmbeddingWork, FanOut
from gateway.context import RequestContext
from gateway.http import Current, Download, Endpoint, JsonBytes, Request, Response
from gateway.pipeline import Pipeline
from gateway.routing.router import Route, Router, model_name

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
        return [replace(route, most_values=MAX_VALUES, batches="embedding", work=self.open)]

    async def create(self, request: Current) -> Response:
        """Embed up to 2,048 texts or cl100k token arrays."""
        work = await self.open(request, await request.json(MAX_VALUES))
        dimensions = work.options.get("dimensions", work.route.model.profile.dimensions or 0)
        request.load.hold(request, work.inputs * dimensions * FLOAT32_BYTES)
        fan_out = FanOut(self.pipeline, request, work)
        await fan_out.run(self.concurrency)
        pieces = write_reply(fan_out.vectors, work.options, fan_out.tokens, PIECE_SIZE)
        if sum(map(len, fan_out.vectors)) <= PIECE_SIZE:
            return JsonBytes(b"".join(pieces))
        return Download(_taking_turns(pieces), {})

    async def open(self, context: RequestContext, body: Json) -> EmbeddingWork:
        route = context.route = self.router.route(model_name(body), "embedding")
        route = self.router.within(route, flatten(body))
        options, context.adjustments = read_options(body, route.alias.defaults, route.model)
        inputs, profile, emulated = read_inputs(body.pop("input", None)), route.model.profile, {}
        texts = [item for item in inputs if isinstance(item, str)]
        if len(texts) < len(inputs):
            texts = await asyncio.to_thread(cl100k.decode, inputs)
            emulated["input"] = "Vertex AI takes only text, so the gateway decodes token arrays as cl100k_base"
        del inputs  # Token arrays take many times the memory of their text, and the calls can take a minute.
        if isinstance(context, Request):
            context.hold_body(sum(map(sys.getsizeof, texts)))
        if not options.get("auto_truncate"):
            await self._refuse_long_texts(context, route, texts)
        if profile.task_in_text and "task_type" in options:
            emulated["task_type"] = "this model takes the task as a prefix of the text"
        calls = [EmbeddingCall(each.start, texts[each.start : each.stop], options) for each in batches(texts, profile)]
        if len(calls) > 1:
            context.notes.append(f"This is the first of {len(calls)} calls.")
        return EmbeddingWork(route, calls, emulated, options, len(texts))

    async def _refuse_long_texts(self, context: RequestContext, route: Route, texts: list[str]) -> None:
        """Before the other inputs are paid for."""
        self.pipeline.authorise(context, route, EmbeddingCall.kinds)
        for index, text in enumerate(texts):
            await self.pipeline.load.take_turn(context)
            if is_surely_too_long(text, route.model):
                raise too_long(index, route.model)


async def _taking_turns(pieces: Iterator[bytes]) -> AsyncGenerator[bytes]:
    for piece in pieces:
        yield piece
        await asyncio.sleep(0)  # Sending waits only when the client is slow.
