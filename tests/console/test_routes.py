import re
from pathlib import Path

import jsonschema
import pytest

import gateway as package
from gateway.app import create_app

FILES = sorted((Path(package.__file__).parent / "console").iterdir())


def test_the_files_are_open_and_under_the_policy(serve):
    served = serve(api_keys=["secret"])
    for path in ["/ui", "/docs", *(f"/ui/{file.name}" for file in FILES if file.suffix != ".html")]:
        reply = served.http.get(path)
        assert reply.status_code == 200
        assert reply.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
        assert "unsafe" not in reply.headers["content-security-policy"]
        assert not re.search(r"https?://(?!www\.w3\.org/2000/svg)", reply.text)


@pytest.mark.parametrize(("path", "end"), [("/", "/ui"), ("/ui/", "/ui"), ("/docs/", "/docs")])
def test_where_people_land(gateway, path, end):
    reply = gateway.http.get(path, follow_redirects=True)
    assert (reply.status_code, reply.url.path) == (200, end)


@pytest.mark.parametrize("name", ["absent.js", "..%2Fapp.py", "%2e%2e", "console.html"])
def test_no_other_file_is_served(gateway, name):
    assert gateway.http.get(f"/ui/{name}").status_code == 404


def test_the_document_has_every_route_but_the_pages(gateway):
    paths = gateway.http.get("/openapi.json").json()["paths"]
    operations = [operation for methods in paths.values() for operation in methods.values()]
    endpoints = create_app(gateway.parts).endpoints
    assert len(operations) == sum(each.handler.__module__ != "gateway.apis.console.routes" for each in endpoints)
    assert len({operation["operationId"] for operation in operations}) == len(operations)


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
