"""Imports a folder of real configs. Those are other people's, so this is not part of the suite. Run it by name:

LITELLM_CONFIGS=FOLDER .venv/bin/pytest tests/migration/real_configs.py
"""

import os
import re
from pathlib import Path
from urllib.parse import unquote

import pytest

from tests.migration.support import bearer, imported
from tests.support.servers import GEMINI

FILES = sorted(Path(os.environ["LITELLM_CONFIGS"]).glob("*.yaml"))
KEY = "sk-BLANKED"
"""Put this in place of each key in those files."""


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_it_starts_and_serves_its_aliases(file, serve, vertex, monkeypatch):
    result = imported(file)
    assert result.models
    assert "BLANKED" not in result.text
    for variable in result.variables:
        monkeypatch.setenv(variable, "global" if "LOCATION" in variable else KEY)
    if not result.settings.keys() & {"keys", "api_keys"}:
        monkeypatch.setenv("GATEWAY_API_KEYS", KEY)
    gateway = serve(**{name: value for name, value in result.settings.items() if name != "store"})
    # Vertex may not serve these, and the report says so.
    doubted = {note.deployment for note in result.notes if re.search("they may fail|may be retired", note.reason)}
    for name, alias in result.models.items():
        asked = name.replace("*", GEMINI)
        assert gateway.chat(asked).status_code == 401
        vertex.reset()
        model = alias.get("model", asked.removeprefix("vertex_ai/"))
        if "embedding" in model:
            reply = gateway.http.post("/v1/embeddings", json={"model": asked, "input": "Hi"}, headers=bearer(KEY))
        elif "ranker" in model:
            body = {"model": asked, "query": "Hi", "documents": ["Hi"]}
            reply = gateway.http.post("/v1/rerank", json=body, headers=bearer(KEY))
        else:
            reply = gateway.chat(asked, headers=bearer(KEY))
        assert reply.status_code in ((200, 404) if name in doubted else (200,)), (name, reply.text)
        first, location = vertex.requests()[0], alias["targets"][0]["location"]
        assert f"/locations/{'global' if '/' in location else location}/" in first["path"]
        assert f"/{model}:" in unquote(first["path"]) or first["body"]["model"] == model
