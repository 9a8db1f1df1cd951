"""`embedContent` for a model of either shape. Google's SDK uses that verb for models that only have `predict`."""

from contextlib import suppress

from adapters.catalog import Model
from adapters.core import Json, bad_reply, objects, unsupported
from adapters.providers.gemini.passthrough import spellings
from adapters.providers.reading import count
from adapters.providers.translation import WRONG_SHAPE

_OPTIONS = ("taskType", "title", "outputDimensionality", "autoTruncate", "documentOcr", "audioTrackExtraction")


def encode(request: Json, model: Model) -> Json:
    """The Developer API has the options beside the content, and Vertex has them in `embedContentConfig`."""
    holders = [request, *objects(spellings(request, "embedContentConfig"))]
    options = {name: value for holder in holders for name in _OPTIONS for value in spellings(holder, name)}
    if model.profile.embedding_verb == "embedContent":
        return {"content": request.get("content"), "embedContentConfig": options}
    texts = [part.get("text") for content in objects(request.get("content")) for part in objects(content.get("parts"))]
    if not all(type(text) is str for text in texts):
        raise unsupported(f"{model.id} embeds only text.", "content")
    instance = {"content": "\n".join(map(str, texts))}
    instance |= {
        to: options.pop(name) for name, to in (("taskType", "task_type"), ("title", "title")) if name in options
    }
    return {"instances": [instance], "parameters": options}


def decode(reply: Json) -> Json:
    """Either verb's reply, as that of `embedContent`."""
    with suppress(*WRONG_SHAPE):
        if "embedding" not in reply:
            found = reply["predictions"][0]["embeddings"]
            statistics = found.get("statistics") or {}
            reply = {
                "embedding": {"values": found["values"]},
                "usageMetadata": {"promptTokenCount": count(statistics, "token_count")},
                "truncated": bool(statistics.get("truncated")),
            }
        if reply["embedding"]["values"]:
            return reply
    raise bad_reply("Vertex AI's reply holds no embedding.")


def join(replies: list[Json]) -> Json:
    """As the reply of `batchEmbedContents`."""
    counts = [count(reply.get("usageMetadata"), "promptTokenCount") for reply in replies]
    embeddings = [
        {**reply["embedding"], "statistics": {"token_count": tokens, "truncated": bool(reply.get("truncated"))}}
        for reply, tokens in zip(replies, counts, strict=True)
    ]
    return {"embeddings": embeddings, "usageMetadata": {"promptTokenCount": sum(counts)}}
