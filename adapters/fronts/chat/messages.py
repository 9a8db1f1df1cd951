"""A chat request's messages, as neutral ones."""

from collections.abc import Sequence
from typing import Any

from adapters.core import Conversation, Json, SignedTurn, invalid, media, unsupported
from adapters.core.conversation import Media, MediaKind, Message, Part, Text, ToolCall, ToolResult
from adapters.core.media_types import type_of_name
from adapters.core.parsing import Embedded
from adapters.fronts.chat.shapes import ChatMessage, ChatToolCall, ContentPart, File, InputAudio, Signatures

_LINKS: dict[str, MediaKind] = {"image_url": "image", "video_url": "video", "audio_url": "audio"}


def read_messages(messages: list[ChatMessage], conversation: Conversation) -> list[Message]:
    return [_message(message, index, conversation) for index, message in enumerate(messages)]


def read_arguments(arguments: str | Json | None, conversation: Conversation) -> Json:
    """A model may have written broken arguments. Refusing them now would end the conversation for good."""
    if not (arguments and isinstance(arguments, str)):
        return arguments or {}
    try:
        if type(parsed := conversation.embedded.loads(arguments.encode())) is dict:
            return parsed
    except ValueError:
        pass
    if arguments.strip() in ("", "null"):
        return {}
    conversation.adjustments["arguments"] = "a call's arguments are not a JSON object, so they were sent as text"
    return {"unparsed_arguments": arguments}


def _message(message: ChatMessage, index: int, conversation: Conversation) -> Message:
    role, content = message["role"], message.get("content")
    said: list[Text | Media]
    if not content:
        said = []
    elif isinstance(content, str):
        said = [Text(content)]
    else:
        said = _parts(content, f"messages[{index}].content", conversation.embedded)
    mark = message.get("cache_control")
    if role == "tool":
        if (call_id := message.get("tool_call_id")) is None:
            raise invalid("A tool message needs a 'tool_call_id'.", f"messages[{index}].tool_call_id")
        return Message("user", [ToolResult(call_id, said, False, mark)])
    if message.get("name"):
        conversation.adjustments["messages.name"] = "Vertex AI's models have no field for a speaker's name"
    read = _assistant(message, index, [*said], conversation) if role == "assistant" else Message("user", [*said])
    if role in ("system", "developer"):
        media.refuse_in_system(said)
        read.role = "system"
    if mark and read.parts:
        read.parts[-1].cache = mark
    return read


def _assistant(message: ChatMessage, index: int, parts: list[Part], conversation: Conversation) -> Message:
    if message.get("function_call"):
        raise unsupported("'function_call' is retired. Use 'tool_calls'.", f"messages[{index}].function_call")
    if refusal := message.get("refusal"):
        parts.append(Text(refusal))
    read = Message("assistant", parts, None, message.get("reasoning_content"))
    if extra := message.get("extra_content"):
        token = (extra.get("anthropic") or {}).get("signed_turn") or ""
        read.signed = SignedTurn.from_token(token, conversation.embedded)
        if parts and type(last := parts[-1]) is Text:
            last.signature = _thought_signature(extra)
    if images := message.get("images"):
        for image, made in zip(images, _parts(images, f"messages[{index}].images", conversation.embedded), strict=True):
            made.signature = _thought_signature(image.get("extra_content") or {})
            parts.append(made)
    for call in message.get("tool_calls") or ():
        parts.append(_call(call, conversation))
    return read


def _call(call: ChatToolCall, conversation: Conversation) -> ToolCall:
    function, extra = call["function"], call.get("extra_content")
    arguments = read_arguments(function.get("arguments"), conversation)
    signature = _thought_signature(extra) if extra else None
    return ToolCall(call.get("id") or "", function["name"], arguments, call.get("cache_control"), signature)


def _thought_signature(extra: Signatures) -> str | None:
    return (extra.get("google") or {}).get("thought_signature")


def _parts(parts: Sequence[ContentPart], param: str, embedded: Embedded) -> list[Text | Media]:
    return [_part(part, f"{param}[{number}]", embedded) for number, part in enumerate(parts)]


def _part(part: ContentPart, param: str, embedded: Embedded) -> Text | Media:
    kind = part["type"]
    value: Any = part.get(kind)
    read: Text | Media
    if kind in _LINKS:
        link = {"url": value} if isinstance(value, str) else value
        read = media.from_url(_LINKS[kind], link["url"], param, embedded, link.get("mime_type"))
        read.detail = link.get("detail") if link.get("detail") != "auto" else None
    elif kind == "input_audio":
        read = read_audio(value, param, embedded)
    elif kind == "file":
        read = read_file(value, param, embedded)
    else:
        read = Text(value)
    read.cache = part.get("cache_control") or ({"type": "ephemeral"} if part.get("prompt_cache_breakpoint") else None)
    return read


def read_audio(audio: InputAudio, param: str, embedded: Embedded) -> Media:
    return _data_or_url("audio", audio["data"], param, embedded, "audio/" + audio["format"].removeprefix("audio/"))


def read_file(file: File, param: str, embedded: Embedded) -> Media:
    source, stated = file.get("file_data"), file.get("mime_type") or file.get("format")
    if not source and "://" not in (source := file.get("file_id") or ""):
        raise unsupported("Vertex AI has no uploaded files. Send 'file_data', or a URL as the 'file_id'.", param)
    read = _data_or_url("document", source, param, embedded, stated)
    read.mime_type = read.mime_type or type_of_name(file.get("filename") or "")
    return read


def _data_or_url(kind: MediaKind, source: str, param: str, embedded: Embedded, mime_type: str | None) -> Media:
    if ":" in source[:16]:
        return media.from_url(kind, source, param, embedded, mime_type)
    return media.from_data(kind, source, param, embedded, mime_type)
