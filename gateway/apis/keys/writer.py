"""Saves a change to a key or a team. It is worked out from the latest record, and again if another got in first."""

import asyncio
import logging
import os
import random
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from adapters.core import ApiError, Json
from gateway.apis.keys import changes
from gateway.auth.keys import Keyring
from gateway.auth.record import KeyRecord, Record
from gateway.auth.stored import StoredKeys
from gateway.context import RequestContext
from gateway.http.refusals import require_operator
from gateway.store import Conflict, Put, StoreError

log = logging.getLogger(__name__)

ATTEMPTS = 20
CLAIM_SECONDS = 600
OPERATORS = "operators"
"""A change to an operator claims it, and it is every change's rival. Or two operators could revoke each other."""
_OF_THE_CHANGE = {"revision", "updated_by"}

R = TypeVar("R", bound=Record)


@dataclass
class Writer:
    keyring: Keyring
    stored: StoredKeys
    request: RequestContext

    async def _save(
        self,
        action: str,
        records: Mapping[str, R],
        name: str,
        next_record: Callable[[R | None], R],
        *,
        claims: Sequence[str] = (),
        rivals: Sequence[str] = (),
    ) -> R:
        """It starts again if another change has meanwhile claimed one of `rivals`, so that it sees that change."""
        store, watched = self.stored.store, [_claim_key(each) for each in (*rivals, OPERATORS)]
        for attempt in range(ATTEMPTS):
            unclaimed = dict(zip(watched, await store.get_many(watched), strict=True))
            await self.stored.refresh()
            self._check_caller()
            record = next_record(old := records.get(name))
            if old and old.model_dump(exclude=_OF_THE_CHANGE) == record.model_dump(exclude=_OF_THE_CHANGE):
                return old
            change = changes.describe(action, old, record, self.request.id)
            is_operator = isinstance(old, KeyRecord) and old.settings and old.settings.operator
            taken = [*claims, OPERATORS] if is_operator else claims
            writes = [changes.entry(change), *(Put(_claim_key(each), os.urandom(8), CLAIM_SECONDS) for each in taken)]
            try:
                await self.stored.save(record, writes, unclaimed)
            except Conflict:
                await asyncio.sleep(random.uniform(0, 0.01 * attempt))
                continue
            fields = ", ".join(change["changes"])
            log.info("%s %s: %s by %s (%s).", record.kind.title(), name, action, record.updated_by, fields)
            with suppress(StoreError):
                await changes.trim(store)
            return record
        raise ApiError(409, f"Others are changing this {record.kind}. Try again.", f"{record.kind}_busy", retry_after=1)

    def _authorship(self, old: Record | None) -> Json:
        """The fields of the next record that say who changed it, and when."""
        by, now = self.request.caller.name, time.time()
        created_at, created_by = (old.created_at, old.created_by) if old and old.settings else (int(now), by)
        revision = max(int(now * 10**6), old.revision + 1 if old else 0)
        return {"revision": revision, "created_at": created_at, "created_by": created_by, "updated_by": by}

    def _check_caller(self) -> None:
        if not self.keyring:
            message = (
                "This gateway has no authentication, so a key or a team would protect and limit nothing. First put an "
                "operator's key in the settings file: see `vertex-gateway keys new --help`."
            )
            raise ApiError(409, message, "authentication_off")
        # It may have been revoked or demoted while its body arrived.
        self.request.caller = self.keyring.renew(self.request.caller, self.request.headers)
        require_operator(self.request.caller, "manage keys and teams")


def _claim_key(claim: str) -> str:
    return f"keys:claim:{claim}"
