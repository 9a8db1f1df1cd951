"""Reads a relayed reply in passing, for its usage, its errors and its end."""

from typing import Any

from adapters import upstream_errors
from adapters.errors import BAD_OUTPUT, bad_reply
from adapters.jsonio import Json, dumps
from adapters.providers.claude import usage as claude_usage
from adapters.providers.gemini import usage as gemini_usage
from adapters.providers.gemini.reply import ending_of
from adapters.providers.openapi import usage as openapi_usage
from adapters.providers.reading import count, cut_off
from adapters.sse import DONE, frame, read_payloads
from adapters.translation import WRONG_SHAPE
from adapters.usage import CHARACTERS_PER_TOKEN, TOKENS_PER_MEDIA, Usage

_BRACE = ord("{")


class Meter:
    """For one attempt. This one bills nothing, as when tokens are counted."""

    is_billed = False

    def __init__(self) -> None:
        self.has_output = False
        """Until then the frames can be held back, and the call tried again."""
        self._written = 0
        self._counts: Json = {}
        self._finished: dict[int, bool] = {}
        """For each choice that has begun."""

    def plain(self, body: bytes) -> None:
        if not (payloads := read_payloads(body, exact=False)):
            raise cut_off()
        for payload in payloads:
            self._pass(payload, b"")

    def event(self, data: bytes) -> bytes:
        """The event's frame for the client, which holds Vertex's own bytes if they are one object on one line."""
        if data[0] == _BRACE and b"\n" not in data:
            return self._pass(read_payloads(data, exact=False)[0], data)
        return b"".join([self._pass(payload, dumps(payload)) for payload in read_payloads(data)])

    def close(self) -> bytes:
        """The stream has ended: give its last frame, or raise if it was cut off."""
        if not self._finished or not all(self._finished.values()):
            raise cut_off()
        return self._ending()

    def reported(self) -> Usage | None:
        try:
            return self._usage() if self._counts else None
        except WRONG_SHAPE:
            return None

    def estimated(self, request: Json) -> Usage:
        """As reported, and the rest from the characters seen."""
        usage = self.reported() or Usage()
        usage.input = usage.input or _characters(request) // CHARACTERS_PER_TOKEN + 1
        usage.output = max(usage.output, -(-self._written // CHARACTERS_PER_TOKEN))
        usage.estimated = True
        return usage

    def _pass(self, payload: Json, data: bytes) -> bytes:
        if payload.get("error"):
            raise upstream_errors.from_payload(payload)
        try:
            self._read(payload)
            return self._frame(payload, data)
        except WRONG_SHAPE as error:
            raise bad_reply(f"Vertex AI's reply has an unexpected shape ({type(error).__name__}).") from None

    def _read(self, payload: Json) -> None:
        pass

    def _usage(self) -> Usage:
        return Usage()

    def _frame(self, payload: Json, data: bytes) -> bytes:
        return b"data: %b\n\n" % data

    def _ending(self) -> bytes:
        return b""


class GeminiMeter(Meter):
    is_billed = True

    def __init__(self) -> None:
        super().__init__()
        self._searches: dict[int, int] = {}

    def _read(self, payload: Json) -> None:
        gemini_usage.merge_counts(self._counts, payload)
        candidates = payload.get("candidates")
        if (feedback := payload.get("promptFeedback")) and (feedback.get("blockReason") or not candidates):
            self.has_output = True
            if feedback.get("blockReason") or feedback.get("blockReasonMessage"):
                self._finished = dict.fromkeys(self._finished or [0], True)
                return
        for position, candidate in enumerate(candidates or ()):
            index, before = candidate.get("index") or position, self._written
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._written += len(part["text"]) if "text" in part else _characters(part.get("functionCall"))
                self.has_output = True
            if ending_of(candidate):
                self._finished[index] = self.has_output = True
            elif self._written > before or index not in self._finished:  # Gemini can say STOP and go on.
                self._finished[index] = False
            if grounding := candidate.get("groundingMetadata"):
                self._searches[index] = len(grounding.get("webSearchQueries") or ()) or self._searches.get(index, 0)

    def _usage(self) -> Usage:
        usage = gemini_usage.read_usage(self._counts)
        usage.web_searches = sum(self._searches.values())
        return usage


class GeminiArrayMeter(GeminiMeter):
    """Without `alt=sse`, Google streams one JSON array."""

    _separator = b"["

    def _frame(self, payload: Json, data: bytes) -> bytes:
        separator, self._separator = self._separator, b",\r\n"
        return separator + data

    def _ending(self) -> bytes:
        return b"]"


class ClaudeMeter(Meter):
    is_billed = True
    _has_stopped = False

    def _read(self, payload: Json) -> None:
        kind = payload.get("type")
        if kind == "content_block_delta":
            delta = payload["delta"]
            self._written += len(delta.get("text") or delta.get("thinking") or delta.get("partial_json") or "")
        elif kind in ("message_start", "message_delta", "message"):
            claude_usage.merge_counts(self._counts, payload)
            if kind == "message_delta" and payload["delta"].get("stop_reason"):
                self._finished[0] = self.has_output = True
        elif kind == "content_block_start":
            self.has_output = True
        elif kind == "message_stop":
            if not self._finished:
                raise cut_off()
            self._has_stopped = True

    def _usage(self) -> Usage:
        return claude_usage.read_usage(self._counts)

    def _frame(self, payload: Json, data: bytes) -> bytes:
        return b"event: %b\ndata: %b\n\n" % (payload.get("type", "message").encode(), data)

    def _ending(self) -> bytes:
        return b"" if self._has_stopped else frame({"type": "message_stop"}, "message_stop")


class RequiredCallMeter(ClaudeMeter):
    """For a model that was only asked to call a tool. Nothing counts as output until it is seen to have done so."""

    def __init__(self, allowed: list[str]) -> None:
        super().__init__()
        self._allowed = allowed
        self._has_called = self._has_strayed = False

    def _read(self, payload: Json) -> None:
        super()._read(payload)
        self.has_output = False
        for block in payload.get("content") or [payload.get("content_block") or {}]:
            if block.get("name") in self._allowed:
                self._has_called = True
            elif block.get("type") == "tool_use":
                self._has_strayed = True
        reason = (payload.get("delta") or payload).get("stop_reason")
        if reason and (self._has_strayed or (not self._has_called and reason in ("end_turn", "stop_sequence"))):
            raise bad_reply("The model answered without the tool call that was required.", BAD_OUTPUT)


class OpenapiMeter(Meter):
    is_billed = True

    def _read(self, payload: Json) -> None:
        openapi_usage.merge_counts(self._counts, payload)
        for choice in payload.get("choices") or ():
            said = choice.get("delta") or choice.get("message") or {}
            self._written += len(said.get("content") or said.get("reasoning_content") or "")
            if more := said.get("tool_calls") or said.get("audio"):
                self._written += _characters(more)
            index = choice.get("index") or 0
            self._finished[index] = bool(choice.get("finish_reason") or self._finished.get(index))
            self.has_output = self.has_output or self._written > 0 or self._finished[index]

    def _usage(self) -> Usage:
        return openapi_usage.read_usage(self._counts)

    def _ending(self) -> bytes:
        return DONE


class EmbeddingMeter(Meter):
    is_billed = True

    def _read(self, payload: Json) -> None:
        gemini_usage.merge_counts(self._counts, payload)
        statistics = [(each.get("embeddings") or {}).get("statistics") for each in payload.get("predictions") or ()]
        if tokens := sum([count(each, "token_count") for each in statistics]):
            self._counts["promptTokenCount"] = tokens

    def _usage(self) -> Usage:
        return gemini_usage.read_usage(self._counts)


def _characters(value: Any, name: str = "") -> int:
    """How much there is to read in some JSON. Media count by the piece, and signatures not at all."""
    if type(value) is dict:
        return sum([_characters(inner, key) for key, inner in value.items()])
    if type(value) is list:
        return sum([_characters(inner) for inner in value])
    if type(value) is not str or name.lower().endswith("signature"):
        return 0
    return TOKENS_PER_MEDIA * CHARACTERS_PER_TOKEN if name in ("data", "url", "fileUri", "file_uri") else len(value)
