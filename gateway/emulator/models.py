"""What each model accepts, and where. The longest matching prefix of an id picks its row."""

from dataclasses import dataclass, replace
from typing import TypeVar

from gateway.emulator.failures import not_found
from gateway.emulator.wire import Exchange

GLOBAL = ("global",)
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
    flex: bool = False
    office_files: bool = False
    office_results: bool = False  # In a function's response too.
    transcribes_seconds: int = 0
    lacks: str = ""  # Fields of the request, of its config or of a tool. `json` is a reply in JSON.


@dataclass(frozen=True)
class Claude(Model):
    context: int = 1_000_000
    max_output: int = 128_000
    locations: tuple[str, ...] = MULTI_REGIONS
    thinking: str = "adaptive"
    thinks: bool = True  # By default.
    efforts: str = "low medium high xhigh max"
    samplers: bool = False  # The models that take them also show thinking by default.
    both_samplers: bool = False
    prefill: bool = False
    forced_tools: bool = True
    structured: bool = True
    binds_prefix: bool = False
    dated: bool = False
    cache_minimum: int = 512
    system_messages: bool = True
    compacts: bool = True
    computer_tools: str = "computer_20251124 computer_toolset_20260801"
    fast: bool = False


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
_G3 = Gemini(generation=3, levels=_ALL_LEVELS, flex=True)
_G35_LITE = replace(_G3, locations=MULTI_REGIONS, fixed_sampling=True)
_G38 = replace(_G35_LITE, levels="LOW MEDIUM HIGH")
_G4 = Gemini(MULTI_REGIONS, max_output=1_048_576, fixed_sampling=True)
_NEON = replace(_G4, levels="LOW MEDIUM HIGH XHIGH", office_files=True, office_results=True)
_TOOLS = "functionDeclarations codeExecution urlContext"
_IMAGE = replace(
    _G3, locations=GLOBAL, context=131_072, max_output=32_768, levels="MINIMAL HIGH", lacks=f"{_TOOLS} json"
)
_SEARCHLESS = f"{_IMAGE.lacks} googleSearch"
_AUDIO = replace(_G38, flex=False, lacks=f"{_SEARCHLESS} systemInstruction")
_SPEECH = replace(_AUDIO, context=8192, max_output=16_384, lacks=f"{_AUDIO.lacks} temperature topP topK")
GEMINI = {
    "gemini-1.": _G2,
    "gemini-2.0": _G2,
    "gemini-2.5": _G25,
    "gemini-2.5-pro": replace(_G25, budgets=(128, 32_768), can_stop_thinking=False),
    "gemini-2.5-flash-lite": replace(_G25, budgets=(512, 24_576), thinks=False),
    "gemini-2.5-flash-image": replace(_G25, context=32_768, max_output=32_768, thinks=False, lacks=_SEARCHLESS),
    "gemini-3-": replace(_G3, locations=GLOBAL),
    "gemini-3-pro": replace(_G3, levels="LOW HIGH", locations=GLOBAL),
    "gemini-3-pro-image": replace(_IMAGE, context=65_536, levels="HIGH"),
    "gemini-3.1": _G3,
    "gemini-3.1-pro": replace(_G3, levels="LOW MEDIUM HIGH", locations=GLOBAL),
    "gemini-3.1-flash-lite": replace(_G3, locations=MULTI_REGIONS),
    "gemini-3.1-flash-image": replace(_IMAGE, locations=()),
    "gemini-3.1-flash-lite-image": replace(_IMAGE, context=65_536, max_output=4096, lacks=_SEARCHLESS),
    "gemini-3.5": replace(
        _G3, locations=(*MULTI_REGIONS, "europe-west2", "asia-northeast1", "asia-south1", "asia-southeast1")
    ),
    "gemini-3.5-flash-lite": _G35_LITE,
    "gemini-3.5-transcribe": replace(_AUDIO, transcribes_seconds=900),
    "gemini-3.6": replace(_G35_LITE, locations=()),
    "gemini-3.7": _G38,
    "gemini-3.8": _G38,
    "gemini-3.8-flash-cyber": replace(_G38, locations=("global", "us"), lacks=f"{_TOOLS} googleSearch"),
    "gemini-3.8-flash-tts": _SPEECH,
    "gemini-3.8-flash-lite-tts": _SPEECH,
    "gemini-nano-banana": replace(_IMAGE, flex=False, lacks=f"{_IMAGE.lacks} temperature topP topK seed logprobs"),
    "gemini-4-argon": replace(_G4, locations=(*MULTI_REGIONS, "europe-west2", "asia-southeast1")),
    "gemini-4-carbon": replace(_G4, office_files=True),
    "gemini-4-neon": _NEON,
    "gemini-4-hydrogen": _NEON,
    "gemini-": replace(_NEON, flex=True),
}
TUNED = _G25

_CLAUDE_REGIONS = ("global", "us-east5", "europe-west1")
_C45 = Claude(
    locations=(*_CLAUDE_REGIONS, "asia-southeast1"),
    context=200_000,
    max_output=64_000,
    thinking="enabled disabled",
    thinks=False,
    efforts="",
    samplers=True,
    prefill=True,
    dated=True,
    cache_minimum=1024,
    system_messages=False,
    compacts=False,
    computer_tools="computer_20250124",
)
_C47 = Claude(
    thinking="adaptive disabled",
    thinks=False,
    cache_minimum=2048,
    system_messages=False,
    computer_tools="computer_20251124",
)
_C46 = replace(
    _C47, locations=_C45.locations, thinking="adaptive enabled disabled", efforts="low medium high max", samplers=True
)
_C5 = Claude(thinking="adaptive disabled")
_NEWEST = Claude(forced_tools=False, binds_prefix=True, computer_tools="computer_toolset_20260801")
CLAUDE = {
    "claude-3": replace(_C45, locations=(), structured=False),
    "claude-sonnet-4": replace(_C45, locations=_CLAUDE_REGIONS, structured=False, both_samplers=True),
    "claude-opus-4": replace(
        _C45, locations=("global", "us-east5"), structured=False, max_output=32_000, both_samplers=True
    ),
    "claude-opus-4-1": replace(_C45, locations=("global", "us-east5"), structured=False, max_output=32_000),
    "claude-haiku-4-5": replace(_C45, locations=_CLAUDE_REGIONS, cache_minimum=4096),
    "claude-sonnet-4-5": _C45,
    "claude-opus-4-5": replace(_C45, efforts="low medium high", cache_minimum=4096, computer_tools=_C47.computer_tools),
    "claude-sonnet-4-6": replace(_C46, cache_minimum=1024),
    "claude-opus-4-6": replace(_C46, cache_minimum=4096),
    "claude-opus-4-7": _C47,
    "claude-opus-4-8": replace(_C5, thinks=False, cache_minimum=1024),
    "claude-sonnet-5": replace(_C5, cache_minimum=1024, system_messages=False),
    "claude-opus-5": _C5,
    "claude-haiku-5-5": replace(_C5, binds_prefix=True, computer_tools=_NEWEST.computer_tools),
    "claude-sonnet-5-5": replace(_NEWEST, thinking="adaptive between_tools"),
    "claude-fable-5": Claude(),
    "claude-fable-5-1": replace(_NEWEST, computer_tools=_C5.computer_tools),
    "claude-fable-5-2": replace(_NEWEST, fast=True),
    **dict.fromkeys(("claude-", "claude-sonnet-5-", "claude-opus-5-", "claude-fable-5-"), _NEWEST),
}

_GLOBAL = Open(GLOBAL)
_GROK = replace(_GLOBAL, thinks=True, takes_effort=False, hides_reasoning=True)
OPEN = {
    "openai/gpt-oss": Open(("global", "us-central1"), thinks=True, forced_tools=False),
    "zai-org/glm-5.2": replace(_GLOBAL, thinks=True),
    "google/gemma-4": _GLOBAL,
    "deepseek-ai/deepseek-v4": _GLOBAL,
    "meta/llama-4-maverick": Open(("us-east5",), context=524_288, max_output=8192),
    "meta/llama-4-scout": Open(("us-east5",), max_output=8192),
    "xai/": _GROK,
    "xai/grok-4.20-non-reasoning": replace(_GROK, thinks=False),
    **dict.fromkeys(("xai/grok-4.6", "xai/grok-4.7"), replace(_GROK, locations=("global", "us"))),
    "": Open(),
}

EMBEDDERS = {
    "text-embedding-": Embedder(),
    "text-multilingual-embedding-": Embedder(),
    "gemini-embedding-001": Embedder(dimensions=3072),
    "gemini-embedding-": Embedder(MULTI_REGIONS, 8192, dimensions=3072, verb="embedContent"),
}

Row = TypeVar("Row", bound=Model)


def row(table: dict[str, Row], exchange: Exchange, name: str) -> Row:
    prefix = max(filter(name.startswith, table), key=len, default=None)
    if prefix is None or "missing" in name:
        raise not_found(exchange)
    return table[prefix]


def find(table: dict[str, Row], exchange: Exchange, name: str = "") -> Row:
    """The model's row, if it is served in the request's location."""
    model = row(table, exchange, name or exchange.model)
    if model.locations and exchange.location not in model.locations:
        raise not_found(exchange)
    return model
