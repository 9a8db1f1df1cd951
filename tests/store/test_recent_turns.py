import asyncio

import pytest

from adapters.core.conversation import Conversation, Message, ToolCall
from adapters.core.events import Signed
from adapters.core.signed import SignedTurn, mint_call_id
from gateway.driver.signatures import SignatureStore, last_anchor
from gateway.settings.records import ContinuitySettings

TURN = SignedTurn("gemini", [{"signature": "s" * 4000}])


async def remember(signatures, turn=TURN, caller="ann", history=()):
    anchor = mint_call_id(anchor=True)
    await signatures.remember(caller, Signed(choice=0, turn=turn, anchor=anchor), last_anchor(conversation_of(history)))
    return anchor


def conversation_of(anchors):
    return Conversation("model", [Message("assistant", [ToolCall(anchor, "look", {})]) for anchor in anchors])


async def restored(signatures, caller, *anchors):
    await signatures.restore(caller, conversation := conversation_of(anchors), hold=lambda size: None)
    return [message.signed for message in conversation.messages]


async def test_the_cache_is_bounded_and_answers_without_the_store(store):
    read = await remember(SignatureStore(store, ContinuitySettings()))
    signatures = SignatureStore(store, ContinuitySettings(cache_mb=0.01))  # Room for two.
    pushed_out = await remember(signatures)
    await restored(signatures, "ann", read)
    await store.close()
    unsaved = await remember(signatures)
    await remember(signatures, SignedTurn("gemini", [{"signature": "too big" * 4000}]))
    assert await restored(signatures, "ann", read, unsaved, pushed_out) == [TURN, TURN, None]
    assert await restored(signatures, "bob", read) == [None]


async def test_a_cached_turn_expires(store):
    signatures = SignatureStore(store, ContinuitySettings(days=0.05 / 86400))
    anchor = await remember(signatures)
    await asyncio.sleep(0.1)
    assert await restored(signatures, "ann", anchor) == [None]


@pytest.mark.parametrize("cache_mb", [0, 32])
async def test_loops_are_evicted_whole_from_the_caller_who_holds_most(store, caplog, cache_mb):
    evictions = []
    signatures = SignatureStore(store, ContinuitySettings(store_mb=0.1, cache_mb=cache_mb), evictions.append)
    bobs, loops = await remember(signatures, caller="bob"), {name: [] for name in "abc"}
    for name in "abcabcbca":
        loops[name].append(await remember(signatures, history=loops[name]))
    await restored(signatures, "ann", *loops["b"])  # Its reply has no call, and so nothing to remember.
    gone, flood = "", []
    for _ in range(25):
        flood.append(await remember(signatures))
        for name, anchors in loops.items():
            turns = await restored(SignatureStore(store, ContinuitySettings()), "ann", *anchors)
            assert turns in ([TURN] * 3, [None] * 3)
            gone += name if turns[0] is None and name not in gone else ""
    reader = SignatureStore(store, ContinuitySettings())
    assert (gone, await restored(reader, "bob", bobs)) == ("cab", [TURN])
    assert sum(evictions) == 3 + (await restored(reader, "ann", *flood)).count(None)
    assert caplog.text.count("continuity.store_mb is full") == 1


async def test_a_turn_is_stored_though_the_one_before_is_not(store):
    anchor = await remember(SignatureStore(store, ContinuitySettings()), history=[mint_call_id(anchor=True)])
    assert await restored(SignatureStore(store, ContinuitySettings()), "ann", anchor) == [TURN]


async def test_a_repeated_id_restores_its_first_turn_only(store):
    anchor = await remember(SignatureStore(store, ContinuitySettings()))
    turns = await restored(SignatureStore(store, ContinuitySettings(cache_mb=0)), "ann", *[anchor] * 1000)
    assert turns == [TURN] + [None] * 999


async def test_past_the_limit_for_a_request_the_earliest_turns_go_without(store, monkeypatch):
    signatures = SignatureStore(store, ContinuitySettings(cache_mb=0))
    anchors = [await remember(signatures) for _ in range(5)]
    (receipt,) = await signatures._records.receipts("ann", anchors[:1])
    monkeypatch.setattr("gateway.driver.signatures.MAX_RESTORED_BYTES", 2.5 * receipt.size)
    assert await restored(signatures, "ann", *anchors) == [None, None, None, TURN, TURN]
