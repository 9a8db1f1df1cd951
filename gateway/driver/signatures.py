"""Keeps each turn's signed thinking, for clients that return only a call's id, name and arguments."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter

from cachetools import LRUCache

from adapters.core import Conversation, SignedTurn
from adapters.core.conversation import Message, ToolCall
from adapters.core.events import Signed
from adapters.core.signed import ANCHOR
from gateway.context import Hold
from gateway.settings.records import ContinuitySettings
from gateway.store import Conflict, Store, StoreError
from gateway.store.books import Receipt
from gateway.store.eviction import Cap
from gateway.store.sealed import SealedRecords, Unsealed
from gateway.store.size_cap import Entry

MEGABYTE = 1024 * 1024
ENTRY_OVERHEAD = 1200  # About what a parsed turn, its key and its receipt take in memory, beyond its text.
MAX_RESTORED_BYTES = 64 * MEGABYTE
"""For one request. Past this, its earliest turns go without their thinking."""
RECORD_NOT_FOUND = "the record of an earlier turn was not found"
log = logging.getLogger(__name__)


class SignatureStore:
    """If the store is down, turns go unrestored and the providers' adapters degrade."""

    def __init__(
        self, store: Store, settings: ContinuitySettings, on_evict: Callable[[int], None] | None = None
    ) -> None:
        cap = Cap(int(settings.store_mb * MEGABYTE), "continuity.store_mb", on_evict)
        self._ttl = settings.days * 86400
        self._records = SealedRecords(store, "continuity", cap)
        self._recent = LRUCache[tuple[str, str], RecentTurn](settings.cache_mb * MEGABYTE, attrgetter("size"))
        """They are kept parsed, as a tool loop asks for them all in every step."""

    async def remember(self, caller: str, signed: Signed, previous: str | None = None) -> None:
        """`previous` is the conversation's `last_anchor`. With it, a conversation's turns are evicted together."""
        if signed.anchor:
            entry = Entry(signed.anchor, signed.turn.dump(), self._ttl)
            recent = self._cache(caller, signed.anchor, Unsealed(entry.value, time.time() + self._ttl))
            try:
                try:
                    recent.receipt = await self._records.put(caller, entry, after=await self._after(caller, previous))
                    self._note_continued(caller, previous)
                except Conflict:  # The turn before is gone, so this one starts a conversation.
                    recent.receipt = await self._records.put(caller, entry)
            except StoreError as error:
                log.warning("Signed thinking was not stored: %s", error)

    async def restore(self, caller: str, conversation: Conversation, hold: Hold) -> int:
        """Give each turn its record, unless the client returned one. Counts the turns left unsigned."""
        turns = [
            (message, anchor)
            for message in conversation.messages
            if message.role == "assistant" and message.signed is None and (anchor := _anchor(message))
        ]
        if not turns:
            return 0
        now = time.time()
        found = {anchor: self._cached(caller, anchor, now) for _, anchor in turns}
        if unread := [anchor for anchor, recent in found.items() if recent is None]:
            room = MAX_RESTORED_BYTES - sum([recent.size for recent in found.values() if recent])
            with suppress(StoreError):
                found |= await self._read(caller, unread, room, hold)
        if last := found[turns[-1][1]]:
            await self._records.touch(last.receipt)
        misses = 0
        for message, anchor in turns:
            if recent := found.pop(anchor, None):  # Once only, or a small request could name any amount.
                message.signed = recent.turn
            else:
                misses += not _has_signature(message)
        return misses

    async def _read(self, caller: str, anchors: list[str], room: int, hold: Hold) -> dict[str, "RecentTurn"]:
        """The latest of them that fit. Their sizes are read first, so that nothing is read with no room for it."""
        receipts = dict(zip(anchors, await self._records.receipts(caller, anchors), strict=True))
        wanted, size = [], 0
        for anchor, receipt in reversed(receipts.items()):
            if receipt.raw and size + receipt.size <= room:
                wanted.append(anchor)
                size += receipt.size
        hold(size)
        wanted.reverse()  # So that the cache keeps the latest.
        records = zip(wanted, await self._records.get_many(caller, wanted), strict=True)
        return {anchor: self._cache(caller, anchor, record, receipts[anchor]) for anchor, record in records if record}

    async def _after(self, caller: str, anchor: str | None) -> list[Receipt]:
        if anchor is None:
            return []
        recent = self._cached(caller, anchor, time.time())
        return [recent.receipt] if recent and recent.receipt else await self._records.receipts(caller, [anchor])

    def _note_continued(self, caller: str, anchor: str | None) -> None:
        """The store has, and a stale receipt would cost each retry of that turn two more round trips."""
        if anchor and (recent := self._cached(caller, anchor, time.time())) and recent.receipt:
            recent.receipt = recent.receipt.continued()

    def _cached(self, caller: str, anchor: str, now: float) -> "RecentTurn | None":
        try:
            recent = self._recent[caller, anchor]
        except KeyError:
            return None
        return recent if recent.expires > now else None

    def _cache(self, caller: str, anchor: str, record: Unsealed, receipt: Receipt | None = None) -> "RecentTurn":
        recent = RecentTurn(SignedTurn.load(record.data), record.expires, len(record.data) + ENTRY_OVERHEAD, receipt)
        if recent.size <= self._recent.maxsize and (caller, anchor) not in self._recent:  # A record never changes.
            self._recent[caller, anchor] = recent
        return recent


@dataclass(slots=True)
class RecentTurn:
    turn: SignedTurn
    expires: float
    size: int
    receipt: Receipt | None


def last_anchor(conversation: Conversation) -> str | None:
    """The id under which its latest signed turn is filed."""
    turns = (message for message in reversed(conversation.messages) if message.role == "assistant")
    return next(filter(None, map(_anchor, turns)), None)


def _anchor(message: Message) -> str | None:
    for part in message.parts:
        if type(part) is ToolCall and (anchor := ANCHOR.search(part.id)):
            return anchor[0]
    return None


def _has_signature(message: Message) -> bool:
    return any(type(part) is ToolCall and part.signature for part in message.parts)
