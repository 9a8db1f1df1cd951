"""The one way to Vertex: access, the choice of a target, retries and accounting."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Generic, TypeVar

import httpx

from adapters.core.errors import ApiError, invalid
from adapters.core.usage import Usage
from gateway.auth.keys import Caller
from gateway.context import RequestContext
from gateway.guard.identity import Claims, IdentityGuard
from gateway.guard.load import OVERLOADED
from gateway.routing.retries import Failover
from gateway.routing.router import Route
from gateway.vertex.client import UNREACHABLE, Outbound, Reply, transport_failure
from gateway.vertex.hints import hint_for
from gateway.vertex.targets import Target

Output = TypeVar("Output")


class Call(ABC, Generic[Output]):
    """Something to ask of Vertex. Each attempt builds it anew, perhaps for another model."""

    repeatable = True
    """If not, it is sent again only when Vertex has certainly not acted on it."""

    @abstractmethod
    async def build(self, target: Target) -> Outbound: ...

    @abstractmethod
    def read(self, reply: Reply) -> AsyncGenerator[Output]:
        """Until the first output, an error can still be met with another attempt."""

    def usage(self, *, abandoned: bool) -> Usage | None:
        """What the last attempt used. One abandoned in mid-flight is billed, so it needs an estimate."""
        return None

    def recover(self, error: ApiError) -> bool:
        """Whether the call has changed itself so as to get past this refusal."""
        return False

    def take_continuation(self) -> bool:
        """Whether the reply goes on in another call to the same target, which this then becomes."""
        return False

    def affinity(self) -> bytes | None:
        """The same for all the requests that share a prompt cache."""
        return None


def permit(caller: Caller, route: Route, *kinds: str) -> None:
    """Refuse a route that the caller may not use, or that is of none of these kinds."""
    if not caller.may_use(*route.names):
        raise ApiError(403, f"This key may not use the model {route.name}.", "model_not_allowed", "model")
    kind = route.model.profile.kind
    if kinds and kind not in kinds:
        there = {"chat": "/v1/chat/completions", "embedding": "/v1/embeddings"}.get(kind, "/v1beta/interactions")
        raise invalid(f"{route.name} is of the kind '{kind}'. Call it at {there}.", "model", "unsupported_model")


async def admit(context: RequestContext, route: Route, *kinds: str) -> None:
    """Decide, once for a request, whether its caller may spend on this route, of one of these kinds."""
    context.route = route
    permit(context.caller, route, *kinds)
    if context.caller.settings.is_limited:
        if context.caller.settings.budgets and not context.gateway.prices.knows(route.model.id):
            message = f"This key has a budget, and the price of {route.model.id} is unknown. Set it under `prices`."
            raise ApiError(403, message, "model_price_unknown", "model")
        await context.gateway.limiter.admit(context)


async def run(context: RequestContext, route: Route, call: Call[Output]) -> AsyncGenerator[Output]:
    """The call's output, from the first attempt that gives any. Close it if you leave early."""
    gateway = context.gateway
    targets = route.order(call.affinity() if route.is_weighted else None)
    attempts = Failover(_affordable(context, route, targets), gateway.settings.retries, route.budget)
    while True:
        target = attempts.target
        is_fallback = target.model.id != route.model.id
        await context.take_turn()
        try:
            outbound = await call.build(target)
        except ApiError as refusal:
            if not is_fallback:
                raise
            # A fallback that cannot take this request is no fault of the client's.
            await _pause(context, attempts.skip(), attempts.failure or refusal)
            continue
        written = await _write(context, target, outbound)

        context.target = target
        context.attempts += 1
        context.begin_call()
        reply, failure, delivered, abandoned = None, None, False, True
        try:
            try:
                reply = await gateway.vertex.send(target, outbound)
            finally:
                del outbound
                context.hold(-written)
            async with aclosing(call.read(reply)) as outputs:
                async for output in outputs:
                    if not delivered:
                        delivered = True
                        target.succeed()
                        context.first_output = context.first_output or time.monotonic()
                    yield output
            abandoned = False
        except httpx.TransportError as error:
            failure = transport_failure(error, target)
            abandoned = delivered or isinstance(error, httpx.ReadTimeout)
        except ApiError as error:
            failure, abandoned = error, delivered
        finally:
            context.end_call()
            if usage := call.usage(abandoned=abandoned):
                context.charge(target, usage)
            if reply:
                await reply.close()

        if failure is None:
            if not call.take_continuation():
                return
            attempts = Failover([target], gateway.settings.retries, route.budget)
            continue
        failure.hint = hint_for(failure.code, target)
        context.failures.append((target, failure))
        if delivered or not call.recover(failure):
            may_repeat = not delivered and (call.repeatable or was_refused(failure))
            seconds = attempts.fail(failure, may_repeat=may_repeat, is_fallback=is_fallback)
            await _pause(context, seconds, attempts.failure or failure)


async def _write(context: RequestContext, target: Target, outbound: Outbound) -> int:
    """Check the body and write it. Gives the bytes that the request now holds for it."""
    gateway = context.gateway
    await context.take_turn()
    if gateway.keyring and (claims := guard_identity(gateway.identity, target, outbound)):
        await gateway.media.verify(claims)
    written = outbound.write()
    context.hold(written - context.reserved)
    context.reserved = 0
    return written


async def _pause(context: RequestContext, seconds: float | None, failure: ApiError) -> None:
    """Wait for the next attempt, or fail if there is to be none."""
    if seconds is None:
        raise failure
    context.begin_call()
    try:
        await asyncio.sleep(seconds)
    finally:
        context.end_call()


def _affordable(context: RequestContext, route: Route, targets: list[Target]) -> list[Target]:
    """A fallback with no price would be a way around a budget."""
    if not context.caller.settings.budgets:
        return targets
    return [each for each in targets if each.model.id == route.model.id or context.gateway.prices.knows(each.model.id)]


def guard_identity(guard: IdentityGuard, target: Target, outbound: Outbound) -> Claims:
    if target.model.id.startswith("endpoints/"):
        guard.check_endpoint(target.model.id.removeprefix("endpoints/"))
    return guard.check(outbound.body or {})


async def complete(context: RequestContext, route: Route, call: Call[Output]) -> Output:
    """The output of a call that gives just one."""
    (output,) = [output async for output in run(context, route, call)]
    return output


def was_refused(error: ApiError) -> bool:
    """Whether it is certain that Vertex did not act on the request."""
    turned_away = error.status < 500 and error.status != 408
    return turned_away or error.code in (UNREACHABLE, OVERLOADED, "upstream_authentication_failed")
