"""Reads Claude's relayed replies in passing."""

from typing import NamedTuple

from adapters.core import BAD_OUTPUT, Json, Usage, bad_reply, dumps, frame, objects, read_payloads, text_of, write_text
from adapters.core.jsonio import Packed
from adapters.providers.claude.orders import mark_order
from adapters.providers.claude.reply import REASONS
from adapters.providers.claude.retooling import Renamed
from adapters.providers.claude.usage import merge_counts, read_usage
from adapters.providers.meter import Meter
from adapters.providers.reading import ABNORMAL, cut_off
from adapters.schema.parameters import restored


class ClaudeMeter(Meter):
    is_billed = True
    _has_stopped = False

    def _read(self, payload: Json) -> None:
        kind = payload.get("type")
        if kind == "content_block_delta":
            delta = payload["delta"]
            self.tally.characters += len(delta.get("text") or delta.get("thinking") or delta.get("partial_json") or "")
        elif kind in ("message_start", "message_delta", "message"):
            merge_counts(self._counts, payload)
            message = payload["delta"] if kind == "message_delta" else payload.get("message") or payload
            self._response_id = self._response_id or message.get("id")
            if reason := message.get("stop_reason"):
                self._has_calls = reason == "tool_use"
                self._note_reason(reason, REASONS.get(reason, ABNORMAL))
                if kind == "message_delta":
                    self._finished[0] = self.has_output = True
        elif kind == "content_block_start":
            self.has_output = True
        elif kind == "message_stop":
            if not self._finished:
                raise cut_off()
            self._has_stopped = True

    def _usage(self) -> Usage:
        return read_usage(self._counts)

    def _frame(self, payload: Json, data: bytes) -> bytes:
        return b"event: %b\ndata: %b\n\n" % (payload.get("type", "message").encode(), data)

    def _ending(self) -> bytes:
        return b"" if self._has_stopped else frame({"type": "message_stop"}, "message_stop")


class RestoringMeter(ClaudeMeter):
    """Gives back the names of the parameters that were renamed for Claude. Such a call's input is sent whole."""

    def __init__(self, renamed: Renamed) -> None:
        super().__init__()
        self._renamed = renamed
        self._names: dict[str, str] | None = None
        self._held: list[str] = []

    def plain(self, body: bytes) -> bytes:
        (message, *_) = read_payloads(super().plain(body))
        calls = [(block, names) for block in objects(message.get("content")) if (names := self._names_in(block))]
        for block, names in calls:
            block["input"] = Packed(restored(write_text(block.get("input")), names))
        return dumps(message) if calls else body

    def _frame(self, payload: Json, data: bytes) -> bytes:
        kind, held = payload.get("type"), b""
        if kind == "content_block_start":
            self._names, self._held = self._names_in(payload["content_block"]), []
        elif self._names and kind == "content_block_delta":
            self._held.append(payload["delta"]["partial_json"])
            return b""
        elif self._names and kind == "content_block_stop":
            delta = {"type": "input_json_delta", "partial_json": restored("".join(self._held), self._names)}
            held = frame({**payload, "type": "content_block_delta", "delta": delta}, "content_block_delta")
        return held + super()._frame(payload, data)

    def _names_in(self, block: Json) -> dict[str, str] | None:
        return self._renamed.get(text_of(block.get("name"))) if block.get("type") == "tool_use" else None


class RequiredCall(NamedTuple):
    tools: list[str]
    order: str
    """The words that the gateway added to the prompt to ask for it."""


class RequiredCallMeter(RestoringMeter):
    """For a model that was only asked to call a tool. Nothing counts as output until it is seen to have done so."""

    def __init__(self, required: RequiredCall, renamed: Renamed) -> None:
        super().__init__(renamed)
        self._allowed, self._order = required
        self._has_called = self._has_strayed = self._is_marked = False

    def plain(self, body: bytes) -> bytes:
        (message, *_) = read_payloads(body := super().plain(body))
        is_marked = any(mark_order(block, self._order) for block in objects(message.get("content")))
        return dumps(message) if is_marked else body

    def _frame(self, payload: Json, data: bytes) -> bytes:
        if not self._is_marked and mark_order(payload.get("delta") or payload.get("content_block") or {}, self._order):
            self._is_marked, data = True, dumps(payload)
        return super()._frame(payload, data)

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
