"""List prices: genai-prices' figures, with what Vertex's pricing page says otherwise or in addition."""

import re
from collections.abc import Sequence
from typing import Any

from gateway.billing.pricing import library
from gateway.billing.pricing.card import ANY_LENGTH, Card

# genai-prices has one entry for Vertex and the Gemini API together. These are where the two differ.
VERTEX_RATES = {
    "gemini-2.0-flash": {
        "input": 0.15, "output": 0.6, "input_audio": 1.0, "cache_read": 0.0375, "cache_read_audio": 0.25,
    },
}  # fmt: skip
REPRICED_ONLY_ON_GEMINI_API = ("gemini-2.5-pro", "gemini-2.5-flash")

NON_GLOBAL_SURCHARGE = re.compile(
    r"claude-(?![23]|4-(opus|sonnet)|(opus|sonnet)-4(-[01])?($|@|-\d{8}))"  # Claude 4.5 and later.
    r"|gemini-(?![12]\.|live-2|embedding|omni|.*preview)"  # Generally available Gemini 3 and later.
)
SPEAKS_ONLY = re.compile(r"-tts|-live-translate")
DRAWS_WITH_CACHE = re.compile(r"gemini-(3.*-image|nano-banana)")


def listed_card(names: Sequence[str], day: str) -> Card:
    """The card of the first of a model's names to be listed. With none, it has no rates."""
    models_by_name, periods_by_model = library.tables()
    model = next((models_by_name[name] for name in names if name in models_by_name), "")
    periods = [rates for start, rates in periods_by_model.get(model, ()) if start <= day] or [{}]
    card = _read(periods[0 if model in REPRICED_ONLY_ON_GEMINI_API else -1])
    for bucket, rate in VERTEX_RATES.get(model, {}).items():
        card.steps[bucket] = {ANY_LENGTH: rate}
    _add_family_terms(card, names[0])
    return card


def _read(listed: dict[str, Any]) -> Card:
    card = Card()
    for key, steps in listed.items():
        if key == "web_searches_kcount":
            card.web_search = steps[0][1] / 1000
        elif key.endswith("_mtok"):
            card.steps[key.removesuffix("_mtok").replace("cache_audio_read", "cache_read_audio")] = dict(steps)
    return card


def _add_family_terms(card: Card, name: str) -> None:
    if NON_GLOBAL_SURCHARGE.match(name):
        card.multipliers["non_global"] = 1.1
    if name.startswith("claude-"):
        card.shares_of_input = {"cache_write": 1.25, "cache_write_1h": 2.0}
        if card.web_search is None:
            card.web_search = 0.01
    elif name.startswith("gemini-"):
        card.multipliers.update(priority=1.8, flex=0.5)
        card.searches_count_once = name.startswith("gemini-2.")
        if DRAWS_WITH_CACHE.match(name):
            card.shares_of_input = {"cache_read": 0.1}
        if SPEAKS_ONLY.search(name) and "output" in card.steps:
            card.steps.setdefault("output_audio", card.steps["output"])
