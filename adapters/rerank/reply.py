"""A rerank reply, with the fields that Cohere's clients read and those that Jina's do."""

from collections.abc import Iterable
from typing import NotRequired

from typing_extensions import TypedDict

from adapters.core import Adjustments, Json
from adapters.rerank.documents import Documents
from adapters.rerank.request import RerankRequest


class RerankResult(TypedDict):
    index: int
    relevance_score: float
    document: NotRequired[Json]


class BilledUnits(TypedDict):
    search_units: int


class RerankMeta(TypedDict):
    billed_units: BilledUnits
    warnings: NotRequired[list[str]]


class RerankUsage(TypedDict):
    total_tokens: int
    """Always 0: Google counts no tokens."""


class RerankReply(TypedDict):
    id: str
    model: str
    results: list[RerankResult]
    meta: RerankMeta
    usage: RerankUsage


def results_of(request: RerankRequest, documents: Documents, scores: Iterable[tuple[str, float]]) -> list[RerankResult]:
    """The best first. `scores` are by text, and their order settles ties."""
    ranked = [(index, score) for text, score in scores for index in documents.indexes[text]]
    ranked += [(index, 0.0) for index in documents.empty]
    ranked.sort(key=lambda each: -each[1])
    results: list[RerankResult] = []
    for index, score in ranked[: request.get("top_n") or len(ranked)]:
        results.append({"index": index, "relevance_score": score})
        if request.get("return_documents"):
            given = request["documents"][index]
            results[-1]["document"] = {"text": given} if isinstance(given, str) else given
    return results


def meta_of(queries: int, adjustments: Adjustments) -> RerankMeta:
    meta: RerankMeta = {"billed_units": {"search_units": queries}}
    if adjustments:
        meta["warnings"] = [f"{name}: {reason}" for name, reason in adjustments.items()]
    return meta
