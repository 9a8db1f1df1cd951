"""Vertex's vectors, read as they arrive and written as OpenAI's reply."""

import binascii
import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import orjson
from typing_extensions import TypedDict

from adapters.core import Json, Usage, bad_reply
from adapters.embeddings.request import EmbeddingOptions
from adapters.providers import upstream_errors
from adapters.providers.gemini.usage import read_usage
from adapters.providers.reading import count

Vector = bytes
"""Little-endian float32: what the models compute, what base64 carries, and an eighth of the size of a list."""
_MAX_UNPACKED_BYTES = 4 * 1024 * 1024
_VALUES = re.compile(rb'"values"\s*:\s*(?=\[)')


class Embedding(TypedDict):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str


class EmbeddingList(TypedDict):
    object: Literal["list"]
    data: list[Embedding]
    model: str
    usage: dict[str, int]


@dataclass(slots=True)
class Embeddings:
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

    def close(self) -> Embeddings:
        try:
            embedded = self._read(orjson.loads(self._outline + self._unread))
        except (ValueError, TypeError, LookupError, AttributeError):
            raise bad_reply("Vertex AI's reply is not a complete set of embeddings.") from None
        if len(embedded.vectors) != self._inputs:
            raise bad_reply(f"Vertex AI sent {len(embedded.vectors)} vectors for {self._inputs} inputs.")
        return embedded

    def _read(self, reply: Json) -> Embeddings:
        if reply.get("error"):
            raise upstream_errors.from_payload(reply)
        if "embedding" in reply:
            usage = read_usage(reply.get("usageMetadata") or {})
            return Embeddings([self._vectors[reply["embedding"]["values"]]], [bool(reply.get("truncated"))], usage)
        results = [prediction["embeddings"] for prediction in reply["predictions"]]
        statistics = [result.get("statistics") or {} for result in results]
        return Embeddings(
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


def write_reply(vectors: list[Vector], options: EmbeddingOptions, tokens: int, piece_size: int) -> Iterator[bytes]:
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
