import base64
import json
from functools import partial

import pytest

from gateway.http.examples import EXAMPLES
from tests.history.support import record_of
from tests.spend.support import code, key, keys
from tests.support.servers import wait_until

BOSS, ANN = key("boss"), key("ann")


def start(served, caller="ann", minutes=5):
    reply = served.http.put(f"/v1/captures/{caller}", json={"minutes": minutes}, headers=BOSS)
    assert reply.status_code == 200, reply.text
    return reply.json()["secret"]


def bodies(served, reply, secret, who=BOSS):
    path = f"/v1/requests/{reply.headers['x-request-id']}/bodies"
    return served.http.get(path, headers=who | {"x-capture-secret": secret})


def is_captured(served, reply):
    return record_of(served, reply, BOSS).get("captured", False)


def test_a_capture_reaches_every_replica_and_says_who_asked(serve, store_url):
    one, other = (serve(store=store_url, keys=keys(ann={})) for _ in range(2))
    before = other.chat(headers=ANN)
    secret = start(one)
    wait_until(lambda: is_captured(other, other.chat(headers=ANN)))
    for stream in (False, True):
        reply = other.chat(say="Grüße", headers=ANN, stream=stream)
        kept = wait_until(lambda reply=reply: (found := bodies(one, reply, secret)).is_success and found.json())
        assert kept["request"]["text"] == reply.request.content.decode()
        assert kept["reply"] == {"text": reply.text, "bytes": len(reply.content), "truncated": False}
    for missed in (before, other.chat(headers=BOSS)):
        assert code(bodies(other, missed, secret)) == "capture_not_found"

    assert [each["caller"] for each in other.http.get("/v1/captures", headers=BOSS).json()["data"]] == ["ann"]
    assert other.http.delete("/v1/captures/ann", headers=BOSS).json() == {"caller": "ann", "deleted": True}
    assert not is_captured(other, other.chat(headers=ANN))
    after = one.http.get("/v1/captures", headers=BOSS).json()
    assert [(each["action"], each["by"]) for each in after["changes"]] == [("off", "boss"), ("on", "boss")]
    assert after["data"] == [] and bodies(one, reply, secret).is_success


def test_only_an_operator_with_the_secret_can_read(serve, tmp_path):
    served = serve(store=f"sqlite:///{tmp_path}/store.db", keys=keys(ann={}))
    secret = start(served)
    reply = served.chat(say="private words", headers=ANN)
    assert is_captured(served, reply) and "private words" in bodies(served, reply, secret).text
    for wrong in ("", "capture_00", start(served)):
        assert code(bodies(served, reply, wrong)) == "wrong_capture_secret"
    refused = [
        bodies(served, reply, secret, ANN),
        served.http.put("/v1/captures/ann", json={"minutes": 1}, headers=ANN),
        served.http.delete("/v1/captures/ann", headers=ANN),
        served.http.get("/v1/captures", headers=ANN),
    ]
    assert [code(each) for each in refused] == ["operator_only"] * 4
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("store.db*"))
    raw = secret.removeprefix("capture_")
    assert b"capture:bodies:" in stored
    assert not any(each in stored for each in (b"private words", raw.encode(), bytes.fromhex(raw)))


def test_a_reply_with_a_secret_is_never_captured(serve):
    served = serve(keys=keys(ann={}))
    start(served, "boss")
    assert not is_captured(served, served.http.put("/v1/captures/ann", json={"minutes": 1}, headers=BOSS))


def test_bodies_are_cut_and_bad_ones_are_kept_too(serve, vertex):
    served = serve(keys=keys(ann={}), history={"capture_body_kb": 1})
    secret = start(served)
    vertex.script({"reply": {"text": "long " * 100_000}})
    reply = served.chat(say="x" * 5000, headers=ANN)
    assert is_captured(served, reply)
    kept = bodies(served, reply, secret).json()
    assert kept["reply"] == {"text": reply.text[:1024], "bytes": len(reply.content), "truncated": True}
    assert (len(kept["request"]["text"]), kept["request"]["truncated"]) == (1024, True)

    reply = served.http.post("/v1/chat/completions", content=b"{\xff", headers=ANN)
    assert is_captured(served, reply)
    kept = bodies(served, reply, secret).json()
    assert (kept["request"]["text"], json.loads(kept["reply"]["text"])) == ("{\ufffd", reply.json())


def test_a_capture_ends_by_itself_and_its_bodies_expire(serve):
    served = serve(keys=keys(ann={}), history={"capture_hours": 1 / 3600})
    secret = start(served, minutes=1 / 60)
    reply = served.chat(headers=ANN)
    wait_until(lambda: bodies(served, reply, secret).is_success)
    wait_until(lambda: bodies(served, reply, secret).status_code == 404)
    assert not is_captured(served, served.chat(headers=ANN))
    assert served.http.delete("/v1/captures/ann", headers=BOSS).status_code == 404


@pytest.mark.parametrize(
    ("caller", "body", "status"),
    [("local", {}, 400), ("local", {"minutes": 0}, 400), ("local", {"minutes": 1441}, 400), ("x", {"minutes": 1}, 404)],
)
def test_a_capture_needs_a_caller_and_an_end(gateway, caller, body, status):
    assert gateway.http.put(f"/v1/captures/{caller}", json=body).status_code == status


def test_calls_for_ranking_and_media_are_captured_as_json_or_as_a_form(serve):
    served = serve(keys=keys(ann={}))
    secret, post = start(served), partial(served.http.post, headers=ANN)
    paths = ("/v1/rerank", "/v1/images/generations", "/v1/audio/speech")
    ranked, drawn, spoken = [post(path, json=EXAMPLES[path] | {"user": "marker"}) for path in paths]
    picture = base64.b64decode(drawn.json()["data"][0]["b64_json"])
    edited = post("/v1/images/edits", data={"prompt": "marker"}, files={"image": ("a.png", picture)})
    heard = post("/v1/audio/transcriptions", data={"prompt": "marker"}, files={"file": ("a.mp3", spoken.content)})
    for reply in (ranked, drawn, spoken, edited, heard):
        assert reply.status_code == 200 and is_captured(served, reply), reply.url
        kept = bodies(served, reply, secret).json()
        assert "marker" in kept["request"]["text"] and kept["reply"]["bytes"] == len(reply.content)
        assert kept["request"]["bytes"] == int(reply.request.headers["content-length"])
