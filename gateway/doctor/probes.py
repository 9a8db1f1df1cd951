"""The cheapest call that proves access to a model, and the way that any check of one is run."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from adapters.core import ApiError, Json, bad_reply, read_object
from adapters.planning import Recovery
from adapters.providers.gemini.meter import EmbeddingMeter
from adapters.providers.meter import Meter
from gateway.apis.chat.routes import ChatApi
from gateway.auth.keys import LOCAL
from gateway.context import RequestContext
from gateway.doctor.findings import POLICY, Finding, failed
from gateway.driver import Dialogue
from gateway.pipeline import Attempt, Call, RelayedAttempt
from gateway.routing.router import Route
from gateway.services import Services
from gateway.vertex import Outbound, Target

_PARTS = {"parts": [{"text": "Hi"}]}
# For each verb: a body, and a field that its reply must have.
_PROBES: dict[str, tuple[Json, str]] = {
    "countTokens": ({"contents": [{"role": "user", **_PARTS}]}, "totalTokens"),
    "embedContent": ({"content": _PARTS}, "embedding"),
    "predict": ({"instances": [{"content": "Hi"}]}, "predictions"),
}


class Trial:
    """One check of one target. No fallback may stand in for it."""

    def __init__(self, gateway: Services, route: Route, target: Target) -> None:
        self.target = target
        self.context = RequestContext("doctor", LOCAL)
        self.services = gateway
        self.route = replace(route, model=target.model, tiers=[[(target, 1)]])

    async def chat(self, messages: list[Json], **fields: object) -> Json:
        """The completion's one choice, with a stream folded."""
        driver, body = self.services.driver, {"model": self.target.model.id, "messages": messages, **fields}
        dialogue = Dialogue(driver, self.context, self.route, ChatApi(driver), body)
        await dialogue.decode()
        dialogue.stream = False  # Whatever Vertex is asked for, the reply is wanted in one piece.
        choice: Json = read_object(b"".join([piece async for piece in dialogue.answer()]))["choices"][0]
        return choice

    async def run(self, name: str, test: Callable[["Trial"], Awaitable[str]], seconds: float) -> Finding:
        context = self.context
        try:
            async with asyncio.timeout(seconds):
                finding = Finding(name, "ok", await test(self))
        except ApiError as error:
            finding = failed(name, error)
        except TimeoutError:
            finding = failed(name, ApiError(504, f"Vertex AI gave no answer in {seconds:g} s.", "upstream_timeout"))
        else:
            for _, passed_by in context.failures:
                if (denial := failed(name, passed_by)).cause == POLICY:
                    finding = replace(denial, status="warn", detail=f"Emulated by the gateway. {denial.detail}")
        if finding.fix and (member := self.services.vertex.member(self.target)):
            finding.fix = finding.fix.replace("MEMBER", member)
        finding.cost = context.cost if context.usage else 0
        return finding


@dataclass
class Probe(Call[bytes]):
    verb: str
    meter: type[Meter]
    kinds = ("chat", "embedding")

    async def prepare(self, target: Target, recovery: Recovery) -> Attempt[bytes]:
        body = _PROBES[self.verb][0]
        return RelayedAttempt(Outbound(target.url("v1beta1", f"{target.model.path}:{self.verb}"), body), self.meter())


async def _probe(trial: Trial, verb: str, meter: type[Meter]) -> None:
    reply = await trial.services.pipeline.complete(trial.context, trial.route, Probe(verb, meter))
    if (proof := _PROBES[verb][1]) not in read_object(reply, "The reply"):
        raise bad_reply(f"The reply has no {proof}, so it may not be from Vertex AI.")


async def prove_access(trial: Trial) -> str:
    model = trial.target.model
    if model.profile.kind == "embedding":
        await _probe(trial, model.profile.embedding_verb, EmbeddingMeter)
        return "embedded one word"
    if model.upstream == "gemini":
        await _probe(trial, "countTokens", Meter)
        return "counted tokens"
    # Counting Claude's tokens would pass with no quota, which is how new projects begin.
    await trial.chat([{"role": "user", "content": "Hi"}], max_tokens=1)
    return "wrote one token"
