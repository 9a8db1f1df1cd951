"""A streamed reply: every image that was made, and then the error if some were not."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from starlette.types import Send

from adapters.images import reply
from gateway.apis.images.calls import ImageCall
from gateway.apis.images.codecs import in_turns
from gateway.apis.images.fan_out import FanOut
from gateway.http import EventStream, Request


class ImageStream(EventStream):
    """Its events are written in pieces, so none is ever held whole. No keep-alive may land between them."""

    def __init__(self, call: ImageCall, *, is_edit: bool) -> None:
        super().__init__(_pieces(call, is_edit=is_edit))

    async def _write(self, request: Request, send: Send, chunk: bytes, *, more: bool) -> None:
        if chunk.startswith(b"event:"):
            await self._begin_event()
        await super()._write(request, send, chunk, more=more)
        if chunk == reply.END_OF_EVENT:
            self._is_mid_event = False


async def _pieces(call: ImageCall, *, is_edit: bool) -> AsyncGenerator[bytes]:
    fan_out, job, context = FanOut(call), call.job, call.context
    adjustments, sent = dict[str, str](), 0
    async with aclosing(fan_out.images()) as images:
        async for image in images:
            adjustments |= reply.adjustments_of(job, [image])
            context.adjustments, sent = adjustments, sent + 1
            async for piece in in_turns(reply.completed_event(job, image, int(time.time()), is_edit=is_edit)):
                yield piece
    context.adjustments = adjustments
    if fan_out.errors:
        error = fan_out.main_error
        raise replace(error, message=f"{sent} of {job.n} images were made. {error.message}")
