"""LangChain's embeddings with their defaults, which send token arrays."""

import gzip
import hashlib
from importlib.metadata import distribution

import pytest

from gateway.apis.embeddings import cl100k
from tests.support.namespace import loopback_only

# The address under which tiktoken files the vocabulary in its cache, and the checksum that it demands.
ADDRESS = b"https://openaipublic.blob.core.windows.net/encodings/cl100k_base.tiktoken"
CHECKSUM = "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7"


def vocabulary():
    return gzip.decompress(distribution(cl100k.PACKAGE).locate_file(cl100k.FILE).read_bytes())


def test_the_vocabulary_is_openais():
    assert hashlib.sha256(vocabulary()).hexdigest() == CHECKSUM


@loopback_only
def test_a_thousand_documents(serve, vertex, tmp_path, monkeypatch):
    (tmp_path / hashlib.sha1(ADDRESS).hexdigest()).write_bytes(vocabulary())
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    langchain_openai = pytest.importorskip("langchain_openai")
    gateway = serve(models={"text-embedding-ada-002": {"model": "gemini-embedding-2", "defaults": {"dimensions": 32}}})
    texts = [f"Document {n}: héllo 世界 🧠\r\n\tend" for n in range(1000)]

    embeddings = langchain_openai.OpenAIEmbeddings(base_url=f"{gateway.url}/v1", api_key="unused")
    found = embeddings.embed_documents(texts)

    assert cl100k._vocabulary.cache_info().currsize, "the client sent no token arrays"
    assert sorted(request["body"]["content"]["parts"][0]["text"] for request in vertex.requests()) == sorted(texts)
    direct = gateway.openai().embeddings.create(model="text-embedding-ada-002", input=texts)
    assert found == [item.embedding for item in direct.data]
