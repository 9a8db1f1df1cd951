"""Gemini's own API: generateContent, streamGenerateContent and countTokens."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

import orjson

from gateway.emulator import author, gemini_checks, images, media, models, proto, signing, speech, transcription
from gateway.emulator.author import Prompt, Reply
from gateway.emulator.failures import not_found, overflow
from gateway.emulator.models import Gemini, Open
from gateway.emulator.wire import Answer, Exchange, Json, as_text, new_id, pieces, plain, require, sse, stream, tokens

CACHED_TOKENS = 2048  # The size of every explicit cache.
MALFORMED = {
    "finishReason": "MALFORMED_FUNCTION_CALL",
    "finishMessage": "Malformed function call: print(default_api.emulated(",
}


def serve(exchange: Exchange) -> Answer:
    model = models.TUNED if exchange.model.isdigit() else models.find(models.GEMINI, exchange)
    if exchange.model.startswith(("gemini-embedding", "gemini-omni")):
        raise not_found(exchange)
    if exchange.verb == "countTokens":
        require(not model.transcribes_seconds, "CountTokens is not supported for this model.")
        counts = _input_tokens(proto.parse(exchange.body, "Count"))
        return plain({"totalTokens": counts.total(), "promptTokensDetails": _details(counts)})
    body = proto.parse(exchange.body, "Generate")
    if "continuationToken" in body and exchange.version == "v1":
        raise proto.unknown_field("continuationToken")
    gemini_checks.check(exchange, body, model)
    heard = transcription.listen(body, model)
    counts = _input_tokens(body) if heard is None else Counter(AUDIO=speech.tokens_in(heard))
    if counts.total() > model.context:
        raise overflow(exchange, counts.total(), model.context)
    prompt, has_call_ids = _read(exchange, body, model)
    # Gemini 3 does not refuse a loop that has lost its call ids: it just says nothing.
    reply = author.write(prompt, exchange.rule) if has_call_ids or model.generation < 3 else Reply()
    if exchange.rule.failure == "malformed_call":
        reply = Reply(thinking=reply.thinking)
    ending = _ending(exchange, body, prompt, reply)
    if heard is None:
        parts, produced = _parts(exchange, body, model, reply, ending)
    else:
        reply = Reply()  # It does not think.
        parts, produced = transcription.write(exchange, body, heard)
    copies = body.get("generationConfig", {}).get("candidateCount", 1)
    usage = _usage(body, counts, Counter({k: v * copies for k, v in produced.items()}), reply)
    usage["trafficType"] = traffic_type(exchange, model)
    exchange.bill(counts.total(), produced.total() * copies + reply.thought_tokens)
    common = {"modelVersion": exchange.model, "responseId": new_id(), "createTime": f"{datetime.now(UTC):%FT%T.%fZ}"}
    if exchange.verb == "generateContent":
        candidate = _content(parts) | ending
        candidates = [candidate | ({"index": index} if index else {}) for index in range(copies)]
        return plain({"candidates": candidates, "usageMetadata": usage, **common})
    chunks = [chunk | common for chunk in _chunks(parts, ending, usage)]
    if exchange.query.get("alt") == "sse":
        return stream(sse(chunk, end=b"\r\n\r\n") for chunk in chunks)
    items = [(b",\r\n" if index else b"[") + orjson.dumps(chunk) for index, chunk in enumerate(chunks)]
    return Answer(events=[*items, b"]"])


def traffic_type(exchange: Exchange, model: Gemini | Open) -> str:
    if exchange.headers.get("x-vertex-ai-llm-request-type") == "dedicated":
        return "PROVISIONED_THROUGHPUT"
    tier = exchange.headers.get("x-vertex-ai-llm-shared-request-type")
    require(tier in (None, "priority", "flex"), f"Unsupported shared request type: {tier}.")
    require(tier != "flex" or exchange.location == "global", "Flex is only supported on the global endpoint.")
    has_flex = isinstance(model, Gemini) and model.flex
    require(tier != "flex" or has_flex, f"Flex API is not supported for model: {exchange.model.rpartition('/')[2]}.")
    return f"ON_DEMAND_{tier.upper()}" if tier else "ON_DEMAND"


def thinks(thinking: Json, model: Gemini) -> bool:
    return model.generation >= 3 or bool(thinking.get("thinkingBudget", model.thinks))


def _read(exchange: Exchange, body: Json, model: Gemini) -> tuple[Prompt, bool]:
    """The prompt, and whether the calls of the open loop have their ids. Verifies the signatures."""
    config = body.get("generationConfig", {})
    calling = body.get("toolConfig", {}).get("functionCallingConfig", {})
    allowed = calling.get("allowedFunctionNames")
    prompt = Prompt(
        system=author.text_of(body.get("systemInstruction", {}).get("parts")),
        tools={
            function["name"]: function.get("parametersJsonSchema", function.get("parameters"))
            for function in gemini_checks.declarations(body)
            if calling.get("mode") != "NONE" and (not allowed or function["name"] in allowed)
        },
        forced=calling.get("mode") == "ANY",
        thinks=thinks(config.get("thinkingConfig", {}), model),
        max_tokens=config.get("maxOutputTokens", model.max_output),
        stops=config.get("stopSequences", []),
    )
    if config.get("responseMimeType") == "application/json":
        prompt.schema = config.get("responseJsonSchema") or config.get("responseSchema") or {}
    steps: list[list[Json]] = []
    for content in gemini_checks.turns(body):
        parts = content["parts"]
        for part in parts:
            gemini_checks.check_signature(exchange, part.get("thoughtSignature"))
        if content.get("role") == "model":
            calls = [part for part in parts if "functionCall" in part]
            steps += [calls] if calls else []
            prompt.assistant(called=bool(calls))
            continue
        results = [part["functionResponse"].get("response", {}) for part in parts if "functionResponse" in part]
        prompt.results += [as_text(next(iter(r.values())) if len(r) == 1 else r) for r in results]
        prompt.user(author.text_of(parts))
        steps = steps if results else []
    signed = [[(p["functionCall"].get("name"), p.get("thoughtSignature")) for p in step] for step in steps]
    gemini_checks.check_steps(signed, model)
    return prompt, all(part["functionCall"].get("id") for step in steps for part in step)


def part_tokens(parts: list[Json]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for part in parts:
        if file := part.get("inlineData") or part.get("fileData"):
            kind = file.get("mimeType", "").partition("/")[0].upper()
            counts[kind if kind in ("IMAGE", "AUDIO", "VIDEO") else "DOCUMENT"] += media.MEDIA_TOKENS
        elif response := part.get("functionResponse"):
            counts["TEXT"] += tokens(response.get("response"))
            counts += part_tokens(response.get("parts", []))
        else:
            counts["TEXT"] += tokens(part.get("text") or part.get("functionCall"))
    return counts


def _input_tokens(body: Json) -> Counter[str]:
    contents = [*body.get("contents", ()), body.get("systemInstruction", {})]
    counts = part_tokens([part for content in contents for part in content.get("parts", ())])
    counts["TEXT"] += tokens(body.get("tools")) + CACHED_TOKENS * ("cachedContent" in body)
    return counts


def _details(counts: Counter[str]) -> list[Json]:
    return [{"modality": modality, "tokenCount": count} for modality, count in counts.items() if count]


def _usage(body: Json, read: Counter[str], written: Counter[str], reply: Reply) -> Json:
    usage = {
        "promptTokenCount": read.total(),
        "candidatesTokenCount": written.total(),
        "thoughtsTokenCount": reply.thought_tokens,
        "totalTokenCount": read.total() + written.total() + reply.thought_tokens,
        "cachedContentTokenCount": CACHED_TOKENS * ("cachedContent" in body),
        "promptTokensDetails": _details(read),
        "candidatesTokensDetails": _details(written),
    }
    return {name: value for name, value in usage.items() if value}


def _ending(exchange: Exchange, body: Json, prompt: Prompt, reply: Reply) -> Json:
    """The candidate's closing fields. Under `[continue=N]`, this narrows the reply to one segment."""
    if exchange.rule.failure == "malformed_call":
        return MALFORMED
    ending: Json = {"finishReason": "MAX_TOKENS" if reply.cut_short else "STOP"}
    segment = 0
    if token := body.get("continuationToken"):
        claim = signing.verify("continuation", token)
        require(claim, "Invalid continuation token.")
        segment = int(claim or 0)
    if (breaks := int(prompt.number("continue", 0))) and reply.text:
        size = -(-len(reply.text) // (breaks + 1))
        reply.text = reply.text[segment * size : (segment + 1) * size]
        if segment:
            reply.thought, reply.thinking = "", 0
        if segment < breaks:
            token = signing.sign("continuation", b"%d" % (segment + 1))
            ending = {"finishReason": "CONTINUATION", "continuationToken": token}
    if reply.text and any("googleSearch" in tool for tool in body.get("tools", ())):
        ending["groundingMetadata"] = _grounding(prompt.said, reply.text)
    config = body.get("generationConfig", {})
    if config.get("responseLogprobs"):
        ending["logprobsResult"] = _logprobs(reply.text, config.get("logprobs", 0))
    return ending


def _grounding(query: str, text: str) -> Json:
    """Cites the last word, so that offsets in bytes and in characters differ after any non-ASCII text."""
    cited, end = text.rpartition(" ")[2] or text, len(text.encode())
    segment = {"startIndex": end - len(cited.encode()), "endIndex": end, "text": cited}
    return {
        "webSearchQueries": [query[:100]],
        "groundingChunks": [{"web": {"uri": author.SOURCE["url"], "title": author.SOURCE["title"]}}],
        "groundingSupports": [{"segment": {k: v for k, v in segment.items() if v}, "groundingChunkIndices": [0]}],
    }


def _logprobs(text: str, top: int) -> Json:
    def ranked(token: str, rank: int) -> Json:
        return {"token": token + "_" * rank, "tokenId": len(token) + rank, "logProbability": -0.25 - rank}

    words = re.findall(r"\s*\S+|\s+", text)
    result: Json = {"chosenCandidates": [ranked(word, 0) for word in words]}
    if top:
        result["topCandidates"] = [{"candidates": [ranked(word, n) for n in range(top)]} for word in words]
    return result


def _parts(
    exchange: Exchange, body: Json, model: Gemini, reply: Reply, ending: Json
) -> tuple[list[Json], Counter[str]]:
    config = body.get("generationConfig", {})
    draws = "-image" in exchange.model or "nano-banana" in exchange.model
    modalities = config.get("responseModalities", ["IMAGE"] if draws else [])
    parts: list[Json] = [{"text": reply.text}] if reply.text else []
    produced = Counter(TEXT=reply.output_tokens)
    if "AUDIO" in modalities:
        require("tts" in exchange.model or "audio" in exchange.model, "Multi-modal output is not supported.")
        reply.thought, reply.thinking = "", 0
        return speech.speak(exchange, body, model, ending)
    if "IMAGE" in modalities:
        require(draws, "Multi-modal output is not supported.")
        images.draw(exchange, body, parts, produced, ending)
    first_call = len(parts)
    for name, arguments in reply.calls:
        call_id = {"id": new_id()[:8]} if model.generation >= 3 else {}
        parts.append({"functionCall": {"name": name, "args": arguments, **call_id}})
    if parts and (model.generation >= 3 or (reply.thought and reply.calls)):
        parts[first_call if reply.calls else -1]["thoughtSignature"] = signing.sign("gemini")
    if reply.thought and config.get("thinkingConfig", {}).get("includeThoughts"):
        parts.insert(0, {"text": reply.thought, "thought": True})
    return parts, produced


def _content(parts: list[Json]) -> Json:
    return {"content": {"role": "model", "parts": parts}} if parts else {}


def _chunks(parts: list[Json], ending: Json, usage: Json) -> Iterator[Json]:
    last: Json = {"text": ""}
    for part in parts:
        deltas = [part]
        if "text" in part and "audioTranscription" not in part:
            if signature := part.pop("thoughtSignature", None):
                last["thoughtSignature"] = signature
            deltas = [part | {"text": piece} for piece in pieces(part["text"])]
        for delta in deltas:
            yield {"candidates": [_content([delta])], "usageMetadata": {"trafficType": usage["trafficType"]}}
    yield {"candidates": [_content([last] if parts else []) | ending], "usageMetadata": usage}
