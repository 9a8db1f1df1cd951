"""A model in one project and location, and how it has been faring."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cachetools import TTLCache

from adapters.catalog import Model

FAILURES_TO_COOL = 3
MAX_COOL_DOWN_FACTOR = 12
REFUSAL_SECONDS = 600
MAX_REFUSALS = 256
_EVERYONE = ""


def vertex_origin(location: str) -> str:
    if location == "global":
        return "https://aiplatform.googleapis.com"
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{location}-aiplatform.googleapis.com"


def origin_of(model: Model, location: str) -> str:
    if model.service == "aiplatform":
        return vertex_origin(location)
    return f"https://{'' if location == 'global' else f'{location}-'}{model.service}.googleapis.com"


@dataclass(slots=True, eq=False, weakref_slot=True)
class Target:
    model: Model
    project: str
    location: str
    origin: str
    credentials: Path | None = None
    """The file that holds them; None for the gateway's own."""
    failures: int = 0
    """In a row."""
    cool_until: float = 0
    """On the monotonic clock. Zero while it is healthy; once past, the next request is a probe."""
    refusals: TTLCache[tuple[str, str], bool] | None = None
    """What it has lately been found to refuse, such as a feature that policy denies, and to which caller."""

    def url(self, version: str, resource: str) -> str:
        return f"{self.origin}/{version}/projects/{self.project}/locations/{self.location}/{resource}"

    def remember(self, refused: Iterable[str], caller: str = _EVERYONE) -> None:
        """A refusal is never renewed from memory, so that a change of policy is noticed."""
        for each in refused:
            self.refusals = self.refusals or TTLCache(MAX_REFUSALS, REFUSAL_SECONDS)
            self.refusals.setdefault((each, caller), True)

    def refused_to(self, caller: str) -> list[str]:
        return [each for each, to in self.refusals or () if to in (_EVERYONE, caller)]

    def succeed(self) -> None:
        self.failures, self.cool_until = 0, 0

    def cool(self, now: float, seconds: float) -> None:
        self.cool_until = now + seconds * min(max(self.failures - FAILURES_TO_COOL + 1, 1), MAX_COOL_DOWN_FACTOR)
