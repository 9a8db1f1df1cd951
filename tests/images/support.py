"""Files to send, replies for Vertex to give, and a decoder that is not the gateway's."""

import base64
import io
import json
import random
import zlib

import av
import openai
from PIL import Image

FLASH, LITE = "gemini-3.1-flash-image", "gemini-3.1-flash-lite-image"
PRO, BANANA, EARLY = "gemini-3-pro-image", "gemini-nano-banana-2.1", "gemini-2.5-flash-image"
GENERATIONS, EDITS = "/v1/images/generations", "/v1/images/edits"
SAFETY = [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_LOW_AND_ABOVE"}]


def strict(served, key="unused"):
    """The SDK, made to validate each reply and event against its types."""
    return openai.OpenAI(base_url=f"{served.url}/v1", api_key=key, max_retries=0, _strict_response_validation=True)


def generate(served, headers=None, **fields):
    return served.http.post(GENERATIONS, json={"prompt": "A sun", **fields}, headers=headers)


def edit(served, *files, headers=None, **fields):
    files = [("image[]", ("cat.png", each, "image/png")) for each in files]
    return served.http.post(EDITS, data={"prompt": "Add a hat", **fields}, files=files, headers=headers)


def adjusted(reply):
    return set(filter(None, reply.headers.get("x-gateway-adjusted", "").split(", ")))


def refusal(reply):
    error = reply.json()["error"]
    return reply.status_code, error["code"], error["param"]


def image_config(request):
    return request["body"]["generationConfig"]["imageConfig"]


def sent_images(request):
    parts = request["body"]["contents"][0]["parts"]
    return [(each["mimeType"], base64.b64decode(each["data"])) for part in parts if (each := part.get("inlineData"))]


def decoded(data):
    """Its format, its size, and the RGBA of its first pixel, as FFmpeg reads them."""
    with av.open(io.BytesIO(base64.b64decode(data, validate=True) if isinstance(data, str) else data)) as file:
        (frame,) = file.decode(video=0)
        name = file.streams.video[0].codec_context.name.replace("mjpeg", "jpeg")
        return name, f"{frame.width}x{frame.height}", tuple(bytes(frame.reformat(format="rgba").planes[0])[:4])


def picture(kind="png", size=(64, 48), mode="RGB", **options):
    """Noise, so that the file is about as large as its pixels."""
    file = io.BytesIO()
    pixels = random.Random(1).randbytes(size[0] * size[1] * (2 if mode == "I;16" else len(mode)))
    Image.frombytes(mode, size, pixels).save(file, kind, compress_level=0, **options)
    return file.getvalue()


def blank(kind, size, mode="RGB", **options):
    """Many pixels in a small file."""
    Image.new(mode, size, "grey").save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def claiming(width, height):
    """A small PNG whose header claims this size."""
    header = b"IHDR" + width.to_bytes(4) + height.to_bytes(4) + picture()[24:29]
    return picture()[:12] + header + zlib.crc32(header).to_bytes(4) + picture()[33:]


def data_url(data, mime_type="image/png"):
    return f"data:{mime_type};base64,{base64.b64encode(data).decode()}"


def inline(data, mime_type="image/png"):
    return {"inlineData": {"mimeType": mime_type, "data": base64.b64encode(data).decode()}}


def vertex_says(*parts, ending="STOP", **fields):
    usage = {"promptTokenCount": 6, "candidatesTokenCount": 5, "totalTokenCount": 11}
    reply = {"candidates": [{"content": {"parts": parts}, "finishReason": ending}], "usageMetadata": usage}
    return {"raw": {"body": json.dumps(reply | fields)}}
