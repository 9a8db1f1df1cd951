import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from gateway.apis.keys import changes
from gateway.auth import stored
from gateway.auth.digests import digest
from gateway.auth.keys import Keyring
from gateway.auth.record import KeyRecord
from gateway.reloading import watcher
from gateway.settings import Settings
from gateway.store import Get, Put, open_store
from tests.access.test_keys import rewrite, status
from tests.operations.watching import samples, total
from tests.spend.support import PRICES, code, key, keys, open_stream
from tests.spend.test_budgets import STALLED
from tests.support.servers import GEMINI, wait_until


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(watcher, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(stored, "POLL_SECONDS", 0.02)


def call(served, method, path="", body=None, by="boss", **query):
    return served.http.request(method, f"/v1/keys{path}", json=body, params=query, headers=key(by))


def make(served, name, **fields):
    reply = call(served, "POST", body={"name": name, **fields})
    assert reply.status_code == 200, reply.text
    return reply.json()["key"]


def refusal(reply):
    return reply.status_code, code(reply)


def recorded(served, **query):
    return served.http.get("/v1/key_changes", params=query, headers=key("boss")).json()


def test_a_keys_life_holds_on_every_replica_and_is_recorded(serve, store_url):
    one, two = (serve(store=store_url, keys=keys(), teams={"search": {}}) for _ in range(2))
    secret = make(one, "ann", team="search", requests_per_minute=5, labels={"a": "1", "b": "2"})
    assert two.chat(headers=key(secret)).headers["x-ratelimit-limit-requests"] == "5"

    patch = {"requests_per_minute": None, "models": ["claude-*"], "labels": {"a": None, "c": "3"}}
    ann = call(two, "PATCH", "/ann", patch).json()
    assert (ann["requests_per_minute"], ann["team"], ann["labels"]) == (None, "search", {"b": "2", "c": "3"})
    assert (ann["object"], ann["source"], ann["created_by"], ann["updated_by"]) == ("key", "api", "boss", "boss")
    assert call(one, "GET", "/ann").json() == ann
    assert code(one.chat(headers=key(secret))) == "model_not_allowed"

    new = call(one, "POST", "/ann/rotate").json()["key"]
    wait_until(lambda: status(two, secret) == 401)
    assert status(serve(store=store_url, keys=keys(), teams={"search": {}}), new) == 200
    assert call(two, "DELETE", "/ann").json()["deleted"]
    wait_until(lambda: status(one, new) == 401)
    assert refusal(call(one, "GET", "/ann")) == (404, "key_not_found")

    record = recorded(one)["data"]
    assert [(each["action"], each["by"]) for each in record] == [
        (action, "boss") for action in ("revoke", "rotate", "update", "create")
    ]
    assert record[2]["changes"]["requests_per_minute"] == {"from": 5, "to": None}
    assert not any(word in json.dumps(record) for word in ("sha256", "sk-vg"))


def test_only_the_digest_is_stored(serve):
    served = serve(keys=keys())
    secret = make(served, "ann")
    written = b"".join(file.read_bytes() for file in served.file.parent.glob("store.db*"))
    assert digest(secret.encode()).encode() in written
    assert secret.encode() not in written


def test_an_old_key_works_through_its_grace_and_a_later_rotation_ends_it(serve):
    served = serve(keys=keys())
    first = make(served, "ann")
    rotated = call(served, "POST", "/ann/rotate", {"grace_seconds": 600}).json()
    assert rotated["old_key_expires_at"] > time.time()
    assert status(served, first) == status(served, rotated["key"]) == 200
    third = call(served, "POST", "/ann/rotate", {"grace_seconds": 0.05}).json()["key"]
    wait_until(lambda: status(served, first) == status(served, rotated["key"]) == 401)
    assert status(served, third) == 200


def test_a_key_is_carried_over_by_its_digest_to_one_name(serve, store_url):
    replicas = [serve(store=store_url, keys=keys()) for _ in range(2)]

    def carry(n):
        return call(replicas[n % 2], "POST", body={"name": f"n{n}", "digests": [digest(b"old").upper()]})

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(carry, range(8)))
    assert [each.json()["key"] for each in replies if each.is_success] == [None]
    assert {refusal(each) for each in replies if not each.is_success} == {(409, "digest_in_use")}
    assert status(replicas[0], "old") == 200


def test_changes_made_at_once_all_hold(serve, store_url):
    replicas = [serve(store=store_url, keys=keys()) for _ in range(2)]
    make(replicas[0], "ann")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: call(replicas[n % 2], "PATCH", "/ann", {"labels": {f"n{n}": "x"}}), range(8)))
    assert len(call(replicas[1], "GET", "/ann").json()["labels"]) == 8


def test_the_list_is_paged_and_filtered(serve):
    served = serve(keys=keys(cy={"team": "a"}), teams={"a": {}})
    for name, team in (("dee", "a"), ("ann", "a"), ("bob", None)):
        make(served, name, team=team)

    def page(**query):
        listing = call(served, "GET", **query).json()
        return [f"{each['name']}:{each['source']}" for each in listing["data"]], listing["has_more"]

    assert page(limit=3) == (["ann:api", "bob:api", "boss:file"], True)
    assert page(limit=2, after="boss") == (["cy:file", "dee:api"], False)
    assert page(team="a") == (["ann:api", "cy:file", "dee:api"], False)


def test_a_caller_reads_only_its_own_key_and_changes_none(serve):
    served = serve(keys=keys())
    secret = make(served, "ann", concurrency=1)
    own = call(served, "GET", "/ann", by=secret)
    assert (own.json()["concurrency"], "sha256" in own.text) == (1, False)
    for method, path in [
        ("GET", ""), ("GET", "/boss"), ("GET", "/nobody"), ("POST", ""), ("PATCH", "/ann"), ("DELETE", "/ann"),
        ("POST", "/ann/rotate"),
    ]:  # fmt: skip
        assert refusal(call(served, method, path, {"operator": True}, by=secret)) == (403, "operator_only")
    assert served.http.get("/v1/key_changes", headers=key(secret)).status_code == 403


def test_an_operator_that_is_demoted_while_its_body_arrives_changes_nothing(serve):
    served = serve(keys=keys())
    secret = make(served, "ann", operator=True)

    def body():
        yield b'{"name": "spare", '
        wait_until(lambda: any(each.caller.name == "ann" for each in [*served.parts.load.requests]))
        call(served, "PATCH", "/ann", {"operator": None})
        yield b'"operator": true}'

    assert refusal(served.http.post("/v1/keys", content=body(), headers=key(secret))) == (403, "operator_only")


def test_bad_bodies_are_refused_by_name(serve):
    served = serve(keys=keys())
    make(served, "ann")
    fields = [
        ({"concurency": 1}, "concurency"), ({"concurrency": 0}, "concurrency"), ({"concurrency": True}, "concurrency"),
        ({"concurrency": "9" * 25}, "concurrency"),
        ({"concurrency": 10**30}, "concurrency"), ({"team": "none"}, "team"), ({"expires": 2030}, "expires"),
        ({"digests": []}, "digests"), ({"digests": ["sk-secret"]}, "digests.0"), ({"models": "x"}, "models"),
        ({"digests": [digest(b"")]}, "digests"), ({"per_user": {"x": 1}}, "per_user.x"), ({"key": "sk-secret"}, "key"),
        ({"labels": {"A": "b"}}, "labels.A"), ({"models": ["x" * 20000]}, None),
        ({"labels": json.loads('{"a":' * 100 + "1" + "}" * 100)}, "labels.a"),
    ]  # fmt: skip
    cases = [("POST", "", {"name": "new", **body}, param) for body, param in fields]
    cases += [("PATCH", "/ann", body, param) for body, param in fields]
    cases += [
        ("POST", "", {"name": name}, "name") for name in (None, "a b", "a/b", "local", "anonymous", f"key-{0:010}")
    ]
    cases += [("PATCH", "/ann", {"concurency": None}, "concurency"), ("PATCH", "/ann", {"digests": None}, "digests")]
    cases += [("POST", "/ann/rotate", {"grace_seconds": -1}, "grace_seconds"), ("POST", "", [], None)]
    for method, path, body, param in cases:
        reply = call(served, method, path, body)
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, param), (method, body)
        assert "sk-secret" not in reply.text
    assert len(recorded(served)["data"]) == 1


def test_the_files_keys_are_read_only_and_hide_a_stored_key_of_their_name(serve, caplog):
    served = serve(keys=keys())
    assert refusal(call(served, "POST", body={"name": "boss"})) == (409, "key_exists")
    assert refusal(call(served, "POST", body={"name": "x", "digests": [digest(b"boss")]})) == (409, "digest_in_use")
    secret = make(served, "ann")
    rewrite(served.file, keys=keys(ann={}))
    wait_until(lambda: "the API's key of that name is refused" in caplog.text)
    assert (status(served, secret), status(served, "ann")) == (401, 200)
    assert call(served, "GET", "/ann").json()["hides_api_key"]
    for method, path in (("PATCH", "/ann"), ("DELETE", "/ann"), ("POST", "/ann/rotate")):
        assert refusal(call(served, method, path, {})) == (409, "key_read_only")
    assert call(served, "DELETE", "/ann", source="api").is_success
    rewrite(served.file, keys=keys())
    wait_until(lambda: status(served, "ann") == 401)
    assert status(served, secret) == 401


def test_a_key_that_the_file_hides_is_shown_and_never_only_seems_revoked(serve, caplog):
    served = serve(keys=keys())
    make(served, "svc"), make(served, "old", digests=[digest(b"moved")])
    issuer = {"issuer": "http://127.0.0.1", "audience": "us", "callers": {"svc": {"allow": "robot"}}}
    rewrite(served.file, keys=keys(moved={}), issuers={"it": issuer})
    wait_until(lambda: "old is also in the settings, so it works as moved" in caplog.text)
    listed = {each["name"]: each["hidden_by"] for each in call(served, "GET").json()["data"]}
    assert listed == {"boss": None, "moved": None, "old": "moved", "svc": "svc"}
    for request in (("DELETE", "/old"), ("POST", "/old/rotate"), ("PATCH", "/old", {"digests": [digest(b"new")]})):
        assert refusal(call(served, *request)) == (409, "digest_in_use")
    assert call(served, "DELETE", "/old", source="api").is_success
    assert call(served, "DELETE", "/svc").is_success
    missing = call(served, "DELETE", "/sk-vg-123")
    assert (missing.status_code, "sk-vg-123" in missing.text) == (404, False)


def test_the_last_operator_cannot_lock_itself_out(serve):
    served = serve(keys=keys())
    secret = make(served, "ann", operator=True)
    rewrite(served.file, keys={})
    wait_until(lambda: status(served, "boss") == 401)
    for method, patch in (("DELETE", None), ("PATCH", {"operator": None}), ("PATCH", {"expires": "2001-01-01"})):
        assert refusal(call(served, method, "/ann", patch, by=secret)) == (409, "last_operator")
    call(served, "POST", body={"name": "bob", "operator": True}, by=secret)
    assert call(served, "DELETE", "/ann", by=secret).is_success


@pytest.mark.parametrize("edit", [{"keys": {}, "teams": {}}, {"keys": {"plain": {"digests": [digest(b"bob")]}}}])
def test_an_operator_that_the_file_has_shut_out_does_not_count_as_another(serve, edit):
    served = serve(keys=keys(), teams={"a": {}})
    secret = make(served, "ann", operator=True)
    make(served, "bob", operator=True, team="a", digests=[digest(b"bob")])
    rewrite(served.file, **edit)
    wait_until(lambda: status(served, "boss") == 401)
    assert call(served, "GET", by="bob").status_code == 403
    assert refusal(call(served, "DELETE", "/ann", by=secret)) == (409, "last_operator")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("/bob", "/ann", (409, "last_operator")), ("/ann", "/bob", (401, "invalid_api_key"))],
)
def test_two_operators_cannot_both_be_revoked_at_once(serve, tmp_path, first, second, expected):
    late, other = (serve(store=f"sqlite:///{tmp_path}/store.db", keys=keys()) for _ in range(2))
    ann, bob = (make(late, name, operator=True) for name in ("ann", "bob"))
    rewrite(late.file, keys={})
    wait_until(lambda: status(late, "boss") == 401)
    save = late.parts.stored_keys.save

    async def overtaken(*arguments):
        assert (await asyncio.to_thread(call, other, "DELETE", first, by=bob)).is_success
        await save(*arguments)

    late.parts.stored_keys.save = overtaken
    reply = call(late, "DELETE", second, by=ann)
    assert not reply.is_success
    assert refusal(reply) == expected


def test_a_revoked_name_is_taken_again_only_on_purpose(serve):
    served = serve(keys=keys())
    old = make(served, "ann")
    response = served.openai(old).responses.create(model=GEMINI, input="Hello")
    call(served, "DELETE", "/ann")
    assert refusal(call(served, "POST", body={"name": "ann"})) == (409, "name_was_used")
    new = make(served, "ann", reuse_name=True)
    assert served.openai(new).responses.retrieve(response.id).id == response.id
    assert status(served, old) == 401


def test_a_gateway_with_no_authentication_makes_no_keys(serve):
    served = serve()
    assert refusal(call(served, "POST", body={"name": "ann"})) == (409, "authentication_off")
    assert served.chat().status_code == 200


def test_an_outage_neither_opens_the_gateway_nor_locks_out_known_keys(serve, private_redis, caplog):
    served = serve(store=private_redis.url, keys=keys())
    secret = make(served, "ann")
    private_redis.stop()
    assert refusal(call(served, "DELETE", "/ann")) == (503, "store_unavailable")
    assert [served.chat(headers=key(each)).status_code for each in (secret, "stranger")] == [200, 503]
    assert caplog.text.count("The keys in the store cannot be read") == 1
    assert total(samples(served.http.get("/metrics", headers=key("boss"))), "gateway_stored_keys_age_seconds") > 0
    restarted = serve(store=private_redis.url, keys={})
    assert [restarted.chat(headers=each).status_code for each in (key(secret), key("x"), {})] == [503, 503, 401]
    private_redis.start()
    wait_until(lambda: restarted.chat(headers=key(secret)).status_code == 200)
    wait_until(lambda: status(served, "stranger") == 401)


def test_what_redis_loses_is_written_back_and_a_revocation_stays(serve, private_redis):
    served = serve(store=private_redis.url, keys=keys())
    kept, revoked = make(served, "ann"), make(served, "bob")
    with redis.Redis.from_url(private_redis.url) as client:
        backup = {name: client.dump(name) for name in client.keys("*:keys:*")}
        call(served, "DELETE", "/bob")
        for left in (backup, {}):
            with client.pipeline() as failover:
                failover.flushall()
                for name, value in left.items():
                    failover.restore(name, 0, value)
                failover.execute()
            assert call(served, "GET").is_success
            fresh = serve(store=private_redis.url, keys=keys())
            assert (status(fresh, kept), status(fresh, revoked), status(served, revoked)) == (200, 401, 401)


def test_workers_share_the_stored_keys(spawn):
    served = spawn("--workers", "2", keys=keys())
    secret = make(served, "ann")

    def statuses():
        headers = key(secret) | {"connection": "close"}
        with ThreadPoolExecutor(8) as pool:
            return set(pool.map(lambda _: served.http.get("/v1/usage", headers=headers).status_code, range(16)))

    assert statuses() == {200}
    call(served, "DELETE", "/ann")
    wait_until(lambda: statuses() == {401})


def test_the_record_of_changes_is_paged_and_bounded(serve, store_url, monkeypatch):
    for name, value in (("MOST_CHANGES", 6), ("CHANGES_PER_TRIM", 5), ("PAGE", 2)):
        monkeypatch.setattr(changes, name, value)
    served = serve(store=store_url, keys=keys())
    for n in range(10):
        make(served, f"n{n}")
    first = recorded(served, limit=4)
    rest = recorded(served, after=first["data"][-1]["id"])
    assert [each["name"] for each in first["data"] + rest["data"]] == [f"n{n}" for n in range(9, 3, -1)]
    assert (first["has_more"], rest["has_more"]) == (True, False)
    assert [each["name"] for each in recorded(served, name="n5")["data"]] == ["n5"]


def test_a_change_reads_one_record_and_one_that_cannot_be_read_is_refused(tmp_path):
    def record(n, revision=1):
        fields = {"name": f"n{n}", "created_at": 0, "created_by": "", "updated_by": ""}
        return KeyRecord(revision=revision, settings={"digests": [digest(b"%d" % n)]}, **fields)

    async def run():
        store, reads = open_store(f"sqlite:///{tmp_path}/store.db"), []
        writer, reader = (Keyring(Settings()).include(store) for _ in range(2))
        await asyncio.gather(*(writer.save(record(n), [], {}) for n in range(500)))
        await reader.refresh()
        later_release = record(7, 2).model_dump_json().replace('"weight"', '"yearly_budget_usd"').encode()
        await writer.save(record(7, 2), [Put("keys:record:n7", later_release, None)], {})
        batch = store.batch
        store.batch = lambda *steps, **options: reads.extend(steps) or batch(*steps, **options)
        await reader.refresh()
        await reader.refresh()
        await store.close()
        return reader, reads

    reader, reads = asyncio.run(run())
    assert (len(reads), [step for step in reads if type(step) is Get]) == (4, [Get("keys:record:n7")])
    assert (len(reader.names), digest(b"7") in reader.by_digest) == (499, False)


def test_an_expired_key_is_named_but_is_not_the_caller(serve, monkeypatch):
    served, seen = serve(keys=keys(ann={"expires": "2001-01-01", "operator": True})), []
    monkeypatch.setattr(type(served.parts.pipeline), "account", lambda _, request: seen.append(request))
    assert served.chat(headers=key("unused") | {"x-api-key": "ann"}).status_code == 401
    (request,) = wait_until(lambda: seen)
    assert (request.rejected_caller, request.caller.name) == ("ann", "anonymous")


def test_a_revoked_key_loses_the_calls_that_wait_for_its_money(serve, vertex):
    served = serve(keys=keys(), prices=PRICES)
    secret = make(served, "ann", daily_budget_usd=0.1)
    vertex.script(STALLED)
    with open_stream(served, secret), ThreadPoolExecutor() as pool:
        waiting = pool.submit(served.chat, headers=key(secret))
        wait_until(lambda: len(served.parts.load.requests) == 2)
        call(served, "DELETE", "/ann")
        assert (waiting.result().status_code, vertex.stats()["requests"]) == (401, 1)


@pytest.mark.parametrize(("method", "patch", "expected"), [("DELETE", None, 401), ("PATCH", {"models": ["x"]}, 403)])
def test_a_call_is_checked_again_before_its_retry(serve, vertex, monkeypatch, method, patch, expected):
    served = serve(keys=keys())
    secret = make(served, "ann")

    async def change_meanwhile(*_):
        await asyncio.to_thread(call, served, method, "/ann", patch)

    monkeypatch.setattr("gateway.pipeline.course.Course.pause", change_meanwhile)
    vertex.script({"times": 1, "status": 503})
    assert (served.chat(headers=key(secret)).status_code, vertex.stats()["requests"]) == (expected, 1)
