"""What a limited caller is told while the store is down."""

import logging

from adapters.core import ApiError
from gateway.store import StoreError

log = logging.getLogger(__name__)

STORE_UNAVAILABLE = "store_unavailable"


class Outage:
    """It is logged once, however many requests it refuses."""

    _is_logged = False

    def refusal(self, error: StoreError) -> ApiError:
        if not self._is_logged:
            log.error("Keys with limits are refused until the store is back. %s", error)
        self._is_logged = True
        message = "This key has limits, which cannot be checked while the gateway's store is down."
        return ApiError(503, message, STORE_UNAVAILABLE, retry_after=1)

    def end(self) -> None:
        self._is_logged = False
