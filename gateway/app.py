"""The ASGI application, and the only module that knows every API."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware

from gateway.apis.batches.demand import sharing_demand
from gateway.apis.batches.driver import BatchDriver
from gateway.apis.batches.message_routes import MessageBatchesApi
from gateway.apis.batches.routes import BatchesApi
from gateway.apis.batches.service import Batches
from gateway.apis.capacity.routes import CapacityApi
from gateway.apis.chat.routes import ChatApi
from gateway.apis.completions.routes import CompletionsApi
from gateway.apis.console.routes import ConsoleApi
from gateway.apis.embeddings.routes import EmbeddingsApi
from gateway.apis.explain.routes import ExplainApi
from gateway.apis.files.routes import FilesApi
from gateway.apis.health.routes import HealthApi
from gateway.apis.images.routes import ImagesApi
from gateway.apis.interactions.polling import TaskDriver
from gateway.apis.interactions.routes import InteractionsApi
from gateway.apis.interactions.service import Tasks
from gateway.apis.interactions.task_routes import TasksApi
from gateway.apis.keys.routes import KeysApi
from gateway.apis.messages.routes import MessagesApi
from gateway.apis.models.routes import ModelsApi
from gateway.apis.native.routes import NativeApi
from gateway.apis.requests.routes import RequestsApi
from gateway.apis.rerank.routes import RerankApi
from gateway.apis.responses.archive import StoredResponses
from gateway.apis.responses.routes import ResponsesApi
from gateway.apis.speech.routes import SpeechApi
from gateway.apis.transcriptions.routes import TranscriptionsApi
from gateway.apis.usage.routes import UsageApi
from gateway.http import Endpoint
from gateway.http.application import Application
from gateway.http.sending import EXPOSED_HEADERS
from gateway.jobs import JobDriver, Poller
from gateway.services import Services
from gateway.settings import Source


def create_app(services: Services | None = None) -> Application:
    """With no services, it reads `GATEWAY_CONFIG` and the environment, and writes the log itself."""
    writes_log = services is None
    if services is None:
        file = os.environ.get("GATEWAY_CONFIG")
        services = Services(Source(Path(file) if file else None))
    settings, store, router = services.settings, services.store, services.router
    tasks = Tasks(settings.tasks, store, router, services.pipeline, services.metrics.task_finished)
    endpoints = _endpoints(services, tasks)
    batches = Batches(store, services.files, router, services.lifecycle, endpoints)  # Its lines are served by those.
    endpoints += (*BatchesApi(batches).endpoints(), *MessageBatchesApi(batches).endpoints())
    drivers: list[JobDriver] = [TaskDriver(tasks), BatchDriver(batches)]

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            if writes_log:
                stack.enter_context(services.recorder.exporting(log_requests=settings.log_requests))
            await stack.enter_async_context(services.running())
            for driver in drivers:
                await stack.enter_async_context(Poller(driver, settings.tasks.poll_seconds).running())
            stack.enter_context(sharing_demand(store, services.lanes))
            yield

    app = Application(services.lifecycle, endpoints, lifespan)
    if origins := settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=EXPOSED_HEADERS,
        )
    return app


def create_operations_app(services: Services) -> Application:
    """What the operations port serves, to anyone who can reach it."""
    return Application(services.lifecycle, _health_api(services).open_endpoints())


def _endpoints(services: Services, tasks: Tasks) -> list[Endpoint]:
    """Those of every API but the batches, which are built on them."""
    settings, router, pipeline = services.settings, services.router, services.pipeline
    fronts, others = conversation_apis(services), other_model_endpoints(services)
    apis = (  # Paths with parameters are tried in order, so the busiest come first.
        *fronts.values(),
        NativeApi(router, pipeline, settings.labels, settings.embedding_concurrency),
        InteractionsApi(tasks),
        TasksApi(tasks),
        FilesApi(services.files),
        ModelsApi(router),
        UsageApi(services.store, services.ledger, services.keyring, router),
        RequestsApi(services.history, services.captures, services.keyring),
        CapacityApi(router, services.lanes),
        KeysApi(services.keyring, services.stored_keys),
        ExplainApi(services.driver, fronts, others),
        _health_api(services),
        ConsoleApi(),
    )
    return [*(each for api in apis for each in api.endpoints()), *others]


def _health_api(services: Services) -> HealthApi:
    return HealthApi(services.load, services.metrics, services.ledger, services.keyring)


def other_model_endpoints(services: Services) -> list[Endpoint]:
    """Those that call a model with no conversation."""
    parts = services.router, services.pipeline, services.settings.labels
    embeddings = EmbeddingsApi(services.router, services.pipeline, services.settings.embedding_concurrency)
    apis = embeddings, ImagesApi(*parts), SpeechApi(*parts), TranscriptionsApi(*parts), RerankApi(*parts)
    return [endpoint for api in apis for endpoint in api.endpoints()]


def conversation_apis(services: Services) -> dict[str, ChatApi | ResponsesApi | MessagesApi | CompletionsApi]:
    on_evict = partial(services.metrics.evicted, "responses")
    stored = StoredResponses(services.store, services.load, services.settings.responses, on_evict)
    driver = services.driver
    return {
        "chat": ChatApi(driver),
        "responses": ResponsesApi(driver, stored),
        "messages": MessagesApi(driver),
        "completions": CompletionsApi(driver),
    }
