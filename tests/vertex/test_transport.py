"""TLS trust and proxies."""

import select
import socket
import socketserver
import threading

import pytest
import trustme

from gateway.emulator import create_app
from gateway.vertex import transport
from tests.support.servers import serving


@pytest.fixture
def tls_vertex(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with serving(create_app(), ssl_certfile=str(tmp_path / "server.pem")) as url:
        yield url.replace("http:", "https:")


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.seen.append(authority := self.rfile.readline().split()[1].decode())
        while self.rfile.readline().strip():
            pass
        with socket.create_connection(("127.0.0.1", int(authority.rpartition(":")[2]))) as upstream:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            peers = {upstream: self.connection, self.connection: upstream}
            while data := (ready := select.select(peers, [], [])[0][0]).recv(65536):
                peers[ready].sendall(data)


@pytest.fixture
def proxy(monkeypatch):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.seen, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{server.server_address[1]}")
        yield server
        server.shutdown()


def test_only_a_trusted_certificate_is_accepted(serve, spawn, tls_vertex, tmp_path, monkeypatch):
    assert "certificate verify failed" in serve(vertex_base_url=tls_vertex).chat().json()["error"]["message"]
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert spawn(vertex_base_url=tls_vertex).chat().status_code == 200


@pytest.mark.parametrize("exempt", ["", "127.0.0.1"])
def test_https_proxy_and_no_proxy(spawn, tls_vertex, proxy, tmp_path, monkeypatch, exempt):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("NO_PROXY", exempt)
    assert spawn(vertex_base_url=tls_vertex).chat(stream=True).text.endswith("data: [DONE]\n\n")
    assert proxy.seen == ([] if exempt else [tls_vertex.removeprefix("https://")])


def test_an_upstream_that_never_reads_a_large_body_times_out(serve, monkeypatch):
    monkeypatch.setattr(transport, "CONNECT_TIMEOUT", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        response = serve(vertex_base_url=url, limits={"upstream_idle_seconds": 0.7}).chat(say="x" * 20_000_000)
    assert (response.status_code, response.json()["error"]["code"]) == (504, "upstream_timeout")
