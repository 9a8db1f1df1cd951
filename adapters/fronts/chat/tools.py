"""A chat request's tools. An agent sends the same ones in every turn, so they are checked and read only once."""

from cachetools import LRUCache

from adapters.core.conversation import Tool, write_parameters
from adapters.core.jsonio import Json, dumps, trimmed
from adapters.core.validation import validate
from adapters.fronts.chat.shapes import FunctionTool, Tools

CACHE_BYTES = 4 * 1024 * 1024
"""Of lists as they are written. What is read from them takes a few times as much."""
BYTES_PER_TOOL = 300
_cache = LRUCache[bytes, tuple[int, list[Tool]]](CACHE_BYTES, lambda entry: entry[0])


def read_tools(body: Json) -> list[Tool]:
    """Requests share the tools: never change one."""
    if (given := body.get("tools")) is None:
        return []
    if (known := _cache.get(written := dumps(given))) is None:
        tools = [_tool(each) for each in validate(Tools, {"tools": given})["tools"]]
        known = len(written) + BYTES_PER_TOOL * len(tools), tools
        if known[0] <= CACHE_BYTES // 8:
            _cache[trimmed(written)] = known
    return [*known[1]]


def _tool(tool: FunctionTool) -> Tool:
    function = tool["function"]
    parameters, is_strict = trimmed(write_parameters(function.get("parameters"))), bool(function.get("strict"))
    return Tool(function["name"], function.get("description"), parameters, is_strict, tool.get("cache_control"))
