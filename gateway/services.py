"""The parts of a running gateway, and how they start and stop."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import platformdirs

from gateway.apis.interactions.service import Tasks
from gateway.apis.responses.archive import StoredResponses
from gateway.auth.keys import Keyring
from gateway.auth.reloading import reloading
from gateway.billing.ledger import Ledger
from gateway.billing.limits import Limiter
from gateway.billing.pricing import PriceBook
from gateway.context import RequestContext
from gateway.driver.signatures import SignatureStore
from gateway.guard.identity import IdentityGuard
from gateway.guard.load import Load
from gateway.media.fetcher import MediaFetcher
from gateway.routing.router import Router
from gateway.settings.root import Settings
from gateway.settings.source import SetupError, Source
from gateway.store import StoreError, open_store
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.recorder import Recorder
from gateway.vertex.client import VertexClient
from gateway.vertex.credentials import Credentials, GoogleCredentials
from gateway.vertex.transport import PoolTransport

log = logging.getLogger(__name__)


class Services:
    def __init__(
        self,
        source: Source,
        credentials: dict[Path | None, Credentials] | None = None,
        *,
        reloads: bool = True,
    ) -> None:
        """Raises SetupError. It blocks, to find credentials, but opens nothing.

        One of several workers is given the credentials that were found at the start, and does not reload keys itself.
        """
        self.source, self._reloads = source, reloads
        self.settings = settings = source.load()
        self.keyring = Keyring(settings)
        self.identity = IdentityGuard(settings.identity)
        self.prices = PriceBook(settings.prices)
        self.media = MediaFetcher(settings.media)

        self.credentials = credentials or {None: own_credentials(settings)}
        """By file. None stands for the gateway's own."""
        own = self.credentials[None]
        self.router = Router(settings, find_project(settings, own))
        for file in self.router.credential_files - self.credentials.keys():
            self.credentials[file] = own if settings.access_token else GoogleCredentials(file)
        self.vertex = VertexClient(PoolTransport(), self.credentials, settings.limits)

        self.load = Load(settings.limits)
        self.metrics = Metrics(settings, self.router, self.load, self.keyring)
        self.recorder = Recorder(self.metrics)

        self.store_url = store_url(settings)
        try:
            self.store = open_store(self.store_url)
        except StoreError as error:
            raise SetupError(f"store: {error}.") from None
        self.signatures = SignatureStore(self.store, settings.continuity, partial(self.metrics.evicted, "thinking"))
        self.responses = StoredResponses(self.store, settings.responses, partial(self.metrics.evicted, "responses"))
        self.ledger = Ledger(self.store)
        self.limiter = Limiter(self.store, self.ledger)
        self.tasks = Tasks(self)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.store.close)
            stack.push_async_callback(self.ledger.close)
            await stack.enter_async_context(self.limiter.renewing())
            if self._reloads:
                stack.enter_context(reloading(self.keyring, self.source, self.settings))
            stack.push_async_callback(self.vertex.close)
            stack.push_async_callback(self.media.close)
            await stack.enter_async_context(self.tasks.running())
            yield

    def account(self, context: RequestContext) -> None:
        """Called once for each request, when it has ended."""
        self.limiter.release(context)
        self.ledger.record(context)
        self.recorder.record(context)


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
