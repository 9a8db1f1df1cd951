"""Stored responses, on each store."""

import hashlib
import json
import time

import openai
import pytest
from openai.types.responses import ResponseItemList

from adapters.core import dumps
from gateway.apis.responses import archive
from gateway.store import Put, Store
from gateway.store.sealed import SealedRecords
from gateway.store.size_cap import SizeCappedStore
from tests.responses.client import WEATHER, create, post, read, results_for, text_of, user
from tests.support.servers import CLAUDE, GEMINI, OPEN, wait_until


@pytest.fixture
def stored(serve, store_url):
    return serve(store=store_url)


@pytest.fixture
def writes(monkeypatch):
    """Every sealed value that goes to the store."""
    values, put = [], SizeCappedStore.put

    def noting(self, owner, entries, after):
        values.extend(entry.value for entry in entries)
        return put(self, owner, entries, after)

    monkeypatch.setattr(SizeCappedStore, "put", noting)
    return values


def said(vertex):
    return [message["content"] for message in vertex.last()["body"]["messages"] if message["role"] != "assistant"]


def references(response):
    return [{"type": "item_reference", "id": item["id"]} for item in response["output"]]


def bulky(values):
    """A short message with that many more JSON values."""
    return user([{"type": "input_text", "text": "a", "annotations": [0] * values}])


def code_of(reply):
    return reply.status_code, reply.json()["error"]["code"]


@pytest.mark.parametrize("stream", [False, True])
def test_get_continue_and_delete_on_another_replica(stored, serve, store_url, vertex, writes, stream):
    other = serve(store=store_url)
    first = create(stored, model=OPEN, instructions="Once only.", input="Rosebud", metadata={"a": "b"}, stream=stream)
    assert other.http.get(f"/v1/responses/{first['id']}").json() == first
    second = create(other, model=OPEN, input="Two", previous_response_id=first["id"], stream=stream)
    assert said(vertex) == ["Rosebud", "Two"]
    assert vertex.last()["body"]["messages"][1]["content"] == text_of(first)
    create(stored, model=OPEN, input="Fork", previous_response_id=first["id"])
    assert said(vertex) == ["Rosebud", "Fork"]
    assert writes and not any(b"Rosebud" in value for value in writes)

    other.openai().responses.delete(first["id"])
    for act in (stored.openai().responses.retrieve, stored.openai().responses.delete):
        with pytest.raises(openai.NotFoundError):
            act(first["id"])
    reply = post(stored, model=OPEN, input="Hi", previous_response_id=first["id"])
    assert code_of(reply) == (400, "previous_response_not_found")
    assert post(stored, model=OPEN, input=[{"id": first["output"][-1]["id"]}]).status_code == 404
    create(stored, model=OPEN, input="Three", previous_response_id=second["id"])
    assert said(vertex) == ["Rosebud", "Two", "Three"]


@pytest.mark.parametrize("resends", [False, True], ids=["previous_response_id", "whole history"])
def test_a_conversation_in_use_outlives_its_first_responses(serve, vertex, monkeypatch, resends):
    days, clock = [], time.time
    monkeypatch.setattr(time, "time", lambda: clock() + sum(days) * 86400)
    gateway, turns = serve(), [f"{turn} " + "x" * 5000 for turn in range(4)]
    items, ids = [], [None]
    for turn in turns:
        items = [*items, user(turn)] if resends else [user(turn)]
        response = create(gateway, model=OPEN, input=items, previous_response_id=None if resends else ids[-1])
        items += response["output"]
        ids.append(response["id"])
        days.append(29.9)
    assert [gateway.http.get(f"/v1/responses/{each}").status_code for each in ids[1:]] == [404, 404, 404, 200]
    create(gateway, model=OPEN, input="End", previous_response_id=ids[-1])
    assert said(vertex) == [*turns, "End"]


@pytest.mark.parametrize("size", [10, 5000], ids=["stored whole", "shared"])
def test_a_conversation_by_references_outlives_its_first_responses(serve, vertex, monkeypatch, size):
    days, clock = [], time.time
    monkeypatch.setattr(time, "time", lambda: clock() + sum(days) * 86400)
    gateway, items, ids = serve(), [], []
    for turn in range(5):
        items.append(user(f"{turn} " + "x" * size))
        response = create(gateway, model=CLAUDE, input=items, reasoning={"effort": "high"})
        items += references(response)
        ids.append(response["id"])
        sent = [message["content"] for message in vertex.last()["body"]["messages"] if message["role"] == "assistant"]
        assert [[block["type"] for block in blocks] for blocks in sent] == [["thinking", "text"]] * turn
        days.append(29.9)
    assert [gateway.http.get(f"/v1/responses/{each}").status_code for each in ids] == [404] * 4 + [200]
    assert gateway.http.delete(f"/v1/responses/{ids[-1]}").status_code == 200
    assert post(gateway, model=CLAUDE, input=[*items, user("End")]).status_code == 404


def test_a_reference_holds_and_counts_only_what_it_names(serve, vertex, monkeypatch):
    gateway, held, save = serve(), [], archive.Archive.save
    made = [create(gateway, model=OPEN, input=[bulky(50_000)]) for _ in range(6)]
    monkeypatch.setattr(archive.Archive, "save", lambda *given: held.append(given[0]._context.held) or save(*given))
    items = [item for response in made for item in (user("Hi"), *references(response))]
    assert create(gateway, model=OPEN, input=[*items, user("End")])["store"] is True
    assert [message["content"] for message in vertex.last()["body"]["messages"][1::2]] == list(map(text_of, made))
    assert 0 < held[0] < 100_000


def test_what_references_name_is_limited(serve):
    gateway = serve()
    message = bulky(130_000)
    paths = [f"/v1/responses/{create(gateway, model=OPEN, input=[message])['id']}/input_items" for _ in range(2)]
    items = [{"id": gateway.http.get(path).json()["last_id"]} for path in paths]
    assert post(gateway, model=OPEN, input=items[:1]).status_code == 200
    assert "250,000 JSON values" in post(gateway, model=OPEN, input=items).json()["error"]["message"]


def test_each_record_that_references_read_counts_once_against_the_limit(serve):
    gateway = serve(responses={"conversation_mb": 0.1})
    first, second = (references(create(gateway, model=OPEN, input="x" * 70_000)) for _ in range(2))
    assert create(gateway, model=OPEN, input=[user("x" * 70_000), *first, user("End")])["store"] is True
    assert "conversation_mb" in post(gateway, model=OPEN, input=first + second).json()["error"]["message"]


def test_a_response_of_more_values_than_a_request_may_hold_can_be_read(gateway):
    message = bulky(130_000)
    first = create(gateway, model=OPEN, input=[message])
    named = {"id": gateway.http.get(f"/v1/responses/{first['id']}/input_items").json()["last_id"]}
    response = create(gateway, model=OPEN, input=[message, named])
    assert gateway.http.get(f"/v1/responses/{response['id']}").json() == response
    listed = gateway.http.get(f"/v1/responses/{response['id']}/input_items").json()["data"]
    assert [item["content"] for item in listed] == [message["content"]] * 2
    reply = post(gateway, model=OPEN, input="Hi", previous_response_id=response["id"])
    assert "250,000 JSON values" in reply.json()["error"]["message"]


def test_a_conversation_in_use_is_not_evicted_as_old(serve, vertex, monkeypatch):
    monkeypatch.setattr(archive, "RENEWAL_SECONDS", 0)
    gateway = serve(responses={"store_mb": 0.1})
    idle, last = (create(gateway, model=OPEN, input="Start")["id"] for _ in range(2))
    for _ in range(8):
        create(gateway, model=OPEN, input="x" * 10_000)
        last = create(gateway, model=OPEN, input="More", previous_response_id=last)["id"]
    assert said(vertex) == ["Start", *["More"] * 8]
    assert gateway.http.get(f"/v1/responses/{idle}").status_code == 404


def test_bound_to_the_caller(serve, store_url):
    gateway = serve(store=store_url, api_keys=["a" * 32, "b" * 32])
    owner, stranger = ({"authorization": f"Bearer {letter * 32}"} for letter in "ab")
    response = read(post(gateway, owner, model=OPEN, input="Hi"))
    path = f"/v1/responses/{response['id']}"
    for headers, statuses in ((stranger, [404, 404, 400, 404, 404]), (owner, [200] * 5)):
        replies = [
            gateway.http.get(path, headers=headers),
            gateway.http.get(f"{path}/input_items", headers=headers),
            post(gateway, headers, model=OPEN, input="Hi", previous_response_id=response["id"]),
            post(gateway, headers, model=OPEN, input=[{"id": response["output"][-1]["id"]}, user("Hi")]),
            gateway.http.delete(path, headers=headers),
        ]
        assert [reply.status_code for reply in replies] == statuses


def test_the_id_which_unseals_a_response_is_not_logged(spawn):
    gateway = spawn()
    response_id = create(gateway, model=OPEN, input="Hi")["id"]
    request_id = gateway.http.get(f"/v1/responses/{response_id}").headers["x-request-id"]
    wait_until(lambda: request_id in gateway.output.read_text())
    assert response_id.removeprefix("resp_") not in gateway.output.read_text()


def test_store_false_keeps_nothing(stored, writes):
    response = create(stored, model=OPEN, input="Hi", store=False)
    assert stored.http.get(f"/v1/responses/{response['id']}").status_code == 404
    assert writes == []


def test_expiry(serve, store_url):
    gateway = serve(store=store_url, responses={"days": 1 / 86400})
    started = time.time()
    path = f"/v1/responses/{create(gateway, model=OPEN, input='Hi')['id']}"
    wait_until(lambda: gateway.http.get(path).status_code == 404)
    assert time.time() - started > 0.99


def test_input_items(stored, vertex):
    first = create(stored, model=CLAUDE, input="One", tools=[WEATHER], reasoning={"effort": "high"})
    second = create(stored, model=CLAUDE, input=results_for(first), tools=[WEATHER], previous_response_id=first["id"])
    path = f"/v1/responses/{second['id']}/input_items"
    listed = ResponseItemList.model_validate(stored.http.get(path).json())
    assert [item.type for item in listed.data] == ["function_call_output", "function_call", "reasoning", "message"]
    paged = stored.openai().responses.input_items.list(second["id"], limit=1, order="asc")
    assert [item.id for item in paged] == [item.id for item in reversed(listed.data)]
    create(stored, model=OPEN, input=[{"type": "item_reference", "id": listed.last_id}])
    assert said(vertex) == ["One"]
    for query in ("limit=0", "limit=x", "order=up", "after=msg_1"):
        assert stored.http.get(f"{path}?{query}").json()["error"]["param"] == query.partition("=")[0]


@pytest.mark.parametrize("model", [GEMINI, CLAUDE])
def test_a_turn_with_no_calls_keeps_its_signature(stored, vertex, model):
    first = create(stored, model=model, input="One", reasoning={"effort": "high"})
    create(stored, model=model, input="Two", previous_response_id=first["id"], reasoning={"effort": "high"})
    assert "ignature" in json.dumps(vertex.last()["body"])


@pytest.mark.parametrize("resends", [False, True], ids=["previous_response_id", "whole history"])
def test_a_long_conversation_is_stored_once_and_read_in_strides(stored, vertex, writes, monkeypatch, resends):
    monkeypatch.setattr(archive, "STRIDE", 8)
    turns, items, previous = [f"{turn} " + "x" * 3000 for turn in range(33)], [], None
    for turn in turns:
        items = [*items, user(turn)] if resends else [user(turn)]
        response = create(stored, model=OPEN, input=items, previous_response_id=None if resends else previous)
        items, previous = items + response["output"], response["id"]
    assert max(map(len, writes[-2:])) < max(map(len, writes[20:22])) * 1.05

    reads, get_many = [], SealedRecords.get_many
    monkeypatch.setattr(
        SealedRecords, "get_many", lambda *given, **more: reads.append(given) or get_many(*given, **more)
    )
    create(stored, model=OPEN, input="End", previous_response_id=previous)
    assert said(vertex) == [*turns, "End"]
    assert len(reads) == 2 + 32 // 8


def test_an_edited_history_is_stored_as_it_was_sent(stored, vertex):
    first = create(stored, model=OPEN, input=[user("a" * 5000)])
    second = create(stored, model=OPEN, input=[user("b" * 5000), *first["output"], user("Two")])
    create(stored, model=OPEN, input="Three", previous_response_id=second["id"])
    assert said(vertex) == ["b" * 5000, "Two", "Three"]


@pytest.mark.parametrize("count", range(5))
def test_the_start_of_an_input_has_the_digest_that_earlier_releases_gave_it(count):
    items = [user("é],["), {}, user("\\")]
    start = json.dumps(items[:count], separators=(",", ":"), ensure_ascii=False).encode()
    assert archive._digest(dumps(items), items[count:]) == hashlib.sha256(start).hexdigest()


def test_a_conversation_past_the_limit(serve):
    gateway = serve(responses={"conversation_mb": 0.01})
    first = create(gateway, model=OPEN, input="x" * 20_000)
    reply = post(gateway, model=OPEN, input="Hi", previous_response_id=first["id"])
    assert code_of(reply) == (400, "context_length_exceeded")


def test_a_store_that_is_down_loses_no_reply(serve, private_redis):
    gateway = serve(store=private_redis.url)
    first = create(gateway, model=OPEN, input="Hi")
    private_redis.stop()
    reply = post(gateway, model=OPEN, input="Hi")
    assert (read(reply)["store"], reply.headers["x-gateway-adjusted"]) == (False, "store")
    assert create(gateway, model=OPEN, input="Hi", stream=True)["store"] is False
    assert code_of(post(gateway, model=OPEN, input="Hi", previous_response_id=first["id"])) == (
        503,
        "store_unavailable",
    )


def test_a_response_is_written_in_one_batch(stored, monkeypatch):
    batches, batch = [], Store.batch

    def noting(self, *operations, **more):
        if any(step.key.startswith(("sealed:", "shelf:")) for step in operations):
            batches.append("write" if isinstance(operations[0], Put) else "read")
        return batch(self, *operations, **more)

    monkeypatch.setattr(Store, "batch", noting)
    first = create(stored, model=OPEN, input="One")
    for _ in ("continued", "forked"):
        create(stored, model=OPEN, input="Two", previous_response_id=first["id"])
    assert batches == ["write", *["read", "read", "read", "write"] * 2]  # The key, the size and the record.
