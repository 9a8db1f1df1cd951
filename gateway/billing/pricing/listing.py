"""List prices: genai-prices' figures, with what Vertex's pricing page says otherwise or in addition."""

import re
from collections.abc import Sequence

from genai_prices.types import ModelPrice, TieredPrices

from adapters.core.usage import CHARACTERS_PER_TOKEN
from gateway.billing.pricing import library
from gateway.billing.pricing.card import ANY_LENGTH, Card

# genai-prices has one entry for Vertex and the Gemini API together. These are where the two differ.
VERTEX_RATES = {
    "gemini-2.0-flash": {
        "input": 0.15, "output": 0.6, "input_audio": 1.0, "cache_read": 0.0375, "cache_read_audio": 0.25,
    },
}  # fmt: skip
_OLDER_EMBEDDINGS = {"input": 0.025 * CHARACTERS_PER_TOKEN}  # Google bills these by the character.
# The models that genai-prices lacks.
VERTEX_ONLY_RATES = {
    "gemini-3.8-flash-cyber": {"input": 1.5, "cache_read": 0.15, "output": 7.5},
    "text-embedding-004": _OLDER_EMBEDDINGS,
    "text-embedding-005": _OLDER_EMBEDDINGS,
    "text-multilingual-embedding-002": _OLDER_EMBEDDINGS,
}
RERANK_QUERY = 0.001
REPRICED_ONLY_ON_GEMINI_API = ("gemini-2.5-pro", "gemini-2.5-flash")

NON_GLOBAL_SURCHARGE = re.compile(
    r"claude-(?![23]|4-(opus|sonnet)|(opus|sonnet)-4(-[01])?($|@|-\d{8}))"  # Claude 4.5 and later.
    r"|gemini-(?![12]\.|live-2|embedding|omni|.*preview)"  # Generally available Gemini 3 and later.
)
SPEAKS_ONLY = re.compile(r"-tts|-live-translate")
DRAWS_WITH_CACHE = re.compile(r"gemini-(3.*-image|nano-banana)")
FREE_SEARCH_RESULTS = re.compile(r"gemini-(3|nano-banana)")  # Gemini 4 bills every token, and 2.5 has no exemption.
BILLS_CACHE_WRITES = re.compile(r"gemini-4-(neon|hydrogen)")
CACHE_WRITES_BILLED_FROM = "2027-01-12"


def listed_card(names: Sequence[str], day: str) -> Card:
    """The card of the first of a model's names to be listed. With none, it has no rates."""
    model = next(filter(None, map(library.models_by_name().get, names)), None)
    card = Card()
    if model and (prices := library.prices_until(model, day)):
        _read(prices[0 if model.id in REPRICED_ONLY_ON_GEMINI_API else -1], card)
        rates = VERTEX_RATES.get(model.id, {})
    else:
        rates = next(filter(None, map(VERTEX_ONLY_RATES.get, names)), {})
    card.steps |= {bucket: {ANY_LENGTH: rate} for bucket, rate in rates.items()}
    _add_family_terms(card, names[0], day)
    return card


def _read(price: ModelPrice, card: Card) -> None:
    for key, rate in vars(price).items():
        if rate is not None and key == "web_searches_kcount":
            card.web_search = float(rate) / 1000
        elif rate is not None and key.endswith("_mtok"):
            base, tiers = (rate.base, rate.tiers) if isinstance(rate, TieredPrices) else (rate, [])
            bucket = key.removesuffix("_mtok").replace("cache_audio_read", "cache_read_audio")
            card.steps[bucket] = {ANY_LENGTH: float(base)} | {tier.start: float(tier.price) for tier in tiers}


def _add_family_terms(card: Card, name: str, day: str) -> None:
    if NON_GLOBAL_SURCHARGE.match(name):
        card.multipliers["non_global"] = 1.1
    if name.startswith("claude-"):
        card.shares_of_input = {"cache_write": 1.25, "cache_write_1h": 2.0}
        if card.web_search is None:
            card.web_search = 0.01
    elif name.startswith("semantic-ranker-"):
        card.rerank_query = RERANK_QUERY
    elif name.startswith("gemini-"):
        card.multipliers.update(priority=1.8, flex=0.5)
        card.searches_count_once = name.startswith("gemini-2.")
        card.search_results_are_free = bool(FREE_SEARCH_RESULTS.match(name))
        if BILLS_CACHE_WRITES.match(name) and day >= CACHE_WRITES_BILLED_FROM:
            card.shares_of_input = {"cache_write": 1.25}
        if DRAWS_WITH_CACHE.match(name):
            card.shares_of_input = {"cache_read": 0.1}
        if SPEAKS_ONLY.search(name) and "output" in card.steps:
            card.steps.setdefault("output_audio", card.steps["output"])
