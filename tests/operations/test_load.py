import resource
import time
from contextlib import ExitStack

import pytest

from tests.operations.watching import connect, head, log_lines, measure, open_stream, read_to_end
from tests.support.servers import wait_until

IN_FLIGHT = "gateway_requests_in_flight"
BYTES = "gateway_request_bytes_in_flight"


def test_requests_beyond_the_cap_are_shed_and_probes_are_not(serve, vertex):
    gateway = serve(limits={"requests_in_flight": 2})
    vertex.script({"stall": 3600, "times": 2})
    with open_stream(gateway.url), open_stream(gateway.url):
        wait_until(lambda: vertex.stats()["requests"] == 2)
        shed = gateway.chat()
        assert (shed.status_code, shed.headers["retry-after"]) == (503, "1")
        assert "limits.requests_in_flight" in shed.json()["error"]["message"]
        assert gateway.http.get("/readyz").status_code == 200
        assert measure(gateway, "gateway_requests_total", error_type="gateway_overloaded") == 1
    wait_until(lambda: measure(gateway, IN_FLIGHT) == 0)
    assert gateway.chat().status_code == 200


def test_bytes_count_from_their_arrival_until_their_request_ends(serve, vertex):
    gateway = serve(limits={"in_flight_mb": 2})
    large = "x" * 600_000
    with connect(gateway.url) as promiser:
        promiser.sendall(head(1_000_000) + b"{")
        wait_until(lambda: measure(gateway, BYTES) == 2)
        vertex.script({"stall": 3600})
        with open_stream(gateway.url, large):
            wait_until(lambda: vertex.stats()["requests"] == 1)
            assert "limits.in_flight_mb" in gateway.chat(say=large).json()["error"]["message"]
            undeclared = gateway.http.post("/v1/chat/completions", content=iter([large.encode()]))
            assert undeclared.status_code == 503
            assert gateway.chat().status_code == 200
    wait_until(lambda: measure(gateway, BYTES) == 0)
    assert gateway.chat(say=large * 4, max_tokens=500).status_code == 200  # Alone, it may pass the cap.


def test_2000_streams_fit_the_defaults_from_a_low_file_limit(spawn, vertex):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
        gateway = spawn()
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 8192), hard))
        vertex.script({"stall_after": 1, "times": None})
        streams = [stack.enter_context(open_stream(gateway.url, "[words=40]")) for _ in range(2000)]
        assert {stream.recv(12) for stream in streams} == {b"HTTP/1.1 200"}
        assert measure(gateway, IN_FLIGHT) == 2000
    wait_until(lambda: measure(gateway, IN_FLIGHT) == measure(gateway, BYTES) == 0)


@pytest.fixture
def impatient(spawn):
    return spawn(limits={"header_seconds": 0.5, "body_idle_seconds": 0.5, "reader_idle_seconds": 2})


def test_a_client_that_stalls_in_its_headers_or_body_is_let_go_and_an_idle_one_is_kept(impatient):
    probe = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n"
    idle, silent, in_head, in_second_head, in_body = (connect(impatient.url) for _ in range(5))
    for client in (idle, in_second_head):
        client.sendall(probe)
        while not client.recv(4096).endswith(b"}"):
            pass
    in_head.sendall(probe[:-4])
    in_second_head.sendall(probe[:-4])
    in_body.sendall(head(100) + b"{")

    assert read_to_end(in_body).startswith(b"HTTP/1.1 408")
    assert [read_to_end(client) for client in (silent, in_head, in_second_head)] == [b""] * 3
    with idle:
        idle.sendall(probe)
        assert idle.recv(12) == b"HTTP/1.1 200"


def test_endless_headers_are_refused(spawn):
    with connect(spawn().url) as client:
        with pytest.raises(ConnectionError):
            client.sendall(b"GET /healthz HTTP/1.1\r\nx: " + b"x" * 20_000_000)
        assert client.recv(12) == b"HTTP/1.1 400"


def test_a_slow_reader_holds_back_its_upstream_and_a_stalled_one_is_let_go(impatient, vertex):
    event = 'data: {"candidates": [{"content": {"role": "model", "parts": [{"text": "%s"}]}}]}\n\n' % ("x" * 10_000)
    vertex.script({"raw": {"status": 200, "content_type": "text/event-stream", "body": event * 1000}})
    with open_stream(impatient.url, receive_buffer=16384) as stream:
        for _ in range(80):  # 1.3 MB of the 10, for twice as long as a stall may last.
            assert len(stream.recv(16384)) > 0
            time.sleep(0.05)
        assert measure(impatient, IN_FLIGHT) == 1
        (line,) = log_lines(impatient, 1)
    assert line["status"] == 499
    assert line["output_tokens"] < 10_000_000 / 4 / 2
