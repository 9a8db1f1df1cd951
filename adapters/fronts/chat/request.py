"""A chat request, as a conversation."""

from typing import Any

from adapters.core import Conversation, Json, at_most, flatten, invalid, unsupported, validate
from adapters.core.conversation import JsonOutput, Tool, write_parameters
from adapters.core.jsonio import values_in
from adapters.core.limits import MAX_FIELDS
from adapters.fronts.chat.audio import gemini_voice
from adapters.fronts.chat.messages import read_messages
from adapters.fronts.chat.shapes import ChatRequest, ResponseFormat, SharedOptions

_KNOBS = {"temperature": 1, "top_p": 1, "top_k": None, "presence_penalty": 0, "frequency_penalty": 0, "seed": None}
_KNOWN = frozenset(ChatRequest.__annotations__)
_CLAUDE_OPTIONS = ("thinking", "output_config", "cache_control")
# Fields for OpenAI's own platform, and other gateways' ways to name an account. None may go upstream.
_NEVER_SENT = frozenset({
    "store", "metadata", "user", "safety_identifier", "prediction", "verbosity", "prompt_cache_retention",
    "api_key", "api_base", "base_url", "vertex_credentials", "vertex_project", "extra_headers",
})  # fmt: skip


def decode(body: Json) -> tuple[Conversation, ChatRequest]:
    """Also gives the checked request, for the writer."""
    body = flatten(body)
    for legacy, modern in (("functions", "tools"), ("function_call", "tool_choice")):
        if body.get(legacy):
            raise unsupported(f"'{legacy}' is retired. Use '{modern}'.", legacy)
    request = validate(ChatRequest, body)
    conversation = Conversation(request["model"], [], request.get("stream", False))
    conversation.messages = read_messages(request["messages"], conversation)
    read_options(request, conversation)
    _read_tools(request, conversation)
    _read_output(request, conversation)
    read_unknown(body, _KNOWN, conversation)
    return conversation, request


def read_options(request: SharedOptions, conversation: Conversation) -> None:
    _read_tuning(request, conversation)
    _read_extras(request, conversation)
    if wanted := request.get("response_format"):
        conversation.json = read_format(wanted)


def read_format(wanted: ResponseFormat) -> JsonOutput | None:
    if wanted["type"] != "json_schema":
        return JsonOutput() if wanted["type"] == "json_object" else None
    if (spec := wanted.get("json_schema")) is None:
        raise invalid("A 'json_schema' response format needs a 'json_schema'.", "response_format.json_schema")
    name, strict = spec.get("name") or "response", bool(spec.get("strict"))
    return JsonOutput(spec.get("schema") or None, name, spec.get("description"), strict)


def read_unknown(body: Json, known: frozenset[str], conversation: Conversation) -> None:
    for name, value in body.items():
        if name in _NEVER_SENT:
            if value:
                conversation.adjustments[name] = "Vertex AI has no use for it"
        elif name not in known and value not in (None, {}, []):
            conversation.unknown[name] = value


def _read_tuning(request: SharedOptions, conversation: Conversation) -> None:
    given: Any = request
    conversation.sampling = {knob: given[knob] for knob, usual in _KNOBS.items() if given.get(knob, usual) != usual}
    if request.get("top_k", 1) <= 0:  # Open models' servers take this for "off".
        del conversation.sampling["top_k"]
    stop = request.get("stop") or []
    conversation.stop = [stop] if isinstance(stop, str) else stop
    conversation.max_tokens = request.get("max_completion_tokens") or request.get("max_tokens")
    if "max_completion_tokens" in request:
        conversation.params["max_tokens"] = "max_completion_tokens"
    conversation.effort = request.get("reasoning_effort")
    conversation.cache_key = request.get("prompt_cache_key")
    if (tier := request.get("service_tier")) in ("priority", "fast", "flex"):
        conversation.tier = "flex" if tier == "flex" else "priority"


def _read_tools(request: ChatRequest, conversation: Conversation) -> None:
    for tool in request.get("tools", ()):
        function, mark = tool["function"], tool.get("cache_control")
        parameters, is_strict = write_parameters(function.get("parameters")), bool(function.get("strict"))
        conversation.tools.append(Tool(function["name"], function.get("description"), parameters, is_strict, mark))
    conversation.parallel_calls = request.get("parallel_tool_calls", True)
    choice = request.get("tool_choice", "auto")
    if isinstance(choice, str):
        conversation.tool_choice = choice
    elif choice["type"] == "function":
        conversation.tool_choice, conversation.allowed_tools = "required", [choice["function"]["name"]]
    else:
        conversation.tool_choice = choice["allowed_tools"]["mode"]
        conversation.allowed_tools = [tool["function"]["name"] for tool in choice["allowed_tools"]["tools"]]
    if (search := request.get("web_search_options")) is not None:
        conversation.web_search = {}
        if place := (search.get("user_location") or {}).get("approximate"):
            conversation.web_search["user_location"] = {"type": "approximate", **place}
        if search.get("search_context_size") not in (None, "medium"):
            conversation.adjustments["web_search_options.search_context_size"] = "Vertex AI has no such control"


def _read_output(request: ChatRequest, conversation: Conversation) -> None:
    conversation.n = request.get("n", 1)
    if request.get("logprobs") or request.get("top_logprobs"):
        conversation.logprobs = request.get("top_logprobs", 0)
    conversation.modalities = [modality for modality in request.get("modalities", ()) if modality != "text"]
    if audio := request.get("audio"):
        conversation.voice = gemini_voice(audio.get("voice")) if "audio" in conversation.modalities else None
        if conversation.stream and audio.get("format") == "wav":
            raise unsupported("Streamed audio must have the format 'pcm16'.", "audio.format")


def _read_extras(request: SharedOptions, conversation: Conversation) -> None:
    given: Any = request
    conversation.google = given.get("google", {})
    if options := [value for name, value in conversation.google.items() if name != "tools"]:
        at_most(MAX_FIELDS, len(values_in(options)), "values in Gemini's options", "google")
    conversation.labels = request.get("labels", {}) | conversation.google.pop("labels", {})
    conversation.anthropic = {name: given[name] for name in _CLAUDE_OPTIONS if given.get(name)}
    wanted = conversation.anthropic.get("output_config", {}).get("format")
    if isinstance(wanted, dict) and isinstance(wanted.get("schema"), dict):
        conversation.json = JsonOutput(conversation.anthropic["output_config"].pop("format")["schema"], strict=True)
