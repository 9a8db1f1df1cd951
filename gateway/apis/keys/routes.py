"""Keys: making, reading, changing, rotating and revoking them."""

import heapq
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, Field

from adapters.core import Json, invalid
from gateway.apis.keys import changes
from gateway.apis.keys.demo_mark import is_demo
from gateway.apis.keys.editor import KeyEditor, not_found
from gateway.apis.keys.handling import STORE_DOWN, editing, listing, read_body, refresh
from gateway.apis.keys.shapes import (
    KeyChange,
    KeyFields,
    KeyObject,
    KeyWithSecret,
    Me,
    NewKey,
    RevokedKey,
    Rotation,
    as_bad_request,
    authors,
    key_object,
    merged,
    without_known_nulls,
)
from gateway.apis.keys.team_routes import TeamsApi
from gateway.auth.digests import digest, new_key
from gateway.auth.keys import Keyring
from gateway.auth.record import KeyRecord
from gateway.auth.stored import StoredKeys
from gateway.http import Current, Endpoint, Request, Response, json_response
from gateway.http.refusals import require_operator, store_needed
from gateway.http.shapes import Listing
from gateway.settings.keys import Digest, KeySettings

Limit = Annotated[int, Field(ge=1, le=1000)]


class KeyQuery(BaseModel, extra="forbid"):
    team: str | None = None
    digest: Digest | None = None
    after: str = ""
    limit: Limit = 100


class ChangeQuery(BaseModel, extra="forbid"):
    name: str | None = None
    after: Annotated[str, Field(pattern=changes.ID_PATTERN)] | None = None
    limit: Limit = 100


@dataclass
class KeysApi:
    keyring: Keyring
    stored: StoredKeys

    def endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("POST", "/v1/keys", self.create, "keys", KeyWithSecret, body=NewKey),
            Endpoint("GET", "/v1/keys", self.list_keys, "keys", Listing[KeyObject]),
            Endpoint("GET", "/v1/keys/{name}", self.get, "keys", KeyObject),
            Endpoint("PATCH", "/v1/keys/{name}", self.update, "keys", KeyObject, body=KeyFields),
            Endpoint("DELETE", "/v1/keys/{name}", self.revoke, "keys", RevokedKey),
            Endpoint("POST", "/v1/keys/{name}/rotate", self.rotate, "keys", KeyWithSecret, body=Rotation),
            Endpoint("GET", "/v1/key_changes", self.list_changes, "keys", Listing[KeyChange]),
            *TeamsApi(self.keyring, self.stored).endpoints(),
            Endpoint("GET", "/v1/me", self.describe_caller, "me", Me),
        ]

    async def create(self, request: Current) -> Response:
        """Make a key. The reply's `key` is never shown again.

        For operators. To carry over a key that already exists, give its `digests`.
        """
        body = await read_body(request)
        with as_bad_request(NewKey):
            new = NewKey.model_validate(merged({}, body))
            secret = new_key() if new.digests is None else None
            fields = new.model_dump(exclude={"name", "reuse_name"})
            settings = KeySettings.model_validate(fields | ({"digests": [digest(secret.encode())]} if secret else {}))
        with self._editor(request) as editor:
            return _with_secret(await editor.create(new.name, settings, reuse_name=new.reuse_name), secret)

    async def list_keys(self, request: Current, query: Annotated[KeyQuery, Query()]) -> Response:
        """List the keys by name, from the settings and from the API.

        For operators. For the next page, give the last name as `after`. `digest` finds the key that has it.
        """
        require_operator(request.caller, "manage keys")
        await refresh(self.stored)
        sources = [self.keyring.keys.names, self.stored.names]
        if query.digest:
            owner = self.keyring.keys.callers.get(query.digest) or self.stored.by_digest.get(query.digest)
            sources = [[owner.name] if owner else []]
        names = groupby(heapq.merge(*(each[bisect_right(each, query.after) :] for each in sources)))
        wanted = (name for name, _ in names if (key := self._settings(name)) and query.team in (None, key.team))
        return listing([self._describe(name) for name in islice(wanted, query.limit + 1)], query.limit)

    async def get(self, request: Current, name: str) -> Response:
        """Read a key's settings.

        A caller that is no operator can read only its own, without `digests`.
        """
        if name != request.caller.name or not isinstance(request.caller.settings, KeySettings):
            require_operator(request.caller, "manage keys")
        await refresh(self.stored)
        key = self._describe(name)
        if not request.caller.settings.operator:
            del key["digests"]
        return json_response(key)

    async def update(self, request: Current) -> Response:
        """Change the fields that are given. Null lifts a limit.

        For operators. `labels` and `per_user` are merged in the same way.
        """
        patch = await read_body(request)
        with as_bad_request(KeyFields):
            given = KeyFields.model_validate(without_known_nulls(patch, KeyFields))
        if "digests" in patch and not given.digests:
            raise invalid("A key needs a digest. To revoke it, use DELETE.", "digests")
        with self._editor(request) as editor:
            record = await editor.update(request.scope["path_params"]["name"], patch, given.digests or (), given.team)
        return json_response(_stored_object(record))

    async def revoke(self, request: Current, name: str, source: Literal["api"] | None = None) -> Response:
        """Revoke a key.

        For operators. With `source=api`, it revokes a key that is hidden by one in the settings, which goes on working.
        """
        require_operator(request.caller, "manage keys")
        with self._editor(request) as editor:
            await editor.revoke(name, even_if_hidden=source == "api")
        return json_response({"object": "key", "name": name, "deleted": True})

    async def rotate(self, request: Current) -> Response:
        """Give a caller a new `key`. The old one works for `grace_seconds` more.

        For operators. The caller keeps its settings, spend, tasks and stored responses.
        """
        body, secret = await read_body(request), new_key()
        with as_bad_request(Rotation):
            grace = Rotation.model_validate(merged({}, body)).grace_seconds
        with self._editor(request) as editor:
            record = await editor.rotate(request.scope["path_params"]["name"], digest(secret.encode()), grace)
        return _with_secret(record, secret)

    async def list_changes(self, request: Current, query: Annotated[ChangeQuery, Query()]) -> Response:
        """List who changed which key or team by API, newest first.

        For operators. For the next page, give the last `id` as `after`.
        """
        require_operator(request.caller, "manage keys")
        with store_needed(STORE_DOWN):
            found = await changes.read(self.stored.store, query.name, query.after, query.limit + 1)
        return listing(found, query.limit)

    async def describe_caller(self, request: Current) -> Response:
        """Say whose key or token this is, and whether it is an operator's."""
        settings = request.caller.settings
        me: Me = {
            "object": "caller",
            "name": request.caller.name,
            "team": settings.team,
            "operator": settings.operator,
            "authenticated": bool(self.keyring),
            "demo": await is_demo(self.stored.store),
        }
        return json_response(me)

    @contextmanager
    def _editor(self, request: Request) -> Iterator[KeyEditor]:
        with editing(request):
            yield KeyEditor(self.keyring, self.stored, request)

    def _settings(self, name: str) -> KeySettings | None:
        caller = self.keyring.find(name)
        if caller and isinstance(caller.settings, KeySettings):
            return caller.settings
        return record.settings if (record := self.stored.records.get(name)) else None  # A token's caller hides it.

    def _describe(self, name: str) -> Json:
        if not (settings := self._settings(name)):
            raise not_found(name)
        record = self.stored.records.get(name)
        if record and settings is record.settings:
            return _stored_object(record) | {"hidden_by": self.keyring.keys.hider_of(record)}
        return key_object(name, "file", settings) | {"hides_api_key": bool(record and record.settings)}


def _stored_object(record: KeyRecord) -> Json:
    return key_object(record.name, "api", record.settings) | {
        **authors(record),
        "old_key_expires_at": int(max(record.retiring.values())) if record.retiring else None,
    }


def _with_secret(record: KeyRecord, secret: str | None) -> Response:
    response = json_response(_stored_object(record) | {"key": secret})
    response.headers["cache-control"] = "no-store"
    return response
