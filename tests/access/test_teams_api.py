import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.auth import stored
from gateway.auth.digests import digest
from gateway.auth.keys import Keyring
from gateway.auth.record import KeyRecord, TeamRecord
from gateway.settings import Settings
from gateway.store import Put, open_store
from tests.access.test_keys import rewrite, status
from tests.access.test_keys_api import call, make, quick_polls, recorded, refusal  # noqa: F401
from tests.spend.support import PRICES, key, keys, message, open_stream, usage
from tests.spend.test_budgets import STALLED
from tests.support.servers import wait_until

AUTHORS = {"created_at": 0, "created_by": "", "updated_by": ""}


def teams(served, method, path="", body=None, by="boss", **query):
    return served.http.request(method, f"/v1/teams{path}", json=body, params=query, headers=key(by))


def test_a_teams_life_holds_on_every_replica_and_is_recorded(serve, store_url):
    one, two = (serve(store=store_url, keys=keys(), prices=PRICES) for _ in range(2))
    teams(one, "POST", body={"name": "ann", "requests_per_minute": 5, "labels": {"a": "1", "b": "2"}})
    secret = make(one, "ann", team="ann")
    assert two.chat(headers=key(secret)).headers["x-ratelimit-limit-requests"] == "5"
    wait_until(lambda: usage(one)["data"])

    patch = {"requests_per_minute": None, "daily_budget_usd": 0.001, "labels": {"a": None}}
    team = teams(two, "PATCH", "/ann", patch).json()
    assert (team["requests_per_minute"], team["labels"], team["source"]) == (None, {"b": "2"}, "api")
    assert teams(two, "PATCH", "/ann", patch).json() == teams(one, "GET", "/ann").json() == team
    assert "the team ann" in message(one.chat(headers=key(secret)))
    assert [(row["team"], row["limit"]) for row in usage(one)["team_budgets"]] == [("ann", 0.001)]
    assert (
        'gateway_team_budget_usd{period="day",team="ann"} 0.001' in one.http.get("/metrics", headers=key("boss")).text
    )

    assert refusal(teams(two, "DELETE", "/ann")) == (409, "team_in_use")
    call(one, "PATCH", "/ann", {"team": None})
    assert teams(two, "DELETE", "/ann").json()["deleted"]
    assert (teams(one, "GET").json()["data"], status(one, secret)) == ([], 200)
    record = [each for each in recorded(one)["data"] if each["object"] == "team.change"]
    assert [each["action"] for each in record] == ["delete", "update", "create"]
    assert record[1]["changes"]["requests_per_minute"] == {"from": 5, "to": None}


def test_mistakes_are_refused_and_the_settings_file_wins(serve):
    served = serve(keys=keys(ann={}), teams={"a": {}})
    teams(served, "POST", body={"name": "b", "concurrency": 1})
    for method, path, body, expected in [
        ("POST", "", {"name": "a"}, (409, "team_exists")),
        ("POST", "", {"name": "b"}, (409, "team_exists")),
        ("PATCH", "/a", {}, (409, "team_read_only")),
        ("DELETE", "/a", None, (409, "team_read_only")),
        *((method, "/c", {}, (404, "team_not_found")) for method in ("GET", "PATCH", "DELETE")),
    ]:
        assert refusal(teams(served, method, path, body)) == expected
        assert teams(served, method, path, body, by="ann").status_code == 403
    for body in ({"name": "a:b"}, {"concurrency": 0}, {"operator": True}):
        assert teams(served, "POST", body={"name": "c"} | body).json()["error"]["param"] == next(iter(body))
    assert teams(served, "PATCH", "/b", {"concurency": None}).status_code == 400

    make(served, "bob", team="b")
    rewrite(served.file, teams={"b": {"concurrency": 2}})
    wait_until(lambda: served.parts.keyring.find("bob").team.concurrency == 2)
    assert teams(served, "GET", "/b").json()["hides_api_team"]
    assert refusal(teams(served, "DELETE", "/b")) == (409, "team_read_only")
    assert teams(served, "DELETE", "/b", source="api").is_success
    assert not teams(served, "GET", "/b").json()["hides_api_team"]


def test_a_worker_catches_up_before_it_refuses_a_key_for_its_team(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "POLL_SECONDS", 600)
    store = f"sqlite:///{tmp_path}/store.db"
    secret = make(serve(store=store, keys=keys(), teams={"a": {}}), "ann", team="a")
    one, two = (serve(store=store, keys=keys()) for _ in range(2))
    assert refusal(two.chat(headers=key(secret))) == (403, "team_not_found")
    teams(one, "POST", body={"name": "a"})
    assert two.chat(headers=key(secret)).status_code == 200


@pytest.mark.parametrize(("budget", "expected"), [(None, 200), (0, 429)])
def test_a_change_applies_to_the_calls_that_wait_for_the_teams_money(serve, vertex, budget, expected):
    served = serve(keys=keys(), prices=PRICES)
    teams(served, "POST", body={"name": "a", "daily_budget_usd": 0.1})
    ann, bob = (make(served, name, team="a") for name in ("ann", "bob"))
    vertex.script(STALLED)
    with open_stream(served, ann), ThreadPoolExecutor() as pool:
        waiting = pool.submit(served.chat, headers=key(bob))
        wait_until(lambda: len(served.parts.load.requests) == 2)
        teams(served, "PATCH", "/a", {"daily_budget_usd": budget})
        assert waiting.result().status_code == expected


@pytest.mark.parametrize("is_deletion_late", [True, False])
def test_no_key_joins_a_team_while_it_is_deleted(serve, tmp_path, is_deletion_late):
    late, other = (serve(store=f"sqlite:///{tmp_path}/store.db", keys=keys()) for _ in range(2))
    teams(late, "POST", body={"name": "a"})
    steps = [lambda at: teams(at, "DELETE", "/a"), lambda at: call(at, "POST", body={"name": "ann", "team": "a"})]
    second, first = steps if is_deletion_late else reversed(steps)
    save = late.parts.stored_keys.save

    async def overtaken(*arguments):
        assert (await asyncio.to_thread(first, other)).is_success
        await save(*arguments)

    late.parts.stored_keys.save = overtaken
    assert refusal(second(late)) == ((409, "team_in_use") if is_deletion_late else (400, "team_not_found"))


def test_a_key_that_moves_is_never_without_a_team_unless_that_cannot_be_read(tmp_path):
    async def run():
        store, keyring, seen = open_store(f"sqlite:///{tmp_path}/store.db"), Keyring(Settings()), []
        writer, reader = Keyring(Settings()).include(store), keyring.include(store)
        batch = store.batch
        store.batch = lambda *steps, **options: seen.append(keyring.find("ann")) or batch(*steps, **options)
        for n in range(1, 30):
            ann = {"digests": [digest(b"ann")], "team": f"t{n}"}
            for record in (
                team := TeamRecord(name=f"t{n}", revision=1, settings={}, **AUTHORS),
                KeyRecord(name="ann", revision=n, settings=ann, **AUTHORS),
                TeamRecord(name=f"t{n - 1}", revision=2, settings=None, **AUTHORS),
            ):
                await writer.save(record, [], {})
            await reader.refresh()
        assert {bool(caller.team) for caller in seen if caller} == {True}
        later_release = team.model_dump_json().replace('"concurrency"', '"yearly_budget_usd"').encode()
        await writer.save(team, [Put(f"keys:record:{team.id}", later_release, None)], {})
        await reader.refresh()
        await store.close()
        assert keyring.find("ann").team is None

    asyncio.run(run())
