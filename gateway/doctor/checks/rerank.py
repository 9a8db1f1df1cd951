"""What Google's pages leave open about the ranking API."""

from collections.abc import AsyncGenerator

from adapters.catalog import Model
from adapters.core import Usage
from adapters.rerank.ranking_api import Scores
from gateway.apis.rerank.calls import RankCall
from gateway.doctor.checks.check import Check
from gateway.doctor.checks.requests import verdict
from gateway.doctor.facts import Fact, Seen, whether
from gateway.doctor.trial import Trial

_QUERY = "Why is the sky blue?"
_ANSWER = "The sky is blue because air scatters blue light most, and that is why."
_OTHER = "Bread needs flour, water and yeast."


def ranks(model: Model) -> bool:
    return model.profile.kind == "rerank"


async def rank(trial: Trial, texts: list[str], labels: dict[str, str] | None = None) -> Scores:
    with trial.request() as context:
        return await trial.services.pipeline.complete(context, trial.route, RankCall(_QUERY, texts, labels or {}))


async def _scores(trial: Trial) -> AsyncGenerator[Fact]:
    long = f"{_OTHER} " * 340  # As much as the gateway sends of one document.
    scores = await rank(trial, [_OTHER, _ANSWER, long], {"source": "vertex-gateway"})
    yield Fact("it takes billing labels, and a document that is too long", Seen.YES)
    yield Fact("the answer comes first", whether(scores[0][0] == 1))
    yield Fact("scores are from 0 to 1", whether(all(0 <= score <= 1 for _, score in scores)))
    # Only then can the scores of several calls be merged, and a repeat be left out.
    ((_, alone),) = await rank(trial, [_ANSWER])
    yield Fact("a score does not depend on the other documents", whether(abs(alone - dict(scores)[1]) <= 0.02))


async def _full_call(trial: Trial) -> AsyncGenerator[Fact]:
    texts = [f"{_OTHER} {number}" for number in range(trial.target.model.profile.rerank_batch)]
    yield Fact("1,000 documents in one call", await verdict(rank(trial, texts)), Seen.ACCEPTED)


CHECKS = [
    Check("ranking", _scores, ranks, Usage(rerank_queries=1), calls=2),
    Check("a full ranking call", _full_call, ranks, Usage(rerank_queries=10)),
]
