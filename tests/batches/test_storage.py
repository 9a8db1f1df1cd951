"""What a batch takes of the memory, the store and the place for files."""

import json

import openai
import pytest

from gateway.apis.batches import records, results
from gateway.files.blobs import Blobs
from gateway.files.errors import unavailable
from tests.files.support import blobs_in, folder_of
from tests.support.batches import CHAT, line, lines
from tests.support.servers import gateway_in_thread, settings_file, wait_until
from tests.support.tasks import QUICK


@pytest.fixture(scope="module")
def quick_gateway(emulator_url, tmp_path_factory):
    """Its batches have 4 MB."""
    settings = {"tasks": QUICK | {"lease_seconds": 0.2}, "limits": {"in_flight_mb": 64}}
    with gateway_in_thread(settings_file(tmp_path_factory.mktemp("gateway"), emulator_url, settings)) as served:
        yield served


@pytest.mark.parametrize("endpoint", [CHAT, "/v1/embeddings", "/v1/images/generations"])
def test_short_lines_that_need_much_memory_open_one_at_a_time(client, vertex, endpoint):
    file = client.sdk.files.create(file=("a.txt", b"word " * 120_000), purpose="user_data")
    body = {
        CHAT: line("", [{"type": "file", "file": {"file_id": file.id}}, {"type": "text", "text": "<N>"}])["body"],
        "/v1/embeddings": {"model": "gemini-embedding-2", "input": ["<N>"] * 16},
        "/v1/images/generations": {"model": "gemini-3.1-flash-image", "prompt": "<N>"},
    }[endpoint]
    requests = [
        {"custom_id": name, "body": json.loads(json.dumps(body).replace("<N>", name))} for name in ("1st", "2nd")
    ]
    vertex.script({"contains": "1st", "status": 503, "times": None})
    made = client.start(requests, endpoint)
    client.when(made, lambda now: "waiting out" in (now.notice or ""))
    client.sdk.batches.cancel(made.id)
    assert (client.ended(made).request_counts.completed, vertex.stats()["requests"] > 0) == (0, True)


def test_a_line_whose_images_could_not_be_held_is_refused_before_they_are_paid_for(client, vertex):
    body = {"model": "gemini-3.1-flash-image", "prompt": "A cat", "size": "4096x4096", "n": 5}
    _, errors = client.results(client.start([{"custom_id": "a", "body": body}], "/v1/images/generations"))
    assert "may ask for 4 images of this size" in errors["a"]["response"]["body"]["error"]["message"]
    assert vertex.stats()["requests"] == 0


def test_large_results_do_not_pass_through_the_store(client, gateway, monkeypatch):
    monkeypatch.setattr(results, "SPOOL_BYTES", 100)
    monkeypatch.delattr(Blobs, "seal")
    output, errors = client.results(client.start([*lines(3), line("shapeless", messages="none")]))
    assert (len(output), len(errors)) == (3, 1)


@pytest.mark.parametrize("spool_bytes", [100, results.SPOOL_BYTES])
def test_a_full_disk_is_waited_out_and_loses_nothing(client, gateway, vertex, monkeypatch, spool_bytes):
    """It has room for the output, but not for the errors."""
    file_id, write, refusals = client.upload([*lines(2), line("shapeless", messages="none")]), Blobs.write, []

    async def without_errors(chunks):
        async for chunk in chunks:
            if b"shapeless" in chunk:
                refusals.append(len(blobs_in(folder_of(gateway))))
                raise unavailable("no space left on device")
            yield chunk

    monkeypatch.setattr(results, "SPOOL_BYTES", spool_bytes)
    monkeypatch.setattr(Blobs, "write", lambda self, chunks, until: write(self, without_errors(chunks), until))
    made = client.sdk.batches.create(input_file_id=file_id, endpoint=CHAT, completion_window="24h")
    client.when(made, lambda now: "files_unavailable" in (now.notice or ""))
    refusals.clear()
    wait_until(lambda: len(refusals) > 1)
    assert refusals[1] <= refusals[0]
    monkeypatch.undo()
    output, errors = client.results(made)
    assert (len(output), set(errors), vertex.stats()["requests"]) == (2, {"shapeless"}, 2)
    assert client.ended(made).notice is None


def test_only_the_latest_invalid_batches_are_kept(client, monkeypatch):
    monkeypatch.setattr(records, "MOST_INVALID", 2)
    valid = client.ended(client.start(lines(1)))
    first, second, third = (client.start(b"oops") for _ in range(3))
    assert [each.id for each in client.sdk.batches.list()][:3] == [third.id, second.id, valid.id]
    with pytest.raises(openai.NotFoundError):
        client.sdk.batches.retrieve(first.id)
