"""Both audio APIs have what chat has."""

import base64

import pytest

from tests.audio.players import play
from tests.audio.recordings import recording
from tests.audio.test_speech import FILTERS
from tests.audio.test_transcriptions import PAID, left_open
from tests.spend.support import code, grouped, key, keys, usage
from tests.support.servers import GEMINI, gateway_in_thread, settings_file, wait_until

SPEAKER, LISTENER = "gemini-3.8-flash-tts", "gemini-3.5-transcribe"
APIS = {"speech": "tts-1", "transcriptions": "whisper-1"}
pytestmark = pytest.mark.usefixtures("vertex")


@pytest.fixture(scope="module")
def served(emulator_url, tmp_path_factory):
    shared = {"safety_settings": FILTERS}
    speech = {"model": SPEAKER, "fallbacks": [GEMINI, "gemini-3.8-flash-lite-tts"]}
    callers = {"ann": {"labels": {"team": "a"}}, "chatter": {"models": [GEMINI]}}
    callers |= {"thrifty": {"daily_budget_usd": 0.05}}
    for api in APIS:
        callers |= {f"poor-{api}": {"daily_budget_usd": 1e-6}, f"slow-{api}": {"requests_per_minute": 1}}
    settings = {
        "locations": ["us", "eu"],
        "labels": {"app": "gateway"},
        "keys": keys(**callers),
        "profiles": {LISTENER: {"transcribes_seconds": 4}},
        "retries": {"budget": 5, "cool_down_seconds": 0.001},
        "models": {
            "tts-1": speech | {"defaults": shared | {"voice": "Puck", "response_format": "wav", "speed": 2}},
            "whisper-1": {"model": LISTENER, "defaults": shared | {"language": "fr", "response_format": "text"}},
        },
    }
    with gateway_in_thread(settings_file(tmp_path_factory.mktemp("gateway"), emulator_url, settings)) as gateway:
        yield gateway


def ask(served, api, caller="ann", seconds=3, **fields):
    audio = {"data": base64.b64encode(recording("wav", seconds)).decode()}
    own = {"input": "a" * 50} if api == "speech" else {"input_audio": audio}
    return served.http.post(f"/v1/audio/{api}", json={"model": APIS[api], **own, **fields}, headers=key(caller))


def test_an_aliass_defaults_give_way_to_the_client(served, vertex):
    assert play("wav", ask(served, "speech").content).seconds == pytest.approx(1.5, abs=0.03)
    assert "Puck" in str(vertex.last()["body"])
    assert len(ask(served, "speech", response_format="pcm", speed=1).content) == 3 * 48000
    assert ask(served, "transcriptions").text == "This is what the emulator heard\n"
    assert "fr-FR" in str(vertex.last()["body"]["generationConfig"])
    assert ask(served, "transcriptions", response_format="json", language="auto").json()["text"]
    assert vertex.last()["body"]["generationConfig"] == {"audioTranscriptionConfig": {}, "maxOutputTokens": 1096}


@pytest.mark.parametrize("api", APIS)
def test_labels_protections_cost_and_history(served, vertex, api):
    reply = ask(served, api)
    sent = vertex.last()
    assert (sent["body"]["labels"], sent["body"]["safetySettings"]) == ({"app": "gateway", "team": "a"}, FILTERS)
    path = f"/v1/requests/{reply.headers['x-request-id']}"
    wait_until(lambda: served.http.get(path, headers=key("boss")).is_success)
    record = served.http.get(path, headers=key("boss")).json()
    rates = served.parts.prices.rates(sent["model"])
    cost = sum(sent["usage"][side] * rates[side] for side in ("input", "output")) / 1e6 * 1.1
    assert (record["operation"], record["status"], record["cost_usd"]) == (api, 200, pytest.approx(cost))


@pytest.mark.parametrize("api", APIS)
def test_keys_and_limits(served, vertex, api):
    assert ask(served, api, "stranger").status_code == 401
    assert ask(served, api, "chatter").status_code == 403
    assert [ask(served, api, f"slow-{api}").status_code for _ in range(2)] == [200, 429]
    assert len(vertex.requests()) == 1


@pytest.mark.parametrize(("api", "first"), [("speech", 200), ("transcriptions", 429)])
def test_a_budget_is_passed_by_at_most_one_call(served, vertex, api, first):
    """The recording has three pieces, and there is money for one."""
    replies = [ask(served, api, f"poor-{api}", seconds=10) for _ in range(2)]
    assert ([each.status_code for each in replies], code(replies[1])) == ([first, 429], "insufficient_quota")
    assert len(vertex.requests()) == 1
    if api == "transcriptions":
        assert (replies[0].headers["x-should-retry"], PAID in replies[0].text) == ("false", True)
    assert grouped(served, "caller", "cost")[f"poor-{api}",] > 1e-6
    assert not any(row["reserved"] for row in usage(served)["budgets"])


def test_pieces_hold_what_their_length_can_cost_and_are_booked_by_it_if_the_client_leaves(served, vertex):
    """Ten seconds are three pieces. Five cents have room for them all, and for a chat."""
    vertex.script({"model": LISTENER, "stall": 600, "times": None})
    request = served.http.build_request(
        "POST", "/v1/audio/transcriptions", files={"file": recording("wav", 10)}, headers=key("thrifty")
    )
    with left_open(request):
        wait_until(lambda: len(vertex.requests()) == 3)
        limits = [each["body"]["generationConfig"]["maxOutputTokens"] for each in vertex.requests()]
        held = sum(row["reserved"] for row in usage(served)["budgets"])
        assert (10 * 32 * 2 + sum(limits) * 12) / 1e6 * 1.1 < held < 0.05
        chat = {"model": GEMINI, "messages": [{"role": "user", "content": "Hi"}]}
        assert served.http.post("/v1/chat/completions", json=chat, headers=key("thrifty")).status_code == 200
    wait_until(lambda: not served.parts.load.requests)
    row = ("thrifty", LISTENER)
    assert grouped(served, "caller,model", "input_tokens")[row] == pytest.approx(250, abs=3)
    assert grouped(served, "caller,model", "output_tokens")[row] <= 53
    assert not [each for each in vertex.requests() if "countTokens" in each["path"]]


@pytest.mark.parametrize("api", APIS)
def test_failover_stays_within_the_location_that_was_asked_for(served, vertex, api):
    vertex.script({"location": "us", "status": 503, "times": None})
    assert ask(served, api).headers["x-gateway-location"] == "eu"
    before = len(vertex.requests())
    assert ask(served, api, vertex_location="us").status_code == 503
    assert {each["location"] for each in vertex.requests()[before:]} == {"us"}
    assert code(ask(served, api, vertex_location="asia-south1")) == "location_not_allowed"


@pytest.mark.parametrize("api", APIS)
def test_a_shortage_is_waited_out(served, vertex, api):
    vertex.script({"status": 429, "times": 3})
    assert ask(served, api).status_code == 200


def test_a_fallback_that_cannot_speak_is_passed_over(served, vertex):
    vertex.script({"model": SPEAKER, "failure": "model_not_found", "times": None})
    assert ask(served, "speech").headers["x-gateway-model"] == "gemini-3.8-flash-lite-tts"
    assert GEMINI not in {each["model"] for each in vertex.requests()}


def test_the_open_lists_show_nothing_of_the_settings(served, gateway):
    for path in ("/v1/audio/voices", "/v1/audio/models"):
        assert served.http.get(path).raise_for_status().json() == gateway.http.get(path).json()
