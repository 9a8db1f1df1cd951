"""From Anthropic's own API to Claude on Vertex, which has fewer betas and fields."""

from adapters.catalog import Model, Profile
from adapters.core import Adjustments, Json, media, objects, text_of
from adapters.core.anthropic import ADVISOR
from adapters.core.anthropic_betas import fold_beta_fields
from adapters.core.conversation import Media, MediaKind
from adapters.core.parsing import Embedded
from adapters.planning import Recovery
from adapters.planning.plan import SEARCH_DENIED, CachePolicy
from adapters.planning.recovery import WEB_SEARCH
from adapters.providers.claude.betas import accepted_betas
from adapters.providers.claude.blocks import as_blocks
from adapters.providers.claude.caching import limit_marks, mark_prefixes
from adapters.providers.claude.request import VERSION

NEWER_VERSION = "2026-10-21"
_ON_VERTEX = {"advanced-tool-use-2025-11-20": "tool-search-tool-2025-10-19"}
_IMPLIED = ("fast-mode-2026-02-01",)
"""Vertex takes their fields with no header."""
_FIELDS = frozenset({
    "messages", "system", "max_tokens", "stream", "stop_sequences", "temperature", "top_p", "top_k", "tools",
    "tool_choice", "thinking", "output_config", "metadata", "cache_control",
})  # fmt: skip
_NOT_COUNTED = ("max_tokens", "stream", "stop_sequences", "temperature", "top_p", "top_k", "metadata")
_INNER_FIELDS = {"thinking": {"type", "budget_tokens", "display"}, "output_config": {"effort", "format"}}
_SEARCH = "web_search_"
_LACKING = "Claude on Vertex AI does not have it"


def vertex_version(header: str | None) -> str:
    return NEWER_VERSION if header and header[0].isdigit() and header >= NEWER_VERSION else VERSION


def adapt(body: Json, betas: list[str], model: Model, recovery: Recovery, adjustments: Adjustments) -> list[str]:
    """Gives the betas to send."""
    betas = accepted_betas(_vertex_betas(betas, model.profile, adjustments), recovery, adjustments)
    _keep_vertex_fields(body, betas, model.profile, adjustments)
    _drop_blank_texts(body["messages"])
    if body.get("tools"):
        _drop_tools(body, ADVISOR, "tools.advisor", _LACKING, adjustments)
        if WEB_SEARCH in recovery.refused and may_spare_search(body):
            _drop_tools(body, _SEARCH, "tools.web_search", f"{model.id} {SEARCH_DENIED}", adjustments)
    return [beta for beta in betas if beta not in _IMPLIED]


def may_spare_search(body: Json) -> bool:
    """Whether it is one tool among others, and not the one that is asked for."""
    has_others = not all(text_of(tool.get("type")).startswith(_SEARCH) for tool in body.get("tools", ()))
    return has_others and body.get("tool_choice", {}).get("name") != "web_search"


def _drop_blank_texts(messages: list[Json]) -> None:
    """Claude Code sends one beside an image that was pasted with no words."""
    for message in messages:
        if type(blocks := message["content"]) is list and len(blocks) > 1:
            message["content"] = [block for block in blocks if block.get("text") != ""] or blocks


def _drop_tools(body: Json, kind: str, param: str, reason: str, adjustments: Adjustments) -> None:
    kept = [tool for tool in body["tools"] if not text_of(tool.get("type")).startswith(kind)]
    if len(kept) < len(body["tools"]):
        body["tools"], adjustments[param] = kept, reason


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


def mark_cache(body: Json, blocks: list[Json], policy: CachePolicy, adjustments: Adjustments) -> None:
    """The client's own marks stand. If it has made none, the gateway's go in."""
    if limit_marks(body, blocks, adjustments) or not body["messages"]:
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


def linked_media(blocks: list[Json]) -> list[tuple[Json, Media]]:
    """The blocks whose source is a URL or an uploaded file, which Vertex does not take."""
    embedded = Embedded()

    def read(kind: MediaKind, source: Json) -> Media:
        if source["type"] == "file":
            return media.from_file_id(kind, text_of(source.get("file_id")), "messages", embedded)
        return media.from_url(kind, text_of(source.get("url")), "messages", embedded)

    return [
        (block, read(block["type"], source))
        for block in blocks
        if block.get("type") in ("image", "document")
        for source in objects(block.get("source"))
        if source.get("type") in ("url", "file")
    ]
