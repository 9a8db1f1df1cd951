"""Fetches the media that a provider cannot, without opening a way into the operator's network.

Proxy variables are ignored: a proxy resolves names itself, so the address could not be judged here.
"""

import asyncio
import base64
import math
import re
import ssl
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote, urljoin, urlsplit

import aiohttp
from cachetools import TLRUCache, TTLCache
from yarl import URL

from adapters.core import ApiError, invalid
from adapters.core.conversation import Media
from adapters.core.limits import MAX_URL_LENGTH
from adapters.core.media_types import UNKNOWN, type_of_bytes, type_of_name
from gateway.concurrency import parallel
from gateway.context import Hold
from gateway.media.addresses import NOT_PUBLIC, public_socket
from gateway.settings.media import MediaSettings

_PARALLEL_FETCHES = 8
_PROOFS_KEPT, _PROOF_SECONDS = 1024, 60
_READABLE = (200, 206, 416)  # The last is for an empty file.
_REDIRECTS = (301, 302, 303, 307, 308)

Found = TypeVar("Found")


@dataclass(frozen=True, slots=True)
class Fetched:
    mime_type: str
    data: str
    """Base64."""


@dataclass(frozen=True, slots=True)
class _Download:
    fetched: Fetched
    size: int
    fresh_seconds: float


class _Refused(Exception):
    """Why one URL cannot be fetched, in words that hold no part of a URL but its host."""


class _Unavailable(_Refused):
    """The server may yet say otherwise."""


class _Budget:
    """The bytes that one request may still take."""

    def __init__(self, limit: int, hold: Hold, spent: int) -> None:
        self._limit, self._left = limit, limit - spent
        self._hold = hold
        self._held = 0
        self._no_room: ApiError | None = None

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise _Refused(f"the request's media exceed {self._limit} bytes (media.max_total_bytes)")
        if self._no_room:
            raise self._no_room
        try:
            self._hold(as_base64 := size * 4 // 3)
        except ApiError as refusal:
            # At once, or downloads that filled the room together would all be refused together.
            self._hold(-self._held)
            self._no_room = refusal
            raise
        self._held += as_base64


class MediaFetcher:
    def __init__(self, settings: MediaSettings) -> None:
        self.settings = settings
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self._proved: TTLCache[str, bool] = TTLCache(_PROOFS_KEPT, _PROOF_SECONDS)
        self._cache: TLRUCache[str, _Download] = TLRUCache(
            settings.cache_bytes,
            ttu=lambda _url, download, now: now + min(download.fresh_seconds, settings.cache_seconds),
            getsizeof=lambda download: len(download.fetched.data) + MAX_URL_LENGTH,
        )

    async def fetch_all(self, urls: Sequence[str], hold: Hold = lambda size: None, spent: int = 0) -> list[Fetched]:
        """The files, in order. One failure fails them all."""
        if len(urls) > (most := self.settings.max_urls):
            message = f"The request has {len(urls)} media URLs to fetch; the limit is {most} (media.max_urls)."
            raise invalid(message, code="media_fetch_failed")
        budget, uses = _Budget(self.settings.max_total_bytes, hold, spent), Counter(urls)
        return await self._visit_all(urls, lambda url: self._fetch(url, uses[url], budget), self._failure)

    async def verify(self, claims: Mapping[str, ApiError]) -> None:
        """Raise a URL's error unless it can be read with no credentials: anyone can make one look signed."""

        def refusal(url: str, error: Exception) -> ApiError:
            if isinstance(error, _Unavailable | TimeoutError | aiohttp.ServerDisconnectedError):
                return ApiError(503, self._failure(url, error).message, "media_fetch_failed", retry_after=1)
            claims[url].message += f" The URL's own authority was not proved: {self._cause(error)}."
            return claims[url]

        if len(claims) > (most := self.settings.max_urls):
            raise refusal(next(iter(claims)), _Refused(f"at most {most} URLs are tested (media.max_urls)"))
        await self._visit_all([url for url in claims if url not in self._proved], self._touch, refusal)

    async def inline(self, wanted: list[Media], hold: Hold, spent: int = 0) -> None:
        """Replace each one's URL with its data. `spent` is what the request's uploaded files take of its limit."""
        files = await self.fetch_all([media.url or "" for media in wanted], hold, spent)
        for media, file in zip(wanted, files, strict=True):
            media.mime_type = media.mime_type if file.mime_type == UNKNOWN else file.mime_type
            media.data, media.url = file.data, None

    def expire(self) -> None:
        """The cache would otherwise hold what is stale until the next fetch."""
        self._cache.expire()

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    async def _visit_all(
        self, urls: Sequence[str], visit: Callable[[str], Awaitable[Found]], fail: Callable[[str, Exception], ApiError]
    ) -> list[Found]:
        deadline = asyncio.get_running_loop().time() + self.settings.timeout_seconds

        async def within_limits(url: str) -> Found:
            try:
                async with asyncio.timeout_at(deadline):
                    return await visit(url)
            except (_Refused, aiohttp.ClientError, OSError, ValueError) as error:
                raise fail(url, error) from None

        distinct = list(dict.fromkeys(urls))
        found = dict(zip(distinct, await parallel.each(within_limits, distinct, _PARALLEL_FETCHES), strict=True))
        return [found[url] for url in urls]

    async def _touch(self, location: str) -> None:
        """A redirect proves nothing: it may lead to a page for signing in."""
        async with self._get(location, {"Range": "bytes=0-0"}) as reply:
            if reply.status not in _READABLE:
                kind = _Unavailable if reply.status == 429 or reply.status >= 500 else _Refused
                raise kind(f"the server answered HTTP {reply.status}")
        self._proved[location] = True

    def _get(
        self, location: str, headers: dict[str, str] | None = None
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        url = _parsed(location)
        allowed = self._is_allowed(url)
        if url.scheme == "http" and not allowed:
            raise _Refused(f"{url.host} is reached by plain http; use https, or list it in media.allowed_hosts")
        return self._session(allowed).get(url, headers=headers, allow_redirects=False)

    async def _fetch(self, url: str, uses: int, budget: _Budget) -> Fetched:
        if download := self._cache.get(url):
            budget.spend(download.size * uses)
            return download.fetched
        download = await self._follow(url, budget)
        budget.spend(download.size * (uses - 1))
        if download.fresh_seconds and self._cache.getsizeof(download) <= self._cache.maxsize:
            self._cache[url] = download
        return download.fetched

    async def _follow(self, location: str, budget: _Budget) -> _Download:
        for _ in range(self.settings.max_redirects + 1):
            async with self._get(location) as reply:
                if reply.status not in _REDIRECTS or "Location" not in reply.headers:
                    return await self._read(reply, budget)
                location = urljoin(location, reply.headers["Location"])
        raise _Refused(f"it redirects more than {self.settings.max_redirects} times (media.max_redirects)")

    async def _read(self, reply: aiohttp.ClientResponse, budget: _Budget) -> _Download:
        if reply.status != 200:
            raise _Refused(f"the server answered HTTP {reply.status}")
        limit, content = self.settings.max_file_bytes, bytearray()
        too_large = _Refused(f"it is larger than {limit} bytes (media.max_file_bytes)")
        if (reply.content_length or 0) > limit:
            raise too_large
        async for chunk in reply.content.iter_any():
            content += chunk
            if len(content) > limit:
                raise too_large
            budget.spend(len(chunk))
        if not content:
            raise _Refused("the file is empty")
        fetched = Fetched(_mime_type(reply, bytes(content[:16])), base64.b64encode(content).decode())
        return _Download(fetched, len(content), _fresh_seconds(",".join(reply.headers.getall("Cache-Control", ()))))

    def _is_allowed(self, url: URL) -> bool:
        host = url.host_subcomponent or ""
        return any(
            name.endswith(entry[1:]) if entry.startswith("*") else name == entry
            for entry in self.settings.allowed_hosts
            for name in (host, f"{host}:{url.port}")
        )

    def _session(self, allowed: bool) -> aiohttp.ClientSession:
        """Allowed hosts have a pool of their own, so no other URL can reuse an unjudged connection."""
        if allowed not in self._sessions:
            self._sessions[allowed] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    ssl=ssl.create_default_context(),
                    socket_factory=None if allowed else public_socket,
                    limit=0,  # Or one caller's slow server could hold every connection.
                ),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "vertex-gateway", "Accept-Encoding": "identity"},
                timeout=aiohttp.ClientTimeout(),
                trust_env=False,
            )
        return self._sessions[allowed]

    def _failure(self, url: str, error: Exception) -> ApiError:
        shown = re.sub(r"//[^/]*@", "//", re.split(r"[?#]", url[:MAX_URL_LENGTH], maxsplit=1)[0], count=1)
        return invalid(f"Cannot fetch {shown[:200]!r}: {self._cause(error)}.", code="media_fetch_failed")

    def _cause(self, error: Exception) -> str:
        # aiohttp's own messages quote the URL, whose query may be a credential.
        match error:
            case _Refused():
                cause = str(error)
            case TimeoutError():
                cause = f"it took more than {self.settings.timeout_seconds:g} s (media.timeout_seconds)"
            case aiohttp.ClientSSLError():
                cause = f"TLS with {error.host} failed; a private authority belongs in SSL_CERT_FILE"
            case aiohttp.ClientConnectorDNSError():
                cause = f"the name {error.host} does not resolve"
            case aiohttp.ClientConnectorError() if NOT_PUBLIC in str(error.os_error):
                cause = f"{error.host} has no public address; to allow it, list it in media.allowed_hosts"
            case aiohttp.ClientConnectorError():
                cause = f"{error.host} accepts no connection (media is never fetched through a proxy)"
            case ValueError():
                cause = "it is not a valid URL, or redirects to one that is not"
            case _:
                cause = "the reply was cut off or malformed"
        return cause


def _parsed(location: str) -> URL:
    if len(location) > MAX_URL_LENGTH:
        raise _Refused(f"the URL is longer than {MAX_URL_LENGTH} characters")
    url, parts = URL(location.strip()), urlsplit(location.strip())
    if url.scheme not in ("http", "https") or not url.host:
        raise _Refused("only https URLs are fetched")
    if "@" in parts.netloc:
        raise _Refused("a URL may not hold a user name or password")
    # A signature covers the path and query as they are written, so their escapes must stay as they are.
    target = quote(parts.path + (f"?{parts.query}" if parts.query else ""), safe="%/?:@!$&'()*+,;=[]")
    return URL(f"{url.origin()}{target}", encoded=True)


def _mime_type(reply: aiohttp.ClientResponse, start: bytes) -> str:
    return type_of_bytes(reply.headers.get("Content-Type"), start) or type_of_name(reply.url.path) or UNKNOWN


def _fresh_seconds(cache_control: str) -> float:
    """All callers share the cache, so it follows the rules for a shared one."""
    if re.search(r"(?i)no-store|no-cache|private", cache_control):
        return 0
    ages = re.findall(r'(?i)(?:s-maxage|max-age)="?([0-9]+)', cache_control)
    return min(map(float, ages), default=math.inf)
