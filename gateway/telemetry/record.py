"""The record of a request, which is both its log line and its entry in the history. It holds no prompt or reply."""

import re
from datetime import UTC, datetime
from typing import Any

from adapters.catalog import UnknownModel
from adapters.core import Json
from gateway.auth.callers import ANONYMOUS
from gateway.context import AttemptNote, RequestContext
from gateway.telemetry.adjusted import adjusted_names, known_parameter
from gateway.telemetry.client_ids import ID_HEADERS, client_ids
from gateway.telemetry.outcome import code_of, is_waited_out, status_of

MAX_FAILURES = 10
MAX_ATTEMPTS = 50
_RESPONSE_ID = re.compile(r"[\w.:/|+=-]{1,128}", re.ASCII)
_MODEL_NAME = re.compile(r"[\w.:/@-]{1,100}", re.ASCII)
_REASON = re.compile(r"[A-Za-z_]{1,48}")


def describe(context: RequestContext, seconds: float) -> Json:
    status = status_of(context)
    record: Json = {
        "time": datetime.now(UTC),
        "severity": "INFO" if status < 400 or is_waited_out(context) else "WARNING" if status < 500 else "ERROR",
        "request_id": context.id,
        "operation": context.operation,
        "caller": context.rejected_caller or context.caller.name,
        "status": status,
        "duration_ms": _milliseconds(seconds),
    }
    _add_origin(record, context)
    _add_course(record, context)
    _add_result(record, context)
    return record


def _add_origin(record: Json, context: RequestContext) -> None:
    caller = context.caller
    if caller is ANONYMOUS:
        record["authenticated"] = False
    if caller.settings.team:
        record["team"] = caller.settings.team
    if context.user and caller.tracks_users:
        record["user"] = context.user
    if not ID_HEADERS.isdisjoint(context.headers):
        record |= client_ids(context.headers)


def _add_course(record: Json, context: RequestContext) -> None:
    if error := context.error:
        record["error"] = code_of(error)
        if type(error.param) is str and (param := known_parameter(error.param)):
            record["param"] = param
    if context.route:
        record["model"] = context.route.name
    elif isinstance(error, UnknownModel) and _MODEL_NAME.fullmatch(error.name):
        record["model"] = error.name
    if target := context.target:
        record["served_model"] = target.model.id
        record["location"] = target.location
        record["attempts"] = context.attempts
        record["stream"] = context.streamed
        record["upstream_ms"] = _milliseconds(context.upstream_seconds)
    if waited := context.capacity_wait_seconds:
        record["capacity_wait_ms"] = _milliseconds(waited)
    if context.budget_wait_seconds:
        record["budget_wait_ms"] = _milliseconds(context.budget_wait_seconds)
    if context.streamed and context.first_output:
        record["first_output_ms"] = _milliseconds(context.first_output - context.started)


def _add_result(record: Json, context: RequestContext) -> None:
    if context.finish_reason:
        record["finish_reason"] = context.finish_reason
    if response_id := _if_like(_RESPONSE_ID, context.vertex_response_id):
        record["vertex_response_id"] = response_id
    if task_id := context.reply_headers.get("x-gateway-task"):
        record["task_id"] = task_id
    if context.adjustments:
        record["adjusted"] = adjusted_names(context.adjustments)
    if usage := context.usage:
        record["input_tokens"] = usage.input
        record["output_tokens"] = usage.output
        record["cache_read_tokens"] = usage.cache_read
        record["cache_write_tokens"] = usage.cache_write
        record["reasoning_tokens"] = usage.reasoning
        record["cost_usd"] = context.cost
        record["estimated"] = usage.estimated
    if context.failures:
        record["failures"] = [
            {"location": failed.location, "status": error.status, "error": code_of(error)}
            for failed, error in context.failures[:MAX_FAILURES]
        ]
    if notes := context.attempt_notes:
        details = [_describe_attempt(note, response_id) for note in notes]
        record["attempt_details"] = abridged(details, MAX_ATTEMPTS)
    if context.continuity_misses:
        record["continuity_misses"] = context.continuity_misses
    if context.bodies:
        record["captured"] = True


def abridged(attempts: list[Json], most: int) -> list[Json]:
    """If there are too many: the last, and the earliest others with failures first, in their order."""
    if len(attempts) <= most:
        return attempts
    places = sorted(range(len(attempts) - 1), key=lambda place: attempts[place].get("status") in (200, 499))
    return [attempts[place] for place in (*sorted(places[: most - 1]), -1)]


def _describe_attempt(note: AttemptNote, replys_id: str | None) -> Json:
    target, (response_id, vertex_reason, _) = note.target, note.ending
    attempt: Json = {"model": target.model.id, "location": target.location, "wait_ms": _milliseconds(note.waited)}
    if note.is_hedge:
        attempt["hedge"] = True
    if note.seconds is None:  # A task's create can outlive its request.
        return attempt
    attempt["duration_ms"] = _milliseconds(note.seconds)
    if note.error:
        attempt["status"], attempt["error"] = note.error.status, code_of(note.error)
    elif note.was_cancelled:
        attempt["status"], attempt["error"] = 499, "cancelled"
    else:
        attempt["status"] = 200
    if _if_like(_REASON, vertex_reason):
        attempt["vertex_finish_reason"] = vertex_reason
    if response_id != replys_id and _if_like(_RESPONSE_ID, response_id):
        attempt["vertex_response_id"] = response_id
    return attempt


def _if_like(pattern: re.Pattern[str], value: Any) -> str | None:
    """An upstream may put anything in a field, even a sentence."""
    return value if type(value) is str and pattern.fullmatch(value) else None


def _milliseconds(seconds: float) -> float:
    return int(seconds * 100_000) / 100  # Several times as fast as `round`.
