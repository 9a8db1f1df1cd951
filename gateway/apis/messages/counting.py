"""A message's input tokens, as its model counts them."""

from dataclasses import dataclass
from functools import partial
from typing import cast

from adapters.core import ApiError, Json, bad_reply, dumps, read_payloads, validate
from adapters.core.anthropic import Envelope
from adapters.core.usage import Tally
from adapters.forecast import Forecast
from adapters.fronts import messages
from adapters.planning import Recovery
from adapters.planning.recovery import NO_RECOVERY
from adapters.providers.claude.flaws import after_flaw
from adapters.providers.gemini.passthrough import COUNTED_FIELDS
from adapters.providers.meter import Meter
from adapters.providers.translation import estimate_input
from gateway.context import RequestContext
from gateway.driver import Driver
from gateway.driver.claude import AnthropicCall
from gateway.driver.translated import Translator
from gateway.pipeline import Attempt, Call, Pipeline, RelayedAttempt
from gateway.routing.router import Route
from gateway.vertex import Outbound, Target


async def count_tokens(driver: Driver, context: RequestContext, route: Route, body: Json) -> bytes:
    pipeline, profile = driver.pipeline, route.model.profile
    counting = route.only(partial(_can_count, route))
    if not counting.tiers:
        reason = f"Vertex AI counts this model's tokens only in {', '.join(profile.counting_locations or ())}"
        return await _estimated(pipeline, context, route, _tokens_in(body, route), reason)
    route = counting
    if route.model.upstream == "claude":
        passed = AnthropicCall(context, body, counts=True, pipeline=pipeline, route=route)
        try:
            return await pipeline.complete(context, route, passed)
        except ApiError as error:
            if error.status != 400 or not after_flaw(NO_RECOVERY, error.message):
                raise
        return await _estimated(pipeline, context, route, _tokens_in(body, route), "Claude refuses this history")
    conversation, _ = messages.decode(body)
    if route.model.upstream == "openapi":
        reason = "Vertex AI cannot count this model's tokens"
        return await _estimated(pipeline, context, route, estimate_input(conversation), reason)
    call = GeminiCount(driver.translator(context, route, conversation))
    total = read_payloads(await pipeline.complete(context, route, call))[0].get("totalTokens")
    if type(total) is not int:
        raise bad_reply("Vertex AI's reply holds no count of tokens.")
    return dumps({"input_tokens": total})


def _tokens_in(body: Json, route: Route) -> int:
    checked = cast(Json, validate(Envelope, body))
    return Forecast(checked, len(dumps(checked)), route.model.profile).estimate(None, Tally()).input


def _can_count(route: Route, target: Target) -> bool:
    """A fallback has another tokenizer, so its count would be wrong."""
    locations = route.model.profile.counting_locations
    return not route.is_fallback(target) and (locations is None or target.location in locations)


async def _estimated(pipeline: Pipeline, context: RequestContext, route: Route, tokens: int, reason: str) -> bytes:
    pipeline.authorise(context, route, Call.kinds)
    await pipeline.admit(context)
    await pipeline.limiter.require_money(context)
    context.adjustments["input_tokens"] = f"{reason}, so this is an estimate"
    return dumps({"input_tokens": tokens, "estimated": True})


@dataclass
class GeminiCount(Call[bytes]):
    translator: Translator

    async def prepare(self, target: Target, recovery: Recovery) -> Attempt[bytes]:
        translated = await self.translator.prepare(target, recovery, 0)
        body, url = translated.outbound.body or {}, target.url("v1beta1", f"{target.model.path}:countTokens")
        counted = {name: body[name] for name in COUNTED_FIELDS if name in body}
        attempt = RelayedAttempt(Outbound(url, counted), Meter(), remedy=translated.recover)
        attempt.adjustments = translated.adjustments
        return attempt
