"""Bodies in Google's two schemas. Vertex judges their shape, so nothing here relies on it."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic.alias_generators import to_camel, to_snake

from adapters import protection
from adapters.catalog import Model
from adapters.conversation import Adjustments
from adapters.jsonio import Json
from adapters.providers.gemini.request import SENTINEL
from adapters.signed import TOKEN_PREFIX, Family

COUNTED_FIELDS = ("contents", "systemInstruction", "tools", "generationConfig")
FOREIGN_SIGNATURE = "a signature that this model did not issue was left out"
_snake = cache(to_snake)  # Only for our own names.


def objects(value: Any) -> list[Json]:
    """Vertex takes one object where a list is due."""
    return [each for each in (value if type(value) is list else [value]) if type(each) is dict]


def spellings(holder: Json, name: str) -> list[Any]:
    """A field's values, in camelCase and in snake_case."""
    return [holder[key] for key in {name, _snake(name)} if holder.get(key) is not None]


def routed_models(body: Json) -> Iterator[Any]:
    """The models to which a Gemini request asks to be handed on."""
    holders = [body]
    for name in ("generationConfig", "routingConfig", "manualMode"):
        holders = [inner for holder in holders for inner in objects(spellings(holder, name))]
    for holder in holders:
        yield from spellings(holder, "modelName")


def from_developer_api(body: Json, adjustments: Adjustments) -> Json:
    """What the Gemini Developer API allows and Vertex does not: a wrapped request to count, and no role."""
    for wrapped in objects(spellings(body, "generateContentRequest")):
        body = {name: value for name in ("model", *COUNTED_FIELDS) for value in spellings(wrapped, name)}
        kept = {*body, *map(_snake, body)}
        adjustments |= {name: "Vertex AI does not count it" for name in wrapped if name not in kept and wrapped[name]}
    for content in objects(body.get("contents")):
        content.setdefault("role", "user")
    return body


def protected(body: Json, protections: Json) -> Json:
    """A Gemini request with the operator's protections, where it has none of its own."""
    for name, value in protections.items():
        if not any(spellings(body, to_camel(name))):
            body = {key: each for key, each in body.items() if key != name} | {to_camel(name): value}
    return body


def protect_openapi(body: Json, model: Model, protections: Json) -> None:
    is_gemini = model.profile.family == "gemini"
    protection.refuse_gemini_options(protections, model.id, ("safety_settings",) if is_gemini else ())
    if is_gemini and (safety := protections.get("safety_settings")):
        extra = body["extra_body"] = next(iter(objects(body.get("extra_body"))), {})
        google = extra["google"] = next(iter(objects(extra.get("google"))), {})
        google["safety_settings"] = google.get("safety_settings") or safety


def drop_gemini_tokens(body: Json, adjustments: Adjustments) -> None:
    """The gateway's own tokens are no signatures of Gemini's."""
    for content in objects(body.get("contents")):
        for part in objects(content.get("parts")):
            for name in ("thoughtSignature", "thought_signature"):
                if name in part and _is_token(part[name]):
                    adjustments["thinking"] = FOREIGN_SIGNATURE
                    if spellings(part, "functionCall"):
                        part[name] = SENTINEL
                    else:
                        del part[name]


def drop_openapi_signatures(body: Json, family: Family, adjustments: Adjustments) -> None:
    """A history from chat completions may hold any family's."""
    for message in objects(body.get("messages")):
        for holder in (message, *objects(message.get("tool_calls"))):
            for extra in objects(holder.get("extra_content")):
                if extra.pop("anthropic", None):
                    adjustments["thinking"] = FOREIGN_SIGNATURE
                for google in objects(extra.get("google")):
                    signature = google.get("thought_signature")
                    if signature and (family != "gemini" or _is_token(signature)):
                        adjustments["thinking"] = FOREIGN_SIGNATURE
                        del google["thought_signature"]
                        if family == "gemini" and holder is not message:
                            google["thought_signature"] = SENTINEL


def _is_token(signature: Any) -> bool:
    return type(signature) is str and signature.startswith(TOKEN_PREFIX)
