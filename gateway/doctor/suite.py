"""Which models the live suite tries, and running its checks on one side: Vertex or the emulator."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum

from adapters.catalog import Catalog, Model
from adapters.core import ApiError, Json
from gateway.doctor.checks import CHECKS, Check
from gateway.doctor.facts import Fact, Untried
from gateway.doctor.live import STOPPED, Observation, most_cost
from gateway.doctor.probes import ACCESS
from gateway.routing.router import Route
from gateway.services import Services
from gateway.settings import SetupError

MODELS = (
    "gemini-3.8-flash",
    "gemini-4-hydrogen",
    "google/gemini-3.8-flash",
    "claude-haiku-5-5",
    "claude-sonnet-5-5",
    "openai/gpt-oss-120b-maas",
    "gemini-embedding-001",
    "gemini-embedding-2",
    "gemini-nano-banana-2.1",
    "gemini-3.8-flash-tts",
    "gemini-3.5-transcribe",
    "semantic-ranker-default-005",
    "gemini-omni-1.2-flash",
)
"""A cheap one for each set of rules that the gateway knows."""
AS_PUBLISHED: Json = {"models": {}, "profiles": {}}
"""Settings under which the catalogue itself is tested, in the one project that was named."""


class Part(StrEnum):
    TEXT = "text"
    EMBEDDINGS = "embeddings"
    IMAGE = "image"
    SPEECH = "speech"
    TRANSCRIPTION = "transcription"
    RERANK = "rerank"
    VIDEO = "video"

    @classmethod
    def of(cls, model: Model) -> "Part":
        purpose = model.profile.purpose
        return cls({"chat": "text", "agent": "text", "embedding": "embeddings"}.get(purpose, purpose))


@dataclass(frozen=True)
class Case:
    model: Model
    check: Check

    def __str__(self) -> str:
        return f"{self.model.id}: {self.check.name}"


def cases_for(names: Iterable[str] = MODELS, skipped: Collection[Part] = ()) -> list[Case]:
    """A text model is first asked for something plain, so that its refusing everything is not taken for a rule."""
    catalog = Catalog()
    try:
        models = {model.id: model for model in map(catalog.find, names)}
    except ApiError as error:
        raise SetupError(error.message.partition(" To serve it")[0]) from None
    return [
        Case(model, check)
        for model in models.values()
        for check in ([ACCESS, *CHECKS] if model.profile.is_text_chat else CHECKS)
        if check.applies(model) and Part.of(model) not in skipped
    ]


class Side:
    def __init__(self, gateway: Services) -> None:
        self.gateway = gateway
        self.observations: dict[Case, Observation] = {}
        self.facts: dict[Case, list[Fact]] = {}
        self._unusable: dict[str, Untried] = {}

    def most_cost(self, case: Case) -> float:
        """Nothing, for one that will not be tried."""
        route = self._route(case)
        return 0 if isinstance(route, Untried) else most_cost(self.gateway.prices, case.check, route.targets[0]) or 0

    @property
    def cost(self) -> float:
        return sum(each.trial.cost or 0 for each in self.observations.values())

    async def observe(self, case: Case) -> list[Fact]:
        route = self._unusable.get(case.model.id) or self._route(case)
        if isinstance(route, Untried):
            self.facts[case] = [Fact(STOPPED, route)]
            return self.facts[case]
        observation = self.observations[case] = Observation.of(case.check, self.gateway, route, route.targets[0])
        self.facts[case] = facts = observation.facts
        await observation.run()
        if _lacks_model(case, observation):
            seen = facts[-1].seen
            self._unusable[case.model.id] = reason = seen if isinstance(seen, Untried) else Untried.NO_ACCESS
            facts[:] = [Fact(STOPPED, reason)]
        return facts

    def _route(self, case: Case) -> Route | Untried:
        try:
            route = self.gateway.router.route(case.model.id)
        except ApiError:
            return Untried.NO_LOCATION
        return Untried.NO_PRICE if most_cost(self.gateway.prices, case.check, route.targets[0]) is None else route


def _lacks_model(case: Case, observation: Observation) -> bool:
    if case.model.profile.is_text_chat:
        return case.check is ACCESS and observation.error is not None
    first = observation.trial.requests[:1]
    return any(error.status == 404 for request in first for _, error in request.failures)
