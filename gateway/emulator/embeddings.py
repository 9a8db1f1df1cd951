"""Embeddings, by :predict and :embedContent. A vector depends only on the input that the model read."""

import hashlib
import math
from array import array

from gateway.emulator import author, gemini, models, proto
from gateway.emulator.failures import overflow
from gateway.emulator.models import Embedder
from gateway.emulator.wire import Answer, Exchange, Json, as_text, plain, require, tokens

MAX_TEXTS, MAX_TOKENS = 250, 20_000
TASKS = {"RETRIEVAL_QUERY", "RETRIEVAL_DOCUMENT", "SEMANTIC_SIMILARITY", "CLASSIFICATION", "CLUSTERING"}
TASKS |= {"QUESTION_ANSWERING", "FACT_VERIFICATION", "CODE_RETRIEVAL_QUERY"}


def serve(exchange: Exchange) -> Answer:
    model = models.find(models.EMBEDDERS, exchange)
    require(exchange.verb == model.verb, f"{exchange.model} is not supported in the {exchange.verb} API.")
    return plain(_predict(exchange, model) if model.verb == "predict" else _embed_content(exchange, model))


def _predict(exchange: Exchange, model: Embedder) -> Json:
    body = proto.parse(exchange.body, "Predict")
    instances, options = body.get("instances", []), proto.parse(body.get("parameters", {}), "EmbedConfig")
    require(
        1 <= len(instances) <= MAX_TEXTS,
        f"Unable to submit request because it has a batchSize value of {len(instances)} but the supported "
        f"range is from 1 (inclusive) to {MAX_TEXTS + 1} (exclusive). Update the value and try again.",
    )
    for instance in instances:
        require(isinstance(instance.get("content"), str) and instance["content"], "The text content is empty.")
        require(instance.get("task_type") in (None, *TASKS), f"Invalid task_type: {instance.get('task_type')}.")
    texts = [instance["content"] for instance in instances]
    counts = [_read(exchange, model, options, tokens(text)) for text in texts]
    require(
        sum(counts) <= MAX_TOKENS,
        f"Unable to submit request because the input token count is {sum(counts)} but the model supports up "
        f"to {MAX_TOKENS}. Reduce the input token count and try again.",
    )
    exchange.bill(sum(counts), 0)
    predictions = [
        {
            "embeddings": {
                "values": _vector(text[: count * 4], model, options),
                "statistics": {"token_count": count, "truncated": count < tokens(text)},
            }
        }
        for text, count in zip(texts, counts, strict=True)
    ]
    return {"predictions": predictions, "metadata": {"billableCharacterCount": sum(map(len, texts))}}


def _embed_content(exchange: Exchange, model: Embedder) -> Json:
    body = proto.parse(exchange.body, "Embed")
    parts, options = body.get("content", {}).get("parts", []), body | body.get("embedContentConfig", {})
    total = gemini.part_tokens(parts).total()
    require(total, "The text content is empty.")
    count = _read(exchange, model, options, total)
    exchange.bill(count, 0)
    source = author.text_of(parts)[: count * 4] + "".join(as_text(part) for part in parts if "text" not in part)
    usage = {"promptTokenCount": count, "totalTokenCount": count}
    reply = {"embedding": {"values": _vector(source, model, options)}, "usageMetadata": usage}
    return reply | ({"truncated": True} if count < total else {})


def _read(exchange: Exchange, model: Embedder, options: Json, count: int) -> int:
    """How many of an input's tokens the model reads."""
    if count > model.context and not options.get("autoTruncate", True):
        raise overflow(exchange, count, model.context)
    return min(count, model.context)


def _vector(source: str, model: Embedder, options: Json) -> list[float]:
    size = options.get("outputDimensionality", model.dimensions)
    require(1 <= size <= model.dimensions, f"outputDimensionality must be from 1 to {model.dimensions}.")
    values = array("h", hashlib.shake_128(source.encode()).digest(2 * model.dimensions))
    # Only the newer models bring a shortened vector back to unit length.
    length = math.hypot(*(values[:size] if model.verb == "embedContent" else values))
    return [value / length for value in values[:size]]
