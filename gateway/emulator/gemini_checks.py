"""What Vertex refuses in a Gemini request that has parsed."""

import re
from typing import Any

from gateway.emulator import labels, schemas, signing
from gateway.emulator.models import Gemini
from gateway.emulator.wire import Exchange, Json, Refusal, require

SENTINEL = "skip_thought_signature_validator"
FUNCTION_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}")
DATA_FIELDS = {"text", "inlineData", "fileData", "functionCall", "functionResponse"}
DATA_FIELDS |= {"executableCode", "codeExecutionResult", "toolCall", "toolResponse"}
RANGES = {
    "temperature": (0, 2.0001),
    "topP": (0, 1.0001),
    "candidateCount": (1, 9),
    "logprobs": (0, 21),
    "presencePenalty": (-2, 2),
    "frequencyPenalty": (-2, 2),
}
RESULT_TYPES = {"image/png", "image/jpeg", "image/webp", "application/pdf", "text/plain"}
OFFICE_TYPES = {
    f"application/{name}"
    for name in (
        "msword",
        "vnd.ms-excel",
        "vnd.ms-powerpoint",
        "vnd.oasis.opendocument.presentation",
        "vnd.oasis.opendocument.spreadsheet",
        "vnd.oasis.opendocument.text",
        "vnd.openxmlformats-officedocument.presentationml.presentation",
        "vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        "vnd.openxmlformats-officedocument.wordprocessingml.document",
        "vnd.openxmlformats-officedocument.wordprocessingml.template",
    )
}
FEATURE_NAMES = {"functionDeclarations": "function calling", "json": "controlled generation"}
UNABLE = "Unable to submit request because "
MODEL_LAST = "Requests ending with a model turn are not supported."
UNPAIRED = (
    "Please ensure that the number of function response parts is equal to the number of function call "
    "parts of the function call turn."
)


def check(exchange: Exchange, body: Json, model: Gemini) -> None:
    config = body.get("generationConfig", {})
    fields = {*body, *config, *(name for tool in body.get("tools", ()) for name in tool)}
    check_features(fields | ({"json"} if config.get("responseMimeType") == "application/json" else set()), model)
    _contents(body, model)
    _pairing(turns(body), model)
    _config(config, model, streamed=exchange.verb == "streamGenerateContent")
    check_thinking(config.get("thinkingConfig", {}), model)
    _tools(body, model)
    labels.check(body.get("labels", {}), most=64)
    if cached := body.get("cachedContent"):
        require(model.generation < 4, "Explicit caching is not supported for this model.")
        require(
            not body.keys() & {"systemInstruction", "tools", "toolConfig"},
            "Tool config, tools and system instruction should not be set in the request when using cached content.",
        )
        if "missing" in cached:
            raise Refusal(f"Not found: cache content metadata {cached.rpartition('/')[2]}.", 404)


def check_features(used: set[str], model: Gemini) -> None:
    for name in used.intersection(model.lacks.split()):
        raise Refusal(f"{UNABLE}the model does not support {FEATURE_NAMES.get(name, name)}.")


def _contents(body: Json, model: Gemini) -> None:
    require(body.get("contents"), UNABLE + "at least one contents field is required.")
    for content in body["contents"]:
        require(content.get("role", "user") in ("user", "model"), "Please use a valid role: user, model.")
    for content in [*body["contents"], *filter(None, [body.get("systemInstruction")])]:
        require(content.get("parts"), UNABLE + "it must include at least one parts field.")
        for part in content["parts"]:
            # Vertex ends a stream with an empty text, which clients return in the model's turn.
            is_closing = content.get("role") == "model" or "thoughtSignature" in part
            require(is_closing or part.get("text") != "", UNABLE + "it has an empty text parameter.")
            _part(part, model)
    require(not model.fixed_sampling or body["contents"][-1].get("role") != "model", MODEL_LAST)


def _part(part: Json, model: Gemini) -> None:
    signed, count = "thoughtSignature" in part, len(part.keys() & DATA_FIELDS)
    require(count == 1 or (signed and not count), "required oneof field 'data' must have one initialized field")
    if (media := part.get("inlineData", part.get("fileData"))) is not None:
        _media_type(media.get("mimeType", ""), model)
        uri = media.get("fileUri", "")
        require(uri or media.get("data"), UNABLE + "it has an empty inlineData or fileUri parameter.")
        require(
            not uri or uri.startswith(("gs://", "https://", "http://")), "Cannot fetch content from the provided URL."
        )
    if response := part.get("functionResponse"):
        media = response.get("parts", ())
        require(not media or model.generation >= 3, "Multimodal function responses are not supported for this model.")
        for inner in media:
            _part(inner, model)
            kind = next(iter(inner.values()))["mimeType"]
            require(
                kind in RESULT_TYPES or (model.office_results and kind in OFFICE_TYPES),
                f"{UNABLE}the mime_type: {kind} is not supported in `function_response.parts`.",
            )
        names = [value.get("displayName") for inner in media for value in inner.values()]
        _references(response.get("response"), names)


def _media_type(kind: str, model: Gemini) -> None:
    require(kind, UNABLE + "it has an empty mimeType parameter.")
    require(
        kind.startswith(("image/", "audio/", "video/", "text/"))
        or kind == "application/pdf"
        or (model.office_files and kind in OFFICE_TYPES),
        f"{UNABLE}it has a mimeType parameter with value {kind}, which is not supported. Update the mimeType and "
        "try again.",
    )


def _references(value: Any, names: list[str]) -> None:
    if isinstance(value, dict) and isinstance(name := value.get("$ref"), str):
        require(
            name in names,
            f"The referenced name `{name}` in function_response.response does not match to a display_name "
            "in the function_response.parts.",
        )
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _references(item, names)


def turns(body: Json) -> list[Json]:
    """The contents, with a turn of calls in one piece: Google's SDK returns each chunk of a stream as a content."""
    joined: list[Json] = []
    for content in body["contents"]:
        if content.get("role") == "model" and joined and any("functionCall" in part for part in joined[-1]["parts"]):
            joined[-1] = content | {"parts": joined[-1]["parts"] + content["parts"]}
        else:
            joined.append(content)
    return joined


def _pairing(contents: list[Json], model: Gemini) -> None:
    calls: list[Json] = []
    previous = None
    for content in contents:
        parts = content["parts"]
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        require(
            calls or not responses,
            "Please ensure that function response turn comes immediately after a function call turn.",
        )
        require(len(calls) == len(responses), UNPAIRED)
        for call, response in zip(calls, responses, strict=True):
            require(all(call.get(key) == response.get(key) for key in ("id", "name")), UNPAIRED)
        require(not (model.fixed_sampling and 0 < len(responses) < len(parts)), MODEL_LAST)
        calls = [part["functionCall"] for part in parts if "functionCall" in part]
        require(
            not calls or previous == "user",
            "Please ensure that function call turn comes immediately after a user turn or after a function "
            "response turn.",
        )
        previous = content.get("role", "user")
    require(not calls, UNPAIRED)


def _config(config: Json, model: Gemini, *, streamed: bool) -> None:
    limits = RANGES | {"maxOutputTokens": (1, model.max_output + 1)}
    for name in config.keys() & limits:
        low, high = limits[name]
        require(
            low <= config[name] < high,
            f"{UNABLE}it has a {name} value of {config[name]:.10g} but the supported range is from {low} "
            f"(inclusive) to {high} (exclusive). Update the value and try again.",
        )
    require(len(config.get("stopSequences", ())) <= 5, UNABLE + "it has more than 5 stopSequences.")
    if config.get("presencePenalty") or config.get("frequencyPenalty"):
        require(not model.fixed_sampling and model.generation != 2.5, "Penalty is not enabled for this model.")
    if config.get("candidateCount", 1) > 1:
        require(not model.fixed_sampling, "Multiple candidates is not enabled for this model.")
        require(not streamed, UNABLE + "candidateCount must be 1 when streaming.")
    if config.get("responseLogprobs") or config.get("logprobs"):
        require(model.generation < 3, "Logprobs is not supported for this model.")
        require(config.get("responseLogprobs"), UNABLE + "logprobs needs responseLogprobs to be true.")
    if given := config.keys() & {"responseSchema", "responseJsonSchema"}:
        require(len(given) == 1, "response_schema must not be set when response_json_schema is set.")
        mime = config.get("responseMimeType", "text/plain")
        require(mime != "text/plain", f"Response schema with a response mime type: '{mime}' is unsupported.")
        _json_schema(config.get("responseJsonSchema"))


def check_thinking(thinking: Json, model: Gemini) -> None:
    level, budget = thinking.get("thinkingLevel"), thinking.get("thinkingBudget")
    require(level is None or budget is None, "You can only set only one of thinking budget and thinking level.")
    require(level is None or model.levels, UNABLE + "thinking_level is not supported by this model.")
    require(level in (None, *model.levels.split()), f"Thinking level is unsupported: THINKING_LEVEL_{level}")
    if budget is None:
        return
    supported = model.generation < 4 and (model.generation > 2 or budget == 0)
    require(supported, UNABLE + "thinking_budget is not supported by this model.")
    low, high = model.budgets
    require(
        budget == -1 or low <= budget <= high or (budget == 0 and model.can_stop_thinking),
        f"{UNABLE}thinking_budget is out of range; supported values are integers from {low} to {high}.",
    )
    require(
        budget or not thinking.get("includeThoughts"),
        UNABLE + "Thinking_config.include_thoughts is only enabled when thinking is enabled.",
    )


def declarations(body: Json) -> list[Json]:
    return [function for tool in body.get("tools", ()) for function in tool.get("functionDeclarations", ())]


def check_function_names(names: list[str]) -> None:
    require(len(names) <= 512, "At most 512 function declarations can be specified.")
    for name in names:
        require(
            FUNCTION_NAME.fullmatch(name),
            f"Invalid function name `{name}`. Must start with a letter or an underscore. Must be alphameric "
            "(a-z, A-Z, 0-9), underscores (_), dots (.), colons (:), or dashes (-), with a maximum "
            "length of 128.",
        )


def _tools(body: Json, model: Gemini) -> None:
    functions, tools = declarations(body), body.get("tools", ())
    names = [function.get("name", "") for function in functions]
    check_function_names(names)
    require(len(set(names)) == len(names), "Duplicate function declaration found.")
    require(all(len(tool) == 1 for tool in tools), "required one_of 'tool_type' must have one initialized field")
    for function in functions:
        both = function.keys() >= {"parameters", "parametersJsonSchema"}
        require(not both, "parameters must not be set when parameters_json_schema is set.")
        _json_schema(function.get("parametersJsonSchema"))
    if calling := body.get("toolConfig", {}).get("functionCallingConfig"):
        require(functions, "Function calling config is set without function_declarations.")
        if allowed := calling.get("allowedFunctionNames"):
            require(calling.get("mode") in ("ANY", "VALIDATED"), "allowed_function_names needs mode ANY.")
            require(set(allowed) <= set(names), "allowed_function_names should be a subset of function_declarations.")
    if functions and model.generation < 3:
        require(
            body.get("generationConfig", {}).get("responseMimeType") != "application/json",
            "Function calling with a response mime type: 'application/json' is unsupported",
        )
        require(not any("googleSearch" in tool for tool in tools), "Tool use with function calling is unsupported")


def _json_schema(root: Any) -> None:
    if not isinstance(root, dict):
        return
    for node in schemas.walk(root):
        for name in node.get("required", ()):
            require(name in node.get("properties", ()), f"schema requires unspecified property '{name}'")
        for key in ("exclusiveMinimum", "exclusiveMaximum"):
            require(not isinstance(node.get(key), bool), f"schema: {key} must be a number")
        require(not isinstance(node.get("items"), list), "schema: items must be a boolean or an object")
        if reference := node.get("$ref"):
            known = "/" not in reference or schemas.resolve(root, reference) is not None
            require(known, f"reference to undefined schema: {reference}")
            require(all(key.startswith("$") for key in node), "schema: $ref takes only siblings that start with $")
    require(
        not schemas.loops(root, required_only=True),
        "ref loops are only supported if they include optional or nullable property values, or a "
        "potentially-zero-length array items, but a ref loop of required fields was found.",
    )


def check_signature(exchange: Exchange, signature: str | None) -> None:
    if not signature:
        return
    raw = signing.decode(signature)
    require(raw is not None, "Invalid value at 'thought_signature' (TYPE_BYTES), Base64 decoding failed")
    if signature == SENTINEL or raw == SENTINEL.encode():
        exchange.state.counts["sentinels"] += 1
    else:
        require(signing.verify("gemini", signature) is not None, UNABLE + "Thought signature is not valid.")
        exchange.state.counts["signatures_verified"] += 1


def check_steps(steps: list[list[tuple[str, str | None]]], model: Gemini) -> None:
    """Check the calls, as names with signatures, of each step since the last real user message."""
    for position, ((name, signature), *siblings) in enumerate(steps, 1):
        require(
            signature or model.generation < 3,
            f"{UNABLE}function call `{name}` in the {position}. step is missing a `thought_signature`.",
        )
        copied = any(other == signature for _, other in siblings)
        require(
            not copied or model.generation < 4,
            "Invalid thought signature: it must be on only the first function call of a step.",
        )
