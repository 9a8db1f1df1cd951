"""A Messages request's messages, as neutral ones."""

from collections.abc import Sequence

from adapters.core import Conversation, SignedTurn, invalid, media
from adapters.core.conversation import Media, MediaKind, Message, Text, ToolCall, ToolResult
from adapters.core.parsing import Embedded
from adapters.fronts.messages.shapes import (
    AnthropicPart,
    DataSource,
    DocumentBlock,
    FileSource,
    InputMessage,
    Shown,
    ThinkingBlock,
    UrlSource,
)
from adapters.fronts.shared.content import cache_mark

_OWNERS = {"tool_use": "assistant", "tool_result": "user"}


def read_message(message: InputMessage, index: int, conversation: Conversation) -> Message:
    role, content = message["role"], message["content"]
    if isinstance(content, str):
        return Message(role, [Text(content)])
    read = Message(role, [])
    for number, block in enumerate(content):
        if block["type"] == "text":
            read.parts.append(Text(block["text"], block.get("cache_control")))
        else:
            add_block(block, read, f"messages[{index}].content[{number}]", conversation)
    return read


def add_block(block: AnthropicPart, message: Message, param: str, conversation: Conversation) -> None:
    role = message.role
    if role == "system" or _OWNERS.get(block["type"], role) != role:
        raise invalid(f"'{param}' is a {block['type']} block, which the role '{role}' cannot send.", param)
    match block["type"]:
        case "tool_use":
            message.parts.append(ToolCall(block["id"], block["name"], block["input"]))
        case "tool_result":
            parts = _all_shown(block.get("content") or [], f"{param}.content", conversation)
            message.parts.append(ToolResult(block["tool_use_id"], parts, bool(block.get("is_error"))))
        case "thinking" | "redacted_thinking":
            if thought := _read_thought(block, message, conversation.embedded):
                message.add_thought(thought)
        case "server_tool_use" | "web_search_tool_result" | "tool_search_tool_result" | "advisor_tool_result":
            conversation.adjustments[block["type"]] = "only Anthropic's own tools can read it"
        case _:
            message.parts += _shown(block, param, conversation)
    if message.parts and (mark := cache_mark(block)):
        message.parts[-1].cache = mark


def _read_thought(block: ThinkingBlock, message: Message, embedded: Embedded) -> str:
    """Gives what an open model may read. Any signature but the gateway's token is Claude's, and goes no further."""
    signature = block.get("signature") or ""
    turn = SignedTurn.from_token(signature, embedded)
    if turn and turn.slots:
        message.signed = turn
    is_unsigned = not signature or (turn and turn.family == "open")
    return (block.get("thinking") or "") if is_unsigned else ""


def _all_shown(content: str | Sequence[Shown], param: str, conversation: Conversation) -> list[Text | Media]:
    if isinstance(content, str):
        return [Text(content)]
    return [part for number, block in enumerate(content) for part in _shown(block, f"{param}[{number}]", conversation)]


def _shown(block: Shown, param: str, conversation: Conversation) -> list[Text | Media]:
    if block["type"] == "text":
        return [Text(block["text"])]
    if block["type"] == "image":
        return [_media("image", block["source"], param, conversation.embedded)]
    if block["type"] == "document":
        return _document(block, param, conversation)
    if block["type"] == "tool_reference":
        return [Text(f"The tool {block['tool_name']} is now available.")]
    return [Text("\n".join([block["title"], block["source"], *(inner["text"] for inner in block["content"])]))]


def _document(block: DocumentBlock, param: str, conversation: Conversation) -> list[Text | Media]:
    if (block.get("citations") or {}).get("enabled"):
        conversation.adjustments["citations"] = "only Claude cites documents"
    source = block["source"]
    about: list[Text | Media] = [Text(words) for words in (block.get("title"), block.get("context")) if words]
    if source["type"] == "content":
        return about + _all_shown(source["content"], f"{param}.source.content", conversation)
    if source["type"] == "text":
        return [*about, Text(source["data"])]
    return [*about, _media("document", source, param, conversation.embedded)]


def _media(kind: MediaKind, source: DataSource | UrlSource | FileSource, param: str, embedded: Embedded) -> Media:
    if source["type"] == "url":
        return media.from_url(kind, source["url"], param, embedded)
    if source["type"] == "file":
        return media.from_file_id(kind, source["file_id"], param, embedded)
    return media.from_data(kind, source["data"], param, embedded, source["media_type"])
