"""The calls of one check to one target, and what they cost."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from uuid import uuid4

from adapters.core import ApiError, Json, read_object, read_payloads
from adapters.core.sse import Splitter
from adapters.planning import Recovery
from adapters.providers.meter import Meter
from gateway.apis.chat.routes import ChatApi
from gateway.auth.callers import Caller
from gateway.billing.budgets import SPENT
from gateway.context import RequestContext
from gateway.doctor.findings import POLICY, Finding, failed
from gateway.driver import Dialogue
from gateway.driver.dialogue import Output
from gateway.pipeline import Attempt, Call, RelayedAttempt
from gateway.routing.router import Route
from gateway.services import Services, private_services
from gateway.settings import Source
from gateway.settings.keys import CallerSettings
from gateway.vertex import Outbound, Target

_BRIEF_RETRIES = {"retries": {"attempts": 2, "max_wait_seconds": 5, "deadline_seconds": 2}}
Edit = Callable[[Json], Json]


@asynccontextmanager
async def trial_services(source: Source) -> AsyncIterator[Services]:
    async with private_services(source.with_flags(_BRIEF_RETRIES)) as gateway:
        try:
            yield gateway
        finally:
            await gateway.ledger.close()
            await gateway.holds.close()


@dataclass
class Direct(Call[bytes]):
    """A request in Vertex's own schema. The gateway neither fits it to the model nor recovers from its refusal."""

    version: str
    resource: str
    body: Json
    meter: type[Meter]
    headers: dict[str, str] = field(default_factory=dict)
    stream: bool = False
    kinds = ("chat", "embedding")

    async def prepare(self, target: Target, recovery: Recovery) -> Attempt[bytes]:
        outbound = Outbound(target.url(self.version, self.resource), self.body, self.headers)
        return RelayedAttempt(outbound, self.meter(), self.stream)


class _EditedDialogue(Dialogue):
    edit: Edit | None = None
    """It changes what Vertex gets, until the gateway has given up the signed thinking."""

    async def prepare(self, target: Target, recovery: Recovery, choice: int = 0) -> Attempt[Output]:
        attempt = await super().prepare(target, recovery, choice)
        if self.edit and attempt.outbound.body and not recovery.loses_thinking:
            attempt.outbound.body = self.edit(attempt.outbound.body)
        return attempt


class Trial:
    """No fallback may stand in for its target, and no hedge or dearer tier adds to its cost."""

    def __init__(self, gateway: Services, route: Route, target: Target, budget: float | None = None) -> None:
        self.services, self.target = gateway, target
        alias = route.alias.model_copy(update={"hedge": False, "priority_after_seconds": None})
        self.route = replace(route, model=target.model, alias=alias, tiers=[[(target, 1)]])
        self.requests: list[RequestContext] = []
        self.left_running: list[str] = []
        """For the user: what may still be running at Vertex."""
        self._caller = Caller(f"doctor-{uuid4()}", CallerSettings.model_construct(monthly_budget_usd=budget))

    @property
    def last(self) -> RequestContext:
        return self.requests[-1]

    @property
    def cost(self) -> float | None:
        costs = [request.cost for request in self.requests if request.usage]
        return None if None in costs else sum(filter(None, costs))

    @contextmanager
    def request(self) -> Iterator[RequestContext]:
        """One that the budget pays for."""
        self.requests.append(context := RequestContext("doctor", self._caller))
        try:
            yield context
        except ApiError as error:
            if error.code == SPENT and context.failures:  # Why a retry was needed says more than that it was not made.
                raise context.failures[-1][1] from None
            raise

    async def chat(self, messages: list[Json], edit: Edit | None = None, **fields: object) -> Json:
        """The completion's one choice, with a stream folded."""
        driver, body = self.services.driver, {"model": self.target.model.id, "messages": messages, **fields}
        with self.request() as context:
            dialogue = _EditedDialogue(driver, context, self.route, ChatApi(driver), body)
            await dialogue.decode()
            dialogue.edit = edit
            dialogue.stream = False  # Whatever Vertex is asked for, the reply is wanted in one piece.
            reply = b"".join([piece async for piece in dialogue.answer()])
        choice: Json = read_object(reply)["choices"][0]
        return choice

    async def send(self, call: Direct) -> list[Json]:
        """The reply, or a stream's events."""
        with self.request() as context:
            reply = b"".join([piece async for piece in self.services.pipeline.run(context, self.route, call)])
        pieces = Splitter().feed(reply) if call.stream else [reply]
        return [payload for piece in pieces if piece != b"[DONE]" for payload in read_payloads(piece, exact=False)]

    async def run(self, work: Awaitable[object], seconds: float) -> ApiError | None:
        """Gives the error that stopped the work."""
        try:
            async with asyncio.timeout(seconds):
                await work
        except ApiError as error:
            return error
        except TimeoutError:
            return ApiError(504, f"Vertex AI gave no answer in {seconds:g} s.", "upstream_timeout")
        return None

    def finding(self, name: str, detail: str, error: ApiError | None) -> Finding:
        finding = failed(name, error) if error else Finding(name, "ok", detail)
        for request in () if error else self.requests:
            for _, passed_by in request.failures:
                if (denial := failed(name, passed_by)).cause == POLICY:
                    finding = replace(denial, status="warn", detail=f"Emulated by the gateway. {denial.detail}")
        if finding.fix and (member := self.services.vertex.member(self.target)):
            finding.fix = finding.fix.replace("MEMBER", member)
        finding.cost = self.cost
        return finding
