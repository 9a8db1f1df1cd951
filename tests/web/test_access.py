"""Who gets in, and what of theirs goes upstream."""

import re

import pytest

from gateway.app import create_app
from tests.support.servers import GEMINI
from tests.support.tasks import named_keys

KEY = "a-client-key"


@pytest.fixture
def keyed(serve):
    return serve(api_keys=[KEY])


@pytest.mark.parametrize(
    "headers",
    [{"authorization": f"bearer  {KEY}"}, {"x-goog-api-key": KEY}, {"authorization": "Bearer other", "x-api-key": KEY}],
)
def test_a_key_comes_in_any_of_three_headers_and_goes_no_further(keyed, vertex, headers):
    assert keyed.chat(headers={**headers, "cookie": "a=b", "x-goog-user-project": "theirs"}).status_code == 200
    assert set(vertex.last()["headers"]) <= {
        "host",
        "authorization",
        "user-agent",
        "accept",
        "accept-encoding",
        "content-type",
        "content-length",
    }
    assert KEY not in str(vertex.last())


def test_every_route_is_closed_but_those_that_reveal_nothing(keyed):
    for endpoint in create_app(keyed.parts).endpoints:
        path = re.sub(r"{.*?}", "x", endpoint.path)
        response = keyed.http.request(endpoint.method, path, headers={"authorization": "Bearer wrong"})
        assert (response.status_code == 401) != endpoint.open, path
        public = r"/|/(healthz|readyz|docs|ui|openapi.json|favicon.ico)(/.*)?|/v1/audio/(voices|models)"
        assert not endpoint.open or re.fullmatch(public, path)


def test_a_path_in_the_host_header_does_not_open_a_route(keyed):
    assert keyed.chat(headers={"host": "localhost/healthz?"}).status_code == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://page.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"host": "rebound.example"},
        {"host": "127.0.0.1.rebound.example:80"},
    ],
)
def test_with_no_keys_a_foreign_page_cannot_spend(gateway, vertex, headers):
    assert gateway.chat(headers=headers).status_code == 403
    assert vertex.requests() == []


def test_with_no_keys_the_gateways_own_pages_and_names_pass(gateway):
    for headers in [{"origin": gateway.url}, {"host": "LOCALHOST:1"}, {"host": "[::1]:8080"}, {"x-api-key": "any"}]:
        assert gateway.chat(headers=headers).status_code == 200


def test_cors_is_an_allow_list(gateway, serve):
    page = {"origin": "https://app.example", "access-control-request-method": "POST"}
    allowing = serve(cors_origins=["https://App.example/"])
    assert "access-control-allow-origin" not in gateway.http.options("/v1/chat/completions", headers=page).headers
    assert allowing.http.options("/v1/chat/completions", headers=page).status_code == 200
    assert allowing.chat(headers=page).headers["access-control-allow-origin"] == page["origin"]


@pytest.mark.parametrize(
    "model",
    [
        "gemini-x/../../x",
        "gemini-x?a=b",
        "gemini-x#a",
        "gemini-x:countTokens",
        "../gemini",
        "gemini-%2e",
        "endpoints/x",
    ],
)
def test_a_model_name_cannot_steer_the_url(gateway, vertex, model):
    assert gateway.chat(model).json()["error"]["code"] == "invalid_model"
    assert vertex.requests() == []


def test_the_body_cannot_choose_the_account(gateway, vertex):
    gateway.chat(api_base="http://127.0.0.1:1", vertex_project="theirs", project="theirs", location="eu")
    assert (
        vertex.last()["path"]
        == f"/v1beta1/projects/test-project/locations/global/publishers/google/models/{GEMINI}:generateContent"
    )


def test_the_google_identity_is_not_lent_once_there_are_keys(gateway, keyed, serve):
    request = {
        "messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "gs://b/a.png"}}]}],
        "headers": {"x-api-key": KEY},
    }
    assert gateway.chat(**request).status_code == 200
    assert "identity.gcs_read" in keyed.chat(**request).json()["error"]["message"]
    assert keyed.chat("endpoints/123", headers=request["headers"]).status_code == 403
    assert serve(api_keys=[KEY], identity={"gcs_read": ["gs://b"]}).chat(**request).status_code == 200


def test_an_allowed_model_is_allowed_under_its_other_spellings_but_not_its_aliases(serve):
    keys = named_keys(team={"models": ["claude-sonnet-4-5"]})
    gateway = serve(keys=keys, models={"pricey": {"model": "claude-sonnet-4-5", "fallbacks": ["claude-opus-5-5"]}})
    names = ["claude-sonnet-4-5@20250929", "claude-sonnet-4-5-20250929", "claude-haiku-4-5", "pricey"]
    assert [gateway.chat(name, headers={"x-api-key": "team"}).status_code for name in names] == [200, 200, 403, 403]
