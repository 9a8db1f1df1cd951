"""config/open-webui.yaml, with requests shaped as Open WebUI 0.12 and LibreChat send them."""

import base64

import pytest

from gateway.services import Services
from gateway.settings import Source
from tests.rerank.support import DOCUMENTS, QUERY, RANKER, ROOT, WEBUI_KEY, webui_settings
from tests.spend.support import code, grouped, key, message, user
from tests.support.servers import CLAUDE, GEMINI

ANN, BOB = "ann@example.com", "bob@example.com"


@pytest.fixture
def settings(monkeypatch):
    return webui_settings(monkeypatch)


def post(gateway, person, path, **options):
    reply = gateway.http.post(f"/v1{path}", headers=user(WEBUI_KEY, person), **options)
    assert reply.status_code == 200, reply.text
    return reply


def test_each_feature_is_served_and_booked_to_its_user(serve, settings):
    gateway = serve(**settings)
    assert "You said: Hello" in gateway.chat(headers=user(WEBUI_KEY, ANN)).text

    asked = {"model": "dall-e-2", "prompt": "A lighthouse", "response_format": "b64_json"}
    made = post(gateway, ANN, "/images/generations", json=asked | {"n": 1, "size": "512x512"})
    picture = ("picture.png", base64.b64decode(made.json()["data"][0]["b64_json"]), "image/png")
    assert post(gateway, BOB, "/images/edits", data=asked, files={"image": picture}).json()["data"][0]["b64_json"]

    sound = post(gateway, ANN, "/audio/speech", json={"input": "Good morning.", "voice": "alloy", "model": "tts-1"})
    assert sound.headers["content-type"] == "audio/mpeg"
    for model in ("whisper-1", ""):  # It sends an empty name until it is given one.
        recording = {"file": ("recording.mp3", sound.content, "application/octet-stream")}
        heard = post(gateway, BOB, "/audio/transcriptions", data={"model": model, "language": "en"}, files=recording)
        assert heard.json()["text"]

    chunks = {"input": DOCUMENTS, "model": "text-embedding-3-small"}
    assert [len(each["embedding"]) for each in post(gateway, BOB, "/embeddings", json=chunks).json()["data"]] == [
        1536
    ] * 3
    search = {"model": RANKER, "query": QUERY, "documents": ["", *DOCUMENTS], "top_n": 4}
    assert sorted(each["index"] for each in post(gateway, BOB, "/rerank", json=search).json()["results"]) == [
        0,
        1,
        2,
        3,
    ]

    assert grouped(gateway, "user,model", caller=WEBUI_KEY).keys() == {
        *((ANN, model) for model in (GEMINI, "gemini-3.1-flash-image", "gemini-3.8-flash-tts")),
        *((BOB, model) for model in ("gemini-3.1-flash-image", "gemini-3.5-transcribe", "gemini-embedding-2", RANKER)),
    }


def test_librechats_requests(serve, settings):
    settings["models"]["jina-reranker-*"] = RANKER
    assert f"# jina-reranker-*: {RANKER}" in (ROOT / "config/open-webui.yaml").read_text()
    gateway = serve(**settings)
    automatic = dict.fromkeys(("background", "quality", "size"), "auto")
    asked = {"model": "gpt-image-2.5-flare", "prompt": "A lighthouse", "n": 1, "output_format": "png", **automatic}
    made = post(gateway, "", "/images/generations", json=asked)
    assert base64.b64decode(made.json()["data"][0]["b64_json"]).startswith(b"\x89PNG")
    sound = post(gateway, "", "/audio/speech", json={"input": "Good morning.", "model": "tts-1", "voice": "nova"})
    recording = {"file": ("audio.mp3", sound.content, "audio/mpeg")}
    assert post(gateway, "", "/audio/transcriptions", data={"model": "whisper-1"}, files=recording).json()["text"]
    search = {"model": "jina-reranker-v2-base-multilingual", "query": QUERY, "documents": DOCUMENTS, "top_n": 1}
    (best,) = post(gateway, "", "/rerank", json=search | {"return_documents": True}).json()["results"]
    assert best["document"]["text"] == DOCUMENTS[1]


def test_the_picker_has_only_chat_models_and_one_users_budget_is_their_own(serve, settings, gateway):
    served = serve(**settings, prices={GEMINI: {"input": 5e6, "output": 0}})
    picker = {each["id"] for each in served.http.get("/v1/models", headers=key(WEBUI_KEY)).json()["data"]}
    everything = {each["id"] for each in gateway.http.get("/v1/models").json()["data"]}
    others = ("image", "banana", "tts", "transcribe", "embedding", "ranker", "omni", "research")
    assert {GEMINI, CLAUDE} < picker == {name for name in everything if not any(word in name for word in others)}

    first, second, other = (served.chat(headers=user(WEBUI_KEY, person)) for person in (ANN, ANN, BOB))
    assert (first.status_code, code(second), other.status_code) == (200, "insufficient_quota", 200)
    assert ANN in message(second)
    assert served.chat().status_code == 401


@pytest.mark.parametrize("location", ["global", "eu"])
def test_the_file_starts_as_it_is(settings, location):
    flags = {"project": "test", "access_token": "test", "locations": [location]}
    router = Services(Source(ROOT / "config/open-webui.yaml", flags)).router
    names = ["dall-e-3", "gpt-image-1", "tts-1", "tts-1-hd", "whisper-1"]
    purposes = ["image", "image", "speech", "speech", "transcription"]
    assert [router.route(name).model.profile.purpose for name in names] == purposes
