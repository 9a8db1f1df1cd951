"""A completion request, as a conversation for each of its prompts."""

from dataclasses import replace
from typing import Annotated, Required

from pydantic import Field

from adapters.core import Conversation, Json, at_most, flatten, unsupported, validate
from adapters.core.conversation import Message, Text
from adapters.fronts.shared.options import read_options, read_unknown
from adapters.fronts.shared.shapes import Choices, SharedOptions, StreamOptions

MAX_CALLS = 32
"""LangChain sends twenty prompts at a time."""
MAX_COPIED_CHARACTERS = 2_000_000
_FILL_IN = (
    "The user gives a text with a gap at <gap/>. Reply with only what belongs in the gap: "
    "no code fence, no comment, and none of the text around it."
)


class CompletionRequest(SharedOptions, total=False):
    """The prompt is the user's message. Other fields are treated as in chat."""

    model: Required[str]
    prompt: Required[str | Annotated[list[str], Field(min_length=1)]]
    suffix: str
    echo: bool
    n: Choices
    best_of: int
    logprobs: Annotated[int, Field(ge=0, le=20)]
    stream_options: StreamOptions


# The openapi upstream would obey chat's fields, and this reply could not hold what they ask for.
_OF_CHAT = ("messages", "tools", "tool_choice", "functions", "function_call", "modalities", "audio")
_KNOWN = frozenset({*CompletionRequest.__annotations__, *_OF_CHAT})


def decode(body: Json) -> tuple[list[Conversation], CompletionRequest]:
    """Also gives the checked request, for the writer."""
    body = flatten(body)
    if type(given := body.get("prompt")) is list and given and type(given[0]) in (int, list):
        raise unsupported("These tokens are of another model's vocabulary. Send the prompt as text.", "prompt")
    if name := next((name for name in _OF_CHAT if body.get(name)), None):
        raise unsupported(f"Completions have no '{name}'. Use /v1/chat/completions.", name)
    request = validate(CompletionRequest, body | {"logprobs": None} if body.get("logprobs") is False else body)
    first = Conversation(request["model"], [], request.get("stream", False), params={"messages": "prompt"})
    read_options(request, first)
    read_unknown(body, _KNOWN, first)
    first.n, first.logprobs = request.get("n", 1), request.get("logprobs")
    if request.get("echo") and (first.logprobs is not None or body.get("max_tokens") == 0):
        raise unsupported("Vertex AI cannot score a prompt: it gives no logprobs for one.", "echo")
    if request.get("best_of", 1) > first.n:
        first.adjustments["best_of"] = "Vertex AI does not rank replies"
    prompts = prompts_of(request)
    at_most(MAX_CALLS, len(prompts) * first.n, "choices for all its prompts", "prompt")
    echoed = first.n * sum(map(len, prompts)) if request.get("echo") else 0
    copied = len(prompts) * len(request.get("suffix", "")) + echoed
    at_most(MAX_COPIED_CHARACTERS, copied, "characters in the copies of its suffix and its echoes", "prompt")
    return [replace(first, messages=_messages(prompt, request.get("suffix"))) for prompt in prompts], request


def prompts_of(request: CompletionRequest) -> list[str]:
    return [prompt] if isinstance(prompt := request["prompt"], str) else prompt


def _messages(prompt: str, suffix: str | None) -> list[Message]:
    if not suffix:
        return [Message("user", [Text(prompt)])]
    return [Message("system", [Text(_FILL_IN)]), Message("user", [Text(f"{prompt}<gap/>{suffix}")])]
