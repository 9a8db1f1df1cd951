"""Puts the settings together."""

from dataclasses import dataclass

from adapters.catalog import Catalog
from adapters.core import Json
from gateway.migration.access import access_of
from gateway.migration.aliases import Aliases
from gateway.migration.deployments import DeploymentReader
from gateway.migration.entry import Entry
from gateway.migration.leftovers import list_leftovers
from gateway.migration.notes import Note, Notes
from gateway.migration.prices import prices_of
from gateway.migration.store import store_of
from gateway.migration.tuning import limits_of, retries_of
from gateway.migration.variables import variables_in


@dataclass(frozen=True)
class Translation:
    settings: Json
    notes: list[Note]
    variables: list[str]
    """The gateway needs these in its environment."""


def translate(config: Entry, notes: Notes, today: str) -> Translation:
    catalog = Catalog()
    aliases = Aliases(DeploymentReader(config, catalog, notes, today).read_all(), config, catalog, notes)
    models = aliases.settings()
    targets = [target for alias in models.values() for target in alias["targets"]]
    locations = list(dict.fromkeys(target["location"] for target in targets))
    if not any(each.target["location"] == "global" and each.purpose != "rerank" for each in aliases.carried):
        locations.sort(key="global".__eq__)  # It is there only for ranking, so no other model should try it first.
    endpoints = {each.model_name.partition("/")[2] for each in aliases.carried if each.model_name[:10] == "endpoints/"}
    most_fallbacks = max((len(alias.get("fallbacks", ())) for alias in models.values()), default=0)
    settings = {
        "project": _take_project(targets),
        "locations": locations,
        "models": models,
        "prices": prices_of(aliases.carried, notes),
        "retries": retries_of(config, most_fallbacks, notes),
        "limits": limits_of(config, notes),
        "store": store_of(config, notes),
        "identity": endpoints and {"endpoints": sorted(endpoints)},
        **access_of(config, notes),
    }
    if models:
        reason = (
            "LiteLLM serves only this list. Here a key can also call any other Vertex AI model by its own name, "
            f"unless the key has `models`, in any of these locations: {', '.join(locations)}."
        )
        notes.add("protection", config["model_list"], reason)
    config["environment_variables"].is_opened = True  # So that each variable is listed by name.
    list_leftovers(config, notes)
    settings = {name: value for name, value in settings.items() if value}
    variables = variables_in([targets, *(value for name, value in settings.items() if name != "models")])
    return Translation(settings, notes.loudest_first(), sorted(variables))


def _take_project(targets: list[Json]) -> str | None:
    """The gateway's own project. If all targets share it, they need not name it."""
    projects: list[str | None] = list(dict.fromkeys(target.get("project") for target in targets))
    if len(projects) == 1:
        for target in targets:
            target.pop("project", None)
    return None if None in projects else next(iter(projects), None)
