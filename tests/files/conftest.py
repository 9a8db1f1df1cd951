import pytest

from tests.files.support import listed
from tests.spend.support import key, keys
from tests.support.servers import gateway_in_thread, settings_file


@pytest.fixture(scope="module")
def shared_files_gateway(emulator_url, tmp_path_factory):
    settings = {
        "keys": keys(ann={}, bob={}),
        "files": {"file_mb": 5, "quota_mb": 12, "quota_files": 8},
        "media": {"max_file_bytes": 3_000_000, "max_total_bytes": 4_000_000},
    }
    with gateway_in_thread(settings_file(tmp_path_factory.mktemp("files"), emulator_url, settings)) as served:
        yield served


@pytest.fixture
def served(shared_files_gateway, vertex):
    """A gateway with small limits, on which ann and bob have no files."""
    yield shared_files_gateway
    http = shared_files_gateway.http
    for caller in ("ann", "bob"):
        for file_id in listed(shared_files_gateway, caller):
            http.delete(f"/v1/files/{file_id}", headers=key(caller))
