"""The images to edit: fetched, checked and fitted before anything is paid for."""

import asyncio
from functools import partial

from adapters.core import at_most, invalid
from adapters.core.conversation import Media
from adapters.images import codec
from adapters.images.reply import PIECE_BYTES
from adapters.images.request import ImageJob
from adapters.planning.media import type_of
from gateway.apis.images.codecs import Base64Decoder, CodecQueue, in_turns
from gateway.context import RequestContext
from gateway.pipeline import Pipeline

MAX_MEGAPIXELS = 256
"""In all of one request's images."""


async def load_sources(job: ImageJob, context: RequestContext, pipeline: Pipeline, codecs: CodecQueue) -> None:
    """Gives each of the conversation's media its data and true type. Only Vertex can read a gs:// URL."""
    sources: list[Media] = []
    for media in job.conversation.embedded.media:
        if not (media.url or "").startswith("gs://"):
            sources.append(media)
        elif not (type_of(media) or "image/").startswith("image/"):
            raise invalid(f"'{media.param}' is not an image.", media.param, "invalid_image")
    remote = [media for media in sources if media.data is None and media.param not in job.uploads]
    await pipeline.fetch(context, remote)
    pixels = 0
    for media in sources:
        if context.is_dry_run and media in remote:
            continue
        try:
            data = job.uploads.pop(media.param) if media.data is None else await _decoded(media.data)
            given = await asyncio.to_thread(codec.identify, data)
            at_most(MAX_MEGAPIXELS, (pixels := pixels + given.pixels) // 10**6, "megapixels", media.param)
            codec.require_fittable(given)
            fitted = await codecs.run(context, partial(codec.fit_for_vertex, given), codec.memory_to_fit(given))
        except codec.BadImage as flaw:
            raise invalid(f"'{media.param}' is {flaw}.", media.param, "invalid_image") from None
        if fitted is not given:
            why = f"Gemini takes no GIF and no file above 7 MB, so it was sent as a {fitted.size} {fitted.format}"
            job.conversation.adjustments[media.param] = why
        media.mime_type = f"image/{fitted.format}"
        media.data = "".join([piece.decode() async for piece in in_turns([fitted])])


async def _decoded(text: str) -> bytes:
    decoder = Base64Decoder()
    for start in range(0, len(text), PIECE_BYTES):
        decoder.feed(text[start : start + PIECE_BYTES].encode())
        await asyncio.sleep(0)
    return decoder.close()
