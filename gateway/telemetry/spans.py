"""OpenTelemetry spans. They are made once a request has ended, so they add nothing to its latency."""

import threading
import time
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode, format_trace_id, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from gateway.context import RequestContext
from gateway.telemetry.outcome import PROVIDER, code_of, gen_ai_operation, is_waited_out, status_of
from gateway.vertex.targets import Target

FLUSH_SECONDS = 2


class Spans:
    def __init__(self) -> None:
        resource = Resource.create({"service.name": "vertex-gateway"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("vertex-gateway")
        self._propagator = TraceContextTextMapPropagator()

    def record(self, context: RequestContext, seconds: float) -> str:
        """Gives the trace's id."""
        end = time.time_ns()
        carrier, kind = {}, SpanKind.INTERNAL
        if context.has_client and not context.is_background:
            kind = SpanKind.SERVER
            carrier = {name: value for name in ("traceparent", "tracestate") if (value := context.header(name))}
        parent = self._propagator.extract(carrier)
        span = self._tracer.start_span(context.operation, parent, kind, start_time=end - int(seconds * 1e9))
        if span.is_recording():
            span.set_attribute("gateway.request_id", context.id)
            span.set_attribute("gateway.caller", context.caller.name)
            if context.status:
                span.set_attribute("http.response.status_code", context.status)
            if context.target:
                self._record_call(context, context.target, span, end)
            _mark_failure(span, context, from_status=500)
        span.end(end)
        return format_trace_id(span.get_span_context().trace_id)

    def close(self) -> None:
        """Send what is waiting, but let no dead collector hold up the exit."""
        thread = threading.Thread(target=self._provider.shutdown, daemon=True)
        thread.start()
        thread.join(FLUSH_SECONDS)

    def _record_call(self, context: RequestContext, target: Target, parent: Span, end: int) -> None:
        operation = gen_ai_operation(context.operation, target.model)
        model = context.route.name if context.route else target.model.id
        attributes: dict[str, Any] = {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": PROVIDER,
            "gen_ai.request.model": model,
            "gen_ai.response.model": target.model.id,
            "cloud.region": target.location,
            "gateway.attempts": context.attempts,
            "gateway.failures": [f"{failed.location} {code_of(error)}" for failed, error in context.failures],
        }
        if usage := context.usage:
            attributes |= {
                "gen_ai.usage.input_tokens": usage.input,
                "gen_ai.usage.output_tokens": usage.output,
                "gen_ai.usage.cache_read.input_tokens": usage.cache_read,
                "gen_ai.usage.cache_write.input_tokens": usage.cache_write,
                "gen_ai.usage.reasoning.output_tokens": usage.reasoning,
            }
        if context.cost is not None:
            attributes["gateway.cost_usd"] = context.cost
        start = end - int(context.upstream_seconds * 1e9)
        within = set_span_in_context(parent)
        span = self._tracer.start_span(f"{operation} {model}", within, SpanKind.CLIENT, attributes, start_time=start)
        _mark_failure(span, context, from_status=400)
        span.end(end)


def _mark_failure(span: Span, context: RequestContext, *, from_status: int) -> None:
    if context.error and status_of(context) >= from_status and not is_waited_out(context):
        span.set_attribute("error.type", code_of(context.error))
        span.set_status(StatusCode.ERROR)
