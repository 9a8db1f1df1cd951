"""The shape of a Responses request, for checking it and for /docs."""

from typing import Annotated, Any, Literal, Required, get_args, get_type_hints

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from adapters.core import Json
from adapters.core.conversation import Effort
from adapters.core.limits import MAX_NAME_LENGTH
from adapters.core.validation import Count, Name
from adapters.fronts.chat.shapes import File, Function, InputAudio, Schema, SharedOptions

Namespace = Annotated[str, Field(max_length=MAX_NAME_LENGTH)]


class FlatFunctionTool(Function):
    type: Literal["function"]


class Grammar(TypedDict, total=False):
    syntax: str | None
    definition: str | None


class CustomTool(TypedDict, total=False):
    type: Required[Literal["custom"]]
    name: Required[Name]
    description: str | None
    format: Grammar | None


class NamespaceTool(TypedDict, total=False):
    type: Required[Literal["namespace"]]
    name: Required[Name]
    description: str | None
    tools: Required[list[Annotated[FlatFunctionTool | CustomTool, Field(discriminator="type")]]]


class ToolSearch(TypedDict, total=False):
    type: Required[Literal["tool_search"]]
    execution: str | None
    description: str | None
    parameters: Json | None


class SearchFilters(TypedDict, total=False):
    allowed_domains: list[str] | None
    blocked_domains: list[str] | None


class WebSearchTool(TypedDict, total=False):
    type: Required[
        Literal["web_search", "web_search_2025_08_26", "web_search_preview", "web_search_preview_2025_03_11"]
    ]
    external_web_access: bool | None
    filters: SearchFilters | None
    search_context_size: str | None
    user_location: dict[str, str | None] | None


AnyTool = FlatFunctionTool | CustomTool | NamespaceTool | ToolSearch | WebSearchTool
Tools = list[Annotated[AnyTool, Field(discriminator="type")]]


class ChosenTool(TypedDict, total=False):
    type: Required[str]
    name: Name
    namespace: Namespace | None


class ToolChoice(ChosenTool, total=False):
    mode: Literal["auto", "required"]
    tools: list[ChosenTool]


class TextContent(TypedDict):
    type: Literal["input_text", "output_text", "text"]
    text: str


class RefusalContent(TypedDict):
    type: Literal["refusal"]
    refusal: str


class ImageContent(TypedDict, total=False):
    type: Required[Literal["input_image"]]
    image_url: str | None
    file_id: str | None
    detail: str | None


class FileContent(File, total=False):
    type: Required[Literal["input_file"]]
    file_url: str | None


class AudioContent(TypedDict):
    type: Literal["input_audio"]
    input_audio: InputAudio


Content = Annotated[
    TextContent | RefusalContent | ImageContent | FileContent | AudioContent, Field(discriminator="type")
]


class Identified(TypedDict, total=False):
    id: str | None


class MessageItem(Identified):
    type: Literal["message"]
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[Content]


class CallItem(Identified, total=False):
    type: Required[Literal["function_call", "custom_tool_call"]]
    call_id: Required[str]
    name: Required[Name]
    namespace: Namespace | None
    arguments: str | Json | None
    input: str | None


class OutputItem(Identified):
    type: Literal["function_call_output", "custom_tool_call_output"]
    call_id: str
    output: str | list[Content]


class ToolSearchCall(Identified):
    type: Literal["tool_search_call"]
    call_id: str
    arguments: str | Json


class ToolSearchOutput(Identified):
    type: Literal["tool_search_output"]
    call_id: str
    tools: Tools


class AdditionalTools(Identified):
    type: Literal["additional_tools"]
    tools: Tools


class Thought(TypedDict):
    text: str


class ReasoningItem(Identified, total=False):
    type: Required[Literal["reasoning"]]
    summary: list[Thought] | None
    content: list[Thought] | None
    encrypted_content: str | None


class HostedCall(Identified, total=False):
    type: Required[Literal["web_search_call", "image_generation_call"]]
    result: str | None
    output_format: str | None


class ItemReference(TypedDict):
    type: Literal["item_reference"]
    id: str


AnyItem = (
    MessageItem | CallItem | OutputItem | ToolSearchCall | ToolSearchOutput | AdditionalTools | ReasoningItem
    | HostedCall | ItemReference
)  # fmt: skip


class TextFormat(Schema):
    type: Literal["text", "json_object", "json_schema"]


class TextOptions(TypedDict, total=False):
    format: TextFormat | None
    verbosity: str | None


class ReasoningOptions(TypedDict, total=False):
    effort: Effort | None
    summary: str | None
    generate_summary: str | None
    mode: str | None


@with_config(ConfigDict(extra="allow"))  # Items are stored, and tools echoed, with all their fields.
class ResponsesRequest(SharedOptions, total=False):
    """Other fields are named in `x-gateway-adjusted`, or passed on to the openapi upstream."""

    model: Required[str]
    input: str | list[Annotated[AnyItem, Field(discriminator="type")]]
    instructions: str
    previous_response_id: str
    store: bool
    include: list[str]
    max_output_tokens: Count
    reasoning: ReasoningOptions
    text: TextOptions
    tools: Tools
    tool_choice: Literal["auto", "none", "required"] | ToolChoice
    metadata: dict[str, str]
    stream_options: Json


def _tags(union: Any) -> tuple[str, ...]:
    return tuple(tag for shape in get_args(union) for tag in get_args(get_type_hints(shape)["type"]))


TOOL_TYPES = _tags(AnyTool)
ITEM_TYPES = _tags(AnyItem)
