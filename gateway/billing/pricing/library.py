"""Finds a model among genai-prices' bundled entries."""

from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec, module_from_spec

from genai_prices.types import ModelInfo, ModelPrice, Provider, StartDateConstraint


def spellings(clause: object) -> Iterator[str]:
    """The names that a matching rule spells out. The rule itself would also take models that it never met."""
    for field, value in vars(clause).items():
        if isinstance(value, list):
            for part in value:
                yield from spellings(part)
        elif field != "regex":
            yield value.rpartition("/")[2]


@cache
def models_by_name() -> dict[str, ModelInfo]:
    providers = {provider.id: provider for provider in _providers()}
    return {
        name: model
        for provider in (providers["anthropic"], providers["google"])  # The first serves where Google's lacks a Claude.
        for model in provider.models
        for name in (model.id.rpartition("/")[2], *spellings(model.match))
        if provider.find_model(name) is model
    }


def _providers() -> list[Provider]:
    """From a copy of their module. If it were imported, every provider's table would stay in memory."""
    spec = find_spec("genai_prices.data")
    assert spec and spec.loader
    spec.loader.exec_module(data := module_from_spec(spec))
    return list(data.providers)


def prices_until(model: ModelInfo, day: str) -> list[ModelPrice]:
    """From the first to that day's. There are none for a price that goes by the time of day."""
    if isinstance(model.prices, ModelPrice):
        return [model.prices]
    starts = [each.constraint for each in model.prices]
    if not all(start is None or isinstance(start, StartDateConstraint) for start in starts):
        return []
    return [each.prices for each in model.prices if str(getattr(each.constraint, "start_date", "")) <= day]
