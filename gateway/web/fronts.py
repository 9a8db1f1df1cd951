"""From a request's body to its route, for all the fronts."""

import copy

from adapters.errors import invalid
from adapters.fronts.chat.request import flatten
from adapters.jsonio import Json, read_object
from gateway.vertex.routing import Route
from gateway.web.request import Request


def routed(request: Request, raw: bytes) -> tuple[Json, Route]:
    """The body, with its alias's defaults, and the route that its `model` names."""
    body = read_object(raw)
    route = route_of(request, body)
    return (with_defaults(body, route.alias.defaults) if route.alias.defaults else body), route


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
