import asyncio
import base64
import gzip
import ssl

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer

from adapters.core.errors import ApiError
from gateway.media.addresses import is_public
from gateway.media.fetcher import Fetched, MediaFetcher
from gateway.settings.media import MediaSettings

PNG = b"\x89PNG\r\n\x1a\n" + bytes(92)


class Origin:
    """A loopback server. The query says how it answers."""

    def __init__(self):
        self.requests = []

    async def answer(self, request):
        self.requests.append(request)
        query = request.query
        if "to" in query:
            return web.Response(status=302, headers={"Location": query["to"], "Set-Cookie": "a=b"})
        headers = {"Content-Type": query.get("type", "image/png"), "Cache-Control": query.get("cache", "")}
        body = query["body"].encode() if "body" in query else PNG
        if "gzip" in query:
            body, headers["Content-Encoding"] = gzip.compress(bytes(1_000_000)), "gzip"
        reply = web.StreamResponse(status=int(query.get("status", 200)), headers=headers)
        reply.content_length = int(query["length"]) if "length" in query else None
        await reply.prepare(request)
        await reply.write(body)
        if "stall" in query:
            await asyncio.sleep(30)
        if "cut" in query:
            request.transport.close()
        return reply


@pytest.fixture
async def serve():
    servers = []

    async def start(tls=None):
        origin, app = Origin(), web.Application()
        app.router.add_get("/{path:.*}", origin.answer)
        servers.append(server := TestServer(app, host="127.0.0.1"))
        await server.start_server(ssl=tls)
        origin.port, origin.host = server.port, f"127.0.0.1:{server.port}"
        origin.url = f"{'https' if tls else 'http'}://{origin.host}"
        return origin

    yield start
    for server in servers:
        await server.close()


@pytest.fixture
async def origin(serve):
    return await serve()


@pytest.fixture
async def fetcher(origin):
    made = []

    def make(**settings):
        made.append(MediaFetcher(MediaSettings(**{"allowed_hosts": [origin.host], **settings})))
        return made[-1]

    yield make
    for each in made:
        await each.close()


async def failure(fetcher, *urls):
    with pytest.raises(ApiError) as caught:
        await fetcher.fetch_all(urls)
    assert caught.value.status == 400
    assert "SECRET" not in caught.value.message
    return caught.value.message


PUBLIC = "8.8.8.8 172.32.0.1 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808"
NOT_PUBLIC = """
    0.0.0.0 127.0.0.1 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 192.0.0.192 198.18.0.1
    168.63.129.16 224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff0e::1 2001:db8::1
    ::ffff:127.0.0.1 ::ffff:100.64.0.1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1
    2002:7f00:1:: 2001:0:808:808::1 2606:4700::5efe:10.0.0.1"""


@pytest.mark.parametrize("address", PUBLIC.split() + NOT_PUBLIC.split())
def test_the_address_rule(address):
    assert is_public(address) == (address in PUBLIC.split())


async def test_files_come_in_order_and_each_is_fetched_once(origin, fetcher):
    image, text = f"{origin.url}/a", f"{origin.url}/b?type=Text/Plain;charset=utf-8&body=hi"
    expected = [Fetched("image/png", base64.b64encode(PNG).decode()), Fetched("text/plain", "aGk=")]
    fetch_all = fetcher().fetch_all
    assert await fetch_all([image, text, image]) == [*expected, expected[0]]
    assert await fetch_all([text, image]) == expected[::-1]
    assert len(origin.requests) == 2


@pytest.mark.parametrize(
    ("query", "settings"),
    [
        *(
            (f"cache={control}", {})
            for control in ("no-store", "max-age=0", "Private,max-age=99", "max-age=9,s-maxage=0")
        ),
        ("", {"cache_seconds": 0}),
        ("", {"cache_bytes": 50}),
    ],
)
async def test_what_may_not_be_kept_is_fetched_again(origin, fetcher, query, settings):
    fetch_all = fetcher(**settings).fetch_all
    for _ in range(2):
        await fetch_all([f"{origin.url}/?{query}"])
    assert len(origin.requests) == 2


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("a.pdf?type=binary/octet-stream", "image/png"),
        ("a?type=image/jpeg", "image/png"),
        ("a?type=&body=%25PDF-1.7", "application/pdf"),
        ("a.CSV?type=application/octet-stream&body=1,2", "text/csv"),
    ],
)
async def test_the_type(origin, fetcher, target, expected):
    assert (await fetcher().fetch_all([f"{origin.url}/{target}"]))[0].mime_type == expected


async def test_a_signed_url_goes_as_written(origin, fetcher):
    await fetcher().fetch_all([f" {origin.url}/a%2Fb%7E/é x?credential=a%2Fb%3D%40#part\n"])
    assert origin.requests[0].raw_path == "/a%2Fb%7E/%C3%A9%20x?credential=a%2Fb%3D%40"


@pytest.mark.parametrize(
    ("query", "settings", "cause"),
    [
        ("", {"max_file_bytes": 99}, "media.max_file_bytes"),
        ("length=99999999999&stall", {}, "media.max_file_bytes"),
        ("gzip", {"max_file_bytes": 50_000}, "media.max_file_bytes"),
        ("", {"max_total_bytes": 99}, "media.max_total_bytes"),
        ("", {"max_urls": 0}, "media.max_urls"),
        ("stall", {"timeout_seconds": 0.05}, "media.timeout_seconds"),
        ("to=/a", {"max_redirects": 0}, "media.max_redirects"),
        ("", {"allowed_hosts": []}, "plain http"),
        ("to=file:///a?SECRET", {}, "only https"),
        ("to=https://[?SECRET", {}, "not a valid URL"),
        ("status=404", {}, "HTTP 404"),
        ("length=500&cut", {}, "cut off"),
        ("body=", {}, "empty"),
    ],
)
async def test_a_failure_names_its_cause(origin, fetcher, query, settings, cause):
    assert cause in await failure(fetcher(**settings), f"{origin.url}/?{query}&key=SECRET")


async def test_repeated_and_cached_files_count_towards_the_total(origin, fetcher):
    limited = fetcher(max_total_bytes=150)
    assert "max_total_bytes" in await failure(limited, origin.url, origin.url)
    await limited.fetch_all([origin.url])
    assert "max_total_bytes" in await failure(limited, origin.url, origin.url)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
async def test_loopback_is_refused_directly_and_after_a_redirect(origin, serve, fetcher, host):
    private = await serve()
    url = f"https://{host}:{private.port}/"
    for each in (url, f"{origin.url}/?to={url}"):
        assert "has no public address" in await failure(fetcher(), each)


async def test_no_cookie_credential_or_proxy_is_used(origin, serve, fetcher, monkeypatch):
    proxy = await serve()
    monkeypatch.setenv("http_proxy", proxy.url)
    named = fetcher(allowed_hosts=["LocalHost"])
    await named.fetch_all([f"http://localhost:{origin.port}/?to=/a"])
    assert [request.headers.get("Cookie") for request in origin.requests] == [None, None]
    assert not proxy.requests
    assert "password" in await failure(named, f"http://me:SECRET@localhost:{origin.port}/")


async def test_certificates_are_checked_against_ssl_cert_file(serve, fetcher, monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    secure = await serve(tls)
    assert "SSL_CERT_FILE" in await failure(fetcher(allowed_hosts=[secure.host]), secure.url)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert (await fetcher(allowed_hosts=[secure.host]).fetch_all([secure.url]))[0].mime_type == "image/png"
