"""Gemini's token counts."""

from adapters.core import Json, Usage
from adapters.providers.reading import count

TIERS = {"ON_DEMAND_PRIORITY": "priority", "ON_DEMAND_FLEX": "flex", "PROVISIONED_THROUGHPUT": "provisioned"}
_DETAILS = {
    "promptTokensDetails": {"AUDIO": "input_audio", "IMAGE": "input_image", "VIDEO": "input_video"},
    "cacheTokensDetails": {"AUDIO": "cache_read_audio"},
    "candidatesTokensDetails": {"AUDIO": "output_audio", "IMAGE": "output_image", "VIDEO": "output_video"},
}


def merge_counts(counts: Json, payload: Json) -> None:
    """Counts are cumulative, but any chunk may zero or omit some."""
    reported = payload.get("usageMetadata") or {}
    if reported.get("candidatesTokenCount"):
        counts.pop("totalTokenCount", None)
    for name, value in reported.items():
        if value:
            counts[name] = value


def read_usage(counts: Json) -> Usage:
    thoughts = count(counts, "thoughtsTokenCount")
    prompt = count(counts, "promptTokenCount") + count(counts, "toolUsePromptTokenCount")
    # The total has the last word: a count from an earlier chunk may since have been withdrawn.
    rest = count(counts, "totalTokenCount") - prompt
    usage = Usage(
        input=prompt,
        output=rest if prompt and rest >= max(thoughts, 1) else count(counts, "candidatesTokenCount") + thoughts,
        cache_read=count(counts, "cachedContentTokenCount"),
        reasoning=thoughts,
        tier=TIERS.get(counts.get("trafficType", "")),
    )
    for name, fields in _DETAILS.items():
        for detail in counts.get(name, ()):
            if field := fields.get(detail.get("modality")):
                setattr(usage, field, count(detail, "tokenCount"))
    return usage
