"""What goes to Vertex, and what is refused."""

import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapters.core.errors import ApiError
from adapters.fronts import responses
from tests.responses.client import WEATHER, create, of_type, post, read, text_of, user
from tests.support.servers import CLAUDE, GEMINI, OPEN
from tests.support.tasks import named_keys

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE = {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}", "detail": "auto"}
CALL = {"type": "function_call", "call_id": "c1", "name": "get_weather", "arguments": ""}
SEARCH = {"type": "web_search"}


def test_instructions_and_media(gateway, vertex):
    content = [
        {"type": "input_text", "text": "Look"},
        IMAGE,
        {"type": "input_file", "filename": "a.pdf", "file_data": "JVBERi0x"},
        {"type": "input_file", "file_url": "gs://bucket/b.pdf"},
        {"type": "input_audio", "input_audio": {"data": "UklGRg==", "format": "wav"}},
    ]
    create(gateway, model=GEMINI, instructions="One.", input=[{"role": "developer", "content": "Two."}, user(content)])
    body = vertex.last()["body"]
    assert [part["text"] for part in body["systemInstruction"]["parts"]] == ["One.", "Two."]
    sent = [part.get("inlineData") or part["fileData"] for part in body["contents"][0]["parts"][1:]]
    assert [part["mimeType"] for part in sent] == ["image/png", "application/pdf", "application/pdf", "audio/wav"]


def test_an_image_in_a_tool_result(gateway, vertex):
    result = {"type": "function_call_output", "call_id": "c1", "output": [IMAGE]}
    create(gateway, model=CLAUDE, input=[user("Hi"), CALL, result], tools=[WEATHER])
    assert vertex.last()["body"]["messages"][-1]["content"][0]["content"][0]["source"]["data"] == PNG


@pytest.mark.parametrize(
    ("fields", "param", "named"),
    [
        *[
            ({"tools": [WEATHER, {"type": kind}]}, "tools[1]", kind)
            for kind in ("file_search", "code_interpreter", "mcp", "computer", "shell")
        ],
        ({"tools": [{"type": "tool_search"}]}, "tools", "tool_search"),
        ({"background": True}, "background", "background"),
        ({"conversation": "conv_1"}, "conversation", "previous_response_id"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt", "instructions"),
        ({"input": None}, "input", "Missing"),
        ({"input": [{"type": "mcp_call"}]}, "input[0]", "mcp_call"),
        ({"input": [user([{"type": "input_image", "file_id": "file-1"}])]}, "input[0].content[0]", "no file"),
        ({"input": [user([{"type": "input_text"}])]}, "input[0].content[0].text", "Missing"),
        ({"input": [user("Hi"), CALL]}, "input", "c1"),
        ({"tools": [{"type": "image_generation"}]}, "tools.image_generation", "does not produce image"),
        ({"tools": [SEARCH], "tool_choice": SEARCH}, "tool_choice", "web_search"),
        ({"tools": [SEARCH], "model": OPEN}, "tools.web_search", "cannot search"),
        ({"tools": [{**SEARCH, "external_web_access": False}]}, "tools", "external_web_access"),
        ({"tools": [{**SEARCH, "filters": {"allowed_domains": ["a.org"]}}]}, "tools.web_search", "domains"),
        ({"text": {"format": {"type": "json_schema", "schema": {"$ref": "#/gone"}}}}, "text.format", "schema"),
        ({"top_logprobs": 2}, "top_logprobs", "logprobs"),
    ],
)
def test_refused_by_name(gateway, vertex, fields, param, named):
    reply = post(gateway, **{"model": GEMINI, "input": "Hi", **fields})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)
    assert named in reply.json()["error"]["message"]
    assert vertex.requests() == []


@pytest.mark.parametrize(
    ("model", "is_live", "searches"),
    [(GEMINI, True, True), (CLAUDE, True, True), (OPEN, True, False), ("gemini-2.5-pro", True, False),
     (GEMINI, False, False), (CLAUDE, False, False)],
)  # fmt: skip
def test_search_beside_other_tools_is_an_offer(gateway, vertex, model, is_live, searches):
    vertex.allow("web_search")
    reply = post(gateway, model=model, input="Hi", tools=[WEATHER, {**SEARCH, "external_web_access": is_live}])
    read(reply)
    assert ("search" in json.dumps(vertex.last()["body"]["tools"]).lower()) == searches
    assert reply.headers.get("x-gateway-adjusted") == (None if searches else "tools.web_search")


def test_tool_choice(gateway, vertex):
    note = {"type": "custom", "name": "note"}
    options = {"model": GEMINI, "input": "Hi", "tools": [WEATHER, note, SEARCH]}
    for choice in (note, {"type": "allowed_tools", "mode": "required", "tools": [note]}):
        assert of_type(create(gateway, tool_choice=choice, **options), "custom_tool_call")[0]["name"] == "note"
    assert "You said: Hi" in text_of(create(gateway, tool_choice="none", **options))
    assert not any("googleSearch" in json.dumps(request["body"]) for request in vertex.requests())


def test_what_is_dropped_is_named(gateway, vertex):
    foreign = {"type": "reasoning", "summary": [], "encrypted_content": "gAAAAAB"}
    dropped = {"truncation": "auto", "n": 3, "api_key": "secret", "text": {"verbosity": "low"}}
    reply = post(gateway, model=OPEN, input=[user("Hi"), foreign, user("Again")], min_p=0.1, **dropped)
    named = set(reply.headers["x-gateway-adjusted"].split(", "))
    assert named == {"truncation", "n", "api_key", "text.verbosity", "encrypted_content"}
    assert vertex.last()["body"].keys() == {"model", "messages", "min_p"}


def test_an_alias_gives_defaults_in_chats_words(serve, vertex):
    safety = [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "OFF"}]
    defaults = {"reasoning_effort": "low", "max_tokens": 900, "temperature": 0.5, "google": {"safety_settings": safety}}
    gateway = serve(models={"gpt-5*": {"model": "gemini-3.5-flash", "defaults": defaults}})

    def sent(**fields):
        reply = post(gateway, model="gpt-5.5", input="Hi", **fields)
        assert (read(reply)["model"], reply.headers.get("x-gateway-adjusted")) == ("gpt-5.5", None)
        body = vertex.last()["body"]
        assert body["safetySettings"] == safety
        config = body["generationConfig"]
        return config["thinkingConfig"]["thinkingLevel"], config["maxOutputTokens"], config["temperature"]

    assert sent(reasoning={"summary": "auto"}) == ("LOW", 900, 0.5)
    assert sent(reasoning={"effort": "high"}, max_output_tokens=800, temperature=0) == ("HIGH", 800, 0)


def test_a_keys_limits_apply(serve):
    gateway, headers = serve(keys=named_keys(team={"models": [GEMINI], "daily_budget_usd": 0})), {"x-api-key": "team"}
    codes = [post(gateway, headers, model=model, input="Hi").json()["error"]["code"] for model in (CLAUDE, GEMINI)]
    assert codes == ["model_not_allowed", "insufficient_quota"]


def test_docs_describe_the_request(gateway):
    assert "previous_response_id" in gateway.http.get("/openapi.json").text


FULL = {
    "model": "m",
    "input": [
        user([IMAGE, {"type": "input_file", "file_url": "gs://b/a.pdf"}, {"type": "input_text", "text": "Hi"}]),
        {"type": "reasoning", "summary": [{"text": "Hm"}], "encrypted_content": "vgw1.x"},
        {**CALL, "namespace": "files"},
        {"type": "function_call_output", "call_id": "c1", "output": "Sunny"},
        {"type": "tool_search_call", "call_id": "c2", "arguments": {}},
        {"type": "tool_search_output", "call_id": "c2", "tools": [WEATHER]},
        {"type": "image_generation_call", "result": PNG, "output_format": "png"},
    ],
    "tools": [
        {"type": "namespace", "name": "n", "tools": [{"type": "custom", "name": "c", "format": {"definition": "a"}}]},
        {"type": "tool_search", "execution": "client"},
        {**SEARCH, "filters": {"allowed_domains": ["a.org"]}, "user_location": {"city": "Oslo"}},
        WEATHER,
    ],
    "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "custom", "name": "c"}]},
    "text": {"format": {"type": "json_schema", "name": "a", "schema": {}}},
    "reasoning": {"effort": "low"},
}
FIELDS = ["type", "name", "namespace", "id", "tools", "strict", "parameters", "mime_type", "description", "format"]


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for child in value.values() if isinstance(value, dict) else value:
            yield from containers(child)


@settings(max_examples=1500)
@given(st.randoms(use_true_random=True))
def test_any_damage_is_a_400_or_harmless(dice):
    body = json.loads(json.dumps(FULL))
    place = dice.choice([each for each in containers(body) if each])
    key = dice.randrange(len(place)) if isinstance(place, list) else dice.choice([*place, *FIELDS])
    place[key] = dice.choice([None, 7, "", "x", [], [7], {}, {"a": 1}, True])
    try:
        request, items = responses.check(body)
        conversation, _ = responses.decode(request, [], items)
    except ApiError as error:
        assert error.status == 400
        assert error.param
    else:
        assert all(type(tool.name) is str and orjson.loads(tool.parameters) for tool in conversation.tools)
