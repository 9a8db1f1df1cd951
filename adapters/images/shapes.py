"""OpenAI's requests for images, and its replies."""

from typing import Annotated, Literal, NotRequired, Required

from pydantic import Field, StringConstraints
from typing_extensions import TypedDict

from adapters.core import Json
from adapters.core.validation import Number
from adapters.fronts.shared.shapes import AnyEffort, GoogleOptions, TokenLimit

MAX_IMAGES = 10
MAX_PROMPT_CHARACTERS = 32_000
Format = Literal["png", "jpeg", "webp"]
Quality = Literal["auto", "low", "medium", "high", "xhigh", "max", "standard", "hd"]


class ImageRequest(TypedDict, total=False):
    prompt: Required[Annotated[str, StringConstraints(max_length=MAX_PROMPT_CHARACTERS)]]
    model: str
    n: Annotated[int, Field(ge=1, le=MAX_IMAGES)]
    size: str
    """`auto` or `WIDTHxHEIGHT`. The model draws at its nearest shape and size."""
    quality: Quality
    """Chooses the resolution, unless `size` does."""
    complexity: Literal["low", "medium", "high"]
    """How much the model thinks."""
    background: Literal["auto", "transparent", "opaque"]
    output_format: Format
    output_compression: Annotated[int, Field(ge=0, le=100)]
    response_format: Literal["b64_json", "url"]
    """A `url` is a data URL."""
    stream: bool
    partial_images: Annotated[int, Field(ge=0, le=3)]
    moderation: Literal["auto", "low"]
    safety_identifier: str
    user: str
    seed: int
    temperature: Number
    top_p: Number
    top_k: int
    max_tokens: TokenLimit
    reasoning_effort: AnyEffort
    service_tier: Literal["auto", "default", "scale", "priority", "fast", "flex"]
    labels: dict[str, str]
    google: GoogleOptions
    """In a form, as JSON text."""


class ImageReference(TypedDict, total=False):
    image_url: str | None
    """A data URL, or one that starts with https:// or gs://."""
    file_id: str | None
    mime_type: str | None
    """For a gs:// URL with no file extension."""


class EditRequest(ImageRequest, total=False):
    """In a form, send the files as `image` or `image[]`."""

    images: list[ImageReference]


class TokenDetails(TypedDict):
    text_tokens: int
    image_tokens: int


class ImageUsage(TypedDict):
    input_tokens: int
    output_tokens: int
    total_tokens: int
    input_tokens_details: TokenDetails
    output_tokens_details: TokenDetails
    cost: NotRequired[float]
    """In US dollars."""


class Image(TypedDict, total=False):
    b64_json: str
    url: str
    size: str
    text: str
    """What the model wrote beside it."""
    google: Json
    """The sources of a search."""


class Failure(TypedDict):
    status: int
    code: str | None
    message: str


class ImagesReply(TypedDict):
    created: int
    model: str
    size: str
    background: Literal["transparent", "opaque"]
    output_format: Format
    quality: NotRequired[Quality]
    safety_identifier: NotRequired[str]
    usage: ImageUsage
    errors: NotRequired[list[Failure]]
    """One for each of the `n` images that was not made."""
    data: list[Image]
