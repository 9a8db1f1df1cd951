"""A request for images, checked and made into a conversation."""

from dataclasses import dataclass
from typing import cast

from adapters.core import Conversation, Json, flatten, invalid, protection, unsupported, validate
from adapters.core.conversation import Effort, Media, Message, Text
from adapters.core.form_fields import structured
from adapters.core.media import from_file_id, from_url
from adapters.core.parsing import Embedded
from adapters.core.upload import Upload
from adapters.fronts.defaults import with_defaults
from adapters.fronts.shared.options import read_options, read_unknown
from adapters.fronts.shared.shapes import SharedOptions
from adapters.images.shapes import EditRequest, Format, ImageReference, ImageRequest
from adapters.images.sizes import read_size

DEFAULT_MODEL = "gemini-3.1-flash-image"
MAX_SOURCES = 14
BEST_COMPRESSION = 100
_KNOWN = frozenset({*EditRequest.__annotations__, "image"})
_MAY_BE_AUTO = ("size", "quality", "background", "moderation")
_EFFORTS: dict[str, Effort] = {"low": "minimal", "medium": "medium", "high": "high"}
_REFUSED = {
    "mask": "Gemini takes no 'mask', and would change the whole image. Say in the prompt what to change instead.",
    "markup": "Gemini takes no 'markup'. Draw it on the image itself, and say in the prompt what it means.",
    "previous_request_id": "Edits are not stored, so 'previous_request_id' names nothing. Send the image again.",
    "frame_count": "Gemini makes no animations, so it takes no 'frame_count'.",
    "frame_duration_ms": "Gemini makes no animations, so it takes no 'frame_duration_ms'.",
    "svg": "Gemini makes no vector images, so it takes no 'svg'.",
}


@dataclass
class ImageJob:
    """What is asked for, whichever model draws it."""

    options: ImageRequest
    size: tuple[int, int] | None
    conversation: Conversation
    uploads: dict[str, bytes]
    """By the `param` of the conversation's media that each is to fill."""

    @property
    def n(self) -> int:
        return self.options.get("n", 1)

    @property
    def format(self) -> Format:
        return self.options.get("output_format", "png")

    @property
    def compression(self) -> int:
        return self.options.get("output_compression", BEST_COMPRESSION)


def plain_fields(fields: Json) -> Json:
    """A form's or a JSON body's, in one spelling. What is empty or `auto` is left to the alias's defaults."""
    given = structured(fields, ["images"])
    body = {name: value for name, value in given.items() if not (name in _MAY_BE_AUTO and value == "auto")}
    return protection.under_google(flatten(body))


def with_alias_defaults(body: Json, defaults: Json) -> Json:
    """Without those that would clash with what the client has said."""
    left_out = set()
    if type(defaults.get("response_format")) is not str:  # The alias serves chats too, and this one is for them.
        left_out.add("response_format")
    if body.get("output_format") == "jpeg" and defaults.get("background") == "transparent":
        left_out.add("background")
    if body.get("background") == "transparent" and defaults.get("output_format") == "jpeg":
        left_out |= {"output_format", "output_compression"}
    if type(google := body.get("google")) is dict and "image_config" in google:
        left_out |= {"size", "quality"}
    if "complexity" in body:
        left_out.add("reasoning_effort")
    return with_defaults(body, {name: value for name, value in defaults.items() if name not in left_out})


def decode(body: Json, *, is_edit: bool) -> ImageJob:
    _refuse_the_impossible(body, is_edit=is_edit)
    options = validate(EditRequest, body)
    if not options["prompt"].strip():
        raise invalid("Invalid 'prompt': it is blank.", "prompt", "invalid_value")
    conversation = Conversation(options.get("model", DEFAULT_MODEL), [], modalities=["image"])
    uploads = _read_sources(body.get("image"), options.pop("images", []), conversation.embedded) if is_edit else {}
    conversation.messages.append(Message("user", [*conversation.embedded.media, Text(options["prompt"])]))
    read_options(cast(SharedOptions, options | {"response_format": None}), conversation)
    read_unknown(body, _KNOWN, conversation)
    if complexity := options.get("complexity"):
        conversation.effort, conversation.params["reasoning_effort"] = _EFFORTS[complexity], "complexity"
    _note_the_unused(options, conversation)
    size = options.get("size", "auto")
    return ImageJob(options, None if size == "auto" else read_size(size), conversation, uploads)


def _refuse_the_impossible(body: Json, *, is_edit: bool) -> None:
    for name, reason in _REFUSED.items():
        if body.get(name) is not None:
            raise unsupported(reason, name)
    if (wanted := body.get("output_format")) in ("gif", "svg"):
        raise unsupported(f"Gemini makes no {wanted}. 'output_format' is png, jpeg or webp.", "output_format")
    if wanted == "jpeg" and body.get("background") == "transparent":
        raise invalid("A jpeg cannot have a transparent background. Use png or webp.", "background", "invalid_value")
    for name in () if is_edit else ("image", "images"):
        if body.get(name):
            raise unsupported(f"This route takes no '{name}'. To work from one, call POST /v1/images/edits.", name)


def _note_the_unused(options: ImageRequest, conversation: Conversation) -> None:
    adjustments = conversation.adjustments
    if options.get("partial_images"):
        adjustments["partial_images"] = "only finished images are sent"
    if options.get("moderation") == "low":
        adjustments["moderation"] = "Gemini's filters are set with safety_settings"
    if options.get("output_format", "png") == "png" and options.get("output_compression", 100) != BEST_COMPRESSION:
        adjustments["output_compression"] = "png is lossless"
    if options.get("response_format") == "url":
        how = "a stream's events hold b64_json" if options.get("stream") else "the URL is a data URL"
        adjustments["response_format"] = f"images are not stored, so {how}"


def _read_sources(given: object, references: list[ImageReference], embedded: Embedded) -> dict[str, bytes]:
    """Adds each to the embedded media, and gives the bytes of those that were uploaded."""
    files = given if isinstance(given, list) else [] if given is None else [given]
    if not (files or references):
        message = "Missing required parameter: 'image' in a form, or 'images' in JSON."
        raise invalid(message, "image", "missing_required_parameter")
    if len(files) + len(references) > MAX_SOURCES:
        raise invalid(f"Gemini edits at most {MAX_SOURCES} images at once.", "image" if files else "images")
    uploads = {}
    for index, file in enumerate(files):
        param = f"image[{index}]" if isinstance(given, list) else "image"
        if not isinstance(file, Upload):
            message = f"'{param}' must be a file, as `curl -F image=@cat.png` sends. In JSON, use 'images'."
            raise invalid(message, param, "invalid_value")
        embedded.media.append(Media("image", param))
        uploads[param] = file.data
    for index, reference in enumerate(references):
        _read_reference(reference, f"images[{index}]", embedded)
    return uploads


def _read_reference(reference: ImageReference, param: str, embedded: Embedded) -> None:
    url, file_id = reference.get("image_url"), reference.get("file_id")
    if bool(url) == bool(file_id):
        raise invalid(f"'{param}' needs exactly one of 'image_url' and 'file_id'.", param, "invalid_value")
    if url:
        from_url("image", url, param, embedded, reference.get("mime_type"))
    elif file_id:
        from_file_id("image", file_id, param, embedded, reference.get("mime_type"))
