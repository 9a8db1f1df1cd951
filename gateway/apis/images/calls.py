"""The call that draws one image. A request for `n` runs it that many times."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from weakref import WeakValueDictionary

from adapters.core import BAD_OUTPUT, ApiError, Usage, bad_reply, invalid
from adapters.images import codec, drawing
from adapters.images.outcome import read_outcome
from adapters.images.reply import Drawn
from adapters.images.request import ImageJob
from adapters.interactions.blobs import Scanner
from adapters.planning import Plan, PlanOptions, Recovery
from adapters.providers.translation import Translation, encode
from gateway.apis.images.codecs import Base64Decoder, CodecQueue
from gateway.apis.images.sources import load_sources
from gateway.context import RequestContext
from gateway.driver.translated import Encoded, ProviderAttempt
from gateway.guard.headers import vetted_headers
from gateway.pipeline import Call, Pipeline
from gateway.routing.router import Route
from gateway.vertex import Reply, Target

READ_BYTES = 128 * 1024
"""Of a reply, before other requests get a turn."""
Result = list[Drawn] | ApiError
"""A refusal is an output, so that no other target is asked to draw what one has declined."""


@dataclass
class ImageCall(Call[Result]):
    job: ImageJob
    route: Route
    context: RequestContext
    pipeline: Pipeline
    codecs: CodecQueue
    labels: dict[str, str]

    def __post_init__(self) -> None:
        self.takes_priority = self.job.options.get("service_tier", "auto") == "auto"
        self.expected_bytes = max(drawing.expected_bytes(self.job, each.model.profile) for each in self.route.targets)
        self._lock = asyncio.Lock()
        """The `n` runs load their sources once, and check their images in one thread at a time."""
        self._is_loaded = False
        self._flaw: ApiError | None = None
        self._in_flight: WeakValueDictionary[tuple[Target, Recovery], Encoded] = WeakValueDictionary()
        """The `n` runs send the same bytes, which are held once."""

    async def prepare(self, target: Target, recovery: Recovery) -> "ImageAttempt":
        drawing.require_drawing(target.model)
        async with self._lock:
            await self._load_once()
        encoded = self._in_flight.get((target, recovery)) or self._encode(target, recovery)
        self._in_flight[target, recovery] = encoded
        return ImageAttempt(encoded, self._lock)

    async def _load_once(self) -> None:
        if not self._is_loaded:
            try:
                self._require_modest_line()
                await load_sources(self.job, self.context, self.pipeline, self.codecs)
                if not self.context.is_dry_run:  # Once they are paid for, it is too late to lack the room.
                    self.pipeline.load.hold(self.context, self.job.n * self.expected_bytes)
            except ApiError as error:
                self._flaw = error
            self._is_loaded = True
        if self._flaw:
            raise self._flaw

    def _encode(self, target: Target, recovery: Recovery) -> Encoded:
        conversation = drawing.conversation_for(self.job, target.model.profile, self.route.protections_at(target))
        is_fallback = self.route.is_fallback(target)
        options = PlanOptions(target.location, self.labels, recovery=recovery, is_fallback=is_fallback)
        request = encode(plan := Plan(conversation, target.model, options))
        url, headers = target.url(request.version, request.resource), vetted_headers(self.context) | plan.headers
        return Encoded(url, request.body, headers, plan=plan, kept_body=None)

    def _require_modest_line(self) -> None:
        """A batch holds each result whole, where a client would be sent it piece by piece."""
        most_mb = self.pipeline.load.limits.reply_mb
        if self.context.is_background and self.job.n > (most := max(most_mb * 2**20 // self.expected_bytes, 1)):
            message = f"One line of a batch may ask for {most:g} images of this size (limits.reply_mb). Use more lines."
            raise invalid(message, "n", "request_too_large")


class ImageAttempt(ProviderAttempt[Result]):
    def __init__(self, encoded: Encoded, checking: asyncio.Lock) -> None:
        super().__init__(encoded, Translation(encoded.plan))
        self._checking = checking

    async def read(self, reply: Reply) -> AsyncGenerator[Result]:
        """The images are lifted out and decoded as they arrive. Gemini's reader gets the rest."""
        scanner, size = Scanner(), 0
        files: defaultdict[str, Base64Decoder] = defaultdict(Base64Decoder)
        async for chunk in reply:
            reply.check_size(size := size + len(chunk))
            for start in range(0, len(chunk), READ_BYTES):
                for number, piece in scanner.feed(chunk[start : start + READ_BYTES]):
                    files[str(number)].feed(piece)
                await asyncio.sleep(0)
        translation, plan = self._translation, self._translation.plan
        events = translation.feed(scanner.skeleton()) + translation.close()
        self._is_read = True
        outcome = read_outcome(events, translation.reader.vertex_reason())
        try:
            async with self._checking:
                made = [files[each.data].close() for each in outcome.images]
                pictures = [await asyncio.to_thread(codec.read_drawn, data) for data in made]
        except codec.BadImage as flaw:
            raise unusable(flaw) from None
        notes = {"text": outcome.text, "google": outcome.sources and {"groundingMetadata": outcome.sources}}
        notes, usage, images = {name: note for name, note in notes.items() if note}, self.usage() or Usage(), []
        for picture in pictures:
            images.append(Drawn(picture, plan.model.id, usage, notes, plan.adjustments))
            notes, usage = {}, Usage()
        yield outcome.refusal or images

    def recover(self, message: str) -> Recovery | None:
        plan = self._translation.plan
        return plan.options.recovery.after_feature(message, plan.spare)


def unusable(flaw: codec.BadImage) -> ApiError:
    return bad_reply(f"Vertex AI's image is {flaw}.", BAD_OUTPUT)
