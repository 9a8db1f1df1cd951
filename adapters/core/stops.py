"""Stop sequences, found by the gateway: Gemini does not say that it has met one, and Claude refuses blank ones."""

from bisect import bisect_left
from collections.abc import Sequence

from adapters.core.events import CallStart, Event, Finish, TextDelta, ThoughtDelta, Totals

MAX_STOPS = 64
MAX_STOP_LENGTH = 256


class StopFinder:
    """Cuts a reply's text at the first sequence to be completed. A reply that has called a tool is left whole."""

    def __init__(self, stops: Sequence[str], choice: int = 0) -> None:
        self.found: str | None = None
        self._stops = sorted(filter(None, stops))
        self._longest = max(map(len, self._stops), default=0)
        self._held = ""
        self._choice = choice

    def filter(self, events: Sequence[Event]) -> list[Event]:
        if not self._stops:
            return [*events]
        passed: list[Event] = []
        for event in events:
            if self.found:
                passed += [event] if type(event) is Totals else []
                continue
            if type(event) is TextDelta and self._stops:
                passed += self._read(self._held + event.text)
                continue
            if type(event) is CallStart:
                self._stops = []
            if self._held and type(event) is not ThoughtDelta:
                passed.append(TextDelta(self._held, self._choice))
                self._held = ""
            passed.append(event)
        return passed

    def _begins_a_stop(self, text: str) -> bool:
        place = bisect_left(self._stops, text)
        return place < len(self._stops) and self._stops[place].startswith(text)

    def _read(self, text: str) -> list[Event]:
        if hits := [(at + len(stop), at, stop) for stop in self._stops if (at := text.find(stop)) >= 0]:
            _, end, self.found = min(hits)
        else:
            starts = range(max(len(text) - self._longest + 1, 0), len(text))
            end = next((at for at in starts if self._begins_a_stop(text[at:])), len(text))
        self._held = text[end:]
        events: list[Event] = [TextDelta(text[:end], self._choice)] if end else []
        return [*events, Finish("stop", choice=self._choice)] if self.found else events
