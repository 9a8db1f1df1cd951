"""The openapi endpoint's token counts."""

from adapters.core import Json, Usage
from adapters.providers.gemini.usage import TIERS
from adapters.providers.reading import count


def merge_counts(counts: Json, payload: Json) -> None:
    for name, value in (payload.get("usage") or {}).items():
        if value:
            counts[name] = value


def read_usage(counts: Json) -> Usage:
    prompt, completion = count(counts, "prompt_tokens"), count(counts, "completion_tokens")
    given, made = counts.get("prompt_tokens_details"), counts.get("completion_tokens_details")
    # Gemini and Grok leave reasoning out of the completion. Only the total shows it.
    hidden = max(count(counts, "total_tokens") - prompt - completion, 0)
    return Usage(
        input=prompt,
        output=completion + hidden,
        cache_read=count(given, "cached_tokens"),
        reasoning=count(made, "reasoning_tokens") or hidden,
        input_audio=count(given, "audio_tokens"),
        output_audio=count(made, "audio_tokens"),
        tier=TIERS.get(counts.get("extra_properties", {}).get("google", {}).get("traffic_type")),
    )
