"""Ways to watch a gateway from outside."""

import json
import re
import socket
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import GEMINI, wait_until


def samples(reply):
    assert reply.status_code == 200, reply.text
    return [sample for family in text_string_to_metric_families(reply.text) for sample in family.samples]


def total(found, name, **labels):
    return sum(each.value for each in found if each.name == name and labels.items() <= each.labels.items())


def measure(gateway, name, **labels):
    """On a new connection, so that any worker may answer."""
    return total(samples(get(f"{gateway.url}/metrics", gateway.http.headers.get("authorization"))), name, **labels)


def get(url, authorization=None):
    return httpx.get(url, headers={"authorization": authorization} if authorization else {}, timeout=30, verify=False)


def operations_url(gateway):
    return "http://127.0.0.1:" + re.search(r"operations port (\d+)", gateway.output.read_text())[1]


def log_lines(gateway, at_least=0):
    def read():
        whole = gateway.output.read_text().rpartition("\n")[0]
        return [json.loads(line) for line in whole.splitlines() if line.startswith("{")]

    wait_until(lambda: len(read()) >= at_least)
    return read()


def worker_pids(gateway):
    pid = gateway.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [int(child) for child in children if b"spawn_main" in Path(f"/proc/{child}/cmdline").read_bytes()]


def connect(url, receive_buffer=None):
    client = socket.socket()
    if receive_buffer:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    client.settimeout(60)
    client.connect(("127.0.0.1", urlsplit(url).port))
    return client


def head(length):
    return b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n" % length


def open_stream(url, say="Hello", **options):
    """A raw connection on which a streamed completion has been asked for."""
    body = json.dumps({"model": GEMINI, "stream": True, "messages": [{"role": "user", "content": say}]}).encode()
    client = connect(url, **options)
    client.sendall(head(len(body)) + body)
    return client


def read_to_end(client):
    with client, client.makefile("rb") as reader:
        return reader.read()


def is_refused(url):
    try:
        connect(url).close()
    except ConnectionError:
        return True
    return False


def counted(gateway, name, **labels):
    """As `measure`, for a gateway in this process. It needs no key."""
    return total(
        [each for family in gateway.parts.metrics._registry.collect() for each in family.samples], name, **labels
    )
