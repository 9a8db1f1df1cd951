"""What makes an alias unusable. It is found when the settings are read, not at the first request."""

from collections.abc import Sequence

from adapters.catalog import Model
from adapters.core import ApiError, Json, flatten, protection, validate
from adapters.fronts.shared.shapes import SharedOptions
from adapters.rerank.request import RerankRequest
from gateway.settings import SetupError
from gateway.settings.document import Mistake
from gateway.settings.routing import Alias

KINDS_WITH_FALLBACKS = ("chat", "rerank")


class AliasError(SetupError):
    def __init__(self, *steps: str, advice: str) -> None:
        """`steps` are the alias's name, and then its field if one is at fault."""
        self.mistake = Mistake(("models", *steps), advice)
        super().__init__(f"{'.'.join(self.mistake.steps)}: {advice}")

    @classmethod
    def of(cls, name: str, refusal: ApiError) -> "AliasError":
        """From the refusal that a request would get, less its advice to add an alias."""
        problem = str(refusal).partition(" To serve it")[0]
        remedy = " Say which model it stands for with `model`." if f" {name} is not" in refusal.message else ""
        return cls(name, advice=problem + remedy)


def plain_defaults(defaults: Json) -> Json:
    return protection.under_google(_without_image_moderation(flatten(defaults)))


def _without_image_moderation(defaults: Json) -> Json:
    """Only the images API reads it. In any other, it would name a filter that Vertex lacks."""
    return {name: value for name, value in defaults.items() if name != "moderation" or value not in ("auto", "low")}


def check_targets(name: str, alias: Alias, allowed: Sequence[str]) -> None:
    for place in alias.targets:
        if allowed and place.location not in allowed:
            problem = f"{place.location} is not among the locations ({', '.join(allowed)})."
            raise AliasError(name, "targets", advice=f"{problem} Add it there, or remove this target.")


def check_defaults(alias: Alias, model: Model | None) -> None:
    """Raises ApiError. A wildcard has no model, and is checked as for chat."""
    if not alias.defaults:
        return
    defaults, purpose = plain_defaults(alias.defaults), model.profile.purpose if model else "chat"
    if purpose == "rerank":
        validate(RerankRequest, defaults | {"query": "", "documents": []})
    elif purpose == "chat":
        validate(SharedOptions, defaults)
    elif purpose in ("image", "speech", "transcription"):
        # Chat serves these too, but in their own APIs a `response_format` is a word, such as `mp3`.
        is_word = isinstance(defaults.get("response_format"), str)
        validate(SharedOptions, defaults | {"response_format": None} if is_word else defaults)
    protection.refuse_foreign_filters(defaults if purpose == "image" else flatten(alias.defaults))


def check_fallbacks(name: str, model: Model | None, fallbacks: Sequence[Model]) -> None:
    kinds = {each.profile.kind for each in (model, *fallbacks) if each}
    if fallbacks and (len(kinds) > 1 or kinds.isdisjoint(KINDS_WITH_FALLBACKS)):
        advice = "only chat models can stand in for each other, and only rankers for a ranker."
        raise AliasError(name, "fallbacks", advice=advice)
