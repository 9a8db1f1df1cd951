"""Reading forms, against httpx's encoder."""

import asyncio

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.core import ApiError
from adapters.core.upload import Upload
from gateway.http.form import MAX_PARTS, as_fields, is_form, read_parts

TYPE = "multipart/form-data; boundary=edge"
NAMES = st.text("ab1 .;=:\"'[]*é表😀", min_size=1, max_size=12)
NEAR_BOUNDARIES = st.sampled_from([b"\r\n", b"\r", b"--", b"-", b"\r\n--edg", b"\r\n--edgex", b"--edg", b"\0"])
CONTENT = st.lists(NEAR_BOUNDARIES | st.binary(max_size=9), max_size=8).map(b"".join)
PARTS = st.lists(st.tuples(NAMES, st.none() | NAMES, CONTENT), min_size=1, max_size=4)


def encoded(parts):
    files = [(name, (filename, data)) for name, filename, data in parts]
    return httpx.Request("POST", "http://localhost", files=files, headers={"content-type": TYPE}).read()


async def collect(body, step, content_type):
    async def chunks():
        for start in range(0, len(body), step):
            yield body[start : start + step]

    parts = {}
    async for part, piece in read_parts(content_type, chunks()):
        assert (part in parts) == bool(piece)
        parts.setdefault(part, []).append(piece)
    return parts


def read(body, step=1000, content_type=TYPE):
    return asyncio.run(collect(body, step, content_type))


def fields(*pairs):
    return as_fields(read(encoded([(name, None, value) for name, value in pairs])))


@given(PARTS, st.integers(1, 200))
def test_any_form_reads_back_however_it_is_cut(parts, step):
    found = read(encoded(parts), step)
    assert [(part.name, part.filename, b"".join(pieces)) for part, pieces in found.items()] == parts


def test_a_form_that_ends_early_is_never_whole():
    body = encoded([("a", None, b"1"), ("file", "a.txt", b"text\r\n--")]).removesuffix(b"\r\n")
    assert len(read(body)) == 2
    for length in range(len(body)):
        with pytest.raises(ApiError, match="cut short"):
            read(body[:length])


@given(PARTS, st.data())
def test_a_damaged_form_is_read_or_refused(parts, data):
    body = encoded(parts)
    at = data.draw(st.integers(0, len(body)))
    try:
        as_fields(read(body[:at] + data.draw(CONTENT) + body[at + data.draw(st.integers(0, 9)) :], 7))
    except ApiError as error:
        assert (error.status, error.code) == (400, "invalid_form")


def test_brackets_and_repeats_make_lists_and_objects():
    found = fields(("a", b"1"), ("b", b"1"), ("b", b"2"), ("c[]", b"1"), ("d[0]", b"1"), ("d[1]", b"2"), ("e[x]", b"1"))
    assert found == {"a": "1", "b": ["1", "2"], "c": ["1"], "d": ["1", "2"], "e": {"x": "1"}}
    assert as_fields(read(encoded([("f[]", "a.png", b"\xff")]))) == {"f": [Upload("a.png", b"\xff")]}


@pytest.mark.parametrize(
    "pairs", [[("a", b"1"), ("a[x]", b"2")], [("a[x]", b"1"), ("a[]", b"2")], [("a", b"\xff")]], ids=str
)
def test_fields_that_make_no_sense_are_refused(pairs):
    with pytest.raises(ApiError, match="'a'"):
        fields(*pairs)


@pytest.mark.parametrize(
    ("headers", "name", "filename"),
    [
        (b"Content-Type: text/plain\r\nCONTENT-DISPOSITION:form-data; NAME=a; filename=b.txt", "a", "b.txt"),
        (b'Content-Disposition-X: a; name="no"\r\nContent-Disposition: form-data; name="a"', "a", None),
        (b'Content-Disposition: form-data; name="a"; filename="say \\"hi\\"; ok"', "a", 'say "hi"; ok'),
        (b'Content-Disposition: form-data; name="a"; filename="say %22hi%22 100%25"', "a", 'say "hi" 100%25'),
        (b'Content-Disposition: form-data; name="a"; filename=""', "a", ""),
    ],
)
def test_other_clients_headers(headers, name, filename):
    body = b"a preamble\r\n--edge\r\n%b\r\n\r\nx\r\n--edge--an epilogue" % headers
    (part,) = read(body, 3, 'Multipart/Form-Data ; charset=utf-8; boundary="edge"')
    assert (part.name, part.filename) == (name, filename)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"--edge\r\ncontent-type: text/plain\r\n\r\nx\r\n--edge--", "no name"),
        (b"--edge\r\nx: " + b"y" * 100_000, "header size"),
        (encoded([("a", None, b"")] * (MAX_PARTS + 1)), "parts"),
    ],
    ids=["nameless", "long header", "many parts"],
)
def test_limits(body, words):
    with pytest.raises(ApiError, match=words):
        read(body)


@pytest.mark.parametrize("content_type", [None, "application/json", "multipart/form-data"])
def test_another_type_is_a_415(content_type):
    assert is_form(content_type) == (content_type == "multipart/form-data")
    with pytest.raises(ApiError) as raised:
        read(b"", 1, content_type)
    assert raised.value.status == 415
