"""What the gateway counts. Every label comes from a bounded set, whatever clients send."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from adapters.core.errors import ApiError
from adapters.core.usage import Usage
from gateway.auth.keys import Keyring
from gateway.context import RequestContext
from gateway.guard.load import Load
from gateway.routing.router import Router
from gateway.settings.root import Settings
from gateway.telemetry.instruments import Counter, Gauge, Histogram, Instrument, Labels, Merged, Snapshot
from gateway.telemetry.outcome import PROVIDER, code_of, gen_ai_operation, status_of
from gateway.telemetry.sharing import SharedFolder
from gateway.vertex.targets import Target

MAX_ERROR_CODES = 128
_TARGET = ("model", "location")
_CALL = ("gen_ai_operation_name", "gen_ai_provider_name", "gen_ai_request_model", "gen_ai_response_model", "location")


def _tokens(kind: str, meaning: str) -> Counter:
    return Counter(f"gen_ai_client_inference_usage_{kind}_tokens_total", meaning, _CALL)


class Metrics:
    def __init__(self, settings: Settings, router: Router, load: Load, keyring: Keyring) -> None:
        self._router = router
        self._codes: set[str] = set()
        self._shared: SharedFolder | None = None
        # With no locations configured, a native path may name any.
        self._locations = {"global", *settings.locations}
        self._locations.update(place.location for alias in settings.models.values() for place in alias.targets)
        self._locations.update(place for model in router.catalog.listed("") for place in model.profile.locations or ())

        self.requests = Counter(
            "gateway_requests_total", "Requests that have ended.", ("operation", "model", "status", "error_type")
        )
        self.duration = Histogram(
            "gen_ai_client_inference_duration_seconds",
            "From arrival to the end, for requests that went to Vertex.",
            (*_CALL, "error_type"),
            first=0.01,
            doublings=16,
        )
        self.first_chunk = Histogram(
            "gen_ai_client_inference_time_to_first_chunk_seconds",
            "From arrival to a stream's first output.",
            _CALL,
            first=0.01,
            doublings=14,
        )
        self.overhead = Histogram(
            "gateway_overhead_seconds",
            "The part of a request during which no call was with Vertex or waiting to try again.",
            ("operation",),
            first=0.000125,
            doublings=14,
        )
        self.input = _tokens("input", "Input tokens, cached ones included.")
        self.output = _tokens("output", "Output tokens, reasoning included.")
        self.cache_read = _tokens("cache_read_input", "Input tokens read from a prompt cache.")
        self.cache_write = _tokens("cache_write_input", "Input tokens written to a prompt cache.")
        self.reasoning = _tokens("reasoning_output", "Output tokens spent on reasoning.")
        self.cost = Counter("gateway_cost_usd_total", "Cost at the known prices, in US dollars.", _TARGET)
        self.unpriced = Counter("gateway_unpriced_requests_total", "Requests whose price is unknown.", _TARGET)
        self.estimated = Counter("gateway_estimated_requests_total", "Requests whose usage is an estimate.", _TARGET)
        self.retries = Counter("gateway_retries_total", "Attempts that followed a failed one.", ("model",))
        self.failures = Counter("gateway_upstream_failures_total", "Attempts that failed.", (*_TARGET, "status"))
        self.misses = Counter("gateway_continuity_misses_total", "Turns whose signed thinking was lost or rejected.")
        self.tasks = Counter("gateway_tasks_finished_total", "Background tasks that have ended.", ("status",))
        self.tasks.values.update({("completed",): 0, ("failed",): 0})  # A rate misses a series' first step.
        self.evictions = Counter("gateway_store_evictions_total", "Conversations evicted from a full store.", ("kind",))
        self.evictions.values.update({("responses",): 0, ("thinking",): 0})
        self.dropped_lines = Counter("gateway_log_lines_dropped_total", "Log lines that standard output did not take.")
        self._totals = [each for each in vars(self).values() if isinstance(each, Instrument)]
        self._gauges: list[Instrument] = [
            Gauge("gateway_target_healthy", "0 from a cool-down until a probe succeeds.", self._health, _TARGET, min),
            Gauge("gateway_requests_in_flight", "Requests being served.", lambda: {(): len(load.requests)}),
            Gauge("gateway_request_bytes_in_flight", "The memory that they hold.", lambda: {(): load.bytes}),
            Gauge("gateway_asyncio_tasks", "Live asyncio tasks.", lambda: {(): len(asyncio.all_tasks())}),
            Gauge("gateway_workers", "Worker processes that are running.", lambda: {(): 1}),
            Gauge(
                "gateway_settings_reload_failed",
                "1 while the settings file has a mistake, or cannot be read.",
                lambda: {(): int(keyring.keys.reload_failed)},
                combine=max,
            ),
        ]

    def record(self, context: RequestContext, seconds: float) -> None:
        operation, target = context.operation, context.target
        model = context.route.label if context.route else ""
        error = self._error_type(context.error) if context.error else ""
        self.requests.values[operation, model, str(status_of(context)), error] += 1
        if target is None:
            return
        served = self._target_labels(target)
        call = (gen_ai_operation(operation, target.model), PROVIDER, model, *served)
        self.duration.observe((*call, error), seconds)
        self.overhead.observe((operation,), max(seconds - context.upstream_seconds, 0))
        if context.streamed and context.first_output:
            self.first_chunk.observe(call, context.first_output - context.started)
        if context.usage:
            self._record_usage(context.usage, context.cost, call, served)
        if failures := context.failures:
            for failed, failure in failures:
                self.failures.values[(*self._target_labels(failed), str(failure.status))] += 1
            # Not from `attempts`, which also counts the calls of a request that needs several.
            gave_up = failures[-1][1] is context.error
            self.retries.values[model,] += min(len(failures) - gave_up, context.attempts - 1)
        if context.continuity_misses:
            self.misses.values[()] += context.continuity_misses

    def task_finished(self, status: str) -> None:
        """`status` is one of a task's few final states."""
        self.tasks.values[status,] += 1

    def evicted(self, kind: str, conversations: int) -> None:
        self.evictions.values[kind,] += conversations

    async def scrape(self) -> bytes:
        """Every worker's metrics, in Prometheus's text format."""
        snapshots = await self._shared.gather() if self._shared else [self._snapshot(self._totals + self._gauges)]
        return await asyncio.to_thread(Merged(self._totals + self._gauges, snapshots).render)

    @asynccontextmanager
    async def shared_through(self, folder: Path) -> AsyncIterator[None]:
        """Join the other workers that use this folder."""
        self._shared = SharedFolder(folder, lambda: (self._snapshot(self._totals), self._snapshot(self._gauges)))
        async with self._shared.publishing():
            yield

    def _snapshot(self, instruments: Sequence[Instrument]) -> Snapshot:
        return {each.name: each.read() for each in instruments}

    def _record_usage(self, usage: Usage, cost: float | None, call: Labels, served: Labels) -> None:
        self.input.values[call] += usage.input
        self.output.values[call] += usage.output
        self.cache_read.values[call] += usage.cache_read
        self.cache_write.values[call] += usage.cache_write
        self.reasoning.values[call] += usage.reasoning
        if cost is None:
            self.unpriced.values[served] += 1
        else:
            self.cost.values[served] += cost
        if usage.estimated:
            self.estimated.values[served] += 1

    def _target_labels(self, target: Target) -> Labels:
        return target.model.entry or "other", target.location if target.location in self._locations else "other"

    def _error_type(self, error: ApiError) -> str:
        code = code_of(error)
        if len(self._codes) < MAX_ERROR_CODES:
            self._codes.add(code)
        return code if code in self._codes else "other"

    def _health(self) -> dict[Labels, float]:
        health: dict[Labels, float] = {}
        for target in self._router.known_targets:
            labels = self._target_labels(target)
            health[labels] = min(health.get(labels, 1), int(not target.cool_until))
        return health
