import base64
import re
from pathlib import Path

import jsonschema
import pytest

import gateway as package
from gateway.app import create_app
from gateway.http.examples import EXAMPLES
from gateway.server.demo import emulated
from gateway.server.demo_past import HABITS
from gateway.settings import Source
from tests.spend.support import key, keys
from tests.support.fronts import question
from tests.support.loops import WEATHER
from tests.support.servers import UPSTREAMS, wait_until

FOLDER = Path(package.__file__).parent / "console"
FILES = sorted(file.relative_to(FOLDER) for file in FOLDER.rglob("*.*"))


def test_the_files_are_open_and_under_the_policy(serve):
    served = serve(api_keys=["secret"])
    for path in ["/ui", "/docs", *(f"/ui/{file}" for file in FILES if file.suffix != ".html")]:
        reply = served.http.get(path)
        assert reply.status_code == 200
        assert reply.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
        assert "unsafe" not in reply.headers["content-security-policy"]
        assert not re.search(r"https?://(?!www\.w3\.org/2000/svg)", reply.text)


@pytest.mark.parametrize(("path", "end"), [("/", "/ui"), ("/ui/", "/ui"), ("/docs/", "/docs")])
def test_where_people_land(gateway, path, end):
    reply = gateway.http.get(path, follow_redirects=True)
    assert (reply.status_code, reply.url.path) == (200, end)


@pytest.mark.parametrize(
    "name", ["absent.js", "..%2Fapp.py", "%2e%2e", "shared", "shared/..%2F..%2Fapp.py", "console.html"]
)
def test_no_other_file_is_served(gateway, name):
    assert gateway.http.get(f"/ui/{name}").status_code == 404


def test_the_document_has_every_route_but_the_pages(gateway):
    paths = gateway.http.get("/openapi.json").json()["paths"]
    operations = [operation for methods in paths.values() for operation in methods.values()]
    endpoints = create_app(gateway.parts).endpoints
    assert len(operations) == sum(each.handler.__module__ != "gateway.apis.console.routes" for each in endpoints)
    assert len({operation["operationId"] for operation in operations}) == len(operations)


def test_the_document_says_which_bodies_are_forms(gateway):
    paths = gateway.http.get("/openapi.json").json()["paths"]
    json, form = "application/json", "multipart/form-data"
    takes = {"/v1/files": [form], "/v1/images/edits": [json, form], "/v1/embeddings": [json]}
    assert {path: [*paths[path]["post"]["requestBody"]["content"]] for path in takes} == takes


def test_a_listed_model_says_what_it_is_for(serve):
    wanted = {"painter": "image", "gemini-3.8-flash": "chat", "gemini-3.8-flash-tts": "speech"}
    listed = serve(models={"painter": {"model": "gemini-3.1-flash-image"}}).http.get("/v1/models").json()["data"]
    assert {model["id"]: model["purpose"] for model in listed if model["id"] in wanted} == wanted


def test_the_document_is_right_about_keys_and_errors(serve):
    served = serve(api_keys=["secret"])
    for path, methods in served.http.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            reply = served.http.request(method, re.sub(r"{\w+}", "x", path))
            assert (reply.status_code == 401) == bool(operation["security"]), path
            if operation["security"]:
                example = operation["responses"]["default"]["content"]["application/json"]["example"]
                assert reply.json()["error"].keys() == example["error"].keys(), path


@pytest.mark.parametrize("fields", [{}, {"n": 0}, {"reasoning_effort": "lots"}, {"stop": ["a"]}, {"messages": []}])
def test_the_chat_schema_agrees_with_the_route(gateway, fields):
    document = gateway.http.get("/openapi.json").json()
    schema = document["paths"]["/v1/chat/completions"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    body = {"model": "gemini-3.8-flash", "messages": [{"role": "user", "content": "Hi"}], **fields}
    is_valid = jsonschema.Draft202012Validator(schema | {"components": document["components"]}).is_valid(body)
    assert is_valid == gateway.http.post("/v1/chat/completions", json=body).is_success


def test_the_demos_sample_teams_have_budgets_unless_there_is_a_settings_file(tmp_path):
    (file := tmp_path / "settings.yaml").write_text("teams: {ours: {}}")
    with emulated(Source()) as plain, emulated(Source(file)) as configured:
        assert {name for name, team in plain.load().teams.items() if team.budgets} == {
            each.payer.team for each in HABITS
        }
        assert [*configured.load().teams] == ["ours"]


def test_the_documents_examples_work(serve):
    served = serve(keys=keys())
    paths = served.http.get("/openapi.json").json()["paths"]
    for path in EXAMPLES:
        example = paths[path]["post"]["requestBody"]["content"]["application/json"]["example"]
        assert served.http.post(path, json=example, headers=key("boss")).status_code == 200, path


def test_real_replies_fit_the_document(serve):
    served = serve(keys=keys(ann={"daily_budget_usd": 100}), teams={"support": {}})
    served.http.headers.update(key("ann"))
    document, seen = served.http.get("/openapi.json").json(), set()

    def call(method, path, body=None, **parameters):
        reply = served.http.request(method, path.format(**parameters), json=body)
        schema = document["paths"][path][method]["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(reply.raise_for_status().json(), schema | {"components": document["components"]})
        seen.add(schema.get("$ref"))
        return reply.json()

    for model in UPSTREAMS:
        call("post", "/v1/chat/completions", question("chat", model, tools=[WEATHER], reasoning_effort="low"))
        call("post", "/v1/messages", question("messages", model))
        call("post", "/v1/messages/count_tokens", question("messages", model))
        call("post", "/v1/completions", {"model": model, "prompt": "Hi"})
        call("post", "/v1/explain", question("chat", model))
        stored = call("post", "/v1/responses", question("responses", model))["id"]
    call("get", "/v1/responses/{response_id}/input_items", response_id=stored)
    call("delete", "/v1/responses/{response_id}", response_id=stored)
    call("post", "/v1/embeddings", {"model": "gemini-embedding-2", "input": "Hi"})
    call("post", "/v1/images/generations", {"prompt": "A sun", "quality": "low"})
    call("post", "/v1/rerank", EXAMPLES["/v1/rerank"])
    task = call("post", "/v1/interactions", {"model": "gemini-omni-1.2-flash", "input": "[seconds=0]"})["id"]
    call("get", "/v1/tasks/{id}", id=task)
    call("get", "/v1/models/{model}", model=UPSTREAMS[0])
    call("get", "/v1beta/models/{model}", model=UPSTREAMS[0])
    for path in ("/v1/tasks", "/v1/models", "/v1beta/models", "/v1/publishers/google/models", "/v1/usage", "/readyz"):
        call("get", path)
    for path in ("/v1/audio/voices", "/v1/audio/models"):
        call("get", path)
    speech = served.http.post("/v1/audio/speech", json={"input": "Hello"}).content
    call("post", "/v1/audio/transcriptions", {"input_audio": {"data": base64.b64encode(speech).decode()}})
    file = served.http.post("/v1/files", data={"purpose": "batch"}, files={"file": b"{}"}).json()["id"]
    call("post", "/v1/batches", {"input_file_id": file, "endpoint": "/v1/chat/completions"})
    call("post", "/v1/messages/batches", {"requests": [{"custom_id": "a", "params": EXAMPLES["/v1/messages"]}]})
    for path in ("/v1/files", "/v1/batches", "/v1/messages/batches"):
        call("get", path)
    call("get", "/v1/files/{file_id}", file_id=file)
    call("delete", "/v1/files/{file_id}", file_id=file)
    served.http.headers.update(key("boss"))
    call("post", "/v1/keys", {"name": "bob", "expires": "2999-01-01", "per_user": {"concurrency": 1}})
    call("patch", "/v1/keys/{name}", {"concurrency": 2}, name="bob")
    call("get", "/v1/keys")
    call("delete", "/v1/keys/{name}", name="bob")
    call("post", "/v1/teams", {"name": "shop", "concurrency": 1})
    call("patch", "/v1/teams/{name}", {"concurrency": 2}, name="shop")
    call("get", "/v1/teams/{name}", name="shop")
    call("delete", "/v1/teams/{name}", name="shop")
    for path in ("/v1/key_changes", "/v1/teams", "/v1/me", "/v1/capacity"):
        call("get", path)
    call("get", "/v1/usage/retirements")
    served.http.headers["x-capture-secret"] = call("put", "/v1/captures/{caller}", {"minutes": 1}, caller="ann")[
        "secret"
    ]
    captured = served.chat(headers=key("ann")).headers["x-request-id"]
    wait_until(lambda: served.http.get(f"/v1/requests/{captured}/bodies").is_success)
    for path in ("/v1/requests", "/v1/requests/{id}", "/v1/requests/{id}/bodies", "/v1/captures"):
        call("get", path, id=captured)
    call("delete", "/v1/captures/{caller}", caller="ann")

    replies = [
        each["responses"]["200"]["content"] for methods in document["paths"].values() for each in methods.values()
    ]
    assert all(replies)
    assert {each.get("application/json", {}).get("schema", {}).get("$ref") for each in replies} == seen
