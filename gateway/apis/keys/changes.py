"""The record of who changed which key or team. Each entry is written in one batch with its change."""

import os

import orjson

from adapters.core import Json
from gateway.auth.record import KeyRecord, Record
from gateway.store import Add, Count, Index, Operation, Range, Store, Trim

KEY = "keys:changes"
MOST_CHANGES = 20_000
CHANGES_PER_TRIM = 100
PAGE = 256
ID_PATTERN = r"^chg_\d{16}_[0-9a-f]{8}$"


def describe(action: str, old: Record | None, new: Record, request_id: str) -> Json:
    before, after = _fields(old), _fields(new)
    names = [name for name in before | after if before.get(name) != after.get(name)]
    changes = {name: {"from": before.get(name), "to": after.get(name)} for name in names}
    if "digests" in changes:
        changes["digests"] = {side: len(digests or ()) for side, digests in changes["digests"].items()}
    return {
        "id": f"chg_{new.revision}_{os.urandom(4).hex()}",  # First, as entries of one moment sort by their text.
        "object": f"{new.kind}.change",
        "at": new.revision // 10**6,
        "by": new.updated_by,
        "request_id": request_id,
        "name": new.name,
        "action": action,
        "changes": changes,
    }


def entry(change: Json) -> Operation:
    return Index(KEY, orjson.dumps(change).decode(), _moment(change["id"]), None)


async def trim(store: Store) -> None:
    """Call it after each change."""
    if (await store.batch(Add(KEY, "written", 1, None)))[0] % CHANGES_PER_TRIM:
        return
    if (excess := (await store.batch(Count(KEY)))[0] - MOST_CHANGES) > 0:
        (oldest,) = await store.batch(Range(KEY, limit=excess))
        if oldest:
            await store.batch(Trim(KEY, high=oldest[-1][1]))


async def read(store: Store, name: str | None, after: str | None, limit: int) -> list[Json]:
    """Newest first."""
    found: list[Json] = []
    after = after or f"chg_{'9' * 16}_"
    while len(found) < limit:
        (page,) = await store.batch(Range(KEY, high=_moment(after), limit=PAGE, reverse=True))
        changes = [change for text, _ in page if (change := orjson.loads(text))["id"] < after]
        if not changes:
            break
        found += [change for change in changes if name in (None, change["name"])]
        after = changes[-1]["id"]
    return found[:limit]


def _moment(change_id: str) -> float:
    return float(change_id.split("_")[1])


def _fields(record: Record | None) -> Json:
    if not (record and record.settings):
        return {}
    fields = record.settings.model_dump(mode="json", exclude_defaults=True)
    if isinstance(record, KeyRecord) and record.retiring:
        fields["old_key_expires_at"] = int(max(record.retiring.values()))
    return fields
