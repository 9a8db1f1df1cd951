"""From Anthropic's own API to Claude on Vertex, which has fewer betas and fields."""

from typing import Literal

from adapters.catalog import Model
from adapters.catalog.profile import Profile
from adapters.core import media, protection
from adapters.core.anthropic import read_thinking
from adapters.core.anthropic_betas import fold_beta_fields
from adapters.core.conversation import Adjustments, Conversation, Media
from adapters.core.errors import invalid
from adapters.core.jsonio import Json, objects, text_of
from adapters.core.parsing import Embedded
from adapters.planning import thinking
from adapters.providers.claude.caching import mark_prefixes
from adapters.providers.claude.passthrough import all_blocks, as_blocks, stop_thinking
from adapters.providers.claude.request import LEAST_BUDGET, VERSION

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


def adapt(
    body: Json, betas: list[str], model: Model, adjustments: Adjustments, *, stands_in: bool
) -> tuple[list[str], list[str]]:
    """Gives the betas to send, and the tools of which the reply must be seen to call one, if it cannot be forced."""
    protection.refuse_gemini_options(protection.gemini_options(body), model.id)
    betas = _vertex_betas(betas, model.profile, adjustments)
    _keep_vertex_fields(body, betas, model.profile, adjustments)
    if not (stands_in and model.entry):
        return betas, []
    must_call = [] if model.profile.forced_tools else _ask_for_call(body)
    _fit_stand_in(body, model, adjustments)
    return betas, must_call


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


def _ask_for_call(body: Json) -> list[str]:
    """Put a forced choice into words, after the system text so that its cache marks still hold."""
    if not _is_forced(body):
        return []
    choice, names = body["tool_choice"], [text_of(tool.get("name")) for tool in body.get("tools", ())]
    is_named = choice["type"] == "tool"
    if not (allowed := [name for name in names if not is_named or name == choice.get("name")]):
        raise invalid("The tool choice requires a call, but no such tool is offered.", "tool_choice")
    which = f"the tool `{allowed[0]}`" if is_named else "one of the tools"
    words = {"type": "text", "text": f"You must call {which} in this reply. Do not answer in text."}
    body["system"] = [*as_blocks(body.get("system")), words]
    body["tool_choice"] = {name: value for name, value in choice.items() if name != "name"} | {"type": "auto"}
    return allowed


def _is_forced(body: Json) -> bool:
    return body.get("tool_choice", {}).get("type") in ("any", "tool")


def _fit_stand_in(body: Json, model: Model, adjustments: Adjustments) -> None:
    """The client wrote this for another model, so it cannot know what this one takes."""
    profile = model.profile
    if profile.max_output and body.get("max_tokens", 0) > profile.max_output:
        body["max_tokens"] = profile.max_output
        adjustments["max_tokens"] = f"this model writes at most {profile.max_output} tokens"
    _fit_thinking(body, profile, adjustments, may_budget=not _is_forced(body))
    thinks = body.get("thinking", {}).get("type", "disabled") != "disabled"
    for knob in ("temperature", "top_p", "top_k"):
        is_second = knob == "top_p" and profile.one_sampler and "temperature" in body
        if (thinks or is_second or knob not in profile.sampling) and body.pop(knob, None) is not None:
            adjustments[knob] = "this model does not take it here"
    if not profile.system_messages:
        for message in body["messages"]:
            if message["role"] == "system":
                message["role"] = "user"
                message["content"] = [
                    {**block, "text": f"<system>\n{text_of(block['text'])}\n</system>"} if "text" in block else block
                    for block in as_blocks(message["content"])
                ]


def _fit_thinking(body: Json, profile: Profile, adjustments: Adjustments, *, may_budget: bool) -> None:
    asked, config = body.get("thinking", {}), body.get("output_config", {})
    wish = Conversation("", [])
    read_thinking(body, wish)
    chosen = thinking.choose(wish, profile, adjustments)
    if config.get("effort") not in (None, *profile.efforts):
        del config["effort"]
        adjustments["output_config.effort"] = "this model does not take this level"
        if chosen and chosen.level:
            config["effort"] = chosen.level
    if not asked:
        return
    shown = {"display": asked["display"]} if asked.get("display") else {}
    most = body.get("max_tokens", 2**31) - 1
    if chosen and not chosen.on:
        body["thinking"] = {"type": "disabled"}
    elif chosen and chosen.budget is None:
        body["thinking"] = {"type": "adaptive", **shown}
    elif chosen and chosen.budget and may_budget and most >= LEAST_BUDGET:
        budget = chosen.budget if chosen.budget <= most else max(most * 3 // 4, LEAST_BUDGET)
        body["thinking"] = {"type": "enabled", "budget_tokens": budget, **shown}
    else:
        stop_thinking(body)
    if body.get("thinking", {}).get("type") != asked.get("type"):
        adjustments["thinking"] = f"this model does not take the type {text_of(asked.get('type'))[:40]}"
