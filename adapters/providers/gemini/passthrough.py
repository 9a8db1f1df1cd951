"""Bodies in Gemini's own schema, which are relayed. Vertex judges their shape, so nothing here relies on it."""

from collections.abc import Iterator
from typing import Any

from adapters.core import Adjustments, Json, objects
from adapters.core.casing import to_camel, to_snake
from adapters.core.signed import FOREIGN_SIGNATURE, is_token
from adapters.providers.gemini.request import SENTINEL

COUNTED_FIELDS = ("contents", "systemInstruction", "tools", "generationConfig")


def spellings(holder: Json, name: str) -> list[Any]:
    """A field's values, in camelCase and in snake_case."""
    return [holder[key] for key in {name, to_snake(name)} if holder.get(key) is not None]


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
        kept = {*body, *map(to_snake, body)}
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


def drop_gemini_tokens(body: Json, adjustments: Adjustments) -> None:
    """The gateway's own tokens are no signatures of Gemini's."""
    for content in objects(body.get("contents")):
        for part in objects(content.get("parts")):
            for name in ("thoughtSignature", "thought_signature"):
                if name in part and is_token(part[name]):
                    adjustments["thinking"] = FOREIGN_SIGNATURE
                    if spellings(part, "functionCall"):
                        part[name] = SENTINEL
                    else:
                        del part[name]
