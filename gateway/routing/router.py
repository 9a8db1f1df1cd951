"""From the name that a client asks for to the targets that may serve it."""

import hashlib
import math
import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from pathlib import Path
from weakref import WeakValueDictionary

from adapters.catalog import Catalog, Model, UnknownModel, plain_name, unknown_model
from adapters.catalog.profile import Purpose
from adapters.core import ApiError, Json, invalid, protection
from gateway.routing.aliases import (
    KINDS_WITH_FALLBACKS,
    AliasError,
    check_defaults,
    check_fallbacks,
    check_targets,
    plain_defaults,
)
from gateway.routing.retries import BURST, RetryBudget
from gateway.settings import Settings, SetupError
from gateway.settings.routing import Alias, TargetSettings
from gateway.vertex.targets import Target, origin_of

MAX_NAME_LENGTH = 256
MAX_KEPT_TARGETS = 4096
Tier = list[tuple[Target, float]]
"""Targets of equal priority, with their weights."""


@dataclass(eq=False)
class Route:
    name: str
    """What the client asked for, in its plain form."""
    label: str
    """The alias or catalogue entry, else `other`: a name from a bounded set, for metrics."""
    model: Model
    alias: Alias
    tiers: list[Tier]
    budget: RetryBudget = field(default_factory=RetryBudget)
    fallback_protections: dict[Target, Json] = field(default_factory=dict)
    defaults: Json = field(default_factory=dict)
    """The alias's, in one spelling."""

    @cached_property
    def protections(self) -> Json:
        """Gemini's, from the defaults."""
        return protection.gemini_options(self.defaults)

    def protections_at(self, target: Target) -> Json:
        return self.fallback_protections.get(target, {}) | self.protections

    @cached_property
    def names(self) -> tuple[str, ...]:
        """What a caller's allow-list is matched against: the name, and the catalogue's if it is no alias."""
        entry = None if self.alias.model else self.model.entry
        return (self.name, entry) if entry else (self.name,)

    @cached_property
    def targets(self) -> list[Target]:
        return list(dict.fromkeys(target for tier in self.tiers for target, _ in tier))

    def is_fallback(self, target: Target) -> bool:
        return target.model.id != self.model.id

    def only(self, allows: Callable[[Target], bool]) -> "Route":
        """With only those targets, which may be none."""
        tiers = [[entry for entry in tier if allows(entry[0])] for tier in self.tiers]
        return replace(self, tiers=[*filter(None, tiers)])

    def without_fallbacks(self) -> "Route":
        return self.only(lambda target: not self.is_fallback(target))

    @cached_property
    def is_weighted(self) -> bool:
        return any(len(tier) > 1 for tier in self.tiers)

    def order(self, affinity: bytes | None) -> list[Target]:
        """The targets by preference. Rendezvous hashing gives every replica the same order for one affinity."""
        ordered: list[Target] = []
        for tier in self.tiers:
            if len(tier) > 1:
                tier = sorted(tier, key=lambda entry: -math.log(_draw(affinity, entry[0])) / entry[1])
            ordered += [target for target, _ in tier if target not in ordered]
        return ordered


def model_name(body: Json) -> str:
    if not isinstance(name := body.get("model"), str):
        raise invalid("Missing required parameter: 'model', a string.", "model", "missing_required_parameter")
    return name


def _draw(affinity: bytes | None, target: Target) -> float:
    if affinity is None:
        return 1 - random.random()
    digest = hashlib.blake2b(f"{target.project}/{target.location}/".encode() + affinity, digest_size=6)
    return (int.from_bytes(digest.digest()) + 1) / 2**48


class Router:
    def __init__(self, settings: Settings, project: str) -> None:
        """Raises SetupError if an alias or a profile cannot work."""
        try:
            self.catalog = Catalog(
                {name: fields.model_dump(exclude_unset=True) for name, fields in settings.profiles.items()}
            )
        except ValueError as error:
            raise SetupError(f"profiles: {error}") from None
        self.project, self.locations = project, settings.locations
        # All the retries of one request's calls must fit, or a blip would lose the whole of it.
        self._embedding_retries = max(settings.embedding_concurrency * (settings.retries.attempts - 1), BURST)
        self._base_url = settings.vertex_base_url
        self._targets: WeakValueDictionary[tuple[object, ...], Target] = WeakValueDictionary()
        self._route = lru_cache(maxsize=512)(self._make_route)
        self._pinned = lru_cache(maxsize=512)(self._make_pinned)
        self.set_aliases(settings.models)
        for name, alias in self.aliases.items():
            self._check(name, alias)

    def set_aliases(self, aliases: Mapping[str, Alias]) -> None:
        """They must have passed in a new router with the same settings. Requests in flight keep their routes."""
        # Only routes hold targets, and with a target would go all that has been learnt of it.
        self._kept_targets = self.known_targets[-MAX_KEPT_TARGETS:]
        self.aliases = {plain_name(name): alias for name, alias in aliases.items()}
        self._patterns = sorted((name for name in self.aliases if "*" in name), key=len, reverse=True)
        places = [each for alias in self.aliases.values() for each in alias.targets]
        self.target_locations = {each.location for each in places}
        self._projects = {each.project: each.credentials for each in places if each.project} | {self.project: None}
        self._route.cache_clear()
        self._pinned.cache_clear()

    @property
    def known_targets(self) -> list[Target]:
        """The targets of the routes in recent use."""
        return list(self._targets.values())

    @property
    def credential_files(self) -> set[Path]:
        return {each.credentials for alias in self.aliases.values() for each in alias.targets if each.credentials}

    def live_models(self) -> Iterator[Model]:
        return self.catalog.listed(datetime.now(UTC).date().isoformat())

    def route(self, name: str, kind: Purpose | None = None) -> Route:
        """`kind` is for the advice that comes with an unknown name."""
        name = name[:MAX_NAME_LENGTH]
        try:
            return self._route(name)
        except UnknownModel:
            raise unknown_model(plain_name(name), kind) from None

    def pinned(self, name: str, project: str, location: str) -> Route:
        """The one target that a native path names. Of the settings for models, only its own protections apply."""
        return self._pinned(name[:MAX_NAME_LENGTH], project[:MAX_NAME_LENGTH], location[:MAX_NAME_LENGTH])

    def _make_route(self, typed: str) -> Route:
        name = plain_name(typed)
        key, alias, model = self._resolve(name)
        route = self._own_route(name, key, alias, model)
        tiers, protections = [*route.tiers], dict[Target, Json]()
        for fallback in alias.fallbacks if model.profile.kind in KINDS_WITH_FALLBACKS else ():
            resolved = self._resolve(plain_name(fallback))
            if resolved[2].profile.kind != model.profile.kind:  # A wildcard takes in models of every kind.
                continue
            spare = self._own_route(fallback, *resolved)
            tiers += spare.tiers
            protections = dict.fromkeys(set(spare.targets) - set(route.targets), spare.protections) | protections
        return self.within(replace(route, tiers=tiers, fallback_protections=protections), dict(route.defaults))

    def _own_route(self, name: str, key: str | None, alias: Alias, model: Model) -> Route:
        """Without its fallbacks."""
        tiers = list(self._tiers(model, alias))
        budget = RetryBudget(self._embedding_retries if model.profile.kind == "embedding" else BURST)
        label = key or model.entry or "other"
        route = Route(name, label, model, alias, tiers, budget, defaults=plain_defaults(alias.defaults))
        return self.within(route, dict(route.defaults))

    def within(self, route: Route, body: Json) -> Route:
        """The route, in the location that a flattened body asks for. That field is removed from the body."""
        if protection.FIELDS.isdisjoint(body):
            return route
        protection.refuse_foreign_filters(body)
        asked = protection.take_location(body)
        return self._confined(route, *asked) if asked else route

    def _confined(self, route: Route, place: str, param: str) -> Route:
        """The route, with only its targets in that location or its regions."""
        confined = route.only(lambda target: protection.is_within(target.location, place))
        if not all(map(route.is_fallback, confined.targets)):
            return confined
        if route.alias.targets or self.locations:
            message = f"'{param}' asks for {place!r}, where this gateway is not set up to call {route.model.id}."
            raise invalid(message, param, "location_not_allowed")
        return replace(route, tiers=self.placed(route.model, self.project, place).tiers)

    def _make_pinned(self, typed: str, project: str, location: str) -> Route:
        route = self.placed(model := self.catalog.find(typed), project, location)
        entry = self._entry_of(model) or Alias()
        return replace(route, name=plain_name(typed), defaults=plain_defaults(entry.defaults))

    def placed(self, model: Model, project: str, location: str) -> Route:
        """As `pinned`, for a model that need not be in the catalogue."""
        if project not in self._projects:
            message = f"The project {project!r} is not one of this gateway's. Its own is {self.project!r}."
            raise ApiError(403, message, "project_not_allowed")
        allowed = self.locations
        if allowed and location not in allowed:
            message = f"The location {location!r} is not among those configured: {', '.join(allowed)}."
            raise invalid(message, None, "location_not_allowed")
        try:
            place = TargetSettings(location=location, project=project, credentials=self._projects[project])
        except ValueError:
            raise invalid(f"{location!r} is not a location's id.", None, "invalid_location") from None
        return Route(model.id, model.entry or "other", model, Alias(), [[(self._target(model, place), 1)]])

    def _resolve(self, name: str) -> tuple[str | None, Alias, Model]:
        matches = (pattern for pattern in self._patterns if fnmatchcase(name, pattern))
        key = name if name in self.aliases else next(matches, None)
        alias = self.aliases[key] if key else Alias()
        model = self.catalog.find(alias.model or name)
        own = self._entry_of(model)
        if own and own is not alias:
            alias = own.model_copy(update={given: getattr(alias, given) for given in alias.model_fields_set})
        return key, alias, model

    def _entry_of(self, model: Model) -> Alias | None:
        """What is set for a model holds under its other spellings and under its aliases."""
        names = [model.id] if model.upstream == "openapi" else [model.id, model.entry or model.id]
        keys = [*names, *(pattern for pattern in self._patterns if fnmatchcase(model.id, pattern))]
        return next((self.aliases[key] for key in keys if key in self.aliases and not self.aliases[key].model), None)

    def _tiers(self, model: Model, alias: Alias) -> Iterator[Tier]:
        places = alias.targets or [
            TargetSettings(location=location, priority=rank) for rank, location in enumerate(self._locations(model))
        ]
        for priority in sorted({place.priority for place in places}):
            yield [(self._target(model, place), place.weight) for place in places if place.priority == priority]

    def _locations(self, model: Model) -> list[str]:
        allowed, served = self.locations, model.profile.locations
        if not allowed:
            return ["global" if not served or "global" in served else served[0]]
        if usable := [location for location in allowed if not served or location in served]:
            return usable
        message = (
            f"Google lists {model.id} only in {', '.join(served or ())}, and this gateway is limited to "
            f"{', '.join(allowed)}. Add a listed location to GOOGLE_CLOUD_LOCATION, or choose another model. "
            f"To call it in {allowed[0]} anyway, put this in the settings file: "
            f"models: {{{model.id}: {{targets: [{{location: {allowed[0]}}}]}}}}."
        )
        raise invalid(message, "model", "location_not_allowed")

    def _target(self, model: Model, place: TargetSettings) -> Target:
        project = place.project or self.project
        origin = self._base_url or origin_of(model, place.location)
        target = Target(model, project, place.location, origin, place.credentials)
        return self._targets.setdefault((model.id, project, place.location, place.credentials), target)

    def _check(self, name: str, alias: Alias) -> None:
        check_targets(name, alias, self.locations)
        try:
            fallbacks = [self._resolve(plain_name(fallback))[2] for fallback in alias.fallbacks]
            own = self._make_route(name).model if alias.model or "*" not in name else None
            check_defaults(alias, own)
        except ApiError as error:
            raise AliasError.of(name, error) from None
        check_fallbacks(name, own, fallbacks)
