import json
import re
from pathlib import Path

import pytest

from gateway.auth.digests import digest
from tests.support.emulator import own_headers
from tests.support.servers import CLAUDE, GEMINI, OPEN, UPSTREAMS

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "1_find", "parameters": SCHEMA}}]
FIELDS = [
    {"temperature": 0.3, "seed": 5, "made_up": 1, "user": "me"},
    {"stream": True, "reasoning_effort": "max", "service_tier": "priority"},
    {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False},
    {"response_format": {"type": "json_object"}, "n": 2},
]


def ask(model=GEMINI, content="小狗 says héllo", **fields):
    return {"model": model, "messages": [{"role": "user", "content": content}], **fields}


FIND = {"name": "find", "input_schema": SCHEMA}
OTHER_APIS = [
    ("responses", {"input": "Hi", "instructions": "Be brief.", "temperature": 0.3, "text": {"verbosity": "low"}}),
    ("messages", ask(max_tokens=99, system="Be brief.", stop_sequences=["END"], speed="fast", stream=True)),
    ("messages", ask(max_tokens=99, tools=[FIND], tool_choice={"type": "any"}, anthropic_beta=["novel-2027-01-01"])),
]


def image(url):
    return [{"type": "image_url", "image_url": {"url": url}}]


@pytest.mark.parametrize("model", [*UPSTREAMS, "gemini-3.5-flash"])
@pytest.mark.parametrize("fields", [*FIELDS, {"n": 3}])
def test_the_explanation_is_what_is_then_sent(gateway, vertex, cli, model, fields):
    body = ask(model, **fields)
    explained = gateway.http.post("/v1/explain", json=body).json()
    assert (
        json.loads(cli("explain", "-", "--json", "--config", gateway.file, input=json.dumps(body)).stdout) == explained
    )
    assert not vertex.requests()

    reply = gateway.http.post("/v1/chat/completions", json=body)
    sent = vertex.last()
    assert explained["body"] == sent["body"]
    assert explained["url"].partition("?")[0] == vertex.url + sent["path"]
    assert explained["headers"] == own_headers(sent)
    assert ", ".join(explained["adjusted"]) == reply.headers.get("x-gateway-adjusted", "")
    assert ("n" in explained["emulated"]) == (len(vertex.requests()) > 1)


@pytest.mark.parametrize("body", [ask(CLAUDE, logprobs=True), ask("gpt-4o"), ask("text-embedding-005"), ask(5), {}])
def test_a_refusal_is_the_same_too(gateway, cli, body):
    real = gateway.http.post("/v1/chat/completions", json=body)
    explained = gateway.http.post("/v1/explain", json=body)
    assert (explained.status_code, explained.json()) == (real.status_code, real.json())
    result = cli("explain", "-", "--json", input=json.dumps(body))
    assert (result.exit_code, json.loads(result.stdout)) == (1, real.json())


def test_the_route_keeps_to_keys_allow_lists_and_the_guard_but_uses_no_limit(serve):
    served = serve(keys={"ann": {"digests": [digest(b"k")], "models": ["gemini-*"], "requests_per_minute": 1}})

    def status(body, key="k"):
        return served.http.post("/v1/explain", json=body, headers={"x-api-key": key}).status_code

    assert status(ask(), key="wrong") == 401
    assert status(ask(CLAUDE)) == 403
    assert status(ask(content=image("gs://private/a.png"))) == 403
    assert [status(ask()), status(ask())] == [200, 200]
    assert served.chat(headers={"x-api-key": "k"}).status_code == 200


def test_the_route_restores_signed_thinking_and_the_command_says_that_it_cannot(gateway, vertex, cli):
    (call,) = gateway.chat(tools=TOOLS).json()["choices"][0]["message"]["tool_calls"]
    del call["extra_content"]
    body = ask(tools=TOOLS)
    body["messages"] += [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "Here"},
    ]
    gateway.http.post("/v1/chat/completions", json=body)
    assert gateway.http.post("/v1/explain", json=body).json()["body"] == vertex.last()["body"]
    assert "This command does not" in cli("explain", "-", input=json.dumps(body)).stdout


@pytest.mark.parametrize("model", [GEMINI, CLAUDE, OPEN])
def test_a_lost_record_is_named_as_in_the_reply(gateway, model):
    call = {"id": "call_s" + "0" * 32, "type": "function", "function": {"name": "1_find", "arguments": "{}"}}
    body = ask(model, tools=TOOLS)
    body["messages"] += [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "Here"},
    ]
    assert gateway.http.post("/v1/chat/completions", json=body).headers["x-gateway-adjusted"] == "thinking"
    assert list(gateway.http.post("/v1/explain", json=body).json()["adjusted"]) == ["thinking"]


def test_a_refusal_names_the_parameter_in_the_requests_own_api(gateway):
    wanted = {"type": "json_schema", "name": "reply", "schema": {"type": "str"}}
    body = {"model": GEMINI, "input": "Hi", "text": {"format": wanted}}
    real = gateway.http.post("/v1/responses", json=body).json()
    assert real["error"]["param"] == "text.format"
    assert gateway.http.post("/v1/explain", json=body).json() == real


@pytest.mark.parametrize(("links", "fetched"), [(10, 0), (11, 11)])
def test_more_links_than_gemini_takes_would_be_fetched(cli, links, fetched):
    request = json.dumps(ask(content=image("https://127.0.0.1/cat.jpg") * links))
    assert cli("explain", "-", input=request).stdout.count("would fetch") == fetched


def test_the_command_spreads_extra_body_only_where_the_route_does(gateway, cli):
    body = ask(CLAUDE, max_tokens=9, system="Be brief.", extra_body={"stop_sequences": ["END"]})
    printed = cli("explain", "-", "--json", "--config", gateway.file, input=json.dumps(body)).stdout
    assert json.loads(printed) == gateway.http.post("/v1/explain", json=body).json()


def test_aliases_defaults_and_fallbacks(cli, config):
    file = config(models={"smart": {"model": CLAUDE, "defaults": {"max_tokens": 77}, "fallbacks": [GEMINI]}})
    explained = json.loads(cli("explain", "-", "--json", "--config", file, input=json.dumps(ask("smart"))).stdout)
    assert (explained["model"], explained["body"]["max_tokens"]) == (CLAUDE, 77)
    assert explained["fallbacks"] == [{"model": GEMINI, "project": "test-project", "location": "global"}]


def test_media_is_not_fetched(cli, vertex):
    result = cli("explain", "-", input=json.dumps(ask(CLAUDE, image(f"{vertex.url}/cat.jpg"))))
    assert '"media_type": "image/jpeg"' in result.stdout
    assert "would fetch messages[0].content[0]" in result.stdout
    assert not vertex.requests()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_however_the_file_was_saved(cli, tmp_path, encoding):
    saved = (json.dumps(ask(), indent=2, ensure_ascii=False) + "\n").replace("\n", "\r\n").encode(encoding)
    (tmp_path / "request.json").write_bytes(saved)
    clean = cli("explain", "-", input=json.dumps(ask())).stdout
    assert "小狗 says héllo" in clean
    assert cli("explain", tmp_path / "request.json").stdout == cli("explain", "-", input=saved).stdout == clean


@pytest.mark.parametrize(
    ("name", "stdin", "words"),
    [
        ("-", '{"model": "héllo"}'.encode("cp1252"), "Save it as UTF-8"),
        ("-", b'{"model": 1,}', "Standard input is not valid JSON"),
        ("absent.json", b"", "Cannot read absent.json: No such file"),
    ],
)
def test_a_file_that_cannot_be_read(command, name, stdin, words):
    result = command("explain", name, stdin=stdin)
    assert result.returncode == 2
    assert words in result.stderr.decode()
    assert b"Traceback" not in result.stderr


@pytest.mark.parametrize("model", [*UPSTREAMS, "stand-in"])
@pytest.mark.parametrize(("api", "fields"), OTHER_APIS)
def test_the_other_apis_are_told_by_their_fields(serve, vertex, cli, model, api, fields):
    gateway = serve(models={"stand-in": {"model": CLAUDE, "defaults": {"reasoning_effort": "low"}}})
    body = {**fields, "model": model}
    explained = gateway.http.post("/v1/explain", json=body).json()
    printed = cli("explain", "-", "--json", "--config", gateway.file, input=json.dumps(body)).stdout
    assert (explained["api"], json.loads(printed)) == (api, explained)
    reply, sent = gateway.http.post(f"/v1/{api}", json=body), vertex.requests()[0]
    assert (explained["body"], explained["url"].partition("?")[0]) == (sent["body"], vertex.url + sent["path"])
    assert explained["headers"] == own_headers(sent)
    assert ", ".join(explained["adjusted"]) == reply.headers.get("x-gateway-adjusted", "")


def test_a_body_that_two_apis_take_can_be_named(gateway, vertex, cli):
    body, headers = ask(CLAUDE, max_tokens=9), {"anthropic-version": "2026-10-21"}
    assert "/v1/chat/completions" in cli("explain", "-", input=json.dumps(body)).stdout
    assert "/v1/messages" in cli("explain", "-", "--api", "messages", input=json.dumps(body)).stdout
    gateway.http.post("/v1/messages", json=body, headers=headers)
    explained = gateway.http.post("/v1/explain?api=messages", json=body, headers=headers).json()
    assert explained["body"] == vertex.last()["body"]
    assert gateway.http.post("/v1/explain?api=fax", json=body).json()["error"]["param"] == "api"


def test_only_the_route_reads_stored_responses(gateway, command):
    first = gateway.http.post("/v1/responses", json={"model": GEMINI, "input": "Rosebud"}).json()
    body = {"model": GEMINI, "input": "More", "previous_response_id": first["id"]}
    assert "Rosebud" in gateway.http.post("/v1/explain", json=body).text
    result = command("explain", "-", stdin=json.dumps(body).encode())
    assert (result.returncode, b"Post it to /v1/explain" in result.stderr) == (2, True)


@pytest.mark.parametrize("model", UPSTREAMS[:2] + UPSTREAMS[3:])
def test_long_base64_is_shortened_only_for_people(cli, model):
    data = "QUJD" * 5000
    request = json.dumps(ask(model, image(f"data:image/png;base64,{data}")))
    shown = cli("explain", "-", input=request).stdout
    assert "… (20,000 characters)" in shown
    assert len(shown) < 1000
    assert data in cli("explain", "-", "--json", input=request).stdout


def test_the_human_view_gives_reasons_and_no_control_characters(cli):
    body = ask(CLAUDE, "\x9b[red]", temperature=0.2, **FIELDS[2], **{"\x1b[2J": 1})
    shown = cli("explain", "-", input=json.dumps(body), color=True).stdout
    assert "POST https://aiplatform.googleapis.com/v1/projects/PROJECT/locations/global/publishers/anthropic" in shown
    assert "temperature  this model does not take it" in shown
    assert "tool_choice          the call is asked for in words" in shown
    assert "\\u009b[red]" in shown
    assert "\x1b[2J" not in shown


def test_the_manuals_example(cli):
    page = (Path(__file__).parents[2] / "docs" / "tools.md").read_text(encoding="utf-8")
    request, output = re.search(r"\$ echo '(.*?)' \| vertex-gateway explain -\n(.*?)```", page, re.DOTALL).groups()
    assert cli("explain", "-", input=request).stdout == output


def test_embeddings_are_explained(cli):
    body = {"model": "gemini-embedding-2", "input": "Hi"}
    shown = cli("explain", "-", "--api", "embeddings", input=json.dumps(body)).stdout
    assert "gemini-embedding-2:embedContent" in shown
    assert "/v1/embeddings" in shown
