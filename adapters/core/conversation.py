"""The neutral request. Fronts make it, providers read it, and nobody changes it in between."""

from dataclasses import dataclass, field
from typing import Any, Literal

from adapters.core.jsonio import Json, dumps
from adapters.core.parsing import Embedded
from adapters.core.signed import SignedTurn

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
MediaKind = Literal["image", "audio", "video", "document"]

Adjustments = dict[str, str]
"""What was not sent as the client asked: the parameter's name, and why."""


@dataclass(slots=True)
class Text:
    text: str
    cache: Json | None = None
    """The client's own `cache_control`."""
    signature: str | None = None
    """Gemini's thought signature."""


@dataclass(slots=True)
class Media:
    """Holds one of base64 `data`, a `url` and a `file_id`."""

    kind: MediaKind
    param: str
    """Its place in the client's request, for errors."""
    mime_type: str | None = None
    data: str | None = None
    url: str | None = None
    detail: str | None = None
    cache: Json | None = None
    signature: str | None = None
    """Gemini's thought signature, on an image that it made."""
    name: str | None = None
    """The file's."""
    file_id: str | None = None
    """Of an upload. The gateway puts its data here before any provider sees it."""


@dataclass(slots=True)
class ToolCall:
    id: str
    name: str
    arguments: Json
    cache: Json | None = None
    signature: str | None = None
    """Gemini's thought signature."""


@dataclass(slots=True)
class ToolResult:
    call_id: str
    parts: list[Text | Media]
    is_error: bool = False
    cache: Json | None = None


Part = Text | Media | ToolCall | ToolResult


@dataclass(slots=True)
class Message:
    """Calls belong to the assistant and results to the user. A role may repeat."""

    role: Literal["system", "user", "assistant"]
    parts: list[Part]
    signed: SignedTurn | None = None
    """The signed thinking of this turn, from the client or else from the store."""
    thoughts: list[str] | None = None
    """Unsigned thinking that the client returned. Only open models read it."""
    speaker: str | None = None

    def add_thought(self, thought: str) -> None:
        self.thoughts = self.thoughts or []
        self.thoughts.append(thought)


@dataclass(slots=True)
class Tool:
    name: str
    description: str | None
    parameters: bytes
    """The schema, written as JSON: one object in place of dozens, and its key in caches."""
    strict: bool = False
    cache: Json | None = None


def write_parameters(schema: Any) -> bytes:
    return dumps(schema) if schema else b'{"type":"object","properties":{}}'


@dataclass(slots=True)
class JsonOutput:
    schema: Json | None = None
    """With none, any JSON object will do."""
    name: str = "response"
    description: str | None = None
    strict: bool = False


@dataclass(slots=True)
class Conversation:
    model: str
    messages: list[Message]
    stream: bool = False
    has_speakers: bool = False
    """Whether any message names one."""
    tools: list[Tool] = field(default_factory=list)
    tool_choice: Literal["auto", "none", "required"] = "auto"
    allowed_tools: list[str] | None = None
    """The tools that may be called now. A named tool is `required` with one name here."""
    parallel_calls: bool = True
    json: JsonOutput | None = None
    sampling: dict[str, float] = field(default_factory=dict)
    """By OpenAI's names, and `top_k`. Default values are left out."""
    stop: list[str] = field(default_factory=list)
    max_tokens: int | None = None
    n: int = 1
    logprobs: int | None = None
    """How many alternatives to give for each token; None for no logprobs at all."""
    effort: Effort | None = None
    thinking_budget: int | None = None
    """A number of thinking tokens, for clients that ask so. Models that take none get the nearest level."""
    show_thoughts: bool = False
    """Ask for summaries from a model that thinks anyway, though no effort is set."""
    web_search: Json | None = None
    """May hold `user_location` (as Claude spells it), `allowed_domains` and `blocked_domains`."""
    search_is_optional: bool = False
    """Search is one tool among others, so a model that cannot search goes without it."""
    modalities: list[str] = field(default_factory=list)
    """What to produce besides text: `image` or `audio`."""
    voice: str | None = None
    tier: Literal["priority", "flex"] | None = None
    labels: dict[str, str] = field(default_factory=dict)
    cache_key: str | None = None
    """The client's name for the conversation, which keeps it on one target."""
    google: Json = field(default_factory=dict)
    """Gemini's own options, in snake_case, such as `safety_settings`."""
    anthropic: Json = field(default_factory=dict)
    """Claude's own options: `thinking`, `output_config`, `cache_control`, `betas`."""
    unknown: Json = field(default_factory=dict)
    """Fields that the front does not know. The openapi upstream gets them; the others name them."""
    adjustments: Adjustments = field(default_factory=dict)
    """What the front itself had to drop."""
    embedded: Embedded = field(default_factory=Embedded)
    params: dict[str, str] = field(default_factory=dict)
    """The front's names for parameters, where they differ from those of chat completions."""

    def name_of(self, param: str) -> str:
        return self.params.get(param, param)
