"""The catalogue, as one caller sees it."""

from contextlib import suppress

from adapters.core.errors import ApiError
from adapters.core.jsonio import Json
from gateway.http.endpoint import Endpoint
from gateway.http.request import Request
from gateway.http.responses import Response, json_response
from gateway.routing.clock import today
from gateway.routing.router import Route


async def list_models(request: Request) -> Response:
    """List the aliases, and the live models that this key can use in the configured locations."""
    router = request.gateway.router
    aliases = [name for name in router.aliases if "*" not in name]
    listed = [model.entry or model.id for model in router.catalog.listed(today())]
    models = []
    for name in dict.fromkeys(aliases + listed):
        with suppress(ApiError):
            if request.caller.may_use(*(route := router.route(name)).names):
                models.append(_describe(route))
    return json_response({"object": "list", "data": models, "has_more": False})


async def get_model(request: Request) -> Response:
    """Describe one model or alias."""
    route = request.gateway.router.route(request.path_params["model"])
    if not request.caller.may_use(*route.names):
        raise ApiError(404, f"This key may not use the model {route.name}.", "model_not_found", "model")
    return json_response(_describe(route))


def _describe(route: Route) -> Json:
    model, profile = route.model, route.model.profile
    owner = {"gemini": "google", "claude": "anthropic"}.get(model.upstream) or model.id.partition("/")[0]
    described = {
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
        described |= {"deprecated": True, "successor": profile.successor}
    if profile.retires:
        described["retires"] = profile.retires
    return described


ENDPOINTS = [
    Endpoint("GET", "/v1/models", list_models, "models"),
    Endpoint("GET", "/v1/models/{model:path}", get_model, "models"),
]
