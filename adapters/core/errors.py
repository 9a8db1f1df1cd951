"""The one error that reaches clients. Each front words it in its own dialect."""

from dataclasses import dataclass, field

CONTEXT_OVERFLOW = "context_length_exceeded"
BAD_OUTPUT = "invalid_model_output"
"""The model wrote something unusable, such as a malformed call. Its location is not at fault."""


@dataclass(eq=False)
class ApiError(Exception):
    status: int
    message: str
    code: str | None = None
    param: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    retry_after: float | None = None
    """Seconds that the client, or the pipeline, should wait before trying again."""
    retryable: bool = False
    """Whether the gateway may send the same request again."""
    upstream_body: bytes | None = None
    """Vertex's own JSON, for routes that relay errors untouched."""
    hint: str | None = None
    """What the operator can do about a failure of set-up."""

    def __str__(self) -> str:
        return f"{self.message} Hint: {self.hint}" if self.hint else self.message


def invalid(message: str, param: str | None = None, code: str = "invalid_request") -> ApiError:
    return ApiError(400, message, code, param)


def unsupported(message: str, param: str) -> ApiError:
    return ApiError(400, message, "unsupported_parameter", param)


def bad_reply(message: str, code: str = "bad_upstream_reply") -> ApiError:
    """Vertex said 200, then failed to deliver. Another attempt may do better."""
    # The gateway's own attempts at bad output are paid for, and a client's retries would multiply them.
    headers = {"x-should-retry": "false"} if code == BAD_OUTPUT else {}
    return ApiError(502, message, code, headers=headers, retryable=True)
