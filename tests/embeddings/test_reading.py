import json
from array import array

from hypothesis import given
from hypothesis import strategies as st

from adapters.catalog.profile import Profile
from adapters.embeddings.reply import ReplyReader, write_reply
from adapters.embeddings.request import batches

VECTORS = st.lists(st.lists(st.floats(-1, 1, width=32), min_size=1, max_size=9), min_size=1, max_size=6)


@given(VECTORS, st.integers(1, 300), st.sampled_from([None, 2]), st.integers(1, 100))
def test_vectors_survive_however_the_bytes_are_cut(vectors, step, indent, piece_size):
    predictions = [{"embeddings": {"statistics": {"token_count": 2}, "values": values}} for values in vectors]
    body = json.dumps({"note": '"values": [1]', "predictions": predictions}, indent=indent).encode()
    reader = ReplyReader(len(vectors), None)
    for start in range(0, len(body), step):
        reader.feed(body[start : start + step])
    embedded = reader.close()
    assert [array("f", vector).tolist() for vector in embedded.vectors] == vectors

    written = json.loads(b"".join(write_reply(embedded.vectors, {"model": 'a"b'}, embedded.usage.input, piece_size)))
    assert written == {
        "object": "list",
        "data": [{"object": "embedding", "index": n, "embedding": values} for n, values in enumerate(vectors)],
        "model": 'a"b',
        "usage": {"prompt_tokens": 2 * len(vectors), "total_tokens": 2 * len(vectors)},
    }


@given(st.lists(st.text(min_size=1, max_size=60), min_size=1, max_size=40), st.integers(1, 8))
def test_batches_hold_each_input_once_and_keep_to_the_limits(texts, most):
    found = batches(texts, Profile(family="gemini", embedding_batch=most, embedding_batch_tokens=20))
    assert [index for batch in found for index in batch] == list(range(len(texts)))
    for batch in found:
        assert 1 <= len(batch) <= most
        assert len(batch) == 1 or sum(len(texts[index]) for index in batch) <= 60
