"""A chat request's messages, as neutral ones."""

from typing import Any, Literal

from adapters.core import Conversation, SignedTurn, invalid, media, text_of
from adapters.core.conversation import Message, Text, ToolCall, ToolResult
from adapters.core.validation import tags_of
from adapters.fronts.chat.shapes import CalledFunction, ChatMessage, ChatToolCall, Signatures
from adapters.fronts.messages.blocks import add_block
from adapters.fronts.messages.shapes import AnthropicPart
from adapters.fronts.shared.content import read_arguments, read_content, read_part
from adapters.fronts.shared.tools import CUSTOM_INPUT, Toolbox

_ANTHROPICS = frozenset(tags_of(AnthropicPart))
_ROLES: dict[str, Literal["system", "user", "assistant"]] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "tool": "user",
    "function": "user",
    "assistant": "assistant",
}


def read_messages(messages: list[ChatMessage], toolbox: Toolbox, conversation: Conversation) -> list[Message]:
    last = messages[-1]
    if last["role"] == "tool" and last.get("tool_call_id") is None and type(last.get("content")) is not list:
        raise invalid("A tool message needs a 'tool_call_id'.", f"messages[{len(messages) - 1}].tool_call_id")
    return [_message(message, index, toolbox, conversation) for index, message in enumerate(messages)]


def _message(message: ChatMessage, index: int, toolbox: Toolbox, conversation: Conversation) -> Message:
    role, content = message["role"], message.get("content")
    if role == "tool" and content and type(content) is str and "cache_control" not in message:  # Half of a tool loop.
        return Message("user", [ToolResult(message.get("tool_call_id") or "", [Text(content)])])
    read = Message(_ROLES[role], [Text(content)] if content and type(content) is str else [])
    if type(content) is list:
        _add_parts(content, read, f"messages[{index}].content", conversation)
    if role in ("tool", "function"):
        read.parts = [_result(message, index, read.parts)]
    elif "name" in message and (name := message["name"]):
        read.speaker, conversation.has_speakers = name, True
    if role == "assistant":
        _add_assistants(message, index, read, toolbox, conversation)
    elif read.role == "system":
        media.refuse_in_system(read.parts)
    if "cache_control" in message and read.parts:
        read.parts[-1].cache = message["cache_control"] or read.parts[-1].cache
    return read


def _add_parts(parts: list[Any], read: Message, param: str, conversation: Conversation) -> None:
    for number, part in enumerate(parts):
        if part["type"] in _ANTHROPICS:
            add_block(part, read, f"{param}[{number}]", conversation)
        else:
            read.parts.append(read_part(part, f"{param}[{number}]", conversation.embedded))


def _result(message: ChatMessage, index: int, parts: list[Any]) -> ToolResult:
    for part in parts:
        if type(part) is ToolResult:  # In Anthropic's form.
            if len(parts) > 1:
                raise invalid("A tool message holds one result.", f"messages[{index}].content")
            return part
    call_id = message.get("name") if message["role"] == "function" else message.get("tool_call_id")
    return ToolResult(call_id or "", parts)


def _add_assistants(
    message: ChatMessage, index: int, read: Message, toolbox: Toolbox, conversation: Conversation
) -> None:
    parts = read.parts
    if refusal := message.get("refusal"):
        parts.append(Text(refusal))
    if thoughts := message.get("reasoning_content") or message.get("reasoning"):
        read.add_thought(text_of(thoughts))
    if extra := message.get("extra_content"):
        token = (extra.get("anthropic") or {}).get("signed_turn") or ""
        read.signed = SignedTurn.from_token(token, conversation.embedded) or read.signed
        if parts and type(last := parts[-1]) is Text:
            last.signature = _thought_signature(extra)
    if images := message.get("images"):
        made = read_content(images, f"messages[{index}].images", conversation.embedded)
        for image, part in zip(images, made, strict=True):
            part.signature = _thought_signature(image.get("extra_content"))
            parts.append(part)
    for call in message.get("tool_calls") or ():
        if function := call.get("function"):
            parts.append(_function_call(call.get("id") or "", function, call, toolbox, conversation))
        else:
            parts.append(_custom_call(call, index))
    if (function := message.get("function_call")) and not message.get("tool_calls"):
        # It has no id, and its result names the function.
        parts.append(_function_call(function["name"], function, function, toolbox, conversation))


def _custom_call(call: ChatToolCall, index: int) -> ToolCall:
    if not (custom := call.get("custom")):
        raise invalid("A tool call needs a 'function'.", f"messages[{index}].tool_calls", "missing_required_parameter")
    arguments, signature = {CUSTOM_INPUT: custom.get("input") or ""}, _thought_signature(call.get("extra_content"))
    return ToolCall(call.get("id") or "", custom["name"], arguments, call.get("cache_control"), signature)


def _function_call(
    call_id: str, function: CalledFunction, holder: Any, toolbox: Toolbox, conversation: Conversation
) -> ToolCall:
    name, extra = function["name"], holder.get("extra_content")
    arguments = read_arguments(function.get("arguments"), toolbox.get(name), conversation)
    return ToolCall(call_id, name, arguments, holder.get("cache_control"), _thought_signature(extra) if extra else None)


def _thought_signature(extra: Signatures | None) -> str | None:
    return ((extra or {}).get("google") or {}).get("thought_signature")
