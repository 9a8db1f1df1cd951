"""How a request ended, in words that are safe to record."""

import re

from adapters.catalog import Model
from adapters.core import ApiError
from adapters.providers.upstream_errors import DAILY_QUOTA
from gateway.context import RequestContext
from gateway.vertex.client import UNREACHABLE

PROVIDER = "gcp.vertex_ai"
_GEN_AI_OPERATIONS = {"responses": "chat", "messages": "chat"}
_CODE = re.compile(r"[a-z_]{1,48}")


def gen_ai_operation(operation: str, model: Model) -> str:
    """OpenTelemetry's name for an operation, where it has one."""
    if operation != "native":
        return _GEN_AI_OPERATIONS.get(operation, operation)
    if model.profile.kind == "embedding":
        return "embeddings"
    return "generate_content" if model.upstream == "gemini" else "chat"


def status_of(context: RequestContext) -> int:
    """A stream that failed after its 200 has the status of its error."""
    return context.error.status if context.error else context.status or 200


def is_waited_out(context: RequestContext) -> bool:
    """Whether it is a batch's line that met a shortage or an outage, which cannot fail it."""
    if not (context.is_background and (error := context.error)) or context.total:
        return False
    is_shortage = error.status == 429 and error.headers.get("x-should-retry") != "false"
    return is_shortage or error.status in (503, 529) or error.code in (UNREACHABLE, DAILY_QUOTA)


def code_of(error: ApiError) -> str:
    """Never the message, which may quote a prompt. Upstreams choose codes too, so only a plain word passes."""
    return error.code if error.code and _CODE.fullmatch(error.code) else "other"
