"""Each blob's own random key, and the operator's secret that may wrap it."""

import hmac
import os
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from gateway.files.errors import lost, unavailable

NONCE_BYTES = 12
_PLAIN, _WRAPPED = "plain:", "wrapped:"


class BlobKeys:
    def __init__(self, secret: str | None) -> None:
        self._wrapper = _derive(secret.encode(), "keys") if secret else None
        self.cipher = lru_cache(64)(self._cipher)

    def new(self) -> str:
        key = os.urandom(32)
        return _WRAPPED + encrypt(self._wrapper, key).hex() if self._wrapper else _PLAIN + key.hex()

    def _cipher(self, key: str, use: str) -> AESGCM:
        """One for each use, so that their nonces cannot meet."""
        raw = bytes.fromhex(key.partition(":")[2])
        if key.startswith(_WRAPPED):
            if not (self._wrapper and (unwrapped := _open(self._wrapper, raw))):
                raise unavailable("files.secret is not the one that this file was stored under")
            raw = unwrapped
        return _derive(raw, use)


def encrypt(cipher: AESGCM, data: bytes | bytearray, context: bytes = b"") -> bytes:
    nonce = os.urandom(NONCE_BYTES)
    return nonce + cipher.encrypt(nonce, data, context)


def decrypt(cipher: AESGCM, sealed: bytes | memoryview, context: bytes = b"") -> bytes:
    if (data := _open(cipher, sealed, context)) is None:
        raise lost("damaged")
    return data


def _open(cipher: AESGCM, sealed: bytes | memoryview, context: bytes = b"") -> bytes | None:
    try:
        return cipher.decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], context)
    except (InvalidTag, ValueError):
        return None


def _derive(key: bytes, use: str) -> AESGCM:
    return AESGCM(hmac.digest(key, f"vertex-gateway files: {use}".encode(), "sha256"))
