"""The bytes that a line will bring into memory besides its own. A short one can ask for a hundred megabytes."""

import re

from adapters.core import Json
from gateway.apis.batches.line import Line
from gateway.apis.batches.records import Batch
from gateway.apis.batches.service import Batches
from gateway.files.records import FILE_ID

IMAGE_BYTES = 2 * 1024 * 1024
VECTOR_BYTES = 40 * 1024
"""The longest of Vertex's, as JSON."""
MOST_FILES = 100
"""That are looked up for one line."""
_NAMED_FILE = re.compile(rb'"(%b)"' % FILE_ID.encode())


async def foreseen_bytes(batches: Batches, batch: Batch, raw: bytes) -> int:
    """Those of the uploaded files that it names, and of the images or vectors that it asks for."""
    size, kind = 0, batches.endpoints[batch.endpoint].batches
    if b"file-" in raw and (ids := _NAMED_FILE.findall(raw)[:MOST_FILES]):  # The first test is much quicker.
        size += sum(file.blob.size for file in await batches.files.find(batch.caller, [*map(bytes.decode, ids)]))
    if kind != "chat":
        with Line.reader(batches, batch) as reader:
            body = await reader.read(raw)
        size += _images(body) * IMAGE_BYTES if kind == "image" else _vectors(body) * VECTOR_BYTES
    return size


def _images(body: Json) -> int:
    return max(body["n"], 1) if type(body.get("n")) is int else 1


def _vectors(body: Json) -> int:
    """A list of numbers is one text's tokens."""
    inputs = body.get("input")
    return len(inputs) if type(inputs) is list and inputs and type(inputs[0]) is not int else 1
