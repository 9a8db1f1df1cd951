"""Transcription."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import partial

from adapters.audio import transcription
from adapters.audio.meter import FINAL
from adapters.audio.timeline import Span, Timeline
from adapters.audio.transcript import read_transcript
from adapters.audio.transcript_formats import MEDIA_TYPES, EventWriter, TranscriptReply, write_reply
from adapters.audio.transcription import Transcription, TranscriptionRequest, check_model, transcribes
from adapters.core import ApiError, Json, Usage
from adapters.core.form_fields import structured
from gateway.concurrency import parallel
from gateway.context import RequestContext
from gateway.driver.audio import AudioCall, resolve, transcription_call
from gateway.http import STREAMS, Current, Endpoint, EventStream, Response
from gateway.media.recordings import Cutters, Recording, memory_to_cut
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
        pieces = recording.pieces
        if context.is_dry_run:
            context.notes.append("The audio is left out of the body that is shown.")
            pieces = [replace(piece, data=NOT_SHOWN) for piece in pieces]
        calls = [transcription_call(context, route, self.labels, asked, piece) for piece in pieces]
        spans = [piece.span for piece in pieces]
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
            load.hold(context, working := memory_to_cut(len(audio)))
            try:
                return await self.cutters.cut(param, audio, seconds, partial(load.hold, context))
            finally:
                load.count(context, -working)

    async def _fill(self, context: RequestContext, work: TranscriptionWork, timeline: Timeline) -> AsyncGenerator[None]:
        """It yields each time that the next piece has been added."""
        spans = iter(work.spans)
        try:
            async with aclosing(self._replies(context, work)) as replies:
                async for reply in replies:
                    await self.pipeline.load.take_turn(context)
                    timeline.add(next(spans), read_transcript(reply))
                    yield
        except (ApiError, asyncio.CancelledError) as error:
            if len(work.calls) == 1 or not context.total:
                raise
            # An SDK's own retry would buy the other pieces again.
            if isinstance(error, ApiError):
                message = f"{error.message} {_what_was_paid(work, timeline)}"
                raise replace(error, message=message, headers=error.headers | FINAL) from None
            context.reply_headers |= FINAL  # For the error that a shutdown sends.
            raise

    async def _replies(self, context: RequestContext, work: TranscriptionWork) -> AsyncGenerator[bytes]:
        """In order, though the pieces go side by side. A stream still gets those before one that fails."""
        places, starting = asyncio.Semaphore(PIECES_AT_ONCE), asyncio.Lock()
        outcomes: dict[int, bytes | ApiError] = {}

        async def transcribe(index: int) -> AsyncGenerator[None]:
            async with places:
                async with starting:
                    await asyncio.sleep(SECONDS_BETWEEN_PIECES if index else 0)
                if any(isinstance(each, ApiError) for each in outcomes.values()):
                    return
                try:
                    outcomes[index] = await self.pipeline.complete(context, work.route, work.calls[index])
                except ApiError as error:
                    if not work.asked.stream:
                        raise
                    outcomes[index] = error
            yield

        given = 0
        async with aclosing(parallel.merge([*map(transcribe, range(len(work.calls)))])) as steps:
            async for _ in steps:
                while given in outcomes:
                    if isinstance(outcome := outcomes[given], ApiError):
                        raise outcome
                    del outcomes[given]
                    yield outcome
                    given += 1

    async def _events(
        self, context: RequestContext, work: TranscriptionWork, timeline: Timeline
    ) -> AsyncGenerator[bytes]:
        writer = EventWriter(work.asked, timeline)
        async with aclosing(self._fill(context, work, timeline)) as steps:
            async for _ in steps:
                yield writer.news()
        yield writer.ending(context.reply_usage or Usage())


def _what_was_paid(work: TranscriptionWork, timeline: Timeline) -> str:
    paid = f"The recording has {len(work.calls)} pieces. Some are paid for, and would be again if it were sent again."
    if work.asked.stream and timeline.seconds:
        return f"{paid} The text so far covers its first {timeline.seconds:.1f} seconds."
    return paid


def _note_adjustments(asked: Transcription, recording: Recording, param: str) -> None:
    adjustments, count = asked.conversation.adjustments, len(recording.pieces)
    if count > 1 and asked.format == "diarized_json":
        adjustments["speaker"] = f"each of the {count} pieces has its own labels, so one person can have several"
    if recording.flaws:
        adjustments[param] = "; ".join(recording.flaws)


def _emulated(asked: Transcription, spans: list[Span], param: str) -> dict[str, str]:
    emulated = {"response_format": "the gateway groups Gemini's timed words"} if asked.is_timed else {}
    if asked.stream:
        emulated["stream"] = "each piece's text is sent when it is whole"
    if len(spans) > 1:
        starts = ", ".join(f"{span.place(0):.1f}" for span in spans)
        emulated[param] = f"it takes {len(spans)} calls, for the pieces that start at {starts} seconds"
    return emulated
