"""Which media a model can read, and which of it the gateway must fetch."""

import re
from collections import Counter
from urllib.parse import urlsplit

from adapters.catalog import Model
from adapters.core import Conversation, invalid, unsupported
from adapters.core.conversation import Media
from adapters.core.media_types import type_of_name

_GEMINI_LINKS = {"image": 10, "video": 1, "audio": 1}
_YOUTUBE = re.compile(r"https://((www|m)\.)?(youtube\.com|youtu\.be)/", re.IGNORECASE)
_KINDS = {"image": "image/", "audio": "audio/", "video": "video/", "document": "application/pdf"}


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
    """Gemini reads an https URL by itself, if it is told the type. Raises if the model cannot read this at all."""
    if media.url is None:
        return False
    only_google = _is_googles(media.url)
    if model.profile.family == "gemini":
        # A URL with a query may be signed, and must stand on its signature, not on the gateway's identity.
        readable = media.url.startswith("https://") and "?" not in media.url and type_of(media) and not vertex_failed
        return not only_google and not readable
    if only_google:
        raise unsupported(f"{model.id} cannot read gs:// or YouTube URLs. Send the data itself.", media.param)
    if not any(accepted.startswith(_KINDS[media.kind]) for accepted in model.profile.media):
        raise unsupported(f"{model.id} does not read {media.kind} input.", media.param)
    return True


def check(media: Media, model: Model) -> None:
    mime_type = type_of(media)
    if mime_type is None:
        message = "The type of this media is unknown. Give its URL a file extension, or add `mime_type`."
        raise invalid(message, media.param, "unknown_media_type")
    accepted = model.profile.media
    if mime_type not in accepted and mime_type.partition("/")[0] + "/*" not in accepted:
        reads = f"It reads {', '.join(accepted)}." if accepted else "It reads only text."
        raise unsupported(f"{model.id} does not read {mime_type[:100]}. {reads}", media.param)
