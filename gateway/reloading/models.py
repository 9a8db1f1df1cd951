"""Carries reloaded aliases and prices from the thread that reads them to the event loop that uses them."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from gateway.billing.pricing import PriceBook
from gateway.routing.aliases import AliasError
from gateway.routing.router import Router
from gateway.settings import Settings
from gateway.settings.prices import Price
from gateway.settings.routing import Alias


class ModelSettings(NamedTuple):
    aliases: Mapping[str, Alias]
    prices: Mapping[str, Price]


class ReloadedModels:
    def __init__(self, settings: Settings, router: Router, prices: PriceBook) -> None:
        self._router, self._prices = router, prices
        self._credential_files = router.credential_files
        self.latest = self._applied = ModelSettings(settings.models, settings.prices)
        self._loop: asyncio.AbstractEventLoop | None = None

    def check(self, settings: Settings) -> None:
        """Raises AliasError. `settings` has the locations and profiles that the gateway started with."""
        if new := Router(settings, self._router.project).credential_files - self._credential_files:
            name = next(
                name for name, alias in settings.models.items() for to in alias.targets if to.credentials in new
            )
            raise AliasError(name, advice="a new credentials file is read only at the start. Restart the gateway.")

    def accept(self, settings: Settings) -> None:
        self.replace(ModelSettings(settings.models, settings.prices))

    def replace(self, models: ModelSettings) -> None:
        """From any thread."""
        self.latest = models
        if loop := self._loop:
            with suppress(RuntimeError):  # It has just closed.
                loop.call_soon_threadsafe(self._apply)

    @contextmanager
    def applying(self) -> Iterator[None]:
        self._loop = asyncio.get_running_loop()
        self._apply()
        try:
            yield
        finally:
            self._loop = None

    def _apply(self) -> None:
        latest = self.latest
        if latest.aliases != self._applied.aliases:
            self._router.set_aliases(latest.aliases)
        if latest.prices != self._applied.prices:
            self._prices.set_overrides(latest.prices)
        self._applied = latest
