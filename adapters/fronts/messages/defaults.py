"""An alias's defaults are written once for every front, in chat's words."""

from adapters.core.jsonio import Json


def fold_chat_fields(body: Json) -> Json:
    """The request's own words win. The body has not been checked yet."""
    body = dict(body)
    if (limit := body.pop("max_completion_tokens", None)) and body.get("max_tokens") is None:
        body["max_tokens"] = limit
    if (stop := body.pop("stop", None)) and body.get("stop_sequences") is None:
        body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    effort, config = body.pop("reasoning_effort", None), body.get("output_config") or {}
    if effort and type(config) is dict and not config.get("effort"):
        if effort != "none":
            body["output_config"] = {**config, "effort": effort}
        elif body.get("thinking") is None:
            body["thinking"] = {"type": "disabled"}
    return body
