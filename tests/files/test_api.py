"""/v1/files, as its clients use it."""

import gzip
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from urllib.parse import quote

import anthropic
import httpx
import openai
import pytest

from tests.files.support import (
    FORM_END,
    FORM_TYPE,
    MB,
    PDF,
    blobs_in,
    folder_of,
    form_head,
    listed,
    refusal,
    upload,
    uploaded,
)  # fmt: skip
from tests.spend.support import key, keys
from tests.support.servers import wait_until

OVER_QUOTA = (400, "file_quota_exceeded")


@contextmanager
def unfinished_upload(served, size, caller="ann"):
    """It has its room by the time that this is entered."""
    before = len(blobs_in(folder_of(served)))
    with socket.create_connection(("127.0.0.1", httpx.URL(served.url).port)) as connection:
        headers = {"host": "localhost", "content-length": size, **FORM_TYPE, **key(caller)}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        connection.sendall(f"POST /v1/files HTTP/1.1\r\n{lines}\r\n".encode() + form_head() + b"some")
        wait_until(lambda: len(blobs_in(folder_of(served))) > before)
        yield


def test_openais_sdk_takes_a_file_through_its_life(served):
    client = openai.OpenAI(base_url=f"{served.url}/v1", api_key="ann", _strict_response_validation=True)
    data = os.urandom(5 * MB)
    file = client.files.create(file=("résumé 表.jsonl", data), purpose="batch")
    assert (file.filename, file.bytes, file.purpose) == ("résumé 表.jsonl", len(data), "batch")
    assert file.expires_at - file.created_at == 30 * 86400
    assert client.files.wait_for_processing(file.id) == file
    assert list(client.files.list()) == [file]
    assert client.files.content(file.id).content == data
    assert client.files.delete(file.id).deleted
    with pytest.raises(openai.NotFoundError):
        client.files.retrieve(file.id)
    assert blobs_in(folder_of(served)) == []


def test_anthropics_sdk_does_too(served):
    files = anthropic.Anthropic(base_url=served.url, api_key="ann", _strict_response_validation=True).beta.files
    made = [files.upload(file=(f"{name}.pdf", PDF), expires_in_seconds=3600) for name in "abc"]
    assert (made[0].mime_type, made[0].size_bytes) == ("application/pdf", len(PDF))
    assert round((made[0].expires_at - made[0].created_at).total_seconds()) == 3600
    assert list(files.list(limit=2)) == made[::-1]
    assert files.download(made[0].id).read() == PDF
    assert files.delete(made[0].id).type == "file_deleted"
    with pytest.raises(anthropic.NotFoundError) as raised:
        files.retrieve_metadata(made[0].id)
    assert raised.value.body["error"]["type"] == "not_found_error"
    with pytest.raises(anthropic.BadRequestError, match="ids"):
        files.list(ids=[made[1].id])


def test_a_list_is_ordered_filtered_and_paged(served):
    ids = [uploaded(served, purpose=purpose) for purpose in ("batch", "vision", "batch", "vision", "batch")]
    assert listed(served) == listed(served, **{"api-version": "1", "beta": "true"}) == ids[::-1]
    assert listed(served, order="asc", after=ids[0], limit=2) == ids[1:3]
    assert listed(served, purpose="batch", after=ids[4]) == [ids[2], ids[0]]
    client = served.openai("ann")
    assert [client.files.delete(file.id).id for file in client.files.list(limit=2)] == ids[::-1]
    for query in ({"limit": 0}, {"order": "up"}, {"after": "yesterday"}):
        assert served.http.get("/v1/files", params=query, headers=key("ann")).json()["error"]["param"] in query


@pytest.mark.parametrize("other", ["bob", "boss"])
def test_only_its_caller_sees_a_file(served, other):
    file_id = uploaded(served)
    for method, suffix in [("GET", ""), ("GET", "/content"), ("DELETE", "")]:
        response = served.http.request(method, f"/v1/files/{file_id}{suffix}", headers=key(other))
        assert refusal(response) == (404, "file_not_found")
    assert (listed(served, other), listed(served)) == ([], [file_id])


def test_the_fields_may_follow_the_file(served):
    fields = {"purpose": "batch", "expires_after[anchor]": "created_at", "expires_after[seconds]": "7200", "x": "1"}
    parts = [("file", ("a.jsonl", b"{}")), *((name, (None, value)) for name, value in fields.items())]
    response = served.http.post("/v1/files", files=parts, headers=key("ann"))
    assert response.json()["expires_at"] - response.json()["created_at"] == 7200
    assert response.headers["x-gateway-adjusted"] == "x"


def test_a_life_longer_than_the_retention_is_cut_and_reported(served):
    response = upload(served, **{"expires_after[seconds]": str(90 * 86400)})
    assert response.json()["expires_at"] - response.json()["created_at"] == 30 * 86400
    assert response.headers["x-gateway-adjusted"] == "expires_after"


FILE, PURPOSE = ("file", ("a.txt", b"text")), ("purpose", (None, "batch"))


@pytest.mark.parametrize(
    ("parts", "param"),
    [
        ([FILE], "purpose"),
        ([PURPOSE], "file"),
        ([FILE, ("purpose", (None, "batch_output"))], "purpose"),
        ([("purpose", (None, "evals")), FILE], "purpose"),
        ([FILE, PURPOSE, PURPOSE], "purpose"),
        ([FILE, PURPOSE, FILE], "file"),
        ([PURPOSE, ("file", ("a.txt", b""))], "file"),
        ([PURPOSE, ("file", (None, "a.txt"))], "file"),
        ([PURPOSE, ("upload", ("a.txt", bytes(70_000)))], "file"),
        ([FILE, PURPOSE, ("expires_after[seconds]", (None, "60"))], "expires_after.seconds"),
        ([FILE, PURPOSE, ("expires_after[anchor]", (None, "now"))], "expires_after.anchor"),
    ],
)
def test_a_wrong_form_is_refused_by_name_and_leaves_nothing(served, parts, param):
    response = served.http.post("/v1/files", files=parts, headers=key("ann"))
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
    assert (listed(served), blobs_in(folder_of(served))) == ([], [])


def test_a_body_that_is_no_whole_form_is_refused(served):
    assert refusal(served.http.post("/v1/files", json={}, headers=key("ann"))) == (415, "unsupported_type")
    cut = served.http.post("/v1/files", content=form_head() + bytes(3 * MB), headers=FORM_TYPE | key("ann"))
    assert refusal(cut) == (400, "invalid_form")
    assert (listed(served), blobs_in(folder_of(served))) == ([], [])


@pytest.mark.parametrize("how", ["stated", "chunked", "compressed"])
def test_the_limit_on_size_is_exact(served, how):
    def send(size):
        body, headers = form_head() + bytes(size) + FORM_END, FORM_TYPE | key("ann")
        if how == "compressed":
            body, headers = gzip.compress(body, 1), headers | {"content-encoding": "gzip"}
        return served.http.post("/v1/files", content=iter([body]) if how == "chunked" else body, headers=headers)

    for refused in (send(5 * MB + 1), send(6 * MB)):
        assert refusal(refused) == (413, "request_too_large")
        assert "5 MB (files.file_mb)" in refused.text
    assert blobs_in(folder_of(served)) == []
    assert send(5 * MB).json()["bytes"] == 5 * MB


def test_an_upload_has_a_time_limit_of_its_own(serve):
    assert upload(serve(limits={"body_seconds": 1e-9})).status_code == 200
    late = upload(serve(files={"upload_seconds": 1e-9}))
    assert (late.status_code, "files.upload_seconds" in late.text) == (408, True)


@pytest.mark.parametrize(
    ("given", "kept"),
    [("../../etc/page.html", "page.html"), ("a\x1b[2J\u202e;b=c.html", "a_[2J_;b=c.html"), ("..", "unnamed")],
)
def test_content_is_never_a_page_and_a_name_is_only_text(served, given, kept):
    body = form_head(given) + b"<script>alert(1)</script>" + FORM_END
    file = served.http.post("/v1/files", content=body, headers=FORM_TYPE | key("ann")).json()
    assert file["filename"] == kept
    headers = served.http.get(f"/v1/files/{file['id']}/content", headers=key("ann")).headers
    assert headers["content-disposition"] == f"attachment; filename*=UTF-8''{quote(kept, safe='')}"
    assert (headers["content-type"], headers["x-content-type-options"]) == ("application/octet-stream", "nosniff")
    assert "sandbox" in headers["content-security-policy"]


def test_a_damaged_file_never_downloads_as_a_success(served):
    path = f"/v1/files/{uploaded(served, bytes(3 * MB))}/content"
    (blob,) = blobs_in(folder_of(served))
    (folder_of(served) / blob / "1").write_bytes(b"damage")
    with pytest.raises(httpx.RemoteProtocolError):
        served.http.get(path, headers=key("ann"))
    (folder_of(served) / blob / "0").unlink()
    assert refusal(served.http.get(path, headers=key("ann"))) == (500, "file_lost")


def test_the_quota_is_exact_and_each_callers_own(served):
    first, *_ = [uploaded(served, bytes(4 * MB)) for _ in range(3)]
    refused = upload(served, b"1")
    assert (refusal(refused), "files.quota_mb" in refused.text) == (OVER_QUOTA, True)
    assert upload(served, caller="bob").status_code == 200
    served.openai("ann").files.delete(first)
    assert upload(served, bytes(4 * MB)).status_code == 200


@pytest.mark.parametrize(("size", "room"), [(10, 8), (3 * MB + 500_000, 3)])
def test_the_quota_holds_under_many_uploads_to_two_gateways(served, serve, size, room):
    second = serve(store=served.parts.settings.store, keys=keys(ann={}), files={"quota_mb": 12, "quota_files": 8})
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda each: upload(each, bytes(size)), [served, second] * 6))
    assert {refusal(reply) for reply in replies if reply.is_error} == {OVER_QUOTA}
    assert sum(reply.is_success for reply in replies) == len(listed(second)) == room
    assert len(blobs_in(folder_of(served))) == room


def test_an_abandoned_upload_gives_its_room_back(served):
    with ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(unfinished_upload(served, 5 * MB))
        assert refusal(upload(served, bytes(3 * MB))) == OVER_QUOTA
        assert listed(served) == []
    wait_until(lambda: not served.parts.load.requests)
    assert (blobs_in(folder_of(served)), served.parts.load.bytes) == ([], 0)
    assert upload(served, bytes(5 * MB)).status_code == 200


def test_expiry_hides_a_file_frees_its_room_and_deletes_it(serve, monkeypatch):
    monkeypatch.setattr("gateway.files.blobs.SWEEP_SECONDS", 0.02)
    served = serve(files={"retention_days": 0.3 / 86400, "quota_files": 1})
    file_id = uploaded(served)
    wait_until(lambda: not blobs_in(folder_of(served)))
    assert (served.http.get(f"/v1/files/{file_id}").status_code, listed(served)) == (404, [])
    assert upload(served).status_code == 200


def test_obstore_waits_for_a_file_and_the_log_has_no_filename(spawn):
    served = spawn(env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert listed(served) == []
    assert "obstore" not in served.output.read_text()
    uploaded(served, name="merger-plan.pdf")
    wait_until(lambda: "files.create" in served.output.read_text())
    assert "obstore" in served.output.read_text()
    assert "merger" not in served.output.read_text()


def test_a_killed_gateway_keeps_its_files(spawn, serve):
    first = spawn()
    file_id = uploaded(first)
    with unfinished_upload(first, MB):
        first.process.kill()
        first.process.wait()
    second = serve(store=f"sqlite:///{first.file.with_name('store.db')}")
    assert listed(second) == [file_id]
    assert second.http.get(f"/v1/files/{file_id}/content").content == PDF


@pytest.mark.parametrize(("total_mb", "reserve_mb"), [(500_000, 1024), (200, 10)])
def test_uploads_leave_room_on_the_disk_for_the_store(served, monkeypatch, total_mb, reserve_mb):
    def disk_usage(folder):
        used = sum(each.stat().st_size for each in folder.glob("*/*"))
        return SimpleNamespace(total=total_mb * MB, free=(reserve_mb + 7) * MB - used)

    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    first, refused = uploaded(served, bytes(4 * MB)), upload(served, bytes(4 * MB), caller="bob")
    assert (refusal(refused), "disk is nearly full" in refused.text) == ((503, "files_unavailable"), True)
    assert len(blobs_in(folder_of(served))) == 1
    served.http.delete(f"/v1/files/{first}", headers=key("ann"))
    assert upload(served, bytes(4 * MB), caller="bob").status_code == 200
