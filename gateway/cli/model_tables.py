"""The catalogue in Markdown. It has no prices and does not depend on the day, so that docs/models.md can hold it."""

from collections import defaultdict

from adapters.catalog import Catalog, Model
from adapters.core import Json
from gateway.cli.treatment import SAMPLES, treatments

MARKS = {"honoured": "✓", "emulated": "E", "adjusted": "A", "refused": "✗"}


def tables(catalog: Catalog) -> str:
    models = list(catalog.listed(today=""))
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for model in models:
        if model.profile.kind == "chat":
            alike[tuple(MARKS[each] for each in treatments(model).values())].append(f"`{model.entry}`")
    parameters = [[", ".join(names), *marks] for marks, names in alike.items()]
    return "\n\n".join(
        [
            "### Parameters by model",
            ", ".join(f"{mark} {meaning}" for meaning, mark in MARKS.items()) + ".",
            _table(["Models", *SAMPLES], parameters),
            "### Limits by model",
            _table(["Model", "Kind", "Context", "Output", "Thinking", "Locations", "Status"], [*map(_row, models)]),
        ]
    )


def tokens(count: int | None) -> str:
    return f"{count:,}" if count else "-"


def lifetime(profile: Json) -> str:
    facts = [
        profile["retires"] and f"until {profile['retires']}",
        profile["deprecated"] and "deprecated",
        profile["successor"] and f"use {profile['successor']}",
    ]
    return ", ".join(filter(None, facts))


def _row(model: Model) -> list[str]:
    profile = model.profile
    thinking = [*profile.efforts, *(["on or off"] if profile.thinking == "switch" else [])]
    if profile.thinking_budget:
        thinking.append("{:,} to {:,} tokens".format(*profile.thinking_budget))
    return [
        f"`{model.entry}`",
        profile.kind,
        tokens(profile.context_window),
        tokens(profile.max_output),
        ", ".join(thinking) or "-",
        ", ".join(profile.locations or ["any"]),
        lifetime(profile.model_dump()),
    ]


def _table(heading: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows])
