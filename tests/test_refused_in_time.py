"""What the request alone shows cannot work is refused before Vertex is paid."""

import orjson
import pytest

from adapters.schema import Fitter, FittingPaused, SchemaError, fitting, validation, violation
from tests.support.fronts import FRONTS, post
from tests.support.servers import GEMINI

EMAIL = r"^[\w-\.]+@([\w-]+\.)+[\w-]{2,4}$"
SPEECH = "gemini-3.8-flash-tts"


def holding(inner, **more):
    return {"type": "object", "properties": {"to": inner}, "required": ["to"], **more}


def strictly(front, use, schema):
    named = {"name": "send", "strict": True}
    tool, wanted = {**named, "parameters": schema}, {**named, "schema": schema}
    return {
        ("chat", "tool"): {"tools": [{"type": "function", "function": tool}]},
        ("responses", "tool"): {"tools": [{"type": "function", **tool}]},
        ("messages", "tool"): {"tools": [{**named, "input_schema": schema}]},
        ("chat", "format"): {"response_format": {"type": "json_schema", "json_schema": wanted}},
        ("responses", "format"): {"text": {"format": {"type": "json_schema", **wanted}}},
        ("messages", "format"): {"output_config": {"format": {"type": "json_schema", "schema": schema}}},
    }[front, use]


def assert_refused(response, vertex, words):
    assert (response.status_code, len(vertex.requests())) == (400, 0)
    assert words in response.json()["error"]["message"]


@pytest.mark.parametrize("use", ["tool", "format"])
@pytest.mark.parametrize("front", FRONTS)
def test_the_usual_email_pattern_is_checked(gateway, vertex, front, use):
    for value in ({"to": "nobody"}, {"to": "a-b.c@d.org"}):
        call = {"calls": [{"name": "send", "arguments": value}]}
        vertex.script({"reply": call if use == "tool" else {"text": orjson.dumps(value).decode()}})
    response = post(gateway, front, GEMINI, **strictly(front, use, holding({"type": "string", "pattern": EMAIL})))
    assert response.status_code == 200 and "a-b.c@d.org" in response.text


@pytest.mark.parametrize("use", ["tool", "format"])
@pytest.mark.parametrize("front", FRONTS)
def test_a_schema_that_cannot_be_checked(gateway, vertex, front, use):
    response = post(gateway, front, GEMINI, **strictly(front, use, holding({"type": "string", "pattern": "(a"})))
    assert_refused(response, vertex, "#/properties/to/pattern cannot be checked")


def test_a_schema_that_is_not_checked_may_have_any_pattern(gateway):
    tool = {"name": "send", "parameters": holding({"type": "string", "pattern": "(a"})}
    assert gateway.chat(tools=[{"type": "function", "function": tool}]).status_code == 200


def test_alternatives_that_overlap_for_any_value(gateway, vertex):
    links = {f"d{n}": {"oneOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(15)}
    schema = holding({"$ref": "#/$defs/d0"}, **{"$defs": {**links, "d15": {"type": "string", "pattern": "a"}}})
    assert_refused(gateway.chat(**strictly("chat", "tool", schema)), vertex, "overlapping alternatives")


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^[\w-.]+$", "a-.", "a,"),
        (r"^[+-\d]+$", "+-1", ","),
        (r"^[^\s-_]$", "a", "-"),
        (r"^[\d-a-c]+$", "1-ac", "b"),
        (r"^[\p{L}-_]+$", "é-_", "1"),
        (r"^[\<-\>\é]+$", "<=>é", "\\"),
        (r"^[\0-\37]\012$", "\x1f\n", " \n"),
        (r"^\${\w{2}}$", "${ab}", "${a}"),
        (r"^{{a}}$", "{{a}}", "{a}"),
        (r"^\\{2}\u{e9}$", "\\\\é", "\\{2}é"),
        (r"^a{,2}$", "aa", "aaa"),
        (r"(?a)\A(?P<x>\w)(?#again)(?P=x)\Z", "aa", "ab"),
    ],
)
def test_lenient_syntax(pattern, good, bad):
    schema = orjson.dumps({"pattern": pattern})
    assert violation(schema, good) is None and violation(schema, bad)
    schema = orjson.dumps({"patternProperties": {pattern: {}}, "additionalProperties": False})
    assert violation(schema, {good: 1}) is None and violation(schema, {bad: 1})


def test_two_spellings_of_a_property_pattern_both_hold():
    schema = orjson.dumps({"patternProperties": {"a{": {"minimum": 1}, r"a\{": {"maximum": 1}}})
    assert [violation(schema, {"a{": n}) is None for n in range(3)] == [False, True, False]


def test_a_schema_that_comes_again_is_not_compiled_again(monkeypatch):
    source = orjson.dumps(holding({"pattern": "again"}))
    for _ in range(2):
        Fitter().require_checkable(source)
    monkeypatch.delattr(validation, "_compile")
    Fitter().require_checkable(source)


def test_small_schemas_with_costly_patterns_take_turns_and_have_a_limit(monkeypatch):
    sources, progress, pauses = [orjson.dumps({"pattern": f"^.{{1,255}}{n}"}) for n in range(40)], {}, 0
    monkeypatch.setattr(fitting, "COMPILED_BYTES_PER_REQUEST", 30 * 2**20)
    with pytest.raises(SchemaError, match="together"):
        while True:
            try:
                list(map(Fitter(progress).require_checkable, sources))
                break
            except FittingPaused:
                pauses += 1
    assert pauses >= 2 and len(progress) < len(sources)


@pytest.mark.parametrize("front", ["responses", "messages"])
def test_speech_on_a_front_that_cannot_hold_it(gateway, vertex, front):
    assert_refused(post(gateway, front, SPEECH), vertex, "/v1/chat/completions")
    asked = {"response_modalities": ["AUDIO"]}
    assert_refused(post(gateway, front, "gemini-9-voice", google=asked), vertex, "/v1/chat/completions")


def test_a_fallback_that_speaks_is_passed_over(serve, vertex):
    gateway = serve(models={"main": {"model": GEMINI, "fallbacks": [SPEECH]}})
    vertex.script({"status": 503})
    assert post(gateway, "responses", "main").status_code == 200
    assert not any(SPEECH in request["path"] for request in vertex.requests())


def test_speech_is_never_json(gateway, vertex):
    schema = holding({"type": "string", "pattern": "a"})
    assert_refused(gateway.chat(SPEECH, **strictly("chat", "format", schema)), vertex, "writes no text")


def test_an_input_with_more_words_than_the_model_has_tokens(gateway, vertex):
    body = {"model": "text-embedding-005", "input": ["short", "word " * 2049]}
    assert_refused(gateway.http.post("/v1/embeddings", json=body), vertex, "input[1] is longer")
    assert gateway.http.post("/v1/embeddings", json={**body, "auto_truncate": True}).status_code == 200
