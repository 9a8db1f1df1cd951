"""How OpenAI and Anthropic each write a batch's requests and its results."""

from abc import ABC, abstractmethod
from typing import Literal

from adapters.core import ApiError, Json, dumps, invalid, protection
from adapters.core.jsonio import Packed
from adapters.core.sse import escape_line_breaks
from adapters.fronts.dialects import ANTHROPIC

MAX_ID_LENGTH = 512
CustomId = str | int
FormatName = Literal["openai", "anthropic"]
CANCELLED, EXPIRED = "batch_cancelled", "batch_expired"
_GAP = b"\0"
"""No JSON holds it."""


class Format(ABC):
    id_prefix: str
    body_field: str

    def read(self, line: Json, endpoint: str) -> tuple[CustomId, Json]:
        custom_id, body = line.get("custom_id"), line.get(self.body_field)
        if not (type(custom_id) is int or (type(custom_id) is str and 0 < len(custom_id) <= MAX_ID_LENGTH)):
            message = f"Each request needs a 'custom_id', a string of at most {MAX_ID_LENGTH} characters."
            raise invalid(message, "custom_id", "invalid_custom_id")
        if not isinstance(body, dict):
            message = f"Each request needs a '{self.body_field}', an object."
            raise invalid(message, self.body_field, "missing_required_parameter")
        if str(line.get("method") or "POST").strip().upper() != "POST":
            raise invalid("'method' must be POST.", "method", "invalid_method")
        if (url := line.get("url") or endpoint) != endpoint and plain_path(str(url)) != endpoint:
            raise invalid(f"'url' must be the batch's endpoint, {endpoint}.", "url", "invalid_url")
        self.refuse_protections(line)
        return custom_id, body

    def refuse_protections(self, outer: Json) -> None:
        """In what is around a request, a location or a filter would be dropped."""
        if names := [name for name in protection.FIELDS.intersection(outer) if outer[name]]:
            message = f"'{min(names)}' would have no effect here. Put it in the '{self.body_field}' of each request."
            raise invalid(message, min(names), "unsupported_parameter")

    def answered(self, custom_id: CustomId | None, request_id: str, status: int, body: list[bytes]) -> bytes:
        """The line for a reply, which may be an error. It may be large, so it is copied only once."""
        before, _, after = _line(self._answered(custom_id, request_id, status, Packed(_GAP))).partition(_GAP)
        # Vertex indents some of its JSON.
        pieces = [escape_line_breaks(piece.replace(b"\n", b"").replace(b"\r", b"")) for piece in body]
        return b"".join([before, *pieces, after])

    def unanswered(self, custom_id: CustomId | None, result_id: str, why: ApiError) -> bytes:
        """The line for a request that the batch ended before."""
        return _line(self._unanswered(custom_id, result_id, why))

    @abstractmethod
    def place_of(self, number: int) -> str:
        """What a message calls the line with this number."""

    @abstractmethod
    def _answered(self, custom_id: CustomId | None, request_id: str, status: int, body: Packed) -> Json: ...

    @abstractmethod
    def _unanswered(self, custom_id: CustomId | None, result_id: str, why: ApiError) -> Json: ...


class OpenAIFormat(Format):
    id_prefix, body_field = "batch", "body"

    def place_of(self, number: int) -> str:
        return f"line {number}"

    def _answered(self, custom_id: CustomId | None, request_id: str, status: int, body: Packed) -> Json:
        response = {"status_code": status, "request_id": request_id, "body": body}
        return {"id": f"batch_{request_id}", "custom_id": custom_id, "response": response, "error": None}

    def _unanswered(self, custom_id: CustomId | None, result_id: str, why: ApiError) -> Json:
        error = {"code": why.code, "message": why.message}
        return {"id": f"batch_{result_id}", "custom_id": custom_id, "response": None, "error": error}


class AnthropicFormat(Format):
    id_prefix, body_field = "msgbatch", "params"
    _TYPES: dict[str | None, str] = {CANCELLED: "canceled", EXPIRED: "expired"}

    def place_of(self, number: int) -> str:
        return f"requests.{number - 1}"

    def _answered(self, custom_id: CustomId | None, request_id: str, status: int, body: Packed) -> Json:
        result = {"type": "succeeded", "message": body} if status == 200 else {"type": "errored", "error": body}
        return {"custom_id": custom_id, "result": result}

    def _unanswered(self, custom_id: CustomId | None, result_id: str, why: ApiError) -> Json:
        if kind := self._TYPES.get(why.code):
            return {"custom_id": custom_id, "result": {"type": kind}}
        return {"custom_id": custom_id, "result": {"type": "errored", "error": ANTHROPIC.describe(why, result_id)}}


FORMATS: dict[FormatName, Format] = {"openai": OpenAIFormat(), "anthropic": AnthropicFormat()}


def plain_path(typed: str) -> str:
    """Azure's files leave out the `/v1`."""
    return "/v1/" + typed.strip().lower().strip("/").removeprefix("v1/")


def _line(result: Json) -> bytes:
    return escape_line_breaks(dumps(result)) + b"\n"
