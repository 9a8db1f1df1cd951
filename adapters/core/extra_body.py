"""Options under `extra_body` and `google`, brought into one spelling."""

from types import NoneType

from adapters.core.casing import to_snake
from adapters.core.jsonio import MAX_FIELD_NAME, Json
from adapters.core.limits import check_fields


def flatten(body: Json) -> Json:
    """curl sends `extra_body` as it is written, and the Python SDK spreads it over the top level."""
    if "extra_body" not in body and "google" not in body:
        return body
    for _ in range(2):
        if isinstance(extra := body.get("extra_body"), dict):
            body = extra | {name: value for name, value in body.items() if name != "extra_body"}
            if type(inner := extra.get("google")) is dict and type(body["google"]) in (dict, NoneType):
                body["google"] = _snake(inner) | _snake(body["google"] or {})
    if isinstance(google := body.get("google"), dict):
        google = _snake(google)
        if isinstance(google.get("thinking_config"), dict):
            google["thinking_config"] = _snake(google["thinking_config"])
        body = {**body, "google": google}
    return body


def _snake(options: Json) -> Json:
    check_fields(options, "google")
    return {to_snake(name[:MAX_FIELD_NAME]): value for name, value in options.items() if value is not None}
