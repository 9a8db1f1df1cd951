"""However the bytes are cut, the same requests come out."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.batches.inline import InlineRequests
from adapters.batches.lines import LineSplitter
from adapters.core import ApiError

TEXT = st.text('ab"\\[]{},\n\u2028é', max_size=8)
VALUES = st.recursive(
    TEXT | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
REQUESTS = st.lists(st.dictionaries(TEXT, VALUES, max_size=3), max_size=4)


def cut(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def inline(data, size):
    requests = InlineRequests()
    written = b"".join(map(requests.feed, cut(data, size)))
    requests.close()
    return [json.loads(each) for each in written.split(b"\n")[:-1]]


@given(REQUESTS, st.sampled_from([None, 2]), st.integers(1, 40), TEXT)
def test_inline_requests_become_a_line_each(requests, indent, size, note):
    assert (
        inline(json.dumps({"note": note, "requests": requests}, indent=indent, ensure_ascii=False).encode(), size)
        == requests
    )


@given(REQUESTS, st.integers(1, 40), st.data())
def test_a_body_that_is_cut_short_is_refused(requests, size, data):
    whole = json.dumps({"requests": requests}).encode()
    with pytest.raises(ApiError):
        inline(whole[: data.draw(st.integers(0, len(whole) - 1))], size)


@given(st.lists(st.sampled_from([b"", b" ", b"\r", b"{}", b'{"a": 1}\r', b"\xef\xbb\xbf\r"])), st.integers(1, 9))
def test_lines_keep_the_numbers_that_an_editor_shows(written, size):
    splitter = LineSplitter(1)
    found = [each for piece in cut(b"\n".join(written), size) for each in splitter.feed(piece)] + [*splitter.close()]
    assert found == [(number, each) for number, each in enumerate(written, 1) if b"{" in each]
