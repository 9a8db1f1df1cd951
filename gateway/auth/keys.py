"""From a request's key or token to its caller."""

import copy
import logging
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from adapters.core import ApiError
from gateway.auth.allow_list import Principal
from gateway.auth.callers import LOCAL, Caller
from gateway.auth.digests import digest
from gateway.auth.file_keys import Keys
from gateway.auth.record import KeyRecord, Record
from gateway.auth.refusal import Refusal, most_telling, unauthorized, undecided
from gateway.auth.stored import StoredKeys
from gateway.settings import Settings
from gateway.settings.keys import TeamSettings
from gateway.store import Store

if TYPE_CHECKING:
    from gateway.auth.tokens import Tokens

log = logging.getLogger(__name__)

_IAP_HEADER = b"x-goog-iap-jwt-assertion"
_HEADERS = (b"authorization", b"x-api-key", b"x-goog-api-key", b"api-key", _IAP_HEADER)
_HOW_TO_SEND = "Send a gateway key as Authorization: Bearer, x-api-key or x-goog-api-key."


class Identity(NamedTuple):
    caller: Caller
    is_ambient: bool = False
    """Whether a proxy added the proof, as it would to a request that any web page makes the browser send."""
    principal: Principal | None = None


class Keyring:
    """True if callers must authenticate. The settings alone decide that, so no state of the store can turn it off."""

    def __init__(self, settings: Settings) -> None:
        self._keys = Keys.of(settings)
        self._replacing = threading.Lock()
        self.stored: StoredKeys | None = None
        self._stored_callers: dict[str, Caller] = {}
        self._budgeted: set[str] = set()
        """The ids of the stored keys and teams with a budget of their own or for their users."""
        self._tokens: Tokens | None = None

    def __bool__(self) -> bool:
        return self._keys.required

    def include(self, store: Store) -> StoredKeys:
        """From now on it also knows the keys and teams that were made by API."""
        self.stored = StoredKeys(store, self._note_change)
        return self.stored

    @property
    def keys(self) -> Keys:
        """It is another object after any change that may concern a call that is waiting."""
        return self._keys

    @keys.setter
    def keys(self, keys: Keys) -> None:
        with self._replacing:
            self._keys = keys
        if stored := self.stored:
            records = [*map(stored.records.get, keys.names), *map(stored.by_digest.get, keys.callers)]
            for record in {each.name: each for each in records if each}.values():
                self._warn_if_hidden(record)
            for name in keys.teams:
                self._warn_if_team_is_hidden(name)

    @property
    def teams(self) -> Mapping[str, TeamSettings]:
        """The settings' own come before those that were made by API."""
        return {**(self.stored.teams if self.stored else {}), **self._keys.teams}

    @property
    def callers(self) -> list[Caller]:
        """In order. This takes time in proportion to their number, so a request should use `find`."""
        names = {*self._keys.names, *(self.stored.names if self.stored else ())} - self._keys.templates
        return [caller for name in sorted(names) if (caller := self.find(name))]

    @property
    def has_several_callers(self) -> bool:
        keys = self._keys
        return bool(keys.templates) or len(keys.names) + len(self.stored.names if self.stored else ()) > 1

    @property
    def has_budgets(self) -> bool:
        return self._keys.has_budgets or bool(self._budgeted)

    def find(self, name: str) -> Caller | None:
        """The caller of that name, whether it has a key or a token."""
        keys, (entry, is_principal, _) = self._keys, name.partition("/")
        if (caller := keys.by_name.get(entry)) is None:
            return self._stored_caller(name)
        if not is_principal:
            return caller
        return replace(caller, name=name) if entry in keys.templates else None

    def renew(self, caller: Caller, headers: Mapping[bytes, bytes]) -> Caller:
        """The same caller as it is now, for a request that has waited. Its token need not have outlasted the wait."""
        if (current := self.identify(headers, caller.name).caller).name != caller.name:
            raise ApiError(401, "This API key has been given to another caller.", "invalid_api_key")
        return current

    def for_batch(self, name: str, principal: Principal | None) -> Caller:
        """The caller of that name, for work that has outlived its request. Raises if it would be refused now."""
        if (caller := self.find(name) if self else LOCAL) is None or caller.name != name:
            raise unauthorized("The key that made this batch is no longer valid.")
        if principal and not self._keys.allows(name, principal):
            raise unauthorized("Whoever made this batch is no longer on the gateway's allow-list.")
        self._check_fit(caller)
        return caller.for_batch

    def renew_signing_keys(self) -> None:
        """Call it now and then."""
        if self._tokens:
            self._tokens.trust(self._keys.issuers)
            self._tokens.renew_keys()

    def close(self) -> None:
        if self._tokens:
            self._tokens.close()

    def identify(self, headers: Mapping[bytes, bytes], admitted: str | None = None) -> Identity:
        """Raises a Refusal unless one of the credentials is good. `admitted` is who the request has been so far."""
        refusals, others = [], []
        for header in _HEADERS:
            secret, is_from_iap = headers.get(header, b""), header == _IAP_HEADER
            if secret[:7].lower() == b"bearer ":
                secret = secret[7:]
            # A template can leave an empty entry in `api_keys`.
            if not (secret := secret.strip()) or (is_from_iap and not self._keys.issuers):
                continue
            try:
                identity = self._holder(secret, is_from_iap=is_from_iap, may_have_expired=bool(admitted))
                self._check_fit(identity.caller)
            except Refusal as refusal:
                refusals.append(refusal.with_traceback(None))
                continue
            if admitted in (None, identity.caller.name):
                return identity
            others.append(identity)
        if others:
            return others[0]
        raise most_telling(refusals) if refusals else unauthorized(f"No API key was given. {_HOW_TO_SEND}")

    def _holder(self, secret: bytes, *, is_from_iap: bool, may_have_expired: bool) -> Identity:
        known, keys = digest(secret), self._keys  # Only digests are compared, so the time says nothing about any key.
        if not is_from_iap and (caller := keys.callers.get(known) or self._stored_owner(known)):
            return Identity(caller)
        if is_from_iap or (keys.issuers and secret.startswith(b"ey") and secret.count(b".") == 2):
            tokens = self._tokens = self._tokens or _new_tokens()
            tokens.trust(keys.issuers)
            name, principal, *_ = tokens.check(
                secret, known, is_from_iap=is_from_iap, may_have_expired=may_have_expired
            )
            caller = keys.by_name.get(name) or replace(keys.by_name[name.partition("/")[0]], name=name)
            return Identity(caller, is_from_iap, principal)
        if (stored := self.stored) and stored.is_stale:
            message = "This API key cannot be checked while the gateway's store is down."
            refusal = undecided(message, "store_unavailable", stored.catch_up)
        else:
            refusal = unauthorized(
                f"This API key is not valid. {_HOW_TO_SEND}", catch_up=stored.catch_up if stored else None
            )
        refusal.is_vague = True
        raise refusal

    def _stored_owner(self, known: str) -> Caller | None:
        record = self.stored.by_digest.get(known) if self.stored else None
        if record is None or record.name in self._keys.by_name:
            return None
        if known in record.retiring and record.retiring[known] <= time.time():
            raise unauthorized("This API key has been replaced by a new one.", caller=record.name)
        return self._stored_caller(record.name)

    def _stored_caller(self, name: str) -> Caller | None:
        if not (self.stored and (record := self.stored.records.get(name)) and (settings := record.settings)):
            return None
        caller, team = self._stored_callers.get(name), None
        if settings.team:
            team = self._keys.teams.get(settings.team) or self.stored.teams.get(settings.team)
        if caller is None or caller.team is not team:
            caller = self._stored_callers[name] = Caller(name, settings, team)
        return caller

    def _check_fit(self, caller: Caller) -> None:
        settings = caller.settings
        if settings.expires and settings.has_expired:
            raise unauthorized(f"This API key expired at {settings.expires.isoformat()}.", caller=caller.name)
        if settings.team and caller.team is None:  # Or it would go on without its team's limits.
            message = f"This key's team, {settings.team}, does not exist. Ask an operator to change that."
            refusal = Refusal(403, message, "team_not_found")
            refusal.caller, refusal.catch_up = caller.name, self.stored.catch_up if self.stored else None
            raise refusal

    def _note_change(self, record: Record) -> None:
        if isinstance(record, KeyRecord):
            has_budgets = bool(record.settings and Caller(record.name, record.settings).has_budgets)
            may_have_calls = bool(self._stored_callers.pop(record.name, None))
            self._warn_if_hidden(record)
        else:
            has_budgets, may_have_calls = bool(record.settings and record.settings.budgets), True
            self._warn_if_team_is_hidden(record.name)
        (self._budgeted.add if has_budgets else self._budgeted.discard)(record.id)
        if may_have_calls:
            with self._replacing:
                self._keys = copy.copy(self._keys)

    def _warn_if_team_is_hidden(self, name: str) -> None:
        if self.stored and name in self.stored.teams and name in self._keys.teams:
            log.warning("The settings have a team named %s, so the API's team of that name is ignored.", name)

    def _warn_if_hidden(self, record: KeyRecord) -> None:
        if (other := self._keys.hider_of(record)) == record.name:
            log.warning("The settings have a caller named %s, so the API's key of that name is refused.", other)
        elif other:
            log.warning("The API's key %s is also in the settings, so it works as %s.", record.name, other)


def _new_tokens() -> "Tokens":
    from gateway.auth.tokens import Tokens  # A gateway with no issuers is spared PyJWT's time and memory.

    return Tokens()
