"""One model's prices on one day, and the arithmetic on them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from adapters.core import Usage
from gateway.settings.prices import Price, TokenRates

ANY_LENGTH = -1
Steps = dict[int, float]
"""A rate per million tokens, by the number of input tokens above which it holds."""
FIXED_MULTIPLIERS = {"deferred": 0.5, "fast": 2.0}
"""These tiers cost the same multiple on every model that has them, whoever set its price."""


@dataclass
class Card:
    steps: dict[str, Steps] = field(default_factory=dict)
    shares_of_input: dict[str, float] = field(default_factory=dict)
    """For buckets with no rate of their own."""
    multipliers: dict[str, float] = field(default_factory=lambda: {"non_global": 1.0, "provisioned": 1.0})
    web_search: float | None = None
    rerank_query: float | None = None
    searches_count_once: bool = False
    """The model bills a grounded prompt, however many searches it made."""
    search_results_are_free: bool = False

    def override(self, price: Price) -> None:
        long = price.long_context
        for bucket in TokenRates.model_fields:
            if (rate := getattr(price, bucket)) is not None:
                self.steps[bucket] = {ANY_LENGTH: rate}
            if long and (rate := getattr(long, bucket)) is not None:
                base = {above: old for above, old in self.steps.get(bucket, {}).items() if above == ANY_LENGTH}
                self.steps[bucket] = {**base, long.above: rate}
        for name in ("non_global", "priority", "flex", "provisioned"):
            if (multiplier := getattr(price, f"{name}_multiplier")) is not None:
                self.multipliers[name] = multiplier
        if price.web_search is not None:
            self.web_search = price.web_search
        if price.rerank_query is not None:
            self.rerank_query = price.rerank_query

    @property
    def is_priced(self) -> bool:
        return bool(self.bands) or self.rerank_query is not None

    @cached_property
    def bands(self) -> list[tuple[int, dict[str, float]]]:
        """The rates above each number of input tokens, longest first. Empty if input has no price."""
        if ANY_LENGTH not in self.steps.get("input", {}):
            return []
        rates: dict[str, float] = {}
        bands = []
        for above in sorted({above for steps in self.steps.values() for above in steps}):
            rates |= {bucket: steps[above] for bucket, steps in self.steps.items() if above in steps}
            derived = {bucket: share * rates["input"] for bucket, share in self.shares_of_input.items()}
            bands.append((above, derived | rates))
        return bands[::-1]

    def cost(self, location: str, usage: Usage) -> float | None:
        if usage.rerank_queries:
            return self._ranking_cost(location, usage.rerank_queries)
        free = usage.search_results if self.search_results_are_free else 0
        for above, rates in self.bands:
            if usage.input > above:
                try:
                    dollars = (_input_cost(rates, usage, free) + _output_cost(rates, usage)) / 1e6
                    if usage.tier:
                        dollars *= self._tiers[usage.tier]
                except KeyError:
                    return None
                if location != "global":
                    dollars *= self.multipliers["non_global"]
                if not usage.web_searches:
                    return dollars
                if self.web_search is not None:
                    return dollars + self.web_search * (1 if self.searches_count_once else usage.web_searches)
                break
        return None

    def ceiling(self, location: str, usage: Usage) -> float:
        """The most that these totals can cost, whatever their modalities and whatever the cache does."""
        if usage.rerank_queries:
            return self._ranking_cost(location, usage.rerank_queries) or 0
        rates = [(dearest_in, dearest_out) for above, dearest_in, dearest_out in self._dearest if usage.input > above]
        dollars = max([usage.input * each[0] + usage.output * each[1] for each in rates], default=0) / 1e6
        dollars *= max(1, self.multipliers["provisioned"], self._tiers.get(usage.tier or "", 1))
        if location != "global":
            dollars *= self.multipliers["non_global"]
        searches = min(usage.web_searches, 1) if self.searches_count_once else usage.web_searches
        return dollars + searches * (self.web_search or 0)

    def _ranking_cost(self, location: str, queries: int) -> float | None:
        if self.rerank_query is None:
            return None
        return queries * self.rerank_query * (1 if location == "global" else self.multipliers["non_global"])

    @cached_property
    def _tiers(self) -> dict[str, float]:
        return FIXED_MULTIPLIERS | self.multipliers

    @cached_property
    def _dearest(self) -> list[tuple[int, float, float]]:
        """The highest rates for input and for output in each band."""

        def highest(rates: dict[str, float], *, is_output: bool) -> float:
            return max([rate for name, rate in rates.items() if name.startswith("output") == is_output], default=0)

        return [(above, highest(rates, is_output=False), highest(rates, is_output=True)) for above, rates in self.bands]

    def describe(self) -> dict[str, Any] | None:
        if not self.is_priced:
            return None
        (_, base), *longer = reversed(self.bands or [(ANY_LENGTH, {})])
        shown: dict[str, Any] = dict(base)
        if longer:
            shown["long_context"] = [{"above": above, **rates} for above, rates in longer]
        if self.web_search is not None:
            shown["web_search"] = self.web_search
        if self.rerank_query is not None:
            shown["rerank_query"] = self.rerank_query
        return shown | {f"{name}_multiplier": value for name, value in self.multipliers.items() if value != 1}


def _input_cost(rates: dict[str, float], usage: Usage, free: int) -> float:
    """A share of the input that has no rate of its own is plain input."""
    rest, audio, cost = usage.input - free, usage.input_audio, 0.0
    if usage.cache_read and "cache_read" in rates:
        rest -= usage.cache_read
        audio -= usage.cache_read_audio
        cost += (usage.cache_read - usage.cache_read_audio) * rates["cache_read"]
        cost += usage.cache_read_audio * rates.get("cache_read_audio", rates["cache_read"])
    if usage.cache_write:
        rest -= usage.cache_write
        rate = rates.get("cache_write", rates["input"])
        cost += (usage.cache_write - usage.cache_write_1h) * rate
        cost += usage.cache_write_1h * rates.get("cache_write_1h", rate)
    media = (("input_audio", audio), ("input_image", usage.input_image), ("input_video", usage.input_video))
    for bucket, count in media:
        if count > 0 and rest > 0 and bucket in rates:
            cost += min(count, rest) * rates[bucket]  # Any more was read from the cache.
            rest -= count
    return cost + max(rest, 0) * rates["input"]


def _output_cost(rates: dict[str, float], usage: Usage) -> float:
    """Raises KeyError for output with no rate: media may cost many times what text does."""
    rest, cost = usage.output, 0.0
    for bucket, count in (
        ("output_audio", usage.output_audio),
        ("output_image", usage.output_image),
        ("output_video", usage.output_video),
    ):
        if count:
            cost += count * rates[bucket]
            rest -= count
    return cost + rest * rates["output"] if rest > 0 else cost
