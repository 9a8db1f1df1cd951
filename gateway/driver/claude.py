"""Relayed calls to Claude, from Vertex's own route and from Anthropic's."""

from typing import cast

from adapters.catalog import Model
from adapters.core import protection
from adapters.core.anthropic import Envelope
from adapters.core.conversation import Adjustments
from adapters.core.errors import ApiError
from adapters.core.jsonio import Json, text_of
from adapters.core.signed import BINDING_BETA, UNBOUND
from adapters.core.validation import validate
from adapters.planning import media
from adapters.providers.claude import anthropic_api as anthropic
from adapters.providers.claude import passthrough as claude
from adapters.providers.claude.meter import ClaudeMeter, RequiredCallMeter
from adapters.providers.claude.request import drop_unbound_thinking, media_block
from adapters.providers.meter import Meter
from gateway.driver.relay import RelayedCall
from gateway.driver.translated import AFFINITY_CHARACTERS, SIGNATURE_REJECTED
from gateway.http.request import Request
from gateway.routing.router import Route
from gateway.vertex.client import Outbound
from gateway.vertex.targets import Target

COUNT_TOKENS = "count-tokens"
MAX_REFUSED_FIELDS = 6


class ClaudeCall(RelayedCall):
    """The request is meant for Vertex, so its betas go up as they are, unless Vertex refuses them."""

    def __init__(self, request: Request, body: Json, version: str = "v1", *, counts: bool = False) -> None:
        stream = body.get("stream") is True and not counts
        super().__init__(request, body, Meter if counts else ClaudeMeter, stream=stream)
        self._version = version
        self._counts = counts
        self._sent: Json = {}
        self._betas: list[str] = []
        self._lacks_betas = False
        self._refused_betas: list[str] = []
        self._refused_fields: list[list[str]] = []
        self._is_unsigned = False

    async def build(self, target: Target) -> Outbound:
        adjustments: Adjustments = {}
        self._sent = body = cast(Json, validate(Envelope, self._body))
        betas = claude.read_betas(self._request.header("anthropic-beta"), body.pop("anthropic_beta", []))
        if self._counts:
            body["model"] = target.model.id
        betas = await self._adapt(body, betas, target, adjustments)
        claude.drop_thinking(body, adjustments, rejected=self._is_unsigned)
        claude.think_if_possible(body, adjustments)
        self._betas = [beta for beta in betas if beta not in self._refused_betas]
        if self._refused_betas:
            adjustments["anthropic-beta"] = "Vertex AI refused it"
        self._lacks_betas = "anthropic-beta" in adjustments
        for path in self._refused_fields:
            claude.drop_field(body, path)
            adjustments[path[-1]] = "it belongs to a beta that Vertex AI does not have"
        self._request.adjustments = adjustments
        resource = f"publishers/anthropic/models/{COUNT_TOKENS}" if self._counts else target.model.path
        url = target.url(self._version, resource + (":streamRawPredict" if self.stream else ":rawPredict"))
        return self._outbound(url, body, {"anthropic-beta": ",".join(self._betas)} if self._betas else None)

    def recover(self, error: ApiError) -> bool:
        if error.status != 400:
            return False
        if refused := claude.refused_betas(error.message, self._betas):
            self._refused_betas += refused
            return True
        if self._lacks_betas and len(self._refused_fields) < MAX_REFUSED_FIELDS:
            path = claude.refused_field(error.message)
            if path and claude.drop_field(self._sent, path):
                self._refused_fields.append(path)
                return True
        return False

    async def _adapt(self, body: Json, betas: list[str], target: Target, adjustments: Adjustments) -> list[str]:
        """Change this attempt's copy of the body, and give the betas to send with it."""
        return betas


class AnthropicCall(ClaudeCall):
    """The request is meant for Anthropic's own API."""

    def __init__(self, request: Request, route: Route, body: Json, *, counts: bool = False) -> None:
        super().__init__(request, body, counts=counts)
        self._route = route
        self._is_unbound = False
        self._must_call: list[str] = []

    async def build(self, target: Target) -> Outbound:
        outbound = await super().build(target)
        if self._must_call and not self._counts:
            self._meter = RequiredCallMeter(self._must_call)
        return outbound

    def recover(self, error: ApiError) -> bool:
        if error.status == 400 and not self._is_unsigned and SIGNATURE_REJECTED.search(error.message):
            if UNBOUND in error.message and not self._is_unbound:
                self._is_unbound = True
            else:
                self._is_unsigned = True
            self._request.continuity_misses += 1
            return True
        return super().recover(error)

    def affinity(self) -> bytes:
        return opening_of(self._body)

    async def _adapt(self, body: Json, betas: list[str], target: Target, adjustments: Adjustments) -> list[str]:
        model, route = target.model, self._route
        protection.refuse_gemini_options(route.protections_at(target) | protection.gemini_options(body), model.id)
        betas, self._must_call = anthropic.adapt(body, betas, model, adjustments, stands_in=stands_in(model, route))
        if self._is_unbound and not self._is_unsigned:
            if BINDING_BETA in model.profile.betas and BINDING_BETA not in self._refused_betas:
                drop_unbound_thinking(body, adjustments)
                betas = [*dict.fromkeys([*betas, BINDING_BETA])]
            else:
                self._is_unsigned = True
        await self._fetch_media(body, target)
        anthropic.mark_cache(body, "off" if self._counts else route.alias.prompt_cache)
        body["anthropic_version"] = anthropic.vertex_version(self._request.header("anthropic-version"))
        if self._counts:
            anthropic.keep_counted_fields(body)
            body["model"] = model.id.partition("@")[0]
        return betas

    async def _fetch_media(self, body: Json, target: Target) -> None:
        linked = anthropic.linked_media(body)
        if not linked:
            return
        wanted = [each for _, each in linked if media.must_fetch(each, target.model, vertex_failed=False)]
        await self._request.gateway.media.inline(wanted, self._request.hold)
        for block, each in linked:
            media.check(each, target.model)
            block |= media_block(each)


def stands_in(model: Model, route: Route) -> bool:
    """Whether the request that reaches it is not just what the client wrote for it."""
    return bool(route.alias.model or route.alias.defaults) or model.id != route.model.id


def opening_of(body: Json) -> bytes:
    """The text of the first message, which later turns leave as it is."""
    opening = validate(Envelope, {"messages": body.get("messages")})["messages"][:1]
    blocks = [block for message in opening for block in claude.as_blocks(message["content"])]
    return "".join([text_of(block.get("text"))[:AFFINITY_CHARACTERS] for block in blocks]).encode()
