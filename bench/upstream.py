"""A canned Vertex over TLS. It checks nothing, so that it costs far less than what it serves."""

import asyncio
import datetime
import ipaddress
import ssl
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import aiohttp
import httptools
import orjson
import uvloop
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from bench import replies
from bench.lab import PROJECT, Lab
from bench.replies import Shape

_PLAIN = b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\ncontent-length: %d\r\n\r\n%b"
_STREAM = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
PICTURE_BYTES = 6_300_000
VERTEX_HOST = "aiplatform.googleapis.com"


@dataclass
class Upstream:
    port: int
    tls: ssl.SSLContext

    @property
    def url(self) -> str:
        return f"https://127.0.0.1:{self.port}"

    async def set(self, shape: Shape) -> None:
        await self._ask("shape", asdict(shape))

    async def seen(self) -> dict[str, int]:
        """`signatures` in the last request, and `most_streams` open at once since `set`."""
        return dict(await self._ask("seen", {}))

    async def _ask(self, path: str, body: object) -> Any:
        connector = aiohttp.TCPConnector(ssl=self.tls)
        async with connector, aiohttp.request("POST", f"{self.url}/{path}", json=body, connector=connector) as reply:
            return await reply.json()


@asynccontextmanager
async def canned(lab: Lab, port: int | None = None) -> AsyncIterator[Upstream]:
    """Starts it. Servers that the lab starts later trust its certificate, and get their tokens from it."""
    port, certificate, account = port or lab.port(), lab.folder / "upstream.pem", lab.folder / "account.json"
    certificate.write_bytes(_certificate())
    upstream = Upstream(port, ssl.create_default_context(cafile=certificate))
    account.write_bytes(_service_account(f"{upstream.url}/token"))
    lab.env |= dict.fromkeys(["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"], str(certificate))
    lab.env |= {"GOOGLE_APPLICATION_CREDENTIALS": str(account), "GATEWAY_VERTEX_BASE_URL": upstream.url}
    async with lab.server([sys.executable, "-m", "bench.upstream", port, certificate], port):
        yield upstream


@dataclass
class State:
    shape: Shape
    last_body: bytes = b""
    streams: int = 0
    most_streams: int = 0


class Answerer(asyncio.Protocol):
    def __init__(self, state: State) -> None:
        self._state = state
        self._parser = httptools.HttpRequestParser(self)
        self._path, self._body = "", list[bytes]()

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, url: bytes) -> None:
        self._path += url.decode()

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        state, path, body = self._state, self._path.partition("?")[0], b"".join(self._body)
        self._path, self._body = "", []
        verb = path.replace(":", "/").rpartition("/")[2]
        if verb in replies.FIXED:
            self._send(replies.FIXED[verb])
        elif verb.endswith(".png"):
            self._send(b"\x89PNG\r\n\x1a\n".ljust(PICTURE_BYTES), b"image/png")
        elif verb == "shape":
            state.shape, state.most_streams = Shape(**orjson.loads(body)), 0
            self._send(b"{}")
        elif verb == "seen":
            signatures = state.last_body.count(replies.SIGNATURE.encode())
            self._send(orjson.dumps({"signatures": signatures, "most_streams": state.most_streams}))
        elif verb in ("predict", "embedContent"):
            self._send(replies.embeddings(verb, body.count(b'"content"')))
        else:
            state.last_body = body
            self._converse(verb, body)

    def _converse(self, verb: str, body: bytes) -> None:
        shape = self._state.shape
        provider = "open" if verb == "completions" else "claude" if verb.endswith("Predict") else "gemini"
        if shape.endless:
            self._streaming = asyncio.create_task(self._go_on_for_ever())
        elif verb.startswith("stream") or (provider == "open" and b'"stream":true' in body):
            self._streaming = asyncio.create_task(self._stream(replies.events(provider, shape), shape.gap))
        elif shape.delay:
            asyncio.get_running_loop().call_later(shape.delay, self._send, replies.plain(provider, shape))
        else:
            self._send(replies.plain(provider, shape))

    async def _stream(self, events: list[bytes], gap: float) -> None:
        state, waiting = self._state, _STREAM
        state.streams += 1
        state.most_streams = max(state.most_streams, state.streams)
        for position, event in enumerate(events):
            if gap and position:
                self._write(waiting)
                waiting = b""
                await asyncio.sleep(gap)
            waiting += b"%x\r\n%b\r\n" % (len(event), event)
        self._write(waiting + b"0\r\n\r\n")
        state.streams -= 1

    async def _go_on_for_ever(self) -> None:
        self._write(_STREAM + b"6\r\ndata: \r\n")
        while not self._transport.is_closing():
            if self._transport.get_write_buffer_size() < 2**20:
                self._write(b"100000\r\n%b\r\n" % (b"x" * 2**20))
            await asyncio.sleep(0.001)

    def _send(self, body: bytes, content_type: bytes = b"application/json") -> None:
        self._write(_PLAIN % (content_type, len(body), body))

    def _write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)


def _certificate() -> bytes:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=bench"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName(VERTEX_HOST)])
    certificate = builder.add_extension(names, critical=False).sign(key, hashes.SHA256())
    return certificate.public_bytes(serialization.Encoding.PEM) + _pem(key)


def _service_account(token_uri: str) -> bytes:
    account = {"type": "service_account", "project_id": PROJECT, "client_email": "bench@example.com"}
    key = _pem(rsa.generate_private_key(65537, 2048)).decode()
    return orjson.dumps(account | {"private_key_id": "bench", "private_key": key, "token_uri": token_uri})


def _pem(key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


async def _serve(port: int, certificate: Path) -> None:
    tls, state = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), State(Shape())
    tls.load_cert_chain(certificate)
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Answerer(state), "127.0.0.1", port, ssl=tls, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1]), Path(sys.argv[2])))
