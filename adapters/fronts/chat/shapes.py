"""The shape of a chat request, for checking it and for /docs."""

from typing import Annotated, Any, Literal, Required

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from adapters.core import Json
from adapters.core.conversation import Effort
from adapters.core.validation import Count, Name, Number

MAX_CHOICES = 8


class Link(TypedDict, total=False):
    url: Required[str]
    detail: str | None
    mime_type: str | None


class InputAudio(TypedDict):
    data: str
    format: str


class File(TypedDict, total=False):
    file_data: str | None
    file_id: str | None
    filename: str | None
    mime_type: str | None
    format: str | None


class Cached(TypedDict, total=False):
    cache_control: Json | None
    prompt_cache_breakpoint: Json | None


class TextPart(Cached):
    type: Literal["text"]
    text: str


class RefusalPart(Cached):
    type: Literal["refusal"]
    refusal: str


class ImagePart(Cached):
    type: Literal["image_url"]
    image_url: Link | str


class VideoPart(Cached):
    type: Literal["video_url"]
    video_url: Link | str


class AudioLinkPart(Cached):
    type: Literal["audio_url"]
    audio_url: Link | str


class AudioPart(Cached):
    type: Literal["input_audio"]
    input_audio: InputAudio


class FilePart(Cached):
    type: Literal["file"]
    file: File


ContentPart = Annotated[
    TextPart | RefusalPart | ImagePart | VideoPart | AudioLinkPart | AudioPart | FilePart, Field(discriminator="type")
]


class GoogleSignature(TypedDict, total=False):
    thought_signature: str | None


class AnthropicSignature(TypedDict, total=False):
    signed_turn: str | None


class Signatures(TypedDict, total=False):
    google: GoogleSignature | None
    anthropic: AnthropicSignature | None


class MadeImage(ImagePart, total=False):
    extra_content: Signatures | None


class CalledFunction(TypedDict, total=False):
    name: Required[Name]
    arguments: str | Json | None


class ChatToolCall(Cached, total=False):
    id: str | None
    function: Required[CalledFunction]
    extra_content: Signatures | None


class ChatMessage(Cached, total=False):
    role: Required[Literal["system", "developer", "user", "assistant", "tool"]]
    content: str | list[ContentPart] | None
    name: str | None
    refusal: str | None
    reasoning_content: str | None
    images: list[MadeImage] | None
    function_call: Json | None
    tool_calls: list[ChatToolCall] | None
    tool_call_id: str | None
    extra_content: Signatures | None


class Function(TypedDict, total=False):
    name: Required[Name]
    description: str | None
    parameters: Json | None
    strict: bool | None


class FunctionTool(Cached):
    type: Literal["function"]
    function: Function


class AllowedTools(TypedDict):
    mode: Literal["auto", "required"]
    tools: list[FunctionTool]


class AllowedToolsChoice(TypedDict):
    type: Literal["allowed_tools"]
    allowed_tools: AllowedTools


class Schema(TypedDict, total=False):
    name: str | None
    description: str | None
    schema: Json | None
    strict: bool | None


class ResponseFormat(TypedDict, total=False):
    type: Required[Literal["text", "json_object", "json_schema"]]
    json_schema: Schema | None


class StreamOptions(TypedDict, total=False):
    include_usage: bool | None


class AudioOutput(TypedDict, total=False):
    voice: str | None
    format: Literal["wav", "pcm16"]


class UserLocation(TypedDict, total=False):
    approximate: dict[str, str | None]


class WebSearch(TypedDict, total=False):
    search_context_size: str | None
    user_location: UserLocation | None


@with_config(ConfigDict(extra="allow"))
class GoogleOptions(TypedDict, total=False):
    """Gemini's own options, in snake_case or camelCase."""

    safety_settings: list[Json]
    model_armor_config: Json
    cached_content: str
    thinking_config: Json
    image_config: Json
    speech_config: Json
    media_resolution: str
    tools: list[Json]
    labels: dict[str, str]


class SharedOptions(TypedDict, total=False):
    """Responses takes these too, so that an alias's defaults serve both."""

    stream: bool
    max_tokens: Count
    max_completion_tokens: Count
    temperature: Number
    top_p: Number
    top_k: int
    presence_penalty: Number
    frequency_penalty: Number
    seed: int
    stop: str | list[str]
    top_logprobs: Annotated[int, Field(ge=0, le=20)]
    parallel_tool_calls: bool
    response_format: ResponseFormat
    reasoning_effort: Effort
    service_tier: Literal["auto", "default", "scale", "priority", "fast", "flex"]
    prompt_cache_key: str
    labels: dict[str, str]
    google: GoogleOptions
    """Also accepted as `extra_body.google`."""
    thinking: Json
    output_config: Json
    cache_control: Json
    extra_body: dict[str, Any]


class ChatRequest(SharedOptions, total=False):
    """Other fields are named in `x-gateway-adjusted`, or passed on to the openapi upstream."""

    model: Required[str]
    messages: Required[Annotated[list[ChatMessage], Field(min_length=1)]]
    stream_options: StreamOptions
    n: Annotated[int, Field(ge=1, le=MAX_CHOICES)]
    logprobs: bool
    tools: list[FunctionTool]
    tool_choice: Literal["auto", "none", "required"] | FunctionTool | AllowedToolsChoice
    web_search_options: WebSearch
    modalities: list[Literal["text", "image", "audio"]]
    audio: AudioOutput
