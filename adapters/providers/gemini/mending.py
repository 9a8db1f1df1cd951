"""What Gemini CLI and others send in Gemini's own schema, and a model would refuse. The body is not changed."""

from itertools import filterfalse

from adapters.catalog import Profile
from adapters.core import Adjustments, Conversation, Json, objects
from adapters.core.casing import to_camel, to_snake
from adapters.planning import thinking
from adapters.providers.gemini.passthrough import spellings
from adapters.providers.gemini.request import RESULT_TYPES, thinking_amount


def mended(body: Json, profile: Profile, adjustments: Adjustments) -> Json:
    if type(contents := body.get("contents")) is list and (profile.media_in_results or not profile.prefill):
        turns = [turn for content in contents for turn in _results_apart(content, profile)]
        if len(turns) > len(contents):
            adjustments["contents"] = "what a turn of tool results cannot hold was moved to a user turn after it"
            body = {**body, "contents": turns}
    name, config = _field(body, "generationConfig")
    inner, asked = _field(config, "thinkingConfig")
    if (fitted := _thinking(asked, profile)) is asked:
        return body
    adjustments["thinkingConfig"] = "this model does not take it as it was given"
    return {**body, name: {**config, inner: fitted}}


def _field(holder: Json, name: str) -> tuple[str, Json]:
    """Its key and its object, or an empty one. Google's SDK writes some keys in snake_case."""
    key = name if name in holder else to_snake(name)
    return key, holder[key] if type(holder.get(key)) is dict else {}


def _results_apart(content: Json, profile: Profile) -> list[Json]:
    """The models that take no prefill refuse a turn that mixes results with other parts."""
    parts = objects(content.get("parts")) if type(content) is dict else []
    results = [_field(part, "functionResponse") for part in parts]
    if not any(result for _, result in results):
        return [content]
    kept, moved = list[Json](), list[Json]()
    for part, (key, result) in zip(parts, results, strict=True):
        held = objects(result.get("parts"))
        if not result and not profile.prefill:
            moved.append(part)
        elif all(map(_fits_result, held)):
            kept.append(part)
        else:
            moved += filterfalse(_fits_result, held)
            kept.append({**part, key: {**result, "parts": [*filter(_fits_result, held)]}})
    return [{**content, "parts": kept}, {"role": "user", "parts": moved}] if moved else [content]


def _fits_result(part: Json) -> bool:
    return all(kind in RESULT_TYPES for media in objects([*part.values()]) for kind in spellings(media, "mimeType"))


def _thinking(asked: Json, profile: Profile) -> Json:
    """A level or a budget that the model refuses gives way to the amount that a translated request would get."""
    refused = thinking.refused_amount(profile) if asked else None
    if not refused or not (given := spellings(asked, to_camel(refused))):
        return asked
    kept = {name: value for name, value in asked.items() if name not in (refused, to_camel(refused))}
    effort, budget = thinking.read_amount(refused, given[0])
    if (chosen := thinking.choose(Conversation("", [], effort=effort, thinking_budget=budget), profile, {})) is None:
        return kept
    field, amount = thinking_amount(chosen)
    return kept if spellings(kept, to_camel(field)) else kept | {to_camel(field): amount}
