"""A dry run: what a request would send to Vertex."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from typing_extensions import TypedDict

from adapters.core import ApiError, Json, flatten, invalid, objects
from adapters.fronts.chat import ChatRequest
from gateway.context import RequestContext
from gateway.driver import Driver, Front
from gateway.http import Current, Endpoint, Response, json_response
from gateway.pipeline import Attempt, Work
from gateway.vertex import Target

_MESSAGES_FIELDS = ("system", "stop_sequences", "anthropic_version", "anthropic_beta")
_MESSAGES_BLOCKS = ("tool_use", "tool_result", "image", "document")


class Place(TypedDict):
    model: str
    project: str
    location: str


class Explanation(Place):
    """`adjusted` and `emulated` give the reason for each parameter. `notes` say what a real request would also do."""

    object: Literal["explanation"]
    api: str
    upstream: str
    method: str
    url: str
    headers: dict[str, str]
    body: Json
    adjusted: dict[str, str]
    emulated: dict[str, str]
    fallbacks: list[Place]
    notes: list[str]


@dataclass
class ExplainApi:
    driver: Driver
    fronts: Mapping[str, Front]
    others: Sequence[Endpoint]
    """Those with a `work` are explained too."""

    def endpoints(self) -> list[Endpoint]:
        return [Endpoint("POST", "/v1/explain", self.show, "explain", Explanation, body=ChatRequest, query=("api",))]

    async def show(self, request: Current) -> Response:
        """Show what a request would send to Vertex AI, without sending it.

        It is free and counts against no limit. A request that the gateway would refuse gets the same error here,
        though a key's limits and budget stop only one of more than 512 KB.
        `api` is `chat`, `responses`, `messages` or `completions`; without it, the body's fields decide.
        It can also be `embeddings`, `rerank`, `images`, `image_edits`, `speech` or `transcriptions`, with that route's
        JSON or form.
        """
        body = await request.fields()
        return json_response(await self.explain(request, body, request.query.get("api")))

    async def explain(self, context: RequestContext, body: Json, named: str | None) -> Json:
        """The real path, stopped before sending. It raises the ApiError that the request would get by then."""
        context.is_dry_run = True
        readers = {each.operation: each.work for each in self.others if each.work}
        api = api_of(flatten(body), named, [*self.fronts, *readers])
        if api in readers:
            work = await readers[api](context, body)
            attempt = await self._prepare(context, work)
        else:
            work, attempt = await self._open_dialogue(context, self.fronts[api], body)
        route, (target, *others) = work.route, work.route.targets
        if len(route.tiers[0]) > 1:
            context.notes.append("Requests are shared by weight between this target and the others of its priority.")
        return {
            "object": "explanation",
            "api": api,
            **_place(target),
            "upstream": target.model.upstream,
            "method": attempt.outbound.method,
            "url": attempt.outbound.url,
            "headers": attempt.outbound.headers,
            "body": attempt.outbound.body,
            "adjusted": attempt.adjustments or context.adjustments,
            "emulated": work.emulated,
            "fallbacks": [_place(each) for each in others],
            "notes": context.notes,
        }

    async def _open_dialogue(self, context: RequestContext, front: Front, body: Json) -> tuple[Work, Attempt[Any]]:
        dialogue = await self.driver.open(context, front, body)
        work = Work(dialogue.route, dialogue.calls(), {})
        try:
            attempt = await self._prepare(context, work)
        except ApiError as error:
            raise dialogue.in_own_words(error) from None
        emulated = dict(attempt.guarantees.describe() if attempt.guarantees else ())
        if decoded := dialogue.decoded:
            emulated = decoded.emulated | {decoded.conversation.name_of(name): how for name, how in emulated.items()}
        if len(work.calls) > 1:
            emulated["n"] = f"this request takes {len(work.calls)} calls, and each is paid for"
        work.emulated = emulated
        return work, attempt

    async def _prepare(self, context: RequestContext, work: Work) -> Attempt[Any]:
        return await self.driver.pipeline.prepare(context, work.route, work.calls[0], work.route.targets[0])


def api_of(body: Json, named: str | None, apis: Collection[str]) -> str:
    """The one that is named, else the one whose fields the body has. What both chat and Messages take is chat."""
    if named is not None:
        if named not in apis:
            raise invalid(f"'api' is one of {', '.join(apis)}.", "api")
        return named
    if "messages" not in body:
        if "contents" in body:
            raise invalid("This request is in Gemini's own schema, which the native routes do not translate.")
        if isinstance(body.get("prompt"), str | list):
            return "completions"
        return "responses" if body.keys() & {"input", "instructions", "previous_response_id"} else "chat"
    blocks = [block for message in objects(body["messages"]) for block in objects(message.get("content"))]
    is_messages = (
        any(body.get(name) for name in _MESSAGES_FIELDS)
        or any("name" in tool and tool.get("type") != "function" for tool in objects(body.get("tools")))
        or any(block.get("type") in _MESSAGES_BLOCKS for block in blocks)
    )
    return "messages" if is_messages else "chat"


def _place(target: Target) -> Json:
    return {"model": target.model.id, "project": target.project, "location": target.location}
