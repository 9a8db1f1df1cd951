"""The cheapest call that proves access to a model, and the way that any check of one is run."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import replace

from adapters.core.errors import ApiError, bad_reply
from adapters.core.jsonio import Json, read_object
from adapters.core.usage import Usage
from adapters.fronts import chat
from gateway.auth.keys import LOCAL
from gateway.context import RequestContext
from gateway.doctor.findings import POLICY, Finding, failed
from gateway.driver.translated import converse
from gateway.pipeline import steps as pipeline
from gateway.routing.router import Route
from gateway.services import Services
from gateway.vertex.client import Outbound, Reply
from gateway.vertex.targets import Target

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
        self.context = RequestContext(gateway, "doctor", LOCAL)
        self.route = replace(route, model=target.model, tiers=[[(target, 1)]])

    async def chat(self, messages: list[Json], **fields: object) -> Json:
        """The completion's one choice, with a stream folded."""
        conversation, request = chat.decode({"model": self.target.model.id, "messages": messages, **fields})
        events = [event async for batch in converse(self.context, self.route, conversation) for event in batch]
        choice: Json = chat.ChatWriter(request, "doctor", 0).plain(events)["choices"][0]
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
        if finding.fix and (member := context.gateway.vertex.member(self.target)):
            finding.fix = finding.fix.replace("MEMBER", member)
        finding.cost = context.cost if context.usage else 0
        return finding


class Probe(pipeline.Call[None]):
    def __init__(self, verb: str) -> None:
        self._verb = verb
        self._body, self._proof = _PROBES[verb]
        self._usage: Usage | None = None

    async def build(self, target: Target) -> Outbound:
        return Outbound(target.url("v1beta1", f"{target.model.path}:{self._verb}"), self._body)

    async def read(self, reply: Reply) -> AsyncGenerator[None]:
        if self._proof not in read_object(await reply.read(), "The reply"):
            raise bad_reply(f"The reply has no {self._proof}, so it may not be from Vertex AI.")
        if self._verb != "countTokens":
            self._usage = Usage(input=1, estimated=True)
        yield None

    def usage(self, *, abandoned: bool) -> Usage | None:
        return self._usage


async def prove_access(trial: Trial) -> str:
    model = trial.target.model
    if model.profile.kind == "embedding":
        await pipeline.complete(trial.context, trial.route, Probe(model.profile.embedding_verb))
        return "embedded one word"
    if model.upstream == "gemini":
        await pipeline.complete(trial.context, trial.route, Probe("countTokens"))
        return "counted tokens"
    # Counting Claude's tokens would pass with no quota, which is how new projects begin.
    await trial.chat([{"role": "user", "content": "Hi"}], max_tokens=1)
    return "wrote one token"
