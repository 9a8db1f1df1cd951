"""What a call used, in the units that are billed, with one meaning for every provider."""

from dataclasses import dataclass, fields

# For estimates, when Vertex reports nothing.
CHARACTERS_PER_TOKEN = 4
TOKENS_PER_IMAGE = 2500
_CHARACTERS_PER_AUDIO_TOKEN = 2560  # 25 tokens a second, of 48 KB in base64.


@dataclass(slots=True)
class Usage:
    input: int = 0
    """Every input token. Cache reads and writes, and each modality, are shares of it."""
    output: int = 0
    """Every output token. Reasoning, and each modality, are shares of it."""
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """The share of `cache_write` that is kept for an hour."""
    reasoning: int = 0
    search_results: int = 0
    """The share of `input` that Google Search fed to the model, where it can be told from other tools' results."""
    input_audio: int = 0
    input_image: int = 0
    input_video: int = 0
    cache_read_audio: int = 0
    output_audio: int = 0
    output_image: int = 0
    output_video: int = 0
    web_searches: int = 0
    rerank_queries: int = 0
    """One for each 100 records that a call ranks, or part of that. Such a call has no tokens."""
    tier: str | None = None
    """`priority`, `flex`, `deferred`, `provisioned` or Claude's `fast` where Vertex says so; None is pay-as-you-go."""
    estimated: bool = False
    """Vertex never reported these counts, as when a call is cancelled."""

    @property
    def total(self) -> int:
        return self.input + self.output

    def __add__(self, other: "Usage") -> "Usage":
        total = Usage(tier=self.tier or other.tier, estimated=self.estimated or other.estimated)
        for name in _COUNTS:
            setattr(total, name, getattr(self, name) + getattr(other, name))
        return total


@dataclass(slots=True)
class Tally:
    """The output that has been read, from which to estimate usage."""

    characters: int = 0
    images: int = 0
    audio_tokens: int = 0

    def add_media(self, mime_type: str, data: str) -> None:
        if mime_type.startswith("audio"):
            self.audio_tokens += len(data) // _CHARACTERS_PER_AUDIO_TOKEN + 1
        else:
            self.images += 1

    def clear(self) -> None:
        self.characters = self.images = self.audio_tokens = 0


_COUNTS = [field.name for field in fields(Usage) if field.type is int]
