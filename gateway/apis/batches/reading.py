"""The requests in a batch's file."""

import asyncio
import math
from collections.abc import AsyncGenerator
from contextlib import aclosing

from adapters.batches.formats import CustomId
from adapters.batches.lines import LineSplitter
from adapters.core import Json
from adapters.core.limits import check_counts
from adapters.core.parsing import LARGE_BODY
from gateway.apis.batches.records import Batch
from gateway.files import Blobs
from gateway.http import Endpoint, Request
from gateway.http.body import JsonBody


async def lines_in(chunks: AsyncGenerator[bytes], splitter: LineSplitter) -> AsyncGenerator[tuple[int, bytes]]:
    async with aclosing(chunks):
        async for chunk in chunks:
            for line in splitter.feed(chunk):
                yield line
            await asyncio.sleep(0)  # Lines that are blank or done are passed over with no other pause.
    for line in splitter.close():
        yield line


async def read_line(request: Request, raw: bytes, batch: Batch, endpoint: Endpoint) -> tuple[CustomId, Json]:
    """Under the limits of a request that is made online. Its memory counts as the request's body."""
    most_values = endpoint.most_values
    if len(raw) > LARGE_BODY:
        counted = JsonBody(most_values)
        for start in range(0, len(raw), LARGE_BODY):
            await request.load.take_turn(request)
            counted.add(raw[start : start + LARGE_BODY])
        counted.take()
    await request.load.take_turn(request)
    custom_id, body = batch.format.read(await request.parse(raw, most_values, "The line"), batch.endpoint)
    check_counts(body, len(raw))
    return custom_id, body


async def lines_left(blobs: Blobs, batch: Batch, is_done: bytearray) -> AsyncGenerator[tuple[int, bytes]]:
    """Those of a valid file that have no result, with their positions."""
    assert batch.input
    position = 0
    async with aclosing(lines_in(blobs.read(batch.input), LineSplitter(math.inf))) as lines:
        async for _, raw in lines:
            if not is_done[position]:
                yield position, raw
            position += 1
