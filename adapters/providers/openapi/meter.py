"""Reads the openapi endpoint's relayed replies in passing."""

from adapters.core import DONE, Json, Usage
from adapters.providers.meter import Meter, characters_in
from adapters.providers.openapi.usage import merge_counts, read_usage


class OpenapiMeter(Meter):
    is_billed = True

    def _read(self, payload: Json) -> None:
        merge_counts(self._counts, payload)
        for choice in payload.get("choices") or ():
            said = choice.get("delta") or choice.get("message") or {}
            self._written += len(said.get("content") or said.get("reasoning_content") or "")
            if more := said.get("tool_calls") or said.get("audio"):
                self._written += characters_in(more)
            index = choice.get("index") or 0
            self._finished[index] = bool(choice.get("finish_reason") or self._finished.get(index))
            self.has_output = self.has_output or self._written > 0 or self._finished[index]

    def _usage(self) -> Usage:
        return read_usage(self._counts)

    def _ending(self) -> bytes:
        return DONE
