"""What Google's pages leave open about speech and transcription."""

import base64
import math
from array import array
from collections.abc import AsyncGenerator

from adapters.audio import speech, transcription
from adapters.audio.timeline import Span
from adapters.core import Usage
from adapters.fronts.chat.audio import DEFAULT_RATE, as_wav_file
from gateway.doctor.checks.check import Check
from gateway.doctor.checks.media import SPEECH
from gateway.doctor.checks.requests import verdict
from gateway.doctor.facts import Fact, Seen, compared, whether
from gateway.doctor.trial import Trial
from gateway.driver.audio import AudioCall, transcription_call
from gateway.media.encoding import encoded
from gateway.media.recordings import MARGIN_SECONDS, PIECE_BYTES, Cutters, Piece

CLIP = Usage(input=1000, input_audio=1000, output=transcription.most_tokens(3))
FULL_PIECE = Usage(input=32_000, input_audio=32_000, output=transcription.most_tokens(900))
TOKENS_PER_SECOND = 25
"""Of speech, as the gateway reckons for a stream that is cut off."""
_FORMATS = ("flac", "mp3", "aac", "opus")
"""One for each kind of file that a recording is sent as."""
_TELEPHONE_RATE = 8000


async def _streamed_speech(trial: Trial) -> AsyncGenerator[Fact]:
    model, services = trial.target.model.id, trial.services
    text = "This sentence is long enough to be sent in more than one piece."
    conversation = speech.read_speech({"model": model, "input": text, "instructions": "Calm."}).conversation
    conversation.max_tokens = SPEECH.output
    with trial.request() as context:
        labels = services.settings.labels
        call = AudioCall(context, trial.route, labels, conversation, speech.check_model, speech.SpeechMeter, {})
        samples = b"".join([piece async for piece in services.pipeline.run(context, trial.route, call)])
    yield Fact("a stream is samples at 24 kHz", whether(samples))
    usage, seconds = trial.last.reply_usage or Usage(), len(samples) / 2 / DEFAULT_RATE
    yield Fact("a stream's speech is counted apart", whether(usage.output_audio and not usage.estimated))
    rate = compared(usage.output_audio / seconds, TOKENS_PER_SECOND, 3)
    yield Fact("its tokens a second, beside the gateway's estimate", rate, Seen.AS_ASKED)


def _tone(rate: int) -> bytes:
    """A second of it."""
    return array("h", [round(8000 * math.sin(math.tau * 400 * step / rate)) for step in range(rate)]).tobytes()


def _as_wav(samples: bytes) -> Piece:
    data = base64.b64encode(as_wav_file(samples, _TELEPHONE_RATE)).decode()
    return Piece("audio/wav", data, Span(len(samples) / 2 / _TELEPHONE_RATE, [(0, 0)]))


async def _transcribe(trial: Trial, piece: Piece, **fields: object) -> None:
    """It raises if Vertex does not hear the audio."""
    asked = transcription.read_transcription({"model": trial.target.model.id, **fields})
    with trial.request() as context:
        call = transcription_call(context, trial.route, trial.services.settings.labels, asked, piece)
        await trial.services.pipeline.complete(context, trial.route, call)


async def _audio_formats(trial: Trial) -> AsyncGenerator[Fact]:
    async def samples() -> AsyncGenerator[bytes]:
        yield _tone(DEFAULT_RATE) * 2

    for name in _FORMATS:
        file = b"".join([piece async for piece in encoded(samples(), name, DEFAULT_RATE, 1)])
        (piece,) = (await Cutters().cut("file", file, 60, lambda _: None)).pieces
        yield Fact(piece.mime_type, await verdict(_transcribe(trial, piece)), Seen.ACCEPTED)


async def _options(trial: Trial) -> AsyncGenerator[Fact]:
    options = {"response_format": "diarized_json", "languages": ["en", "zh"], "keywords": ["Vertex"]}
    seen = await verdict(_transcribe(trial, _as_wav(_tone(_TELEPHONE_RATE) * 2), **options))
    yield Fact("times, speakers, languages and keywords together", seen, Seen.ACCEPTED)
    yield Fact("the audio is counted apart", whether((trial.last.usage or Usage()).input_audio))


async def _full_piece(trial: Trial) -> AsyncGenerator[Fact]:
    """At a telephone's rate, a WAV reaches both limits together."""
    seconds = (trial.target.model.profile.transcribes_seconds or 0) - MARGIN_SECONDS
    samples = _tone(_TELEPHONE_RATE).ljust(min(2 * round(seconds * _TELEPHONE_RATE), PIECE_BYTES), b"\0")
    seen = await verdict(_transcribe(trial, _as_wav(samples), response_format="srt"))
    yield Fact("the longest and largest piece", seen, Seen.ACCEPTED)


CHECKS = [
    Check("streamed speech", _streamed_speech, speech.speaks, SPEECH),
    Check("transcription options", _options, transcription.transcribes, CLIP),
    Check("audio formats", _audio_formats, transcription.transcribes, CLIP, calls=len(_FORMATS)),
    Check("a full piece", _full_piece, transcription.transcribes, FULL_PIECE),
]
