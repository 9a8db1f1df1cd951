"""OpenAI's embeddings request and reply, and Vertex's two shapes of them."""

import binascii
import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Required

import orjson
from pydantic import BeforeValidator, Field
from pydantic.alias_generators import to_snake
from typing_extensions import TypedDict

from adapters import upstream_errors
from adapters.catalog import Model
from adapters.conversation import Adjustments
from adapters.errors import CONTEXT_OVERFLOW, ApiError, bad_reply, invalid
from adapters.fronts.chat.request import flatten
from adapters.fronts.validation import validate
from adapters.jsonio import Json
from adapters.profile import Profile
from adapters.providers.gemini.usage import read_usage
from adapters.providers.reading import count
from adapters.usage import Usage

MAX_INPUTS = 2048
MAX_TOKEN_IDS = 1_000_000
"""OpenAI takes 300,000. One id can stand for 128 bytes, so the body's limit is not enough."""
BYTES_PER_TOKEN = 3
"""A cautious guess, for filling a call. One that turns out too full is split."""

Vector = bytes
"""Little-endian float32: what the models compute, what base64 carries, and an eighth of the size of a list."""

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
_MAX_UNPACKED_BYTES = 4 * 1024 * 1024
_VALUES = re.compile(rb'"values"\s*:\s*(?=\[)')


class Options(TypedDict, total=False):
    model: Required[str]
    dimensions: Annotated[int, Field(ge=1, le=2**31 - 1, strict=True)]
    encoding_format: Literal["float", "base64"]
    task_type: Annotated[Task, BeforeValidator(lambda task: task.strip().upper() if isinstance(task, str) else task)]
    auto_truncate: bool
    user: str


class EmbeddingRequest(Options):
    """Other fields are named in `x-gateway-adjusted`."""

    input: str | list[str] | list[int] | list[list[int]]


def read_options(body: Json, defaults: Json, model: Model) -> tuple[Options, Adjustments]:
    fields = _fields(defaults) | _fields(body)
    fields.pop("input", None)
    options = validate(Options, fields)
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


def encode(texts: list[str], options: Options, profile: Profile) -> Json:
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


def too_long(index: int, model: Model) -> ApiError:
    limit = f" ({model.profile.context_window} tokens)" if model.entry and model.profile.context_window else ""
    message = (
        f"input[{index}] is longer than the maximum context length of {model.id}{limit}. "
        "Split it, or set auto_truncate to embed only its beginning."
    )
    return invalid(message, f"input[{index}]", CONTEXT_OVERFLOW)


@dataclass(slots=True)
class Embedded:
    vectors: list[Vector]
    truncated: list[bool]
    usage: Usage


class ReplyReader:
    """Packs each vector as it arrives, so that megabytes of numbers are never held or parsed at once."""

    def __init__(self, inputs: int, dimensions: int | None) -> None:
        self._inputs = inputs
        self._dimensions = dimensions
        self._vectors: list[Vector] = []
        self._unread = bytearray()
        self._outline = bytearray()
        """The reply so far, with each vector's number in its place."""

    def feed(self, chunk: bytes) -> None:
        unread = self._unread
        unread += chunk
        while (opening := _VALUES.search(unread)) and (end := unread.find(b"]", opening.end()) + 1):
            if len(self._vectors) == self._inputs:
                raise bad_reply(f"Vertex AI sent more vectors than the {self._inputs} asked for.")
            self._outline += unread[: opening.end()] + b"%d" % len(self._vectors)
            try:
                self._vectors.append(self._pack(orjson.loads(unread[opening.end() : end])))
            except (ValueError, TypeError, OverflowError, struct.error):
                raise bad_reply("Vertex AI sent a vector that is not a list of numbers.") from None
            del unread[:end]
        if len(unread) + len(self._outline) > _MAX_UNPACKED_BYTES:
            raise bad_reply("Vertex AI's reply is far larger than its vectors need.")

    def close(self) -> Embedded:
        try:
            embedded = self._read(orjson.loads(self._outline + self._unread))
        except (ValueError, TypeError, LookupError, AttributeError):
            raise bad_reply("Vertex AI's reply is not a complete set of embeddings.") from None
        if len(embedded.vectors) != self._inputs:
            raise bad_reply(f"Vertex AI sent {len(embedded.vectors)} vectors for {self._inputs} inputs.")
        return embedded

    def _read(self, reply: Json) -> Embedded:
        if reply.get("error"):
            raise upstream_errors.from_payload(reply)
        if "embedding" in reply:
            usage = read_usage(reply.get("usageMetadata") or {})
            return Embedded([self._vectors[reply["embedding"]["values"]]], [bool(reply.get("truncated"))], usage)
        results = [prediction["embeddings"] for prediction in reply["predictions"]]
        statistics = [result.get("statistics") or {} for result in results]
        return Embedded(
            [self._vectors[result["values"]] for result in results],
            [bool(each.get("truncated")) for each in statistics],
            Usage(input=sum(count(each, "token_count") for each in statistics)),
        )

    def _pack(self, values: list[float]) -> Vector:
        if not values or len(values) != (self._dimensions or len(values)):
            raise bad_reply(f"Vertex AI sent a vector of the wrong size, {len(values)}.")
        # Full vectors have unit length. Of the shortened ones, only the newer models' do.
        if self._dimensions and (length := math.hypot(*values)) and abs(length - 1) > 1e-6:
            values = [value / length for value in values]
        return struct.Struct(f"<{len(values)}f").pack(*values)


def write_reply(vectors: list[Vector], options: Options, tokens: int, piece_size: int) -> Iterator[bytes]:
    """OpenAI's reply, in pieces that each hold about `piece_size` bytes of vectors."""
    write = _as_base64 if options.get("encoding_format") == "base64" else _as_floats
    piece, held = [b'{"object":"list","data":['], 0
    for index, vector in enumerate(vectors):
        if held >= piece_size:
            yield b"".join(piece)
            piece, held = [], 0
        opening = b'%b{"object":"embedding","index":%d,"embedding":' % (b"," if index else b"", index)
        piece += opening, write(vector), b"}"
        held += len(vector)
    closing = orjson.dumps({"model": options["model"], "usage": {"prompt_tokens": tokens, "total_tokens": tokens}})
    yield b"".join([*piece, b"],", closing[1:]])


def _as_base64(vector: Vector) -> bytes:
    return b'"%b"' % binascii.b2a_base64(vector, newline=False)


def _as_floats(vector: Vector) -> bytes:
    return orjson.dumps(struct.unpack(f"<{len(vector) // 4}f", vector))
