"""Puts a client's messages in the strict order that providers demand. The same history gives the same turns."""

import re
import zlib
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import repeat
from typing import Literal

from adapters.core import Json, invalid
from adapters.core.conversation import Media, Message, Part, Text, ToolCall, ToolResult
from adapters.core.signed import Family, Slot
from adapters.planning.media import type_of

OPENING = "(start of conversation)"
"""Providers want the user to speak first."""
_LEGAL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,127}")
_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]")
_MAX_ID = 64
UNPAIRED = ("unmatched_tool_result", "missing_tool_result")
"""The codes of the errors for a result with no call, and a call with no result."""


@dataclass(slots=True)
class Native:
    """A block of the provider's own, returned as it came. Requests share it: never change it."""

    block: Json


@dataclass(slots=True)
class Answer:
    call: ToolCall
    result: ToolResult

    @property
    def text(self) -> str:
        parts = self.result.parts
        if len(parts) == 1 and type(parts[0]) is Text:
            return parts[0].text
        return "\n".join([part.text for part in parts if type(part) is Text])

    @property
    def media(self) -> list[Media]:
        return [part for part in self.result.parts if type(part) is Media]


TurnPart = Text | Media | ToolCall | Answer | Native


@dataclass(slots=True)
class Turn:
    """A `tool` turn answers every call of the turn before it, in order, and holds nothing else."""

    role: Literal["user", "assistant", "tool"]
    parts: list[TurnPart]
    thoughts: list[str] | None = None

    def result_media(self, staying: Container[str | None] = ()) -> list[Text | Media]:
        """The media in a tool turn's results that the model can read only from the user: all but these types."""
        shown: list[Text | Media] = []
        for answer in self.parts:
            if type(answer) is Answer and (media := [each for each in answer.media if type_of(each) not in staying]):
                shown += [Text(f"The result of {answer.call.name} includes:"), *media]
        return shown


@lru_cache(maxsize=1024)
def upstream_name(name: str) -> str:
    """A tool's name as every provider accepts it."""
    if _LEGAL_NAME.fullmatch(name):
        return name
    return f"t_{_ILLEGAL.sub('_', name[:100])}_{zlib.crc32(name.encode()):08x}"


def current_loop(turns: list[Turn]) -> list[Turn]:
    """The assistant's turns since the user last spoke. Words right after tool results do not end a loop."""
    start = len(turns)
    while start and (turns[start - 1].role != "user" or (start > 1 and turns[start - 2].role == "tool")):
        start -= 1
    return [turn for turn in turns[start:] if turn.role == "assistant"]


class History:
    def __init__(self, messages: list[Message], family: Family | None) -> None:
        """Only signatures of `family` are kept."""
        self.system: list[Text] = []
        self.turns: list[Turn] = []
        self.has_native_blocks = False
        self._family = family
        self._ids: set[str] = set()
        self._repeats: dict[str, int] = {}
        self._calls: list[ToolCall] = []
        self._open: dict[str, list[int]] = {}
        """The places of the unanswered calls, by the client's id, which it may repeat."""
        self._answers: list[TurnPart] = []
        for message in _rejoined(messages):
            if message.role == "assistant":
                self._add_assistant(message)
            elif message.role == "user":
                self._add_user(message.parts)
            else:
                self._add_system(message.parts)
        self._require_answers()
        if not self.turns:
            self.turns.append(Turn("user", [*self.system] or [Text("(empty)")]))
            self.system = []
        elif self.turns[0].role == "assistant":
            self.turns.insert(0, Turn("user", [Text(OPENING)]))

    def add_user_text(self, words: str) -> None:
        if self.turns and self.turns[-1].role == "user":
            self.turns[-1].parts.append(Text(words))
        else:
            self.turns.append(Turn("user", [Text(words)]))

    def _add_system(self, parts: list[Part]) -> None:
        texts = [part for part in parts if type(part) is Text and part.text.strip()]
        if not self.turns:
            self.system += texts
        elif texts:  # Moving it to the top would change the cached prefix.
            self._add_user([Text(f"<system>\n{part.text}\n</system>", part.cache) for part in texts])

    def _add_user(self, parts: list[Part]) -> None:
        said: list[TurnPart] = []
        answered = False
        for part in parts:
            if isinstance(part, ToolResult):
                self._answer(part)
                answered = True
            elif type(part) is not Text or part.text.strip():
                said.append(part)
        if said or not answered:
            self._open_answers()
            self.turns.append(Turn("user", said or [Text("(empty)")]))

    def _open_answers(self) -> None:
        if self._calls and not self._answers:
            self._answers = [*self._calls]  # Each call holds its answer's place.
            self.turns.append(Turn("tool", self._answers))
            if len(self._open) < len(self._calls):
                for places in self._open.values():
                    places.reverse()  # So that the first is the one to pop.

    def _answer(self, result: ToolResult) -> None:
        places = self._open.get(result.call_id)
        if not places:
            message = f"The tool result for {result.call_id[:100]!r} answers no open call of the assistant's last turn."
            raise invalid(message, "messages", "unmatched_tool_result")
        self._open_answers()
        place = places.pop()
        self._answers[place] = Answer(self._calls[place], result)
        if not places:
            del self._open[result.call_id]

    def _require_answers(self) -> None:
        if self._open:
            missing = ", ".join(repr(call_id[:100]) for call_id in list(self._open)[:10])
            message = f"Each tool call must be followed by its result. None was given for {missing}."
            raise invalid(message, "messages", "missing_tool_result")
        self._calls, self._answers = [], []

    def _add_assistant(self, message: Message) -> None:
        continues = bool(self.turns) and self.turns[-1].role == "assistant"
        if not continues:
            self._require_answers()
        slots = message.signed.slots if message.signed and message.signed.family == self._family else None
        if slots and "order" in slots[0]:
            if self.turns and not continues:
                self.add_user_text(slots[0]["order"])
            slots = slots[1:]
        parts: list[TurnPart] = []
        for part, slot in _weave(message.parts, slots) if slots else zip(message.parts, repeat(_NO_SLOT)):
            if type(part) is ToolCall:
                parts.append(self._call(part, slot))
            elif type(part) is Text:
                signature = self._signature(part, slot)
                if signature or part.text.strip():
                    parts.append(Text(part.text, part.cache, signature))
            elif type(part) is Media:
                parts.append(replace(part, signature=self._signature(part, slot)))
            elif type(part) is Native:
                parts.append(part)
                self.has_native_blocks = True
        if continues:
            self.turns[-1].parts += parts
        elif parts:
            self.turns.append(Turn("assistant", parts, message.thoughts))

    def _call(self, call: ToolCall, slot: Slot) -> ToolCall:
        call_id = given = slot.get("native_id") or _ILLEGAL.sub("_", call.id[:_MAX_ID]) or "call"
        while call_id in self._ids:
            stem = given[: _MAX_ID - 8]
            self._repeats[stem] = self._repeats.get(stem, 1) + 1
            call_id = f"{stem}_{self._repeats[stem]}"
        self._ids.add(call_id)
        self._open.setdefault(call.id, []).append(len(self._calls))
        sent = ToolCall(call_id, upstream_name(call.name), call.arguments, call.cache, self._signature(call, slot))
        self._calls.append(sent)
        return sent

    def _signature(self, part: Text | Media | ToolCall, slot: Slot) -> str | None:
        return (part.signature or slot.get("signature")) if self._family == "gemini" else None


_NO_SLOT = Slot()


def _rejoined(messages: list[Message]) -> list[Message]:
    """Some clients return a signed turn as two messages: its text, then its calls."""
    joined: list[Message] = []
    for message in messages:
        if message.signed and joined and joined[-1].role == "assistant" and not joined[-1].signed:
            message = replace(message, parts=joined.pop().parts + message.parts)
        joined.append(message)
    return joined


def _weave(parts: list[Part], slots: list[Slot]) -> list[tuple[Part | Native, Slot]]:
    """Lay the client's text and calls out as the provider wrote them, with its own blocks in between."""
    if len(parts) == len(slots) == 1 and type(parts[0]) is ToolCall and "call" in slots[0]:
        return [(parts[0], slots[0])]  # Most turns of a tool loop.
    texts = [part for part in parts if type(part) is Text]
    text = "".join([part.text for part in texts])
    intact = len(text) == sum([slot.get("length", 0) for slot in slots])
    unplaced = _calls_by_issued_id(parts, slots)
    woven: list[tuple[Part | Native, Slot]] = []
    edited = [] if intact else [(part, _NO_SLOT) for part in texts]
    placed = set()
    offset = 0
    for slot in slots:
        if "block" in slot:
            woven.append((Native(slot["block"]), slot))
            continue
        woven += edited
        edited = []
        if "call" in slot:
            if call := unplaced.pop(slot["call"], None):
                woven.append((call, slot))
                placed.add(id(call))
        elif intact:
            end = offset + slot.get("length", 0)
            woven.append((Text(text[offset:end], texts[-1].cache if end == len(text) > offset else None), slot))
            offset = end
    woven += edited
    for part in parts:
        if type(part) is not Text and id(part) not in placed:
            woven.append((part, _NO_SLOT))
    return woven


def _calls_by_issued_id(parts: list[Part], slots: list[Slot]) -> dict[str, ToolCall]:
    calls = [part for part in parts if type(part) is ToolCall]
    by_id = {call.id: call for call in calls}
    issued = [slot["call"] for slot in slots if "call" in slot]
    are_rewritten = len(calls) == len(issued) and by_id.keys() != set(issued)
    return dict(zip(issued, calls, strict=True)) if are_rewritten else by_id
