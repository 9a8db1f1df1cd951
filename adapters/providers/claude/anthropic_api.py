"""From Anthropic's own API to Claude on Vertex, which has fewer betas and fields."""

from typing import Literal

from adapters.catalog import Model, Profile
from adapters.core import Adjustments, Json, media, objects, text_of
from adapters.core.anthropic_betas import fold_beta_fields
from adapters.core.conversation import Media
from adapters.core.parsing import Embedded
from adapters.providers.claude.blocks import all_blocks, as_blocks
from adapters.providers.claude.caching import mark_prefixes
from adapters.providers.claude.request import VERSION

NEWER_VERSION = "2026-10-21"
_ON_VERTEX = {"advanced-tool-use-2025-11-20": "tool-search-tool-2025-10-19"}
_FIELDS = frozenset({
    "messages", "system", "max_tokens", "stream", "stop_sequences", "temperature", "top_p", "top_k", "tools",
    "tool_choice", "thinking", "output_config", "metadata", "cache_control",
})  # fmt: skip
_NOT_COUNTED = ("max_tokens", "stream", "stop_sequences", "temperature", "top_p", "top_k", "metadata")
_INNER_FIELDS = {"thinking": {"type", "budget_tokens", "display"}, "output_config": {"effort", "format"}}
_LACKING = "Claude on Vertex AI does not have it"


def vertex_version(header: str | None) -> str:
    return NEWER_VERSION if header and header[0].isdigit() and header >= NEWER_VERSION else VERSION


def adapt(body: Json, betas: list[str], model: Model, adjustments: Adjustments) -> list[str]:
    """Gives the betas to send."""
    betas = _vertex_betas(betas, model.profile, adjustments)
    _keep_vertex_fields(body, betas, model.profile, adjustments)
    return betas


def _vertex_betas(asked: list[str], profile: Profile, adjustments: Adjustments) -> list[str]:
    renamed = dict.fromkeys(_ON_VERTEX.get(beta, beta) for beta in asked)
    betas = [beta for beta in renamed if beta in profile.betas]
    if len(betas) < len(renamed):
        adjustments["anthropic-beta"] = _LACKING
    return betas


def _keep_vertex_fields(body: Json, betas: list[str], profile: Profile, adjustments: Adjustments) -> None:
    """A beta's field without its beta is a 400."""
    del body["model"]
    allowed = {field for beta in betas for field in profile.betas[beta]}
    fold_beta_fields(body, allowed)
    for name in body.keys() - _FIELDS - allowed:
        if body.pop(name) != "auto":
            adjustments[name] = _LACKING
    for outer, known in _INNER_FIELDS.items():
        for name in body.get(outer, {}).keys() - known:
            if f"{outer}.{name}" not in allowed and body[outer].pop(name) is not None:
                adjustments[f"{outer}.{name}"] = _LACKING
    if body.get("thinking", {}).get("display") not in (None, "summarized", "omitted", *allowed):
        body["thinking"]["display"] = "summarized"
        adjustments["thinking.display"] = _LACKING


def keep_counted_fields(body: Json) -> None:
    for name in _NOT_COUNTED:
        body.pop(name, None)


def mark_cache(body: Json, policy: Literal["auto", "always", "off"]) -> None:
    """The client's own marks stand, less their `scope`. If it has made none, the gateway's go in."""
    marks = [each["cache_control"] for each in (body, *all_blocks(body)) if each.get("cache_control")]
    for mark in objects(marks):
        mark.pop("scope", None)
    if marks or not body["messages"]:
        return
    # Text must become a block to take a mark. What takes none stays as the client wrote it.
    view: Json = {
        "system": as_blocks(body.get("system")),
        "tools": [] if any(tool.get("defer_loading") for tool in body.get("tools", ())) else body.get("tools"),
        "messages": [{**message, "content": as_blocks(message["content"])} for message in body["messages"]],
    }
    mark_prefixes(view, policy)
    places = [
        (body, view, "system"),
        *((*pair, "content") for pair in zip(body["messages"], view["messages"], strict=True)),
    ]
    for holder, marked, name in places:
        if marked[name] and "cache_control" in marked[name][-1]:
            holder[name] = marked[name]


def linked_media(body: Json) -> list[tuple[Json, Media]]:
    """The blocks whose source is a URL, which Vertex does not take."""
    embedded = Embedded()
    return [
        (block, media.from_url(block["type"], text_of(source.get("url")), "messages", embedded))
        for block in all_blocks(body)
        if block.get("type") in ("image", "document")
        for source in objects(block.get("source"))
        if source.get("type") == "url"
    ]
