"""Checking and converting image files. It is slow work, for a thread, and loads Pillow on first use."""

import importlib
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from adapters.core.media_types import type_of_bytes

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_INLINE_BYTES = 7_000_000
"""Google's limit on one image in a request."""
MAX_PIXELS = 64_000_000
MAX_DECODED_PIXELS = 25_000_000
"""Of an image that has to be converted. A JPEG may have more, as it can be decoded at a fraction of its size."""
LONGEST_SIDE = 4096
"""Of an image that has to be made smaller."""
_CONVERTING_BYTES_PER_PIXEL = 12
"""The image, and the copies that Pillow makes of it."""
_PROGRESSIVE_BYTES_PER_PIXEL = 6
"""A progressive JPEG is held whole, even to be decoded at a fraction of its size."""
_READERS = {"png": "Png", "jpeg": "Jpeg", "webp": "WebP", "gif": "Gif"}
_LOSSY_QUALITY = 92


class BadImage(Exception):
    """Its message says what the file is, such as "empty"."""


@dataclass(frozen=True, slots=True)
class Picture:
    data: bytes
    format: str
    """As its bytes say."""
    width: int = 0
    height: int = 0
    has_alpha: bool = False
    is_progressive: bool = False

    @property
    def pixels(self) -> int:
        return self.width * self.height

    @property
    def size(self) -> str:
        return f"{self.width}x{self.height}"


def identify(data: bytes) -> Picture:
    """Reads only the header, so a decompression bomb costs nothing."""
    if not data:
        raise BadImage("empty")
    mime_type = type_of_bytes(None, data[:64]) or ""
    picture = Picture(data, mime_type.removeprefix("image/"))
    if picture.format == "heic":  # Gemini reads it, and Pillow does not.
        return picture
    if picture.format not in _READERS:
        raise BadImage(f"{mime_type + ', ' if mime_type else ''}not a PNG, JPEG, WebP, GIF or HEIC image")
    with _opened(picture) as image:
        picture = Picture(data, picture.format, *image.size, image.has_transparency_data, "progressive" in image.info)
    if picture.pixels > MAX_PIXELS:
        raise BadImage(f"{picture.size}, which is more than {MAX_PIXELS // 10**6} megapixels")
    return picture


def require_fittable(picture: Picture) -> None:
    """Raises if Gemini would refuse it, and it cannot be converted."""
    if _is_taken(picture) or picture.format == "jpeg":
        return
    if picture.format == "heic":
        raise BadImage(f"a HEIC image of more than {MAX_INLINE_BYTES // 10**6} MB. Send it as a JPEG")
    if picture.pixels > MAX_DECODED_PIXELS:
        raise BadImage(
            f"a {picture.format.upper()} image of {picture.size}. Gemini takes no GIF and no file above "
            f"{MAX_INLINE_BYTES // 10**6} MB, and the gateway converts at most {MAX_DECODED_PIXELS // 10**6} "
            "megapixels. Send it as a JPEG"
        )


def memory_to_fit(picture: Picture) -> int:
    """About how many bytes `fit_for_vertex` takes. None to speak of, for most files that Gemini takes."""
    pixels = min(picture.pixels, LONGEST_SIDE**2) if picture.format == "jpeg" else picture.pixels
    converting = 0 if _is_taken(picture) else pixels * _CONVERTING_BYTES_PER_PIXEL
    return converting + picture.is_progressive * picture.pixels * _PROGRESSIVE_BYTES_PER_PIXEL


def memory_to_convert(picture: Picture) -> int:
    return picture.pixels * _CONVERTING_BYTES_PER_PIXEL


def fit_for_vertex(picture: Picture) -> Picture:
    """The same picture if it is whole and Gemini takes it, else a smaller one. Call `require_fittable` first."""
    if _is_taken(picture):
        return _whole(picture)
    with _opened(picture) as image:
        return _shrunk(image, picture)


def read_drawn(data: bytes) -> Picture:
    """One of Vertex's, which is whole and can be converted."""
    if (picture := identify(data)).format not in _READERS:
        raise BadImage(f"a {picture.format.upper()} image")
    return _whole(picture)


def convert(picture: Picture, wanted: str, quality: int, *, opaque: bool) -> Picture:
    """Vertex's own file if it will do, as that carries Google's Content Credentials. `has_alpha` is now exact."""
    with _opened(picture) as opened:
        image = _in_colour(opened)
        is_transparent = picture.has_alpha and image.getchannel("A").getextrema()[0] != 255
        if is_transparent and (opaque or wanted == "jpeg"):
            return _saved(_on_white(image), wanted, quality)
        if picture.format != wanted:
            picture = _saved(image.convert("RGB") if picture.has_alpha and wanted == "jpeg" else image, wanted, quality)
        return replace(picture, has_alpha=is_transparent)


def _is_taken(picture: Picture) -> bool:
    """By Gemini, as it is."""
    return picture.format != "gif" and len(picture.data) <= MAX_INLINE_BYTES


@contextmanager
def _opened(picture: Picture) -> Iterator["Image"]:
    """With the one reader that its first bytes call for. `Image.open` would try others, and print warnings."""
    name = _READERS[picture.format]
    reader = getattr(importlib.import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")
    try:
        yield reader(io.BytesIO(picture.data))
    except Exception as error:  # Pillow's readers raise nearly anything.
        raise BadImage(f"a {picture.format.upper()} image that is cut short or damaged") from error


def _whole(picture: Picture) -> Picture:
    """Raises unless it is. A WebP that is cut short does not even open."""
    if picture.format == "heic":
        _check_boxes(picture.data)
        return picture
    with _opened(picture) as image:
        if picture.format == "png":
            image.verify()
        elif picture.format == "jpeg":  # It has no checksums, but is quick to read at an eighth of its size.
            image.draft(None, (1, 1))
            image.load()
    return picture


def _shrunk(image: "Image", picture: Picture) -> Picture:
    from PIL import ImageOps

    halvings = math.ceil(math.log2(max(*image.size, LONGEST_SIDE) / LONGEST_SIDE))
    image.draft(None, (max(image.width >> halvings, 1), max(image.height >> halvings, 1)))
    image.load()
    with suppress(Exception):  # Flawed metadata is no reason to refuse whole pixels.
        ImageOps.exif_transpose(image, in_place=True)
    image, side = _in_colour(image), LONGEST_SIDE
    wanted = "png" if picture.format == "gif" else "webp" if picture.has_alpha else "jpeg"
    while True:
        image.thumbnail((side, side))
        if len((smaller := _saved(image, wanted, _LOSSY_QUALITY)).data) <= MAX_INLINE_BYTES:
            return smaller
        side = max(image.size) * 2 // 3


def _in_colour(image: "Image") -> "Image":
    """As RGB, or RGBA if it may be transparent."""
    if image.mode == (mode := "RGBA" if image.has_transparency_data else "RGB"):
        return image
    if image.mode.startswith("I"):  # Sixteen bits of grey would be clipped, not scaled.
        image = image.point(lambda value: value / 257)
    image.info.pop("icc_profile", None)
    return image.convert(mode)


def _on_white(image: "Image") -> "Image":
    from PIL.Image import new

    white = new("RGB", image.size, "white")
    white.paste(image, mask=image)
    return white


def _saved(image: "Image", wanted: str, quality: int) -> Picture:
    importlib.import_module(f"PIL.{_READERS[wanted]}ImagePlugin")
    # Their default efforts take several times as long, for files that are a little smaller.
    options: dict[str, Any] = {"compress_level": 2} if wanted == "png" else {"quality": quality, "method": 2}
    image.save(file := io.BytesIO(), wanted, icc_profile=image.info.get("icc_profile"), **options)
    return Picture(file.getvalue(), wanted, image.width, image.height, image.mode == "RGBA")


def _check_boxes(data: bytes) -> None:
    """A HEIC file is a few boxes, each of which starts with its length."""
    start, kinds = 0, list[bytes]()
    while start + 8 <= len(data) and len(kinds) < 1000:
        kinds.append(data[start + 4 : start + 8])
        length = int.from_bytes(data[start : start + 4]) or len(data) - start
        start += int.from_bytes(data[start + 8 : start + 16]) if length == 1 else length
    if start > len(data) or b"mdat" not in kinds:
        raise BadImage("a HEIC image that is cut short or damaged")
