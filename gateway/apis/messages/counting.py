"""A message's input tokens, as its model counts them."""

from dataclasses import dataclass, replace

from adapters.core import Json, bad_reply, dumps, read_payloads
from adapters.fronts import messages
from adapters.planning import Recovery
from adapters.providers.gemini.passthrough import COUNTED_FIELDS
from adapters.providers.meter import Meter
from adapters.providers.translation import estimate_input
from gateway.context import RequestContext
from gateway.driver import Driver
from gateway.driver.claude import AnthropicCall
from gateway.driver.translated import Translator
from gateway.pipeline import Attempt, Call, RelayedAttempt
from gateway.routing.router import Route
from gateway.vertex import Outbound, Target


async def count_tokens(driver: Driver, context: RequestContext, route: Route, body: Json) -> bytes:
    # A fallback has another tokenizer, so its count would be wrong.
    route = replace(route, tiers=[tier for tier in route.tiers if not route.is_fallback(tier[0][0])])
    pipeline = driver.pipeline
    if route.model.upstream == "claude":
        passed = AnthropicCall(context, body, counts=True, pipeline=pipeline, route=route)
        return await pipeline.complete(context, route, passed)
    conversation, _ = messages.decode(body)
    if route.model.upstream == "openapi":
        pipeline.authorise(context, route, Call.kinds)
        await pipeline.admit(context)
        await pipeline.limiter.require_money(context)
        context.adjustments["input_tokens"] = "Vertex AI cannot count this model's tokens, so this is an estimate"
        return dumps({"input_tokens": estimate_input(conversation), "estimated": True})
    call = GeminiCount(driver.translator(context, route, conversation))
    total = read_payloads(await pipeline.complete(context, route, call))[0].get("totalTokens")
    if type(total) is not int:
        raise bad_reply("Vertex AI's reply holds no count of tokens.")
    return dumps({"input_tokens": total})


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
