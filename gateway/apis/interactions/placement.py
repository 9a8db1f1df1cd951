"""Where an interaction runs: always in `global`, and in one project for life."""

from contextlib import suppress
from dataclasses import replace

from adapters.catalog import Model, Profile, plain_name
from adapters.core import ApiError, invalid
from gateway.apis.interactions.records import TaskRecord
from gateway.routing.router import MAX_NAME_LENGTH, Route, Router

LOCATION = "global"


def route_for(router: Router, name: str, *, is_agent: bool, project: str | None = None) -> Route:
    allowed = router.locations
    if allowed and LOCATION not in allowed:
        message = (
            f"Vertex AI serves Interactions only in {LOCATION}, and this gateway is limited to "
            f"{', '.join(allowed)}. Add {LOCATION} to GOOGLE_CLOUD_LOCATION."
        )
        raise invalid(message, None, "location_not_allowed")
    try:
        route = router.route(name)
    except ApiError as error:
        if not is_agent or error.status != 404:
            raise
        return router.placed(_unlisted(plain_name(name[:MAX_NAME_LENGTH])), project or router.project, LOCATION)
    model = route.model
    if model.id.startswith("google/"):
        model = router.catalog.find(model.id.removeprefix("google/"))
    if model.upstream != "gemini":
        raise invalid(f"Interactions serves only Google's models, not {route.name}.", "model", "unsupported_model")
    if not route.alias.targets:
        return replace(route, model=model, tiers=router.placed(model, project or router.project, LOCATION).tiers)
    tiers = [
        [
            (target, weight)
            for target, weight in tier
            if target.model.id == route.model.id and target.location == LOCATION and project in (None, target.project)
        ]
        for tier in route.tiers
    ]
    if not any(tiers):
        where = f"{LOCATION}, in {project}" if project else LOCATION
        message = f"This interaction must run in {where}, which is not among the targets of {route.name}."
        raise invalid(message, "model", "location_not_allowed")
    return replace(route, model=model, tiers=[tier for tier in tiers if tier])


def route_of(router: Router, record: TaskRecord) -> Route:
    """The one target that holds an interaction, even if its alias has since changed."""
    with suppress(ApiError):
        route = route_for(router, record.name, is_agent=record.is_agent, project=record.project)
        if route.model.id == record.model:
            return replace(route, tiers=[route.tiers[0][:1]])
    try:
        model = router.catalog.find(record.model)
    except ApiError:
        model = _unlisted(record.model)
    return router.placed(model, record.project, LOCATION)


def _unlisted(name: str) -> Model:
    return Model(name, "gemini", Profile(family="gemini", kind="agent"), None)
