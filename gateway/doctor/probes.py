"""The cheapest call that proves access to a model."""

import base64
from collections.abc import AsyncGenerator

from adapters.audio.transcription import transcribes
from adapters.catalog import Model
from adapters.core import Json, Usage, bad_reply
from adapters.fronts.chat.audio import DEFAULT_RATE, as_wav_file
from adapters.providers.gemini.meter import EmbeddingMeter, GeminiMeter
from adapters.providers.meter import Meter
from gateway.doctor.checks import Check
from gateway.doctor.checks.rerank import rank, ranks
from gateway.doctor.facts import Fact, Seen
from gateway.doctor.trial import Direct, Trial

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
    silence = base64.b64encode(as_wav_file(bytes(2 * DEFAULT_RATE), DEFAULT_RATE)).decode()
    part = {"inlineData": {"mimeType": "audio/wav", "data": silence}}
    body = {"contents": [{"role": "user", "parts": [part]}]}
    await trial.send(Direct("v1beta1", f"{trial.target.model.path}:generateContent", body, GeminiMeter))
    yield Fact("heard a second of silence", Seen.YES)


def _takes_text(model: Model) -> bool:
    return model.profile.purpose in ("chat", "image", "speech", "embedding")


ACCESS = Check("access", _prove_access, _takes_text, Usage(500, 1), seconds=30)
PROBES = [
    ACCESS,
    Check("access", _prove_ranking, ranks, Usage(rerank_queries=1), seconds=30),
    Check("access", _prove_transcription, transcribes, Usage(500, 100), seconds=30),
]
"""At most one applies to a model."""
