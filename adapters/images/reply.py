"""OpenAI's reply and its stream's events, written in pieces, as one image can be 30 MB of base64."""

import binascii
from collections.abc import Iterator
from dataclasses import dataclass

from adapters.core import Adjustments, ApiError, Json, Usage, dumps
from adapters.images.codec import Picture
from adapters.images.request import ImageJob
from adapters.images.shapes import Failure

PIECE_BYTES = 192 * 1024
"""A multiple of three, so that pieces of base64 can be joined."""
END_OF_EVENT = b'"}\n\n'
_OLD_QUALITIES = {"standard": "medium", "hd": "high"}

Parts = list[bytes | Picture]
"""Written text, and the images that go between it as base64."""


@dataclass
class Drawn:
    picture: Picture
    model: str
    usage: Usage
    """Of its call. If that made several, only the first has any."""
    notes: Json
    """What the model gave beside it."""
    adjustments: Adjustments


def adjustments_of(job: ImageJob, images: list[Drawn]) -> Adjustments:
    """Those of their plans, corrected by what really came."""
    adjustments = {name: why for image in images for name, why in image.adjustments.items() if name != "size"}
    for picture in (image.picture for image in images):
        if job.size and job.size != (picture.width, picture.height):
            adjustments["size"] = f"the model drew at {picture.size}"
        if job.options.get("background") == "transparent" and not picture.has_alpha:
            adjustments["background"] = "the model drew an opaque image"
    return adjustments


def plain_reply(
    job: ImageJob, images: list[Drawn], errors: list[ApiError], now: int, usage: Usage, cost: float | None
) -> Parts:
    head = {"created": now, **_description(job, images[0]), "usage": _usage(usage, cost)}
    if errors:
        head["errors"] = [Failure(status=each.status, code=each.code, message=str(each)) for each in errors]
    as_url = job.options.get("response_format") == "url"
    opening = b',"url":"data:image/%b;base64,' % job.format.encode() if as_url else b',"b64_json":"'
    parts: Parts = [dumps(head)[:-1], b',"data":[']
    for image in images:
        parts += [dumps({"size": image.picture.size, **image.notes})[:-1] + opening, image.picture, b'"},']
    return [*parts[:-1], b'"}]}']


def completed_event(job: ImageJob, image: Drawn, now: int, *, is_edit: bool) -> Parts:
    kind = "image_edit.completed" if is_edit else "image_generation.completed"
    event = {"type": kind, "created_at": now, "quality": "auto", **_description(job, image), **image.notes}
    event["usage"] = _usage(image.usage, None)
    return [b'event: %b\ndata: %b,"b64_json":"' % (kind.encode(), dumps(event)[:-1]), image.picture, END_OF_EVENT]


def pieces_of(parts: Parts) -> Iterator[bytes]:
    for part in parts:
        if isinstance(part, bytes):
            yield part
            continue
        for start in range(0, len(part.data), PIECE_BYTES):
            yield binascii.b2a_base64(part.data[start : start + PIECE_BYTES], newline=False)


def length_of(parts: Parts) -> int:
    return sum(len(part) if isinstance(part, bytes) else (len(part.data) + 2) // 3 * 4 for part in parts)


def _description(job: ImageJob, image: Drawn) -> Json:
    picture, options = image.picture, job.options
    background = "transparent" if picture.has_alpha else "opaque"
    fields = {"model": image.model, "size": picture.size, "background": background, "output_format": picture.format}
    if (quality := options.get("quality", "auto")) != "auto" and "quality" not in image.adjustments:
        fields["quality"] = _OLD_QUALITIES.get(quality, quality)
    if user := options.get("safety_identifier") or options.get("user"):
        fields["safety_identifier"] = user
    return fields


def _usage(usage: Usage, cost: float | None) -> Json:
    def details(total: int, image: int) -> Json:
        return {"text_tokens": max(total - image, 0), "image_tokens": image}

    return {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "total_tokens": usage.total,
        "input_tokens_details": details(usage.input, usage.input_image),
        "output_tokens_details": details(usage.output, usage.output_image),
        **({} if cost is None else {"cost": cost}),
    }
