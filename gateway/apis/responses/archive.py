"""Stored responses. Each record holds only what its turn added, and the keys of the records before it.

A response's id unseals nothing but its record's key, and that is what expires or is deleted. The record can then be
read only through a later response of its conversation, and by nobody once there is none.
"""

import asyncio
import hashlib
import logging
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import orjson

from adapters.core import CONTEXT_OVERFLOW, ApiError, Json, dumps, invalid, trimmed
from adapters.core.jsonio import Packed, loads_exactly, may_hold_long_number, values_in
from adapters.core.limits import MAX_VALUES
from adapters.core.parsing import BYTES_PER_VALUE, text_bytes
from adapters.fronts.responses.ids import item_id, response_of
from gateway.context import RequestContext
from gateway.guard.load import Load
from gateway.settings.records import ResponsesSettings
from gateway.store import Conflict, Store, StoreError
from gateway.store.books import Receipt
from gateway.store.eviction import Cap
from gateway.store.sealed import SealedRecords, Unsealed
from gateway.store.size_cap import Entry

KIND = "response.1"  # Names the records' format too.
STRIDE = 64
"""The ancestors that a record names, and so the records that one round trip reads."""
WORTH_SHARING = 4096
"""A resent history of fewer bytes is just stored again."""
RENEWAL_SECONDS = 3600
"""A record in use is written again at this age, so that it does not expire."""
SAVE_ATTEMPTS = 3
log = logging.getLogger(__name__)

Named = dict[str, list[Json]]
"""By an item's id, what a reference to it stands for: the item, and the turn's signature after its last."""


@dataclass(slots=True)
class ResponseRecord:
    response: Json
    items: list[Json]
    """The input that no ancestor holds."""
    token: str | None = None
    """The turn's signed thinking, if the output does not show it."""
    ancestors: list[str] = field(default_factory=list)
    """Their keys, the nearest first."""
    key: str = field(default_factory=lambda: secrets.token_hex(16))
    written: float = field(default_factory=time.time)
    since: float = field(default_factory=time.time)
    """It and all its ancestors have been written since then."""
    input_count: int = 0
    input_digest: str = ""
    """Of the request's whole input, by which a later request is seen to repeat it."""
    _receipt: Receipt | None = None  # orjson leaves out what starts with an underscore.
    _size: int = 0
    """In bytes, as it was read."""
    _values: int = 0
    """The JSON values of its input and output."""

    @property
    def id(self) -> str:
        response_id: str = self.response["id"]
        return response_id

    @property
    def previous_id(self) -> str | None:
        return self.response.get("previous_response_id")

    def inputs(self) -> list[Json]:
        return [
            {**item, "id": item.get("id") or item_id(self.id, item["type"], number, is_input=True)}
            for number, item in enumerate(self.items)
        ]

    def signature(self) -> list[Json]:
        return [{"type": "reasoning", "encrypted_content": self.token}] if self.token else []

    def own_items(self) -> Named:
        output = self.response["output"]
        named = {item["id"]: [item] for item in (*self.inputs(), *output) if response_of(item["id"]) == self.id}
        if output:
            named[output[-1]["id"]] += self.signature()
        return named

    def repeated_items(self) -> Named:
        """Those of earlier responses that its input holds. A signature lies after the item that brought it."""
        return {
            item["id"]: [item, following] if following.keys() == {"type", "encrypted_content"} else [item]
            for item, following in pairwise([*self.items, {}])
            if response_of(item.get("id"))
        }

    def follow(self, parent: "ResponseRecord") -> None:
        self.ancestors, self.since = [parent.key, *parent.ancestors[: STRIDE - 1]], parent.since


class StoredResponses:
    """There is no cache, so a deletion holds at once for every replica."""

    def __init__(
        self, store: Store, load: Load, settings: ResponsesSettings, on_evict: Callable[[int], None] | None = None
    ) -> None:
        self.load = load
        self.ttl = settings.days * 86400
        self.most = settings.conversation_mb * 2**20
        self.renewal = min(RENEWAL_SECONDS, self.ttl / 2)
        cap = Cap(int(settings.store_mb * 2**20), "responses.store_mb", on_evict, self.renewal)
        self.sealed = SealedRecords(store, KIND, cap)

    def of(self, context: RequestContext) -> "Archive":
        return Archive(self, context)


class Archive:
    """One caller's responses, for the length of one request."""

    def __init__(self, stored: StoredResponses, context: RequestContext) -> None:
        self._stored = stored
        self._context, self._load = context, stored.load
        self._caller = context.caller.name
        self._size = 0
        """Of what has been read."""
        self._counted: set[str] = set()
        """The keys of the records in that size. One that is read twice counts once."""
        self._values = 0
        """The JSON values that the store adds to the request."""
        self._by_key: dict[str, ResponseRecord] = {}
        self._by_id: dict[str, ResponseRecord] = {}

    async def get(self, response_id: str) -> ResponseRecord:
        if record := await self._find(response_id):
            return record
        raise _not_found(response_id)

    async def delete(self, response_id: str) -> None:
        with _reaching_the_store():
            found = await self._stored.sealed.delete(self._caller, response_id)
        if not found:
            raise _not_found(response_id)

    async def input_items(self, response_id: str) -> list[Json]:
        chain = await self._chain(await self.get(response_id))
        if chain is None:
            raise ApiError(404, "An earlier response that holds some of these items is gone.", "not_found")
        return _inputs(chain, signed=False)

    async def recall(self, previous_id: str | None, items: list[Json]) -> tuple[list[Json], list[Json]]:
        """The items of the earlier turns, and the request's own in full."""
        return (await self._history(previous_id) if previous_id else []), await self._resolve(items)

    async def _history(self, previous_id: str) -> list[Json]:
        """Every item up to the end of that response."""
        last = await self._find(previous_id)
        if last is None or (chain := await self._chain(last)) is None:
            message = f"Previous response with id {previous_id[:100]!r} not found."
            why = " The start of its conversation was evicted (responses.store_mb)." if last else ""
            raise invalid(message + why, "previous_response_id", "previous_response_not_found")
        self._add_values(sum([record._values for record in chain]))
        await self._stored.sealed.touch(last._receipt)
        return [*_inputs(chain, signed=True), *last.response["output"], *last.signature()]

    async def _resolve(self, items: list[Json]) -> list[Json]:
        """The items, with each reference replaced by what it names."""
        if not (ids := [item["id"] for item in items if item["type"] == "item_reference"]):
            return items
        known = await self._look_up(ids)
        resolved: list[Json] = []
        for number, item in enumerate(items):
            if item["type"] != "item_reference":
                resolved.append(item)
            elif found := known.pop(item["id"], None):  # Once only, or a small request could name any amount.
                resolved += found
            else:
                message = f"Item with id {item['id'][:100]!r} not found, or named twice."
                raise ApiError(
                    404, f"{message} Items are kept only when 'store' is true.", "not_found", f"input[{number}]"
                )
        return resolved

    async def _look_up(self, ids: list[str]) -> Named:
        """Each record may hold a whole history, so only the items with these ids are kept."""
        missing, last = set(ids), None
        known: Named = {}

        async def keep(record: ResponseRecord, named: Callable[[ResponseRecord], Named]) -> None:
            await self._load.take_turn(self._context)
            found = {name: items for name, items in named(record).items() if name in missing}
            values = values_in([item for items in found.values() for item in items])
            self._add_values(len(values))
            self._hold(values, record._size)
            known.update(found)
            missing.difference_update(found)

        for record in self._by_key.values():
            await keep(record, ResponseRecord.own_items)
        owners = list(dict.fromkeys(filter(None, (response_of(each) for each in ids if each in missing))))
        for start in range(0, len(owners), STRIDE):
            async for record in self._fetch(await self._keys(owners[start : start + STRIDE])):
                await keep(record, ResponseRecord.own_items)
                await self._stored.sealed.touch(record._receipt)
                last = record.id
        if missing and last and (latest := await self._find(last)):  # The turns that are gone live on as its history.
            for record in await self._chain(latest) or ():
                await keep(record, ResponseRecord.repeated_items)
        return known

    async def save(self, response: Json, items: list[Json], token: str | None) -> bool:
        """Whether it was stored. Its previous response, if it has one, has been read."""
        try:
            for _ in range(SAVE_ATTEMPTS):
                with suppress(Conflict):  # Its conversation has been evicted since it was read.
                    await self._save(ResponseRecord(response, items, token))
                    return True
                for record in self._by_key.values():
                    record._receipt = None
            raise StoreError("its conversation keeps being evicted")
        except (StoreError, ApiError) as error:
            log.warning("A response was not stored: %s", error)
            return False

    async def _save(self, record: ResponseRecord) -> None:
        await self._load.take_turn(self._context)
        written = dumps(record.items)
        parent = self._by_id[record.previous_id] if record.previous_id else await self._repeated(record, written)
        after = await self._renew(parent) if parent else []
        if parent and after:
            record.follow(parent)
            if not record.previous_id:
                written = dumps(record.items[parent.input_count :])
        await self._load.take_turn(self._context)
        items: Any = Packed(written)
        entry = self._entry(replace(record, items=items))
        del items, written
        key = Entry(record.id, record.key.encode(), self._stored.ttl)
        await self._stored.sealed.put(self._caller, entry, key, after=after)

    async def _repeated(self, record: ResponseRecord, written: bytes) -> ResponseRecord | None:
        """Agents resend the whole history in each turn. The start that an earlier request had is not stored again."""
        items = record.items
        record.input_count, record.input_digest = len(items), _digest(written, [])
        if len(written) < WORTH_SHARING:
            return None
        parent_id = next(filter(None, (response_of(item["id"]) for item in reversed(items) if "id" in item)), None)
        parent = await self._find(parent_id) if parent_id else None
        return parent if parent and parent.input_digest == _digest(written, items[parent.input_count :]) else None

    async def _renew(self, last: ResponseRecord) -> list[Receipt]:
        """Make it and its ancestors last as long as a response made now, and give what that one is to follow.

        Empty if one of them is gone for good. One that was evicted after this request had read it is put back.
        """
        now = time.time()
        due = now - self._stored.renewal
        if last.since > due and last._receipt and last._receipt.owner:
            return [last._receipt]
        if (chain := await self._chain(last)) is None:
            return []
        receipts = await self._stored.sealed.receipts(self._caller, [record.key for record in chain])
        since, stale = now, []
        for record, receipt in zip(chain, receipts, strict=True):
            is_fresh = receipt.owner and receipt.written > due
            record._receipt, record.written = receipt, receipt.written if is_fresh else now
            record.since = since = min(since, record.written)
            if receipt.owner and not is_fresh:
                stale.append(record)
        for start in range(0, len(stale), STRIDE):
            await asyncio.gather(*map(self._rewrite, stale[start : start + STRIDE]))
        by_branch: dict[str, Receipt] = {}
        for record in chain:
            known = record._receipt
            receipt = known if known and known.owner else await self._rewrite(record, list(by_branch.values()))
            by_branch.pop(receipt.branches[0], None)
            by_branch[receipt.branches[0]] = receipt
        return list(by_branch.values())

    async def _rewrite(self, record: ResponseRecord, after: Sequence[Receipt] = ()) -> Receipt:
        record._receipt = await self._stored.sealed.put(self._caller, self._entry(record), after=after)
        return record._receipt

    def _entry(self, record: ResponseRecord) -> Entry:
        """A record outlives every response that leans on it."""
        return Entry(record.key, dumps(record), self._stored.ttl + self._stored.renewal, record._receipt)

    async def _chain(self, last: ResponseRecord) -> list[ResponseRecord] | None:
        """From the first ancestor to `last`. None if one is missing."""
        chain = [last]
        while ancestors := chain[-1].ancestors:
            await self._keep(ancestors)
            if not all(ancestor in self._by_key for ancestor in ancestors):
                return None
            chain += [self._by_key[ancestor] for ancestor in ancestors]
        return chain[::-1]

    async def _find(self, response_id: str) -> ResponseRecord | None:
        if response_id not in self._by_id:
            await self._keep(keys := await self._keys([response_id]))
            self._by_id |= {record.id: record for key in keys if (record := self._by_key.get(key))}
        return self._by_id.get(response_id)

    async def _keys(self, response_ids: list[str]) -> list[str]:
        return [key.data.decode() for key in await self._read(response_ids)]

    async def _keep(self, keys: list[str]) -> None:
        """Keep their records. Each repeats its request's tools and format, which only a `GET` needs, as they are."""
        async for record in self._fetch([key for key in keys if key not in self._by_key]):
            for name, value in record.response.items():
                if name != "output" and value and isinstance(value, dict | list):
                    record.response[name] = Packed(trimmed(dumps(value)))
            values = values_in(record.items + record.response["output"])
            record._values = len(values)
            self._hold(values, record._size, at_least=record._size)
            self._by_key[record.key] = record

    async def _fetch(self, keys: list[str]) -> AsyncIterator[ResponseRecord]:
        """Their sizes are read first, so that nothing is read with no room for it. Hold what you keep of each."""
        with _reaching_the_store():
            receipts = dict(zip(keys, await self._stored.sealed.receipts(self._caller, keys), strict=True))
        self._add_size(sum([receipt.size for key, receipt in receipts.items() if key not in self._counted]))
        self._counted.update(keys)
        self._load.hold(self._context, sum([receipt.size for receipt in receipts.values()]))
        for each in await self._read(keys):
            await self._load.take_turn(self._context)
            record = ResponseRecord(**_fields(each.data), _size=len(each.data))
            receipt = receipts[record.key]
            record._receipt = receipt if receipt.raw else None
            self._load.hold(self._context, -receipt.size)
            yield record

    def _hold(self, values: list[object], counted: int, at_least: int = 0) -> None:
        """Text can take more room in memory than the `counted` bytes of the record that it came from."""
        text = text_bytes(values)
        self._add_size(max(text - counted, 0))
        self._load.hold(self._context, max(text, at_least) + len(values) * BYTES_PER_VALUE)

    def _add_size(self, size: int) -> None:
        self._size += size
        if self._size > self._stored.most:
            raise _too_large("the limit (responses.conversation_mb)")

    def _add_values(self, count: int) -> None:
        self._values += count
        if self._values > MAX_VALUES:
            raise _too_large(f"{MAX_VALUES:,} JSON values")

    async def _read(self, names: list[str]) -> list[Unsealed]:
        """Those that are there."""
        with _reaching_the_store():
            return [record for record in await self._stored.sealed.get_many(self._caller, names) if record]


def _fields(written: bytes) -> Any:
    """A record ends with times, whose many digits are no reason to read all of it the slow way."""
    clients_part = written[: written.rfind(b',"ancestors":')]
    return loads_exactly(written) if may_hold_long_number(clients_part) else orjson.loads(written)


def _inputs(chain: list[ResponseRecord], *, signed: bool) -> list[Json]:
    items = chain[0].inputs()
    for parent, record in pairwise(chain):
        if record.previous_id:  # Otherwise the client resent the parent's output itself.
            items += parent.response["output"] + (parent.signature() if signed else [])
        items += record.inputs()
    return items


def _digest(written: bytes, less: list[Json]) -> str:
    """Of a list as it would be written without these, its last items."""
    cut = len(dumps(less)) if less else 1  # From the comma before them, or else only the closing bracket.
    digest = hashlib.sha256(memoryview(written)[:-cut] or b"[")
    digest.update(b"]")
    return digest.hexdigest()


def _not_found(response_id: str) -> ApiError:
    return ApiError(404, f"Response with id {response_id[:100]!r} not found.", "not_found")


def _too_large(limit: str) -> ApiError:
    return invalid(f"The stored conversation is larger than {limit}.", "input", CONTEXT_OVERFLOW)


@contextmanager
def _reaching_the_store() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        log.warning("Stored responses cannot be reached: %s", error)
        raise ApiError(503, "The gateway's store cannot be reached.", "store_unavailable", retry_after=1) from None
