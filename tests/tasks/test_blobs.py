"""The scanner and the decoder, however the bytes are cut."""

import base64
import json

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.core.errors import ApiError
from adapters.interactions.blobs import Blob, Decoder, Scanner, around_blobs, base64_digits

TEXT = st.sampled_from(["data", '"data', '"data":"1"', "\\", ""]) | st.text('"\\:, dat1é😀\n', max_size=60)
DOCUMENTS = st.recursive(TEXT | st.integers(0, 9), lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner))


def scan(raw, step):
    scanner, blobs = Scanner(), {}
    for at in range(0, len(raw), step):
        for number, piece in scanner.feed(raw[at : at + step]):
            blobs.setdefault(number, []).append(piece)
    return scanner.skeleton(), blobs


@given(DOCUMENTS, TEXT, st.integers(1, 80), st.sampled_from([None, 2]), st.booleans())
def test_a_document_is_put_back_together(inner, data, step, indent, escaped):
    document = {"before": inner, "data": data, "after": inner}
    skeleton, blobs = scan(json.dumps(document, indent=indent, ensure_ascii=escaped).encode(), step)
    assert orjson.loads(skeleton)["data"].isdecimal()
    texts, numbers = around_blobs(orjson.dumps(orjson.loads(skeleton)))
    rest = [b"".join(blobs[number]) + text for number, text in zip(numbers, texts[1:], strict=True)]
    assert json.loads(b"".join([texts[0], *rest])) == document


@given(st.binary(max_size=200), st.integers(1, 80), st.sampled_from([base64.b64encode, base64.urlsafe_b64encode]))
def test_base64_is_decoded_through_json_escapes(clip, step, encode):
    written = encode(clip).replace(b"/", b"\\/").replace(b"=", b"\\u003d").replace(b"+", b"\\u002B")
    pieces = scan(b'{"data":"%b"}' % written, step)[1][0]
    decoder = Decoder(Blob(digits=sum(len(base64_digits(piece)) for piece in pieces)).size)
    assert b"".join(map(decoder.feed, pieces)) == clip


@pytest.mark.parametrize("piece", [b"AA!A", b"AAAAAAAA"])
def test_a_damaged_or_longer_video_is_an_error(piece):
    with pytest.raises(ApiError):
        Decoder(3).feed(piece)
