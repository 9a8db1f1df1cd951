"""Base URLs that were written for another server, and routes that are not served."""

import re

import anthropic
import openai
import pytest
from fastapi import FastAPI
from google import genai

from adapters.core import ApiError
from gateway.app import create_app, create_operations_app
from tests.spend.support import code, key, keys
from tests.support.fronts import FRONTS, PATHS, ending, question
from tests.support.servers import CLAUDE, GEMINI, settings_file
from tests.web.test_asgi import client_for

HELLO = [{"role": "user", "content": "Hello"}]
BASES = ["", "/", "/v1/v1", "/v1/", "//v1", "/openai", "/openai/v1", "/anthropic/v1", "/cursor", "/v1beta/openai"]


@pytest.mark.parametrize("base", BASES)
def test_each_api_is_served_under_each_base(gateway, base):
    def call(method, path, **options):
        return gateway.http.request(method, f"{gateway.url}{base}{path}", **options)

    for front in FRONTS:
        reply = call("POST", PATHS[front].removeprefix("/v1"), json=question(front, GEMINI, stream=True))
        assert ending(front, reply) in ("stop", "completed", "end_turn")
    assert len(call("POST", "/embeddings/", json={"model": "gemini-embedding-2", "input": "a"}).json()["data"]) == 1
    assert call("GET", "/models/").json() == gateway.http.get("/v1/models").json()
    assert call("GET", "/models//openai/gpt-oss-120b-maas/").json()["owned_by"] == "openai"
    assert call("GET", "/tasks?limit=0").json()["error"]["param"] == "limit"
    assert call("GET", "/embeddings").headers["allow"] == "POST"


@pytest.mark.parametrize("base", ["/v1", "/anthropic"])
def test_anthropics_sdk(gateway, base):
    client = anthropic.Anthropic(base_url=gateway.url + base, api_key="unused", max_retries=0)
    assert client.messages.create(model=CLAUDE, max_tokens=999, messages=HELLO).stop_reason == "end_turn"


@pytest.mark.parametrize(("base", "vertexai"), [("/v1", False), ("/gemini", False), ("/vertex_ai", True)])
def test_googles_sdk(gateway, base, vertexai):
    with genai.Client(api_key="unused", vertexai=vertexai, http_options={"base_url": gateway.url + base}) as client:
        assert client.models.generate_content(model=GEMINI, contents="Hello").text


def test_a_native_path_keeps_the_clients_own_version(gateway, vertex):
    path = f"/v1beta1/projects/test-project/locations/us/publishers/google/models/{GEMINI}:generateContent"
    for base in ("/vertex_ai", "/v1"):
        assert gateway.http.post(base + path, json={"contents": {"parts": {"text": "Hi"}}}).is_success
        assert vertex.last()["path"] == path


def test_an_azure_path_names_the_model_and_the_allow_list_holds(serve, vertex):
    gateway = serve(keys=keys(ann={"models": [GEMINI]}))

    def ask(deployment, model):
        options = {"azure_endpoint": gateway.url, "api_version": "2024-10-21", "max_retries": 0}
        client = openai.AzureOpenAI(azure_deployment=deployment, azure_ad_token="ann", **options)
        return client.chat.completions.create(model=model, messages=HELLO)

    assert ask(GEMINI, "ignored").model == vertex.last()["model"] == GEMINI
    with pytest.raises(openai.PermissionDeniedError):
        ask(CLAUDE, GEMINI)
    reply = gateway.http.post(
        f"/engines/vertex_ai/{GEMINI}/chat/completions", json={"messages": HELLO}, headers=key("ann")
    )
    assert reply.headers["x-gateway-model"] == GEMINI


def test_an_azure_path_names_the_model_for_images_and_audio_too(gateway, vertex):
    def client(deployment):
        options = {"azure_endpoint": gateway.url, "api_version": "2025-04-01-preview", "max_retries": 0}
        return openai.AzureOpenAI(azure_deployment=deployment, api_key="unused", **options)

    assert client("gemini-3-pro-image").images.generate(model="ignored", prompt="A dog").data[0].b64_json
    sound = client("gemini-3.8-flash-lite-tts").audio.speech.create(model="ignored", input="Hello", voice="alloy")
    heard = client("gemini-3.5-transcribe").audio.transcriptions.create(model="ignored", file=("a.mp3", sound.content))
    assert heard.text
    assert [call["model"] for call in vertex.requests()][:2] == ["gemini-3-pro-image", "gemini-3.8-flash-lite-tts"]


def test_every_spelling_needs_a_key_and_none_reaches_an_unversioned_route(serve, vertex):
    gateway = serve(keys=keys())
    for base in BASES:
        assert gateway.http.post(f"{gateway.url}{base}/chat/completions", json={}).status_code == 401
        assert gateway.http.get(f"{gateway.url}{base}/usage/").status_code == 401
        for path in ("/metrics", "/healthz", "/ui", "/docs", "/openapi.json") if base else ("/metrics/",):
            assert code(gateway.http.get(f"{gateway.url}{base}{path}", headers=key("boss"))) == "unknown_route"
    assert [gateway.http.get(path).headers["location"] for path in ("/", "/ui/")] == ["ui", "../ui"]
    listed = gateway.http.get("/openapi.json").json()["paths"]
    assert {path.split("/")[1] for path in listed} == {"v1", "v2", "v1beta", "v1beta1", "healthz", "readyz", "metrics"}


async def test_the_operations_port_serves_no_api_and_advises_none(gateway):
    async with client_for(create_operations_app(gateway.parts)) as client:
        for path in ("/models", "/v1/metrics", "/images/generations"):
            assert (await client.get(path)).json()["error"]["message"] == f"This gateway does not serve GET {path}."


@pytest.mark.parametrize("root", ["/llm", "/v1", "/openai"])
async def test_under_a_root_path_with_cors(emulator_url, vertex, tmp_path, monkeypatch, root):
    origin, settings = "https://app.example", {"log_requests": False, "keys": keys()}
    file = settings_file(tmp_path, emulator_url, settings | {"cors_origins": [origin]})
    monkeypatch.setenv("GATEWAY_CONFIG", str(file))
    (outer := FastAPI()).mount(root, app := create_app())
    path, headers = f"{root}/chat/completions/", {"origin": origin}
    async with app.router.lifespan_context(app), client_for(outer) as client:
        preflight = await client.options(path, headers=headers | {"access-control-request-method": "POST"})
        reply = await client.post(path, json=question("chat", GEMINI), headers=headers | key("boss"))
        assert (await client.get(f"{root}/models", headers=key("boss"))).json()["object"] == "list"
    assert ending("chat", reply) == "stop"
    assert [each.headers["access-control-allow-origin"] for each in (preflight, reply)] == [origin] * 2


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("/v1/audio/translations", "with an `input_audio` part, at POST /v1/chat/completions."),
        ("/moderations", "set `safety_settings` at POST /v1/chat/completions."),
        ("/v1/images/variations", "POST /v1/images/edits with a prompt that says how."),
        ("/v1/videos", "POST /v1beta/interactions with a video model."),
        ("/v1/videos/video_1/remix", "POST /v1beta/interactions with a video model."),
        ("/v1/embedding", "Did you mean POST /v1/embeddings?"),
        *((f"/v1/{name}", f"{name}. Its routes are listed at /docs.") for name in ("conversations", "realtime")),
    ],
)
def test_a_route_that_is_not_served_gets_advice_that_fits(gateway, path, advice):
    reply = gateway.http.post(path)
    assert (reply.status_code, code(reply)) == (404, "unknown_route")
    assert reply.json()["error"]["message"].endswith(advice)


def test_the_advice_works(gateway, vertex):
    def say(model, part=None, **fields):
        content = [{"type": "text", "text": "Hello"}, *filter(None, [part])]
        return gateway.chat(model, content, **fields).json()["choices"][0]["message"]

    assert say("gemini-3.1-flash-image")["images"]
    audio = say("gemini-3.8-flash-tts", audio={"voice": "Kore", "format": "wav"})["audio"]["data"]
    assert say(GEMINI, {"type": "input_audio", "input_audio": {"data": audio, "format": "wav"}})["content"]
    assert say(GEMINI, {"type": "file", "file": {"file_data": "data:application/pdf;base64,JVBERi0="}})["content"]
    filters = [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_LOW_AND_ABOVE"}]
    assert say(GEMINI, safety_settings=filters)["content"]
    assert vertex.last()["body"]["safetySettings"] == filters


@pytest.mark.parametrize(
    ("kind", "suits"),
    [
        ("image", lambda profile: profile.image_sizes),
        ("speech", lambda profile: profile.outputs == ("audio",)),
        ("transcription", lambda profile: profile.transcribes_seconds),
    ],
)
def test_an_unknown_model_is_shown_an_alias_that_suits(gateway, kind, suits):
    router = gateway.parts.router
    with pytest.raises(ApiError) as refusal:
        router.route("theirs-1", kind)
    (example,) = re.findall(r"models: \{theirs-1: (.+?)\}", refusal.value.message)
    assert suits(router.route(example).model.profile)
