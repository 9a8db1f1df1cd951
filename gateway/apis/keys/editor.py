"""Changes to the stored keys."""

import re
import time
from collections.abc import Callable, Sequence
from itertools import chain

from adapters.core import ApiError, Json, invalid
from gateway.apis.keys.shapes import as_bad_request, merged
from gateway.apis.keys.team_editor import DELETING, JOINING
from gateway.apis.keys.writer import Writer
from gateway.auth.callers import ANONYMOUS, LOCAL
from gateway.auth.digests import digest
from gateway.auth.record import KeyRecord
from gateway.settings.keys import KeySettings

MAX_DIGESTS = 16
MAX_SETTINGS_BYTES = 16 * 1024
_RESERVED = re.compile(rf"{LOCAL.name}|{ANONYMOUS.name}|key-[0-9a-f]{{10}}")

Edit = Callable[[KeyRecord | None], tuple[KeySettings | None, dict[str, float]]]
"""From a name's record to its new settings and retiring digests."""


def not_found(name: str) -> ApiError:
    shown = "that. Give its name, not the key itself" if name.startswith("sk-") else f"{name[:80]!r}"
    return ApiError(404, f"There is no key named {shown}.", "key_not_found", "name")


class KeyEditor(Writer):
    async def create(self, name: str, settings: KeySettings, *, reuse_name: bool) -> KeyRecord:
        def edit(old: KeyRecord | None) -> tuple[KeySettings, dict[str, float]]:
            if _RESERVED.fullmatch(name):
                raise invalid(f"The name {name!r} is of a kind that the gateway gives. Choose another.", "name")
            if self.keyring.find(name):
                raise ApiError(409, f"There is already a caller named {name!r}.", "key_exists", "name")
            if old and not reuse_name:
                message = (
                    f"A key named {name!r} was revoked. A new one would get its spend, tasks, stored responses and "
                    "history. Choose another name, or send `reuse_name: true`."
                )
                raise ApiError(409, message, "name_was_used", "name")
            return settings, {}

        return await self._commit("create", name, edit, settings.digests, settings.team)

    async def update(self, name: str, patch: Json, digests: Sequence[str], team: str | None) -> KeyRecord:
        def edit(old: KeyRecord | None) -> tuple[KeySettings, dict[str, float]]:
            settings, retiring = self._live(name, old)
            if "digests" in patch:
                self._check_not_in_file(old)
            with as_bad_request(KeySettings):
                fields = merged(settings.model_dump(mode="json", exclude_defaults=True), patch)
                if patch.get("per_user") and not (fields["per_user"] or settings.per_user):
                    del fields["per_user"]  # Lifting a limit must not turn on the recording of end users.
                return KeySettings.model_validate(fields), {} if "digests" in patch else retiring

        return await self._commit("update", name, edit, digests, team)

    async def rotate(self, name: str, new_digest: str, grace_seconds: float) -> KeyRecord:
        def edit(old: KeyRecord | None) -> tuple[KeySettings, dict[str, float]]:
            settings, retiring = self._live(name, old)
            self._check_not_in_file(old)
            end = (now := time.time()) + grace_seconds
            ends = {known: min(until, end) for known, until in retiring.items()} | dict.fromkeys(settings.digests, end)
            working = [(known, until) for known, until in ends.items() if until > now]
            return settings.model_copy(update={"digests": [new_digest]}), dict(working[-MAX_DIGESTS:])

        return await self._commit("rotate", name, edit)

    async def revoke(self, name: str, *, even_if_hidden: bool) -> None:
        def edit(old: KeyRecord | None) -> tuple[None, dict[str, float]]:
            in_file = self.keyring.keys.by_name.get(name)
            is_only_key = not (in_file and isinstance(in_file.settings, KeySettings))
            if not (old and old.settings and (even_if_hidden or is_only_key)):
                self._live(name, old)
            if not even_if_hidden:
                self._check_not_in_file(old)
            return None, {}

        await self._commit("revoke", name, edit)

    def _live(self, name: str, record: KeyRecord | None) -> tuple[KeySettings, dict[str, float]]:
        if name in self.keyring.keys.by_name:
            message = f"{name!r} comes from the gateway's settings. Change it there."
            raise ApiError(409, message, "key_read_only", "name")
        if not (record and record.settings):
            raise not_found(name)
        return record.settings, record.retiring

    def _check_not_in_file(self, record: KeyRecord | None) -> None:
        """Or a key would seem to have been withdrawn, and go on working."""
        if record and (other := self.keyring.keys.sharer_of(record)):
            message = f"The settings have this key too, so it would go on working as {other!r}. Remove it there first."
            raise ApiError(409, message, "digest_in_use", "name")

    def _check_other_operator(self, name: str) -> None:
        stored = (each.name for each in self.stored.records.values() if each.settings and each.settings.operator)
        if not any(other != name and self._can_manage(other) for other in chain(self.keyring.keys.by_name, stored)):
            message = "This is the last operator, so nobody could manage keys. Rotate its key, or first make another."
            raise ApiError(409, message, "last_operator", "name")

    def _can_manage(self, name: str) -> bool:
        """An edit to the file can shut a stored operator out, by taking its name, its digests or its team."""
        keys = self.keyring.keys
        if not (caller := self.keyring.find(name)):
            return False
        settings = caller.settings
        digests = settings.digests if isinstance(settings, KeySettings) else []
        if name not in keys.by_name and all(known in keys.callers for known in digests):
            return False
        return settings.operator and not settings.has_expired and bool(caller.team or not settings.team)

    async def _commit(
        self, action: str, name: str, edit: Edit, digests: Sequence[str] = (), team: str | None = None
    ) -> KeyRecord:
        """`digests` are claimed, so that of two names that take the same one at once, the second sees the first."""
        claims, rivals = [*digests[:MAX_DIGESTS]], [*digests[:MAX_DIGESTS]]
        if team:
            claims.append(JOINING.format(team))
            rivals.append(DELETING.format(team))
        return await self._save(
            action,
            self.stored.records,
            name,
            lambda old: self._next_record(name, old, edit),
            claims=claims,
            rivals=rivals,
        )

    def _next_record(self, name: str, old: KeyRecord | None, edit: Edit) -> KeyRecord:
        settings, retiring = edit(old)
        if settings:
            self._check(name, settings)
        if name == self.request.caller.name and not (settings and settings.operator and not settings.has_expired):
            self._check_other_operator(name)
        return KeyRecord(name=name, settings=settings, retiring=retiring, **self._authorship(old))

    def _check(self, name: str, settings: KeySettings) -> None:
        keys = self.keyring.keys
        if settings.team and settings.team not in self.keyring.teams:
            message = f"There is no team named {settings.team!r}. Make it with POST /v1/teams, or in the settings file."
            raise invalid(message, "team", "team_not_found")
        if len(settings.digests) > MAX_DIGESTS:
            raise invalid(f"A key may have up to {MAX_DIGESTS} digests.", "digests")
        if len(settings.model_dump_json(exclude_defaults=True)) > MAX_SETTINGS_BYTES:
            raise invalid(f"A key's settings may take up to {MAX_SETTINGS_BYTES // 1024} KB.")
        if digest(b"") in settings.digests:
            raise invalid("That is the digest of an empty key.", "digests")
        for known in settings.digests:
            if (owner := keys.callers.get(known) or self.stored.by_digest.get(known)) and owner.name != name:
                raise ApiError(409, f"That digest belongs to {owner.name!r}.", "digest_in_use", "digests")
