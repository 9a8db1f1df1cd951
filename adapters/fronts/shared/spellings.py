"""Other dialects' words for the same thing, put in the shapes' own. Anything else is left to be refused."""

from typing import Any

from adapters.core import Json, text_of
from adapters.core.casing import to_camel
from adapters.core.jsonio import MAX_FIELD_NAME

_EFFORTS = {
    "disable": "none",
    "disabled": "none",
    "off": "none",
    "ultra": "max",
    "default": None,
    "auto": None,
    "": None,
}
_MODES = {"auto": "auto", "none": "none", "required": "required", "any": "required"}
_GEMINI_TOOLS = frozenset({
    "googleSearch", "googleSearchRetrieval", "enterpriseWebSearch", "googleMaps", "urlContext", "codeExecution",
})  # fmt: skip
_DOMAINS = ("allowed_domains", "blocked_domains")


def plain_effort(effort: Any) -> Any:
    """LiteLLM also takes `disable`, and the object that Responses has."""
    if type(effort) is dict:
        effort = effort.get("effort")
    if type(effort) is not str:
        return effort
    return _EFFORTS.get(word := effort[:20].strip().lower(), word)


def plain_limit(limit: Any) -> Any:
    """Open models' servers take these for "no limit"."""
    return None if type(limit) is int and limit in (0, -1) else limit


def image_block(block: Any) -> Any:
    """From the form that MCP and LangChain have to Anthropic's."""
    if type(block) is not dict or "source" in block:
        return block
    if "url" in block:
        return {**block, "source": {"type": "url", "url": block["url"]}}
    if data := block.get("data") or block.get("base64"):
        stated = block.get("mimeType") or block.get("mime_type") or ""
        return {**block, "source": {"type": "base64", "media_type": stated, "data": data}}
    return block


def flat_tool(tool: Any) -> Any:
    """From chat's nested form or Anthropic's. One of Gemini's own gets the type `google`."""
    if type(tool) is not dict:
        return tool
    kind = tool.get("type")
    for nested in ("function", "custom"):
        if type(inner := tool.get(nested)) is dict and kind in (nested, None):
            tool, kind = {name: value for name, value in tool.items() if name != nested} | inner, nested
    if kind is None and len(tool) == 1 and "name" not in tool:
        return _gemini_tool(tool)
    if kind is None or (kind in ("custom", "function") and "input_schema" in tool):
        return {"parameters": tool.get("input_schema"), **tool, "type": "function"}
    if text_of(kind).startswith("web_search_") and tool.get("name") == "web_search":
        filters = {name: tool.get(name) for name in _DOMAINS}
        return {"type": "web_search", "filters": filters, "user_location": tool.get("user_location")}
    if type(form := tool.get("format")) is dict and type(form.get("grammar")) is dict:
        tool = {**tool, "format": {"type": "grammar", **form["grammar"]}}
    return tool if tool.get("type") == kind else {**tool, "type": kind}


def flat_choice(choice: Any) -> Any:
    mode = choice.get("type") if type(choice) is dict else choice
    if known := _MODES.get(text_of(mode)[:20].strip().lower()):
        return known
    if type(choice) is not dict:
        return choice
    if mode != "allowed_tools":
        return flat_tool({**choice, "type": "function"} if mode == "tool" else choice)
    choice = {**choice.get(mode, {}), "type": mode} if type(choice.get(mode)) is dict else choice
    return {**choice, "tools": [*map(flat_tool, choice["tools"])]} if type(choice.get("tools")) is list else choice


def _gemini_tool(tool: Json) -> Json:
    ((name, options),) = tool.items()
    name = name if name in _GEMINI_TOOLS else to_camel(name[:MAX_FIELD_NAME])
    if name in ("googleSearch", "googleSearchRetrieval") and not options:  # Then Claude can serve it too.
        return {"type": "web_search"}
    return {"type": "google", "tool": {name: options or {}}} if name in _GEMINI_TOOLS else tool
