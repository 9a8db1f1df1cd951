"""The input of a request that its length does not show, in any of Vertex's schemas."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from adapters.core import Json, objects, text_of

_INPUTS = ("contents", "messages", "input", "content", "instances", "system", "systemInstruction", "system_instruction")
_NOT_MEDIA = frozenset({"args", "input", "response", "arguments", "tool_calls", "citations", "cache_control"})
_INLINE = frozenset({"data", "bytesBase64Encoded"})
_SOURCES = _INLINE | {"url", "uri", "fileUri", "file_uri", "gcsUri", "file_data", "file_id", "image_url"}
_TYPE_FIELDS = ("mimeType", "mime_type", "media_type")
_RECORDS = ("redacted_thinking", "web_search_result", "text")
"""Blocks whose `data` or `url` is not media."""
_KEPT_BY_VERTEX = ("cachedContent", "cached_content", "previous_interaction_id")
_CLIENT_TOOLS = ("function", "custom", "bash_", "text_editor_", "computer_", "memory_")


@dataclass(slots=True)
class Attachment:
    mime_type: str
    """It may be only the kind, such as `image`, or empty."""
    characters: int | None
    """Of base64. None for a link."""


def attachments_in(body: Json) -> Iterator[Attachment]:
    pending: list[tuple[Any, str]] = [(body[name], "") for name in _INPUTS if name in body]
    for node, kind in pending:
        if type(node) is list:
            pending += [(each, "") for each in node]
        elif type(node) is dict:
            if not _SOURCES.isdisjoint(node) and node.get("type") not in _RECORDS:
                yield from _attachments(node, kind or text_of(node.get("type")))
            for name, value in node.items():
                if type(value) is not str and name not in _NOT_MEDIA:
                    pending.append((value, text_of(node.get("type"))))


def _attachments(node: Json, block_type: str) -> Iterator[Attachment]:
    stated = next(filter(None, map(node.get, _TYPE_FIELDS)), None)
    # Gemini takes any media as an `image_url`, so that block says nothing.
    kind = text_of(stated) or {"image": "image", "input_audio": "audio"}.get(block_type, "")
    for name in _SOURCES.intersection(node):
        if source := text_of(node[name]):
            if source.startswith("data:"):
                yield Attachment(source[5:100].partition(";")[0].lower(), len(source))
            else:
                yield Attachment(kind.lower(), len(source) if name in _INLINE else None)


def refers_to_stored_input(body: Json) -> bool:
    return any(holder.get(name) for holder in _holders(body) for name in _KEPT_BY_VERTEX)


def has_server_tools(body: Json) -> bool:
    """Whether Vertex may search, fetch or run something, and read the result."""
    if "web_search_options" in body or "agent" in body:
        return True
    return not all(_is_clients(tool) for holder in _holders(body) for tool in objects(holder.get("tools")))


def _is_clients(tool: Json) -> bool:
    if kind := tool.get("type"):
        return text_of(kind).startswith(_CLIENT_TOOLS)
    return "name" in tool or tool.keys() <= {"functionDeclarations", "function_declarations"}


def _holders(body: Json) -> list[Json]:
    """The openapi endpoint has Gemini's own options apart."""
    if "extra_body" not in body:
        return [body]
    return [body, *(google for extra in objects(body["extra_body"]) for google in objects(extra.get("google")))]
