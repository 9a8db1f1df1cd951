"""A plan, as a `generateContent` request."""

from typing import Any

from adapters.core import Json
from adapters.core.casing import to_camel
from adapters.core.conversation import Media, Text, ToolCall
from adapters.core.jsonio import MAX_FIELD_NAME
from adapters.planning import Plan
from adapters.planning.history import Answer, Native, TurnPart, current_loop
from adapters.planning.media import type_of
from adapters.planning.thinking import Thinking
from adapters.providers.request import UpstreamRequest

SENTINEL = "skip_thought_signature_validator"
_KNOBS = {
    "temperature": "temperature", "top_p": "topP", "top_k": "topK", "presence_penalty": "presencePenalty",
    "frequency_penalty": "frequencyPenalty", "seed": "seed",
}  # fmt: skip
_RESOLUTIONS = {"low": "MEDIA_RESOLUTION_LOW", "high": "MEDIA_RESOLUTION_HIGH"}
RESULT_TYPES = ("image/png", "image/jpeg", "image/webp", "application/pdf", "text/plain")
_CONFIG_OPTIONS = ("image_config", "speech_config", "media_resolution", "response_modalities")
_BODY_OPTIONS = ("safety_settings", "model_armor_config", "cached_content")
_OPTIONS = {*_CONFIG_OPTIONS, *_BODY_OPTIONS, "thinking_config", "tools", "stream_function_call_arguments"}


def encode(plan: Plan) -> UpstreamRequest:
    conversation = plan.conversation
    sign_calls(plan)
    body: Json = {"contents": _contents(plan)}
    if plan.system and plan.profile.system_instruction:
        body["systemInstruction"] = {"parts": [{"text": part.text} for part in plan.system]}
    elif plan.system:
        _instruct_speech(body["contents"], plan)
    if tools := _tools(plan):
        body["tools"] = tools
    if plan.tooling.declarations and (calling := _calling(plan)):
        body["toolConfig"] = {"functionCallingConfig": calling}
    if config := _generation_config(plan):
        body["generationConfig"] = config
    for name, value in conversation.google.items():
        if name in _BODY_OPTIONS:
            body[to_camel(name)] = _camel(value)
        elif name not in _OPTIONS:
            plan.adjust(f"google.{name}", "Gemini's native API has no such option")
    if conversation.labels or plan.options.labels:
        body["labels"] = conversation.labels | plan.options.labels
    verb = ":streamGenerateContent?alt=sse" if conversation.stream else ":generateContent"
    return UpstreamRequest("v1beta1", plan.model.path + verb, body)


def sign_calls(plan: Plan) -> None:
    """Give the sentinel to each step that has lost its signature: in past loops too, to keep the prefix stable."""
    if not plan.profile.checks_signatures:
        return
    unsigned = set()
    for turn in plan.turns:
        if turn.role != "assistant":
            continue
        first = None
        for part in turn.parts:
            if type(part) is not ToolCall:
                continue
            if first is None:
                first = part
            elif part.signature == first.signature:  # Some clients copy it, which Gemini 4 refuses.
                part.signature = None
        if first and not first.signature:
            first.signature = SENTINEL
            unsigned.add(id(turn))
    if unsigned and any(id(turn) in unsigned for turn in current_loop(plan.turns)):
        plan.adjustments.setdefault("thinking", "a call's thought signature was not found")


def native_tools(plan: Plan) -> list[Json]:
    search = plan.conversation.web_search
    tools = list(plan.conversation.google.get("tools", ()))
    if search is not None:
        if search.get("user_location"):
            plan.adjust("web_search_options.user_location", "Gemini's search does not take it")
        blocked = search.get("blocked_domains")
        tools.append({"googleSearch": {"excludeDomains": blocked} if blocked else {}})
    return tools


def thinking_config(plan: Plan) -> Json:
    """In snake_case. What the client set natively wins."""
    native: Json = plan.conversation.google.get("thinking_config", {})
    thinking = plan.thinking
    if thinking is None:
        return {"include_thoughts": True, **native} if plan.shows_default_thoughts else native
    if "thinking_level" in native or "thinking_budget" in native:
        plan.adjust("reasoning_effort", "thinking_config takes its place")
        return native
    field, amount = thinking_amount(thinking)
    if not thinking.on:
        return {field: amount}
    return {field: amount, "include_thoughts": plan.conversation.effort != "none", **native}


def thinking_amount(thinking: Thinking) -> tuple[str, str | int | None]:
    """The field of `thinking_config` that says how much, and its value."""
    if thinking.level:
        return "thinking_level", thinking.level.upper()
    return "thinking_budget", thinking.budget if thinking.on else 0


def _instruct_speech(contents: list[Json], plan: Plan) -> None:
    """Among the words, instructions would be read aloud."""
    if "audio" not in plan.profile.outputs:
        plan.adjust("messages", "this model takes no system instructions")
        return
    style = {"style": "\n".join(part.text for part in plan.system)}
    for part in contents[-1]["parts"]:
        if "text" in part:
            part["speechMetadata"] = style


def _contents(plan: Plan) -> list[Json]:
    contents = []
    for turn in plan.turns:
        parts: list[Json] = []
        for part in turn.parts:
            parts.append(_part(part, plan))
        contents.append({"role": "model" if turn.role == "assistant" else "user", "parts": parts})
        if not plan.is_only_words and (shown := turn.result_media(_result_types(plan))):
            contents.append({"role": "user", "parts": [_part(part, plan) for part in shown]})
    return contents


def _part(part: TurnPart, plan: Plan) -> Json:
    written: Json
    if type(part) is Text:
        written = {"text": part.text}
    elif type(part) is ToolCall:
        call = {"name": part.name, "args": part.arguments}
        if plan.profile.call_ids:
            call["id"] = part.id
        written = {"functionCall": call}
    elif type(part) is Answer:
        return {"functionResponse": _response(part, plan)}
    elif type(part) is Native:
        return part.block
    else:
        assert type(part) is Media
        written = _media(part)
        if part.detail in _RESOLUTIONS and plan.profile.media_detail:
            written["mediaResolution"] = {"level": _RESOLUTIONS[part.detail]}
        elif part.detail in _RESOLUTIONS:
            plan.adjust("detail", "this model does not take it")
    if part.signature:
        written["thoughtSignature"] = part.signature
    return written


def _response(answer: Answer, plan: Plan) -> Json:
    # Always a string: in an object, Gemini would read a `$ref` as a pointer to a part.
    response: Json = {
        "name": answer.call.name,
        "response": {"error" if answer.result.is_error else "output": answer.text},
    }
    if plan.profile.call_ids:
        response["id"] = answer.call.id
    if not plan.is_only_words and (media := [each for each in answer.media if type_of(each) in _result_types(plan)]):
        response["parts"] = [_media(part) for part in media]
    return response


def _result_types(plan: Plan) -> tuple[str, ...]:
    return RESULT_TYPES if plan.profile.media_in_results else ()


def _media(media: Media) -> Json:
    if media.data is not None:
        return {"inlineData": {"mimeType": media.mime_type, "data": media.data}}
    return {"fileData": {"mimeType": type_of(media), "fileUri": media.url}}


def _tools(plan: Plan) -> list[Json]:
    functions = []
    for tool in plan.tooling.declarations:
        function: Json = {"name": tool.name, "parametersJsonSchema": tool.parameters.encoded}
        if tool.description:
            function["description"] = tool.description
        functions.append(function)
    return ([{"functionDeclarations": functions}] if functions else []) + native_tools(plan)


def _calling(plan: Plan) -> Json:
    tooling = plan.tooling
    config: Json = {}
    if tooling.choice != "auto":
        config["mode"] = "ANY" if tooling.choice == "required" else "NONE"
    elif any(tool.strict for tool in tooling.declarations):
        config["mode"] = "VALIDATED"
    if tooling.named:
        config["allowedFunctionNames"] = [tooling.named]
    if plan.conversation.stream and plan.conversation.google.get("stream_function_call_arguments"):
        config["streamFunctionCallArguments"] = True
    return config


def _generation_config(plan: Plan) -> Json:
    conversation, tooling = plan.conversation, plan.tooling
    config: Json = {_KNOBS[knob]: value for knob, value in plan.sampling.items()}
    if plan.max_tokens:
        config["maxOutputTokens"] = plan.max_tokens
    if plan.stop:
        config["stopSequences"] = plan.stop
    if plan.options.candidates > 1:
        config["candidateCount"] = plan.options.candidates
    if conversation.logprobs is not None:
        config["responseLogprobs"] = True
        if conversation.logprobs:
            config["logprobs"] = conversation.logprobs
    if tooling.json_mode:
        config["responseMimeType"] = "application/json"
        if tooling.json_schema:
            config["responseJsonSchema"] = tooling.json_schema.encoded
    if thinking := thinking_config(plan):
        config["thinkingConfig"] = _camel(thinking)
        if isinstance(level := thinking.get("thinking_level"), str):
            config["thinkingConfig"]["thinkingLevel"] = level.upper()
    if plan.profile.outputs != ("text",):
        config["responseModalities"] = [output.upper() for output in plan.profile.outputs]
    if conversation.voice:
        config["speechConfig"] = {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": conversation.voice}}}
    for name, value in conversation.google.items():
        if name in _CONFIG_OPTIONS:
            config[to_camel(name)] = _camel(value)
    return config


def _camel(value: Any) -> Any:
    if isinstance(value, dict):
        return {to_camel(name[:MAX_FIELD_NAME]): _camel(inner) for name, inner in value.items()}
    return [_camel(item) for item in value] if isinstance(value, list) else value
