"""The parts of a message, and a call's arguments, as chat and Responses spell them."""

from collections.abc import Sequence
from typing import Any

from adapters.core import Conversation, Json, invalid, media
from adapters.core.conversation import Media, MediaKind, Text
from adapters.core.media_types import type_of_name
from adapters.core.parsing import Embedded
from adapters.fronts.shared.shapes import File
from adapters.fronts.shared.tools import CUSTOM_INPUT, ClientTool

_LINKS: dict[str, MediaKind] = {"image_url": "image", "video_url": "video", "audio_url": "audio"}
_DETAILS = {"auto": None, "original": "high"}


def read_content(content: str | Sequence[Any], param: str, embedded: Embedded) -> list[Text | Media]:
    if isinstance(content, str):
        return [Text(content)] if content else []
    return [read_part(part, f"{param}[{number}]", embedded) for number, part in enumerate(content)]


def read_part(part: Any, param: str, embedded: Embedded) -> Text | Media:
    """For one that has been checked as `AnyPart`."""
    kind = part["type"]
    read: Text | Media
    if kind.endswith("text") or kind == "refusal":
        read = Text(part["refusal" if kind == "refusal" else "text"])
    elif kind in _LINKS:
        read = _link(_LINKS[kind], part[kind], param, embedded)
    elif kind == "input_image":
        read = _input_image(part, param, embedded)
    elif kind == "input_audio":
        mime_type = "audio/" + part[kind]["format"].removeprefix("audio/")
        read = _data_or_url("audio", part[kind]["data"], param, embedded, mime_type)
    elif kind == "input_file" and part.get("file_url"):
        read = media.from_url("document", part["file_url"], param, embedded, part.get("mime_type"))
    else:
        read = _file(part[kind] if kind == "file" else part, param, embedded)
    read.cache = cache_mark(part)
    return read


def cache_mark(part: Any) -> Json | None:
    return part.get("cache_control") or ({"type": "ephemeral"} if part.get("prompt_cache_breakpoint") else None)


def read_arguments(arguments: str | Json | None, tool: ClientTool | None, conversation: Conversation) -> Json:
    """A model may have written broken arguments. Refusing them now would end the conversation for good."""
    if not (arguments and isinstance(arguments, str)):
        return arguments or {}
    if tool and tool.kind == "custom":  # Cursor returns its input in a function's call.
        return {CUSTOM_INPUT: arguments}
    try:
        if type(parsed := conversation.embedded.loads(arguments.encode())) is dict:
            return parsed
    except ValueError:
        pass
    if arguments.strip() in ("", "null"):
        return {}
    conversation.adjustments["arguments"] = "a call's arguments are not a JSON object, so they were sent as text"
    return {"unparsed_arguments": arguments}


def _link(kind: MediaKind, link: Any, param: str, embedded: Embedded) -> Media:
    link = {"url": link} if isinstance(link, str) else link
    read = media.from_url(kind, link["url"], param, embedded, link.get("mime_type"))
    read.detail = _DETAILS.get(link.get("detail"), link.get("detail"))
    return read


def _input_image(part: Any, param: str, embedded: Embedded) -> Media:
    if url := part.get("image_url"):
        read = media.from_url("image", url, param, embedded)
    elif file_id := part.get("file_id"):
        read = media.from_file_id("image", file_id, param, embedded)
    else:
        raise invalid("An image needs an 'image_url' or a 'file_id'.", param)
    read.detail = _DETAILS.get(part.get("detail"), part.get("detail"))
    return read


def _file(file: File, param: str, embedded: Embedded) -> Media:
    source, stated = file.get("file_data"), file.get("mime_type") or file.get("format")
    if source:
        read = _data_or_url("document", source, param, embedded, stated)
    elif file_id := file.get("file_id"):
        read = media.from_file_id("document", file_id, param, embedded, stated)
    else:
        raise invalid("A file needs 'file_data', a 'file_id' or a URL.", param)
    read.name = file.get("filename")
    read.mime_type = read.mime_type or type_of_name(read.name or "")
    return read


def _data_or_url(kind: MediaKind, source: str, param: str, embedded: Embedded, mime_type: str | None) -> Media:
    if ":" in source[:16]:
        return media.from_url(kind, source, param, embedded, mime_type)
    return media.from_data(kind, source, param, embedded, mime_type)
