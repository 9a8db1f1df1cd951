"""Teams, issuers, aliases and prices. Each reloads whole or not at all, except that a principal's removal holds."""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic import ValidationError

from gateway.reloading.cuts import section_cut
from gateway.reloading.principals import Issuers, listed_in, only_listed, with_callers
from gateway.routing.aliases import AliasError
from gateway.settings import Settings
from gateway.settings.document import Document, Mistake, Steps
from gateway.settings.source import Draft, unknown_teams

SECTIONS = ("teams", "issuers", "models", "prices")


def reload_sections(
    draft: Draft, accepted: Settings, check_models: Callable[[Settings], None]
) -> tuple[Settings, list[Mistake]]:
    """`accepted`, with each section that is sound as the draft has it; and the mistakes that were found here."""
    mistakes: list[Mistake] = []
    for name in SECTIONS:
        old, new = getattr(accepted, name), _written(draft, name)
        if new == old:
            continue
        found = [] if new is None else section_cut(draft.document, name, old, new)
        if name == "issuers":
            kept = only_listed(old, listed_in(draft))
            teamless = list(unknown_teams({name: draft.values.get(name)}, accepted.teams))
            new = kept if new is None or found else _keeping(new, kept, {each.steps[:-1] for each in teamless})
            mistakes += found + teamless
        elif new is None:
            continue
        elif found := found or (_unusable(accepted, new, check_models) if name == "models" else []):
            mistakes += found
            continue
        if new != old:
            accepted = accepted.model_copy(update={name: new})
    return accepted, mistakes


def _written(draft: Draft, name: str) -> Any:
    """None if it has a mistake. A team that is unknown is a mistake of one caller only."""
    strays = [
        each.steps for each in draft.mistakes if len(each.steps) == 1 and each.steps[0] not in Settings.model_fields
    ]
    mistakes = set(draft.mistakes) - set(unknown_teams(draft.values, draft.values.get("teams")))
    if any(each.touches((name,)) for each in mistakes) or _is_last_above(draft.document, name, strays):
        return None
    try:
        return getattr(Settings.model_validate({name: draft.values.get(name, {})}), name)
    except ValidationError:
        return None


def _keeping(new: Issuers, old: Issuers, mistaken: set[Steps]) -> Issuers:
    """A caller with a mistake keeps its last entry, if it had one."""
    issuers = {}
    for name, issuer in new.items():
        before = old[name].callers if name in old else {}
        callers = {
            each: before.get(each) if ("issuers", name, "callers", each) in mistaken else caller
            for each, caller in issuer.callers.items()
        }
        issuers[name] = with_callers(issuer, {each: caller for each, caller in callers.items() if caller})
    return issuers


def _unusable(accepted: Settings, aliases: Any, check_models: Callable[[Settings], None]) -> list[Mistake]:
    try:
        check_models(accepted.model_copy(update={"models": aliases}))
    except AliasError as error:
        return [error.mistake]
    return []


def _is_last_above(document: Document, name: str, strays: Sequence[Steps]) -> bool:
    """A line that has lost its indentation leaves the section above it valid, and without that line."""
    sections = [each for each in Settings.model_fields if document.has_value((each,))]
    return any(document.last_above(stray, (), sections) == name for stray in strays)
