"""What a call could cost, and what it is charged when Vertex's count never comes."""

import base64
import random
import socket
import time

import httpx
import pytest

from adapters.catalog import Profile
from adapters.core import Usage, dumps
from adapters.core.usage import Tally
from adapters.forecast import Forecast
from gateway.billing.pricing import PriceBook
from tests.spend.support import budget, key, keys, usage
from tests.support.fronts import ending, post, question
from tests.support.servers import CLAUDE, GEMINI, wait_until
from tests.support.wire import gemini, raw, sse

WINDOW, MOST_OUTPUT = 1_000_000, 60_000
PROFILE = Profile(family="gemini", context_window=WINDOW, max_output=MOST_OUTPUT)
MEGABYTE = base64.b64encode(bytes(1_000_000)).decode()
COUNTED = {"usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 5, "thoughtsTokenCount": 60_000}}
ANSWER = gemini({"text": "The answer is 42. END"})
STREAMS = {
    "/v1/chat/completions": question("chat", GEMINI, stream=True),
    "/v1/responses": question("responses", GEMINI, stream=True),
    f"/v1beta/models/{GEMINI}:streamGenerateContent?alt=sse": {"contents": [{"parts": [{"text": "Hi"}]}]},
}


def forecast(body, **profile):
    return Forecast(body, len(dumps(body)), PROFILE.model_copy(update=profile))


def parts(*some, **fields):
    return {"contents": [{"role": "user", "parts": list(some)}], **fields}


def blocks(*some, **fields):
    return {"messages": [{"role": "user", "content": list(some)}], **fields}


@pytest.fixture
def served(serve):
    served = serve(keys=keys(ann={"daily_budget_usd": 100}))
    served.http.headers.update(key("ann"))
    return served


def leave_after_the_answer(served, path, body):
    with served.http.stream("POST", path, json=body) as stream:
        next(line for line in stream.iter_lines() if "42" in line)
    (row,) = wait_until(lambda: usage(served)["data"])
    return row


@pytest.mark.parametrize(
    ("body", "most"),
    [
        (parts(), MOST_OUTPUT),
        (parts(generationConfig={"maxOutputTokens": 100, "candidateCount": 3}), 300),
        (parts(generation_config={"max_output_tokens": 10**9}), MOST_OUTPUT),
        (parts(generationConfig={"maxOutputTokens": "100"}), MOST_OUTPUT),
        (parts(max_tokens=1), MOST_OUTPUT),
        (blocks(max_tokens=1, max_completion_tokens=50, n=2), 100),
        (blocks(max_tokens=-1, generation_config={"max_output_tokens": 1}), MOST_OUTPUT),
        ({"input": "Hi", "generation_config": {"max_output_tokens": 7}}, 7),
    ],
)
def test_the_most_output(body, most):
    assert forecast(body).ceiling().output == most


@pytest.mark.parametrize(
    "body",
    [
        parts({"fileData": {"mimeType": "video/mp4", "fileUri": "https://youtu.be/x"}}),
        parts({"inline_data": {"mime_type": "application/pdf", "data": "AAAA"}}),
        parts({"functionResponse": {"parts": [{"fileData": {"mimeType": "text/plain", "fileUri": "gs://a/b"}}]}}),
        parts(cachedContent="projects/p/locations/l/cachedContents/1"),
        parts(tools=[{"functionDeclarations": [], "urlContext": {}}]),
        blocks({"type": "image_url", "image_url": {"url": "gs://a/film.mp4"}}),
        blocks(
            {"type": "tool_result", "content": [{"type": "document", "source": {"type": "url", "url": "https://a"}}]}
        ),
        blocks(tools=[{"type": "web_search_20250305", "name": "web_search"}]),
        blocks(extra_body={"google": {"cached_content": "1"}}),
        {"input": "Hi", "previous_interaction_id": "1"},
    ],
)
def test_input_that_the_body_does_not_bound_may_fill_the_window(body):
    assert forecast(body).ceiling().input == WINDOW


@pytest.mark.parametrize(
    "body",
    [
        parts({"inlineData": {"mimeType": "image/png", "data": MEGABYTE}}),
        parts({"functionCall": {"name": "fetch", "args": {"url": "https://a"}}}, tools=[{"functionDeclarations": []}]),
        blocks({"type": "image", "source": {"type": "url", "url": "https://a"}}),
        blocks({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{MEGABYTE}"}}),
        blocks({"type": "tool_use", "input": {"url": "https://a"}}, {"type": "redacted_thinking", "data": "AAAA"}),
        {"input": [{"type": "function_result", "result": {"url": "https://a"}}]},
        blocks(tools=[{"name": "Read", "input_schema": {}}, {"type": "bash_20250124"}, {"type": "function"}]),
    ],
)
def test_images_and_the_clients_own_tools_hold_little(body):
    assert len(dumps(body)) - len(MEGABYTE) < forecast(body).ceiling().input < 6000


def test_a_window_that_a_beta_can_widen_is_held_in_full():
    body = blocks({"type": "text", "text": "7" * 900_000})
    assert forecast(body, context_window=200_000, betas={"context-1m-2025-08-07": ()}).ceiling().input > 900_000


def test_any_json_has_a_ceiling_and_an_estimate_below_it():
    dice = random.Random(1)
    names = ["contents", "messages", "parts", "data", "url", "type", "mimeType", "tools", "n", "max_tokens"]
    names += ["generationConfig", "extra_body", "google"]
    leaves = [None, True, -1, 3, 1.5, "", "data:", "data:image/png;base64,AA", "image", "audio/wav", "gs://a"]

    def value(depth):
        if depth == 0 or dice.random() < 0.25:
            return dice.choice(leaves)
        return [value(depth - 1) for _ in range(2)] if dice.random() < 0.3 else some_object(depth - 1)

    def some_object(depth):
        return {name: value(depth) for name in dice.sample(names, 4)}

    for _ in range(2000):
        each = forecast(some_object(3), outputs=dice.choice([("text",), ("text", "image")]))
        most, likely = each.ceiling(), each.estimate(None, Tally(), dice.uniform(0, 900))
        assert (0 <= likely.input <= most.input, 0 <= likely.output <= most.output) == (True, True)


@pytest.mark.parametrize(
    "model", [GEMINI, CLAUDE, "gemini-3.1-pro-preview", "gemini-3.1-flash-image", "gemini-2.5-flash"]
)
def test_no_usage_within_a_ceiling_costs_more_than_it(model):
    dice, prices = random.Random(model), PriceBook({})
    for _ in range(300):
        location, most = dice.choice(["global", "eu"]), Usage(dice.randint(1, 400_000), 9000, web_searches=3)
        used = Usage(dice.randint(1, most.input), dice.randint(0, 9000), web_searches=dice.randint(0, 3))
        for name in dice.choice([["cache_read"], ["cache_write", "cache_write_1h"], ["input_audio"], []]):
            setattr(used, name, used.input)
        used.output_image = dice.choice([0, used.output])
        most.tier = used.tier = dice.choice([None, "flex", "priority"])
        assert prices.least_cost(model, location, used) <= prices.ceiling(model, location, most) + 1e-12


@pytest.mark.parametrize(
    ("mime_type", "tokens"),
    [("application/pdf", 33_333), ("audio/mpeg", 8000), ("video/mp4", 5000), ("image/png", 2500)],
)
def test_media_is_estimated_by_its_kind_and_size(mime_type, tokens):
    body = parts({"inlineData": {"mimeType": mime_type, "data": MEGABYTE}})
    assert forecast(body).estimate(None, Tally()).input == pytest.approx(tokens, abs=50)


def test_a_stop_sequence_is_charged_vertexs_own_count(served, vertex):
    vertex.script({**sse(ANSWER, {**gemini(finish="STOP"), **COUNTED}), "event_delay": 0.05})
    reply = post(served, "messages", GEMINI, stream=True, stop_sequences=["END"])
    (row,) = usage(served)["data"]
    assert (ending("messages", reply), row["output_tokens"], row["estimated_requests"]) == ("stop_sequence", 60_005, 0)


@pytest.mark.parametrize("path", STREAMS)
def test_leaving_just_before_the_count_saves_nothing(served, vertex, path):
    vertex.script({**sse(ANSWER, {**gemini(finish="STOP"), **COUNTED}), "event_delay": 0.2})
    row = leave_after_the_answer(served, path, STREAMS[path])
    assert (row["output_tokens"], row["estimated_requests"]) == (60_005, 0)


def test_leaving_long_before_it_is_charged_for_thinking_pictures_and_linked_media(serve, vertex):
    served = serve(keys=keys(ann={"daily_budget_usd": 100}), identity={"gcs_read": ["gs://films/"]})
    served.http.headers.update(key("ann"))
    picture = gemini({"inlineData": {"mimeType": "image/png", "data": "AAAA"}})
    vertex.script({"path": "countTokens", **raw({"totalTokens": 900_000})})
    vertex.script({**sse(picture, ANSWER, COUNTED), "stall_after": 2})
    body = parts({"fileData": {"mimeType": "video/mp4", "fileUri": "gs://films/long.mp4"}})
    row = leave_after_the_answer(served, f"/v1beta/models/{GEMINI}:streamGenerateContent?alt=sse", body)
    assert (row["input_tokens"], row["output_tokens"] > 2500, row["estimated_requests"]) == (900_000, True, 1)
    wait_until(lambda: vertex.stats()["disconnects"] == 1)


def test_the_time_that_a_model_had_to_think_is_charged(served, vertex):
    vertex.script({"stall": 60})
    started = time.monotonic()
    with pytest.raises(httpx.ReadTimeout):
        served.http.post("/v1/chat/completions", json=question("chat", GEMINI), timeout=1)
    (row,) = wait_until(lambda: usage(served)["data"])
    assert 100 < row["output_tokens"] <= 300 * (time.monotonic() - started)


def test_a_request_that_never_reaches_vertex_costs_nothing(serve):
    with socket.create_server(("127.0.0.1", 0)) as silent:  # It never finishes the TLS handshake.
        url = f"https://127.0.0.1:{silent.getsockname()[1]}"
        served = serve(keys=keys(ann={"daily_budget_usd": 1}), vertex_base_url=url)
        with pytest.raises(httpx.ReadTimeout):
            served.http.post("/v1/chat/completions", json=question("chat", GEMINI), headers=key("ann"), timeout=0.3)
        wait_until(lambda: usage(served)["data"])
        assert budget(served) == (0, 0)
