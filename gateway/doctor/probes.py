"""The cheapest call that proves access to a model."""

import base64
import io
import wave
from collections.abc import AsyncGenerator

from adapters.catalog import Model
from adapters.core import Json, Usage, bad_reply
from adapters.providers.gemini.meter import EmbeddingMeter, GeminiMeter
from adapters.providers.meter import Meter
from gateway.doctor.checks import Check
from gateway.doctor.checks.rerank import rank, ranks
from gateway.doctor.facts import Fact, Seen
from gateway.doctor.trial import Direct, Trial

_SAMPLE_RATE = 16_000
_PARTS = {"parts": [{"text": "Hi"}]}
# For each verb: a body, and a field that its reply must have.
_PROBES: dict[str, tuple[Json, str]] = {
    "countTokens": ({"contents": [{"role": "user", **_PARTS}]}, "totalTokens"),
    "embedContent": ({"content": _PARTS}, "embedding"),
    "predict": ({"instances": [{"content": "Hi"}]}, "predictions"),
}


async def _probe(trial: Trial, verb: str, meter: type[Meter]) -> None:
    body, proof = _PROBES[verb]
    reply, *_ = await trial.send(Direct("v1beta1", f"{trial.target.model.path}:{verb}", body, meter))
    if proof not in reply:
        raise bad_reply(f"The reply has no {proof}, so it may not be from Vertex AI.")


async def _prove_access(trial: Trial) -> AsyncGenerator[Fact]:
    model = trial.target.model
    if model.profile.kind == "embedding":
        await _probe(trial, model.profile.embedding_verb, EmbeddingMeter)
        yield Fact("embedded one word", Seen.YES)
    elif model.upstream == "gemini":
        await _probe(trial, "countTokens", Meter)
        yield Fact("counted tokens", Seen.YES)
    else:
        # Counting Claude's tokens would pass with no quota, which is how new projects begin.
        await trial.chat([{"role": "user", "content": "Hi"}], max_tokens=1)
        yield Fact("wrote one token", Seen.YES)


async def _prove_ranking(trial: Trial) -> AsyncGenerator[Fact]:
    await rank(trial, ["Hi"])
    yield Fact("ranked one word", Seen.YES)


async def _prove_transcription(trial: Trial) -> AsyncGenerator[Fact]:
    """Such a model counts no tokens, and reads no text."""
    with wave.open(file := io.BytesIO(), "wb") as silence:
        silence.setparams((1, 2, _SAMPLE_RATE, 0, "NONE", ""))
        silence.writeframes(bytes(2 * _SAMPLE_RATE))
    part = {"inlineData": {"mimeType": "audio/wav", "data": base64.b64encode(file.getvalue()).decode()}}
    body = {"contents": [{"role": "user", "parts": [part]}]}
    await trial.send(Direct("v1beta1", f"{trial.target.model.path}:generateContent", body, GeminiMeter))
    yield Fact("heard a second of silence", Seen.YES)


def _transcribes(model: Model) -> bool:
    return model.profile.purpose == "transcription"


def _takes_text(model: Model) -> bool:
    return model.profile.purpose in ("chat", "image", "speech", "embedding")


ACCESS = Check("access", _prove_access, _takes_text, Usage(500, 1), seconds=30)
PROBES = [
    ACCESS,
    Check("access", _prove_ranking, ranks, Usage(rerank_queries=1), seconds=30),
    Check("access", _prove_transcription, _transcribes, Usage(500, 100), seconds=30),
]
"""At most one applies to a model."""
