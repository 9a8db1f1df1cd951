"""Gateways that share a Redis, and may or may not share a place for files."""

import shutil
from pathlib import Path

import pytest
import yaml

from gateway.settings import SetupError, Source
from tests.files.support import PDF, blobs_in, listed, refusal, upload, uploaded
from tests.support.cloud_storage import BUCKET, CloudStorage
from tests.support.servers import serving, wait_until

NOT_SHARED = (503, "files_not_shared")


@pytest.fixture
def replica(serve, shared_redis):
    shared_redis.client.flushall()
    return lambda **files: serve(store=shared_redis.url, files=files)


def content(served, file_id):
    return served.http.get(f"/v1/files/{file_id}/content")


def test_with_no_place_only_uploads_are_refused(replica):
    served = replica()
    refused = upload(served)
    assert (refusal(refused), refused.headers["x-should-retry"]) == (NOT_SHARED, "false")
    assert "files.url" in refused.text
    assert (listed(served), served.chat().status_code) == ([], 200)


def test_compose_gives_its_gateway_a_place_in_a_volume(replica, tmp_path, monkeypatch):
    service = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())["services"]["gateway"]
    folder = Path(service["environment"]["GATEWAY_FILES_URL"])
    assert service["volumes"] == [f"files:{folder.parent}"]
    monkeypatch.setenv("GATEWAY_FILES_URL", str(tmp_path))
    served = replica(url="${NOT_SET}", quota_files=1)
    assert content(served, uploaded(served)).content == PDF
    assert (len(blobs_in(tmp_path)), refusal(upload(served))) == (1, (400, "file_quota_exceeded"))


def test_a_mistaken_place_in_the_environment_is_named(monkeypatch):
    monkeypatch.setenv("GATEWAY_FILES_URL", "s3://bucket")
    with pytest.raises(SetupError, match=r"^GATEWAY_FILES_URL: give the path of a folder"):
        Source().load()


def test_they_share_a_folder_under_any_path(replica, tmp_path):
    (tmp_path / "one").mkdir()
    (tmp_path / "other").symlink_to("one")
    first = replica(url=str(tmp_path / "one"))
    file_id = uploaded(first)
    second = replica(url=str(tmp_path / "other"))
    assert content(second, file_id).content == content(first, uploaded(second)).content == PDF


def test_they_share_a_bucket(replica):
    storage = CloudStorage()
    with serving(storage.app, interface="asgi3") as url:
        first, second = (replica(url=f"gs://{BUCKET}/a/b", storage_base_url=url) for _ in range(2))
        file_id = uploaded(first)
        assert [name[:4] for name in storage.objects] == ["a/b/"]
        assert content(second, file_id).content == PDF
        assert second.http.delete(f"/v1/files/{file_id}").status_code == 200
        assert storage.objects == {}


def test_folders_that_differ_stop_uploads_and_lose_nothing(replica, tmp_path, monkeypatch):
    monkeypatch.setattr("gateway.files.blobs.SWEEP_SECONDS", 0.05)
    monkeypatch.setattr("gateway.files.blobs.SILENT_BEATS", 1000)
    first = replica(url=str(tmp_path / "one"))
    kept, deleted = uploaded(first), uploaded(first)
    second = replica(url=str(tmp_path / "other"))
    assert refusal(upload(second)) == refusal(upload(first)) == refusal(content(second, kept)) == NOT_SHARED
    assert content(first, kept).content == PDF

    assert second.http.delete(f"/v1/files/{deleted}").status_code == 200
    wait_until(lambda: len(blobs_in(tmp_path / "one")) == 1)

    shutil.copytree(tmp_path / "one", tmp_path / "other", dirs_exist_ok=True)
    monkeypatch.setattr("gateway.files.blobs.SILENT_BEATS", 3)
    wait_until(lambda: upload(second).is_success)
    assert content(second, kept).content == PDF


def test_a_folder_that_cannot_be_made_stops_only_files(serve, tmp_path):
    (tmp_path / "file").touch()
    served = serve(files={"url": str(tmp_path / "file" / "folder"), "quota_files": 1})
    assert refusal(upload(served)) == (503, "files_unavailable")
    assert served.chat().status_code == 200
    (tmp_path / "file").unlink()
    assert upload(served).status_code == 200


def test_an_outage_of_the_store_is_a_503(serve, private_redis, tmp_path):
    served = serve(store=private_redis.url, files={"url": str(tmp_path)})
    file_id = uploaded(served)
    private_redis.stop()
    assert refusal(upload(served)) == refusal(content(served, file_id)) == (503, "store_unavailable")
