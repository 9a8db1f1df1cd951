"""Named callers."""

import re
import time
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from adapters.core.labels import LabelName, LabelValue
from gateway.settings.section import Section

Period = Literal["day", "month"]
Unit = Literal["requests", "tokens"]
_DIGEST = "(?i:sha256:[0-9a-f]{64})"


def digests_in(entry: Any) -> set[str]:
    """Those that an entry lists, however it is mistaken."""
    if isinstance(entry, dict):
        return digests_in(entry.get("digests", list(entry.values())))
    if isinstance(entry, list):
        return set().union(*map(digests_in, entry))
    return set(re.findall(_DIGEST, str(entry).lower()))


def _moment(value: Any) -> Any:
    # Pydantic would read a number such as 2030 as seconds since 1970.
    if not isinstance(value, date) and "-" not in str(value):
        raise ValueError("give a date such as 2030-01-31, or a time such as 2030-01-31T18:00:00Z")
    return value.strip() if isinstance(value, str) else value


def _number(value: Any) -> Any:
    if isinstance(value, bool):  # Pydantic would read `no` as 0.
        raise ValueError("give a number, or remove this line for no limit")
    return value


def _not_a_credential(header: str) -> str:
    if re.search("authorization|api-key|cookie|jwt|token", header.lower()):
        raise ValueError("this header holds a secret, which reports would show. Name the one that holds the user")
    return header


Digest = Annotated[str, StringConstraints(pattern=f"^{_DIGEST}$", to_lower=True)]
Moment = Annotated[
    datetime, BeforeValidator(_moment), AfterValidator(lambda moment: moment.replace(tzinfo=moment.tzinfo or UTC))
]
Most = Annotated[int, Field(gt=0, le=10**18), BeforeValidator(_number)]
Dollars = Annotated[float, Field(ge=0, le=1e9), BeforeValidator(_number)]


CallerName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$")]
NAME_RULE = "a name has up to 64 letters, digits and . _ @ -, and starts with a letter or a digit."
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,128}$"), AfterValidator(_not_a_credential)]
Labels = Annotated[dict[LabelName, LabelValue], Field(max_length=16)]
"""Claude takes 32, for a key and its team together."""


class Allowance(Section):
    """The limits of a caller, a team or an end user."""

    requests_per_minute: Most | None = None
    tokens_per_minute: Most | None = None
    concurrency: Most | None = None
    daily_budget_usd: Dollars | None = None
    monthly_budget_usd: Dollars | None = None

    @cached_property
    def rates(self) -> dict[Unit, int]:
        given: dict[Unit, int | None] = {"requests": self.requests_per_minute, "tokens": self.tokens_per_minute}
        return {unit: most for unit, most in given.items() if most}

    @cached_property
    def budgets(self) -> dict[Period, float]:
        given: dict[Period, float | None] = {"month": self.monthly_budget_usd, "day": self.daily_budget_usd}
        return {period: dollars for period, dollars in given.items() if dollars is not None}

    @cached_property
    def is_rationed(self) -> bool:
        return bool(self.rates or self.concurrency)

    def halved(self, **others: Any) -> Self:
        """With half of each rate and of the concurrency."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        limits = ("requests_per_minute", "tokens_per_minute", "concurrency")
        return self.model_construct(
            **fields | {name: fields[name] and -(-fields[name] // 2) for name in limits} | others
        )


class TeamSettings(Allowance):
    labels: Labels = {}


class CallerSettings(Allowance):
    models: list[str] | None = None
    """The names that this caller may ask for, with `*` as a wildcard. Unset: all."""
    list_chat_only: bool = False
    """Its list of models, which fills a chat app's picker, has only those that chat. It can still call the rest."""
    operator: bool = False
    expires: Moment | None = None
    """In UTC, unless it names a zone. A date means the start of that day."""
    weight: Annotated[float, Field(ge=0.001, le=1000), BeforeValidator(_number)] = 1
    """Its share of Vertex's capacity, beside the other callers that are waiting."""
    team: CallerName | None = None
    labels: Labels = {}
    user_header: HeaderName | None = None
    """It names the end user, and beats the body's fields."""
    per_user: Allowance | None = None
    max_users: Annotated[Most, Field(le=1_000_000)] = 10_000
    """The end users that are told apart in a calendar month. Any more count as one."""

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires.timestamp() <= time.time()


class KeySettings(CallerSettings):
    digests: Annotated[list[Digest], Field(min_length=1)]
