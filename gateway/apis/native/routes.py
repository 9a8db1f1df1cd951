"""Vertex's own schemas, untranslated. No part of the client's path goes upstream as it was written."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import orjson

from adapters.catalog import Model, Upstream
from adapters.core import ApiError, Json, dumps, invalid, objects, protection
from adapters.core.limits import MAX_NAME_LENGTH
from adapters.embeddings import native
from adapters.fronts.dialects import ANTHROPIC, GOOGLE, OPENAI
from adapters.providers.gemini import passthrough
from adapters.providers.gemini.meter import EmbeddingMeter, GeminiArrayMeter, GeminiMeter
from adapters.providers.meter import Meter
from adapters.providers.openapi.meter import OpenapiMeter
from adapters.providers.openapi.passthrough import drop_openapi_signatures, protect_openapi
from gateway.apis.native.calls import MAX_BATCH, GoogleCall, embed_each
from gateway.driver.claude import COUNT_TOKENS, ClaudeCall
from gateway.http import STREAMS, Current, Endpoint, EventStream, JsonBytes, Request, Response, json_response
from gateway.pipeline import Pipeline
from gateway.routing.router import Route, Router, model_name
from gateway.vertex import Target

# Each verb, and the kinds of model that have it.
_GOOGLE_VERBS = {
    "generateContent": ("chat",),
    "streamGenerateContent": ("chat",),
    "countTokens": ("chat", "embedding"),
    "computeTokens": ("chat", "embedding"),
    "predict": ("embedding",),
    "embedContent": ("embedding",),
    "batchEmbedContents": ("embedding",),
}
_CLAUDE_VERBS = ("rawPredict", "streamRawPredict")
_PLACES = {
    "gemini": "publishers/google/models/{id}:generateContent",
    "claude": "publishers/anthropic/models/{id}:rawPredict",
    "openapi": "endpoints/openapi/chat/completions",
}
_CLAUDE = replace(ANTHROPIC, relays=True)
_OPENAPI = replace(GOOGLE, keep_alive=OPENAI.keep_alive)


@dataclass
class NativeApi:
    router: Router
    pipeline: Pipeline
    labels: dict[str, str]
    embedding_concurrency: int

    def endpoints(self) -> list[Endpoint]:
        gemini, claude = "publishers/google/models/{model}:{verb}", "publishers/anthropic/models/{model}:{verb}"
        google_paths, others = ["/v1beta/models/{model}:{verb}", "/v1/models/{model}:{verb}"], []
        post = partial(Endpoint, "POST", operation="native", reply=Json, body=Json, also_sends=STREAMS)
        for version in ("v1", "v1beta1"):
            parent = f"/{version}/projects/{{project}}/locations/{{location}}"
            google_paths += [f"{parent}/{gemini}", f"{parent}/endpoints/{{endpoint}}:{{verb}}", f"/{version}/{gemini}"]
            others += [
                post(f"{parent}/{claude}", self.call_claude, dialect=_CLAUDE),
                post(f"{parent}/{_PLACES['openapi']}", self.call_openapi, dialect=_OPENAPI),
            ]
        return [post(path, self.call_google, dialect=GOOGLE, query=("alt",)) for path in google_paths] + others

    async def call_google(self, request: Current) -> Response:
        """Call Gemini, a tuned model or an embedding model, in Google's own schema.

        The verbs are generateContent, streamGenerateContent, countTokens, computeTokens, predict, embedContent and
        batchEmbedContents. Without a project in the path, aliases and the configured locations apply.
        """
        params = request.scope["path_params"]
        verb = _verb(request, tuple(_GOOGLE_VERBS))
        route = self._route(request, f"endpoints/{params['endpoint']}" if "endpoint" in params else params["model"])
        _require(route.model, "gemini")
        body = await request.json()
        if "project" not in params:
            body = passthrough.from_developer_api(body, request.adjustments)
        named = [holder.pop("model", None) for holder in (body, *objects(body.get("requests")))]
        for name in (*named, *passthrough.routed_models(body)):
            self._check_named(request, route, name)

        call = GoogleCall(request, body, EmbeddingMeter, _url(request, verb), _GOOGLE_VERBS[verb])
        if verb in ("embedContent", "batchEmbedContents"):
            return await self._embed(request, route, call, verb)
        if verb == "predict":
            return await self._relay(request, route, call)
        passthrough.drop_gemini_tokens(body, request.adjustments)
        if verb.endswith("Tokens"):
            return await self._relay(request, route, replace(call, meter=Meter))
        if labels := request.caller.labels(self.labels):
            body["labels"] = {**next(iter(objects(body.get("labels"))), {}), **labels}
        call.meter, call.protections_at = GeminiMeter, route.protections_at
        if verb == "streamGenerateContent":
            call.url, call.stream = _url(request, f"{verb}?alt=sse"), True
            if "sse" not in (request.query.get("alt"), request.query.get("$alt")):
                return self._json_array(request, route, replace(call, meter=GeminiArrayMeter))
        return await self._relay(request, route, call)

    async def call_claude(self, request: Current) -> Response:
        """Call Claude with rawPredict or streamRawPredict. The model count-tokens counts for the body's model."""
        _verb(request, _CLAUDE_VERBS)
        body = await request.json()
        named = request.scope["path_params"]["model"]
        counts = named == COUNT_TOKENS
        route = self._route(request, model_name(body) if counts else named)
        _require(route.model, "claude")
        self._check_named(request, route, body.pop("model", None))
        protection.refuse_gemini_options(route.protections, route.model.id)
        call = ClaudeCall(request, body, _version(request), counts, request.caller.labels(self.labels))
        return await self._relay(request, route, call)

    async def call_openapi(self, request: Current) -> Response:
        """Call Gemini or an open model at Vertex's OpenAI-style endpoint. A bare id is given its publisher."""
        body = await request.json()
        route = self._route(request, model_name(body))
        model, version = route.model, _version(request)
        if model.upstream == "gemini" and not model.id.startswith("endpoints/"):
            body["model"] = f"google/{model.id}"
        else:
            _require(model, "openapi")
            body["model"] = model.id
        if type(stream := body.get("stream") or False) is not bool:
            raise invalid("Invalid 'stream': it must be true or false.", "stream", "invalid_value")
        if route.protections:
            protect_openapi(body, model, route.protections)
        drop_openapi_signatures(body, model.profile.family, request.adjustments)
        call = GoogleCall(request, body, OpenapiMeter, lambda to: to.url(version, _PLACES["openapi"]), stream=stream)
        return await self._relay(request, route, call)

    async def _relay(self, request: Request, route: Route, call: GoogleCall | ClaudeCall) -> Response:
        if call.stream:
            return EventStream(self.pipeline.run(request, route, call))
        return JsonBytes(await self.pipeline.complete(request, route, call))

    async def _embed(self, request: Request, route: Route, call: GoogleCall, verb: str) -> Response:
        call.url = _url(request, route.model.profile.embedding_verb)
        if verb == route.model.profile.embedding_verb and "project" in request.scope["path_params"]:
            return await self._relay(request, route, call)
        if verb == "embedContent":
            return json_response((await embed_each(self.pipeline, route, call, [call.body], 1))[0])
        items = objects(call.body.get("requests"))
        if not 0 < len(items) <= MAX_BATCH or items != call.body["requests"]:
            raise invalid(f"'requests' must be a list of 1 to {MAX_BATCH} objects.", "requests")
        replies = await embed_each(self.pipeline, route, call, items, self.embedding_concurrency)
        return json_response(native.join(replies))

    def _json_array(self, request: Request, route: Route, call: GoogleCall) -> Response:
        def last_item(error: ApiError) -> bytes:
            (item, *_) = objects(orjson.loads(GOOGLE.error_body(error, request.id)))
            return b"%b%b]" % (b",\r\n" if request.first_output else b"[", dumps(item))

        response = EventStream(self.pipeline.run(request, route, call), last_item)
        response.headers["content-type"] = "application/json"
        return response

    def _route(self, request: Request, name: str) -> Route:
        params, router = request.scope["path_params"], self.router
        is_pinned = "project" in params
        request.route = router.pinned(name, params["project"], params["location"]) if is_pinned else router.route(name)
        return request.route

    def _check_named(self, request: Request, route: Route, named: Any) -> None:
        """The path's model is the one that is allowed and billed, so the body may name no other."""
        if named is None:
            return
        if type(named) is not str or len(named) > 2 * MAX_NAME_LENGTH:
            raise invalid("Invalid 'model': it must be a model's name.", "model", "invalid_value")
        name = named.rpartition("models/")[2].lower()
        if name in (route.name, route.model.id) or name.endswith(f"/{route.model.id}"):
            return
        if not request.caller.may_use(name):
            raise ApiError(403, f"This key may not use the model {name[:200]}.", "model_not_allowed", "model")
        if self.router.catalog.find(name).id != route.model.id:
            raise invalid(f"The body names the model {name}, and the path names {route.name}.", "model")


def _verb(request: Request, served: tuple[str, ...]) -> str:
    if (verb := str(request.scope["path_params"]["verb"])) not in served:
        raise ApiError(404, f"The verb {verb[:100]!r} is not served here. Use {', '.join(served)}.", "unknown_route")
    return verb


def _version(request: Request) -> str:
    """The Developer API's bodies, even those of its v1, have fields that only v1beta1 knows."""
    return "v1" if request.scope["route"].path.startswith(("/v1/projects/", "/v1/publishers/")) else "v1beta1"


def _url(request: Request, verb: str) -> Callable[[Target], str]:
    def url(target: Target) -> str:
        _require(target.model, "gemini")  # An alias may fall back to a model with another schema.
        return target.url(_version(request), f"{target.model.path}:{verb}")

    return url


def _require(model: Model, upstream: Upstream) -> None:
    if model.upstream == "ranking":
        raise invalid(f"{model.id} has no native route. Call it at /v1/rerank.", "model", "unsupported_model")
    if model.upstream != upstream:
        place = _PLACES[model.upstream].format(id=model.id)
        message = f"{model.id} does not take this schema. Call it at {place}, or at /v1/chat/completions."
        raise invalid(message, "model", "unsupported_model")
