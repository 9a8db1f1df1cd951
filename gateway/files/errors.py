"""How the storage of files fails. A 503 may pass, and the others will not."""

from collections.abc import Iterator
from contextlib import contextmanager

from adapters.core import ApiError
from gateway.store import StoreError

NO_RETRY = {"x-should-retry": "false"}


@contextmanager
def needing_store() -> Iterator[None]:
    try:
        yield
    except StoreError:
        raise ApiError(503, "The gateway's store cannot be reached.", "store_unavailable", retry_after=1) from None


def unavailable(reason: str) -> ApiError:
    return ApiError(503, f"The gateway cannot use its storage for files: {reason}.", "files_unavailable", retry_after=1)


def not_shared(reason: str) -> ApiError:
    hint = "Set files.url to a gs:// bucket, or to a folder that every replica mounts."
    return ApiError(503, f"{reason}.", "files_not_shared", headers=dict(NO_RETRY), hint=hint)


def lost(how: str) -> ApiError:
    return ApiError(500, f"The file's stored content is {how}. Upload it again.", "file_lost", headers=dict(NO_RETRY))
