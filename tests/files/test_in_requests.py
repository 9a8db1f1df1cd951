"""A `file_id` in a request for a model."""

import base64
import json
import os

import anthropic
import pytest

from tests.chat.samples import PNG
from tests.files.support import PDF, refusal, uploaded
from tests.spend.support import key
from tests.support.fronts import FRONTS, post, question
from tests.support.servers import CLAUDE, GEMINI, OPEN

IMAGE = base64.b64decode(PNG)


def naming(front, file_id, kind="document"):
    if front == "messages":
        return {"type": kind, "source": {"type": "file", "file_id": file_id}}
    if front == "responses":
        return {"type": "input_image" if kind == "image" else "input_file", "file_id": file_id}
    return {"type": "file", "file": {"file_id": file_id}}


def ask(served, front, model, *parts, caller="ann", **fields):
    return post(served, front, model, list(parts), key(caller), **fields)


def sent_media(vertex):
    body = vertex.last()["body"]
    if "contents" in body:
        inline = [part["inlineData"] for part in body["contents"][0]["parts"] if "inlineData" in part]
        return [(each["mimeType"], each["data"]) for each in inline]
    return [(block["source"]["media_type"], block["source"]["data"]) for block in body["messages"][0]["content"]]


@pytest.mark.parametrize("model", [GEMINI, CLAUDE])
@pytest.mark.parametrize("front", FRONTS)
def test_the_model_gets_the_data_and_its_real_type(served, vertex, front, model):
    document, image = uploaded(served, PDF, "notes.txt"), uploaded(served, IMAGE, "photo.jpg")
    response = ask(served, front, model, naming(front, document), naming(front, image, "image"))
    assert response.status_code == 200, response.text
    assert sent_media(vertex) == [("application/pdf", base64.b64encode(PDF).decode()), ("image/png", PNG)]


@pytest.mark.parametrize("name", ["table.csv", "Makefile"])
@pytest.mark.parametrize("model", [GEMINI, CLAUDE, OPEN])
@pytest.mark.parametrize("front", ["chat", "messages"])
def test_text_reaches_any_model(served, vertex, front, model, name):
    response = ask(served, front, model, naming(front, uploaded(served, b"Oslo,4", name)))
    assert response.status_code == 200, response.text
    assert ("T3Nsbyw0" if model == GEMINI else "Oslo,4") in json.dumps(vertex.last()["body"])


@pytest.mark.parametrize("model", [GEMINI, CLAUDE])
@pytest.mark.parametrize("front", FRONTS)
def test_another_callers_file_is_not_there(served, vertex, front, model):
    file_id = uploaded(served)
    response = ask(served, front, model, naming(front, file_id), caller="bob")
    assert response.status_code == 400
    assert f"This key has no file '{file_id}'" in response.json()["error"]["message"]
    assert vertex.requests() == []


def test_a_stored_response_needs_its_files(served, vertex):
    file_id = uploaded(served)
    first = ask(served, "responses", GEMINI, naming("responses", file_id)).json()["id"]
    second = post(served, "responses", CLAUDE, "And then?", key("ann"), previous_response_id=first)
    assert base64.b64encode(PDF).decode() in json.dumps(vertex.last()["body"])
    served.openai("ann").files.delete(file_id)
    third = post(served, "responses", GEMINI, "And then?", key("ann"), previous_response_id=second.json()["id"])
    assert refusal(third) == (400, "file_not_found")
    assert file_id in third.text
    assert "earlier turn" in third.text


def test_sizes_are_limited_and_each_use_counts(served, vertex):
    data = PDF + os.urandom(2_200_001)
    fits, large = naming("chat", uploaded(served, data)), naming("chat", uploaded(served, PDF + bytes(3_000_000)))
    assert ask(served, "chat", GEMINI, fits).status_code == 200
    assert sent_media(vertex) == [("application/pdf", base64.b64encode(data).decode())]
    for parts, setting in [([large], "media.max_file_bytes"), ([fits, fits], "media.max_total_bytes")]:
        response = ask(served, "chat", GEMINI, *parts)
        assert refusal(response) == (400, "file_too_large")
        assert setting in response.text


def test_it_counts_as_memory_and_is_read_once(served, monkeypatch):
    part, load, peaks = naming("chat", uploaded(served, PDF + bytes(900_000))), served.parts.load, []
    read = served.parts.files.blobs.read
    monkeypatch.setattr(served.parts.files.blobs, "read", lambda blob: peaks.append(load.bytes) or read(blob))
    assert ask(served, "chat", GEMINI, part, n=2, stream=True).status_code == 200
    assert [peak > 1_200_000 for peak in peaks] == [True]


def test_a_type_that_the_model_cannot_read_is_refused_by_name(served):
    response = ask(served, "chat", CLAUDE, naming("chat", uploaded(served, b"RIFF\0\0\0\0WAVEfmt ", "a")))
    assert refusal(response) == (400, "unsupported_parameter")
    assert "audio/wav" in response.text


def test_anthropics_sdk_counts_a_files_tokens(served):
    client = anthropic.Anthropic(base_url=served.url, api_key="ann", max_retries=0)
    file = client.beta.files.upload(file=("report.pdf", PDF))
    said = [{"role": "user", "content": [naming("messages", file.id)]}]
    for model in (GEMINI, CLAUDE):
        count = client.beta.messages.count_tokens(model=model, messages=said, betas=["files-api-2025-04-14"])
        assert count.input_tokens > 0


def test_explain_says_what_it_would_read(served, vertex):
    parts = [naming("chat", uploaded(served, IMAGE, "photo")), naming("chat", "file-gone")]
    response = served.http.post("/v1/explain", json=question("chat", GEMINI, parts), headers=key("ann"))
    assert response.status_code == 200, response.text
    assert "image/png" in response.text
    assert PNG not in response.text
    assert ["not been read" in note for note in response.json()["notes"]] == [True, False]
    assert "not found" in response.json()["notes"][1]
    assert vertex.requests() == []
