"""Which media a model can read, and which of it the gateway must fetch."""

import base64
import re
from collections import Counter
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from adapters.catalog import Model
from adapters.core import Adjustments, ApiError, Conversation, invalid, unsupported, write_text
from adapters.core.conversation import Media, Message, Text, ToolResult
from adapters.core.limits import MAX_NAME_LENGTH
from adapters.core.media_types import type_of_name

_GEMINI_LINKS = {"image": 10, "video": 1, "audio": 1}
_YOUTUBE = re.compile(r"https://((www|m)\.)?(youtube\.com|youtu\.be)/", re.IGNORECASE)
_PLAIN, _SVG = "text/plain", "image/svg+xml"
_TEXTUAL = re.compile(r"^text/|[/+](x-)?((nd)?json|jsonl|xml|yaml|toml|javascript|sql|sh)$")
_BINARY = re.compile(r"image/|audio/|video/(?!mp2t)|application/pdf")
"""A file of any other type is text if it reads as such. Browsers take TypeScript for `video/mp2t`."""


def type_of(media: Media) -> str | None:
    if media.mime_type or not media.url:
        return media.mime_type
    return "video/mp4" if _YOUTUBE.match(media.url) else type_of_name(urlsplit(media.url).path)


def exceeds_gemini_links(conversation: Conversation) -> bool:
    """Whether there are more web URLs of one kind than Gemini will fetch by itself."""
    linked = [media for media in conversation.embedded.media if media.url and not _is_googles(media.url)]
    kinds = Counter((type_of(media) or "").partition("/")[0] for media in linked)
    return any(kinds[kind] > most for kind, most in _GEMINI_LINKS.items())


def _is_googles(url: str) -> bool:
    return url.startswith("gs://") or bool(_YOUTUBE.match(url))


def must_fetch(media: Media, model: Model, *, vertex_failed: bool) -> bool:
    """Gemini reads an https URL by itself, if it is told a type that it takes."""
    if media.url is None or _is_googles(media.url):
        return bool(media.file_id)
    if model.profile.family == "gemini":
        # A URL with a query may be signed, and must stand on its signature, not on the gateway's identity.
        is_plain = media.url.startswith("https://") and "?" not in media.url
        return vertex_failed or not (is_plain and _reads(model, type_of(media) or ""))
    return media.kind == "document" or any(each.startswith(f"{media.kind}/") for each in model.profile.media)


def check(media: Media, model: Model) -> None:
    if obstacle := _obstacle(media, model):
        raise obstacle


def fit(conversation: Conversation, model: Model, adjustments: Adjustments, *, may_omit: bool) -> list[Message]:
    """The messages, with a textual file as text and the assistant's media where the model can read it.

    Media that it cannot read is refused if the user has just sent it. Earlier, or from a tool, it would end the
    conversation for good, so there it gives way to a note if `may_omit`.
    """
    messages = conversation.messages
    roles = [message.role for message in messages]
    while roles and roles[-1] != "user":  # A prefill is not a past turn.
        roles.pop()
    newest = next((place for place in range(len(roles), 0, -1) if roles[place - 1] == "assistant"), 0)

    def fitted(part: Any, *, is_spare: bool) -> Any:
        if type(part) is ToolResult:
            return replace(part, parts=[fitted(each, is_spare=may_omit) for each in part.parts])
        if type(part) is not Media or not (obstacle := _obstacle(part := as_text(part, model), model)):
            return part
        if not is_spare:
            raise obstacle
        adjustments["media"] = f"{obstacle.message} A note was sent in its place"
        return Text(f"[A file was left out here. {obstacle.message}]", part.cache)

    fit_messages = []
    for place, message in enumerate(messages):
        parts = [fitted(part, is_spare=may_omit and place < newest) for part in message.parts]
        made = [part for part in parts if type(part) is Media] if message.role == "assistant" else []
        if made and model.upstream != "gemini":
            fit_messages.append(replace(message, parts=[part for part in parts if type(part) is not Media]))
            fit_messages.append(Message("user", [Text("Your last reply included:"), *made]))
        else:
            fit_messages.append(replace(message, parts=parts))
    return fit_messages


def as_text(media: Media, model: Model) -> Any:
    """Models take only plain text, and few of them as a file."""
    mime_type = type_of(media) or ""
    if mime_type == _PLAIN and _reads(model, _PLAIN):
        return media
    if not _TEXTUAL.search(mime_type) and (media.kind != "document" or _BINARY.match(mime_type)):
        return media
    if media.data is None:
        return replace(media, mime_type=_PLAIN) if _TEXTUAL.search(mime_type) else media
    try:
        text = base64.b64decode(media.data).decode("utf-8-sig")
    except ValueError:
        return media
    if "\0" in text:
        return media
    if _reads(model, _PLAIN):
        return replace(media, mime_type=_PLAIN)
    named = f" name={write_text(media.name[:MAX_NAME_LENGTH])}" if media.name else ""
    return Text(f"<file{named}>\n{text}\n</file>", media.cache)


def _obstacle(media: Media | Text, model: Model) -> ApiError | None:
    if isinstance(media, Text):
        return None
    mime_type, profile = type_of(media), model.profile
    if media.url and profile.family != "gemini":
        if _is_googles(media.url):
            return unsupported(f"{model.id} cannot read gs:// or YouTube URLs. Send the data itself.", media.param)
        return unsupported(f"{model.id} does not read {media.kind} input.", media.param)
    if mime_type is None:
        message = "The type of this media is unknown. Give its URL a file extension, or add `mime_type`."
        return invalid(message, media.param, "unknown_media_type")
    if not _reads(model, mime_type):
        reads = f"It reads {', '.join(profile.media)}." if profile.media else "It reads only text."
        flaw = " as this is not UTF-8" if _TEXTUAL.search(mime_type) else ""
        return unsupported(f"{model.id} does not read {mime_type[:100]}{flaw}. {reads}", media.param)
    if (most := profile.max_image_bytes) and mime_type.startswith("image/") and len(media.data or "") > most:
        return unsupported(f"{model.id} reads images of up to {most / 2**20:g} MB as base64.", media.param)
    return None


def _reads(model: Model, mime_type: str) -> bool:
    accepted = model.profile.media
    return mime_type in accepted or (mime_type != _SVG and mime_type.partition("/")[0] + "/*" in accepted)
