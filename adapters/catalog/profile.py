"""What a model accepts. Adapters ask this, and never match on a name."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveInt

from adapters.core.conversation import Effort
from adapters.core.signed import Family

Knob = Literal["temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "seed"]
Kind = Literal["chat", "embedding", "rerank", "video", "agent"]
Purpose = Literal[Kind, "image", "speech", "transcription"]
"""What a client wants a model for. Models that draw, speak or transcribe are of the kind `chat`."""


class Profile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    family: Family
    """Whose signatures it accepts."""
    kind: Kind = "chat"
    context_window: PositiveInt | None = None
    max_output: PositiveInt | None = None
    """The most output tokens that one call may ask for."""
    continues: bool = False
    """It accepts a higher limit, and ends each segment with `CONTINUATION` (Gemini 4)."""
    max_continued_output: PositiveInt | None = None
    """That higher limit, at its most. The prompt's tokens count against it too."""
    call_seconds: PositiveInt | None = None
    """How long one call may take, where the vendor says that this is unusually long."""
    flex: bool = False
    """It is served on the flex tier, in `global`. Otherwise asking for that tier is a 400."""
    locations: tuple[str, ...] | None = None
    """Where Google's pages say that it is served; None for no known restriction."""
    counting_locations: tuple[str, ...] | None = None
    """Where its tokens can be counted, if that is not wherever it is served (Claude)."""
    version: str | None = None
    """The date that Vertex wants after `@`, for Claude before 4.6."""

    retires: str | None = None
    """From this day (YYYY-MM-DD) it is not listed. Requests for it still go to Vertex."""
    deprecated: str | None = None
    """The day from which it is, or any other text if that is not known."""
    successor: str | None = None
    """The model that its users should move to."""
    use_instead: tuple[str, ...] = ()
    """Vertex does not serve this name, so a request for it is refused with these."""

    media: tuple[str, ...] = ()
    """The MIME types that it reads; `image/*` stands for a whole kind."""
    max_image_bytes: PositiveInt | None = None
    """The longest that one image may be as base64, which is a third longer than its file."""
    media_in_results: bool = False
    """A tool result may hold media. Otherwise the media follows in a user message."""
    media_detail: bool = False
    """`detail` can be set for each part (Gemini 3 and later)."""
    outputs: tuple[str, ...] = ("text",)
    """Of `text`, `image`, `audio` and `video`."""
    image_sizes: dict[str, PositiveInt] = {}
    """The values of `imageSize` that it draws at, from the smallest, with the output tokens of one image."""
    transcribes_seconds: PositiveInt | None = None
    """It takes `audioTranscriptionConfig`, and audio of at most this length."""

    sampling: dict[Knob, tuple[float, float]] = {}
    """The knobs that have an effect, with their ranges. Others are ignored or refused upstream."""
    one_sampler: bool = False
    """`temperature` with `top_p` is a 400 (Claude from Opus 4.1 to 4.6)."""
    max_stop: int | None = None
    """The most stop sequences in a request."""
    candidates: PositiveInt = 1
    """The choices that one plain call can give. More are separate calls."""
    logprobs: bool = False
    system_instruction: bool = True
    """It takes instructions apart from the messages. Speech models do not."""
    prefill: bool = True
    """The last message may be the assistant's."""

    thinking: Literal["none", "budget", "level", "adaptive", "switch"] = "none"
    """How it is told to think: in tokens, by level, as Claude's adaptive mode, or on and off."""
    efforts: tuple[Effort, ...] = ()
    """The levels that it takes, from the lowest."""
    thinking_budget: tuple[int, int] | None = None
    """The range of a budget in tokens, if it takes one."""
    refuses_budget: bool = False
    """A budget in tokens is a 400 (Gemini 4). Gemini 3 has levels, and still accepts one."""
    thinking_off: Literal["default", "explicit", "never"] = "default"
    """Whether it is off unless asked for, off when told so, or always on."""

    tools: bool = True
    forced_tools: bool = True
    """It takes a `required` or named tool choice."""
    strict_tools: bool = False
    """It can hold a call's arguments to their schema. Otherwise the gateway checks them."""
    call_ids: bool = True
    """Calls and results carry ids. Gemini before 3 has been reported to refuse them."""
    checks_signatures: bool = False
    """An unsigned call in the current tool loop is a 400 (Gemini 3 and later)."""
    json_schema: bool = True
    json_object: bool = True
    json_with_tools: bool = True
    """Those two kinds of output also work beside tools."""
    web_search: bool = False
    search_with_tools: bool = True
    cached_content: bool = False
    """It reads Gemini's explicit caches."""
    betas: dict[str, tuple[str, ...]] = {}
    """Anthropic's betas that Vertex is reported to take, each with the request fields or blocks that it brings."""
    system_messages: bool = False
    """`messages` may hold the role `system` (Claude from Opus 4.8, but not Sonnet 5)."""

    embedding_verb: Literal["predict", "embedContent"] = "predict"
    dimensions: PositiveInt | None = None
    task_in_text: bool = False
    """It is reported to ignore `taskType`, and takes the task as a prefix of the text (`gemini-embedding-2`)."""
    embedding_batch: PositiveInt = 1
    """The inputs in one call. Google's page gives both 1 and 250 for `gemini-embedding-001`."""
    embedding_batch_tokens: PositiveInt = 20_000

    rerank_batch: PositiveInt = 1000
    """The records in one call. Google's guide gives 1,000, and its SDK's older comments 200."""

    @property
    def purpose(self) -> Purpose:
        if self.kind != "chat":
            return self.kind
        if self.transcribes_seconds:
            return "transcription"
        return "image" if "image" in self.outputs else "speech" if "audio" in self.outputs else "chat"

    def has_flex_in(self, location: str) -> bool:
        return self.flex and location == "global"

    @property
    def is_text_chat(self) -> bool:
        return self.purpose == "chat"
