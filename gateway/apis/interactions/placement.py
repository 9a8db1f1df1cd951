"""Where an interaction runs. It stays in that project and location for life, as do those that continue it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from adapters.catalog import Model, Profile, plain_name
from adapters.core import ApiError, Json, invalid, protection
from adapters.interactions.protocol import GLOBAL, LOCATIONS, is_deferred
from gateway.apis.interactions.records import TaskRecord
from gateway.routing.router import MAX_NAME_LENGTH, Route, Router
from gateway.settings.routing import Alias
from gateway.vertex import Target

Rule = tuple[Callable[[Target], bool], str, str | None]
"""Which targets it allows, the rule in words, and the field that brought it."""


def route_for(router: Router, name: str, *, is_agent: bool) -> Route:
    """It is not ready to run until `place` has chosen its targets."""
    try:
        route = router.route(name)
    except ApiError as error:
        if not is_agent or error.status != 404:
            raise
        agent = _unlisted(plain_name(name[:MAX_NAME_LENGTH]))
        return Route(agent.id, "other", agent, Alias(), [])
    model = route.model
    if model.id.startswith("google/"):
        model = router.catalog.find(model.id.removeprefix("google/"))
    if model.upstream == "ranking":
        raise invalid(f"{route.name} ranks documents. Call it at /v1/rerank.", "model", "unsupported_model")
    if model.upstream != "gemini":
        raise invalid(f"Interactions serves only Google's models, not {route.name}.", "model", "unsupported_model")
    return replace(route.without_fallbacks(), model=model)


def place(router: Router, route: Route, body: Json, previous: TaskRecord | None) -> Route:
    """The route, with only the targets where this body may run. A field that asks for a location is removed."""
    asked = [*filter(None, map(protection.take_location, (body, dict(route.defaults))))]
    if not route.alias.targets:
        project, location = previous.home if previous else (router.project, asked[0][0] if asked else GLOBAL)
        locations = router.locations or [location]
        if route.model.profile.kind == "agent" and not route.model.entry:  # Its owner most likely made it there.
            locations = sorted(locations, key=lambda each: each != GLOBAL)
        route = replace(route, tiers=[router.placed(route.model, project, each).tiers[0] for each in locations])
    for allows, rule, param in _rules(route, body, asked, previous):
        if not (allowed := route.only(allows)).tiers:
            where = ", ".join(dict.fromkeys(target.location for target in route.targets))
            setting = "its `targets`" if route.alias.targets else "GOOGLE_CLOUD_LOCATION"
            advice = "" if asked else f" See {setting}."
            raise invalid(f"{rule}, and {route.name} is limited to {where}.{advice}", param, "location_not_allowed")
        route = allowed
    return route


def route_of(router: Router, record: TaskRecord) -> Route:
    """The one target that holds an interaction, even if its alias has since changed."""
    with suppress(ApiError):
        route = place(router, route_for(router, record.name, is_agent=record.is_agent), {}, record)
        if route.model.id == record.model:
            return replace(route, tiers=[route.tiers[0][:1]])
    try:
        model = router.catalog.find(record.model)
    except ApiError:
        model = _unlisted(record.model)
    return router.placed(model, *record.home)


def _rules(route: Route, body: Json, asked: list[tuple[str, str]], previous: TaskRecord | None) -> Iterator[Rule]:
    yield _only_in(LOCATIONS, "Vertex AI serves Interactions")
    if (served := route.model.profile.locations) and not route.alias.targets:
        yield _only_in(served, f"Vertex AI serves {route.model.id}", "model")
    for location, param in asked:
        yield _only_in((location,), f"'{param}' allows this request", param)
    if is_deferred(body):
        yield _only_in((GLOBAL,), "Vertex AI has the deferred tier", "service_tier")
    if previous:
        rule = "The interaction that this continues is in the project {}, in {}".format(*previous.home)
        yield (lambda target: (target.project, target.location) == previous.home), rule, "previous_interaction_id"


def _only_in(locations: tuple[str, ...], subject: str, param: str | None = None) -> Rule:
    return (lambda target: target.location in locations), f"{subject} only in {', '.join(locations)}", param


def _unlisted(name: str) -> Model:
    return Model(name, "gemini", Profile(family="gemini", kind="agent"), None)
