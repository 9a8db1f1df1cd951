"""The inputs of an embeddings request, spread over as many calls as their model needs."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass

from adapters.core import CONTEXT_OVERFLOW, ApiError, Usage
from adapters.core.usage import CHARACTERS_PER_TOKEN
from adapters.embeddings.reply import Embeddings, ReplyReader, Vector
from adapters.embeddings.request import EmbeddingOptions, encode, too_long
from adapters.planning import Recovery
from gateway.concurrency import parallel
from gateway.context import RequestContext
from gateway.pipeline import Attempt, Call, Pipeline, Work
from gateway.vertex import Outbound, Reply, Target


@dataclass
class EmbeddingCall(Call[Embeddings]):
    start: int
    """The index of its first text among the request's inputs."""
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
class EmbeddingWork(Work):
    calls: list[EmbeddingCall]
    options: EmbeddingOptions
    inputs: int


class FanOut:
    """Each call retries alone and earns its own share of the route's retry budget, so no success is repeated.

    A route to an embedding model has no other model among its targets: its vectors would be of another space.
    """

    def __init__(self, pipeline: Pipeline, context: RequestContext, work: EmbeddingWork) -> None:
        self.vectors: list[Vector] = [b""] * work.inputs
        self.tokens = 0
        self._pipeline, self._context, self._route, self._calls = pipeline, context, work.route, work.calls

    async def run(self, at_once: int) -> None:
        """Fills in every vector, or raises the first failure and cancels the rest."""
        await parallel.each(self._embed, self._calls, at_once)

    async def _embed(self, call: EmbeddingCall) -> None:
        try:
            embedded = await self._pipeline.complete(self._context, self._route, call)
        except ApiError as error:
            if len(call.texts) == 1:
                raise self._name_input(error, call.start) from None
            if error.code != CONTEXT_OVERFLOW:
                raise
            half = len(call.texts) // 2
            await self._embed(EmbeddingCall(call.start, call.texts[:half], call.options))
            await self._embed(EmbeddingCall(call.start + half, call.texts[half:], call.options))
            return
        for index, truncated in enumerate(embedded.truncated, call.start):
            if truncated and not call.options.get("auto_truncate"):
                raise too_long(index, self._route.model)
            if truncated:
                self._context.adjustments[f"input[{index}]"] = "cut to the model's limit"
        self.vectors[call.start : call.start + len(call.texts)] = embedded.vectors
        self.tokens += embedded.usage.input

    def _name_input(self, error: ApiError, index: int) -> ApiError:
        if error.code == CONTEXT_OVERFLOW:
            return too_long(index, self._route.model)
        # Vertex has more words for "too long" than are known here.
        if error.status == 400 and error.upstream_body and not error.hint:
            error.message = f"Vertex AI refused the call for input[{index}]: {error.message}"
        return error
