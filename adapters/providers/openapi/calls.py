"""Tool calls, from deltas whose ids, names and indexes may each be absent, repeated or wrong."""

from dataclasses import dataclass, field

import orjson

from adapters.core import BAD_OUTPUT, Json, bad_reply, write_text
from adapters.core.signed import Slot
from adapters.providers.reading import Choice, string


@dataclass(slots=True)
class PendingCall:
    id: str | None
    index: object
    name: str = ""
    signature: str | None = None
    pieces: list[str] = field(default_factory=list)
    sent: int = 0
    """How many of the pieces have gone out."""
    slot: Slot | None = None

    @property
    def is_whole(self) -> bool:
        if not self.pieces or not self.pieces[-1].rstrip().endswith("}"):
            return False
        try:
            orjson.loads("".join(self.pieces))
        except orjson.JSONDecodeError:
            return False
        return True


class Calls:
    """One call goes out as it arrives. Calls can interleave, so the next waits until that one is whole."""

    def __init__(self, choice: Choice, *, streamed: bool) -> None:
        self._choice = choice
        self._streamed = streamed
        self._calls: list[PendingCall] = []
        self._current = 0

    def __bool__(self) -> bool:
        return bool(self._calls)

    def feed(self, delta: Json, signature: str | None) -> None:
        function = delta.get("function") or {}
        call = self._continued(delta, function) if self._streamed and self._calls else None
        if call is None:
            self._calls.append(call := PendingCall(delta.get("id") or None, delta.get("index")))
        call.name = call.name or function.get("name") or ""
        call.signature = call.signature or signature
        if arguments := function.get("arguments"):
            call.pieces.append(arguments if isinstance(arguments, str) else write_text(arguments))
        while (call := self._calls[self._current]).name:
            self._send(call)
            if call is self._calls[-1] or not call.is_whole:
                break
            self._current += 1

    def close(self) -> None:
        for number, call in enumerate(self._calls):
            if not call.name or (number < self._current and "".join(call.pieces[call.sent :]).strip()):
                raise bad_reply("The model wrote a tool call that cannot be put together.", BAD_OUTPUT)
            if number >= self._current:
                call.pieces = call.pieces or ["{}"]
                self._send(call)
            if call.slot and call.signature:  # It may have come after the call began.
                call.slot["signature"] = string(call.signature)

    def _send(self, call: PendingCall) -> None:
        call.slot = call.slot or self._choice.start_call(call.name, call.id, call.signature)
        if unsent := call.pieces[call.sent :]:
            self._choice.arguments("".join(unsent))
            call.sent = len(call.pieces)

    def _continued(self, delta: Json, function: Json) -> PendingCall | None:
        """The call that a delta adds to, or None if it begins one."""
        call, name, arguments = self._calls[-1], function.get("name"), function.get("arguments")
        if delta.get("id"):
            if (same := next((each for each in reversed(self._calls) if each.id == delta["id"]), None)) is None:
                return None
            call = same
        elif not name:
            indexed = next((each for each in reversed(self._calls) if each.index == delta.get("index")), call)
            return call if indexed is call or indexed.is_whole else indexed
        if not name:
            return call
        if call.name not in ("", name):
            return None
        may_begin = str(arguments).lstrip().startswith("{") if arguments else not call.id
        has_moved_on = not call.pieces and not call.id and call.index != delta.get("index")
        return None if may_begin and (has_moved_on or call.is_whole) else call
