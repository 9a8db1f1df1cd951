"""The input of a request that its length does not show, in any of Vertex's schemas."""

from typing import Any

from adapters.core import Json, objects, text_of

_INPUTS = ("contents", "messages", "input", "content", "instances", "system", "systemInstruction", "system_instruction")
_NOT_MEDIA = frozenset({"args", "input", "response", "arguments", "tool_calls", "citations", "cache_control"})
_INLINE = frozenset({"data", "bytesBase64Encoded"})
_SOURCES = _INLINE | {"url", "uri", "fileUri", "file_uri", "gcsUri", "file_data", "file_id", "image_url"}
_TYPE_FIELDS = ("mimeType", "mime_type", "media_type")
_KINDS = {"image": "image", "input_audio": "audio", "audio": "audio", "video": "video"}
_RECORDS = ("redacted_thinking", "web_search_result", "function_result", "text")
"""Blocks whose `data` or `url` is not media."""
_KEPT_BY_VERTEX = ("cachedContent", "cached_content", "previous_interaction_id")
_CLIENT_TOOLS = ("function", "custom", "bash_", "text_editor_", "computer_", "memory_")


class Inputs:
    images = 0
    media_size = 0
    """The characters of all inline media."""
    has_links = False
    """To anything but what is said to be an image."""
    is_stored = False
    """Whether some of it is a cache or an interaction that Vertex has."""
    has_server_tools = False
    """Whether Vertex may search, fetch or run something, and read the result."""

    def __init__(self, body: Json) -> None:
        self.other_media: list[tuple[str, int]] = []
        """The type and the characters of each inline piece that is no image."""
        self._read_options(body)
        if "extra_body" in body:  # The openapi endpoint has Gemini's own options apart.
            for google in [google for extra in objects(body["extra_body"]) for google in objects(extra.get("google"))]:
                self._read_options(google)
        pending: list[tuple[Any, Any]] = [(value, None) for value in map(body.get, _INPUTS) if value]
        for node, block_type in pending:
            if type(node) is list:
                pending += [(each, None) for each in node]
            elif type(node) is dict:
                own_type = node.get("type")
                if not _SOURCES.isdisjoint(node) and (own_type or block_type) not in _RECORDS:
                    self._read_media(node, text_of(block_type or own_type))
                for name, value in node.items():
                    if type(value) is not str and name not in _NOT_MEDIA:
                        pending.append((value, own_type))

    def _read_options(self, holder: Json) -> None:
        self.is_stored |= any(map(holder.get, _KEPT_BY_VERTEX))
        self.has_server_tools |= "web_search_options" in holder or "agent" in holder
        if "tools" in holder:
            self.has_server_tools |= not all(map(_is_clients, objects(holder["tools"])))

    def _read_media(self, node: Json, block_type: str) -> None:
        stated = text_of(next(filter(None, map(node.get, _TYPE_FIELDS)), None))
        for name in _SOURCES.intersection(node):
            if not (source := text_of(node[name])):
                continue
            # Gemini takes any media as an `image_url`, so that block says nothing.
            mime_type, is_inline = stated or _KINDS.get(block_type, ""), name in _INLINE
            if source.startswith("data:"):
                mime_type, is_inline = source[5:100].partition(";")[0], True
            self.media_size += len(source) if is_inline else 0
            if mime_type[:5].lower() == "image":
                self.images += 1
            elif is_inline:
                self.other_media.append((mime_type[:100].lower(), len(source)))
            else:
                self.has_links = True


def _is_clients(tool: Json) -> bool:
    if kind := tool.get("type"):
        return text_of(kind).startswith(_CLIENT_TOOLS)
    return "name" in tool or tool.keys() <= {"functionDeclarations", "function_declarations"}
