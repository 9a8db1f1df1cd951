"""Aliases, where their requests go, and how they are retried."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    StringConstraints,
    model_validator,
)

from adapters.catalog.profile import Profile
from adapters.core.signed import Family
from gateway.settings.section import Section

# Both become part of a URL.
Project = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9.:_-]*$", to_lower=True)]
Location = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9-]*$", to_lower=True)]


class TargetSettings(Section):
    location: Location
    project: Project | None = None
    credentials: Path | None = None
    """A credentials file, in place of Application Default Credentials."""
    priority: int = 0
    """Lower goes first."""
    weight: PositiveFloat = 1
    """Its share among the targets of its priority."""


class Alias(Section):
    model: str | None = None
    """The model to call. Without it, the alias's own name is the model."""
    defaults: dict[str, Any] = {}
    """Request fields, for when the client gives none."""
    targets: list[TargetSettings] = []
    fallbacks: list[str] = []
    """Models or aliases to try when this one fails."""
    hedge: bool = False
    """Start a second attempt beside one that is unusually slow. Both are paid for."""
    first_output_seconds: PositiveFloat | None = None
    """A target that has given no output in this time is left for the next."""
    priority_after_seconds: NonNegativeFloat | None = None
    """A call to Gemini that would wait longer than this for room uses the priority tier."""
    # YAML reads a bare `off` as false.
    prompt_cache: Annotated[
        Literal["auto", "always", "off"], BeforeValidator(lambda value: "off" if value is False else value)
    ] = "auto"

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"model": value} if isinstance(value, str) else value


class ProfileSettings(Profile):
    """Only what is set counts. The rest comes from `like`, or else from the catalogue."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)

    like: str | None = None
    family: Family = "open"
    retires: Annotated[str, BeforeValidator(str)] | None = None


class Retries(Section):
    attempts: Annotated[int, Field(ge=1, le=10)] = 5
    """A 429 that is waited out does not count."""
    deadline_seconds: PositiveFloat = 120
    """No attempt starts later than this after the first."""
    max_wait_seconds: PositiveFloat = 30
    """If Vertex asks for a longer pause, the client is told instead."""
    backoff_seconds: PositiveFloat = 0.25
    """The first pause before the same target is tried again. It doubles, with jitter."""
    budget: Annotated[float, Field(ge=0)] = 0.5
    """Retries allowed for each request, on average."""
    cool_down_seconds: PositiveFloat = 5
    """The first rest of a target that keeps failing."""
