"""Reads a relayed reply in passing, for its usage, its errors and its end."""

from typing import Any

from adapters.core import Json, Usage, dumps, read_payloads
from adapters.core.ending import Ending
from adapters.core.events import FinishReason
from adapters.core.usage import Tally
from adapters.providers import upstream_errors
from adapters.providers.reading import cut_off
from adapters.providers.translation import WRONG_SHAPE, wrong_shape

_BRACE = ord("{")


class Meter:
    """For one attempt. This one bills nothing, as when tokens are counted."""

    is_billed = False
    _response_id: Any = None
    _vertex_reason: Any = None
    _reason: FinishReason | None = None
    _has_calls = False

    def __init__(self) -> None:
        self.has_output = False
        """Until then the frames can be held back, and the call tried again."""
        self.tally = Tally()
        self._counts: Json = {}
        self._finished: dict[int, bool] = {}
        """For each choice that has begun."""

    def plain(self, body: bytes) -> bytes:
        """The reply for the client."""
        if not (payloads := read_payloads(body, exact=False)):
            raise cut_off()
        for payload in payloads:
            self._pass(payload)
        return body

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

    @property
    def is_counted(self) -> bool:
        """Whether Vertex has given its last count, though the stream may still be open."""
        usage = self.reported()
        return bool(usage and usage.output and self._finished) and all(self._finished.values())

    @property
    def ending(self) -> Ending:
        reason = "tool_calls" if self._reason == "stop" and self._has_calls else self._reason
        return Ending(self._response_id, self._vertex_reason, reason)

    def _note_reason(self, vertex_reason: Any, reason: FinishReason) -> None:
        if self._reason in (None, "stop"):
            self._vertex_reason, self._reason = vertex_reason, reason

    def _pass(self, payload: Json, data: bytes | None = None) -> bytes:
        if payload.get("error"):
            raise upstream_errors.from_payload(payload)
        try:
            self._read(payload)
            return b"" if data is None else self._frame(payload, data)
        except WRONG_SHAPE as error:
            raise wrong_shape(error) from None

    def _read(self, payload: Json) -> None:
        pass

    def _usage(self) -> Usage:
        return Usage()

    def _frame(self, payload: Json, data: bytes) -> bytes:
        return b"data: %b\n\n" % data

    def _ending(self) -> bytes:
        return b""


def characters_in(value: Any) -> int:
    """How much a model wrote of some JSON, which leaves out signatures."""
    if type(value) is dict:
        return sum([characters_in(inner) for name, inner in value.items() if not name.lower().endswith("signature")])
    if type(value) is list:
        return sum(map(characters_in, value))
    return len(value) if type(value) is str else 0
