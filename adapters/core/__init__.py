"""What every adapter shares. The names that most modules need are gathered here."""

from adapters.core.conversation import Adjustments, Conversation
from adapters.core.errors import BAD_OUTPUT, CONTEXT_OVERFLOW, ApiError, bad_reply, invalid, unsupported
from adapters.core.extra_body import flatten
from adapters.core.jsonio import Json, dumps, loads, objects, read_object, text_of, trimmed, write_text
from adapters.core.limits import at_most
from adapters.core.signed import SignedTurn
from adapters.core.sse import DONE, frame, read_payloads
from adapters.core.usage import Usage
from adapters.core.validation import validate

__all__ = [
    "BAD_OUTPUT", "CONTEXT_OVERFLOW", "DONE", "Adjustments", "ApiError", "Conversation", "Json", "SignedTurn", "Usage",
    "at_most", "bad_reply", "dumps", "flatten", "frame", "invalid", "loads", "objects", "read_object", "read_payloads",
    "text_of", "trimmed", "unsupported", "validate", "write_text",
]  # fmt: skip
