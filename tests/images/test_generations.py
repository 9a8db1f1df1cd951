"""Making images, through the official SDK."""

import base64
import json

import openai
import pytest
from openai.types import ImageEditParams, ImageGenerateParams

from tests.images.support import (
    BANANA,
    EARLY,
    EDITS,
    FLASH,
    LITE,
    PRO,
    adjusted,
    blank,
    data_url,
    decoded,
    generate,
    image_config,
    inline,
    picture,
    refusal,
    strict,
    vertex_says,
)
from tests.support.recordings import FOLDER
from tests.support.servers import CLAUDE, GEMINI


def test_with_only_a_prompt_it_makes_a_png_on_the_default_model(gateway, vertex):
    raw = strict(gateway).images.with_raw_response.generate(prompt="A sun")
    reply = raw.parse()
    assert decoded(reply.data[0].b64_json) == ("png", "1024x1024", (110, 170, 230, 255))
    assert (reply.model, reply.size, reply.output_format, reply.background) == (FLASH, "1024x1024", "png", "opaque")
    assert (reply.usage.input_tokens, reply.usage.output_tokens_details.image_tokens) == (2, 1120)
    assert float(raw.headers["x-gateway-cost"]) == pytest.approx(1120 * 60 / 1e6, rel=0.01)
    assert adjusted(raw) == set()
    assert vertex.last()["body"]["generationConfig"]["responseModalities"] == ["IMAGE"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("wanted", ["png", "jpeg", "webp"])
@pytest.mark.parametrize("prompt", ["A sun", "A sun [image=jpeg] [image=draft]"])
def test_the_format_is_the_one_asked_for_whatever_vertex_sends(gateway, prompt, wanted, stream):
    reply = strict(gateway).images.generate(prompt=prompt, n=2, size="600x400", output_format=wanted, stream=stream)
    images = list(reply) if stream else reply.data
    assert [decoded(each.b64_json)[:2] for each in images] == [(wanted, "632x424")] * 2
    for each in images if stream else [reply]:
        assert (each.size, each.output_format) == ("632x424", wanted)
        assert each.usage.output_tokens_details is not None
        assert dict(each.usage.output_tokens_details)["image_tokens"] == (747 if stream else 1494)
    assert not stream or {each.type for each in images} == {"image_generation.completed"}


def test_a_file_in_the_right_format_is_passed_on_untouched(gateway, vertex):
    vertex.script(vertex_says({"text": 'Here: "data": "x"'}, inline(file := picture(size=(500, 400)))))
    (image,) = generate(gateway).json()["data"]
    assert (base64.b64decode(image["b64_json"]), image["text"]) == (file, 'Here: "data": "x"')


@pytest.mark.parametrize("wanted", ["jpeg", "webp"])
def test_compression_makes_smaller_files(gateway, wanted):
    asked = {"prompt": "[image=photo]", "quality": "low", "output_format": wanted}
    small, best = (len(generate(gateway, **asked, output_compression=level).content) for level in (0, None))
    assert small < best / 3


@pytest.mark.parametrize(
    ("asked", "ratio", "resolution", "size", "reported"),
    [
        ({"size": "1024x1024"}, "1:1", "1K", "1024x1024", set()),
        ({"size": "1264x848"}, "3:2", "1K", "1264x848", set()),
        ({"size": "1024x1536", "quality": "high"}, "2:3", "1K", "848x1264", {"size", "quality"}),
        ({"size": "512x512", "model": BANANA}, "1:1", "1K", "1024x1024", {"size"}),
        ({"size": "4000x500", "model": EARLY}, "21:9", None, "1584x672", {"size"}),
        ({"size": "auto", "quality": "auto", "background": "auto", "model": ""}, None, None, "1024x1024", set()),
        ({"quality": "hd", "model": PRO}, None, "2K", "2048x2048", set()),
        ({"quality": "max", "model": LITE}, None, "1K", "1024x1024", {"quality"}),
        ({"google": {"imageConfig": {"aspectRatio": "4:1", "image_size": "512"}}}, "4:1", "512", "1024x256", set()),
    ],
)
def test_the_real_size_is_reported(gateway, vertex, asked, ratio, resolution, size, reported):
    reply = generate(gateway, **asked)
    config, body = image_config(vertex.last()), openai.types.ImagesResponse.model_validate(reply.json(), strict=True)
    assert (config.get("aspectRatio"), config.get("imageSize")) == (ratio, resolution)
    assert (body.size, decoded(body.data[0].b64_json)[1], adjusted(reply)) == (size, size, reported)


@pytest.mark.parametrize("wanted", ["png", "webp"])
def test_a_transparent_background(gateway, wanted):
    reply = generate(gateway, background="transparent", quality="low", output_format=wanted)
    assert (reply.json()["background"], decoded(reply.json()["data"][0]["b64_json"])[2][3]) == ("transparent", 0)
    ignored = generate(gateway, prompt="[image=opaque]", background="transparent", quality="low")
    assert (adjusted(reply), adjusted(ignored), ignored.json()["background"]) == (set(), {"background"}, "opaque")


def test_an_opaque_background_is_made_so(gateway, vertex):
    clear = generate(gateway, background="transparent", quality="low").json()["data"][0]["b64_json"]
    vertex.script(vertex_says(inline(base64.b64decode(clear))))
    reply = generate(gateway, background="opaque").json()
    assert (reply["background"], decoded(reply["data"][0]["b64_json"])[2]) == ("opaque", (255, 255, 255, 255))


@pytest.mark.parametrize("wanted", ["png", "jpeg", "webp"])
def test_an_alpha_channel_that_hides_nothing_is_an_opaque_background(gateway, vertex, wanted):
    vertex.script(vertex_says(inline(blank("png", (64, 48), "RGBA"))))
    reply = generate(gateway, output_format=wanted).json()
    kind, _, pixel = decoded(reply["data"][0]["b64_json"])
    assert (reply["background"], kind, pixel) == ("opaque", wanted, pytest.approx((128, 128, 128, 255), abs=2))


def test_a_url_is_a_data_url(gateway):
    raw = strict(gateway).images.with_raw_response.generate(prompt="A", response_format="url", output_format="jpeg")
    (image,) = raw.parse().data
    assert decoded(image.url.removeprefix("data:image/jpeg;base64,"))[0] == "jpeg"
    assert (image.b64_json, adjusted(raw)) == (None, {"response_format"})


def test_more_images_than_were_asked_for_are_all_returned(gateway):
    reply = generate(gateway, prompt="[image=two]", quality="low")
    assert (len(reply.json()["data"]), adjusted(reply)) == (2, {"n"})


HONOURED = {
    "prompt": "A", "model": FLASH, "n": 1, "size": "512x512", "background": "opaque", "output_format": "jpeg",
    "output_compression": 50, "complexity": "high", "stream": False, "images": [{"image_url": data_url(picture())}],
}  # fmt: skip
ADJUSTED = {
    "quality": "high", "moderation": "low", "partial_images": 2, "response_format": "url", "style": "vivid",
    "user": "ann", "safety_identifier": "ann", "input_fidelity": "high", "store": True, "encrypted_edit_state": "x",
}  # fmt: skip
REFUSED = {
    "mask": {"image_url": "data:,"}, "markup": "x", "frame_count": 4, "frame_duration_ms": 100, "svg": {"model": "m"},
    "previous_request_id": "req_1", "image": "cat.png",
}  # fmt: skip


def test_every_parameter_of_the_sdk_is_honoured_adjusted_or_refused(gateway, vertex):
    shapes = [*ImageGenerateParams.__args__, *ImageEditParams.__args__]
    assert {name for shape in shapes for name in shape.__annotations__} == {*HONOURED, *ADJUSTED, *REFUSED}
    for name, value in REFUSED.items():
        assert refusal(gateway.http.post(EDITS, json=HONOURED | {name: value}))[::2] == (400, name)
    assert vertex.requests() == []
    assert adjusted(gateway.http.post(EDITS, json=HONOURED | ADJUSTED)) == set(ADJUSTED)
    config = vertex.last()["body"]["generationConfig"]
    assert config["thinkingConfig"] == {"thinkingLevel": "HIGH", "includeThoughts": False}
    assert config["imageConfig"]["imageOutputOptions"] == {"mimeType": "image/jpeg", "compressionQuality": 50}


@pytest.mark.parametrize(
    ("asked", "param"),
    [
        ({"prompt": None}, "prompt"),
        ({"prompt": " "}, "prompt"),
        ({"prompt": "a" * 32_001}, "prompt"),
        ({"n": 11}, "n"),
        ({"size": "big"}, "size"),
        ({"size": "0x512"}, "size"),
        ({"output_format": "gif"}, "output_format"),
        ({"output_format": "jpeg", "background": "transparent"}, "background"),
        ({"images": [{"image_url": "gs://b/a.png"}]}, "images"),
        ({"guardrails": ["x"]}, "guardrails"),
        ({"model": 5}, "model"),
        *(({"model": model}, "model") for model in (GEMINI, CLAUDE, "gemini-embedding-2", f"google/{FLASH}")),
    ],
)
def test_a_request_that_cannot_be_served_is_refused_by_name(gateway, vertex, asked, param):
    assert refusal(generate(gateway, **asked))[::2] == (400, param)
    assert vertex.requests() == []


@pytest.mark.parametrize("model", ["dall-e-2", "gpt-image-2.5-flare"])
def test_openais_own_names_get_an_alias_to_copy(gateway, model):
    reply = generate(gateway, model=model)
    assert reply.status_code == 404
    assert f"models: {{{model}: {FLASH}}}" in reply.json()["error"]["message"]


BLOCKED_PROMPT = {"candidates": [], "promptFeedback": {"blockReason": "SAFETY", "blockReasonMessage": "Not that."}}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("prompt", "rules", "words"),
    [
        ("[image=refused]", [], "I can't create that image."),
        ("[image=blocked]", [], "(IMAGE_SAFETY). It said: Unable to show"),
        ("A", [vertex_says(**BLOCKED_PROMPT)], "(SAFETY). It said: Not that."),
        ("A", [vertex_says(inline(picture()), ending="IMAGE_RECITATION")], "IMAGE_RECITATION"),
    ],
)
def test_a_refusal_is_a_400_in_the_models_words(gateway, vertex, prompt, rules, words, stream):
    vertex.script(*rules)
    with pytest.raises(openai.BadRequestError) as raised:
        strict(gateway).images.generate(prompt=prompt, stream=stream)
    assert (raised.value.code, len(vertex.requests())) == ("moderation_blocked", 1)
    assert words in raised.value.body["message"]


@pytest.mark.parametrize(
    "rule",
    [
        vertex_says(ending="NO_IMAGE"),
        vertex_says(),
        vertex_says(inline(b"not an image")),
        vertex_says(inline(picture()[:-200])),
        vertex_says(inline(b"\0\0\0\x10ftypheic\0\0\0\0")),
        vertex_says({"inlineData": {"mimeType": "image/png", "data": "!!!!"}}),
        vertex_says(inline(picture()) | {"thought": True}),
        vertex_says(inline(picture()), ending=None),
        {"raw": {"body": vertex_says(inline(picture()))["raw"]["body"][:500]}},
    ],
)
def test_a_reply_without_a_usable_image_is_tried_again(gateway, vertex, rule):
    vertex.script(rule)
    reply = generate(gateway, quality="low")
    assert (reply.json()["size"], reply.headers["x-gateway-attempts"]) == ("512x512", "2")


def test_no_image_is_neither_a_success_nor_a_block(gateway):
    reply = generate(gateway, prompt="[image=none]")
    assert (*refusal(reply)[:2], reply.headers["x-should-retry"]) == (502, "invalid_model_output", "false")


def test_a_recorded_reply(gateway, vertex):
    if not (file := FOLDER / "gemini/vertex-image-output-empty-part-curated.json").exists():
        pytest.skip("the recordings are not here")
    vertex.script({"raw": json.loads(file.read_text())["response"]})
    reply = strict(gateway).images.generate(prompt="A pig", output_format="webp")
    assert decoded(reply.data[0].b64_json)[:2] == ("webp", "1x1")
    assert reply.usage.output_tokens_details.model_dump() == {"image_tokens": 258, "text_tokens": 41}
