"""Keeps each turn's signed thinking, for clients that return only a call's id, name and arguments."""

import logging
import time
from collections import OrderedDict
from contextlib import suppress

from adapters.conversation import Conversation, Message, ToolCall
from adapters.events import Signed
from adapters.signed import ANCHOR, SignedTurn
from gateway.settings.root import ContinuitySettings
from gateway.store import Store, StoreError
from gateway.store.sealed import Record, SealedRecords

MEGABYTE = 1024 * 1024
ENTRY_OVERHEAD = 1000  # About what a parsed turn and its key take in memory, beyond its text.
RECORD_NOT_FOUND = "the record of an earlier turn was not found"
log = logging.getLogger(__name__)


class Continuity:
    """If the store is down, turns go unrestored and the providers' adapters degrade."""

    def __init__(self, store: Store, settings: ContinuitySettings) -> None:
        self._records = SealedRecords(store, "continuity", settings.days * 86400, int(settings.store_mb * MEGABYTE))
        self._recent = RecentTurns(int(settings.cache_mb * MEGABYTE))

    async def remember(self, caller: str, signed: Signed) -> None:
        if signed.anchor:
            data = signed.turn.dump()
            self._recent.put(caller, signed.anchor, Record(data, time.time() + self._records.ttl))
            try:
                await self._records.put(caller, signed.anchor, data)
            except StoreError as error:
                log.warning("Signed thinking was not stored: %s", error)

    async def restore(self, caller: str, conversation: Conversation) -> int:
        """Give each turn its record, unless the client returned one. Counts the turns left unsigned."""
        unread: list[tuple[Message, str]] = []
        now = time.time()
        for message in conversation.messages:
            if message.role == "assistant" and message.signed is None and (anchor := _anchor(message)):
                message.signed = self._recent.get(caller, anchor, now)
                if message.signed is None:
                    unread.append((message, anchor))
        if not unread:
            return 0
        with suppress(StoreError):
            records = await self._records.get_many(caller, [anchor for _, anchor in unread])
            for (message, anchor), record in zip(unread, records, strict=True):
                if record:
                    message.signed = self._recent.put(caller, anchor, record)
        return sum([message.signed is None and not _has_signature(message) for message, _ in unread])


class RecentTurns:
    """Those used last, up to a size in bytes. They are kept parsed, as a loop asks for them all in every step."""

    def __init__(self, max_bytes: int) -> None:
        self._entries: OrderedDict[tuple[str, str], tuple[SignedTurn, float, int]] = OrderedDict()
        self._room = self._max_bytes = max_bytes

    def get(self, caller: str, anchor: str, now: float) -> SignedTurn | None:
        entry = self._entries.get(key := (caller, anchor))
        if entry is None or entry[1] <= now:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def put(self, caller: str, anchor: str, record: Record) -> SignedTurn:
        turn, size = SignedTurn.load(record.data), len(record.data) + ENTRY_OVERHEAD
        if size <= self._max_bytes and (caller, anchor) not in self._entries:  # A record never changes.
            self._entries[caller, anchor] = (turn, record.expires, size)
            self._room -= size
        while self._room < 0:
            self._room += self._entries.popitem(last=False)[1][2]
        return turn


def _anchor(message: Message) -> str | None:
    for part in message.parts:
        if type(part) is ToolCall and (anchor := ANCHOR.search(part.id)):
            return anchor[0]
    return None


def _has_signature(message: Message) -> bool:
    return any(type(part) is ToolCall and part.signature for part in message.parts)
