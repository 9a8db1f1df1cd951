"""What a URL would use the Google identity for."""

import re
import unicodedata
from typing import NamedTuple
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

_STORAGE_HOST = re.compile(
    r"(?:(?P<bucket>.+)\.)?(?:content-|commondata|firebase)?storage(?:-[a-z0-9]+)?"
    r"(?:\.mtls|\.p|\.[a-z0-9-]+\.rep)?\.(?:googleapis|cloud\.google)\.com"
)
_STORAGE_API_PATH = re.compile(r"(?:(?:/download|/upload)?/storage/v\w+|/v0)/b/([^/]+)(?:/o)?(.*)", re.DOTALL)
_SIGNATURES = (
    {"x-goog-signature", "x-goog-credential", "x-goog-expires"},
    {"x-amz-signature", "x-amz-credential", "x-amz-expires"},
    {"signature", "googleaccessid", "expires"},
)


class Use(NamedTuple):
    setting: str
    """The one that must list it."""
    wanted: str
    claim: str | None = None
    """A URL that seems to bring its own authority, and so to need none of the gateway's."""


def location_use(location: str, access: str) -> Use | None:
    scheme, _, rest = location.partition("://")
    if scheme.lower() == "gs":
        return Use(access, _object_url(*rest.partition("/")[::2]))
    try:
        url = urlsplit(location.replace("\\", "/"))
        host = unicodedata.normalize("NFKC", unquote(url.hostname or "")).lower().replace("。", ".").rstrip(".")
    except ValueError:
        return Use("resources", location)
    if url.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:-]{1,253}", host):
        return Use("resources", location)
    if not host.endswith((".googleapis.com", ".cloud.google.com")):
        return None
    is_read = access == "gcs_read"
    if stored := _stored_object(host, unquote(url.path)):
        return Use(access, stored, location if is_read and _is_signed(host, url) else None)
    # Another Google API, such as an MCP server. With a key of its own, it may be a public file such as a map.
    return Use("resources", location, location if is_read and "key" in parse_qs(url.query) else None)


def _object_url(bucket: str, path: str) -> str:
    return f"gs://{bucket.lower()}/{path}"


def _stored_object(host: str, path: str) -> str | None:
    """The `gs://` form of one of Cloud Storage's web addresses."""
    storage = _STORAGE_HOST.fullmatch(host)
    if storage and storage["bucket"]:
        return _object_url(storage["bucket"], path[1:])
    if api := _STORAGE_API_PATH.fullmatch(path):
        return _object_url(api[1], api[2][1:])
    return _object_url(*path[1:].partition("/")[::2]) if storage else None


def _is_signed(host: str, url: SplitResult) -> bool:
    parameters = {name.lower() for name in parse_qs(url.query)}
    if host == "firebasestorage.googleapis.com":
        return "token" in parameters
    return host.endswith(".googleapis.com") and any(needed <= parameters for needed in _SIGNATURES)
