"""The inputs of an embeddings request, spread over as many calls as their model needs."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass

from adapters.core import CONTEXT_OVERFLOW, ApiError, Usage
from adapters.core.usage import CHARACTERS_PER_TOKEN
from adapters.embeddings.reply import Embeddings, ReplyReader, Vector
from adapters.embeddings.request import EmbeddingOptions, batches, encode, is_surely_too_long, too_long
from adapters.planning import Recovery
from gateway.concurrency import parallel
from gateway.context import RequestContext
from gateway.pipeline import Attempt, Call, Pipeline
from gateway.routing.router import Route
from gateway.vertex import Outbound, Reply, Target


@dataclass
class EmbeddingCall(Call[Embeddings]):
    texts: list[str]
    options: EmbeddingOptions
    kinds = ("embedding",)

    async def prepare(self, target: Target, recovery: Recovery) -> Attempt[Embeddings]:
        model = target.model
        url = target.url("v1", f"{model.path}:{model.profile.embedding_verb}")
        return EmbeddingAttempt(Outbound(url, encode(self.texts, self.options, model.profile)), self)


class EmbeddingAttempt(Attempt[Embeddings]):
    def __init__(self, outbound: Outbound, call: EmbeddingCall) -> None:
        self.outbound, self._texts, self._options = outbound, call.texts, call.options
        self._used: Usage | None = None

    async def read(self, reply: Reply) -> AsyncGenerator[Embeddings]:
        reader = ReplyReader(len(self._texts), self._options.get("dimensions"))
        async for chunk in reply:
            reader.feed(chunk)
        embedded = reader.close()
        self._used = embedded.usage = embedded.usage if embedded.usage.input else self._estimate()
        yield embedded

    def usage(self) -> Usage | None:
        return self._used

    def has_ended(self) -> bool:
        return self._used is not None

    def _estimate(self) -> Usage:
        return Usage(input=sum(len(text) // CHARACTERS_PER_TOKEN + 1 for text in self._texts), estimated=True)


@dataclass
class FanOut:
    """Each call retries alone and earns its own share of the route's retry budget, so no success is repeated.

    A route to an embedding model has no other model among its targets: its vectors would be of another space.
    """

    pipeline: Pipeline
    context: RequestContext
    route: Route
    texts: list[str]
    options: EmbeddingOptions
    tokens: int = 0

    async def run(self, at_once: int) -> None:
        """Fills in every vector, or raises the first failure and cancels the rest."""
        if not self.options.get("auto_truncate"):
            await self._refuse_the_too_long()
        self.vectors: list[Vector] = [b""] * len(self.texts)
        await parallel.each(self._embed, batches(self.texts, self.route.model.profile), at_once)

    async def _refuse_the_too_long(self) -> None:
        """Before the other inputs are paid for."""
        self.pipeline.authorise(self.context, self.route, EmbeddingCall.kinds)
        for index, text in enumerate(self.texts):
            await self.pipeline.load.take_turn(self.context)
            if is_surely_too_long(text, self.route.model):
                raise too_long(index, self.route.model)

    async def _embed(self, batch: range) -> None:
        call = EmbeddingCall(self.texts[batch.start : batch.stop], self.options)
        try:
            embedded = await self.pipeline.complete(self.context, self.route, call)
        except ApiError as error:
            if len(batch) == 1:
                raise self._name_input(error, batch.start) from None
            if error.code != CONTEXT_OVERFLOW:
                raise
            await self._embed(batch[: len(batch) // 2])
            await self._embed(batch[len(batch) // 2 :])
            return
        for index, truncated in zip(batch, embedded.truncated, strict=True):
            if truncated and not self.options.get("auto_truncate"):
                raise too_long(index, self.route.model)
            if truncated:
                self.context.adjustments[f"input[{index}]"] = "cut to the model's limit"
        self.vectors[batch.start : batch.stop] = embedded.vectors
        self.tokens += embedded.usage.input

    def _name_input(self, error: ApiError, index: int) -> ApiError:
        if error.code == CONTEXT_OVERFLOW:
            return too_long(index, self.route.model)
        # Vertex has more words for "too long" than are known here.
        if error.status == 400 and error.upstream_body and not error.hint:
            error.message = f"Vertex AI refused the call for input[{index}]: {error.message}"
        return error
