"""Every worker, a replacement too, runs on the settings that were last accepted."""

import json
import os
import pickle
import signal
from contextlib import contextmanager

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from gateway.vertex.credentials import GoogleCredentials
from tests.operations.watching import log_lines, operations_url, samples, total, worker_pids
from tests.spend.support import key, keys
from tests.support.servers import GEMINI, wait_until

FAILED = "gateway_settings_reload_failed"


@pytest.fixture
def start(spawn, emulator_url):
    """Two workers, which could reach only the emulator even if they did run on an empty file."""

    def start(env=None, **settings):
        fixed = {"GATEWAY_VERTEX_BASE_URL": emulator_url, "GATEWAY_OPS_PORT": "0"}
        token = {"GOOGLE_CLOUD_PROJECT": "test-project", "GATEWAY_ACCESS_TOKEN": "test-token"}
        served = spawn("--workers", "2", env=fixed | (env or token), **settings)
        served.http.headers["connection"] = "close"
        served.http.get("/healthz")  # Leaves no connection tied to one worker.
        wait_until(lambda: metric(served, "gateway_workers") == 2, 60)
        return served

    return start


def metric(served, name):
    return total(samples(served.http.get(f"{operations_url(served)}/metrics")), name)


def statuses(served, *callers):
    return [served.http.get("/v1/models", headers=key(caller)).status_code for caller in callers]


def rewrite(served, **changes):
    served.file.write_text(yaml.safe_dump(yaml.safe_load(served.file.read_text()) | changes))


def kill_workers(served):
    """Waits until they are gone, so that only a replacement can answer."""
    workers = worker_pids(served)
    assert len(workers) == 2
    for pid in workers:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: set(workers).isdisjoint(worker_pids(served)))


@contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize("text", ["", "locatons: [eu]\n", "locations: [us]\n", None])
def test_a_replacement_keeps_to_the_locations_of_the_start(start, vertex, text):
    served = start(locations=["eu"])
    served.file.unlink() if text is None else served.file.write_text(text)
    kill_workers(served)
    assert served.chat().status_code == 200
    assert "/locations/eu/" in vertex.last()["path"]


@pytest.mark.parametrize("text", ["", "keys: ["])
def test_a_revoked_key_does_not_come_back_in_a_replacement(start, text):
    served = start(keys=keys(ann={}))
    rewrite(served, keys=keys(bob={}))
    wait_until(lambda: statuses(served, "ann") == [401])
    served.file.write_text(text)
    wait_until(lambda: "The keys stay as they were" in served.output.read_text())
    kill_workers(served)
    assert statuses(served, "ann", "bob", "stranger") == [401, 200, 401]
    assert metric(served, FAILED) == 1


def test_a_replacement_is_not_open_once_there_have_been_keys(start):
    served = start()
    opened = served.file.read_text()
    rewrite(served, keys=keys())
    wait_until(lambda: statuses(served, "stranger") == [401])
    served.file.write_text(opened)
    kill_workers(served)
    assert statuses(served, "boss", "stranger") == [200, 401]


def test_each_worker_follows_the_file_even_if_the_other_is_stuck(start):
    # More than a pipe holds.
    crowd = {f"caller-{number}": {} for number in range(2000)}
    served = start(keys=keys(ann={}, bob={}))
    first, second = worker_pids(served)
    with stopped(first):
        rewrite(served, keys=keys(bob={"concurency": 1}, **crowd))
        wait_until(lambda: statuses(served, "ann", "bob") == [401, 200], 60)
        assert metric(served, FAILED) == 1
        rewrite(served, keys=keys(cy={}))
        wait_until(lambda: statuses(served, "bob", "cy") == [401, 200])
    with stopped(second):
        wait_until(lambda: statuses(served, "ann", "bob", "cy") == [401, 401, 200])
    wait_until(lambda: metric(served, FAILED) == 0)
    (line,) = [line for line in log_lines(served) if line["severity"] == "ERROR"]
    assert "keys.bob.concurency: no such setting" in line["message"]


def test_keys_are_still_revoked_during_the_drain(start):
    served = start(keys=keys(ann={}), limits={"drain_delay_seconds": 60})
    served.process.terminate()
    wait_until(lambda: served.http.get("/readyz").status_code == 503)
    rewrite(served, keys=keys())
    wait_until(lambda: statuses(served, "ann") == [401])
    for pid in worker_pids(served):
        os.kill(pid, signal.SIGKILL)
    assert served.process.wait() == 0


def test_a_replacement_has_credentials_whose_files_have_gone(start, vertex, emulator_url, tmp_path):
    private_key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    own, other = tmp_path / "own.json", tmp_path / "other.json"
    account = {"type": "service_account", "project_id": "key-project", "client_email": "a@b.example"}
    own.write_text(json.dumps(account | {"private_key": private_key.decode(), "token_uri": f"{emulator_url}/token"}))
    other.write_text(own.read_text())
    target = {"location": "eu", "project": "other", "credentials": str(other)}
    served = start(
        {"GOOGLE_APPLICATION_CREDENTIALS": str(own)},
        access_token=None,
        project=None,
        models={"far": {"model": GEMINI, "targets": [target]}},
    )
    own.unlink()
    other.unlink()
    kill_workers(served)
    for model, project in [(GEMINI, "key-project"), ("far", "other")]:
        assert served.chat(model).status_code == 200
        assert f"/projects/{project}/" in vertex.last()["path"]
        assert vertex.last()["headers"]["authorization"].startswith("Bearer ya29.emulated-")


@pytest.mark.parametrize("kind", ["authorized_user", "external_account"])
async def test_other_kinds_of_credentials_survive_the_pipe(kind, emulator_url, tmp_path, monkeypatch):
    (tmp_path / "subject").write_text("subject-token")
    login = {"client_id": "a", "client_secret": "b", "refresh_token": "c"}
    federation = {
        "audience": "//iam.example/pool",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{emulator_url}/token",
        "credential_source": {"file": str(tmp_path / "subject")},
    }
    fields = login if kind == "authorized_user" else federation
    (tmp_path / "account.json").write_text(json.dumps({"type": kind, "quota_project_id": "payer", **fields}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "test-project")
    # google-auth ignores a login file's token_uri.
    monkeypatch.setattr("google.oauth2.credentials._GOOGLE_OAUTH2_TOKEN_ENDPOINT", f"{emulator_url}/token")
    headers = dict(await pickle.loads(pickle.dumps(GoogleCredentials())).headers())
    assert headers[b"authorization"].startswith(b"Bearer ya29.emulated-")
    assert headers[b"x-goog-user-project"] == b"payer"
