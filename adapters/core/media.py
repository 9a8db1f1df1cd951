"""Media, as clients give it: by URL, data URL or bare base64."""

import base64
import string
from collections.abc import Iterable
from urllib.parse import unquote_to_bytes, urlsplit

from adapters.core.conversation import Media, MediaKind, Part
from adapters.core.errors import invalid, unsupported
from adapters.core.media_types import stated_type, type_of_bytes
from adapters.core.parsing import Embedded

_MAX_DATA_URL_HEADER = 256
_NO_WHITESPACE = dict.fromkeys(map(ord, string.whitespace))


def from_url(kind: MediaKind, url: str, param: str, embedded: Embedded, mime_type: str | None = None) -> Media:
    url = url.strip()
    scheme = url[:8].partition(":")[0].lower()
    if scheme == "data":
        comma = url.find(",", 0, _MAX_DATA_URL_HEADER)
        if comma < 0:
            raise invalid("A data URL has the form data:TYPE;base64,DATA.", param, "invalid_media")
        stated, *options = url[5:comma].lower().split(";")
        data = url[comma + 1 :]
        if "base64" not in map(str.strip, options):
            embedded.count(len(data), data.count("%"))
            data = base64.b64encode(unquote_to_bytes(data)).decode()
        return from_data(kind, data, param, embedded, mime_type or stated)
    embedded.urls.add(url, param)
    try:
        host = urlsplit(url).hostname
    except ValueError:
        host = None
    if scheme not in ("gs", "https", "http") or not host:
        raise invalid("A media URL must start with data:, gs:// or https://.", param, "invalid_media")
    embedded.media.append(media := Media(kind, param, stated_type(mime_type), url=scheme + url[len(scheme) :]))
    return media


def from_file_id(kind: MediaKind, file_id: str, param: str, embedded: Embedded, mime_type: str | None = None) -> Media:
    """Clients that were written for other gateways put a URL there."""
    if "://" in file_id:
        return from_url(kind, file_id, param, embedded, mime_type)
    if not (file_id := file_id.strip()):
        raise invalid("This media's 'file_id' is empty.", param, "invalid_media")
    embedded.urls.add(file_id, param)
    embedded.media.append(media := Media(kind, param, stated_type(mime_type), file_id=file_id))
    return media


def from_data(kind: MediaKind, data: str, param: str, embedded: Embedded, mime_type: str | None) -> Media:
    if not data.isascii():
        raise invalid("This media is not base64.", param, "invalid_media")
    if "\n" in data:  # The `base64` command wraps its lines.
        data = data.translate(_NO_WHITESPACE)
    if not data:
        raise invalid("This media is empty.", param, "invalid_media")
    try:
        start = base64.b64decode(data[:24], "-_")
    except ValueError:
        raise invalid("This media is not base64.", param, "invalid_media") from None
    embedded.media.append(media := Media(kind, param, type_of_bytes(mime_type, start), data))
    return media


def refuse_in_system(parts: Iterable[Part]) -> None:
    for part in parts:
        if type(part) is Media:
            raise unsupported("A system message can hold only text.", part.param)
