"""Whether a line that has failed is tried again."""

import time

from adapters.core import ApiError
from adapters.providers.upstream_errors import DAILY_QUOTA
from gateway.context import RequestContext
from gateway.pipeline import was_refused

MOST_STRIKES = 12
DOUBT_SECONDS = 3600
_BUSY = (429, 503, 529)


class Patience:
    """A shortage or an outage is waited out for as long as the batch runs.

    Any other server error may be an outage, or the line's own doing. It counts against the line once other lines
    have succeeded beside it, if it was paid for, or after an hour.
    """

    def __init__(self, successes: int) -> None:
        self._successes, self._strikes, self._since = successes, 0, time.monotonic()

    def allows_retry(self, line: RequestContext, error: ApiError, successes: int) -> bool:
        """`successes` counts those of the whole batch."""
        if error.status < 500 and error.status not in (408, 429):
            return False
        is_certainly_refused = error.status in _BUSY or was_refused(error)
        if error.headers.get("x-should-retry") == "false" and not (error.code == DAILY_QUOTA or _is_outage(error)):
            return False
        # A refusal drops the line's other calls, which are booked as estimates even in an outage.
        if line.reply_usage or (line.total and not is_certainly_refused):
            self._strikes += MOST_STRIKES // 2
        elif is_certainly_refused:
            self._since = time.monotonic()
        elif successes > self._successes:
            self._strikes += MOST_STRIKES // 3
        elif self._strikes or time.monotonic() - self._since > DOUBT_SECONDS:
            self._strikes += 1
        self._successes = successes
        return self._strikes < MOST_STRIKES


def _is_outage(error: ApiError) -> bool:
    """Of the gateway's own credentials, store or files, which an operator can mend."""
    return error.status >= 500 and (error.status == 503 or was_refused(error))
