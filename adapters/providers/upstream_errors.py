"""Vertex's errors, in all their shapes, read into one."""

import html
import re
from typing import Any

import orjson

from adapters.core import CONTEXT_OVERFLOW, ApiError, Json, dumps

ZERO_QUOTA = "zero_quota"
DAILY_QUOTA = "daily_quota"
QUOTA_EXCEEDED = "quota_exceeded"
"""A quota is zero, or spent for the minute: Vertex has the same words for both. So it is waited out."""
SHORTAGE = "resource_exhausted"
FEATURE_NOT_ALLOWED = "feature_not_allowed"
"""The organization's policy denies a partner model's feature. The target still serves requests without it."""
_MAX_TEXT = 500
_RETRYABLE = frozenset({408, 429, 500, 502, 503, 504, 529})
_STATUS_OF_NAME = {
    "invalid_request_error": 400, "invalid_request": 400, "invalid_argument": 400, "content_blocked": 400,
    "failed_precondition": 400, "authentication_error": 401, "unauthenticated": 401, "permission_error": 403,
    "permission_denied": 403, "not_found_error": 404, "not_found": 404, "request_too_large": 413,
    "rate_limit_error": 429, "resource_exhausted": 429, "api_error": 500, "internal": 500, "unavailable": 503,
    "timeout_error": 504, "deadline_exceeded": 504, "overloaded_error": 529,
}  # fmt: skip
_OVERFLOW = re.compile(
    r"exceeds the maximum number of tokens|prompt is too long|exceed context limit|maximum context length"
    r"|longer than the model's context|maximum prompt length|input token count is \d+ but (the )?model",
    re.IGNORECASE,
)
# Each failure that has a fix: its code, the statuses that it comes with, and Vertex's words for it. The first wins.
_CAUSES = [
    (code, statuses, re.compile(words, re.IGNORECASE))
    for code, statuses, words in [
        ("api_not_enabled", (403,), r"SERVICE_DISABLED|API has not been used in project"),
        ("billing_disabled", (403,), r"BILLING_DISABLED|requires billing"),
        ("data_sharing_required", (403,), r"data[ _]sharing"),
        ("quota_project_denied", (403,), r"serviceusage\.services\.use|USER_PROJECT_DENIED"),
        ("missing_role", (403,), r"Permission .{0,3}(aiplatform|discoveryengine)\."),
        ("model_not_found", (400, 404), r"Publisher Model .{0,400}(not found|not servable)"),
        (ZERO_QUOTA, (429,), r'"quota_?(limit_)?value":\s*"0"'),
        (DAILY_QUOTA, (429,), r"per[ _-]?day"),
        (QUOTA_EXCEEDED, (429,), r"Quota exceeded for"),
        (FEATURE_NOT_ALLOWED, (400,), r"allowedPartnerModelFeatures|disallowed feature \w+ for Partner model"),
    ]
]
SET_UP_FAILURES = frozenset(
    {"upstream_authentication_failed", *(code for code, _, _ in _CAUSES)} - {QUOTA_EXCEEDED, FEATURE_NOT_ALLOWED}
)
"""The codes that mean that a target, whatever the request, cannot serve."""


def is_shortage(error: ApiError) -> bool:
    """Whether waiting will cure it."""
    return error.status == 429 and error.retryable


def from_response(status: int, body: bytes) -> ApiError:
    try:
        payload = orjson.loads(body)
    except orjson.JSONDecodeError:
        payload = None
    if isinstance(payload, list) and payload:
        payload = payload[0]
    status = status if status >= 400 else 502
    if isinstance(payload, dict) and payload.get("error"):
        error = from_payload(payload, status)
        error.upstream_body = body
        return error
    page = re.sub(r"<style[^<]*|<[^<>]*>", " ", body[:20_000].decode(errors="replace"))
    text = " ".join(html.unescape(page).split())[:_MAX_TEXT]
    return _classify(status, text or f"Vertex AI answered {status} with no message.", None, text)


def from_payload(payload: Json, status: int | None = None) -> ApiError:
    """An error object, of Google's shape or Anthropic's. In a stream, only it can tell the status."""
    detail = payload["error"] if isinstance(payload["error"], dict) else {"message": payload["error"]}
    names = [detail.get(key) for key in ("status", "code", "type")]
    name = next((name.lower() for name in names if isinstance(name, str)), None)
    if status is None:
        number = detail.get("code")
        stated = isinstance(number, int) and 400 <= number <= 599
        status = detail["code"] if stated else _STATUS_OF_NAME.get(name or "", 502)
    body = dumps(payload)
    message = str(detail.get("message") or f"Vertex AI answered {status} with no message.")
    error = _classify(status, message, name, body.decode())
    error.upstream_body = body
    error.retry_after = _retry_delay(detail.get("details"))
    return error


def _classify(status: int, message: str, name: str | None, evidence: str) -> ApiError:
    if status == 499:  # Vertex cancelled the call. To a client, this status would say that it had left.
        status = 502
    if status in (400, 413) and _OVERFLOW.search(message):
        return ApiError(400, message, CONTEXT_OVERFLOW)
    causes = (code for code, statuses, words in _CAUSES if status in statuses and words.search(evidence))
    code = next(causes, name or "upstream_error")
    if code in (ZERO_QUOTA, DAILY_QUOTA):
        return ApiError(status, message, code, headers={"x-should-retry": "false"})
    return ApiError(status, message, code, retryable=status in _RETRYABLE)


def _retry_delay(details: Any) -> float | None:
    for detail in details if isinstance(details, list) else ():
        if isinstance(detail, dict) and (delay := re.fullmatch(r"(\d{1,9}(\.\d+)?)s", str(detail.get("retryDelay")))):
            return float(delay[1])
    return None
