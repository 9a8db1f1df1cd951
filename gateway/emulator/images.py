"""What Gemini's image models draw."""

import base64
import io
import random
import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from gateway.emulator import author, proto
from gateway.emulator.wire import Exchange, Json, require

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
DIRECTIVE = re.compile(r"\[image=(\w{1,12})\]")
MOST_INPUTS, MOST_INPUT_BYTES = 14, 7 * 2**20
REFUSAL = "I can't create that image."
BLOCKED = "Unable to show the generated image. It was filtered out by Google's usage guidelines."
SHAPES = {
    "1:1": (1024, 1024), "2:3": (848, 1264), "3:2": (1264, 848), "3:4": (896, 1200), "4:3": (1200, 896),
    "4:5": (928, 1152), "5:4": (1152, 928), "9:16": (768, 1376), "16:9": (1376, 768), "21:9": (1584, 672),
}  # fmt: skip
"""At 1K."""
PANORAMAS = {"1:4": (512, 2048), "4:1": (2048, 512), "1:8": (384, 3072), "8:1": (3072, 384)}
SCALES = {"512": 0.5, "1K": 1, "2K": 2, "4K": 4}
SKY, SUN = (110, 170, 230), (250, 200, 60)
_FIELDS = ("aspectRatio", "imageSize", "imageOutputOptions", "background", "personGeneration", "prominentPeople")
_INVALID = "Request contains an invalid argument."


@dataclass(frozen=True)
class Painter:
    tokens: dict[str, int]
    """For each `imageSize`."""
    mime_type: str = "image/png"
    """Unless it is asked for another."""
    is_early: bool = False
    """It takes no `imageSize` and draws no panoramas."""


PAINTERS = {
    "gemini-2.": Painter({"1K": 1290}, is_early=True),
    "gemini-3-pro-image": Painter({"1K": 1120, "2K": 1120, "4K": 2000}),
    "gemini-3.1-flash-image": Painter({"512": 747, "1K": 1120, "2K": 1680, "4K": 2520}),
    "gemini-3.1-flash-lite-image": Painter({"1K": 1120}, "image/jpeg"),
    "": Painter({"1K": 1120, "2K": 1680, "4K": 3780}),
}


def draw(exchange: Exchange, body: Json, parts: list[Json], produced: Counter[str], ending: Json) -> None:
    """Add a picture to a reply's parts and its tokens, or change its ending."""
    painter = next(each for prefix, each in PAINTERS.items() if exchange.model.startswith(prefix))
    generation = body.get("generationConfig", {})
    config = _read_config(generation.get("imageConfig", {}), painter)
    _check_inputs([part for content in body["contents"] for part in content["parts"]])
    directives = set(DIRECTIVE.findall(author.text_of(body["contents"][-1]["parts"])))
    if "TEXT" not in generation.get("responseModalities", ["TEXT"]) or directives & {"refused", "blocked", "none"}:
        parts.clear()
        produced.clear()
    if "refused" in directives:
        parts.append({"text": REFUSAL})
        produced["TEXT"] = 7
    elif "blocked" in directives:
        ending |= {"finishReason": "IMAGE_SAFETY", "finishMessage": BLOCKED}
    elif "none" in directives:
        ending["finishReason"] = "NO_IMAGE"
    else:
        if "draft" in directives:
            parts.append({"inlineData": {"mimeType": "image/png", "data": PNG}, "thought": True})
        count = 2 if "two" in directives else 1
        parts += [{"inlineData": _blob(config, painter, directives)} for _ in range(count)]
        produced["IMAGE"] = count * painter.tokens[config.get("imageSize", "1K")]


def _known(given: object, names: tuple[str, ...], path: str) -> Json:
    spellings = {re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name): name for name in names}
    fields = {spellings.get(name, name): value for name, value in proto.parse(given, "dict", path).items()}
    for name in fields.keys() - names:
        raise proto.unknown_field(name, path)
    return {name: value for name, value in fields.items() if value is not None}


def _read_config(given: Json, painter: Painter) -> Json:
    """With its output options at the top."""
    path = "generation_config.image_config"
    config = _known(given, _FIELDS, path)
    output = config.pop("imageOutputOptions", {})
    config |= _known(output, ("mimeType", "compressionQuality"), f"{path}.image_output_options")
    allowed = {
        "aspectRatio": [*SHAPES, *(() if painter.is_early else PANORAMAS)],
        "imageSize": () if painter.is_early else [*painter.tokens],
        "mimeType": ("image/png", "image/jpeg"),
        "compressionQuality": range(101),
        "background": ("AUTO", "OPAQUE", *(() if config.get("mimeType") == "image/jpeg" else ["TRANSPARENT"])),
        "personGeneration": ("ALLOW_ALL", "ALLOW_ADULT", "ALLOW_NONE"),
    }
    for name, values in allowed.items():
        require(name not in config or config[name] in values, f"{_INVALID} This model does not take that {name}.")
    return config


def _check_inputs(parts: list[Json]) -> None:
    files = [file for part in parts if (file := part.get("inlineData") or part.get("fileData"))]
    images = [file for file in files if file["mimeType"].startswith("image/")]
    require(len(images) <= MOST_INPUTS, f"{_INVALID} At most {MOST_INPUTS} images are allowed.")
    for image in images:
        kind = image["mimeType"].removeprefix("image/")
        require(kind in ("png", "jpeg", "webp", "heic", "heif"), f"{_INVALID} Unsupported MIME type: image/{kind}.")
        require(len(image.get("data", "")) * 3 // 4 <= MOST_INPUT_BYTES, f"{_INVALID} An inline image exceeds 7 MB.")


def _blob(config: Json, painter: Painter, directives: set[str]) -> Json:
    is_transparent = config.get("background") == "TRANSPARENT" and "opaque" not in directives
    mime_type = config.get("mimeType", "image/png" if is_transparent else painter.mime_type)
    if "jpeg" in directives:
        mime_type, is_transparent = "image/jpeg", False
    if not (config or directives) and mime_type == "image/png":
        return {"mimeType": mime_type, "data": PNG}
    scale = SCALES[config.get("imageSize", "1K")]
    width, height = (int(side * scale) for side in (SHAPES | PANORAMAS)[config.get("aspectRatio", "1:1")])
    style = "transparent" if is_transparent else "photo" if "photo" in directives else "plain"
    return {"mimeType": mime_type, "data": _painted(width, height, style, mime_type, config.get("compressionQuality"))}


@lru_cache(maxsize=4)
def _painted(width: int, height: int, style: str, mime_type: str, quality: int | None) -> str:
    """A sun in a sky. A photo is grain, which makes a file as large as a real one."""
    from PIL import Image, ImageDraw

    if style == "photo":
        grain = random.Random(0).randbytes(3 * width * height).translate(bytes(120 + n % 4 for n in range(256)))
        image = Image.frombytes("RGB", (width, height), grain)
    else:
        image = Image.new("RGBA", (width, height)) if style == "transparent" else Image.new("RGB", (width, height), SKY)
        ImageDraw.Draw(image).circle((width / 2, height / 2), min(width, height) / 4, SUN)
    file = io.BytesIO()
    image.save(file, mime_type.removeprefix("image/"), compress_level=1, quality=75 if quality is None else quality)
    return base64.b64encode(file.getvalue()).decode()
