"""What a request would send to Vertex, worked out by the code that sends it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, cast, get_args

from adapters.core.anthropic import Envelope
from adapters.core.conversation import Adjustments, Conversation, Media
from adapters.core.errors import ApiError, invalid
from adapters.core.jsonio import Json, objects
from adapters.core.validation import validate
from adapters.fronts import chat, messages, responses
from adapters.fronts.messages.request import require_limit
from adapters.planning import PlanOptions, media
from adapters.planning.guarantees import Guarantees
from adapters.providers.claude import anthropic_api as anthropic
from adapters.providers.claude import passthrough as claude
from adapters.providers.claude.request import media_block
from adapters.providers.translation import encode
from gateway.apis.messages.calls import require_text
from gateway.apis.responses.archive import Archive
from gateway.auth.keys import Caller
from gateway.driver.claude import stands_in
from gateway.driver.signatures import RECORD_NOT_FOUND, SignatureStore
from gateway.driver.translated import has_candidates, plan_in_turns
from gateway.guard.identity import IdentityGuard
from gateway.pipeline import steps as pipeline
from gateway.routing.router import Route
from gateway.settings.root import Settings
from gateway.settings.source import SetupError
from gateway.vertex.client import Outbound
from gateway.vertex.targets import Target

Api = Literal["chat", "responses", "messages"]
USUAL_TYPES = {"image": "image/png", "audio": "audio/wav", "video": "video/mp4", "document": "application/pdf"}
_MESSAGES_FIELDS = ("system", "stop_sequences", "anthropic_version", "anthropic_beta")
_MESSAGES_BLOCKS = ("tool_use", "tool_result", "image", "document")


def api_of(body: Json, named: str | None) -> Api:
    """The one that is named, else the one whose fields the body has. What both chat and Messages take is chat."""
    if named is not None:
        if named not in get_args(Api):
            raise invalid(f"'api' is one of {', '.join(get_args(Api))}.", "api")
        return cast(Api, named)
    if "messages" not in body:
        if "contents" in body:
            raise invalid("This request is in Gemini's own schema, which the native routes do not translate.")
        return "responses" if body.keys() & {"input", "instructions", "previous_response_id"} else "chat"
    blocks = [block for message in objects(body["messages"]) for block in objects(message.get("content"))]
    is_messages = (
        any(body.get(name) for name in _MESSAGES_FIELDS)
        or any("name" in tool and tool.get("type") != "function" for tool in objects(body.get("tools")))
        or any(block.get("type") in _MESSAGES_BLOCKS for block in blocks)
    )
    return "messages" if is_messages else "chat"


@dataclass
class DryRun:
    """A request's first attempt, up to the moment of sending. The command has no store, and no headers."""

    route: Route
    caller: Caller
    settings: Settings
    guard: IdentityGuard | None
    signatures: SignatureStore | None = None
    archive: Archive | None = None
    betas: str | None = None
    version: str | None = None
    take_turn: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)
    _adjusted: Adjustments = field(default_factory=dict)
    _emulated: dict[str, str] = field(default_factory=dict)
    _notes: list[str] = field(default_factory=list)

    async def explain(self, body: Json, api: Api) -> Json:
        """Raises the ApiError that the request would get before anything is sent."""
        route = self.route
        target, *others = dict.fromkeys(route.targets)
        if api == "messages":
            outbound = await self._message(body, target)
        else:
            conversation = chat.decode(body)[0] if api == "chat" else await self._read_response(body)
            pipeline.permit(self.caller, route, "chat")
            try:
                outbound = await self._translate(conversation, target)
            except ApiError as error:
                error.param = error.param and conversation.name_of(error.param)
                raise
        if self.guard and pipeline.guard_identity(self.guard, target, outbound):
            self._notes.append("The gateway would test that the signed URLs work. They have not been tested.")
        if len(route.tiers[0]) > 1:
            self._notes.append("Requests are shared by weight between this target and the others of its priority.")
        return {
            "object": "explanation",
            "api": api,
            **_place(target),
            "upstream": target.model.upstream,
            "method": outbound.method,
            "url": outbound.url,
            "headers": outbound.headers,
            "body": outbound.body,
            "adjusted": self._adjusted,
            "emulated": self._emulated,
            "fallbacks": [_place(each) for each in others],
            "notes": self._notes,
        }

    async def _read_response(self, body: Json) -> Conversation:
        checked, items = responses.check(body)
        if self.archive:
            return responses.decode(checked, *await self.archive.recall(checked.get("previous_response_id"), items))[0]
        if checked.get("previous_response_id") or any(item["type"] == "item_reference" for item in items):
            raise SetupError(
                "This request needs stored responses. Post it to /v1/explain on the gateway that has them."
            )
        return responses.decode(checked, [], items)[0]

    async def _message(self, body: Json, target: Target) -> Outbound:
        body = messages.fold_chat_fields(body) if self.route.alias.defaults else body
        require_limit(body)
        pipeline.permit(self.caller, self.route, "chat")
        if target.model.upstream == "claude":
            return self._relay(cast(Json, validate(Envelope, body)), target)
        require_text(target.model)
        conversation, checked = messages.decode(body)
        if checked.get("stop_sequences"):
            self._emulated["stop_sequences"] = "the gateway finds them in the reply, so that it can say which it was"
        return await self._translate(conversation, target)

    async def _translate(self, conversation: Conversation, target: Target) -> Outbound:
        await self.take_turn()
        misses = await self.signatures.restore(self.caller.name, conversation) if self.signatures else 0
        self._stand_in_for(media.all_media(conversation), target, fetch_all=media.exceeds_gemini_links(conversation))
        candidates = conversation.n if has_candidates(conversation, self.route) else 1
        options = PlanOptions(target.location, self.settings.labels, self.route.alias.prompt_cache, candidates)
        plan = await plan_in_turns(conversation, target.model, options, self.take_turn)
        has_history = len(plan.turns) > 1
        request = encode(plan)
        await self.take_turn()
        self._adjusted = plan.adjustments
        if misses:
            self._adjusted.setdefault("thinking", RECORD_NOT_FOUND)
        self._emulated |= {conversation.name_of(name): how for name, how in _emulated(plan.tooling.guarantees)}
        if conversation.n > candidates:
            self._emulated["n"] = f"this request is sent {conversation.n} times, and each is paid for"
        if not self.signatures and "thinking" in plan.adjustments and has_history:
            self._notes.append("A running gateway looks for earlier thinking in its store. This command does not.")
        return Outbound(target.url(request.version, request.resource), request.body, plan.headers)

    def _relay(self, body: Json, target: Target) -> Outbound:
        model, adjusted = target.model, self._adjusted
        betas = claude.read_betas(self.betas, body.pop("anthropic_beta", []))
        betas, must_call = anthropic.adapt(body, betas, model, adjusted, stands_in=stands_in(model, self.route))
        self._emulated |= _emulated(Guarantees(must_call=must_call))
        for block, linked in anthropic.linked_media(body):
            self._stand_in_for([linked], target)
            media.check(linked, model)
            block |= media_block(linked)
        anthropic.mark_cache(body, self.route.alias.prompt_cache)
        body["anthropic_version"] = anthropic.vertex_version(self.version)
        claude.drop_thinking(body, adjusted, rejected=False)
        claude.think_if_possible(body, adjusted)
        url = target.url("v1", model.path + (":streamRawPredict" if body.get("stream") else ":rawPredict"))
        return Outbound(url, body, {"anthropic-beta": ",".join(betas)} if betas else {})

    def _stand_in_for(self, parts: Iterable[Media], target: Target, *, fetch_all: bool = False) -> None:
        for part in parts:
            if media.must_fetch(part, target.model, vertex_failed=fetch_all):
                self._notes.append(
                    f"The gateway would fetch {part.param} and send its data and real type. It has not been fetched."
                )
                part.mime_type = media.type_of(part) or USUAL_TYPES[part.kind]
                part.data, part.url = "NOT+FETCHED+", None


def _place(target: Target) -> Json:
    return {"model": target.model.id, "project": target.project, "location": target.location}


def _emulated(guarantees: Guarantees) -> Iterator[tuple[str, str]]:
    if guarantees.json:
        how = f"the model answers through the tool {guarantees.answer_tool}, and " if guarantees.answer_tool else ""
        yield "response_format", f"{how}the reply is held until the gateway has checked it"
    if guarantees.must_call:
        yield "tool_choice", "the call is asked for in words, and a reply without it is tried again"
    if guarantees.strict:
        yield "tools.strict", f"the gateway checks the arguments of {', '.join(guarantees.strict)}"
    if guarantees.single_call:
        yield "parallel_tool_calls", "only the reply's first call is passed on"
