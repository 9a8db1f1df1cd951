"""A job, fitted to the model that is to draw it."""

from dataclasses import replace

from pydantic.alias_generators import to_snake

from adapters.catalog import Model, Profile
from adapters.core import Adjustments, Conversation, Json, text_of, unsupported
from adapters.core.jsonio import MAX_FIELD_NAME
from adapters.images import sizes
from adapters.images.request import DEFAULT_MODEL, ImageJob

_BYTES_PER_PIXEL = {"png": 2, "jpeg": 0.6, "webp": 2}
"""Of a grainy photograph, as Vertex sends it. It is asked for a PNG in place of a WebP."""


def require_drawing(model: Model) -> None:
    if model.upstream != "gemini" or model.profile.kind != "chat" or "image" not in model.profile.outputs:
        raise unsupported(f"{model.id} makes no images here. Use a model such as {DEFAULT_MODEL}.", "model")


def conversation_for(job: ImageJob, profile: Profile, protections: Json) -> Conversation:
    """`protections` are those that the settings give this model."""
    conversation, adjustments = job.conversation, dict(job.conversation.adjustments)
    google = protections | conversation.google
    google["image_config"] = _image_config(job, profile, adjustments)
    google.setdefault("response_modalities", ["IMAGE"])
    if conversation.effort:  # Its thoughts would bring drafts, which nobody is shown.
        google["thinking_config"] = {"include_thoughts": False, **google.get("thinking_config", {})}
    return replace(conversation, google=google, adjustments=adjustments)


def expected_bytes(job: ImageJob, profile: Profile) -> int:
    """About how much memory one image takes, until it has been sent."""
    side = sizes.side_of(text_of(_image_config(job, profile, {}).get("image_size")))
    return int(side**2 * _BYTES_PER_PIXEL[job.format])


def emulated(job: ImageJob) -> dict[str, str]:
    how = {}
    if job.n > 1:
        how["n"] = f"this request takes {job.n} calls, and each is paid for"
    if job.format == "webp":
        how["output_format"] = "the gateway converts Vertex's png"
    if job.options.get("background") == "opaque":
        how["background"] = "the gateway lays a transparent image on white"
    if job.options.get("stream"):
        how["stream"] = "each image is sent when it is finished"
    return how


def _image_config(job: ImageJob, profile: Profile, adjustments: Adjustments) -> Json:
    """In snake_case. OpenAI's parameters are laid over Gemini's own."""
    native = job.conversation.google.get("image_config", {})
    own = {to_snake(name[:MAX_FIELD_NAME]): value for name, value in native.items()}
    config = _dimensions(job, profile, adjustments)
    if job.format == "jpeg":
        config["image_output_options"] = {"mime_type": "image/jpeg", "compression_quality": job.compression}
    else:
        config["image_output_options"] = {"mime_type": "image/png"}
    if job.options.get("background") == "transparent":
        config["background"] = "TRANSPARENT"
    if any(own.get(name, value) != value for name, value in config.items()):
        adjustments["google.image_config"] = "size, quality, background and output_format take its place"
    return own | config


def _dimensions(job: ImageJob, profile: Profile, adjustments: Adjustments) -> Json:
    quality, ratio, resolution = job.options.get("quality", "auto"), None, None
    if job.size:
        ratio, resolution = sizes.nearest_ratio(*job.size, profile), sizes.resolution_for_size(*job.size, profile)
        if job.size != (sizes.side_of(resolution),) * 2:
            adjustments["size"] = f"this model's nearest is {ratio} at {resolution or '1K'}"
        if quality != "auto":
            adjustments["quality"] = "Gemini has only resolutions, and size has chosen one"
    elif quality != "auto":
        resolution = sizes.resolution_for_quality(quality, profile)
        if sizes.falls_short(resolution, quality):
            adjustments["quality"] = f"this model draws at {resolution or '1K'} at most"
    return {name: value for name, value in (("aspect_ratio", ratio), ("image_size", resolution)) if value}
