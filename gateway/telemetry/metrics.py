"""What the gateway counts. Every label comes from a bounded set, whatever clients send."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from adapters.core import ApiError
from gateway.auth.keys import Keyring
from gateway.context import Charge, RequestContext
from gateway.guard.load import Load
from gateway.routing.lanes import Lanes
from gateway.routing.router import Router
from gateway.settings import Settings
from gateway.telemetry.outcome import PROVIDER, code_of, gen_ai_operation, status_of
from gateway.vertex.targets import Target

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
MAX_ERROR_CODES = 128
_TARGET = ("model", "location")
_CALL = ("gen_ai_operation_name", "gen_ai_provider_name", "gen_ai_request_model", "gen_ai_response_model", "location")
_GEN_AI = "gen_ai_client_inference"
_TOKENS = [
    ("input", "input", "Input tokens, cached ones included."),
    ("output", "output", "Output tokens, reasoning included."),
    ("cache_read", "cache_read_input", "Input tokens read from a prompt cache."),
    ("cache_write", "cache_write_input", "Input tokens written to a prompt cache."),
    ("reasoning", "reasoning_output", "Output tokens spent on reasoning."),
]


class Metrics:
    """Each counter and histogram is kept as a function from its labels to its series, which is quicker to look up."""

    def __init__(self, settings: Settings, router: Router, load: Load, keyring: Keyring, lanes: Lanes) -> None:
        self._registry = CollectorRegistry()
        self._router, self._lanes = router, lanes
        self._codes: set[str] = set()
        self._targets: set[tuple[str, str]] = set()
        # With no locations configured, a native path may name any.
        self._locations = {"global", *settings.locations}
        self._locations.update(place for model in router.catalog.listed("") for place in model.profile.locations or ())

        def counter(name: str, meaning: str, *labels: str) -> Callable[..., Counter]:
            return cache(Counter(name, meaning, labels, registry=self._registry).labels)

        def gauge(name: str, meaning: str, mode: Any, *labels: str) -> Gauge:
            return Gauge(name, meaning, labels, registry=self._registry, multiprocess_mode=mode)

        def histogram(name: str, meaning: str, first: float, doublings: int, *labels: str) -> Callable[..., Histogram]:
            buckets = [first * 2**step for step in range(doublings + 1)]
            return cache(Histogram(name, meaning, labels, buckets=buckets, registry=self._registry).labels)

        self._requests = counter(
            "gateway_requests_total", "Requests that have ended.", "operation", "model", "status", "error_type"
        )
        meaning = "Tries at the lines of batches. A line that waits out an error has several."
        self._batch_tries = counter("gateway_batch_tries_total", meaning, "operation", "model", "status", "error_type")
        meaning = "From arrival to the end, for requests that went to Vertex."
        self._duration = histogram(f"{_GEN_AI}_duration_seconds", meaning, 0.01, 16, *_CALL, "error_type")
        meaning = "From arrival to a stream's first output."
        self._first_chunk = histogram(f"{_GEN_AI}_time_to_first_chunk_seconds", meaning, 0.01, 14, *_CALL)
        meaning = "The part of a request during which no call was with Vertex, or waiting to go."
        self._overhead = histogram("gateway_overhead_seconds", meaning, 0.000125, 14, "operation")
        self._tokens = {
            field: counter(f"{_GEN_AI}_usage_{kind}_tokens_total", meaning, *_CALL) for field, kind, meaning in _TOKENS
        }
        self._cost = counter("gateway_cost_usd_total", "Cost at the known prices, in US dollars.", *_TARGET)
        self._unpriced = counter("gateway_unpriced_requests_total", "Requests whose price is unknown.", *_TARGET)
        self._estimated = counter("gateway_estimated_requests_total", "Requests whose usage is an estimate.", *_TARGET)
        self._retries = counter("gateway_retries_total", "Attempts that followed a failed one.", "model")
        self._failures = counter("gateway_upstream_failures_total", "Attempts that failed.", *_TARGET, "status")
        self._tasks = counter("gateway_tasks_finished_total", "Background tasks that have ended.", "status")
        self._evictions = counter("gateway_store_evictions_total", "Conversations evicted from a full store.", "kind")
        meaning = "Records of requests, and captured bodies, that went before their time."
        self._history_lost = counter("gateway_history_lost_total", meaning, "reason")
        meaning = "Turns whose signed thinking was lost or rejected."
        self._misses = Counter("gateway_continuity_misses_total", meaning, registry=self._registry)
        meaning = "Log lines that standard output did not take."
        self.dropped_lines = Counter("gateway_log_lines_dropped_total", meaning, registry=self._registry)
        meaning = "0 from a cool-down until a probe succeeds."
        self._healthy = gauge("gateway_target_healthy", meaning, "livemin", *_TARGET)
        meaning = "Calls that wait for room at Vertex. One that could go to several targets counts at each."
        self._queued = gauge("gateway_capacity_queue_length", meaning, "livesum", *_TARGET)
        meaning = "Calls of batches that wait for room at Vertex, or give way to other requests."
        self._batch_queued = gauge("gateway_batch_queue_length", meaning, "livesum", *_TARGET)
        meaning = "Calls a second that Vertex is found to accept. 0 while it is not short."
        self._learnt = gauge("gateway_capacity_learnt_rate", meaning, "livesum", *_TARGET)
        meaning = "The wait for room at Vertex, of the requests that had one."
        self._wait = histogram("gateway_capacity_wait_seconds", meaning, 0.0625, 12, "model")
        meaning = "1 while the settings file has a mistake, or cannot be read."
        self._gauges: dict[Gauge, Callable[[], float]] = {
            gauge("gateway_requests_in_flight", "Requests being served.", "livesum"): lambda: len(load.requests),
            gauge("gateway_request_bytes_in_flight", "The memory that they hold.", "livesum"): lambda: load.bytes,
            gauge("gateway_asyncio_tasks", "Live asyncio tasks.", "livesum"): lambda: len(asyncio.all_tasks()),
            gauge("gateway_workers", "Worker processes that are running.", "livesum"): lambda: 1,
            gauge("gateway_settings_reload_failed", meaning, "livemax"): lambda: keyring.keys.reload_failed,
            gauge(
                "gateway_stored_keys_age_seconds", "Since the keys in the store were last read.", "livemax"
            ): lambda: keyring.stored.age_seconds if keyring and keyring.stored else 0,
        }
        # A rate misses a series' first step, so these begin at zero.
        self._tasks("completed"), self._tasks("failed"), self._evictions("responses"), self._evictions("thinking")
        for reason in ("evicted", "unwritten", "body_evicted", "body_unwritten"):
            self._history_lost(reason)

    def record(self, context: RequestContext, seconds: float) -> None:
        operation, target = context.operation, context.target
        model = context.route.label if context.route else ""
        error = self._error_type(context.error) if context.error else ""
        if context.is_background:
            self._batch_tries(operation, model, status_of(context), error).inc()
        else:
            self._requests(operation, model, status_of(context), error).inc()
            if waited := context.capacity_wait_seconds:
                self._wait(model).observe(waited)
        if target is None:
            return
        asked = (gen_ai_operation(operation, target.model), PROVIDER, model)
        served = self._target_labels(target)
        for charged, charge in context.charges.items():
            self._record_charge(charge, asked, served if charged is target else self._target_labels(charged))
        if context.is_background:  # It waits and retries by design, so it says nothing of how clients are served.
            return
        call = (*asked, *served)
        self._duration(*call, error).observe(seconds)
        self._overhead(operation).observe(max(seconds - context.upstream_seconds, 0))
        if context.streamed and context.first_output:
            self._first_chunk(*call).observe(context.first_output - context.started)
        if failures := context.failures:
            for failed, failure in failures:
                self._failures(*self._target_labels(failed), failure.status).inc()
            # Not from `attempts`, which also counts the calls of a request that needs several.
            gave_up = failures[-1][1] is context.error
            self._retries(model).inc(min(len(failures) - gave_up, context.attempts - 1))
        if context.continuity_misses:
            self._misses.inc(context.continuity_misses)

    def task_finished(self, status: str) -> None:
        """`status` is one of a task's few final states."""
        self._tasks(status).inc()

    def evicted(self, kind: str, conversations: int) -> None:
        self._evictions(kind).inc(conversations)

    def history_lost(self, reason: str, records: int) -> None:
        self._history_lost(reason).inc(records)

    def measure(self) -> None:
        """Set the gauges. Call it often, as another worker may be the one that is scraped."""
        for gauge, value in self._gauges.items():
            gauge.set(value())
        targets = self._router.known_targets
        self._targets.update(map(self._target_labels, targets))
        cooling = {self._target_labels(target) for target in targets if target.cool_until}
        queued, learnt = defaultdict[tuple[str, str], int](int), defaultdict[tuple[str, str], float](float)
        queued_in_batches = defaultdict[tuple[str, str], int](int)
        for target, lane in self._lanes:
            labels = self._target_labels(target)
            if lane.is_background:
                queued_in_batches[labels] += lane.queue.length
            else:
                queued[labels] += lane.queue.length
                learnt[labels] += lane.accepted_rate()
        for labels in self._targets:
            self._queued.labels(*labels).set(queued[labels])
            self._batch_queued.labels(*labels).set(queued_in_batches[labels])
            self._learnt.labels(*labels).set(learnt[labels])
            self._healthy.labels(*labels).set(labels not in cooling)

    async def scrape(self) -> bytes:
        """Every worker's metrics, in Prometheus's text format."""
        self.measure()
        workers: Any = MultiProcessCollector
        return await asyncio.to_thread(
            generate_latest, workers(None) if SHARED_FOLDER in os.environ else self._registry
        )

    def _record_charge(self, charge: Charge, asked: tuple[str, ...], served: tuple[str, ...]) -> None:
        usage, call = charge.usage, (*asked, *served)
        for field, counter in self._tokens.items():
            series = counter(*call)
            if count := getattr(usage, field):
                series.inc(count)
        if charge.cost is None:
            self._unpriced(*served).inc()
        else:
            self._cost(*served).inc(charge.cost)
        if usage.estimated:
            self._estimated(*served).inc()

    def _target_labels(self, target: Target) -> tuple[str, str]:
        is_known = target.location in self._locations or target.location in self._router.target_locations
        return target.model.entry or "other", target.location if is_known else "other"

    def _error_type(self, error: ApiError) -> str:
        code = code_of(error)
        if len(self._codes) < MAX_ERROR_CODES:
            self._codes.add(code)
        return code if code in self._codes else "other"
