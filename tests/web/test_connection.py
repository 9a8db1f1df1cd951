"""Real connections: clients that leave or pipeline, heads with no body, and large bodies."""

import json

import pytest

from tests.operations.watching import connect, read_to_end
from tests.support.servers import GEMINI, wait_until

PROBE = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n"


def chat(say="Hi", *headers):
    body = json.dumps({"model": GEMINI, "messages": [{"role": "user", "content": say}]}).encode()
    lines = [b"POST /v1/chat/completions HTTP/1.1", b"host: localhost", b"content-length: %d" % len(body), *headers]
    return b"\r\n".join(lines) + b"\r\n\r\n", body


@pytest.mark.parametrize("size", [100_000, 3_000_000])
def test_a_client_that_leaves_after_a_large_body_cancels_its_call(gateway, vertex, size):
    vertex.script({"stall": 60})
    with connect(gateway.url) as client:
        client.sendall(b"".join(chat("x" * size)))
        wait_until(vertex.requests)
    wait_until(lambda: vertex.stats()["disconnects"] == 1)


def test_a_client_that_leaves_a_pipelined_request_cancels_the_one_that_runs(gateway, vertex):
    vertex.script({"stall": 60})
    with connect(gateway.url) as client:
        client.sendall(PROBE + b"\r\n" + b"".join(chat()) + PROBE + b"\r\n")
        wait_until(vertex.requests)
    wait_until(lambda: vertex.stats()["disconnects"] == 1)


def test_pipelined_replies_come_whole_and_in_order(gateway):
    with connect(gateway.url) as client:
        client.sendall(b"".join([*chat("first"), PROBE, b"\r\n", *chat("last", b"connection: close")]))
        _, *replies = read_to_end(client).split(b"HTTP/1.1 200 OK")
    first, probe, last = (json.loads(reply.partition(b"\r\n\r\n")[2]) for reply in replies)
    said = [reply["choices"][0]["message"]["content"] for reply in (first, last)]
    assert (said, probe) == (["[emulated] You said: first", "[emulated] You said: last"], {"status": "ok"})


def test_a_head_with_no_body_to_follow_is_not_held(gateway):
    assert gateway.http.head("/healthz", timeout=5).status_code == 200
    head, body = chat("Hi", b"expect: 100-continue", b"connection: close")
    with connect(gateway.url) as client:
        client.sendall(head)
        assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(body)
        assert b"You said: Hi" in read_to_end(client)


def test_a_large_body_reaches_vertex_whole_and_again_on_a_retry(gateway, vertex):
    said = "".join(f"{number} " for number in range(300_000))
    vertex.script({"status": 503})
    assert gateway.chat(say=said, max_tokens=500).status_code == 200
    assert [request["body"]["contents"][0]["parts"][0]["text"] == said for request in vertex.requests()] == [True] * 2
