"""The catalogue, as one caller sees it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal, NotRequired

from starlette.convertors import PathConvertor, register_url_convertor
from typing_extensions import TypedDict

from adapters.catalog.profile import Purpose
from adapters.core import ApiError, Json
from adapters.fronts.dialects import GOOGLE
from gateway.apis.models import shapes
from gateway.apis.models.shapes import GoogleModel, GoogleModels, PublisherModels
from gateway.http import Current, Endpoint, Request, Response, json_response
from gateway.http.shapes import Listing
from gateway.routing.router import Route, Router

_OWNERS = {"gemini": "google", "ranking": "google", "claude": "anthropic"}


class _Segments(PathConvertor):
    """A model's name may have slashes, but a doubled or trailing one is a slip in the URL."""

    regex = "[^/]+(?:/[^/]+)*"


register_url_convertor("segments", _Segments())


class ModelInfo(TypedDict):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    kind: str
    purpose: Purpose
    context_window: int | None
    max_output_tokens: int | None
    upstream_model: str
    locations: list[str]
    deprecated: NotRequired[bool]
    successor: NotRequired[str | None]
    retires: NotRequired[str]


@dataclass
class ModelsApi:
    router: Router

    def endpoints(self) -> list[Endpoint]:
        google = partial(Endpoint, "GET", operation="models", dialect=GOOGLE)
        endpoints = [
            Endpoint("GET", "/v1/models", self.list_models, "models", Listing[ModelInfo]),
            Endpoint("GET", "/v1/models/{model:segments}", self.get_model, "models", ModelInfo),
            google("/v1beta/models", self.list_for_google, reply=GoogleModels),
            google("/v1beta/models/{model}", self.get_for_google, reply=GoogleModel),
        ]
        for root in (f"/v1/{shapes.PUBLISHED}", f"/v1beta1/{shapes.PUBLISHED}"):
            endpoints += [
                google(root, self.list_published, reply=PublisherModels),
                google(root + "/{model}", self.get_published, reply=GoogleModel),
            ]
        return endpoints

    async def list_models(self, request: Current) -> Response:
        """List the aliases, and the live models that this key can use in the configured locations.

        A key with `list_chat_only` gets only those that chat in text.
        Anthropic's and Google's clients, which are known by their headers, also get the fields that they read.
        """
        routes = [*self._usable(request)]
        listing = {"object": "list", "data": [_describe_to(request, route) for route in routes], "has_more": False}
        if _is_from_google(request):
            listing["models"] = shapes.google_models(routes, "models")
        return json_response(listing)

    async def get_model(self, request: Current, model: str) -> Response:
        """Describe one model or alias."""
        route = self._find(request, model)
        described = _describe_to(request, route)
        if _is_from_google(request):
            described |= shapes.google_model(route, "models")
        return json_response(described)

    async def list_for_google(self, request: Current) -> GoogleModels:
        """List the Google models and aliases that this key can use, as the Gemini API does, in one page."""
        return {"models": shapes.google_models(self._usable(request), "models")}

    async def get_for_google(self, request: Current, model: str) -> GoogleModel:
        """Describe one model or alias, as the Gemini API does."""
        return shapes.google_model(self._find(request, model), "models")

    async def list_published(self, request: Current) -> PublisherModels:
        """List the Google models and aliases that this key can use, as Vertex AI does, in one page."""
        return {"publisherModels": shapes.google_models(self._usable(request), shapes.PUBLISHED)}

    async def get_published(self, request: Current, model: str) -> GoogleModel:
        """Describe one model or alias, as Vertex AI does."""
        return shapes.google_model(self._find(request, model), shapes.PUBLISHED)

    def _usable(self, request: Request) -> Iterator[Route]:
        aliases = [name for name in self.router.aliases if "*" not in name]
        listed = [model.entry or model.id for model in self.router.live_models()]
        for name in dict.fromkeys(aliases + listed):
            with suppress(ApiError):
                route = self._find(request, name)
                if route.model.profile.is_text_chat or not request.caller.settings.list_chat_only:
                    yield route

    def _find(self, request: Request, name: str) -> Route:
        route = self.router.route(name)
        if not request.caller.may_use(*route.names):
            raise ApiError(404, f"This key may not use the model {route.name}.", "model_not_found", "model")
        return route


def _is_from_google(request: Request) -> bool:
    """Google's SDK shares /v1/models with OpenAI's."""
    return bool(request.header("x-goog-api-key") or request.header("x-goog-api-client"))


def _describe_to(request: Request, route: Route) -> Json:
    return {**_describe(route), **(shapes.anthropic_model(route) if request.header("anthropic-version") else {})}


def _describe(route: Route) -> ModelInfo:
    model, profile = route.model, route.model.profile
    described: ModelInfo = {
        "id": route.name,
        "object": "model",
        "created": 0,
        "owned_by": _OWNERS.get(model.upstream) or model.id.partition("/")[0],
        "kind": profile.kind,
        "purpose": profile.purpose,
        "context_window": profile.context_window,
        "max_output_tokens": profile.max_output,
        "upstream_model": model.id,
        "locations": list(dict.fromkeys(target.location for target in route.targets if target.model.id == model.id)),
    }
    if profile.deprecated:
        described["deprecated"], described["successor"] = True, profile.successor
    if profile.retires:
        described["retires"] = profile.retires
    return described
