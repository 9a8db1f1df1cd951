"""Request bodies with a `Content-Encoding`."""

import gzip
import json
import random
import tracemalloc
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.core.errors import ApiError
from gateway.http.compression import MAX_FRAMES, PIECE_BYTES, Decompressor, zstd
from tests.support.fronts import FRONTS, PATHS, question
from tests.support.servers import GEMINI

CODECS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}
BODY = json.dumps(question("chat", GEMINI)).encode()
each_codec = pytest.mark.parametrize("encoding", CODECS)


def send(gateway, encoding, content, path=PATHS["chat"]):
    return gateway.http.post(path, content=content, headers={"content-encoding": encoding})


@each_codec
@pytest.mark.parametrize("front", FRONTS)
def test_a_body_arrives_whole(gateway, vertex, front, encoding):
    said = random.Random(0).randbytes(1_200_000).hex()
    content = CODECS[encoding](json.dumps(question(front, GEMINI, said, max_tokens=500)).encode())
    assert send(gateway, f" {encoding.upper()}".strip(), content, PATHS[front]).status_code == 200
    assert vertex.last()["body"]["contents"][0]["parts"][0]["text"] == said


@each_codec
def test_the_limit_holds_for_what_a_body_grows_to(serve, encoding):
    gateway, content = serve(limits={"body_mb": 2}), CODECS[encoding](b" " * 200_000_000 + BODY)
    tracemalloc.start()
    response = send(gateway, encoding, content)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (response.status_code, peak < 10_000_000) == (413, True)


@each_codec
def test_a_damaged_body_is_named(gateway, vertex, encoding):
    whole = CODECS[encoding](BODY)
    for content in (BODY, whole[:-3], whole + b"trailing bytes", b"", CODECS[encoding](b"") * MAX_FRAMES + whole):
        error = send(gateway, encoding, content).json()["error"]
        assert (error["code"], f"not valid {encoding}" in error["message"]) == ("invalid_encoding", True)
    assert vertex.requests() == []


def test_other_encodings(gateway):
    assert [send(gateway, none, BODY).status_code for none in ("identity", "UTF-8")] == [200, 200]
    refused = send(gateway, "br", BODY)
    assert (refused.status_code, refused.headers["accept-encoding"]) == (415, "gzip, deflate, zstd")


@each_codec
@given(st.lists(st.tuples(st.binary(max_size=20), st.sampled_from([1, 200_000])), min_size=1, max_size=3), st.randoms())
def test_any_frames_cut_anywhere(encoding, frames, dice):
    texts = [text * times for text, times in frames]
    content, decompressor, pieces = b"".join(map(CODECS[encoding], texts)), Decompressor(encoding), []
    cuts = sorted(dice.randrange(len(content) + 1) for _ in range(5))
    for start, end in zip([0, *cuts], [*cuts, len(content)], strict=True):
        pieces += decompressor.feed(content[start:end])
    decompressor.close()
    assert b"".join(pieces) == b"".join(texts)
    assert all(len(piece) <= PIECE_BYTES for piece in pieces)
    with pytest.raises(ApiError):
        list(decompressor.feed(b"not a frame of any kind"))
