"""Speech."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from typing_extensions import TypedDict

from adapters.audio import speech
from adapters.audio.speech import MEDIA_TYPES, Speech, SpeechMeter, SpeechRequest
from adapters.catalog import Catalog
from adapters.core import Json, Usage
from adapters.fronts.chat.audio import DEFAULT_RATE, GEMINI_VOICES, OPENAI_VOICES, open_wav_header
from gateway.context import RequestContext
from gateway.driver.audio import AudioCall, resolve
from gateway.http import STREAMS, Current, Download, Endpoint, EventStream, Response
from gateway.media.encoding import encoded, memory_for
from gateway.pipeline import Pipeline, Work
from gateway.routing.router import Router


class Named(TypedDict):
    id: str
    name: str


class VoiceList(TypedDict):
    voices: list[Named]


class SpeechModelList(TypedDict):
    models: list[Named]


@dataclass
class SpeechWork(Work):
    asked: Speech


@dataclass
class SpeechApi:
    router: Router
    pipeline: Pipeline
    labels: dict[str, str]

    def endpoints(self) -> list[Endpoint]:
        sends = (*MEDIA_TYPES.values(), *STREAMS)
        return [
            Endpoint(
                "POST", "/v1/audio/speech", self.create, "speech", body=SpeechRequest, work=self.open, also_sends=sends
            ),
            Endpoint("GET", "/v1/audio/voices", self.voices, "speech_options", VoiceList, open=True),
            Endpoint("GET", "/v1/audio/models", self.models, "speech_options", SpeechModelList, open=True),
        ]

    async def create(self, request: Current) -> Response:
        """Read a text aloud. The audio is sent as it is made."""
        work = await self.open(request, await request.json())
        request.load.hold(request, memory_for(work.asked.format))
        request.streamed = True
        audio = self._audio(request, work)
        if work.asked.as_events:
            return EventStream(_events(request, audio))
        return Download(audio, {"content-type": MEDIA_TYPES[work.asked.format], "x-accel-buffering": "no"})

    async def open(self, context: RequestContext, body: Json) -> SpeechWork:
        body, route = resolve(self.router, context, body, "speech", speech.DEFAULT_MODEL)
        self.pipeline.authorise(context, route, AudioCall.kinds)
        speech.check_model(route.model)
        asked = speech.read_speech(body)
        call = AudioCall(context, route, self.labels, asked.conversation, speech.check_model, SpeechMeter, {})
        return SpeechWork(route, [call], asked.emulated(), asked)

    async def voices(self) -> VoiceList:
        """List the built-in voices, for Open WebUI, which asks with no key."""
        named = {voice: f"{voice} ({own})" for voice, own in OPENAI_VOICES.items()}
        return {"voices": [{"id": voice, "name": named.get(voice, voice)} for voice in (*named, *GEMINI_VOICES)]}

    async def models(self) -> SpeechModelList:
        """List Google's speech models, for Open WebUI, which asks with no key. It shows nothing from the settings."""
        return {"models": _published_models(datetime.now(UTC).date().isoformat())}

    async def _audio(self, context: RequestContext, work: SpeechWork) -> AsyncGenerator[bytes]:
        asked, pieces = work.asked, self.pipeline.run(context, work.route, work.calls[0])
        header, codec = (open_wav_header(), "pcm") if asked.format == "wav" else (b"", asked.format)
        if codec != "pcm" or asked.speed != 1:
            pieces = encoded(pieces, codec, DEFAULT_RATE, asked.speed)
        async with aclosing(pieces):
            async for piece in pieces:
                if piece:
                    yield header + piece
                    header = b""


async def _events(context: RequestContext, audio: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
    async with aclosing(audio):
        async for piece in audio:
            yield speech.audio_event(piece)
    yield speech.last_events(context.reply_usage or Usage())


@lru_cache(maxsize=1)
def _published_models(today: str) -> list[Named]:
    return [{"id": model.id, "name": model.id} for model in filter(speech.speaks, Catalog().listed(today))]
