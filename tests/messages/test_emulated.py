"""What the model cannot promise and the gateway does: stop sequences, a forced call, an alias's defaults."""

import random

import pytest

from adapters.core.events import Finish, TextDelta
from adapters.core.stops import StopFinder
from tests.messages.asking import HAIKU, WEATHER, ask, client_of, each_mode, post
from tests.support.servers import CLAUDE, GEMINI, UPSTREAMS, wait_until

CLOCK = {**WEATHER, "name": "clock"}


@each_mode
@pytest.mark.parametrize("model", UPSTREAMS)
def test_a_stop_sequence_is_named(client, model, stream):
    def ending(*stops):
        message = ask(client, stream, "one two three fo", model=model, stop_sequences=[*stops])
        assert message.usage.input_tokens and message.usage.output_tokens
        return message.content[-1].text, message.stop_reason, message.stop_sequence

    assert ending(*"QUVWXZ", "three", "ne tw") == ("[emulated] You said: o", "stop_sequence", "ne tw")
    assert ending("four") == ("[emulated] You said: one two three fo", "end_turn", None)


def test_a_stream_that_has_stopped_is_not_paid_for_to_its_end(client, vertex):
    vertex.script({"stall_after": 8})
    message = ask(client, True, "Halt [words=500]", model=GEMINI, stop_sequences=["said"])
    assert message.stop_sequence == "said"
    wait_until(lambda: vertex.stats()["disconnects"] == 1)


def test_the_stop_does_not_depend_on_how_the_text_is_cut():
    dice = random.Random(1)

    def word(most):
        return "".join(dice.choices("abc", k=dice.randint(1, most)))

    for _ in range(2000):
        stops, pieces = [word(5) for _ in range(2)], [word(4) for _ in range(4)]
        text, finder = "".join(pieces), StopFinder(stops)
        events = [event for each in [*map(TextDelta, pieces), Finish("stop")] for event in finder.filter([each])]
        ends = (text[:end] for end in range(len(text) + 1) if text[:end].endswith(tuple(stops)))
        assert "".join(event.text for event in events[:-1]) + (finder.found or "") == next(ends, text)
        assert (finder.found is not None, events[-1]) == (any(stop in text for stop in stops), Finish("stop"))


@each_mode
@pytest.mark.parametrize(
    ("choice", "wrong", "called"),
    [
        ({"type": "any"}, {"text": "No."}, "weather"),
        ({"type": "tool", "name": "clock"}, {"calls": [{"name": "weather", "arguments": {}}]}, "clock"),
    ],
)
def test_a_stand_in_that_cannot_be_forced_is_asked_and_checked(serve, vertex, stream, choice, wrong, called):
    gateway, fields = serve(models={"old": CLAUDE}), {"tools": [WEATHER, CLOCK], "tool_choice": choice}
    vertex.script({"reply": wrong})
    with client_of(gateway) as client:
        message = ask(client, stream, model="old", system="Be brief.", **fields)
    assert [block.name for block in message.content if block.type != "thinking"] == [called]
    assert [request["body"]["tool_choice"] for request in vertex.requests()] == [{"type": "auto"}] * 2

    vertex.script({"reply": wrong, "times": None})
    response = post(gateway, "old", stream=stream, **fields)
    assert (response.status_code, "was required" in response.text) == (502, True)
    assert post(gateway, "old", tool_choice=choice).status_code == 400


def test_an_aliass_defaults_are_in_chats_words(serve, vertex):
    safety = [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_NONE"}]
    defaults = {"reasoning_effort": "low", "max_completion_tokens": 77, "google": {"safety_settings": safety}}
    gateway = serve(models={name: {"defaults": defaults} for name in (GEMINI, CLAUDE, HAIKU)})
    assert "x-gateway-adjusted" not in post(gateway, max_tokens=None).headers
    sent = vertex.last()["body"]
    assert (sent["safetySettings"], sent["generationConfig"]["maxOutputTokens"]) == (safety, 77)
    assert sent["generationConfig"]["thinkingConfig"]["thinkingLevel"].lower() == "low"
    for fields, effort in (({}, "low"), ({"output_config": {"effort": "max"}}, "max")):
        assert post(gateway, CLAUDE, **fields).headers["x-gateway-adjusted"] == "google"
        assert (vertex.last()["body"]["output_config"], vertex.last()["body"]["max_tokens"]) == (
            {"effort": effort},
            4096,
        )
    assert post(gateway, HAIKU).status_code == 200
