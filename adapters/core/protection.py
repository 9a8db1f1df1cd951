"""What a request asks for its protection. That is honoured or refused, and never dropped."""

from collections.abc import Callable
from typing import Any

from adapters.core.errors import invalid, unsupported
from adapters.core.jsonio import Json, text_of

GEMINI_OPTIONS = ("safety_settings", "model_armor_config")
_SPELLINGS = {
    "safety_settings": "safety_settings", "safetySettings": "safety_settings",
    "model_armor_config": "model_armor_config", "modelArmorConfig": "model_armor_config",
}  # fmt: skip
_FILTERS_OF_OTHERS = ("guardrails", "guardrail_config", "guardrailConfig", "moderation", "safe_prompt")
_PLACES = ("vertex_location", "vertex_ai_location", "inference_geo")
FIELDS = frozenset({*_SPELLINGS, *_FILTERS_OF_OTHERS, *_PLACES})
_CATEGORY = "HARM_CATEGORY_"
_NO_FILTER = ("BLOCK_NONE", "OFF")


def under_google(body: Json) -> Json:
    """For a flattened body. LiteLLM takes Gemini's protections at the top level. An empty one is the same as none."""
    google = body.get("google") or {}
    if type(google) is not dict or (FIELDS.isdisjoint(body) and FIELDS.isdisjoint(google)):
        return body
    body, google = dict(body), {name: value for name, value in google.items() if value or name not in GEMINI_OPTIONS}
    for spelling, name in _SPELLINGS.items():
        if (value := body.pop(spelling, None)) and google.setdefault(name, value) != value:
            raise invalid(f"'{name}' is given twice, with different values.", spelling)
    if settings := google.get("safety_settings"):
        google["safety_settings"] = _reworded(settings, _in_gemini_words)
    body.pop("google", None)
    return {**body, "google": google} if google else body


def gemini_options(body: Json) -> Json:
    """The protections under `google`, in snake_case."""
    google = body["google"] if type(body.get("google")) is dict else {}
    return {name: google[name] for name in GEMINI_OPTIONS if google.get(name)}


def refuse_foreign_filters(body: Json) -> None:
    for name in _FILTERS_OF_OTHERS:
        if body.get(name):
            message = f"Vertex AI has no '{name}', so nothing would be checked. Gemini takes 'safety_settings'."
            raise unsupported(message, name)


def refuse_gemini_options(options: Json, model: str, honoured: tuple[str, ...] = ()) -> None:
    """Settings that only turn filters off ask for no protection."""
    for name in GEMINI_OPTIONS:
        value = options.get(name)
        if value and name not in honoured and not (type(value) is list and all(map(_is_off, value))):
            raise unsupported(f"{model} cannot apply '{name}' here. Remove it, or use a model that can.", name)


def take_location(body: Json) -> tuple[str, str] | None:
    """The place to which the request confines itself, and the field that says so. It is removed from the body."""
    places = []
    for name in _PLACES:
        if (value := body.pop(name, None)) and (place := _word(value).lower()) != "global":
            if not place:
                raise invalid(f"Invalid '{name}': it must be a location's id.", name, "invalid_value")
            places.append((place, name))
    narrowest = max(places, default=None)
    for place, name in places:
        if narrowest and not is_within(narrowest[0], place):
            raise invalid(f"'{name}' and '{narrowest[1]}' name different places.", name, "location_not_allowed")
    return narrowest


def is_within(location: str, place: str) -> bool:
    """As `us-east5` is within `us`."""
    return f"{location}-".startswith(f"{place}-")


def in_interactions_words(settings: Any) -> Any:
    def reworded(setting: Json) -> Json:
        words = {name: _word(value).removeprefix(_CATEGORY).lower() for name, value in setting.items()}
        return {"type" if name == "category" else name: value for name, value in words.items()}

    return _reworded(settings, reworded)


def _in_gemini_words(setting: Json) -> Json:
    if "type" not in setting:
        return setting
    words = {name: _word(value).upper() for name, value in setting.items()}
    return {"category": _CATEGORY + words.pop("type"), **words}


def _reworded(settings: Any, reword: Callable[[Json], Json]) -> Any:
    """Whatever has another shape is left to be refused."""
    return [reword(each) if type(each) is dict else each for each in settings] if type(settings) is list else settings


def _is_off(setting: Any) -> bool:
    return type(setting) is dict and _word(setting.get("threshold")).upper() in _NO_FILTER


def _word(value: Any) -> str:
    return text_of(value)[:100].strip()
