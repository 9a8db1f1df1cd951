"""The parts that every API shares, and how they start and stop. Each part is given only those that it needs."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import platformdirs

from gateway.auth.keys import Keyring
from gateway.billing.budgets import Budgets
from gateway.billing.holds import Holds
from gateway.billing.ledger import Ledger
from gateway.billing.limits import Limiter
from gateway.billing.outage import Outage
from gateway.billing.pricing import PriceBook
from gateway.driver import Driver
from gateway.driver.signatures import SignatureStore
from gateway.files import Blobs, Files
from gateway.files.places import place_for
from gateway.guard.identity import IdentityGuard
from gateway.guard.load import Load
from gateway.history.archive import History
from gateway.history.captures import Captures
from gateway.http.lifecycle import Lifecycle
from gateway.media.fetcher import MediaFetcher
from gateway.pipeline import Pipeline
from gateway.pipeline.payments import Payments
from gateway.reloading.models import ReloadedModels
from gateway.reloading.watcher import reloading
from gateway.routing.lanes import Lanes
from gateway.routing.router import Router
from gateway.settings import Settings, SetupError, Source
from gateway.store import StoreError, open_store
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.recorder import Recorder
from gateway.vertex.client import VertexClient
from gateway.vertex.credentials import Credentials, GoogleCredentials
from gateway.vertex.transport import PoolTransport

SWEEP_SECONDS = 1


class Services:
    def __init__(
        self, source: Source, credentials: dict[Path | None, Credentials] | None = None, *, reloads: bool = True
    ) -> None:
        """Raises SetupError. It blocks, to find credentials, but opens nothing.

        One of several workers is given the credentials that were found at the start, and does not watch the file.
        """
        self.source, self._reloads = source, reloads
        self.settings = settings = source.load()
        self.keyring = Keyring(settings)
        self.prices = PriceBook(settings.prices)
        self.media = MediaFetcher(settings.media)

        self.credentials = credentials or {None: own_credentials(settings)}
        """By file. None stands for the gateway's own."""
        own = self.credentials[None]
        self.router = Router(settings, find_project(settings, own))
        for file in self.router.credential_files - self.credentials.keys():
            self.credentials[file] = own if settings.access_token else GoogleCredentials(file)
        self.models = ReloadedModels(settings, self.router, self.prices)
        self.vertex = VertexClient(PoolTransport(), self.credentials, settings.limits)

        self.load = Load(settings.limits, self.keyring)
        self.lanes = Lanes(settings.limits)
        self.metrics = Metrics(settings, self.router, self.load, self.keyring, self.lanes)

        self.store_url = store_url(settings)
        try:
            self.store = open_store(self.store_url)
        except StoreError as error:
            raise SetupError(f"store: {error}.") from None
        self.stored_keys = self.keyring.include(self.store)
        secret = settings.files.secret.get_secret_value() if settings.files.secret else None
        blobs = Blobs(self.store, place_for(settings.files, self.store, own), secret)
        self.files = Files(self.store, blobs, settings.files)
        self.history = History(self.store, settings.history, self.metrics.history_lost)
        self.captures = Captures(self.store, settings.history, self.metrics.history_lost)
        self.recorder = Recorder(self.metrics, self.history if settings.history.enabled else None, self.captures)
        signatures = SignatureStore(self.store, settings.continuity, partial(self.metrics.evicted, "thinking"))
        self.ledger, outage, limits = Ledger(self.store), Outage(), settings.limits
        self.holds = Holds(self.store, self.ledger, limits.lease_seconds)
        self.budgets = Budgets(self.ledger, self.holds, outage, self.keyring, limits.budget_wait_seconds)
        self.limiter = Limiter(self.store, self.ledger, self.budgets, outage, limits.lease_seconds)
        self.pipeline = Pipeline(
            retries=settings.retries,
            keyring=self.keyring,
            identity=IdentityGuard(settings.identity),
            load=self.load,
            limiter=self.limiter,
            payments=Payments(self.keyring, self.load, self.limiter, self.budgets, self.ledger, self.vertex),
            ledger=self.ledger,
            prices=self.prices,
            media=self.media,
            files=self.files,
            vertex=self.vertex,
            recorder=self.recorder,
            lanes=self.lanes,
        )
        self.driver = Driver(self.router, self.pipeline, signatures, settings.labels)
        self.lifecycle = Lifecycle(settings, self.keyring, self.load, self.limiter, self.pipeline, self.captures)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.store.close)
            if self.keyring:
                await self.stored_keys.try_refresh()
            stack.callback(asyncio.create_task(self.stored_keys.follow(self.keyring.__bool__), name="keys").cancel)
            await stack.enter_async_context(self.history.running())
            await stack.enter_async_context(self.captures.running())
            await stack.enter_async_context(self.files.blobs.running())
            stack.push_async_callback(self.holds.close)
            stack.push_async_callback(self.ledger.close)
            stack.callback(asyncio.create_task(self.limiter.renew_leases(), name="leases").cancel)
            stack.callback(asyncio.create_task(self.holds.watch(), name="holds").cancel)
            stack.callback(self.keyring.close)
            stack.enter_context(self.models.applying())
            if self._reloads:
                stack.enter_context(reloading(self.keyring, self.models, self.source, self.settings))
            stack.push_async_callback(self.vertex.close)
            stack.push_async_callback(self.media.close)
            stack.callback(asyncio.create_task(self._sweep(), name="sweep").cancel)
            yield

    async def _sweep(self) -> None:
        while True:
            self.metrics.measure()
            self.media.expire()
            self.keyring.renew_signing_keys()
            self.lifecycle.end_stalled_bodies()
            await asyncio.sleep(SWEEP_SECONDS)


@asynccontextmanager
async def private_services(source: Source, credentials: Credentials | None = None) -> AsyncIterator[Services]:
    """For a command. They have a store of their own and no background work, so they cannot disturb a server."""
    with temporary_folder("This command") as folder:
        source = source.with_flags({"store": f"sqlite:///{folder}/store.db"})
        services = Services(source, {None: credentials} if credentials else None)
        try:
            yield services
        finally:
            await services.vertex.close()
            await services.store.close()


def temporary_folder(purpose: str) -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory(prefix="vertex-gateway-")
    except OSError:
        raise SetupError(f"{purpose} needs a temporary folder. Set TMPDIR to one that can be written.") from None


def own_credentials(settings: Settings) -> Credentials:
    return Credentials(settings.access_token.get_secret_value()) if settings.access_token else GoogleCredentials()


def find_project(settings: Settings, credentials: Credentials) -> str:
    if project := settings.project or credentials.project:
        return project
    raise SetupError(
        "No Google Cloud project is set, and the credentials name none.\n"
        "Set GOOGLE_CLOUD_PROJECT to its id, or run `gcloud config set project ID`."
    )


def store_url(settings: Settings) -> str:
    return settings.store or f"sqlite:///{platformdirs.user_state_path('vertex-gateway') / 'store.db'}"
