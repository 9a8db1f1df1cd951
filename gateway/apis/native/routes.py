"""Vertex's own schemas, untranslated. No part of the client's path goes upstream as it was written."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import orjson

from adapters.catalog import Model, Upstream
from adapters.core import protection
from adapters.core.errors import ApiError, invalid
from adapters.core.jsonio import Json, dumps, objects
from adapters.core.limits import MAX_NAME_LENGTH
from adapters.embeddings import native as embeddings
from adapters.fronts.dialects import ANTHROPIC, GOOGLE, OPENAI
from adapters.providers.gemini import passthrough as google
from adapters.providers.gemini.meter import EmbeddingMeter, GeminiArrayMeter, GeminiMeter
from adapters.providers.meter import Meter
from adapters.providers.openapi.meter import OpenapiMeter
from adapters.providers.openapi.passthrough import drop_openapi_signatures, protect_openapi
from gateway.apis.native.embedding import MAX_BATCH, embed_each
from gateway.driver.claude import COUNT_TOKENS, ClaudeCall
from gateway.driver.relay import GeminiCall, GoogleCall, relay
from gateway.http.endpoint import Endpoint
from gateway.http.fronts import model_name
from gateway.http.request import Request
from gateway.http.responses import EventStream, Response, json_response
from gateway.pipeline import steps as pipeline
from gateway.routing.router import Route
from gateway.vertex.targets import Target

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


async def call_google(request: Request) -> Response:
    """Call Gemini, a tuned model or an embedding model, in Google's own schema.

    The verbs are generateContent, streamGenerateContent, countTokens, computeTokens, predict, embedContent and
    batchEmbedContents. Without a project in the path, aliases and the configured locations apply.
    """
    params = request.path_params
    verb = _verb(request, tuple(_GOOGLE_VERBS))
    route = _route(request, f"endpoints/{params['endpoint']}" if "endpoint" in params else params["model"])
    _require(route.model, "gemini")
    body = await request.json()
    if "project" not in params:
        body = google.from_developer_api(body, request.adjustments)
    for holder in (body, *objects(body.get("requests"))):
        _check_named(request, route, holder.pop("model", None))
    for name in google.routed_models(body):
        _check_named(request, route, name)
    await pipeline.admit(request, route, *_GOOGLE_VERBS[verb])

    if verb in ("embedContent", "batchEmbedContents"):
        return await _embed(request, route, body, verb)
    if verb == "predict":
        return await relay(request, route, GoogleCall(request, body, EmbeddingMeter, _url(request, verb)))
    google.drop_gemini_tokens(body, request.adjustments)
    if verb.endswith("Tokens"):
        return await relay(request, route, GoogleCall(request, body, Meter, _url(request, verb)))
    if labels := request.gateway.settings.labels:
        body["labels"] = {**next(iter(objects(body.get("labels"))), {}), **labels}
    if verb == "generateContent":
        return await relay(request, route, GeminiCall(request, body, GeminiMeter, _url(request, verb)))
    url = _url(request, f"{verb}?alt=sse")
    if "sse" in (request.query.get("alt"), request.query.get("$alt")):
        return await relay(request, route, GeminiCall(request, body, GeminiMeter, url, stream=True))
    return _json_array(request, route, GeminiCall(request, body, GeminiArrayMeter, url, stream=True))


async def call_claude(request: Request) -> Response:
    """Call Claude with rawPredict or streamRawPredict. The model count-tokens counts for the body's model."""
    _verb(request, _CLAUDE_VERBS)
    body = await request.json()
    counts = request.path_params["model"] == COUNT_TOKENS
    route = _route(request, model_name(body) if counts else request.path_params["model"])
    _require(route.model, "claude")
    _check_named(request, route, body.pop("model", None))
    protection.refuse_gemini_options(route.protections, route.model.id)
    await pipeline.admit(request, route, "chat")
    return await relay(request, route, ClaudeCall(request, body, _version(request), counts=counts))


async def call_openapi(request: Request) -> Response:
    """Call Gemini or an open model at Vertex's OpenAI-style endpoint. A bare id is given its publisher."""
    body = await request.json()
    route = _route(request, model_name(body))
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
    await pipeline.admit(request, route, "chat")
    drop_openapi_signatures(body, model.profile.family, request.adjustments)

    def url(target: Target) -> str:
        return target.url(version, _PLACES["openapi"])

    return await relay(request, route, GoogleCall(request, body, OpenapiMeter, url, stream=stream))


async def _embed(request: Request, route: Route, body: Json, verb: str) -> Response:
    url = _url(request, route.model.profile.embedding_verb)
    if verb == route.model.profile.embedding_verb and "project" in request.path_params:
        return await relay(request, route, GoogleCall(request, body, EmbeddingMeter, url))
    if verb == "embedContent":
        return json_response((await embed_each(request, route, [body], url))[0])
    items = objects(body.get("requests"))
    if not 0 < len(items) <= MAX_BATCH or items != body["requests"]:
        raise invalid(f"'requests' must be a list of 1 to {MAX_BATCH} objects.", "requests")
    return json_response(embeddings.join(await embed_each(request, route, items, url)))


def _json_array(request: Request, route: Route, call: GoogleCall) -> Response:
    def last_item(error: ApiError) -> bytes:
        (item, *_) = objects(orjson.loads(GOOGLE.error_body(error, request.id)))
        return b"%b%b]" % (b",\r\n" if request.first_output else b"[", dumps(item))

    response = EventStream(pipeline.run(request, route, call), last_item)
    response.headers["content-type"] = "application/json"
    return response


def _verb(request: Request, served: tuple[str, ...]) -> str:
    if (verb := request.path_params["verb"]) not in served:
        raise ApiError(404, f"The verb {verb[:100]!r} is not served here. Use {', '.join(served)}.", "unknown_route")
    return verb


def _route(request: Request, name: str) -> Route:
    params, router = request.path_params, request.gateway.router
    is_pinned = "project" in params
    request.route = router.pinned(name, params["project"], params["location"]) if is_pinned else router.route(name)
    return request.route


def _version(request: Request) -> str:
    """The Developer API's bodies, even those of its v1, have fields that only v1beta1 knows."""
    return "v1" if request.scope["path"].startswith(("/v1/projects/", "/v1/publishers/")) else "v1beta1"


def _url(request: Request, verb: str) -> Callable[[Target], str]:
    def url(target: Target) -> str:
        _require(target.model, "gemini")  # An alias may fall back to a model with another schema.
        return target.url(_version(request), f"{target.model.path}:{verb}")

    return url


def _require(model: Model, upstream: Upstream) -> None:
    if model.upstream != upstream:
        place = _PLACES[model.upstream].format(id=model.id)
        message = f"{model.id} does not take this schema. Call it at {place}, or at /v1/chat/completions."
        raise invalid(message, "model", "unsupported_model")


def _check_named(request: Request, route: Route, named: Any) -> None:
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
    if request.gateway.router.catalog.find(name).id != route.model.id:
        raise invalid(f"The body names the model {name}, and the path names {route.name}.", "model")


def _endpoints() -> list[Endpoint]:
    gemini, claude = "publishers/google/models/{model}:{verb}", "publishers/anthropic/models/{model}:{verb}"
    google_paths = ["/v1beta/models/{model}:{verb}", "/v1/models/{model}:{verb}"]
    endpoints = []
    for version in ("v1", "v1beta1"):
        parent = f"/{version}/projects/{{project}}/locations/{{location}}"
        google_paths += [f"{parent}/{gemini}", f"{parent}/endpoints/{{endpoint}}:{{verb}}", f"/{version}/{gemini}"]
        endpoints += [
            Endpoint("POST", f"{parent}/{claude}", call_claude, "native", _CLAUDE, Json),
            Endpoint("POST", f"{parent}/{_PLACES['openapi']}", call_openapi, "native", _OPENAPI, Json),
        ]
    return [Endpoint("POST", path, call_google, "native", GOOGLE, Json, ("alt",)) for path in google_paths] + endpoints


ENDPOINTS = _endpoints()
