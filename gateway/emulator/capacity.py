"""How much the emulator can serve: token buckets, whose rates can change while it runs."""

from dataclasses import dataclass
from time import monotonic
from typing import Self

from pydantic import Field, model_validator

from gateway.emulator.script import Closed


class Limit(Closed):
    model: str = ""
    location: str = ""
    requests_per_second: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    tokens_per_second: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    burst_seconds: float = Field(default=1, gt=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _one_rate(self) -> Self:
        if (self.requests_per_second is None) == (self.tokens_per_second is None):
            raise ValueError("give either requests_per_second or tokens_per_second")
        return self

    @property
    def rate(self) -> float:
        return self.requests_per_second or self.tokens_per_second or 0

    @property
    def size(self) -> float:
        return self.rate * self.burst_seconds

    @property
    def identity(self) -> tuple[str, str, bool]:
        """What a later entry must share with this one to take over its bucket."""
        return self.model, self.location, self.tokens_per_second is None

    def cost(self, tokens: int) -> int:
        return 1 if self.tokens_per_second is None else tokens


@dataclass(slots=True)
class Bucket:
    limit: Limit
    level: float
    updated: float

    def refill(self) -> float:
        now = monotonic()
        self.level = min(self.level + (now - self.updated) * self.limit.rate, self.limit.size)
        self.updated = now
        return self.level

    def has_room(self, tokens: int) -> bool:
        # A call larger than the bucket would never fit, so a full bucket takes it and goes into debt.
        return self.limit.rate > 0 and self.refill() >= min(self.limit.cost(tokens), self.limit.size)

    def take(self, tokens: int) -> None:
        self.level -= self.limit.cost(tokens)


class Capacity:
    def __init__(self) -> None:
        self.buckets: list[Bucket] = []

    def replace(self, limits: list[Limit]) -> None:
        # Reversed, because of two entries that are alike only the first was in use.
        levels = {bucket.limit.identity: bucket.refill() for bucket in reversed(self.buckets)}
        self.buckets = [Bucket(limit, levels.get(limit.identity, limit.size), monotonic()) for limit in limits]

    def find(self, model: str, location: str) -> Bucket | None:
        for bucket in self.buckets:
            if bucket.limit.model in model and bucket.limit.location in ("", location):
                return bucket
        return None
