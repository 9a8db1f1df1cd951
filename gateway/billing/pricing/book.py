"""Finds a model's prices by its upstream id."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from adapters.core import Usage
from gateway.billing.periods import DAY, day_name
from gateway.billing.pricing import library
from gateway.billing.pricing.card import Card
from gateway.billing.pricing.listing import listed_card
from gateway.context import Charge
from gateway.settings.prices import Price

MAX_ID_LENGTH = 256
# Endings that name a release of a model. Any other, such as `-lite` or `-cyber`, names another model.
RELEASE = re.compile(r"(@[\w-]+|-(\d{3}|\d{8}|\d\d-\d\d|\d\d-20\d\d|preview|latest|customtools))$")
DASHED_CLAUDE_DATE = re.compile(r"^(claude-.+)-(20\d{6})$")


class PriceBook:
    """List prices and the operator's own. What has no price gives None, never zero."""

    def __init__(self, overrides: Mapping[str, Price], clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        library.models_by_name()  # Now, or the first request would wait for it.
        self._card_on = lru_cache(maxsize=512)(self._make_card)
        self.set_overrides(overrides)

    def set_overrides(self, overrides: Mapping[str, Price]) -> None:
        self._overrides = {
            DASHED_CLAUDE_DATE.sub(r"\1@\2", _names(model_id)[0]): price for model_id, price in overrides.items()
        }
        self._card_on.cache_clear()

    def cost(self, model_id: str, location: str, usage: Usage) -> float | None:
        return self._card(model_id).cost(location, usage)

    def charge(self, model_id: str, location: str, usage: Usage) -> Charge:
        cost = self.cost(model_id, location, usage)
        return Charge(usage, cost, self.least_cost(model_id, location, usage) if cost is None else cost)

    def least_cost(self, model_id: str, location: str, usage: Usage) -> float:
        """The cost, as far as it is known: what has no price is taken as plain text at the standard tier."""
        plain = replace(usage, output_audio=0, output_image=0, output_video=0, web_searches=0)
        for known in (usage, plain, replace(plain, tier=None), replace(plain, tier=None, output=0)):
            if (cost := self.cost(model_id, location, known)) is not None:
                return cost
        return 0

    def ceiling(self, model_id: str, location: str, usage: Usage) -> float:
        return self._card(model_id).ceiling(location, usage)

    def knows(self, model_id: str) -> bool:
        return self._card(model_id).is_priced

    def rates(self, model_id: str) -> dict[str, Any] | None:
        """Today's rates at `global`, in the names and units that `Price` has for them."""
        return self._card(model_id).describe()

    def _card(self, model_id: str) -> Card:
        if len(model_id) > MAX_ID_LENGTH:
            return Card()
        return self._card_on(model_id, int(self._clock() // DAY))

    def _make_card(self, model_id: str, day: int) -> Card:
        names = _names(model_id)
        card = listed_card(names, day_name(day))
        for name in reversed(names):
            if name in self._overrides:
                card.override(self._overrides[name])
        return card


def _names(model_id: str) -> list[str]:
    """The id without its publisher, then without each ending that names a release."""
    names = [model_id.strip().lower().rpartition("/")[2]]
    while release := RELEASE.search(names[-1]):
        names.append(names[-1][: release.start()])
    return names
