"""The shape of a Messages request, for checking it and for /docs."""

from typing import Annotated, Any, Literal, Required

from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from adapters.core import Json
from adapters.core.anthropic import Tuning
from adapters.core.stops import MAX_STOP_LENGTH, MAX_STOPS
from adapters.core.validation import CalledName, Name
from adapters.fronts.shared.shapes import Cached
from adapters.fronts.shared.spellings import image_block


class TextBlock(Cached):
    type: Literal["text"]
    text: str


class DataSource(TypedDict):
    type: Literal["base64", "text"]
    media_type: str
    data: str


class UrlSource(TypedDict):
    type: Literal["url"]
    url: str


class FileSource(TypedDict):
    type: Literal["file"]
    file_id: str


class SourcedImage(Cached):
    type: Literal["image"]
    source: Annotated[DataSource | UrlSource | FileSource, Field(discriminator="type")]


ImageBlock = Annotated[SourcedImage, BeforeValidator(image_block)]


class ContentSource(TypedDict):
    type: Literal["content"]
    content: str | list[Annotated[TextBlock | ImageBlock, Field(discriminator="type")]]


class DocumentBlock(Cached, total=False):
    type: Required[Literal["document"]]
    source: Required[Annotated[DataSource | UrlSource | FileSource | ContentSource, Field(discriminator="type")]]
    title: str | None
    context: str | None
    citations: Json | None


class SearchResultBlock(TypedDict):
    type: Literal["search_result"]
    source: str
    title: str
    content: list[TextBlock]


class ToolReferenceBlock(TypedDict):
    type: Literal["tool_reference"]
    tool_name: str


Shown = TextBlock | ImageBlock | DocumentBlock | SearchResultBlock | ToolReferenceBlock


class ToolUseBlock(Cached):
    type: Literal["tool_use"]
    id: str
    name: CalledName
    input: Json


class ToolResultBlock(Cached, total=False):
    type: Required[Literal["tool_result"]]
    tool_use_id: Required[str]
    content: str | list[Annotated[Shown, Field(discriminator="type")]] | None
    is_error: bool | None


class ThinkingBlock(TypedDict, total=False):
    type: Required[Literal["thinking", "redacted_thinking"]]
    thinking: str | None
    signature: str | None


class ServerBlock(TypedDict):
    """Claude's record of a tool that it ran itself."""

    type: Literal["server_tool_use", "web_search_tool_result", "tool_search_tool_result", "advisor_tool_result"]


AnthropicPart = (
    ImageBlock | DocumentBlock | SearchResultBlock | ToolReferenceBlock | ToolUseBlock | ToolResultBlock
    | ThinkingBlock | ServerBlock
)  # fmt: skip
"""The blocks that OpenAI's APIs do not have."""
Block = Annotated[TextBlock | AnthropicPart, Field(discriminator="type")]


class InputMessage(TypedDict):
    role: Literal["user", "assistant", "system"]
    content: str | list[Block]


class ToolSpec(Cached, total=False):
    name: Required[Name]
    type: str | None
    description: str | None
    input_schema: Any
    input_examples: list[Any] | None
    strict: bool | None
    defer_loading: bool | None
    allowed_domains: list[str] | None
    blocked_domains: list[str] | None
    user_location: Json | None
    max_uses: int | None


class ToolChoice(TypedDict, total=False):
    type: Required[Literal["auto", "any", "tool", "none"]]
    name: str
    disable_parallel_tool_use: bool | None


class MessagesRequest(Tuning, total=False):
    model: Required[str]
    messages: Required[Annotated[list[InputMessage], Field(min_length=1)]]
    system: str | list[TextBlock]
    stream: bool
    stop_sequences: Annotated[list[Annotated[str, Field(max_length=MAX_STOP_LENGTH)]], Field(max_length=MAX_STOPS)]
    tools: list[ToolSpec]
    tool_choice: ToolChoice
    cache_control: Json
