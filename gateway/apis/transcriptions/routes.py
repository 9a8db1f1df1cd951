"""Transcription."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial

from adapters.audio import transcription
from adapters.audio.timeline import Span, Timeline
from adapters.audio.transcript import TranscriptMeter, read_transcript
from adapters.audio.transcript_formats import MEDIA_TYPES, EventWriter, TranscriptReply, write_reply
from adapters.audio.transcription import Transcription, TranscriptionRequest, check_model, transcribes
from adapters.core import Json, Usage
from adapters.core.form_fields import structured
from gateway.concurrency import parallel
from gateway.context import RequestContext
from gateway.driver.audio import AudioCall, resolve
from gateway.http import STREAMS, Current, Endpoint, EventStream, Response
from gateway.media.recordings import PROCESS_BYTES, Cutters, Recording
from gateway.pipeline import Pipeline, Work
from gateway.routing.router import Route, Router

PIECES_AT_ONCE = 6
SECONDS_BETWEEN_PIECES = 0.05
"""Writing one for Vertex holds the event loop. Several in a row would hold it for too long."""
NOT_SHOWN = "NOT+SHOWN+++"


@dataclass
class TranscriptionWork(Work):
    asked: Transcription
    spans: list[Span]
    """One for each call."""


@dataclass
class TranscriptionsApi:
    router: Router
    pipeline: Pipeline
    labels: dict[str, str]
    cutters: Cutters = field(default_factory=Cutters)

    def endpoints(self) -> list[Endpoint]:
        endpoint = Endpoint(
            "POST",
            "/v1/audio/transcriptions",
            self.create,
            "transcriptions",
            TranscriptReply,
            body=TranscriptionRequest,
            takes_form=True,
            work=self.open,
            also_sends=("text/plain", "text/vtt", *STREAMS),
        )
        return [endpoint]

    async def create(self, request: Current) -> Response:
        """Transcribe a recording of up to four hours, or a video's sound track."""
        work = await self.open(request, await request.fields())
        request.hold_body(0)
        timeline = Timeline()
        if work.asked.stream:
            return EventStream(self._events(request, work, timeline))
        async with aclosing(self._fill(request, work, timeline)) as steps:
            async for _ in steps:
                pass
        await self.pipeline.load.take_turn(request)
        reply = write_reply(work.asked, timeline, request.reply_usage or Usage())
        return Response(reply, media_type=MEDIA_TYPES.get(work.asked.format, "application/json"))

    async def open(self, context: RequestContext, body: Json) -> TranscriptionWork:
        param, audio = transcription.take_audio(body)
        body, route = resolve(self.router, context, structured(body), "transcription", transcription.DEFAULT_MODEL)
        self.pipeline.authorise(context, route, AudioCall.kinds)
        check_model(route.model)
        asked = transcription.read_transcription(body)
        recording = await self._cut(context, route, param, audio)
        _note_adjustments(asked, recording, param)
        if context.is_dry_run:
            context.notes.append("The audio is left out of the body that is shown.")
        new_meter, calls = partial(TranscriptMeter, is_timed=asked.is_timed), []
        for piece in recording.pieces:
            conversation = asked.of_piece(piece.mime_type, NOT_SHOWN if context.is_dry_run else piece.data)
            calls.append(AudioCall(context, route, self.labels, conversation, check_model, new_meter, asked.config))
        spans = [piece.span for piece in recording.pieces]
        return TranscriptionWork(route, calls, _emulated(asked, spans, param), asked, spans)

    async def _cut(self, context: RequestContext, route: Route, param: str, audio: bytes | str) -> Recording:
        """It counts as a request, or a caller at its limit could still make us work."""
        pipeline, load = self.pipeline, self.pipeline.load
        await pipeline.admit(context)
        if not context.is_dry_run:
            await pipeline.limiter.require_money(context)
        models = filter(transcribes, [target.model for target in route.targets])
        seconds = min(model.profile.transcribes_seconds or 0 for model in models)
        async with self.cutters.turn(context.caller.name, len(audio)):
            load.count(context, working := PROCESS_BYTES + len(audio))  # The turns are the bound on this.
            try:
                return await self.cutters.cut(param, audio, seconds, partial(load.hold, context))
            finally:
                load.count(context, -working)

    async def _fill(self, context: RequestContext, work: TranscriptionWork, timeline: Timeline) -> AsyncGenerator[None]:
        """The pieces go to Vertex side by side. It yields each time that the next in order has been added."""
        places, starting = asyncio.Semaphore(PIECES_AT_ONCE), asyncio.Lock()

        async def transcribe(index: int) -> AsyncGenerator[tuple[int, bytes]]:
            async with places:
                async with starting:
                    await asyncio.sleep(SECONDS_BETWEEN_PIECES if index else 0)
                reply = await self.pipeline.complete(context, work.route, work.calls[index])
            yield index, reply

        waiting, added = {}, 0
        async with aclosing(parallel.merge([*map(transcribe, range(len(work.calls)))])) as replies:
            async for index, reply in replies:
                waiting[index] = reply
                while added in waiting:
                    await self.pipeline.load.take_turn(context)
                    timeline.add(work.spans[added], read_transcript(waiting.pop(added)))
                    added += 1
                    yield

    async def _events(
        self, context: RequestContext, work: TranscriptionWork, timeline: Timeline
    ) -> AsyncGenerator[bytes]:
        writer = EventWriter(work.asked, timeline)
        async with aclosing(self._fill(context, work, timeline)) as steps:
            async for _ in steps:
                yield writer.news()
        yield writer.ending(context.reply_usage or Usage())


def _note_adjustments(asked: Transcription, recording: Recording, param: str) -> None:
    adjustments, count = asked.conversation.adjustments, len(recording.pieces)
    if count > 1 and asked.format == "diarized_json":
        adjustments["speaker"] = f"each of the {count} pieces has its own labels, so one person can have several"
    if recording.unreadable:
        adjustments[param] = f"{recording.unreadable} of its packets could not be decoded, and were left out"
    elif recording.gap_seconds:
        adjustments[param] = f"{recording.gap_seconds:.1f} seconds of it hold no audio that can be read"


def _emulated(asked: Transcription, spans: list[Span], param: str) -> dict[str, str]:
    emulated = {"response_format": "the gateway groups Gemini's timed words"} if asked.is_timed else {}
    if asked.stream:
        emulated["stream"] = "each piece's text is sent when it is whole"
    if len(spans) > 1:
        starts = ", ".join(f"{span.place(0):.1f}" for span in spans)
        emulated[param] = f"it takes {len(spans)} calls, for the pieces that start at {starts} seconds"
    return emulated
