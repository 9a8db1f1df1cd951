import re

import orjson
import pytest
from pydantic import ValidationError

from adapters.core.errors import ApiError
from gateway.guard.identity import IdentityGuard
from gateway.settings.identity import IdentitySettings

NAME = "projects/p/locations/global/things/1"
FILE = "gs://bucket/team/a.png"
HOOK = "https://hooks.example/done"
SIGNATURE = "?X-Goog-Credential=c&X-Goog-Expires=60&X-Goog-Signature=abc"


def check(body, **allowed):
    return IdentityGuard(IdentitySettings(**allowed)).check(body)


def refusal(body, **allowed):
    """The setting that the refusal names, if there is one."""
    try:
        assert check(body, **allowed) == {}
    except ApiError as error:
        assert error.status == 403
        return re.search(r"identity\.(\w+)\.$", error.message)[1]
    return None


def snake_case(value):
    if isinstance(value, dict):
        return {re.sub("([A-Z])", r"_\1", key).lower(): snake_case(each) for key, each in value.items()}
    return [snake_case(each) for each in value] if isinstance(value, list) else value


def part(**fields):
    return {"contents": [{"role": "user", "parts": [fields]}]}


def file(uri):
    return part(fileData={"mimeType": "image/png", "fileUri": uri})


def block(**fields):
    return {"messages": [{"role": "user", "content": [fields]}]}


def tool(**fields):
    return {"tools": [fields]}


def auth(**fields):
    return tool(googleMaps={"authConfig": fields})


USES = {
    ("gcs_read", FILE): [
        file(FILE),
        {"contents": {"parts": {"fileData": {"fileUri": FILE}}}},
        {"systemInstruction": {"parts": [{"fileData": {"fileUri": FILE}}]}},
        part(functionResponse={"response": {}, "parts": [{"fileData": {"fileUri": FILE}}]}),
        part(fieldOfTheFuture=FILE),
        block(type="image_url", image_url={"url": FILE}),
        block(type="image_url", image_url=FILE),
        block(type="input_audio", input_audio={"data": FILE}),
        block(type="tool_result", content=[{"type": "image", "source": {"type": "url", "url": FILE}}]),
        {"content": {"parts": [{"fileData": {"fileUri": FILE}}]}},
        {"instances": [{"image": {"gcsUri": FILE}}]},
        {"input": [{"type": "user_input", "content": [{"type": "video", "uri": FILE}]}]},
        {"input": [{"type": "function_result", "result": [{"type": "image", "uri": FILE}]}]},
        {"environment": {"type": "remote", "sources": [{"type": "gcs", "source": FILE}]}},
    ],
    ("gcs_write", FILE): [
        {"parameters": {"storageUri": FILE}},
        {"response_format": [{"type": "video", "delivery": "uri", "gcs_uri": FILE}]},
        {"generationConfig": {"responseFormat": [{"video": {"gcsUri": FILE}}]}},
        {"generationOutputConfig": {"outputUriPrefix": FILE}},
        {"parameters": {"storageUri": f"https://storage.googleapis.com/bucket/team/a.png{SIGNATURE}"}},
    ],
    ("cached_contents", NAME): [{"cachedContent": NAME}, {"extra_body": {"google": {"cachedContent": NAME}}}],
    ("cached_contents", "123"): [{"cachedContent": "123"}, {"cachedContent": 123}],
    ("retrieval_stores", NAME): [
        tool(retrieval={"vertexRagStore": {"ragResources": [{"ragCorpus": NAME}]}}),
        tool(retrieval={"vertexRagStore": {"ragCorpora": [NAME]}}),
        tool(retrieval={"vertexAiSearch": {"engine": NAME, "dataStoreSpecs": [{"dataStore": NAME}]}}),
        tool(type="retrieval", vertex_ai_search_config={"datastores": [NAME]}),
        tool(fileSearch={"fileSearchStoreNames": [NAME]}),
        {"extra_body": {"google": tool(retrieval={"vertexAiSearch": {"datastore": NAME}})}},
    ],
    ("webhooks", HOOK): [{"webhookConfig": {"uris": [HOOK, f"{HOOK}?job=1"]}}],
    ("webhooks", NAME): [{"parameters": {"pubsubTopic": NAME}}],
    ("endpoints", "42"): [{"model": "projects/p/locations/l/endpoints/42"}, {"model": "42"}],
    ("resources", NAME): [
        {"modelArmorConfig": {"promptTemplateName": NAME}},
        auth(apiKeyConfig={"apiKeySecret": NAME}),
        auth(googleServiceAccountConfig={"serviceAccount": NAME}),
        {"agent": NAME},
        {"environment": NAME},
        {"environment": {"env": {"labels": {"credential": NAME}}}},
        {"fieldOfTheFuture": [[NAME]]},
    ],
    ("resources", "default-service-account"): [auth(googleServiceAccountConfig={})],
    ("resources", "OIDC_AUTH"): [auth(authType="OIDC_AUTH")],
    ("resources", "bigquery"): [{"agent_config": {"enable_bigquery_tool": True}}],
    ("resources", "bq://p.d.t"): [file("bq://p.d.t")],
    ("resources", "https://bigquery.googleapis.com"): [
        tool(type="mcp_server", url="https://bigquery.googleapis.com/mcp")
    ],
}


@pytest.mark.parametrize("spelling", [dict, snake_case])
@pytest.mark.parametrize(
    ("setting", "entry", "body"), [(*use, body) for use, bodies in USES.items() for body in bodies]
)
def test_only_the_named_setting_allows_a_use(setting, entry, body, spelling):
    others = {name: ["*"] for name in IdentitySettings.model_fields if name != setting}
    assert refusal(spelling(body), **others) == setting
    assert refusal(spelling(body), **{setting: [entry]}) is None


@pytest.mark.parametrize(
    "form",
    [
        "gs://{}/team/a",
        " GS://{}/team/a",
        "https://storage.googleapis.com/{}/team/a",
        "HTTP://Storage.GoogleApis.com.:443/{}/team/a?X-Goog-Signature=alone",
        "https://user@storage.googleapis.com/{}/team%2Fa",
        "https://{}.storage.googleapis.com/team/a",
        "https://storage.cloud.google.com/{}/team/a" + SIGNATURE,
        "https://storage.mtls.cloud.google.com/{}/team/a",
        "https://storage.europe-west3.rep.googleapis.com/{}/team/a",
        "https://www.googleapis.com/download/storage/v1/b/{}/o/team%2Fa?alt=media",
        "https://firebasestorage.googleapis.com/v0/b/{}/o/team%2Fa",
    ],
)
def test_every_form_of_a_bucket_url_is_judged_alike(form):
    assert refusal(file(form.format("ours")), gcs_read=["gs://ours/team"]) is None
    assert refusal(file(form.format("theirs")), gcs_read=["gs://ours/team"]) == "gcs_read"


@pytest.mark.parametrize(
    ("entry", "uri"),
    [
        ("gs://ours", "gs://ours-too/a"),
        ("gs://ours/team", "gs://ours/team2/a"),
        ("gs://ours/team", "gs://ours/team?a"),
        ("gs://ours/team/", "gs://ours/Team/a"),
        ("gs://ours/team/", "gs://ours/team/../a"),
        ("gs://ours", "https://storage.googleapis.com/ours/%2e%2e/theirs/a"),
        ("gs://ours", "gs:/theirs/a"),
        ("gs://ours", "theirs/a"),
    ],
)
def test_a_prefix_ends_at_a_boundary(entry, uri):
    assert refusal(file(uri), gcs_read=[entry])


def test_a_webhook_host_ends_at_a_boundary():
    body = {"webhook_config": {"uris": ["https://hooks.example.other.example/?secret=1"]}}
    with pytest.raises(ApiError) as caught:
        check(body, webhooks=["https://hooks.example"])
    assert "secret" not in caught.value.message


MENTION = {"fileUri": FILE, "cachedContent": NAME}
SCHEMA = {"properties": {"fileUri": {"default": FILE}}}


@pytest.mark.parametrize(
    "body",
    [
        part(text=FILE),
        part(functionCall={"name": "f", "args": MENTION}),
        part(functionResponse={"name": "f", "response": MENTION}),
        part(inlineData={"mimeType": "image/jpeg", "data": "/9j/4AAQ"}, thoughtSignature="ab/c"),
        file("https://www.youtube.com/watch?v=1"),
        block(type="image_url", image_url={"url": "data:image/png;base64,AAAA"}),
        block(type="tool_use", input=MENTION),
        block(type="tool_result", content=FILE),
        block(type="web_search_result", url="https://docs.cloud.google.com/a", encrypted_content="x"),
        {"system": FILE, "messages": [{"content": NAME, "tool_calls": [{"function": {"arguments": FILE}}]}]},
        {"input": FILE, "environment": "remote", "labels": {"credential": "x"}},
        {"input": [{"type": "function_call", "arguments": MENTION}, {"result": MENTION}, {"result": FILE}]},
        {"instances": [{"content": FILE, "title": NAME}, {"prompt": FILE}]},
        {"model": "projects/p/locations/global/publishers/google/models/gemini-embedding-2"},
        {"operationName": "projects/p/locations/l/publishers/google/models/veo-3.1/operations/a-1"},
        {"model": "google/gemini-2.0-flash-001", "cachedContent": None},
        {"generationConfig": {"responseJsonSchema": SCHEMA}},
        {"response_format": {"json_schema": {"schema": SCHEMA}}},
        {"output_config": {"format": {"schema": SCHEMA}}},
        {"fieldOfTheFuture": orjson.Fragment(b"{}")},
        tool(functionDeclarations=[{"parametersJsonSchema": SCHEMA}]),
        tool(input_schema=SCHEMA),
        tool(type="function", parameters=SCHEMA),
        tool(type="function", function={"parameters": SCHEMA}),
        tool(computerUse={"environment": "ENVIRONMENT_BROWSER"}),
        auth(authType="API_KEY_AUTH", apiKeyConfig={"apiKeyString": "the caller's own"}),
    ],
)
def test_what_borrows_nothing_passes(body):
    assert refusal(body) is None
    assert refusal(snake_case(body)) is None


@pytest.mark.parametrize(
    ("url", "setting"),
    [
        (f"https://storage.googleapis.com/bucket/a.png{SIGNATURE}", "gcs_read"),
        ("https://firebasestorage.googleapis.com/v0/b/bucket/o/a.png?alt=media&token=t", "gcs_read"),
        ("https://maps.googleapis.com/maps/api/staticmap?key=k", "resources"),
    ],
)
def test_a_url_that_claims_its_own_authority_must_prove_it_or_be_listed(url, setting):
    ((claimed, due),) = check(file(url)).items()
    assert (claimed, due.status, due.message.endswith(f"identity.{setting}.")) == (url, 403, True)
    assert check(file(url), **{setting: ["*"]}) == {}


def test_many_objects_with_fields_of_their_own_are_all_read():
    parts = [{f"field{number}": [[{"x": None}], "text"]} for number in range(4000)]
    assert refusal({"contents": [{"parts": parts}]}) is None
    assert refusal({"contents": [{"parts": [*parts, {"field0": ["text", [{"x": FILE}]]}]}]}) == "gcs_read"


def test_endpoints_are_listed_by_id():
    guard = IdentityGuard(IdentitySettings(endpoints=[42]))
    guard.check({}, "endpoints/42")
    with pytest.raises(ApiError, match=r"identity\.endpoints"):
        guard.check({}, "endpoints/421")


@pytest.mark.parametrize("settings", [{"gcs_read": ["b"]}, {"gcs_write": ["gs://b/*"]}, {"webhooks": [" "]}])
def test_a_mistyped_entry_is_refused(settings):
    with pytest.raises(ValidationError):
        IdentitySettings(**settings)
