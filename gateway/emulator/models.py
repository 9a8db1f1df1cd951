"""What each model accepts, and where. The longest matching prefix of an id picks its row."""

from dataclasses import dataclass, replace
from typing import TypeVar

from gateway.emulator.failures import not_found
from gateway.emulator.wire import Exchange

MULTI_REGIONS = ("global", "us", "eu")


@dataclass(frozen=True)
class Model:
    locations: tuple[str, ...] = ()  # Empty: anywhere.
    context: int = 1_048_576
    max_output: int = 65_536


@dataclass(frozen=True)
class Gemini(Model):
    generation: float = 4
    levels: str = "LOW MEDIUM HIGH"
    budgets: tuple[int, int] = (0, 32_768)
    can_stop_thinking: bool = True
    thinks: bool = True  # By default.
    fixed_sampling: bool = False  # Refuses penalties, several candidates and a final model turn. Speech is WAV.


@dataclass(frozen=True)
class Claude(Model):
    context: int = 1_000_000
    max_output: int = 128_000
    locations: tuple[str, ...] = MULTI_REGIONS
    thinking: str = "adaptive"
    thinks: bool = True  # By default.
    efforts: str = "low medium high xhigh max"
    samplers: bool = False  # The models that take them also show thinking by default, and refuse system messages.
    prefill: bool = False
    forced_tools: bool = True
    structured: bool = True
    binds_prefix: bool = False
    dated: bool = False
    cache_minimum: int = 512


@dataclass(frozen=True)
class Open(Model):
    context: int = 131_072
    thinks: bool = False
    takes_effort: bool = True
    forced_tools: bool = True
    hides_reasoning: bool = False


@dataclass(frozen=True)
class Embedder(Model):
    context: int = 2048
    dimensions: int = 768
    verb: str = "predict"


_ALL_LEVELS = "MINIMAL LOW MEDIUM HIGH"
_G2 = Gemini(generation=2, levels="", thinks=False, max_output=8192)
_G25 = Gemini(generation=2.5, levels="", budgets=(0, 24_576))
_G3 = Gemini(generation=3, levels=_ALL_LEVELS)
_G4 = Gemini(MULTI_REGIONS, fixed_sampling=True)
GEMINI = {
    "gemini-1.": _G2,
    "gemini-2.0": _G2,
    "gemini-2.5": _G25,
    "gemini-2.5-pro": replace(_G25, budgets=(128, 32_768), can_stop_thinking=False),
    "gemini-2.5-flash-lite": replace(_G25, budgets=(512, 24_576), thinks=False),
    "gemini-3-": _G3,
    "gemini-3-pro": replace(_G3, levels="LOW HIGH"),
    "gemini-3-pro-image": replace(_G3, levels="HIGH"),
    "gemini-3.1": _G3,
    "gemini-3.1-pro": replace(_G3, levels="LOW MEDIUM HIGH", locations=("global",)),
    "gemini-3.1-flash-image": replace(_G3, levels="MINIMAL HIGH"),
    "gemini-3.1-flash-lite-image": replace(_G3, levels="MINIMAL HIGH"),
    "gemini-3.5": _G3,
    "gemini-3.5-flash-lite": replace(_G3, fixed_sampling=True),
    "gemini-3.6": replace(_G3, fixed_sampling=True),
    "gemini-3.7": replace(_G4, generation=3, locations=()),
    "gemini-3.8": replace(_G4, generation=3),
    "gemini-4-carbon": _G4,
    "gemini-4-argon": _G4,
    "gemini-": replace(_G4, levels="LOW MEDIUM HIGH XHIGH"),
}
TUNED = _G25

_C45 = Claude(
    locations=(),
    context=200_000,
    max_output=64_000,
    thinking="enabled disabled",
    thinks=False,
    efforts="",
    samplers=True,
    prefill=True,
    dated=True,
    cache_minimum=1024,
)
_C46 = Claude((), thinking="adaptive enabled disabled", thinks=False, efforts="low medium high max", samplers=True)
_C47 = Claude(thinking="adaptive disabled", thinks=False, cache_minimum=2048)
_C5 = Claude(thinking="adaptive disabled")
_NEWEST = Claude(forced_tools=False, binds_prefix=True)
CLAUDE = {
    "claude-3": replace(_C45, structured=False),
    "claude-sonnet-4": replace(_C45, structured=False),
    "claude-opus-4": replace(_C45, structured=False, max_output=32_000),
    "claude-haiku-4-5": replace(_C45, cache_minimum=4096),
    "claude-sonnet-4-5": _C45,
    "claude-opus-4-5": replace(_C45, efforts="low medium high", cache_minimum=4096),
    "claude-sonnet-4-6": replace(_C46, max_output=64_000, cache_minimum=1024),
    "claude-opus-4-6": replace(_C46, cache_minimum=4096),
    "claude-opus-4-7": _C47,
    "claude-opus-4-8": replace(_C47, cache_minimum=1024),
    "claude-sonnet-5": replace(_C5, cache_minimum=1024),
    "claude-opus-5": _C5,
    "claude-haiku-5-5": replace(_C5, binds_prefix=True),
    "claude-sonnet-5-5": replace(_NEWEST, thinking="adaptive between_tools"),
    "claude-fable-5": Claude(),
    **dict.fromkeys(("claude-", "claude-sonnet-5-", "claude-opus-5-", "claude-fable-5-"), _NEWEST),
}

_GLOBAL = Open(("global",))
OPEN = {
    "openai/gpt-oss": Open(("global", "us-central1"), thinks=True, forced_tools=False),
    "zai-org/glm-5.2": replace(_GLOBAL, thinks=True),
    "google/gemma-4": _GLOBAL,
    "deepseek-ai/deepseek-v4": _GLOBAL,
    "meta/llama-4-maverick": Open(("us-east5",), context=524_288, max_output=8192),
    "xai/": replace(_GLOBAL, thinks=True, takes_effort=False, hides_reasoning=True),
    "": Open(),
}

EMBEDDERS = {
    "text-embedding-": Embedder(),
    "text-multilingual-embedding-": Embedder(),
    "gemini-embedding-001": Embedder(dimensions=3072),
    "gemini-embedding-": Embedder(MULTI_REGIONS, 8192, dimensions=3072, verb="embedContent"),
}

Row = TypeVar("Row", bound=Model)


def find(table: dict[str, Row], exchange: Exchange, name: str = "") -> Row:
    name = name or exchange.model
    prefix = max(filter(name.startswith, table), key=len, default=None)
    if prefix is None or "missing" in name:
        raise not_found(exchange)
    model = table[prefix]
    if model.locations and exchange.location not in model.locations:
        raise not_found(exchange)
    return model
