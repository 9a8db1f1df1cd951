"""A batch waits by design, so its lines must not look like slow or failed requests."""

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind

from adapters.core import ApiError
from gateway.context import RequestContext
from gateway.telemetry.spans import Spans
from tests.history.support import listed
from tests.operations.watching import measure, samples, total
from tests.support.batches import client_for, lines
from tests.support.servers import GEMINI, wait_until

GEN_AI, TRIES = "gen_ai_client_inference", "gateway_batch_tries_total"
ABOUT_REQUESTS = [
    f"{GEN_AI}_duration_seconds_count",
    "gateway_overhead_seconds_count",
    "gateway_capacity_wait_seconds_count",
    "gateway_upstream_failures_total",
    "gateway_retries_total",
]


def test_its_tokens_and_cost_are_counted_but_not_its_waits_or_errors(serve, vertex):
    client = client_for(gateway := serve(retries={"attempts": 1}))
    vertex.script({"status": 503, "times": 3}, {"status": 429, "times": 2})
    output, _ = client.results(made := client.start(lines(3)))
    found = samples(gateway.http.get("/metrics"))

    assert total(found, "gateway_requests_total", operation="chat") == 0
    assert {name: total(found, name) for name in ABOUT_REQUESTS} == dict.fromkeys(ABOUT_REQUESTS, 0)
    tries = [total(found, TRIES, operation="chat", model=GEMINI, status=status) for status in ("200", "503")]
    assert tries == [3, 3]
    written = sum(each["response"]["body"]["usage"]["completion_tokens"] for each in output.values())
    assert total(found, f"{GEN_AI}_usage_output_tokens_total") == written > 0
    assert total(found, "gateway_cost_usd_total") == pytest.approx(client.ended(made).cost)

    vertex.script({"status": 429})
    assert gateway.chat().status_code == 200
    found = samples(gateway.http.get("/metrics"))
    assert {name: total(found, name) for name in ABOUT_REQUESTS} == dict.fromkeys(ABOUT_REQUESTS, 1)


def test_its_queue_is_measured_apart(serve, vertex):
    client = client_for(gateway := serve(limits={"drain_seconds": 0}))
    client.results(client.start(lines(1)))
    ((_, lane),) = gateway.parts.lanes
    lane.demand.give_way_for(600)
    client.start(lines(3))
    wait_until(lambda: measure(gateway, "gateway_batch_queue_length", model=GEMINI) == 3)
    assert measure(gateway, "gateway_capacity_queue_length") == 0


def test_only_an_error_that_is_not_waited_out_is_recorded_as_a_failure(serve, vertex):
    client = client_for(gateway := serve(retries={"attempts": 1}))
    vertex.script(
        {"contains": "<0>", "status": 503},
        {"contains": "<1>", "failure": "daily_quota"},
        {"contains": "<2>", "status": 400},
    )
    output, errors = client.results(client.start(lines(3)))
    assert (sorted(output), sorted(errors)) == (["id-0", "id-1"], ["id-2"])
    assert sorted(each["status"] for each in listed(gateway, operation="chat", failed=False)) == [200, 200, 429, 503]
    assert [each["status"] for each in listed(gateway, operation="chat", failed=True)] == [400]


@pytest.mark.parametrize(("is_line", "kind"), [(False, SpanKind.SERVER), (True, SpanKind.INTERNAL)])
def test_its_span_is_neither_a_servers_nor_an_error(monkeypatch, is_line, kind):
    monkeypatch.setattr("gateway.telemetry.spans.OTLPSpanExporter", lambda: exporter)
    exporter, context = InMemorySpanExporter(), RequestContext("chat")
    context.has_client, context.is_background, context.error = True, is_line, ApiError(503, "Down.", "unavailable")
    spans = Spans()
    spans.record(context, 1)
    spans.close()
    (span,) = exporter.get_finished_spans()
    assert (span.kind, span.status.is_ok) == (kind, is_line)
