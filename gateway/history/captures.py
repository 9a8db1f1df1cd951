"""Sealed capture: whose bodies are being kept, who asked for that, and the bodies themselves."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import orjson

from adapters.core import Json, trimmed
from gateway.context import Bodies, Excerpt, RequestContext
from gateway.history import sealing
from gateway.history.background import repeating
from gateway.history.partitions import owner_name
from gateway.settings.history import HistorySettings
from gateway.store import Delete, Index, Operation, Put, Range, Store, StoreError, Trim, Unindex
from gateway.store.books import Books
from gateway.store.eviction import Cap, Evictor
from gateway.store.size_cap import Entry, SizeCappedStore

POLL_SECONDS = 2
MAX_MINUTES = 24 * 60
MAX_BACKLOG_BYTES = 16 << 20
CHANGES_SECONDS = 400 * 86400
CHANGES_SHOWN = 100
SWITCHES, CHANGES = "capture:switches", "capture:changes"
CAPTURED = frozenset({
    "chat", "completions", "responses", "messages", "count_tokens", "embeddings", "native", "interactions", "rerank",
    "images", "image_edits", "speech", "transcriptions",
})  # fmt: skip
"""The operations that call a model. Others' replies may hold a secret, such as a new key."""

log = logging.getLogger(__name__)


class Switch(NamedTuple):
    caller: str
    by: str
    since: float
    until: float
    public_key: str

    def shown(self) -> Json:
        return {"caller": self.caller, "by": self.by, "since": _moment(self.since), "until": _moment(self.until)}


class _Waiting(NamedTuple):
    request_id: str
    caller: str
    bodies: Bodies

    @property
    def size(self) -> int:
        return len(self.bodies.request.data) + len(self.bodies.reply.data) + 1000


class Captures:
    def __init__(self, store: Store, settings: HistorySettings, on_loss: Callable[[str, int], None]) -> None:
        self._store, self._settings, self._on_loss = store, settings, on_loss
        books = Books(store, "captures")
        cap = Cap(int(settings.capture_store_mb * 2**20), "history.capture_store_mb", partial(on_loss, "body_evicted"))
        self._capped = SizeCappedStore(books, Evictor(books, cap))
        self._switches: dict[str, Switch] = {}
        self._refreshing = asyncio.Lock()
        self._waiting: deque[_Waiting] = deque()
        self._waiting_bytes = 0
        self._writer: asyncio.Task[None] | None = None

    def running(self) -> AbstractAsyncContextManager[None]:
        return repeating(self._refresh, POLL_SECONDS, at_last=self._written)

    def begin(self, context: RequestContext) -> None:
        """Called once the caller is known."""
        switch = self._switches.get(context.caller.name)
        if switch and switch.until > time.time() and context.operation in CAPTURED:
            most = self._settings.capture_body_kb * 1024
            context.bodies = Bodies(bytes.fromhex(switch.public_key), Excerpt(most), Excerpt(most))

    def add(self, context: RequestContext, bodies: Bodies) -> None:
        """Called when the request has ended."""
        waiting = _Waiting(context.id, context.caller.name, bodies)
        if self._waiting_bytes + waiting.size > MAX_BACKLOG_BYTES:
            self._on_loss("body_unwritten", 1)
            return
        self._waiting.append(waiting)
        self._waiting_bytes += waiting.size
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write(), name="captures")

    async def turn_on(self, caller: str, minutes: float, by: str) -> tuple[Switch, str]:
        """Gives the secret too, which is kept nowhere. This and the methods below raise StoreError."""
        now, (secret, public_key) = time.time(), sealing.new_pair()
        switch = Switch(caller, by, now, now + minutes * 60, public_key.hex())
        await self._change(
            {"action": "on", "caller": caller, "by": by, "until": _moment(switch.until)},
            Put(_switch_key(caller), trimmed(orjson.dumps([*switch])), minutes * 60),
            Index(SWITCHES, caller, switch.until, MAX_MINUTES * 60),
            Trim(SWITCHES, high=now),
        )
        return switch, secret

    async def turn_off(self, caller: str, by: str) -> bool:
        """Gives whether it was on."""
        if await self._store.get(_switch_key(caller)) is None:
            return False
        change = {"action": "off", "caller": caller, "by": by}
        await self._change(change, Delete(_switch_key(caller)), Unindex(SWITCHES, caller))
        return True

    async def switches(self) -> list[Switch]:
        (listed,) = await self._store.batch(Range(SWITCHES, low=time.time()))
        values = await self._store.get_many([_switch_key(caller) for caller, _ in listed])
        return [Switch(*orjson.loads(value)) for value in values if value]

    async def changes(self) -> list[Json]:
        """The latest, newest first."""
        (listed,) = await self._store.batch(Range(CHANGES, limit=CHANGES_SHOWN, reverse=True))
        return [orjson.loads(text) for text, _ in listed]

    async def sealed(self, request_id: str) -> bytes | None:
        await self._written()
        return await self._store.get(_bodies_key(request_id))

    async def _change(self, change: Json, *steps: Operation) -> None:
        now = time.time()
        entry = orjson.dumps({"time": _moment(now), **change}).decode()
        await self._store.batch(
            *steps, Index(CHANGES, entry, now, CHANGES_SECONDS), Trim(CHANGES, high=now - CHANGES_SECONDS)
        )
        log.warning("%s turned the capture of %s's bodies %s.", change["by"], change["caller"], change["action"])
        with suppress(StoreError):  # The change stands, and the next poll finds it.
            await self._refresh()

    async def _refresh(self) -> None:
        async with self._refreshing:  # Or a poll that began before a change could end after it, and undo it.
            self._switches = {switch.caller: switch for switch in await self.switches()}

    async def _written(self) -> None:
        """Waits for what has been added so far, but not for long: more may keep coming."""
        if self._writer:
            await asyncio.wait([self._writer], timeout=POLL_SECONDS)

    async def _write(self) -> None:
        while self._waiting:
            request_id, caller, bodies = waiting = self._waiting.popleft()
            self._waiting_bytes -= waiting.size
            text = orjson.dumps({"request": _shown(bodies.request), "reply": _shown(bodies.reply)})
            sealed = sealing.seal(text, bodies.public_key, request_id)
            try:
                entry = Entry(_bodies_key(request_id), sealed, self._settings.capture_hours * 3600)
                await self._capped.put(owner_name(caller), [entry])
            except StoreError:
                self._on_loss("body_unwritten", 1)
                await asyncio.sleep(0)  # In an outage the store fails without a turn of the loop.


def _shown(body: Excerpt) -> Json:
    return {"text": body.data.decode(errors="replace"), "bytes": body.size, "truncated": body.size > len(body.data)}


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def _switch_key(caller: str) -> str:
    return f"capture:switch:{caller}"


def _bodies_key(request_id: str) -> str:
    return f"capture:bodies:{request_id}"
