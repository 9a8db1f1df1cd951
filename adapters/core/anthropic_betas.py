"""What Anthropic's betas add to a request, put in the plain form that every model takes."""

from collections.abc import Collection

from adapters.core.errors import unsupported
from adapters.core.jsonio import Json, text_of

# Without these the model would see another conversation, or other tools, than the client means.
_ESSENTIAL = ("mcp_servers", "container", "thread")
_TOOL_CHANGES = ("tool_addition", "tool_removal")


def fold_beta_fields(body: Json, native: Collection[str] = ()) -> None:
    """For a checked `Envelope`. The fields and blocks that are `native` to the model stay as they are."""
    for name in _ESSENTIAL:
        if body.get(name) and name not in native:
            raise unsupported(f"Vertex AI does not have '{name}'.", name)
    if older := body.pop("output_format", None):
        body.setdefault("output_config", {}).setdefault("format", older)
    changes: list[Json] = []
    for message in body["messages"]:
        if message["role"] != "system":
            continue
        if "messages.output_config" not in native and type(config := message.pop("output_config", None)) is dict:
            body.setdefault("output_config", {}).update(config)
        if type(blocks := message["content"]) is list and "tool_addition" not in native:
            changes += [each for each in blocks if each.get("type") in _TOOL_CHANGES]
            message["content"] = [_in_words(each) if each.get("type") in _TOOL_CHANGES else each for each in blocks]
    if changes:
        body["tools"] = _changed(body.get("tools", []), changes)
    body["messages"] = [message for message in body["messages"] if message["content"] or message["role"] != "system"]


def _changed(tools: list[Json], changes: list[Json]) -> list[Json]:
    by_name = {text_of(tool.get("name")) or str(place): tool for place, tool in enumerate(tools)}
    for change in changes:
        name, definition = _subject(change)
        if definition:
            by_name.pop(name, None)  # The new one goes last.
            by_name[name] = dict(definition)
        if name in by_name:
            by_name[name]["defer_loading"] = change["type"] != "tool_addition"
    return list(by_name.values())


def _in_words(change: Json) -> Json:
    state = "now" if change["type"] == "tool_addition" else "no longer"
    text = {"type": "text", "text": f"The tool {_subject(change)[0]} is {state} available."}
    return {**text, "cache_control": change["cache_control"]} if change.get("cache_control") else text


def _subject(change: Json) -> tuple[str, Json | None]:
    """The tool's name, and its definition if the change brings one."""
    named = change["tool"] if type(change.get("tool")) is dict else {}
    definition = named["definition"] if type(named.get("definition")) is dict else None
    return text_of((definition or named).get("name")), definition
