"""The `n` calls of one request. One that fails does not stop the others, which are being paid for."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from adapters.core import ApiError
from adapters.images import codec
from adapters.images.outcome import BLOCKED
from adapters.images.reply import Drawn
from gateway.apis.images.calls import ImageCall, unusable
from gateway.concurrency import parallel


class FanOut:
    def __init__(self, call: ImageCall) -> None:
        self.errors: list[ApiError] = []
        """One for each call that gave no image."""
        self._call = call
        self._converting = asyncio.Lock()
        """It queues one image at a time, so a caller's requests take turns."""

    async def images(self) -> AsyncGenerator[Drawn]:
        """Each as soon as it is ready. Raises if there are none."""
        made = 0
        async with aclosing(parallel.merge([self._draw() for _ in range(self._call.job.n)])) as images:
            async for image in images:
                made += 1
                yield image
        if not made:
            raise self.main_error

    @property
    def main_error(self) -> ApiError:
        """A refusal comes first, as a retry would not mend it."""
        return min(self.errors, key=lambda error: error.code != BLOCKED)

    async def _draw(self) -> AsyncGenerator[Drawn]:
        call = self._call
        try:
            result = await call.pipeline.complete(call.context, call.route, call)
            if isinstance(result, ApiError):
                self.errors.append(result)
                return
            size = sum(len(image.picture.data) for image in result)
            call.pipeline.load.count(call.context, max(size - call.expected_bytes, 0))
            for image in result:
                image.picture = await self._as_asked(image.picture)
                yield image
        except ApiError as error:
            if not call.context.is_admitted:
                raise
            self.errors.append(error.with_traceback(None))

    async def _as_asked(self, picture: codec.Picture) -> codec.Picture:
        call, job = self._call, self._call.job
        if picture.format == job.format and not picture.has_alpha:
            return picture
        opaque = job.options.get("background") == "opaque"
        convert = partial(codec.convert, picture, job.format, job.compression, opaque=opaque)
        try:
            async with self._converting:
                return await call.codecs.run(call.context, convert, codec.memory_to_convert(picture))
        except codec.BadImage as flaw:
            raise unusable(flaw) from None
