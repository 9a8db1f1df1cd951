"""Making and editing images."""

import time
from dataclasses import dataclass
from functools import partial

from adapters.core import Json, Usage
from adapters.images import drawing, reply
from adapters.images.request import DEFAULT_MODEL, decode, plain_fields, with_alias_defaults
from adapters.images.shapes import EditRequest, ImageRequest, ImagesReply
from gateway.apis.images.calls import ImageCall
from gateway.apis.images.codecs import CodecQueue, in_turns
from gateway.apis.images.fan_out import FanOut
from gateway.apis.images.stream import ImageStream
from gateway.billing.users import user_in
from gateway.context import RequestContext
from gateway.http import STREAMS, Current, Download, Endpoint, Request, Response
from gateway.pipeline import Pipeline, Work
from gateway.routing.router import Router, model_name


@dataclass
class ImagesApi:
    router: Router
    pipeline: Pipeline
    labels: dict[str, str]

    def __post_init__(self) -> None:
        self._codecs = CodecQueue(self.pipeline.load)

    def endpoints(self) -> list[Endpoint]:
        endpoint = partial(Endpoint, "POST", reply=ImagesReply, takes_form=True, also_sends=STREAMS, batches="image")
        open_edit = partial(self.open, is_edit=True)
        return [
            endpoint("/v1/images/generations", self.generate, "images", body=ImageRequest, work=self.open),
            endpoint("/v1/images/edits", self.edit, "image_edits", body=EditRequest, work=open_edit),
        ]

    async def generate(self, request: Current) -> Response:
        """Make images from a prompt, with one of Gemini's image models."""
        return await self._respond(request, is_edit=False)

    async def edit(self, request: Current) -> Response:
        """Edit or combine up to 14 images, as a prompt says. Gemini takes no mask."""
        return await self._respond(request, is_edit=True)

    async def open(self, context: RequestContext, body: Json, *, is_edit: bool = False) -> Work:
        call = self.call_for(context, body, is_edit=is_edit)
        return Work(call.route, [call] * call.job.n, drawing.emulated(call.job))

    def call_for(self, context: RequestContext, fields: Json, *, is_edit: bool) -> ImageCall:
        body = plain_fields(fields)
        route = context.route = self.router.route(model_name({"model": DEFAULT_MODEL} | body), "image")
        context.user = context.user or user_in(body)
        body = with_alias_defaults(body, route.defaults)
        # In a chat, it names a filter that Vertex lacks. So the router is not shown it, and its defaults leave it out.
        moderation = body.pop("moderation", route.alias.defaults.get("moderation"))
        route = self.router.within(route, body)
        job = decode(body | {"moderation": moderation}, is_edit=is_edit)
        return ImageCall(job, route, context, self.pipeline, self._codecs, context.caller.labels(self.labels))

    async def _respond(self, request: Request, *, is_edit: bool) -> Response:
        call = self.call_for(request, await request.fields(), is_edit=is_edit)
        if call.job.options.get("stream"):
            return ImageStream(call, is_edit=is_edit)
        fan_out, job = FanOut(call), call.job
        images = [image async for image in fan_out.images()]
        request.adjustments = reply.adjustments_of(job, images)
        if fan_out.errors or len(images) != job.n:
            request.adjustments["n"] = f"{len(images)} of {job.n} images were made"
        usage = request.reply_usage or Usage()
        parts = reply.plain_reply(job, images, fan_out.errors, int(time.time()), usage, request.cost)
        return Download(in_turns(parts), {"content-length": str(reply.length_of(parts))})
