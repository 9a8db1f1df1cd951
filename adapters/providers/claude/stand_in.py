"""Fits a Messages request that was written for another model, without translating it.

Nothing is decided here. An outline of the request is planned and encoded as a translated one would be, and what was
decided for the outline is copied into the request.
"""

from typing import Any

from adapters.catalog import Model
from adapters.core import Adjustments, Conversation, Json, text_of, validate
from adapters.core.anthropic import Tuning
from adapters.core.conversation import JsonOutput, Message, Text, Tool, write_parameters
from adapters.planning import Plan, PlanOptions
from adapters.planning.history import upstream_name
from adapters.providers.claude.blocks import add_words, as_blocks
from adapters.providers.claude.meter import RequiredCall
from adapters.providers.claude.orders import restore_orders
from adapters.providers.claude.request import Encoder
from adapters.providers.claude.thinking import stop_thinking

_KNOBS = ("temperature", "top_p", "top_k")


def fit(body: Json, model: Model, adjustments: Adjustments) -> RequiredCall | None:
    """Gives the call to check for, if the model cannot be forced to make it."""
    if not model.profile.system_messages:
        _quote_system_messages(body["messages"])
    restore_orders(body)
    plan = Plan(_outline(body), model, PlanOptions(prompt_cache="off"))
    fitted = Encoder(plan).body()
    adjustments |= plan.adjustments
    for name in body.keys() & {"max_tokens", *_KNOBS}:
        if name in fitted:
            body[name] = fitted[name]
        else:
            del body[name]
    _copy_thinking(fitted, body)
    if not (words := plan.added_text):
        return None
    if not (tools := plan.tooling.guarantees.must_call):
        add_words(body["messages"], words)
        return None
    words = words.replace(upstream_name(tools[0]), tools[0])  # Tools keep their names here.
    add_words(body["messages"], words)
    body["tool_choice"].pop("name", None)
    body["tool_choice"]["type"] = "auto"
    return RequiredCall(tools, words)


def _outline(body: Json) -> Conversation:
    """All that bears on thinking, sampling, forcing and prefill, with none of the content."""
    tuning: Any = validate(Tuning, {name: body.get(name) for name in Tuning.__annotations__})
    outline = Conversation("", [Message("user", [Text("…")])], params={"reasoning_effort": "thinking"})
    if body["messages"] and _is_prefill(body["messages"][-1]):
        outline.messages.append(Message("assistant", [Text("…")]))
    outline.max_tokens = tuning.get("max_tokens")
    outline.sampling = {knob: body[knob] for knob in _KNOBS if knob in tuning}
    if thinking := body.get("thinking"):  # Only one model takes `between_tools`.
        outline.anthropic["thinking"] = {"type": "disabled"} if thinking["type"] == "between_tools" else thinking
    if effort := tuning.get("output_config", {}).get("effort"):
        outline.anthropic["output_config"] = {"effort": effort}
    if tuning.get("output_config", {}).get("format"):
        outline.json = JsonOutput({"type": "object", "properties": {}, "additionalProperties": False})
    if (choice := body.get("tool_choice", {})).get("type") in ("any", "tool"):
        names = dict.fromkeys(text_of(tool.get("name")) for tool in body.get("tools", ()))
        outline.tools = [Tool(name, None, write_parameters(None)) for name in names]
        outline.tool_choice = "required"
        outline.allowed_tools = [text_of(choice.get("name"))] if choice["type"] == "tool" else None
    return outline


def _is_prefill(last: Json) -> bool:
    """A turn that paused among Claude's own tools is sent back for it to go on, which every model takes."""
    return last["role"] == "assistant" and all(b.get("type") != "server_tool_use" for b in as_blocks(last["content"]))


def _copy_thinking(fitted: Json, body: Json) -> None:
    asked, thinking = body.get("thinking"), fitted.get("thinking")
    if asked and not thinking:
        stop_thinking(body)
    elif asked and thinking and thinking is not asked:  # Whether thoughts are shown stays the client's choice.
        body["thinking"] = {name: value for name, value in thinking.items() if name != "display"}
        if asked.get("display") and thinking["type"] != "disabled":
            body["thinking"]["display"] = asked["display"]
    if effort := fitted.get("output_config", {}).get("effort"):
        body.setdefault("output_config", {})["effort"] = effort
    elif body.get("output_config", {}).pop("effort", None) and not body["output_config"]:
        del body["output_config"]


def _quote_system_messages(messages: list[Json]) -> None:
    for message in messages:
        if message["role"] == "system":
            message["role"] = "user"
            message["content"] = [
                {**block, "text": f"<system>\n{text_of(block['text'])}\n</system>"} if "text" in block else block
                for block in as_blocks(message["content"])
            ]
