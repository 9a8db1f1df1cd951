"""The rules with which a test tells the emulator to misbehave."""

from random import Random
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

Failure = Literal[
    "api_disabled",
    "missing_role",
    "model_not_found",
    "zero_quota",
    "daily_quota",
    "bad_token",
    "billing_disabled",
    "data_sharing",
    "org_policy_structured_outputs",
    "context_overflow",
    "malformed_call",
]


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Raw(Closed):
    model_config = ConfigDict(extra="ignore")  # A recording's response can be passed as it is.
    status: int = Field(default=200, ge=200, le=599)
    content_type: str = "application/json"
    body: str


class ScriptedCall(Closed):
    name: str
    arguments: dict[str, Any] = {}


class ScriptedReply(Closed):
    text: str = ""
    thought: str = ""
    calls: list[ScriptedCall] = []


class Rule(Closed):
    model: str = ""
    location: str = ""
    path: str = ""
    contains: str = ""
    times: PositiveInt | None = 1
    probability: float = Field(default=1, ge=0, le=1)
    seed: int = 0

    status: int | None = Field(default=None, ge=400, le=599)
    message: str = ""
    retry_after: int | float | str | None = None
    retry_delay: float | str | None = None
    failure: Failure | None = None
    raw: Raw | None = None
    reply: ScriptedReply | None = None
    stall: NonNegativeFloat = 0
    stall_after: NonNegativeInt | None = None
    cut_after: NonNegativeInt | None = None
    end_after: NonNegativeInt | None = None
    error_after: NonNegativeInt | None = None
    drop: bool = False
    event_delay: NonNegativeFloat = 0


NO_RULE = Rule()


class Script:
    def __init__(self) -> None:
        self.rules: list[tuple[Rule, Random]] = []

    def add(self, rules: list[Rule]) -> None:
        self.rules += [(rule, Random(rule.seed)) for rule in rules]

    def take(self, model: str, location: str, path: str, body: bytes) -> Rule:
        """Use up one turn of the first rule that matches."""
        for index, (rule, dice) in enumerate(self.rules):
            if (
                rule.model in model
                and rule.location in ("", location)
                and rule.path in path
                and (path != "/token" or rule.path)
                and rule.contains.encode() in body
                and dice.random() < rule.probability
            ):
                if rule.times == 1:
                    del self.rules[index]
                elif rule.times:
                    rule.times -= 1
                return rule
        return NO_RULE
