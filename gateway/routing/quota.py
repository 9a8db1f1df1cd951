"""Tells a quota of zero from a spent one, for which Vertex has the same words. Only a spent one comes back."""

import math
import time

REFILL_SECONDS = 65
"""Quotas are by the minute."""
LONGEST_GAP = 30
"""After so long with no refusal, the quota may have come and gone unseen. Waiting calls try more often than this."""


class QuotaWatch:
    """What one lane's calls have shown of its quota."""

    def __init__(self) -> None:
        self._served_or_in_flight = 0
        self._first_exceeded = self._last_exceeded = -math.inf

    def note_sent(self) -> None:
        self._served_or_in_flight += 1

    def note_unserved(self) -> None:
        self._served_or_in_flight -= 1

    def note_exceeded(self) -> None:
        now = time.monotonic()
        if not self.is_exceeded:
            self._first_exceeded = now
        self._last_exceeded = now

    @property
    def may_have_served(self) -> bool:
        return self._served_or_in_flight > 0

    @property
    def is_exceeded(self) -> bool:
        return time.monotonic() - self._last_exceeded <= LONGEST_GAP

    @property
    def seems_zero(self) -> bool:
        """It has never served a call, and has been refused for longer than a spent quota would be."""
        return self.is_exceeded and not self.may_have_served and self.seconds_in_doubt() <= 0

    def seconds_in_doubt(self) -> float:
        return self._first_exceeded + REFILL_SECONDS - time.monotonic()
