"""From a request's body to its route, for all the fronts."""

import copy

from adapters.core import protection
from adapters.core.errors import invalid
from adapters.core.extra_body import flatten
from adapters.core.jsonio import Json, read_object
from gateway.http.request import Request
from gateway.routing.router import Route, Router


async def routed(request: Request, raw: bytes) -> tuple[Json, Route]:
    """The body, with its alias's defaults, and the route that its `model` names."""
    body = await request.parse(raw)
    body, request.route = resolved(body, route_of(request, body), request.gateway.router)
    return body, request.route


def read_again(request: Request, raw: bytes) -> Json:
    """The body that `routed` gave."""
    assert request.route
    return resolved(read_object(raw), request.route, request.gateway.router)[0]


def resolved(body: Json, route: Route, router: Router) -> tuple[Json, Route]:
    """The body with its alias's defaults, and its route within the location that it asks for."""
    body = protection.under_google(flatten(body))
    if route.alias.defaults:
        body = with_defaults(body, protection.under_google(flatten(route.alias.defaults)))
    return body, confined(body, route, router)


def confined(body: Json, route: Route, router: Router) -> Route:
    if protection.FIELDS.isdisjoint(body):
        return route
    protection.refuse_foreign_filters(body)
    asked = protection.take_location(body)
    return router.confined(route, *asked) if asked else route


def route_of(request: Request, body: Json) -> Route:
    route = request.route = request.gateway.router.route(model_name(body))
    return route


def model_name(body: Json) -> str:
    if not isinstance(name := body.get("model"), str):
        raise invalid("Missing required parameter: 'model', a string.", "model", "missing_required_parameter")
    return name


def with_defaults(given: Json, defaults: Json) -> Json:
    """What the client says wins, in whichever of its spellings. It unwraps `extra_body`, so check the result."""
    given, defaults = flatten(given), flatten(copy.deepcopy(defaults))
    if given.get("max_tokens") or given.get("max_output_tokens"):
        defaults.pop("max_completion_tokens", None)
    reasoning = given.get("reasoning")
    if given.get("reasoning_effort") or (isinstance(reasoning, dict) and reasoning.get("effort")):
        defaults.pop("thinking", None)
        defaults.get("google", {}).pop("thinking_config", None)
    merged = given | {name: default for name, default in defaults.items() if given.get(name) is None}
    if isinstance(given.get("google"), dict):
        merged["google"] = defaults.get("google", {}) | given["google"]
    return merged
