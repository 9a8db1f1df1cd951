"""Clients that offer HTTP/2 with `Upgrade: h2c` are served over HTTP/1.1."""

import json
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests.operations.watching import connect, read_to_end
from tests.support.servers import GEMINI

PLAIN = json.dumps({"model": GEMINI, "messages": [{"role": "user", "content": "Hi"}]})
STREAMED = json.dumps({**json.loads(PLAIN), "stream": True})
OFFER = (
    b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade, HTTP2-Settings\r\n"
    b"Upgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
)
SIZED = OFFER + b"Content-Length: %d\r\n\r\n%b" % (len(PLAIN), PLAIN.encode())
CHUNKED = OFFER + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(PLAIN), PLAIN.encode())
LAST = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"


def run(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return subprocess.run([program, *arguments], capture_output=True, text=True, timeout=120, check=True).stdout


def check(plain, streamed):
    assert json.loads(plain)["choices"][0]["message"]["content"] == "[emulated] You said: Hi"
    *chunks, done = [line.removeprefix("data: ") for line in streamed.splitlines() if line]
    deltas = [json.loads(chunk)["choices"][0]["delta"].get("content", "") for chunk in chunks]
    assert ("".join(deltas), done) == ("[emulated] You said: Hi", "[DONE]")


def test_the_jdks_default_client(gateway):
    printed = run("java", Path(__file__).with_name("Chat.java"), f"{gateway.url}/v1/chat/completions", PLAIN, STREAMED)
    check(*printed.split("\n", 1))


def test_curl(gateway):
    check(
        *(run("curl", "-s", "--http2", f"{gateway.url}/v1/chat/completions", "-d", body) for body in (PLAIN, STREAMED))
    )


@pytest.mark.parametrize("piece", [1, 7, 10_000])
def test_the_body_is_read_however_it_is_framed_and_cut(gateway, piece):
    sent = SIZED + CHUNKED + SIZED + LAST
    with connect(gateway.url) as client:
        for start in range(0, len(sent), piece):
            client.sendall(sent[start : start + piece])
            time.sleep(0.0005)
        replies = read_to_end(client)
    assert (replies.count(b"HTTP/1.1 200 OK"), replies.count(b"You said: Hi")) == (4, 3)


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"GET /v1/responses HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n", b"405"),
        (b"CONNECT / HTTP/1.1\r\nHost: localhost\r\nUpgrade: h2c\r\n\r\n", b"405"),
        (b"nonsense\r\n\r\n", b"400"),
    ],
)
def test_other_protocols_get_an_answer(gateway, sent, status):
    with connect(gateway.url) as client:
        client.sendall(sent)
        assert client.recv(12) == b"HTTP/1.1 " + status
