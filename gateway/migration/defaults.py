"""A deployment's request parameters, as an alias's `defaults`."""

from adapters.catalog.profile import Purpose
from adapters.core import ApiError, Json, flatten, protection, validate
from adapters.core.labels import is_label
from adapters.fronts.chat.shapes import ChatRequest
from gateway.migration.deployments import Deployment
from gateway.migration.entry import Entry
from gateway.migration.notes import Notes
from gateway.migration.variables import mentions_variable

_CHAT = (
    "max_tokens", "max_completion_tokens", "temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty",
    "seed", "stop", "parallel_tool_calls", "response_format", "reasoning_effort", "reasoning", "thinking",
    "output_config", "service_tier", "web_search_options", "modalities", "labels", "google",
    *protection.GEMINI_OPTIONS,
)  # fmt: skip
# The parameters of the other APIs, with the types of their values.
_OWN: dict[Purpose, dict[str, tuple[type, ...]]] = {
    "embedding": {"dimensions": (int,), "task_type": (str,), "auto_truncate": (bool,)},
    "rerank": {"top_n": (int,), "return_documents": (bool,)},
    "image": {"size": (str,), "quality": (str,), "output_format": (str,)},
    "speech": {"voice": (str,), "instructions": (str,), "speed": (int, float), "response_format": (str,)},
    "transcription": {"language": (str,), "response_format": (str,)},
}
_REQUEST = {"model": "any", "messages": [{"role": "user", "content": ""}]}


def defaults_of(deployments: list[Deployment], config: Entry, notes: Notes) -> Json:
    """For deployments of one model under one name, which share their defaults here."""
    given = [_given(deployment, config, notes) for deployment in deployments]
    defaults: Json = {}
    for name in dict.fromkeys(name for each in given for name in each):
        first, *others = [each[name] for each in given if name in each]
        if problem := _problem(name, first, defaults, deployments[0].purpose):
            for entry in (first, *others):
                notes.drop(entry, problem)
            continue
        defaults[name] = _value(first.settle())
        for entry in others:
            if _value(entry.settle()) != defaults[name]:
                notes.drop(entry, f"An alias has one value for all its targets, and line {first.line} gives it.")
        if len(others) + 1 < len(given):
            notes.add("changed", first, "This now applies to every target of the alias.")
    return defaults


def _given(deployment: Deployment, config: Entry, notes: Notes) -> dict[str, Entry]:
    names = {*_OWN.get(deployment.purpose, ()), *(_CHAT if deployment.is_chat else ())}
    given = {name: entry for name, entry in deployment.params.items() if name in names and entry}
    model = deployment.model
    may_be_gemini = model.profile.family == "gemini" if model else deployment.model_name.startswith(("*", "gemini"))
    everywhere = config["litellm_settings"]["vertex_ai_safety_settings"]
    if everywhere and may_be_gemini and deployment.is_chat:
        given.setdefault("safety_settings", everywhere)
    for name in given.keys() & set(protection.GEMINI_OPTIONS):
        if not may_be_gemini:
            notes.settle("protection", given.pop(name), f"Only Gemini can apply this, so {deployment.name} has none.")
        elif deployment.model_name.startswith("*"):
            reason = "Under a wildcard, models other than Gemini refuse requests, as they cannot apply these filters."
            notes.add("changed", given[name], reason)
    return given


def _value(entry: Entry) -> object:
    if entry.name == "labels" and entry.fields:
        return {name: each.text for name, each in entry.fields.items()}
    return entry.plain


def _problem(name: str, entry: Entry, accepted: Json, purpose: Purpose) -> str | None:
    if any(mentions_variable(each.text) for each in entry.walk()):
        return "Variables are not filled in under an alias's `defaults`. Write the value there."
    if name == "labels" and not all(is_label(label, each.text) for label, each in entry.fields.items()):
        return "Google takes only lowercase letters, digits, _ and - in a label."
    if name in (own := _OWN.get(purpose, {})):
        is_valid = type(entry.value) in own[name] and not (type(entry.value) is int and entry.number is None)
    else:
        accepted = {each: value for each, value in accepted.items() if each not in own}
        try:
            validate(ChatRequest, protection.under_google(flatten(accepted | {name: _value(entry)})) | _REQUEST)
            is_valid = True
        except ApiError:  # Its message may quote the value.
            is_valid = False
    return None if is_valid else f"The gateway does not take this value for {name}."
