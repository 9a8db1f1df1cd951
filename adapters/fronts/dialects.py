"""How each family of clients wants its errors and keep-alives."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import orjson

from adapters.core import CONTEXT_OVERFLOW, ApiError, Json, dumps, frame

_OPENAI_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_ANTHROPIC_TYPES = {
    **_OPENAI_TYPES, 404: "not_found_error", 413: "request_too_large", 503: "overloaded_error",
    504: "timeout_error", 529: "overloaded_error",
}  # fmt: skip
_GOOGLE_STATUSES = {
    401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 408: "DEADLINE_EXCEEDED",
    409: "ABORTED", 410: "NOT_FOUND", 424: "UNKNOWN", 429: "RESOURCE_EXHAUSTED", 502: "UNAVAILABLE",
    503: "UNAVAILABLE", 504: "DEADLINE_EXCEEDED",
}  # fmt: skip


@dataclass(frozen=True)
class Dialect:
    describe: Callable[[ApiError, str], Json]
    """The error's body, given the request id."""
    keep_alive: bytes
    error_event_name: str | None = None
    relays: bool = False
    """Whether Vertex's own error bodies pass untouched."""
    own_errors: re.Pattern[bytes] | None = None
    """Finds those that are in this dialect already. They pass too, unless there is a hint to add."""

    def error_body(self, error: ApiError, request_id: str) -> bytes:
        body = error.upstream_body
        if body and (self.relays or (self.own_errors and not error.hint and self.own_errors.search(body))):
            return body
        return dumps(self.describe(error, request_id))

    def error_event(self, error: ApiError, request_id: str) -> bytes:
        body = orjson.loads(self.error_body(error, request_id))
        return frame(body[0] if isinstance(body, list) else body, self.error_event_name)


def _openai_error(error: ApiError, request_id: str) -> Json:
    message, param = str(error), error.param
    kind = _OPENAI_TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "server_error")
    if error.code == CONTEXT_OVERFLOW:
        message = f"This model's maximum context length was exceeded: the input exceeds the context window. {error}"
    elif error.code == "insufficient_quota":
        kind = error.code
    return {"error": {"message": message, "type": kind, "param": param, "code": error.code}}


def _anthropic_error(error: ApiError, request_id: str) -> Json:
    message = str(error)
    if error.code == CONTEXT_OVERFLOW and not message.startswith(("prompt is too long", "input length")):
        message = f"prompt is too long: {message}"
    kind = _ANTHROPIC_TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}, "request_id": request_id}


def _google_error(error: ApiError, request_id: str) -> Json:
    status = _GOOGLE_STATUSES.get(error.status, "INVALID_ARGUMENT" if error.status < 500 else "INTERNAL")
    reason = {
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": (error.code or status).upper(),
        "domain": "vertex-gateway",
    }
    return {"error": {"code": error.status, "message": str(error), "status": status, "details": [reason]}}


OPENAI = Dialect(_openai_error, b": keep-alive\n\n")
ANTHROPIC = Dialect(
    _anthropic_error, frame({"type": "ping"}, "ping"), "error", own_errors=re.compile(rb'^\s*\{\s*"type":\s*"error"')
)
GOOGLE = Dialect(_google_error, b"\n", relays=True)  # Google's SDK chokes on comments.
