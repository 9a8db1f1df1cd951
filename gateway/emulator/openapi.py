"""Vertex's OpenAI-style endpoint, for Gemini and the managed open models, with its departures from OpenAI."""

import time
from collections.abc import Iterator

import orjson

from gateway.emulator import author, gemini, gemini_checks, models, proto, signing, wire
from gateway.emulator.author import Prompt, Reply
from gateway.emulator.failures import not_found, overflow
from gateway.emulator.media import MEDIA_TOKENS
from gateway.emulator.models import Gemini, Open
from gateway.emulator.wire import Answer, Exchange, Json, Refusal, new_id, require, stream, tokens

GOOGLE_OPTIONS = {"thinking_config", "thought_tag_marker", "safety_settings", "cached_content", "tools"}
GOOGLE_OPTIONS |= {"media_resolution", "stream_function_call_arguments"}


def serve(exchange: Exchange) -> Answer:
    body = exchange.body
    model = _model(exchange)
    prompt = _read(body, model)
    if isinstance(model, Gemini):
        shows_thought = _check_gemini(exchange, model, prompt)
    else:
        shows_thought = _check_open(body, model, prompt)
    count = tokens(body.get("tools")) + sum(map(_tokens, body["messages"]))
    if count > model.context:
        raise overflow(exchange, count, model.context)
    reply = author.write(prompt, exchange.rule)
    finish = "length" if reply.cut_short else "tool_calls" if reply.calls else "stop"
    if exchange.rule.failure == "malformed_call":
        reply, finish = Reply(thinking=reply.thinking), "malformed_function_call"
    copies = body.get("n") or 1
    require(1 <= copies <= 8, "n must be between 1 and 8.")
    messages = [_message(body, model, reply, shows_thought) for _ in range(copies)]
    usage = _usage(exchange, model, count, reply.output_tokens * copies, reply.thought_tokens)
    exchange.bill(count, usage["total_tokens"] - count)
    common = {"id": new_id(), "created": int(time.time()), "model": exchange.model, "system_fingerprint": ""}
    if body.get("stream"):
        return stream(_events(common | {"object": "chat.completion.chunk"}, messages, finish, usage))
    choices = [
        {"index": index, "finish_reason": finish, "logprobs": None}
        | ({"message": message} if len(message) > 1 else {})
        | ({} if isinstance(model, Gemini) else {"matched_stop": reply.stopped_at})
        for index, message in enumerate(messages)
    ]
    return wire.plain(common | {"object": "chat.completion", "choices": choices, "usage": usage})


def _model(exchange: Exchange) -> Gemini | Open:
    name = exchange.model
    require(
        "/" in name.strip("/"),
        f"Malformed publisher model (`model`: '{name}') for the 'openapi' request endpoint ID; expected "
        "'<publisher>/<model>'.",
    )
    if name.startswith(("anthropic/", "mistralai/", "openai/gpt-6")):
        raise not_found(exchange)
    if name.startswith("google/gemini-"):
        return models.find(models.GEMINI, exchange, name.removeprefix("google/"))
    return models.find(models.OPEN, exchange)


def _read(body: Json, model: Gemini | Open) -> Prompt:
    require(body.get("messages"), "messages must not be empty.")
    choice, stop = body.get("tool_choice") or "auto", body.get("stop") or []
    named = choice["function"]["name"] if isinstance(choice, dict) else None
    functions = [tool["function"] for tool in body.get("tools") or ()]
    prompt = Prompt(
        tools={f["name"]: f.get("parameters") for f in functions if choice != "none" and named in (None, f["name"])},
        forced=choice not in ("auto", "none"),
        parallel=isinstance(model, Gemini) or body.get("parallel_tool_calls") is not False,
        max_tokens=body.get("max_completion_tokens") or body.get("max_tokens") or model.max_output,
        stops=[stop] if isinstance(stop, str) else stop,
    )
    require(prompt.tools or not prompt.forced, "tool_choice must name a function in tools.")
    require(prompt.max_tokens <= model.max_output, f"max_tokens must be at most {model.max_output}.")
    require(0 <= (body.get("temperature") or 0) <= 2, "temperature must be between 0 and 2.")
    if (shape := body.get("response_format") or {}).get("type") in ("json_object", "json_schema"):
        prompt.schema = shape.get("json_schema", {}).get("schema") or {}
    waiting: list[str] = []
    for message in body["messages"]:
        role, text = message.get("role"), author.text_of(message.get("content"))
        if role == "tool":
            require(message.get("tool_call_id") in waiting, gemini_checks.UNPAIRED)
            waiting.remove(message["tool_call_id"])
            prompt.results.append(text)
            continue
        require(not waiting, gemini_checks.UNPAIRED)
        if role == "assistant":
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
            prompt.assistant(called=bool(waiting))
        elif role == "user":
            prompt.user(text)
        else:
            require(role in ("system", "developer"), f"Invalid message role: {role}.")
            prompt.system += text + "\n"
    require(not waiting, gemini_checks.UNPAIRED)
    return prompt


def _google(value: Json, key: str) -> Json:
    return (value.get(key) or {}).get("google") or {}


def _check_gemini(exchange: Exchange, model: Gemini, prompt: Prompt) -> bool:
    """Sets whether the model thinks, and returns whether it shows its thought."""
    body, options = exchange.body, _google(exchange.body, "extra_body")
    for name in options.keys() - GOOGLE_OPTIONS:
        raise proto.unknown_field(name, "extra_body.google")
    thinking, effort = (proto.parse(options.get("thinking_config", {}), "Thinking"), body.get("reasoning_effort"))
    require(
        not (thinking and effort), "Expected one of either `reasoning_effort` or custom `thinking_config`; found both."
    )
    require(
        effort in (None, "none", "minimal", "low", "medium", "high", "xhigh"), f"Invalid reasoning_effort: {effort}."
    )
    features = {"functionDeclarations": body.get("tools"), "json": prompt.schema is not None}
    gemini_checks.check_features({name for name, is_used in features.items() if is_used}, model)
    gemini_checks.check_thinking(thinking, model)
    prompt.thinks = gemini.thinks({"thinkingBudget": effort != "none"} if effort else thinking, model)
    gemini_checks.check_function_names([tool["function"]["name"] for tool in body.get("tools") or ()])
    steps: list[list[tuple[str, str | None]]] = []
    for message in body["messages"]:
        calls = message.get("tool_calls") or []
        signatures = [_google(owner, "extra_content").get("thought_signature") for owner in [message, *calls]]
        for signature in signatures:
            gemini_checks.check_signature(exchange, signature)
        if calls:
            for call in calls:
                try:
                    orjson.loads(call["function"]["arguments"])
                except orjson.JSONDecodeError:
                    raise Refusal("Expected a valid JSON object in the function call's arguments.") from None
            steps.append([(c["function"]["name"], s) for c, s in zip(calls, signatures[1:], strict=True)])
        elif message["role"] == "user":
            require(message.get("content"), gemini_checks.UNABLE + "it has an empty text parameter.")
            steps = []
    gemini_checks.check_steps(steps, model)
    require(not model.fixed_sampling or body["messages"][-1]["role"] != "assistant", gemini_checks.MODEL_LAST)
    return bool(thinking.get("includeThoughts"))


def _check_open(body: Json, model: Open, prompt: Prompt) -> bool:
    """Sets whether the model thinks, and returns whether it shows its thought."""
    require(
        model.takes_effort or not body.get("reasoning_effort"),
        "This model does not support parameter reasoning_effort.",
    )
    require(model.forced_tools or not prompt.forced, "This model supports only `auto` and `none` as tool_choice.")
    prompt.thinks = (body.get("chat_template_kwargs") or {}).get("enable_thinking", model.thinks)
    return not model.hides_reasoning


def _tokens(message: Json) -> int:
    content = message.get("content")
    files = sum(part.get("type") != "text" for part in content) if isinstance(content, list) else 0
    calls = sum(tokens(call["function"]) for call in message.get("tool_calls") or ())
    return tokens(author.text_of(content)) + files * MEDIA_TOKENS + calls


def _message(body: Json, model: Gemini | Open, reply: Reply, shows_thought: bool) -> Json:
    calls: list[Json] = [
        {"id": new_id("call_"), "type": "function", "function": {"name": name, "arguments": wire.as_text(arguments)}}
        for name, arguments in reply.calls
    ]
    thought = reply.thought if shows_thought else ""
    if isinstance(model, Open):
        return {
            "role": "assistant",
            "reasoning_content": thought or None,
            "content": reply.text or None,
            "tool_calls": calls or None,
        }
    text = reply.text
    if thought and (tag := _google(body, "extra_body").get("thought_tag_marker")):
        text, thought = f"<{tag}>{thought}</{tag}>{text}", ""
    fields = {"role": "assistant", "reasoning_content": thought, "content": text, "tool_calls": calls}
    message: Json = {name: value for name, value in fields.items() if value}
    if (calls and reply.thought) or (text and model.generation >= 3):
        (calls[0] if calls else message)["extra_content"] = {"google": {"thought_signature": signing.sign("gemini")}}
    return message


def _usage(exchange: Exchange, model: Gemini | Open, read: int, written: int, thought: int) -> Json:
    usage: Json = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written + thought}
    if isinstance(model, Open) and not model.hides_reasoning:
        return usage | {"completion_tokens": written + thought, "prompt_tokens_details": None}
    if thought:
        usage["completion_tokens_details"] = {"reasoning_tokens": thought}
    if not written:
        del usage["completion_tokens"]
    return usage | {"extra_properties": {"google": {"traffic_type": gemini.traffic_type(exchange, model)}}}


def _events(common: Json, messages: list[Json], finish: str, usage: Json) -> Iterator[bytes]:
    for index, message in enumerate(messages):
        deltas: list[Json] = [
            {key: piece} for key in ("reasoning_content", "content") for piece in wire.pieces(message.get(key) or "")
        ]
        for position, call in enumerate(message.get("tool_calls") or ()):
            first, *rest = wire.pieces(call["function"]["arguments"])
            parts = [call | {"function": call["function"] | {"arguments": first}}]
            parts += [{"function": {"arguments": piece}} for piece in rest]
            deltas += [{"tool_calls": [part | {"index": position}]} for part in parts]
        for delta in deltas:
            yield wire.sse(
                common | {"choices": [{"index": index, "delta": {"role": "assistant"} | delta, "logprobs": None}]}
            )
        last = {key: message[key] for key in ("role", "extra_content") if key in message}
        closing: Json = {"choices": [{"index": index, "delta": last, "finish_reason": finish, "logprobs": None}]}
        yield wire.sse(common | closing | ({"usage": usage} if message is messages[-1] else {}))
    yield b"data: [DONE]\n\n"
