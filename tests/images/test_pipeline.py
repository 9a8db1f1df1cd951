"""Images have what chats have: keys, budgets, failover, residency, explain, history and the doctor."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection

import httpx
import openai
import pytest

from adapters.catalog import Catalog
from adapters.core import ApiError
from gateway.apis.images.codecs import CodecQueue
from gateway.auth.callers import ANONYMOUS
from gateway.context import RequestContext
from gateway.doctor.facts import Seen
from gateway.doctor.suite import cases_for
from gateway.guard.load import Load
from gateway.routing.aliases import check_defaults
from gateway.settings import Source
from gateway.settings.limits import Limits
from gateway.settings.routing import Alias
from tests.history.support import record_of
from tests.images.support import (
    BANANA,
    EARLY,
    FLASH,
    GENERATIONS,
    LITE,
    PRO,
    SAFETY,
    adjusted,
    blank,
    decoded,
    edit,
    generate,
    image_config,
    inline,
    picture,
    refusal,
    strict,
    vertex_says,
)
from tests.live.runs import Run
from tests.spend.support import key, keys, usage
from tests.support.servers import GEMINI, gateway_in_thread, settings_file, wait_until

ARMOR = {"prompt_template_name": "projects/p/locations/us/templates/t"}
PRICE = 0.04
"""Of one image at 512."""
SETTINGS = {
    "keys": keys(
        ann={"daily_budget_usd": 2.5 * PRICE},
        crowd={"daily_budget_usd": 6.5 * PRICE},
        slow={"requests_per_minute": 1},
        talker={"models": [GEMINI]},
    ),
    "labels": {"app": "studio"},
    "retries": {"budget": 5},
    "identity": {"resources": [*ARMOR.values()]},
    "prices": {FLASH: {"input": 0, "output": 0, "output_image": PRICE / 747 * 1e6}},
    "models": {
        "dall-e-2": {
            "model": FLASH,
            "targets": [{"location": "us"}, {"location": "eu", "priority": 1}],
            "fallbacks": [GEMINI, LITE],
            "defaults": {
                "size": "512x512",
                "output_format": "jpeg",
                "safety_settings": SAFETY,
                "google": {"image_config": {"person_generation": "ALLOW_NONE"}},
            },
        },
        "sticker": {
            "model": FLASH,
            "defaults": {"response_format": "url", "quality": "low", "background": "transparent"},
        },
        "chatty": {"model": FLASH, "defaults": {"response_format": {"type": "text"}, "size": "512x512"}},
        "lenient": {"model": FLASH, "defaults": {"moderation": "low", "size": "512x512"}},
        LITE: {"defaults": {"model_armor_config": ARMOR}},
    },
}
BOSS = key("boss")


@pytest.fixture(scope="module")
def shared(emulator_url, tmp_path_factory):
    with gateway_in_thread(settings_file(tmp_path_factory.mktemp("images"), emulator_url, SETTINGS)) as served:
        yield served


@pytest.fixture
def studio(shared, vertex):
    return shared


def spent(studio, caller):
    (row,) = usage(studio, caller)["budgets"]
    return row["spent"], row["reserved"]


def test_keys_and_limits_count_a_request_once(studio, vertex):
    assert [generate(studio, each).status_code for each in ({}, key("talker"))] == [401, 403]
    first, second = (generate(studio, key("slow"), n=3, quality="low") for _ in range(2))
    assert (len(first.json()["data"]), second.status_code, len(vertex.requests())) == (3, 429, 3)


def test_an_alias_gives_defaults_protections_and_labels(studio, vertex):
    reply = edit(studio, picture(), model="dall-e-2", size="auto", headers=BOSS).json()
    sent = vertex.last()
    assert (reply["size"], reply["output_format"]) == ("512x512", "jpeg")
    assert (sent["body"]["safetySettings"], image_config(sent)["personGeneration"]) == (SAFETY, "ALLOW_NONE")
    assert sent["body"]["labels"]["app"] == "studio"
    assert generate(studio, BOSS, model="dall-e-2", size="632x424").json()["size"] == "632x424"


def test_an_alias_gives_a_response_format_unless_it_is_for_chats(studio):
    reply = generate(studio, BOSS, model="sticker", quality="auto").json()
    assert (reply["size"], reply["background"]) == ("512x512", "transparent")
    assert reply["data"][0]["url"].startswith("data:image/png;base64,")
    for asked in ({"model": "sticker", "response_format": "b64_json"}, {"model": "chatty"}):
        assert decoded(generate(studio, BOSS, **asked).json()["data"][0]["b64_json"])[:2] == ("png", "512x512")


def test_an_alias_gives_moderation_to_images_and_still_serves_chats(studio):
    assert adjusted(generate(studio, BOSS, model="lenient")) == {"moderation"}
    chat = {"model": "lenient", "messages": [{"role": "user", "content": "A lighthouse"}]}
    assert studio.http.post("/v1/chat/completions", json=chat, headers=BOSS).status_code == 200


@pytest.mark.parametrize(("model", "moderation"), [(GEMINI, "low"), (FLASH, {"model": "omni-moderation-latest"})])
def test_any_other_default_for_moderation_is_refused(model, moderation):
    with pytest.raises(ApiError, match="no 'moderation'"):
        check_defaults(Alias(defaults={"moderation": moderation}), Catalog().find(model))


def test_a_default_gives_way_where_a_jpeg_would_be_transparent(studio):
    jpeg = generate(studio, BOSS, model="sticker", output_format="jpeg").json()
    clear = generate(studio, BOSS, model="dall-e-2", background="transparent").json()
    assert (jpeg["output_format"], jpeg["background"]) == ("jpeg", "opaque")
    assert (clear["output_format"], clear["background"]) == ("png", "transparent")


def test_a_request_stays_in_its_location(studio, vertex):
    assert refusal(generate(studio, BOSS, model="dall-e-2", vertex_location="asia"))[1] == "location_not_allowed"
    vertex.script({"status": 403, "times": None})
    assert generate(studio, BOSS, model="dall-e-2", vertex_location="eu").status_code >= 400
    assert {each["location"] for each in vertex.requests()} == {"eu"}


def test_failover_fits_the_request_to_the_next_model_that_draws(serve, vertex):
    vertex.script({"model": FLASH, "status": 503, "times": None})
    reply = generate(serve(**SETTINGS), BOSS, model="dall-e-2")
    assert [each["location"] for each in vertex.requests()] == ["us", "eu", "global"]
    assert (reply.json()["model"], reply.json()["size"], adjusted(reply)) == (LITE, "1024x1024", {"size"})
    body = vertex.last()["body"]
    assert (body["safetySettings"], "modelArmorConfig" in body) == (SAFETY, True)


def test_a_refusal_is_not_taken_to_a_fallback(studio, vertex):
    reply = generate(studio, BOSS, model="dall-e-2", prompt="[image=blocked]")
    assert (refusal(reply)[1], len(vertex.requests())) == ("moderation_blocked", 1)
    assert record_of(studio, reply, BOSS)["finish_reason"] == "content_filter"


def test_a_shortage_is_waited_out_and_flex_is_given_up_where_it_is_refused(serve, vertex):
    vertex.script({"status": 400, "message": f"Flex API is not supported for model: {FLASH}."}, {"status": 429})
    reply = generate(serve(), quality="low", service_tier="flex")
    assert (reply.status_code, reply.headers["x-gateway-attempts"], adjusted(reply)) == (200, "3", {"service_tier"})


def test_one_failure_does_not_lose_the_images_that_are_paid_for(studio, vertex):
    vertex.script({"status": 400, "message": "Not this one."}, {"stall": 0.1, "times": 2})
    reply = generate(studio, BOSS, n=3, quality="low")
    assert (len(reply.json()["data"]), adjusted(reply)) == (2, {"n"})
    assert [(each["status"], each["message"]) for each in reply.json()["errors"]] == [(400, "Not this one.")]
    assert reply.json()["usage"]["cost"] == pytest.approx(2 * PRICE)


def test_a_stream_gives_the_images_and_then_the_failure(studio, vertex):
    vertex.script(vertex_says({"text": "No."}), {"stall": 0.1, "times": 2})
    events = []
    with pytest.raises(openai.APIError, match=r"2 of 3 images were made\..*It said: No\."):
        events.extend(strict(studio, "boss").images.generate(prompt="A", n=3, quality="low", stream=True))
    assert len(events) == 2


def test_no_keep_alive_lands_inside_an_image(serve, vertex):
    vertex.script({"stall": 0.05, "times": 2})
    reply = generate(serve(limits={"keep_alive_seconds": 0.0005}), prompt="[image=photo]", n=2, stream=True)
    events = [each for each in reply.text.split("\n\n") if each and not each.startswith(":")]
    assert [decoded(json.loads(each.partition("data: ")[2])["b64_json"])[1] for each in events] == ["1024x1024"] * 2
    assert reply.text.startswith(":")


def test_a_budget_that_ends_midway_gives_what_it_bought(studio, vertex):
    reply = generate(studio, key("ann"), n=5, quality="low").json()
    assert (len(reply["data"]), [each["code"] for each in reply["errors"]]) == (3, ["insufficient_quota"] * 2)
    assert refusal(generate(studio, key("ann"), n=5))[:2] == (429, "insufficient_quota")
    assert (len(vertex.requests()), spent(studio, "ann")) == (3, (pytest.approx(3 * PRICE), 0))


def test_a_budget_holds_for_many_callers_at_once(studio, vertex):
    vertex.script({"stall": 0.02, "times": None})
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda _: generate(studio, key("crowd"), n=3, quality="low"), range(12)))
    assert {reply.status_code for reply in replies} == {200, 429}
    assert sum(len(reply.json().get("data", ())) for reply in replies) == len(vertex.requests()) == 7
    assert spent(studio, "crowd") == (pytest.approx(7 * PRICE), 0)
    wait_until(lambda: studio.parts.load.bytes == 0)


def test_without_room_for_the_images_nothing_is_paid_for(serve, vertex):
    gateway = serve(limits={"in_flight_mb": 16})
    vertex.script({"stall": 30, "times": 2})
    with closing(HTTPConnection(gateway.url.removeprefix("http://"))) as first:
        first.request("POST", GENERATIONS, '{"prompt": "A", "quality": "high", "n": 2}')
        wait_until(lambda: len(vertex.requests()) == 2)
        assert refusal(generate(gateway, quality="high", n=2))[:2] == (503, "gateway_overloaded")
    wait_until(lambda: gateway.parts.load.bytes == 0)
    wait_until(lambda: vertex.stats()["disconnects"] == 2)
    assert len(vertex.requests()) == 2


def test_a_photograph_takes_room_only_if_it_is_decoded_whole(serve, vertex):
    gateway = serve(limits={"in_flight_mb": 16})
    vertex.script({"stall": 30})
    with closing(HTTPConnection(gateway.url.removeprefix("http://"))) as first:
        first.request("POST", GENERATIONS, '{"prompt": "A", "quality": "high"}')
        wait_until(vertex.requests)
        photos = [blank("jpeg", (2000, 1500), progressive=each) for each in (False, True)]
        assert [edit(gateway, each, quality="low").status_code for each in photos] == [200, 503]


def test_room_is_taken_for_the_largest_images_that_a_fallback_could_draw(serve, vertex):
    gateway = serve(models={"cheap": {"model": LITE, "fallbacks": [FLASH]}})
    vertex.script({"stall": 30})
    with closing(HTTPConnection(gateway.url.removeprefix("http://"))) as client:
        client.request("POST", GENERATIONS, '{"prompt": "A", "model": "cheap", "quality": "max"}')
        wait_until(vertex.requests)
        assert gateway.parts.load.bytes // 2**20 == 32


def test_callers_take_turns_to_convert_and_one_image_is_counted_at_a_time(studio):
    load, done = Load(Limits(), studio.parts.pipeline.keyring), []

    async def convert(codecs, name):
        context = RequestContext("images", replace(ANONYMOUS, name=name))
        await codecs.run(context, lambda: done.append((name, load.bytes)), 100)

    async def crowd():
        codecs = CodecQueue(load)
        await asyncio.gather(*(convert(codecs, name) for name in ("ann", "ann", "ann", "bob")))

    asyncio.run(crowd())
    assert (done, load.bytes) == ([("ann", 100), ("bob", 100), ("ann", 100), ("ann", 100)], 0)


def test_explain_shows_what_is_sent(studio, vertex):
    fields = {"prompt": "Add a hat", "model": "dall-e-2", "n": 2, "size": "600x400", "output_format": "webp"}
    path, files = "/v1/explain?api=image_edits", {"image": picture()}
    shown = studio.http.post(path, data=fields, files=files, headers=BOSS).json()
    assert (set(shown["adjusted"]), set(shown["emulated"]), vertex.requests()) == ({"size"}, {"n", "output_format"}, [])
    edit(studio, picture(), headers=BOSS, **fields)
    assert (shown["body"], httpx.URL(shown["url"]).path) == (vertex.last()["body"], vertex.last()["path"])
    made = studio.http.post("/v1/explain?api=images", json={"prompt": "A", "model": GEMINI}, headers=BOSS)
    assert refusal(made)[::2] == (400, "model")


def test_the_history_has_the_cost_and_no_prompt(studio):
    reply = edit(studio, picture(), prompt="A private wish", n=2, quality="low", headers=BOSS)
    record = record_of(studio, reply, BOSS)
    assert (record["operation"], record["attempts"], record["cost_usd"]) == ("image_edits", 2, pytest.approx(2 * PRICE))
    assert "private" not in str(record)


def test_the_doctor_sees_what_differs(tmp_path, emulator_url, vertex):
    def surprises(model, name, *rules):
        vertex.script(*rules)
        (case,) = (each for each in cases_for([model]) if each.check.name == name)
        return {fact.name: fact.seen for fact in run.observe(side, case) if fact.is_surprise}

    with Run([]) as run:
        side = run.open(Source(settings_file(tmp_path, emulator_url, {})))
        for model in (FLASH, LITE, PRO, BANANA, EARLY):
            assert surprises(model, "image size") == {}
        assert surprises(BANANA, "transparency") == {}
        wrong = surprises(BANANA, "image size", vertex_says(inline(picture())))
        assert list(wrong.values()) == [Seen.LESS, Seen.LESS, Seen.NO, Seen.LESS]
        assert surprises(BANANA, "transparency", {"status": 400}) == {"a transparent background": Seen.HTTP_400}
        assert surprises(BANANA, "transparency", vertex_says(inline(picture()))) == {"it has an alpha channel": "no"}


@pytest.mark.parametrize(
    ("model", "config"),
    [
        (LITE, {"imageSize": "2K"}),
        (PRO, {"imageSize": "512"}),
        (EARLY, {"imageSize": "1K"}),
        (EARLY, {"aspectRatio": "8:1"}),
        (FLASH, {"aspectRatio": "7:5"}),
        (FLASH, {"size": "1K"}),
        (FLASH, {"imageOutputOptions": {"mimeType": "image/webp"}}),
        (FLASH, {"imageOutputOptions": {"mimeType": "image/jpeg"}, "background": "TRANSPARENT"}),
    ],
)
def test_the_emulator_refuses_what_a_model_does_not_take(gateway, model, config):
    assert gateway.chat(model, google={"image_config": config}).status_code == 400


def test_the_emulators_flash_lite_sends_a_jpeg_unasked(gateway):
    (image,) = gateway.chat(LITE).json()["choices"][0]["message"]["images"]
    assert image["image_url"]["url"].startswith("data:image/jpeg;base64,/9j/")


def test_pillow_is_loaded_only_on_first_use():
    code = "import sys, gateway.app, gateway.emulator, gateway.doctor.checks; sys.exit('PIL' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
