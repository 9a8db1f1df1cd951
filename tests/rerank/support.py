from pathlib import Path

import yaml

from gateway.auth.digests import digest

ROOT = Path(__file__).parents[2]
WEBUI_KEY = "the-key-of-the-app"
RANKER, FAST = "semantic-ranker-default-005", "semantic-ranker-fast-005"
QUERY = "why is the sky blue"
DOCUMENTS = ["Bread needs flour.", "The sky is blue, and this is why.", "The sea is blue."]
"""The emulator ranks these 1, 2, 0."""


def rerank(served, documents=DOCUMENTS, headers=None, path="/v1/rerank", **fields):
    body = {"model": RANKER, "query": QUERY, "documents": documents, **fields}
    return served.http.post(path, json=body, headers=headers)


def order(reply):
    assert reply.status_code == 200, reply.text
    return [result["index"] for result in reply.json()["results"]]


def numbered(count):
    return [f"document {number}" for number in range(count)]


def sent(vertex):
    return [record["content"] for record in vertex.last()["body"]["records"]]


def webui_settings(monkeypatch):
    monkeypatch.setenv("WEBUI_KEY_DIGEST", digest(WEBUI_KEY.encode()))
    return yaml.safe_load((ROOT / "config/open-webui.yaml").read_text())
