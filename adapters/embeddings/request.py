"""OpenAI's embeddings request, and Vertex's two shapes of it."""

from typing import Annotated, Any, Literal, Required

from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from adapters.catalog import Model, Profile
from adapters.core import CONTEXT_OVERFLOW, Adjustments, ApiError, Json, flatten, invalid, validate
from adapters.core.casing import to_snake

MAX_INPUTS = 2048
MAX_TOKEN_IDS = 1_000_000
"""OpenAI takes 300,000. One id can stand for 128 bytes, so the body's limit is not enough."""
BYTES_PER_TOKEN = 3
"""A cautious guess, for filling a call. One that turns out too full is split."""


Task = Literal[
    "RETRIEVAL_QUERY", "RETRIEVAL_DOCUMENT", "SEMANTIC_SIMILARITY", "CLASSIFICATION", "CLUSTERING",
    "QUESTION_ANSWERING", "FACT_VERIFICATION", "CODE_RETRIEVAL_QUERY",
]  # fmt: skip
_TASK_PREFIXES: dict[Task, str] = {
    "RETRIEVAL_QUERY": "task: search result | query: ",
    "RETRIEVAL_DOCUMENT": "title: none | text: ",
    "SEMANTIC_SIMILARITY": "task: sentence similarity | query: ",
    "CLASSIFICATION": "task: classification | query: ",
    "CLUSTERING": "task: clustering | query: ",
    "QUESTION_ANSWERING": "task: question answering | query: ",
    "FACT_VERIFICATION": "task: fact checking | query: ",
    "CODE_RETRIEVAL_QUERY": "task: code retrieval | query: ",
}


class EmbeddingOptions(TypedDict, total=False):
    model: Required[str]
    dimensions: Annotated[int, Field(ge=1, le=2**31 - 1, strict=True)]
    encoding_format: Literal["float", "base64"]
    task_type: Annotated[Task, BeforeValidator(lambda task: task.strip().upper() if isinstance(task, str) else task)]
    auto_truncate: bool
    user: str


class EmbeddingRequest(EmbeddingOptions):
    """Other fields are named in `x-gateway-adjusted`."""

    input: str | list[str] | list[int] | list[list[int]]


def read_options(body: Json, defaults: Json, model: Model) -> tuple[EmbeddingOptions, Adjustments]:
    fields = _fields(defaults) | _fields(body)
    fields.pop("input", None)
    options = validate(EmbeddingOptions, fields)
    most = model.profile.dimensions
    if model.entry and most and options.get("dimensions", 0) > most:
        raise invalid(f"{model.id} gives at most {most} dimensions.", "dimensions", "invalid_value")
    return options, {name: "embeddings have no such parameter" for name in fields if name not in options}


def _fields(body: Json) -> Json:
    """Google's options may stand at the top, under `google` or under `extra_body`, in either spelling."""
    fields = dict(flatten(body))
    google = fields.pop("google") if isinstance(fields.get("google"), dict) else {}
    return {
        to_snake(name) if name in ("taskType", "autoTruncate") else name: value
        for name, value in (google | fields).items()
        if value is not None
    }


def read_inputs(given: Any) -> list[str | list[Any]]:
    """Texts and token arrays. The ids are checked as they are decoded: pydantic would copy every one."""
    if given is None:
        raise invalid("Missing required parameter: 'input'.", "input", "missing_required_parameter")
    inputs = given if isinstance(given, list) and given and type(given[0]) is not int else [given]
    if len(inputs) > MAX_INPUTS:
        raise invalid(f"'input' has {len(inputs)} items, and the limit is {MAX_INPUTS}.", "input", "too_many_inputs")
    for index, item in enumerate(inputs):
        if not (item and isinstance(item, str | list)):
            param = f"input[{index}]" if inputs is given else "input"
            raise invalid(f"'{param}' must be a text or an array of tokens, and not empty.", param, "invalid_value")
    if sum(len(item) for item in inputs if isinstance(item, list)) > MAX_TOKEN_IDS:
        raise invalid(f"'input' has more than {MAX_TOKEN_IDS} token ids.", "input", "max_tokens_per_request")
    return inputs


def batches(texts: list[str], profile: Profile) -> list[range]:
    """The indexes that go into each call."""
    if profile.embedding_verb == "embedContent" or profile.embedding_batch == 1:
        return [range(index, index + 1) for index in range(len(texts))]
    found, start, tokens = [], 0, 0
    for index, text in enumerate(texts):
        size = len(text.encode()) // BYTES_PER_TOKEN + 1
        is_full = index - start == profile.embedding_batch or tokens + size > profile.embedding_batch_tokens
        if is_full and index > start:
            found.append(range(start, index))
            start, tokens = index, 0
        tokens += size
    return [*found, range(start, len(texts))]


def encode(texts: list[str], options: EmbeddingOptions, profile: Profile) -> Json:
    # Vertex's refusal would not say which of several inputs is too long. Its report of a cut does.
    config: Json = {"autoTruncate": len(texts) > 1 or options.get("auto_truncate", False)}
    if "dimensions" in options:
        config["outputDimensionality"] = options["dimensions"]
    task = options.get("task_type")
    if task and profile.task_in_text:
        texts, task = [_TASK_PREFIXES[task] + text for text in texts], None
    if profile.embedding_verb == "embedContent":
        (text,) = texts
        config |= {"taskType": task} if task else {}
        return {"content": {"parts": [{"text": text}]}, "embedContentConfig": config}
    shared = {"task_type": task} if task else {}
    return {"instances": [{"content": text, **shared} for text in texts], "parameters": config}


def is_surely_too_long(text: str, model: Model) -> bool:
    """Only Vertex can count tokens, but each word takes at least one."""
    most = model.profile.context_window
    return bool(model.entry and most and len(text) > 2 * most and len(text.split(maxsplit=most)) > most)


def too_long(index: int, model: Model) -> ApiError:
    limit = f" ({model.profile.context_window} tokens)" if model.entry and model.profile.context_window else ""
    message = (
        f"input[{index}] is longer than the maximum context length of {model.id}{limit}. "
        "Split it, or set auto_truncate to embed only its beginning."
    )
    return invalid(message, f"input[{index}]", CONTEXT_OVERFLOW)
