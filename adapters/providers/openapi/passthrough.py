"""Bodies for the openapi endpoint, which are relayed. Vertex judges their shape, so nothing here relies on it."""

from adapters.catalog import Model
from adapters.core import Adjustments, Json, objects, protection
from adapters.core.signed import FOREIGN_SIGNATURE, Family, is_token
from adapters.providers.gemini.request import SENTINEL


def protect_openapi(body: Json, model: Model, protections: Json) -> None:
    is_gemini = model.profile.family == "gemini"
    protection.refuse_gemini_options(protections, model.id, ("safety_settings",) if is_gemini else ())
    if is_gemini and (safety := protections.get("safety_settings")):
        extra = body["extra_body"] = next(iter(objects(body.get("extra_body"))), {})
        google = extra["google"] = next(iter(objects(extra.get("google"))), {})
        google["safety_settings"] = google.get("safety_settings") or safety


def drop_openapi_signatures(body: Json, family: Family, adjustments: Adjustments) -> None:
    """A history from chat completions may hold any family's."""
    for message in objects(body.get("messages")):
        for holder in (message, *objects(message.get("tool_calls"))):
            for extra in objects(holder.get("extra_content")):
                if extra.pop("anthropic", None):
                    adjustments["thinking"] = FOREIGN_SIGNATURE
                for google in objects(extra.get("google")):
                    signature = google.get("thought_signature")
                    if signature and (family != "gemini" or is_token(signature)):
                        adjustments["thinking"] = FOREIGN_SIGNATURE
                        del google["thought_signature"]
                        if family == "gemini" and holder is not message:
                            google["thought_signature"] = SENTINEL
