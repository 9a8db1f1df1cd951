"""The neutral reply: a sequence of events, the same for a plain and a streamed request.

Each choice gives its output, then its citations, then `Signed` if it has any, then one `Finish`.
A call's arguments are complete before any later output of its choice. `Totals` comes last of all.
"""

from dataclasses import dataclass, field
from typing import Literal

from adapters.core.jsonio import Json
from adapters.core.signed import SignedTurn
from adapters.core.usage import Usage

FinishReason = Literal["stop", "length", "tool_calls", "content_filter"]


@dataclass(slots=True)
class TextDelta:
    text: str
    choice: int = 0


@dataclass(slots=True)
class ThoughtDelta:
    text: str
    choice: int = 0


@dataclass(slots=True)
class CallStart:
    index: int
    """Counts this choice's calls from zero."""
    id: str
    name: str
    signature: str | None = None
    """Gemini's thought signature, for the dialect that has a field for it."""
    choice: int = 0


@dataclass(slots=True)
class CallDelta:
    index: int
    arguments: str
    choice: int = 0


@dataclass(slots=True)
class MediaOutput:
    mime_type: str
    data: str
    signature: str | None = None
    choice: int = 0


@dataclass(slots=True)
class Logprobs:
    tokens: list[Json]
    """As in OpenAI's `logprobs.content`."""
    choice: int = 0


@dataclass(slots=True)
class Searched:
    """The provider has searched the web."""

    queries: list[str]
    choice: int = 0


@dataclass(slots=True)
class Citation:
    url: str
    title: str
    start: int
    """In characters of the choice's whole text."""
    end: int
    choice: int = 0


@dataclass(slots=True)
class Signed:
    turn: SignedTurn
    anchor: str | None
    """The call id under which to store the turn, if it made calls."""
    choice: int = 0


@dataclass(slots=True)
class Finish:
    reason: FinishReason
    extras: dict[str, Json] = field(default_factory=dict)
    """What OpenAI has no field for, under `google` or `anthropic`."""
    choice: int = 0


@dataclass(slots=True)
class Totals:
    usage: Usage
    cost: float | None
    """In US dollars; None when the price is unknown."""


ChoiceEvent = (
    TextDelta | ThoughtDelta | CallStart | CallDelta | MediaOutput | Logprobs | Searched | Citation | Signed | Finish
)
Event = ChoiceEvent | Totals
