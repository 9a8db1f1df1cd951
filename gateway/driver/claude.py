"""The calls that are passed through to Claude, from Vertex's own route and from Anthropic's."""

from dataclasses import dataclass, field
from functools import partial
from typing import cast

from adapters.catalog import Model
from adapters.core import Adjustments, Conversation, Json, protection, text_of, validate
from adapters.core.anthropic import Envelope
from adapters.core.conversation import Media
from adapters.planning import Recovery, media
from adapters.planning.guarantees import Guarantees
from adapters.planning.recovery import BINDING_BETA, STRUCTURED_OUTPUTS, WEB_SEARCH
from adapters.providers.claude import anthropic_api, stand_in
from adapters.providers.claude.betas import accepted_betas, after_beta, after_field, drop_refused_fields, read_betas
from adapters.providers.claude.blocks import all_blocks, as_blocks
from adapters.providers.claude.flaws import after_flaw, with_own_options
from adapters.providers.claude.labels import label_headers
from adapters.providers.claude.meter import ClaudeMeter, RequiredCall, RequiredCallMeter, RestoringMeter
from adapters.providers.claude.orders import restore_orders
from adapters.providers.claude.request import media_block
from adapters.providers.claude.retooling import Renamed, after_schema, has_flaws, retool
from adapters.providers.claude.thinking import drop_thinking, drop_unbound_thinking, think_if_possible
from adapters.providers.meter import Meter
from gateway.context import RequestContext
from gateway.driver.slices import in_slices
from gateway.guard.headers import vetted_headers
from gateway.pipeline import AFFINITY_CHARACTERS, Call, Pipeline, RelayedAttempt
from gateway.routing.router import Route
from gateway.vertex import Outbound, Target

COUNT_TOKENS = "count-tokens"


@dataclass
class ClaudeCall(Call[bytes]):
    """The request is meant for Vertex, so it goes up as it is, unless Vertex refuses its betas."""

    context: RequestContext
    body: Json
    version: str = "v1"
    counts: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    """The operator's."""

    @property
    def stream(self) -> bool:
        return self.body.get("stream") is True and not self.counts

    async def prepare(self, target: Target, recovery: Recovery) -> RelayedAttempt:
        model, adjustments = target.model, Adjustments()
        body = cast(Json, validate(Envelope, self.body))
        betas = read_betas(self.context.header("anthropic-beta"), body.pop("anthropic_beta", []))
        if self.counts:
            body["model"] = model.id
        labels = body.pop("labels", None)
        betas, required, renamed = await self._adapt(body, betas, target, recovery, adjustments)
        drop_refused_fields(body, recovery, adjustments)
        drop_thinking(body, adjustments, rejected=recovery.unsigned)
        think_if_possible(body, adjustments)
        sent_betas = betas
        if recovery.drops_unbound_thinking(model.profile):
            drop_unbound_thinking(body, adjustments)
            sent_betas = [*dict.fromkeys([*betas, BINDING_BETA])]

        resource = f"publishers/anthropic/models/{COUNT_TOKENS}" if self.counts else model.path
        url = target.url(self.version, resource + (":streamRawPredict" if self.stream else ":rawPredict"))
        headers = vetted_headers(self.context) | ({"anthropic-beta": ",".join(sent_betas)} if sent_betas else {})
        if not self.counts:
            headers |= label_headers(labels, self.labels, adjustments)
        meter = Meter() if self.counts else _meter_for(required, renamed)
        attempt = RelayedAttempt(Outbound(url, body, headers), meter, stream=self.stream)
        attempt.adjustments, attempt.guarantees = adjustments, required and Guarantees(must_call=required.tools)
        spare = body if "anthropic-beta" in adjustments else {}  # Only a missing beta excuses a field.
        attempt.remedy = lambda message: (
            after_beta(recovery, message, betas)
            or after_field(recovery, message, spare)
            or self._recover(recovery, message, model)
        )
        return attempt

    def _recover(self, recovery: Recovery, message: str, model: Model) -> Recovery | None:
        return None

    async def _adapt(
        self, body: Json, betas: list[str], target: Target, recovery: Recovery, adjustments: Adjustments
    ) -> tuple[list[str], RequiredCall | None, Renamed]:
        """Change this attempt's copy of the body. Gives the betas to send, and what the reply must be read for."""
        return accepted_betas(betas, recovery, adjustments), None, {}


@dataclass(kw_only=True)
class AnthropicCall(ClaudeCall):
    """The request is meant for Anthropic's own API."""

    pipeline: Pipeline
    route: Route

    def translated(self, conversation: Conversation, model: Model) -> Conversation:
        """For a request that is to be translated after all."""
        betas = read_betas(self.context.header("anthropic-beta"), self.body.get("anthropic_beta") or [])
        return with_own_options(conversation, self.body, betas, model.profile)

    def affinity(self) -> bytes:
        """The text of the first message, which later turns leave as it is."""
        messages = self.body.get("messages")
        opening = validate(Envelope, {"messages": messages[:1] if type(messages) is list else messages})["messages"]
        blocks = [block for message in opening for block in as_blocks(message["content"])]
        return "".join([text_of(block.get("text"))[:AFFINITY_CHARACTERS] for block in blocks]).encode()

    def _recover(self, recovery: Recovery, message: str, model: Model) -> Recovery | None:
        remedy = recovery.after_signature(message, model.profile) or after_schema(recovery, message)
        if remedy or self.counts:  # A count is never translated.
            return remedy
        body = cast(Json, validate(Envelope, self.body))
        spare = [STRUCTURED_OUTPUTS, WEB_SEARCH] if anthropic_api.may_spare_search(body) else [STRUCTURED_OUTPUTS]
        return (
            recovery.after_feature(message, spare)
            or recovery.after_translation(message)
            or after_flaw(recovery, message)
        )

    async def _adapt(
        self, body: Json, betas: list[str], target: Target, recovery: Recovery, adjustments: Adjustments
    ) -> tuple[list[str], RequiredCall | None, Renamed]:
        model, route, required, renamed = target.model, self.route, None, Renamed()
        protection.refuse_gemini_options(route.protections_at(target) | protection.gemini_options(body), model.id)
        stands_in = body.pop("reasoning_effort", None) or route.alias.model or route.defaults
        betas = anthropic_api.adapt(body, betas, model, recovery, adjustments)
        if model.entry and (stands_in or route.is_fallback(target)):
            required = stand_in.fit(body, model, adjustments)
        else:
            restore_orders(body)
        if body.get("tools") and (recovery.fits_tools or has_flaws(body["tools"])):
            mend = partial(retool, body, model, recovery, adjustments)
            renamed = await in_slices(mend, self.pipeline.load, self.context)
        blocks = all_blocks(body)
        if linked := anthropic_api.linked_media(blocks):
            await self._fetch_media(linked, model)
            blocks = all_blocks(body)
        anthropic_api.mark_cache(body, blocks, "off" if self.counts else route.alias.prompt_cache, adjustments)
        body["anthropic_version"] = anthropic_api.vertex_version(self.context.header("anthropic-version"))
        if self.counts:
            anthropic_api.keep_counted_fields(body)
            body["model"] = model.id.partition("@")[0]
        return betas, required, renamed

    async def _fetch_media(self, linked: list[tuple[Json, Media]], model: Model) -> None:
        wanted = [each for _, each in linked if media.must_fetch(each, model, vertex_failed=False)]
        await self.pipeline.fetch(self.context, wanted)
        for block, each in linked:
            readable = text if type(text := media.as_text(each, model)) is Media else each
            media.check(readable, model)
            block |= media_block(readable)


def _meter_for(required: RequiredCall | None, renamed: Renamed) -> Meter:
    if required:
        return RequiredCallMeter(required, renamed)
    return RestoringMeter(renamed) if renamed else ClaudeMeter()
