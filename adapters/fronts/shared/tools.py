"""Every kind of tool that the client runs, as the plain functions that Vertex's models call."""

from dataclasses import dataclass
from typing import Any, Literal

from adapters.core import ApiError, Conversation, Json, at_most, invalid, read_object, unsupported
from adapters.core.conversation import Tool, write_parameters
from adapters.core.limits import MAX_LOADED_TOOLS, MAX_TOOL_BYTES
from adapters.core.validation import tags_of
from adapters.fronts.shared.shapes import AnyTool, ToolChoice
from adapters.fronts.shared.spellings import flat_choice, flat_tool

TOOL_SEARCH = "tool_search"
CUSTOM_INPUT = "input"
_TYPES = tags_of(AnyTool)
_NAMED = ("function", "custom")
_LOADERS = ("additional_tools", "tool_search_output")
_CUSTOM_PARAMETERS = {
    "type": "object",
    "properties": {CUSTOM_INPUT: {"type": "string", "description": "The tool's whole input, as raw text."}},
    "required": [CUSTOM_INPUT],
}


@dataclass(slots=True)
class ClientTool:
    """How the client knows a function."""

    kind: Literal["function", "custom", "tool_search"]
    name: str
    namespace: str | None = None


Toolbox = dict[str, ClientTool]
"""By the function's name in the conversation."""


def respelled(body: Json) -> Json:
    """The tools and the choice of a body that has not been checked, as a `Toolkit` has them."""
    if type(tools := body.get("tools")) is list:
        tools = [*map(flat_tool, tools)]
        for number, tool in enumerate(tools):
            if type(tool) is dict and type(kind := tool.get("type")) is str and kind not in _TYPES:
                raise unsupported(f"Vertex AI has no tool of the type {kind[:100]!r}.", f"tools[{number}]")
    toolkit = {"tools": tools, "tool_choice": flat_choice(choice := body.get("tool_choice"))}
    if type(choice) is dict and choice.get("disable_parallel_tool_use"):
        toolkit["parallel_tool_calls"] = False
    return toolkit


def arguments_of(text: str) -> Json:
    try:
        return read_object(text)
    except ApiError:
        return {}


def custom_input(arguments: str) -> str:
    """If the model did not keep to the one parameter, the tool gets what it wrote, and can tell it so."""
    value = arguments_of(arguments).get(CUSTOM_INPUT)
    return value if isinstance(value, str) else arguments


def flat_name(named: Any) -> str:
    """The function's name for a tool, a call or a choice."""
    name: str = named.get("name", named["type"])
    return f"{namespace}__{name}" if (namespace := named.get("namespace")) else name


def loaded_tools(items: list[Json]) -> list[Json]:
    return [tool for item in items if item["type"] in _LOADERS for tool in item["tools"]]


def read_tools(tools: list[Any], loaded: list[Json], conversation: Conversation) -> Toolbox:
    toolbox: Toolbox = {}
    for tool in tools + loaded:
        _offer(tool, toolbox, conversation)
    if loaded:  # Two searches may well find the same tool.
        conversation.tools = list({tool.name: tool for tool in conversation.tools}.values())
    if any(tool["type"] == "image_generation" for tool in tools):
        if conversation.tools or conversation.web_search is not None:  # Codex adds it to every request.
            conversation.adjustments["tools.image_generation"] = "no model on Vertex AI both calls tools and draws"
        else:
            conversation.modalities, conversation.params["modalities"] = ["image"], "tools.image_generation"
    conversation.search_is_optional = bool(conversation.tools)
    if "tools.web_search" in conversation.adjustments and not conversation.tools:
        raise unsupported("Vertex AI searches only the live web, so 'external_web_access' cannot be false.", "tools")
    return toolbox


def names_of(tools: list[Json]) -> list[str]:
    return [flat_name(member) for tool in tools for member in _members(tool)]


def read_choice(choice: Literal["auto", "none", "required"] | ToolChoice, conversation: Conversation) -> None:
    if isinstance(choice, str):
        conversation.tool_choice = choice
        may_search = choice != "none"
    else:
        is_list = choice["type"] == "allowed_tools"
        chosen = choice.get("tools", []) if is_list else [choice]
        conversation.tool_choice = choice.get("mode", "auto") if is_list else "required"
        conversation.allowed_tools = []
        may_search = False
        for tool in chosen:
            if is_list and tool["type"].startswith("web_search"):
                may_search = True
            elif tool["type"] == "image_generation" and conversation.modalities:
                conversation.tool_choice = "auto"
            elif tool["type"] not in (*_NAMED, TOOL_SEARCH):
                raise unsupported(f"Vertex AI's models cannot be made to use {tool['type'][:100]!r}.", "tool_choice")
            elif "name" not in tool and tool["type"] != TOOL_SEARCH:
                raise invalid("The tool choice needs the tool's 'name'.", "tool_choice.name")
            else:
                conversation.allowed_tools.append(flat_name(tool))
    if not may_search:
        conversation.web_search = None


def check_size(tools: list[Any]) -> None:
    namespaces = [tool for tool in tools if tool["type"] == "namespace"]
    count = len(tools) + sum([len(each["tools"]) for each in namespaces])
    at_most(MAX_LOADED_TOOLS, count, "tools, with those that its searches found", "tools")
    # A namespace's description is copied into each of its tools.
    copied = sum([len(each.get("description") or "") * len(each["tools"]) for each in namespaces])
    at_most(MAX_TOOL_BYTES, copied, "bytes of tool descriptions and schemas", "tools")


def _members(tool: Json) -> list[Json]:
    if tool["type"] != "namespace":
        return [{**tool, "namespace": None, "name": tool["name"] if tool["type"] in _NAMED else tool["type"]}]
    return [{**member, "namespace": tool["name"]} for member in tool["tools"]]


def _offer(offered: Json, toolbox: Toolbox, conversation: Conversation) -> None:
    if offered["type"] == "function":
        _offer_function(offered["name"], offered.get("description"), offered.get("parameters"), offered, conversation)
        toolbox[offered["name"]] = ClientTool("function", offered["name"])
        return
    if offered["type"].startswith("web_search"):
        _offer_search(offered, conversation)
        return
    if offered["type"] == "image_generation":
        return
    if offered["type"] == "google":
        conversation.google = {**conversation.google, "tools": [*conversation.google.get("tools", ()), offered["tool"]]}
        return
    for tool in _members(offered):
        kind, name = tool["type"], flat_name(tool)
        words = [offered.get("description") if tool["namespace"] else None, tool.get("description")]
        parameters = tool.get("parameters")
        if kind == "custom":
            parameters = _CUSTOM_PARAMETERS
            if definition := (grammar := tool.get("format") or {}).get("definition"):
                words.append(f"`{CUSTOM_INPUT}` must match this {grammar.get('syntax') or 'lark'} grammar:")
                words.append(definition)
                conversation.adjustments["tools.format"] = "the model is shown the grammar, but is not held to it"
        elif kind == TOOL_SEARCH and tool.get("execution") != "client":
            raise unsupported("Vertex AI has no hosted 'tool_search'. Set its 'execution' to 'client'.", "tools")
        _offer_function(name, "\n\n".join(filter(None, words)), parameters, tool, conversation)
        toolbox[name] = ClientTool(kind, tool["name"], tool["namespace"])


def _offer_function(name: str, words: str | None, parameters: Any, tool: Json, conversation: Conversation) -> None:
    is_strict, mark = bool(tool.get("strict")), tool.get("cache_control")
    conversation.tools.append(Tool(name, words or None, write_parameters(parameters), is_strict, mark))


def _offer_search(tool: Json, conversation: Conversation) -> None:
    if tool.get("external_web_access") is False:
        conversation.adjustments["tools.web_search"] = "Vertex AI searches only the live web"
        return
    filters = tool.get("filters") or {}
    search = {name: filters[name] for name in ("allowed_domains", "blocked_domains") if filters.get(name)}
    if place := {name: value for name, value in (tool.get("user_location") or {}).items() if value and name != "type"}:
        search["user_location"] = {"type": "approximate", **place}
    if tool.get("search_context_size") not in (None, "medium"):
        conversation.adjustments["tools.web_search.search_context_size"] = "Vertex AI has no such control"
    conversation.web_search = search
