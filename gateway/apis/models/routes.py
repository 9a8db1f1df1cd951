"""The catalogue, as one caller sees it."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from adapters.core import ApiError
from gateway.http import Current, Endpoint
from gateway.http.shapes import Listing
from gateway.routing.router import Route, Router


class ModelInfo(TypedDict):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    kind: str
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
        return [
            Endpoint("GET", "/v1/models", self.list_models, "models", Listing[ModelInfo]),
            Endpoint("GET", "/v1/models/{model:path}", self.get_model, "models", ModelInfo),
        ]

    async def list_models(self, request: Current) -> Listing[ModelInfo]:
        """List the aliases, and the live models that this key can use in the configured locations."""
        aliases = [name for name in self.router.aliases if "*" not in name]
        listed = [model.entry or model.id for model in self.router.live_models()]
        models = []
        for name in dict.fromkeys(aliases + listed):
            with suppress(ApiError):
                if request.caller.may_use(*(route := self.router.route(name)).names):
                    models.append(_describe(route))
        return {"object": "list", "data": models, "has_more": False}

    async def get_model(self, request: Current, model: str) -> ModelInfo:
        """Describe one model or alias."""
        route = self.router.route(model)
        if not request.caller.may_use(*route.names):
            raise ApiError(404, f"This key may not use the model {route.name}.", "model_not_found", "model")
        return _describe(route)


def _describe(route: Route) -> ModelInfo:
    model, profile = route.model, route.model.profile
    owner = {"gemini": "google", "claude": "anthropic"}.get(model.upstream) or model.id.partition("/")[0]
    described: ModelInfo = {
        "id": route.name,
        "object": "model",
        "created": 0,
        "owned_by": owner,
        "kind": profile.kind,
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
