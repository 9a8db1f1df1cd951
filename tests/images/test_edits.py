"""Editing images: forms and JSON, and files that are not what they seem."""

import base64
import json

import pytest
from PIL import Image
from starlette.responses import Response

from tests.images.support import (
    EDITS,
    SAFETY,
    adjusted,
    blank,
    claiming,
    data_url,
    decoded,
    edit,
    picture,
    refusal,
    sent_images,
    strict,
)
from tests.spend.support import key, keys
from tests.support.servers import serving

PNG, JPEG, WEBP = map(picture, ("png", "jpeg", "webp"))
HEIC = b"\0\0\0\x10ftypheic\0\0\0\0" + b"\0\0\0\x18mdat" + bytes(16)
HEIF = b"\0\0\0\x24ftypmif1\0\0\0\0mif1miafMiHBMiHEheic" + HEIC[16:]


def by_url(served, *urls, headers=None):
    body = {"prompt": "Add a hat", "quality": "low", "images": [{"image_url": url} for url in urls]}
    return served.http.post(EDITS, json=body, headers=headers)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"image": ("a.png", PNG)}, [("image/png", PNG)]),
        ({"image": ("a.heif", HEIF)}, [("image/heic", HEIF)]),
        (
            {"image": [("a.png", JPEG, "image/png"), ("b", WEBP, "text/plain"), ("c.jpg", HEIC)]},
            [("image/jpeg", JPEG), ("image/webp", WEBP), ("image/heic", HEIC)],
        ),
        (
            {"images": [{"image_url": data_url(JPEG)}, {"image_url": data_url(PNG, "application/pdf")}]},
            [("image/jpeg", JPEG), ("image/png", PNG)],
        ),
    ],
)
def test_the_sdk_edits_and_the_bytes_decide_the_type(gateway, vertex, given, sent, stream):
    options = {"n": 2, "size": "512x512", "output_format": "webp", "output_compression": 80, "stream": stream}
    reply = strict(gateway).images.edit(prompt="Add a hat", **given, **options)
    images = list(reply) if stream else reply.data
    assert [decoded(each.b64_json)[:2] for each in images] == [("webp", "512x512")] * 2
    assert [sent_images(each) for each in vertex.requests()] == [sent] * 2
    assert vertex.last()["body"]["contents"][0]["parts"][-1] == {"text": "Add a hat"}
    assert (images[0] if stream else reply).usage.input_tokens_details.image_tokens > 0
    assert not stream or {each.type for each in images} == {"image_edit.completed"}


BAD_FILES = {
    "empty": (b"", "is empty"),
    "text": (b"<html>Not found</html>", "not a PNG, JPEG"),
    "pdf": (b"%PDF-1.7 and so on", "application/pdf"),
    "png": (PNG[:-200], "cut short"),
    "jpeg": (JPEG[:-200], "cut short"),
    "webp": (WEBP[:-200], "cut short"),
    "gif": (picture("gif")[:-200], "cut short"),
    "heic": (HEIC[:-4], "cut short"),
    "heif": (HEIF[:-4], "cut short"),
    "avif": (HEIF.replace(b"heic", b"avif"), "not a PNG, JPEG"),
    "header": (PNG[:10], "cut short"),
    "damaged": (PNG[:300] + b"damage" + PNG[306:], "damaged"),
    "large png": (claiming(6000, 5000) + bytes(7_000_000), "at most 25 megapixels"),
    "large heic": (HEIC + bytes(7_000_000), "Send it as a JPEG"),
    "bomb": (claiming(50_000, 50_000), "more than 64 megapixels"),
}


@pytest.mark.parametrize(("data", "words"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_named_before_anything_is_paid_for(gateway, vertex, data, words):
    replies = {"image[1]": edit(gateway, PNG, data, n=3), "images[1]": by_url(gateway, data_url(PNG), data_url(data))}
    for param, reply in replies.items():
        assert refusal(reply)[::2] == (400, param)
        assert words in reply.json()["error"]["message"]
    assert vertex.requests() == []


def test_the_number_of_images_and_of_pixels_is_bounded(gateway, vertex):
    assert refusal(edit(gateway, *[PNG] * 15))[::2] == (400, "image")
    assert refusal(edit(gateway, *[claiming(8000, 8000)] * 5))[:2] == (400, "request_limit_exceeded")
    assert refusal(gateway.http.post(EDITS, json={"prompt": "A"}))[1:] == ("missing_required_parameter", "image")
    assert vertex.requests() == []


def test_a_mask_is_refused_by_name(gateway, vertex):
    reply = gateway.http.post(EDITS, data={"prompt": "A"}, files={"image": PNG, "mask": picture(mode="RGBA")})
    assert (refusal(reply), vertex.requests()) == ((400, "unsupported_parameter", "mask"), [])


def test_base64_in_any_common_spelling(gateway, vertex):
    spellings = base64.urlsafe_b64encode(JPEG + b"\0").rstrip(b"="), base64.encodebytes(JPEG + b"\0")
    assert by_url(gateway, *(f"data:;base64,{each.decode()}" for each in spellings)).status_code == 200
    assert sent_images(vertex.last()) == [("image/jpeg", JPEG + b"\0")] * 2
    assert refusal(by_url(gateway, data_url(PNG) + "!?")) == (400, "invalid_image", "images[0]")


def sideways():
    exif = Image.Exif()
    exif[0x0112] = 6
    return picture(size=(1700, 1400), exif=exif)


@pytest.mark.parametrize(
    ("make", "kind", "size"),
    [
        (lambda: picture("gif"), "png", "64x48"),
        (lambda: picture(exif=b"Exif\0\0not a header") + bytes(7_000_000), "jpeg", "64x48"),
        (sideways, "jpeg", "1400x1700"),
        (lambda: picture(size=(1400, 1300), mode="RGBA"), "webp", "1400x1300"),
        (lambda: blank("jpeg", (12_000, 2200)) + bytes(7_000_000), "jpeg", "3000x550"),
        (lambda: picture(size=(8192, 440), mode="I;16"), "jpeg", "4096x220"),
    ],
)
def test_a_file_that_gemini_would_refuse_is_converted(gateway, vertex, make, kind, size):
    reply = edit(gateway, make(), quality="low")
    ((mime_type, data),) = sent_images(vertex.last())
    assert (reply.status_code, adjusted(reply)) == (200, {"image[0]"})
    assert (mime_type, *decoded(data)[:2]) == (f"image/{kind}", kind, size)
    assert decoded(data)[2] != (255, 255, 255, 255)


def test_a_form_cannot_lose_a_safety_setting(gateway, vertex):
    assert edit(gateway, PNG, safety_settings=json.dumps(SAFETY), size="", quality="low").status_code == 200
    assert vertex.last()["body"]["safetySettings"] == SAFETY
    nested = edit(gateway, PNG, **{"google[safety_settings][][threshold]": "BLOCK_LOW_AND_ABOVE"})
    assert (refusal(nested)[::2], len(vertex.requests())) == ((400, "google"), 1)


def test_an_uploaded_file_is_edited_by_its_id_and_only_by_its_key(serve, vertex):
    gateway = serve(keys=keys(ann={}))
    client = strict(gateway, "ann")
    whole, cut = (client.files.create(file=("a.png", data), purpose="vision").id for data in (JPEG, JPEG[:-200]))

    def by_id(file_id, caller, path=EDITS):
        return gateway.http.post(path, json={"prompt": "A", "images": [{"file_id": file_id}]}, headers=key(caller))

    assert refusal(by_id(cut, "ann")) == (400, "invalid_image", "images[0]")
    assert refusal(by_id(whole, "boss")) == (400, "file_not_found", "images[0]")
    assert "would read images[0]" in by_id(whole, "ann", "/v1/explain?api=image_edits").json()["notes"][0]
    assert len(client.images.edit(prompt="A", images=[{"file_id": whole}], n=2, quality="low").data) == 2
    assert [sent_images(each) for each in vertex.requests()] == [[("image/jpeg", JPEG)]] * 2


def test_urls_go_through_the_fetcher_and_the_identity_guard(serve, vertex):
    fetched = []

    async def site(scope, receive, send):
        fetched.append(scope["path"])
        body = JPEG if scope["path"] == "/cat.png" else JPEG[:-200]
        await Response(body, media_type="image/png", headers={"cache-control": "no-store"})(scope, receive, send)

    with serving(site, lifespan="off") as url:
        gateway = serve(keys=keys(), identity={"gcs_read": ["gs://open"]}, media={"allowed_hosts": [url[7:]]})
        body = {"prompt": "A", "n": 3, "quality": "low", "images": [{"image_url": f"{url}/cat.png"}]}
        shown = gateway.http.post("/v1/explain?api=image_edits", json=body, headers=key("boss")).json()
        assert ("would fetch images[0]" in shown["notes"][0], fetched) == (True, [])
        assert len(gateway.http.post(EDITS, json=body, headers=key("boss")).json()["data"]) == 3
        assert (fetched, sent_images(vertex.last())) == (["/cat.png"], [("image/jpeg", JPEG)])
        assert refusal(by_url(gateway, f"{url}/cut.png", headers=key("boss")))[1] == "invalid_image"
    assert by_url(gateway, "gs://secret/a.png", headers=key("boss")).status_code == 403
    assert refusal(by_url(gateway, "gs://open/a.pdf", headers=key("boss")))[1] == "invalid_image"
    assert len(vertex.requests()) == 3
    assert by_url(gateway, "gs://open/a.png", headers=key("boss")).status_code == 200
    file = {"fileData": {"mimeType": "image/png", "fileUri": "gs://open/a.png"}}
    assert vertex.last()["body"]["contents"][0]["parts"][0] == file
