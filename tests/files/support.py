"""What the tests of files share."""

from pathlib import Path

from tests.spend.support import key

PDF = b"%PDF-1.4 a report"
MB = 1024 * 1024
FORM_END = b"\r\n--edge--\r\n"
FORM_TYPE = {"content-type": "multipart/form-data; boundary=edge"}


def upload(served, data=PDF, name="report.pdf", caller="ann", **fields):
    form = {"purpose": "user_data", **fields}
    return served.http.post("/v1/files", data=form, files={"file": (name, data)}, headers=key(caller))


def uploaded(*arguments, **options):
    response = upload(*arguments, **options)
    assert response.status_code == 200, response.text
    return response.json()["id"]


def listed(served, caller="ann", **query):
    return [each["id"] for each in served.http.get("/v1/files", params=query, headers=key(caller)).json()["data"]]


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def folder_of(served):
    return served.file.with_name("store.db-files")


def blobs_in(folder):
    return sorted(each.name for each in Path(folder).glob("*-*") if each.is_dir())


def form_head(name="a.bin"):
    """Of a form that `FORM_END` ends, with the headers `FORM_TYPE`."""
    return (
        '--edge\r\ncontent-disposition: form-data; name="purpose"\r\n\r\nbatch\r\n'
        f'--edge\r\ncontent-disposition: form-data; name="file"; filename="{name}"\r\n\r\n'
    ).encode()
