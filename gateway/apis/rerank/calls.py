"""A call to the ranking API."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass

from adapters.core import Usage
from adapters.planning import Recovery
from adapters.rerank.ranking_api import Scores, encode, read_scores, usage_of
from gateway.pipeline import Attempt, Call
from gateway.vertex import Outbound, Reply, Target


@dataclass
class RankCall(Call[Scores]):
    query: str
    texts: list[str]
    labels: dict[str, str]
    kinds = ("rerank",)

    async def prepare(self, target: Target, recovery: Recovery) -> Attempt[Scores]:
        body = encode(target.model.id, self.query, self.texts, self.labels)
        url, headers = target.url("v1", f"{target.model.path}:rank"), {"x-goog-user-project": target.project}
        outbound = Outbound(url, body, headers, inert=("query", "userLabels"))
        return RankAttempt(outbound, len(self.texts), usage_of(body))


@dataclass
class RankAttempt(Attempt[Scores]):
    outbound: Outbound
    count: int
    price: Usage
    _is_answered = False

    async def read(self, reply: Reply) -> AsyncGenerator[Scores]:
        self._is_answered = True  # Google has done the work, whatever becomes of the reply.
        yield read_scores(await reply.read(), self.count)

    def usage(self) -> Usage | None:
        return self.price if self._is_answered else None

    def has_ended(self) -> bool:
        return self._is_answered
