"""A reply that is of use only if it is whole: these APIs have no field for a finish reason."""

from adapters.core import BAD_OUTPUT, ApiError, bad_reply, invalid
from adapters.providers.gemini.meter import GeminiMeter
from adapters.providers.gemini.reply import FAILURES

FINAL = {"x-should-retry": "false"}
"""For an error that another attempt would pay for, and meet again."""


class WholeMeter(GeminiMeter):
    def close(self) -> bytes:
        ending = super().close()
        reason = str(self._vertex_reason)[:100]
        if self._reason == "length":
            message = "The model reached its limit on output before the end. Send the input in shorter parts."
            raise ApiError(502, message, "upstream_incomplete", headers=dict(FINAL))
        if reason == "OTHER" or reason in FAILURES:
            raise bad_reply(f"Gemini's reply failed with {reason}.", BAD_OUTPUT)
        if self._reason != "stop":
            raise invalid(f"Gemini refused this request ({reason}).", None, "moderation_blocked")
        return ending
