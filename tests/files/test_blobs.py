"""Blobs in a folder, and in a bucket through the real obstore."""

import asyncio
import os
import time
from types import SimpleNamespace

import orjson
import pytest

from adapters.core import ApiError
from gateway.files import Blob, Blobs, Files
from gateway.files.blobs import DUE, SEGMENT_BYTES, WRITE_SECONDS
from gateway.files.places import Bucket, Folder
from gateway.settings.files import FileSettings
from gateway.store import Range, open_store
from gateway.vertex.credentials import Credentials
from tests.support.cloud_storage import BUCKET, CloudStorage
from tests.support.servers import serving

DATA = os.urandom(2 * SEGMENT_BYTES + 5)
LATER = time.time() + 86400


@pytest.fixture(scope="module")
def storage_server():
    storage = CloudStorage()
    with serving(storage.app, interface="asgi3") as storage.url:
        yield storage


@pytest.fixture
def storage(storage_server):
    storage_server.__init__()
    return storage_server


@pytest.fixture
async def store(tmp_path):
    store = open_store(f"sqlite:///{tmp_path}/store.db")
    yield store
    await store.close()


@pytest.fixture(params=["folder", "bucket"])
def place(request, store, storage, tmp_path):
    """Its blobs, and a way past them to the objects."""
    if request.param == "bucket":
        blobs = Blobs(store, Bucket(f"gs://{BUCKET}", storage.url, Credentials(storage.token)))
        objects = storage.objects
        return SimpleNamespace(blobs=blobs, objects=objects.copy, put=objects.__setitem__, remove=objects.pop)
    folder = tmp_path / "files"
    return SimpleNamespace(
        blobs=Blobs(store, Folder(folder)),
        objects=lambda: {str(each.relative_to(folder)): each.read_bytes() for each in folder.glob("*/*")},
        put=lambda name, data: (folder / name).write_bytes(data),
        remove=lambda name: (folder / name).unlink(),
    )


async def source(data, step=700_001):
    for start in range(0, len(data), step):
        yield data[start : start + step]


async def read(blobs, blob):
    return b"".join([piece async for piece in blobs.read(blob)])


async def failure(work):
    with pytest.raises(ApiError) as raised:
        await work
    return raised.value.status, raised.value.code


async def indexed(store):
    return dict((await store.batch(Range(DUE)))[0])


@pytest.mark.parametrize("size", [0, 1, SEGMENT_BYTES, len(DATA)])
async def test_a_copy_outlives_its_original(place, store, size):
    blobs = place.blobs
    blob = await blobs.write(source(DATA[:size]), LATER)
    assert Blob(**orjson.loads(orjson.dumps(blob))) == blob
    copy = await blobs.copy(blob, LATER + 1)
    await asyncio.gather(blobs.delete(blob), blobs.delete(blob))
    await blobs.delete(blob)
    assert await read(blobs, copy) == DATA[:size]
    assert await indexed(store) == {copy.name: LATER + 1}
    await blobs.delete(copy)
    assert place.objects() == {}


async def test_the_objects_reveal_nothing(place):
    for _ in range(2):
        await place.blobs.write(source(b"a secret plan " * 9), LATER)
    one, other = place.objects().values()
    assert one[12:40] != other[12:40]
    assert b"secret" not in one


@pytest.mark.parametrize("damage", ["changed", "cut", "emptied", "swapped", "missing"])
async def test_damage_is_an_error_that_will_not_pass(place, damage):
    blob = await place.blobs.write(source(DATA), LATER)
    first, second = (place.objects()[f"{blob.name}/{number}"] for number in (0, 1))
    changed = second[:99] + bytes([second[99] ^ 1]) + second[100:]
    if damage == "missing":
        place.remove(f"{blob.name}/1")
        assert await failure(place.blobs.copy(blob, LATER)) == (500, "file_lost")
    else:
        place.put(f"{blob.name}/1", {"changed": changed, "cut": second[:-1], "emptied": b"", "swapped": first}[damage])
    assert await failure(read(place.blobs, blob)) == (500, "file_lost")


@pytest.mark.parametrize("error", [FileNotFoundError, asyncio.CancelledError])
async def test_a_failed_write_leaves_nothing(place, error):
    async def failing():
        yield DATA
        raise error

    with pytest.raises(error):
        await place.blobs.write(failing(), LATER)
    assert place.objects() == {}


async def test_a_sweep_takes_what_a_crash_left_and_what_has_expired(place, store, monkeypatch):
    blobs, stalled, resumed = place.blobs, asyncio.Event(), asyncio.Event()

    async def stalling():
        yield DATA
        stalled.set()
        await resumed.wait()

    writing = asyncio.create_task(blobs.write(stalling(), LATER))
    await stalled.wait()
    (name,) = await indexed(store)
    place.put(f"{name}/2#1", b"a partial file")
    await blobs.write(source(b"expired"), time.time())
    kept = await blobs.write(source(b"kept"), LATER)
    await blobs.sweep()
    assert set(await indexed(store)) == {name, kept.name}

    with monkeypatch.context() as patch:
        patch.setattr("gateway.files.blobs.time", SimpleNamespace(time=lambda: time.time() + WRITE_SECONDS))
        await blobs.sweep()
    assert list(place.objects()) == [f"{kept.name}/0"]
    resumed.set()
    assert await failure(writing) == (503, "files_unavailable")
    assert list(place.objects()) == [f"{kept.name}/0"]


async def test_a_folder_is_private_and_a_copy_takes_no_room(store, tmp_path):
    blobs = Blobs(store, Folder(tmp_path / "files"))
    copy = await blobs.copy(await blobs.write(source(b"text"), LATER), LATER)
    folder = tmp_path / "files" / copy.name
    assert [each.stat().st_mode & 0o777 for each in (folder.parent, folder)] == [0o700, 0o700]
    assert (folder / "0").stat().st_nlink == 2


async def test_a_secret_wraps_new_keys(store, tmp_path):
    plain, secret, wrong = (Blobs(store, Folder(tmp_path), each) for each in (None, "a" * 32, "b" * 32))
    old, new = await plain.write(source(b"old"), LATER), await secret.write(source(b"new"), LATER)
    assert [await read(secret, old), await read(secret, new)] == [b"old", b"new"]
    assert await failure(read(plain, new)) == await failure(read(wrong, new)) == (503, "files_unavailable")
    sealed = secret.seal(new.key, b"a value")
    assert b"value" not in sealed
    assert secret.unseal(new.key, sealed) == b"a value"
    with pytest.raises(ApiError, match="damaged"):
        secret.unseal(old.key, sealed)


async def test_a_result_is_never_refused_but_counts(store, tmp_path):
    files = Files(store, Blobs(store, Folder(tmp_path)), FileSettings(quota_mb=1))
    await files.quota("ann").require_room(2**20)
    blob = await files.blobs.write(source(DATA), time.time() + 60)
    file, operations = files.new("ann", blob, filename="out.jsonl", purpose="batch_output", expires_at=LATER)
    await store.batch(*operations)
    assert (await files.get("ann", file.id), await indexed(store)) == (file, {blob.name: LATER})
    assert await failure(files.quota("ann").require_room(1)) == (400, "file_quota_exceeded")


async def test_a_bucket_that_refuses_is_an_outage_and_a_sweep_finishes_the_delete(store, storage):
    blobs = Blobs(store, Bucket(f"gs://{BUCKET}", storage.url, Credentials(storage.token)))
    blob = await blobs.write(source(b"text"), LATER)
    await blobs.delete(await blobs.copy(blob, LATER))
    assert storage.calls[:2] == ["PUT", "COPY"]
    storage.refusing = {"GET": 403, "PUT": 403}
    for work in (read(blobs, blob), blobs.write(source(b"more"), LATER)):
        assert await failure(work) == (503, "files_unavailable")
    await blobs.delete(blob)
    assert storage.objects
    storage.refusing = {}
    await blobs.sweep()
    assert storage.objects == {}


async def test_a_bucket_uses_only_the_gateways_current_token(store, storage, tmp_path, monkeypatch):
    class Renewing(Credentials):
        def reject(self, headers):
            self.__init__(storage.token)

    (tmp_path / "federated.json").write_text('{"type": "external_account"}')
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "federated.json"))
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "another")
    blobs = Blobs(store, Bucket(f"gs://{BUCKET}", storage.url, Renewing(storage.token)))
    blob = await blobs.write(source(b"text"), LATER)
    storage.token = "renewed"
    assert await failure(read(blobs, blob)) == (503, "files_unavailable")
    assert await read(blobs, blob) == b"text"
