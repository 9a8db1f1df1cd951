"""genai-prices' bundled entries for Google, as plain tables."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, StartDateConstraint, TieredPrices

from gateway.billing.pricing.card import ANY_LENGTH


def spellings(clause: object) -> Iterator[str]:
    """The names that a matching rule spells out. The rule itself would also take models that it never met."""
    for field, value in vars(clause).items():
        if isinstance(value, list):
            for part in value:
                yield from spellings(part)
        elif field != "regex":
            yield value.rpartition("/")[2]


def steps(price: ModelPrice) -> dict[str, list[tuple[int, float]]]:
    """Each rate, as pairs of a number of input tokens and the price above that number."""
    return {
        key: [(ANY_LENGTH, float(rate.base)), *((tier.start, float(tier.price)) for tier in rate.tiers)]
        if isinstance(rate, TieredPrices)
        else [(ANY_LENGTH, float(rate))]
        for key, rate in vars(price).items()
        if rate is not None
    }


def periods(model: ModelInfo) -> list[tuple[str, Any]]:
    """Pairs of a first day and its rates. There are none for a price that goes by the time of day."""
    if isinstance(model.prices, ModelPrice):
        return [("", steps(model.prices))]
    found = []
    for price in model.prices:
        if price.constraint is None:
            found.append(("", steps(price.prices)))
        elif isinstance(price.constraint, StartDateConstraint):
            found.append((price.constraint.start_date.isoformat(), steps(price.prices)))
        else:
            return []
    return found


@cache
def tables() -> tuple[dict[str, str], dict[str, list[tuple[str, Any]]]]:
    """The model that each name means, and each model's periods."""
    providers = {provider.id: provider for provider in get_snapshot().providers}
    names, models = {}, {}
    # Anthropic's own list serves for a Claude model that Google's lacks.
    for provider in (providers["anthropic"], providers["google"]):
        for model in provider.models:
            models[model.id] = periods(model)
            for name in (model.id.rpartition("/")[2], *spellings(model.match)):
                if provider.find_model(name) is model:
                    names[name] = model.id
    return names, models
