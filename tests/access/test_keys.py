import os
import re
import signal
from ctypes import c_bool
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from adapters.errors import ApiError
from gateway import cli
from gateway.access import reloading
from gateway.access.keys import Keyring, digest
from gateway.settings.root import Settings
from gateway.settings.source import SetupError, Source
from tests.spend.support import code, key, keys
from tests.support.servers import gateway_in_thread, settings_file, wait_until

ANN = digest(b"ann")


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(reloading, "POLL_SECONDS", 0.02)


def status(served, caller):
    return served.http.get("/v1/usage", headers=key(caller)).status_code


def rewrite(file, **changes):
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | changes))


@pytest.mark.parametrize("name", ["ann", "007", "no", "1.10", "ann@example.com"])
def test_a_new_key_works_with_the_entry_printed_beside_it(serve, name):
    output = CliRunner().invoke(cli.app, ["keys", "new", name]).output
    (secret,) = re.findall(r"sk-vg-\w+", output)
    served = serve(**yaml.safe_load(output[output.index("keys:") :]))
    assert served.chat(headers=key(secret)).status_code == 200
    assert served.http.get("/v1/usage", headers=key(secret)).json()["data"][0]["caller"] == name
    assert secret not in CliRunner().invoke(cli.app, ["keys", "new", name]).output


def test_a_name_that_the_file_would_refuse_gets_no_key():
    result = CliRunner().invoke(cli.app, ["keys", "new", "two words"])
    assert "cannot name a caller" in str(result.exception)
    assert "sk-vg" not in result.output


def test_a_key_expires(serve):
    served = serve(keys=keys(ann={"expires": "2001-02-03"}, bob={"expires": "2999-01-01"}))
    refusal = served.chat(headers=key("ann"))
    assert (refusal.status_code, code(refusal)) == (401, "invalid_api_key")
    assert "expired at 2001-02-03" in refusal.text
    assert status(served, "bob") == 200


def test_an_empty_key_opens_nothing():
    with pytest.raises(ApiError, match="No API key"):
        Keyring(Settings(api_keys=[""])).identify({b"authorization": b"Bearer "})


def load(folder, line):
    (file := folder / "settings.yaml").write_text(f"keys:\n  ann:\n    digests: [{ANN}]\n    {line}\n")
    return Source(file).load().keys["ann"]


@pytest.mark.parametrize("typed", ["2030-01-31", "' 2030-01-31 '", "2030-01-31 00:00", "2030-01-31T02:00:00+02:00"])
def test_expiry_is_in_utc_unless_it_names_a_zone(tmp_path, typed):
    assert load(tmp_path, f"expires: {typed}").expires == datetime(2030, 1, 31, tzinfo=UTC)


@pytest.mark.parametrize(
    "line", ["expires: 2030", "concurrency: 0", "concurrency: true", "daily_budget_usd: -1", "daily_budget_usd: .nan"]
)
def test_a_senseless_limit_is_refused_by_name(tmp_path, line):
    with pytest.raises(SetupError, match=rf":4: keys.ann.{line.partition(':')[0]}"):
        load(tmp_path, line)


def test_keys_and_limits_follow_the_file_and_spend_follows_the_name(serve, caplog):
    served = serve(keys=keys(ann={}, bob={}))
    served.chat(headers=key("ann"))
    assert status(served, "ann") == 200
    rewrite(served.file, keys={"ann": {"digests": [digest(b"new")], "monthly_budget_usd": 1e-9}}, labels={"a": "b"})
    wait_until(lambda: status(served, "new") == 200)
    assert status(served, "ann") == status(served, "bob") == 401
    assert code(served.chat(headers=key("new"))) == "insufficient_quota"
    wait_until(lambda: "Restart the gateway to change: labels." in caplog.text)


def test_require_keys_asks_for_a_restart_while_the_gateway_is_open(serve, caplog):
    rewrite(serve().file, require_keys=True)
    wait_until(lambda: "Restart the gateway to change: require_keys." in caplog.text, 5)


def test_a_secret_volume_swaps_its_symlink(tmp_path, emulator_url):
    def publish(caller):
        (tmp_path / caller).mkdir()
        settings_file(tmp_path / caller, emulator_url, {"keys": keys(**{caller: {}})})
        (tmp_path / "..next").symlink_to(caller)
        (tmp_path / "..next").replace(tmp_path / "..data")

    publish("ann")
    (tmp_path / "settings.yaml").symlink_to("..data/settings.yaml")
    with gateway_in_thread(tmp_path / "settings.yaml") as served:
        assert (status(served, "ann"), status(served, "bob")) == (200, 401)
        publish("bob")
        wait_until(lambda: (status(served, "ann"), status(served, "bob")) == (401, 200))


DAMAGE = {
    "empty": lambda text: "",
    "not YAML": lambda text: "keys: [",
    "unknown setting": lambda text: text.replace("concurrency", "concurency"),
    "cut before the keys": lambda text: text[: text.index("\nkeys:") + 1],
    "cut at the keys": lambda text: text[: text.index("\nkeys:") + 7],
    "cut in a digest": lambda text: text[: text.index(ANN) + 20],
    "cut before a limit": lambda text: text[: text.index("requests_per_minute")],
    "cut in a number": lambda text: text[: text.index("requests_per_minute: 500") + 22],
    "shared digest": lambda text: text.replace(digest(b"boss"), ANN),
    "deleted": None,
}


@pytest.mark.parametrize("shared_keys", ["", "shared"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_file_leaves_the_keys_as_they_were(serve, caplog, monkeypatch, damage, shared_keys):
    monkeypatch.setenv("GATEWAY_API_KEYS", shared_keys)
    served = serve(keys=keys(ann={"concurrency": 5, "requests_per_minute": 500}))
    whole = served.file.read_text()
    if DAMAGE[damage]:
        served.file.write_text(DAMAGE[damage](whole))
    else:
        served.file.unlink()
    wait_until(lambda: "The keys stay as they were" in caplog.text)
    assert served.chat(headers=key("ann")).headers["x-ratelimit-limit-requests"] == "500"
    assert (status(served, "boss"), status(served, "stranger")) == (200, 401)
    served.file.write_text(whole.replace(ANN, digest(b"new")))
    wait_until(lambda: status(served, "new") == 200)


def test_deleting_the_last_lines_revokes_their_key(serve):
    served = serve(keys=keys(ann={}))
    whole = served.file.read_text()
    served.file.write_text(whole[: whole.index("  boss:")].rstrip())
    wait_until(lambda: status(served, "boss") == 401)
    assert status(served, "ann") == 200


def test_revoking_every_key_shuts_everyone_out(serve):
    served = serve()
    assert status(served, "stranger") == 200
    rewrite(served.file, keys=keys())
    wait_until(lambda: status(served, "stranger") == 401)
    rewrite(served.file, keys={})
    wait_until(lambda: status(served, "boss") == 401)
    assert served.chat().status_code == 401


def test_keys_that_one_worker_loads_shut_the_others_at_once():
    locked = c_bool()
    first, second = Keyring(Settings(), locked), Keyring(Settings(), locked)
    assert not second
    first.load(Settings(api_keys=["ann"]))
    assert second
    assert Keyring(Settings(), locked)


@pytest.mark.parametrize("starts_with_keys", [True, False])
def test_a_worker_that_starts_after_the_file_lost_its_keys_is_not_open(spawn, starts_with_keys):
    served = spawn("--workers", "2", keys=keys() if starts_with_keys else None)
    served.http.headers["connection"] = "close"
    if not starts_with_keys:
        assert status(served, "stranger") == 200
        rewrite(served.file, keys=keys())
        wait_until(lambda: status(served, "stranger") == 401)
    rewrite(served.file, keys=None)
    children = Path(f"/proc/{served.process.pid}/task/{served.process.pid}/children")
    if not children.exists():
        pytest.skip("the workers are found through /proc")
    workers = {
        pid for pid in children.read_text().split() if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()
    }
    assert len(workers) == 2
    for pid in workers:
        os.kill(int(pid), signal.SIGKILL)
    wait_until(lambda: workers.isdisjoint(children.read_text().split()))
    assert status(served, "stranger") == status(served, "boss") == 401
