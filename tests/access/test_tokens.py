import base64
import hmac
import json
import logging
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
import yaml
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from gateway.auth import signing_keys, tokens
from gateway.doctor.local import check_settings
from gateway.reloading import watcher
from gateway.settings import SetupError, Source
from tests.access.test_keys import reload_failed, rewrite, status
from tests.history.support import record_of
from tests.spend.support import code, key, keys, usage
from tests.support.batches import client_for, lines
from tests.support.issuer import AUDIENCE, private_key, running_issuer
from tests.support.servers import GEMINI, wait_until
from tests.support.tasks import QUICK


@pytest.fixture
def issuer(monkeypatch):
    monkeypatch.setattr(watcher, "POLL_SECONDS", 0.02)
    with running_issuer() as running:
        yield running


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(signing_keys, "REFETCH_SECONDS", 0)


def trusting(issuer, preset="oidc", **callers):
    """Google's presets are pointed at the loopback issuer's keys."""
    where = {"jwks_url": f"{issuer.url}/jwks"} if preset in ("google", "iap") else {"issuer": issuer.url}
    return {"it": {"preset": preset, "audience": AUDIENCE, **where, "callers": callers or {"app": {"allow": "ann"}}}}


def caller_of(served, headers):
    """Its name as the gateway takes it, or else the status."""
    reply = served.chat(headers=headers)
    return served.parts.keyring.identify(encoded(headers)).caller.name if reply.is_success else reply.status_code


def encoded(headers):
    return {name.encode(): value.encode() for name, value in headers.items()}


def by_hand(header, claims, secret=b""):
    def part(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    signed = b".".join(part(json.dumps(each).encode()) for each in (header, claims))
    return (signed + b"." + (part(hmac.digest(secret, signed, "sha256")) if secret else b"")).decode()


def test_a_token_is_a_caller_with_a_keys_settings(serve, issuer):
    served = serve(issuers=trusting(issuer, app={"allow": ["ann"], "requests_per_minute": 2}))
    client = served.openai(issuer.token())
    assert client.responses.create(model=GEMINI, input="Hello").output_text
    assert [served.chat(headers=key(issuer.token())).status_code for _ in range(2)] == [200, 429]
    assert {row["caller"] for row in usage(served, issuer.token())["data"]} == {"app/ann"}
    assert served.chat().status_code == 401


def test_bad_tokens_are_refused_and_never_logged(serve, issuer, eager, caplog):
    caplog.set_level(logging.DEBUG)
    issuer.rotate("RS256")
    shared = b"s" * 32
    issuer.published.append({"kty": "oct", "kid": "hmac", "k": base64.urlsafe_b64encode(shared).decode()})
    served, now, kid = serve(issuers=trusting(issuer)), int(time.time()), issuer.kid
    public = issuer.key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    good, stranger = issuer.token(), private_key("RS256")
    head, _, signature = good.split(".")
    bad = [
        (issuer.token(exp=now - 60), "expired"),
        (issuer.token(exp=None), "lacks"),
        (issuer.token(exp="never"), "not a time"),
        (issuer.token(exp=float("nan")), "not a time"),
        (issuer.token(nbf=now + 600), "not valid yet"),
        (issuer.token(stranger), "signature"),
        (issuer.token(stranger, kid="new"), "not signed by"),
        (f"{head}.{issuer.token(exp=now + 9999).split('.')[1]}.{signature}", "signature"),
        (by_hand({"alg": "none", "kid": kid}, issuer.claims()), "signature"),
        (by_hand({"alg": "RS256", "kid": kid}, issuer.claims()), "signature"),
        (by_hand({"alg": ["RS256"], "kid": kid}, issuer.claims()), "signature"),
        (by_hand({"alg": "HS256", "kid": kid}, issuer.claims(), public), "signature"),
        (by_hand({"alg": "HS256", "kid": "hmac"}, issuer.claims(), shared), "not signed by"),
        (by_hand({"alg": "RS256", "kid": [1]}, issuer.claims()), "cannot be read"),
        (by_hand({"alg": "RS256"}, issuer.claims(iss=[{}])), "not one that the gateway trusts"),
        (by_hand({"alg": "RS256"}, [1]), "cannot be read"),
        (good.rpartition(".")[0] + ".SIGNATURE_REMOVED_BY_GOOGLE", "Cloud Run"),
        (issuer.token(aud="https://other.example.com"), "another audience"),
        (issuer.token(aud=None), "lacks"),
        (issuer.token(sub="bob"), "allow-list"),
        (issuer.token(sub=None), "no usable"),
        (issuer.token(iss=f"{issuer.url}/other"), "not one that the gateway trusts"),
        (issuer.token(padding="x" * 20000), "too long"),
        ("ey..", "cannot be read"),
    ]
    assert status(served, good) == 200
    for token, reason in bad:
        reply = served.chat(headers=key(token))
        assert (reply.status_code, reason in reply.text) == (401, True), (reason, reply.text)
        assert token not in reply.text + caplog.text
    assert signature not in caplog.text
    assert not any("other" in path for path in issuer.asked)


def test_keys_rotate(serve, issuer, eager):
    served, first = serve(issuers=trusting(issuer)), issuer.token()
    assert status(served, first) == 200
    issuer.rotate("RS256", keep_old=True)
    second = issuer.token()
    assert status(served, second) == status(served, first) == 200
    issuer.rotate()
    assert [status(served, each) for each in (issuer.token(), first, second)] == [200, 401, 401]
    issuer.published = []
    assert [status(served, each) for each in (issuer.token(kid="new"), issuer.token())] == [401, 401]


def test_a_withdrawn_key_is_dropped_with_no_token_to_prompt_it(serve, issuer, eager, monkeypatch):
    served, token = serve(issuers=trusting(issuer)), issuer.token()
    assert status(served, token) == 200
    issuer.rotate()
    monkeypatch.setattr(signing_keys, "RENEW_SECONDS", 0)
    wait_until(lambda: status(served, token) == 401)


def test_unknown_kids_share_one_fetch(serve, issuer, monkeypatch):
    monkeypatch.setattr(signing_keys, "REFETCH_SECONDS", 600)
    served = serve(issuers=trusting(issuer))
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda n: status(served, issuer.token(kid=str(n))), range(32))) == {401, 503}
    assert issuer.asked == [".well-known/openid-configuration", "jwks"]
    issuer.rotate()
    too_soon = served.chat(headers=key(issuer.token()))
    assert (too_soon.status_code, int(too_soon.headers["retry-after"]) > 500) == (503, True)


def test_an_issuer_that_is_down_locks_out_no_known_key(serve, issuer, eager):
    served = serve(issuers=trusting(issuer))
    assert status(served, issuer.token()) == 200
    issuer.is_down = True
    unknown = served.chat(headers=key(issuer.token(kid="new")))
    assert (unknown.status_code, code(unknown)) == (503, "issuer_unavailable")
    asked = len(issuer.asked)
    assert (status(served, issuer.token()), len(issuer.asked)) == (200, asked)


def test_a_discovery_document_of_another_issuer_is_not_followed(serve, issuer):
    issuer.about = {"issuer": f"{issuer.url}/other"}
    assert status(serve(issuers=trusting(issuer)), issuer.token()) == 503
    assert "jwks" not in issuer.asked


def test_a_signature_is_checked_once_and_the_expiry_each_time(serve, issuer, monkeypatch):
    checks, decode = [], jwt.decode
    monkeypatch.setattr(jwt, "decode", lambda *given, **options: checks.append(1) or decode(*given, **options))
    monkeypatch.setattr(tokens, "MAX_REMEMBERED", 2)
    served, token = serve(issuers=trusting(issuer)), issuer.token()
    assert ([status(served, token) for _ in range(3)], len(checks)) == ([200] * 3, 1)
    assert ([status(served, each) for each in (issuer.token(), issuer.token(), token)], len(checks)) == ([200] * 3, 4)
    caller = served.parts.keyring.identify(encoded(key(token))).caller
    monkeypatch.setattr(tokens, "SKEW_SECONDS", -1000)
    assert status(served, token) == 401
    assert served.parts.keyring.renew(caller, encoded(key(token))) == caller


def test_googles_addresses_count_only_if_google_vouches_for_them(serve, issuer):
    callers = {"staff": {"allow": "*@example.com"}, "ann": {"allow": ["Ann@example.com", "kim@example.org"]}}
    served = serve(issuers=trusting(issuer, "google", **callers, ci={"allow": "*@p.iam.gserviceaccount.com"}))
    for email, more, expected in [
        ("bob@example.com", {"hd": "example.com"}, "staff/bob@example.com"),
        ("ANN@example.com", {"hd": "example.com", "iss": "accounts.google.com"}, "ann/ann@example.com"),
        ("build@p.iam.gserviceaccount.com", {}, "ci/build@p.iam.gserviceaccount.com"),
        ("build@q.iam.gserviceaccount.com", {}, 401),
        ("bob@example.com", {}, 401),
        ("ann@example.com", {"email_verified": False}, 401),
        ("ann@example.com", {"email_verified": "false"}, 401),
        ("ann@example.com", {"email_verified": None}, 401),
        ("\N{KELVIN SIGN}im@example.org", {}, 401),
        ("bob@example.com.example.net", {"hd": "example.net"}, 401),
    ]:
        claims = {"iss": "https://accounts.google.com", "email": email, "email_verified": True} | more
        assert caller_of(served, key(issuer.token(**claims))) == expected, claims


def test_iap_is_trusted_in_its_own_header_and_not_for_a_foreign_page(serve, issuer):
    served = serve(
        issuers=trusting(issuer, "iap", staff={"allow": "*@example.com", "each_is": "same_caller"}), keys=keys()
    )
    claims = {"iss": "https://cloud.google.com/iap", "email": "ann@example.com"}
    assertion = {"x-goog-iap-jwt-assertion": issuer.token(**claims)}
    for headers, expected in [
        (assertion | key("unused"), "staff"),
        (assertion | key("boss"), "boss"),
        (assertion | {"origin": served.url}, "staff"),
        (assertion | {"origin": "https://example.net"}, 403),
        (key(*assertion.values()), 401),
        ({"x-goog-iap-jwt-assertion": "boss"}, 401),
        ({"x-goog-iap-jwt-assertion": issuer.token(**claims, gcip="{}")}, 401),
        ({"x-goog-authenticated-user-email": "accounts.google.com:ann@example.com"}, 401),
    ]:
        assert caller_of(served, headers) == expected, headers.keys()


def test_pods_are_callers_of_their_own_with_keys_from_a_file(serve, issuer, tmp_path):
    (file := tmp_path / "jwks.json").write_text(json.dumps({"keys": issuer.published}))
    issuers = trusting(issuer, "kubernetes", pods={"allow": "system:serviceaccount:ml:*"})
    served = serve(issuers={"it": issuers["it"] | {"jwks_file": str(file)}}, keys=keys())
    one, two, other = (issuer.token(sub=f"system:serviceaccount:{x}", aud=[AUDIENCE]) for x in ("ml:a", "ml:b", "x:a"))
    assert (caller_of(served, key(one)), status(served, other)) == ("pods/system/serviceaccount/ml/a", 401)
    path = f"/v1/responses/{served.openai(one).responses.create(model=GEMINI, input='Hello').id}"
    assert [served.http.get(path, headers=key(each)).status_code for each in (one, two)] == [200, 404]
    assert [row["caller"] for row in usage(served, one)["data"]] == ["pods/system/serviceaccount/ml/a"]
    assert (usage(served, two)["data"], issuer.asked) == ([], [])
    assert code(served.http.post("/v1/keys", json={"name": "pods"}, headers=key("boss"))) == "key_exists"


def test_a_principal_has_its_own_history_and_its_bodies_can_be_captured(serve, issuer):
    served = serve(issuers=trusting(issuer, staff={"allow": ["ann", "bob"]}), keys=keys())
    ann, bob = (key(issuer.token(sub=sub)) for sub in ("ann", "bob"))
    assert served.http.put("/v1/captures/staff/ann", json={"minutes": 1}, headers=key("boss")).is_success
    records = [record_of(served, served.chat(headers=each), each) for each in (ann, bob)]
    assert [(each["caller"], "captured" in each) for each in records] == [("staff/ann", True), ("staff/bob", False)]
    assert served.http.get(f"/v1/requests/{records[0]['id']}", headers=bob).status_code == 404
    assert served.http.delete("/v1/captures/staff/ann", headers=key("boss")).is_success


def test_people_have_their_own_limits_under_their_teams(serve, issuer):
    staff = {"allow": "*", "requests_per_minute": 1, "team": "all"}
    served = serve(issuers=trusting(issuer, staff=staff), teams={"all": {"requests_per_minute": 2}})
    statuses = [served.chat(headers=key(issuer.token(sub=sub))).status_code for sub in ("ann", "ann", "bob", "cy")]
    assert statuses == [200, 429, 200, 429]


def test_tokens_alone_turn_on_the_identity_guard_and_allow_any_address(serve, issuer):
    served = serve(issuers=trusting(issuer), host="0.0.0.0")
    image = [{"type": "image_url", "image_url": {"url": "gs://private/a.png"}}]
    refusal = served.chat(say=image, headers=key(issuer.token()))
    assert (refusal.status_code, "identity.gcs_read" in refusal.text) == (403, True)
    assert check_settings(Source(served.file))[0].status == "ok"


def test_the_allow_list_reloads_and_its_removal_opens_nothing(serve, issuer):
    served, ann, bob = serve(issuers=trusting(issuer), keys=keys()), issuer.token(), issuer.token(sub="bob")
    assert status(served, ann) == 200
    rewrite(served.file, issuers=trusting(issuer, app={"allow": "bob"}))
    wait_until(lambda: (status(served, ann), status(served, bob)) == (401, 200))
    rewrite(served.file, issuers=trusting(issuer, app={"allow": "ann", "team": "none"}))
    wait_until(lambda: reload_failed(served))
    assert (status(served, ann), status(served, bob), issuer.asked.count("jwks")) == (401, 401, 1)
    rewrite(served.file, issuers={})
    wait_until(lambda: not reload_failed(served))
    assert status(served, bob) == 401
    assert status(serve(issuers={}), bob) == 401


@pytest.mark.parametrize("each_is", ["caller", "same_caller"])
@pytest.mark.parametrize("fault", [{"stall": 0.1}, {"status": 429}], ids=["running", "queued"])
def test_a_batch_waits_while_its_maker_is_off_the_allow_list(serve, vertex, issuer, each_is, fault):
    def allowing(*names):
        return trusting(issuer, app={"allow": [*names], "each_is": each_is})

    served, token = serve(issuers=allowing("a*", "bob"), tasks=QUICK, batches={"concurrency": 2}), issuer.token()
    ann, bob = client_for(served, token), client_for(served, issuer.token(sub="bob"))
    vertex.script({"contains": "Ann's", "times": None} | fault)
    made = ann.start(lines(100, "Ann's"))
    wait_until(lambda: vertex.stats()["requests"])
    rewrite(served.file, issuers=allowing("bob"))
    files = [each for each in served.file.parent.glob("store.db*") if each.is_file()]
    wait_until(lambda: any(b'"waiting_for":"invalid_api_key"' in each.read_bytes() for each in files))
    vertex.reset()
    assert bob.ended(bob.start(lines(3))).request_counts.completed == vertex.stats()["requests"] == 3
    rewrite(served.file, issuers=allowing("ann"))
    wait_until(lambda: status(served, token) == 200)
    assert ann.ended(made).request_counts.completed == 100


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"audience": None}, "audience"),
        ({"audience": []}, "audience"),
        ({"callers": {"app": {}}}, "allow: Field required"),
        ({"issuer": None}, "give `issuer`"),
        ({"issuer": "http://id.example.com"}, "https"),
        ({"jwks_url": "http://id.example.com/jwks"}, "https"),
        ({"claim": "email", "callers": {"app": {"allow": "*"}}}, "a whole domain"),
        ({"claim": "email", "callers": {"app": {"allow": "*@*.iam.gserviceaccount.com"}}}, "a whole domain"),
        ({"preset": "google", "issuer": None, "claim": "sub", "callers": {"app": {"allow": "*"}}}, "strangers"),
        ({"preset": "kubernetes"}, "system:serviceaccount"),
        ({"callers": {"boss": {"allow": "ann"}}}, "has the same name"),
        ({"callers": {"app": {"allow": "ann", "each_is": "user"}}}, "'caller' or 'same_caller'"),
    ],
)
def test_an_unsafe_issuer_is_refused(tmp_path, change, advice):
    sound = {"issuer": "https://id.example.com", "audience": AUDIENCE, "callers": {"app": {"allow": "ann"}}}
    (file := tmp_path / "settings.yaml").write_text(yaml.safe_dump({"keys": keys(), "issuers": {"it": sound | change}}))
    with pytest.raises(SetupError, match=advice):
        Source(file).load()
