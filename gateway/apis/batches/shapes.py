"""A batch as OpenAI shows it, and as Anthropic does."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from adapters.core import Json
from gateway.apis.batches.records import QUEUED, Batch
from gateway.billing.periods import DAY, timestamp

_WAITS = {
    QUEUED: "It is waiting for other batches to end.",
    "rate_limit_exceeded": "It is keeping to half of this key's rate limit.",
    "concurrency_limit_exceeded": "It is keeping to half of this key's concurrency.",
    "invalid_api_key": "It is paused, as the key that made it is not valid now.",
}


class Expiry(TypedDict):
    anchor: NotRequired[Literal["created_at"]]
    seconds: Annotated[int, Field(ge=3600, le=30 * DAY)]


class BatchRequest(TypedDict):
    input_file_id: str
    endpoint: str
    completion_window: NotRequired[str]
    metadata: NotRequired[
        Annotated[
            dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]], Field(max_length=16)
        ]
    ]
    output_expires_after: NotRequired[Expiry]


class BatchObject(TypedDict):
    """OpenAI's, and three more: `cost` so far in US dollars, `service_tier`, and a `notice` for people."""

    id: str
    object: Literal["batch"]
    endpoint: str
    model: str | None
    input_file_id: str
    completion_window: str
    status: str
    output_file_id: str | None
    error_file_id: str | None
    errors: Json | None
    created_at: int
    in_progress_at: int | None
    expires_at: int
    finalizing_at: int | None
    completed_at: int | None
    failed_at: int | None
    expired_at: int | None
    cancelling_at: int | None
    cancelled_at: int | None
    request_counts: dict[str, int]
    usage: Json
    metadata: dict[str, str] | None
    cost: float | None
    service_tier: Literal["flex", "default", "mixed"]
    notice: str | None


class InlineRequest(TypedDict):
    custom_id: str
    params: Json


class MessageBatchRequest(TypedDict):
    requests: list[InlineRequest]


class MessageBatch(TypedDict):
    """Anthropic's, and the same three more as an OpenAI batch."""

    id: str
    type: Literal["message_batch"]
    processing_status: Literal["in_progress", "canceling", "ended"]
    request_counts: dict[str, int]
    created_at: str
    expires_at: str
    ended_at: str | None
    cancel_initiated_at: str | None
    archived_at: str | None
    results_url: str | None
    cost: float | None
    service_tier: Literal["flex", "default", "mixed"]
    notice: str | None


def as_openai(batch: Batch) -> BatchObject:
    totals, status = batch.totals, _status(batch)
    ended_at = {status: _whole(batch.ended_at)}
    return {
        "id": batch.id,
        "object": "batch",
        "endpoint": batch.endpoint,
        "model": batch.model,
        "input_file_id": batch.input_file_id,
        "completion_window": batch.window,
        "status": status,
        "output_file_id": batch.output_file_id,
        "error_file_id": batch.error_file_id,
        "errors": {"object": "list", "data": batch.errors} if batch.errors else None,
        "created_at": int(batch.created_at),
        "in_progress_at": int(batch.created_at) if batch.input else None,
        "expires_at": int(batch.expires_at),
        "finalizing_at": _whole(batch.finalizing_at),
        "completed_at": ended_at.get("completed"),
        "failed_at": ended_at.get("failed"),
        "expired_at": ended_at.get("expired"),
        "cancelling_at": _whole(batch.cancelling_at),
        "cancelled_at": ended_at.get("cancelled"),
        "request_counts": {
            "total": batch.lines,
            "completed": totals.succeeded,
            "failed": totals.failed + (batch.unanswered if batch.ended_at else 0),
        },
        "usage": {
            "input_tokens": totals.input_tokens,
            "input_tokens_details": {"cached_tokens": totals.cached_tokens},
            "output_tokens": totals.output_tokens,
            "output_tokens_details": {"reasoning_tokens": totals.reasoning_tokens},
            "total_tokens": totals.input_tokens + totals.output_tokens,
        },
        "metadata": batch.metadata,
        "cost": totals.cost and round(totals.cost, 9),
        "service_tier": _tier(batch),
        "notice": _notice(batch),
    }


def as_anthropic(batch: Batch, results_url: str, now: float) -> MessageBatch:
    counts = {"processing": 0, "succeeded": batch.totals.succeeded, "errored": batch.totals.failed}
    counts |= {"canceled": 0, "expired": 0}
    rest = {"cancelled": "canceled", "expired": "expired"}.get(batch.outcome or "", "errored")
    counts[rest if batch.ended_at else "processing"] += batch.unanswered
    archived_at = batch.ended_at and batch.ended_at + batch.output_seconds
    return {
        "id": batch.id,
        "type": "message_batch",
        "processing_status": "ended" if batch.ended_at else "canceling" if batch.cancelling_at else "in_progress",
        "request_counts": counts,
        "created_at": _moment(batch.created_at),
        "expires_at": _moment(batch.expires_at),
        "ended_at": _moment(batch.ended_at) if batch.ended_at else None,
        "cancel_initiated_at": _moment(batch.cancelling_at) if batch.cancelling_at else None,
        "archived_at": _moment(archived_at) if archived_at and archived_at < now else None,
        "results_url": results_url if batch.ended_at else None,
        "cost": batch.totals.cost and round(batch.totals.cost, 9),
        "service_tier": _tier(batch),
        "notice": _notice(batch),
    }


def _status(batch: Batch) -> str:
    if batch.ended_at and batch.outcome:
        return batch.outcome
    return "cancelling" if batch.cancelling_at else "finalizing" if batch.outcome else "in_progress"


def _at_full_price(batch: Batch) -> int:
    return max(batch.lines_without_flex, batch.totals.full_price) if batch.input else 0


def _tier(batch: Batch) -> Literal["flex", "default", "mixed"]:
    return "default" if _at_full_price(batch) == batch.lines else "mixed" if _at_full_price(batch) else "flex"


def _notice(batch: Batch) -> str | None:
    sentences = []
    if count := _at_full_price(batch):
        which = "This batch runs" if count == batch.lines else f"{count:,} of its {batch.lines:,} requests run"
        was_foreseen = count == batch.lines_without_flex
        why = batch.why_no_flex if was_foreseen else "Vertex AI did not serve them on the flex tier"
        sentences.append(f"{which} at full price: {why}.")
    if code := batch.waiting_for:
        sentences.append(_WAITS.get(code, f"It is waiting out an error ({code})."))
    return " ".join(sentences) or None


def _whole(moment: float | None) -> int | None:
    return int(moment) if moment else None


def _moment(seconds: float) -> str:
    return timestamp(datetime.fromtimestamp(seconds, UTC))
