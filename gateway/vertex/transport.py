"""An httpx transport over aiohttp's pool. httpx's own costs several times the CPU, and collapses under load."""

import asyncio
import urllib.request
from collections.abc import AsyncIterator, Callable
from contextlib import nullcontext
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import aiohttp
import httpx
from yarl import URL

CONNECT_TIMEOUT = 10
IDLE_CONNECTION_SECONDS = 60
UNDRAINED_BODY = 32 * 1024
"""aiohttp may wait for a larger one to be read, and does not time that."""
LARGE_BODY = 1024 * 1024
"""A larger one is given in pieces, which are encrypted while other requests go on."""
PIECE_BYTES = 256 * 1024
_KEPT = ("content-type", "retry-after")
_on_connect: ContextVar[Callable[[], None] | None] = ContextVar("on_connect")


class PoolTransport(httpx.AsyncBaseTransport):
    """Never buffers a reply, follows a redirect or keeps a cookie. It passes on only the headers that we read."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url, proxy = _route(str(request.url))
        session, content = self._session or self._open(), request.read()
        headers = [(name.decode(), value.decode()) for name, value in request.headers.raw]
        if is_large := len(content) > LARGE_BODY:
            headers.append(("content-length", str(len(content))))
        read_timeout = request.extensions["timeout"]["read"]
        told = _on_connect.set(request.extensions.get("on_connect"))
        try:
            async with (
                asyncio.timeout(CONNECT_TIMEOUT + read_timeout) if len(content) > UNDRAINED_BODY else nullcontext()
            ):
                response = await session.request(
                    request.method,
                    url,
                    data=_pieces(content) if is_large else content or None,
                    headers=headers,
                    allow_redirects=False,
                    proxy=proxy,
                    timeout=_timeout(read_timeout),
                )
        except (aiohttp.ClientError, OSError) as error:
            raise _translate(error) from None
        finally:
            _on_connect.reset(told)
        kept = _reply_headers(*map(response.headers.get, _KEPT))
        return httpx.Response(response.status, headers=kept, stream=_Body(response))

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    def _open(self) -> aiohttp.ClientSession:
        # aiohttp read the authorities, and SSL_CERT_FILE, at its import. A context of our own would read them again.
        connector = _Connector(limit=0, keepalive_timeout=IDLE_CONNECTION_SECONDS)
        self._session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        return self._session


class _Connector(aiohttp.TCPConnector):
    """Says when a request has its connection. aiohttp's tracing would too, but slows every step of every request."""

    async def connect(self, *args: Any, **kwargs: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*args, **kwargs)
        if on_connect := _on_connect.get():
            on_connect()
        return connection


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await self._response.content.readany()
        except (aiohttp.ClientError, OSError) as error:
            raise _translate(error) from None
        if not chunk:
            raise StopAsyncIteration
        return chunk

    async def aclose(self) -> None:
        self._response.release()  # An unfinished reply's connection is closed, which cancels the call.


async def _pieces(content: bytes) -> AsyncIterator[bytes]:
    """aiohttp would copy the whole of a file in memory."""
    for start in range(0, len(content), PIECE_BYTES):
        yield content[start : start + PIECE_BYTES]
        await asyncio.sleep(0)


def _translate(error: Exception) -> httpx.TransportError:
    if isinstance(error, aiohttp.ClientHttpProxyError):  # Its text would show the proxy's password.
        return httpx.ConnectError(f"the proxy answered {error.status}")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return httpx.ConnectError(f"no connection in {CONNECT_TIMEOUT} s")
    if isinstance(error, aiohttp.ClientConnectorError):
        return httpx.ConnectError(str(error))
    if isinstance(error, TimeoutError):
        return httpx.ReadTimeout(str(error))
    if isinstance(error, aiohttp.ClientResponseError):
        return httpx.ReadError("its reply was not valid HTTP")
    if isinstance(error, aiohttp.ClientPayloadError):
        return httpx.ReadError("its reply was cut short")
    return httpx.ReadError("it was closed or reset")


@lru_cache(maxsize=16)
def _reply_headers(*values: str | None) -> httpx.Headers:
    return httpx.Headers({name: value for name, value in zip(_KEPT, values, strict=True) if value and value.isascii()})


@lru_cache(maxsize=16)
def _timeout(read: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT, sock_read=read)


@lru_cache(maxsize=256)
def _route(address: str) -> tuple[URL, str | None]:
    """The proxy is looked up here, once: aiohttp's `trust_env` would do it in a thread for each request."""
    url = httpx.URL(address)
    proxy = urllib.request.getproxies().get("https") if url.scheme == "https" else None
    if proxy and urllib.request.proxy_bypass(url.netloc.decode()):
        proxy = None
    return URL(address, encoded=True), f"http://{proxy}" if proxy and "://" not in proxy else proxy
