"""Rerank, as Cohere and Jina serve it, on Google's ranking API."""

import sys
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from functools import partial

from adapters.catalog import Model
from adapters.core import Json, dumps, flatten, invalid
from adapters.rerank.documents import Documents
from adapters.rerank.ranking_api import Scores, billed_records
from adapters.rerank.reply import RerankReply, meta_of, results_of
from adapters.rerank.request import DEFAULT_MODEL, RerankRequest, labels_of, read_request
from gateway.apis.rerank.calls import RankCall
from gateway.concurrency import parallel
from gateway.context import RequestContext
from gateway.http import Current, Endpoint, JsonBytes, Request, Response
from gateway.pipeline import Pipeline, Work
from gateway.pipeline.prepaid import prepaid
from gateway.routing.router import Router, model_name

CALLS_AT_ONCE = 4


@dataclass
class Ranking(Work):
    calls: list[RankCall]
    request: RerankRequest
    documents: Documents


@dataclass
class RerankApi:
    router: Router
    pipeline: Pipeline
    labels: dict[str, str]

    def endpoints(self) -> list[Endpoint]:
        post = partial(Endpoint, "POST", operation="rerank", reply=RerankReply, body=RerankRequest)
        return [post("/v1/rerank", self.rerank, work=self.open), post("/v2/rerank", self.rerank_v2)]

    async def rerank(self, request: Current) -> Response:
        """Rank up to 10,000 documents by how well they answer a query, in Cohere's shape or Jina's.

        As at Jina, the documents come back too, unless `return_documents` is false.
        """
        return await self._serve(request, return_documents=True)

    async def rerank_v2(self, request: Current) -> Response:
        """The same, at the path that Cohere's `ClientV2` calls. The documents come back only if they are asked for."""
        return await self._serve(request, return_documents=False)

    async def open(self, context: RequestContext, body: Json) -> Ranking:
        body = flatten(body)
        name = DEFAULT_MODEL if body.get("model") in (None, "") else model_name(body)
        route = self.router.route(name, "rerank")
        self.pipeline.authorise(context, route, RankCall.kinds)  # Before its window is used, and even for no call.
        route = self.router.within(route, body)
        request, adjustments = read_request(body, route.defaults, route.model.id)
        documents = await self._read_documents(context, request, route.model)
        self.pipeline.load.hold(context, sum(map(sys.getsizeof, documents.indexes)))  # They may all be copies.
        context.adjustments = adjustments | documents.adjustments()

        labels = labels_of(request, context.caller.labels(self.labels))
        texts, size, emulated = list(documents.indexes), route.model.profile.rerank_batch, documents.emulated()
        calls = [RankCall(documents.query, texts[start : start + size], labels) for start in range(0, len(texts), size)]
        if context.is_dry_run and not calls:
            raise invalid("No document has any text, so this request is answered without a call.", "documents")
        if len(calls) > 1:
            route = route.without_fallbacks()  # One model's scores cannot be merged with another's.
            context.notes.append(f"This is the first of {len(calls)} calls, whose scores are merged.")
        if request.get("top_n"):
            emulated["top_n"] = "Google ranks and bills every document, and the gateway keeps the best"
        return Ranking(route, calls, emulated, request, documents)

    async def _serve(self, request: Request, *, return_documents: bool) -> Response:
        work = await self.open(request, await request.json())
        work.request.setdefault("return_documents", return_documents)
        ranked = await self._rank(request, work)
        scores = [(call.texts[at], score) for call, some in zip(work.calls, ranked, strict=True) for at, score in some]
        fallback = request.target.model if request.target and work.route.is_fallback(request.target) else None
        if fallback and fallback.profile.context_window != work.route.model.profile.context_window:
            request.adjustments |= (await self._read_documents(request, work.request, fallback)).adjustments()
        reply: RerankReply = {
            "id": request.id,
            "model": fallback.id if fallback else work.route.name,
            "results": results_of(work.request, work.documents, scores),
            "meta": meta_of(request.reply_usage.rerank_queries if request.reply_usage else 0, request.adjustments),
            "usage": {"total_tokens": 0},
        }
        await self.pipeline.load.take_turn(request)
        written = dumps(reply)
        self.pipeline.load.hold(request, len(written))
        return JsonBytes(written)

    async def _rank(self, context: RequestContext, work: Ranking) -> list[Scores]:
        """Several calls must fit the budget together, or some would be paid for and the request still refused."""
        if not work.calls:
            await self.pipeline.admit(context)
        paying: AbstractAsyncContextManager[Pipeline] = nullcontext(self.pipeline)
        if len(work.calls) > 1 and context.caller.has_budgets:
            same_price = RankCall("", [""] * sum(billed_records(len(call.texts)) for call in work.calls), {})
            paying = prepaid(self.pipeline, context, work.route, same_price)
        async with paying as pipeline:
            return await parallel.each(partial(pipeline.complete, context, work.route), work.calls, CALLS_AT_ONCE)

    async def _read_documents(self, context: RequestContext, request: RerankRequest, model: Model) -> Documents:
        documents = Documents(request, model)
        for index, document in enumerate(request["documents"]):
            await self.pipeline.load.take_turn(context)
            documents.add(index, document)
        return documents
