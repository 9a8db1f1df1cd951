"""A plan, as a Messages request."""

import base64

from adapters.core import Json, invalid, text_of
from adapters.core.conversation import Media, Text, ToolCall
from adapters.planning import Plan
from adapters.planning.history import Answer, Native, TurnPart
from adapters.planning.thinking import LEAST_BUDGET
from adapters.providers.claude.blocks import THOUGHTS, all_blocks
from adapters.providers.claude.caching import limit_marks, mark_last, mark_prefixes
from adapters.providers.claude.labels import label_headers
from adapters.providers.claude.thinking import drop_unbound_thinking, think_if_possible
from adapters.providers.request import UpstreamRequest
from adapters.schema.parameters import rekeyed

VERSION = "vertex-2023-10-16"  # The newer one refuses the sampling parameters.
DEFAULT_MAX_TOKENS = 8192
LEAST_TOP_P_WHILE_THINKING = 0.95


def encode(plan: Plan) -> UpstreamRequest:
    stream = plan.conversation.stream
    plan.headers |= label_headers(plan.conversation.labels, plan.options.labels, plan.adjustments)
    verb = ":streamRawPredict" if stream else ":rawPredict"
    return UpstreamRequest("v1", plan.model.path + verb, Encoder(plan).body())


class Encoder:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._max_tokens = plan.max_tokens or plan.profile.max_output or DEFAULT_MAX_TOKENS
        self._client_marks = False

    def body(self) -> Json:
        plan, conversation = self._plan, self._plan.conversation
        body: Json = {"anthropic_version": VERSION, "max_tokens": self._max_tokens, "messages": self._messages()}
        if plan.system:
            body["system"] = [self._block(part) for part in plan.system]
        if tools := self._tools():
            body["tools"] = tools
        if plan.tooling.declarations and (choice := self._tool_choice()) != {"type": "auto"}:
            body["tool_choice"] = choice
        if thinking := self._choose_thinking():
            body["thinking"] = thinking
            think_if_possible(body, plan.adjustments)
        by_default = plan.profile.thinking_off != "default"
        if not (thinks := body["thinking"].get("type") != "disabled" if "thinking" in body else by_default):
            _remove_thoughts(body["messages"])
        if plan.drops_unbound_thinking:
            drop_unbound_thinking(body, plan.adjustments)
        if output_config := self._output_config():
            body["output_config"] = output_config
        for knob, value in plan.sampling.items():
            if not thinks or (knob == "top_p" and value >= LEAST_TOP_P_WHILE_THINKING):
                body[knob] = value
            else:
                plan.adjust(knob, "Claude does not take it while thinking")
        if plan.stop:
            body["stop_sequences"] = plan.stop
        if conversation.stream:
            body["stream"] = True
        if mark := conversation.anthropic.get("cache_control"):
            mark_last(body["messages"][-1]["content"], self._marked({}, mark)["cache_control"])
        if self._client_marks:
            limit_marks(body, all_blocks(body), plan.adjustments)
        else:
            mark_prefixes(body, plan.options.prompt_cache)
        return body

    def _choose_thinking(self) -> Json | None:
        plan, wish = self._plan, self._plan.thinking
        thinking: Json | None = plan.conversation.anthropic.get("thinking")
        if thinking is None and wish is None and plan.shows_default_thoughts:
            return {"type": "adaptive", "display": "summarized"}
        if thinking is None and wish:
            if not wish.on:
                return {"type": "disabled"} if plan.profile.thinking_off == "explicit" else None
            if wish.budget is None:
                return {"type": "adaptive", "display": "summarized"}
            if self._max_tokens <= LEAST_BUDGET:
                plan.adjust("reasoning_effort", f"thinking needs a token limit above {LEAST_BUDGET}")
                return None
            room = max(self._max_tokens * 3 // 4, LEAST_BUDGET)
            is_exact = plan.conversation.thinking_budget is not None and wish.budget < self._max_tokens
            budget = wish.budget if is_exact else min(wish.budget, room)
            if budget != wish.budget:
                plan.adjust("reasoning_effort", "the budget was cut to leave room for an answer")
            thinking = {"type": "enabled", "budget_tokens": budget}
        return thinking

    def _messages(self) -> list[Json]:
        messages: list[Json] = []
        for turn in self._plan.turns:
            role = "assistant" if turn.role == "assistant" else "user"
            blocks = [self._block(part) for part in turn.parts]
            if role == "assistant":
                while blocks and blocks[-1].get("type") in THOUGHTS:  # A turn may not end in one.
                    blocks.pop()
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += blocks
            elif blocks:
                messages.append({"role": role, "content": blocks})
        last = messages[-1]["content"][-1]
        if messages[-1]["role"] == "assistant" and last.get("type") == "text":
            messages[-1]["content"][-1] = {**last, "text": last.get("text", "").rstrip()}
        return messages

    def _block(self, part: TurnPart) -> Json:
        block: Json
        if type(part) is Text:
            block, mark = {"type": "text", "text": part.text}, part.cache
        elif type(part) is ToolCall:
            block, mark = {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}, part.cache
            if renamed := self._plan.tooling.renamed.get(part.name):
                block["input"] = rekeyed(part.arguments, renamed)
        elif type(part) is Answer:
            block, mark = self._result(part), part.result.cache
        elif type(part) is Native:
            return part.block
        else:
            assert type(part) is Media
            block, mark = media_block(part), part.cache
        return self._marked(block, mark) if mark else block

    def _marked(self, block: Json, mark: Json) -> Json:
        self._client_marks = True
        block["cache_control"] = {name: text_of(mark[name]) for name in ("type", "ttl") if mark.get(name)}
        return block

    def _result(self, answer: Answer) -> Json:
        block: Json = {"type": "tool_result", "tool_use_id": answer.call.id}
        parts = [part for part in answer.result.parts if type(part) is not Text or part.text.strip()]
        if parts or answer.result.is_error:
            block["content"] = [self._block(part) for part in parts or [Text("(error)")]]
        for inner in block.get("content", ()):
            if "cache_control" in inner:  # Claude takes a mark on the result, not inside it.
                block["cache_control"] = inner.pop("cache_control")
        if answer.result.is_error and answer.media:  # Claude takes only text in an error.
            block["content"].insert(0, {"type": "text", "text": "Error:"})
        elif answer.result.is_error:
            block["is_error"] = True
        return block

    def _tools(self) -> list[Json]:
        tools = []
        for tool in self._plan.tooling.declarations:
            declared: Json = {"name": tool.name, "input_schema": tool.parameters.encoded}
            if tool.description:
                declared["description"] = tool.description
            if tool.strict:
                declared["strict"] = True
            tools.append(self._marked(declared, tool.cache) if tool.cache else declared)
        if (search := self._plan.conversation.web_search) is not None:
            tools.append({"type": "web_search_20250305", "name": "web_search", **search})
        return tools

    def _tool_choice(self) -> Json:
        tooling = self._plan.tooling
        if tooling.choice == "none":
            return {"type": "none"}
        choice: Json = {"type": "any" if tooling.choice == "required" else "auto"}
        if tooling.named:
            choice = {"type": "tool", "name": tooling.named}
        if tooling.guarantees.single_call:
            choice["disable_parallel_tool_use"] = True
        return choice

    def _output_config(self) -> Json:
        plan = self._plan
        config: Json = {}
        if plan.thinking and plan.thinking.level:
            config["effort"] = plan.thinking.level
        if plan.tooling.json_schema:
            config["format"] = {"type": "json_schema", "schema": plan.tooling.json_schema.encoded}
        native: Json = plan.conversation.anthropic.get("output_config", {})
        return config | native


def _remove_thoughts(messages: list[Json]) -> None:
    for message in messages:
        if message["role"] == "assistant":
            message["content"] = [block for block in message["content"] if block.get("type") not in THOUGHTS]


def resumed(body: Json, turn: list[Json], max_tokens: int | None) -> Json:
    """The request that takes up a paused turn, with the tokens that are left for it."""
    *earlier, last = body["messages"]
    if last["role"] == "assistant":
        turn = last["content"] + turn
    else:
        earlier.append(last)
    body = {**body, "messages": [*earlier, {"role": "assistant", "content": turn}]}
    if max_tokens:
        body["max_tokens"] = max_tokens
        if type(budget := body.get("thinking", {}).get("budget_tokens")) is int:
            body["thinking"] = {**body["thinking"], "budget_tokens": min(budget, max_tokens - 1)}
    return body


def media_block(media: Media) -> Json:
    mime_type = media.mime_type or ""
    if mime_type.startswith("text/"):
        try:
            text = base64.b64decode(media.data or "").decode("utf-8-sig")
        except ValueError:
            raise invalid("This text file is not base64 of UTF-8.", media.param) from None
        return {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": text}}
    source = {"type": "base64", "media_type": mime_type, "data": media.data}
    return {"type": "image" if mime_type.startswith("image/") else "document", "source": source}
