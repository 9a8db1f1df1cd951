"""Google access tokens: one refresh at a time, ahead of expiry, off the event loop."""

import asyncio
import logging
import math
import os
import re
import time
from datetime import UTC
from pathlib import Path
from typing import Any

import orjson

from adapters.core import ApiError
from gateway.settings import SetupError

SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
REFRESH_AHEAD = 225  # The metadata server gives out the same token until about this long before its end.
EXPIRY_MARGIN = 10
RETRY_SECONDS = 5  # After a failed refresh, while the old token still works.

log = logging.getLogger(__name__)


class Credentials:
    """A token that never changes, such as the emulator's."""

    member: str | None = None
    """Its name in IAM, if it is a service account that has got a token."""

    def __init__(self, token: str, project: str | None = None) -> None:
        self.project = project
        self._headers = [(b"authorization", f"Bearer {token}".encode())]

    async def headers(self) -> list[tuple[bytes, bytes]]:
        return self._headers

    def reject(self, headers: list[tuple[bytes, bytes]]) -> None:
        """Vertex refused these headers."""


class GoogleCredentials(Credentials):
    def __init__(self, file: Path | None = None) -> None:
        """Finds Application Default Credentials, or reads the file. It blocks."""
        import google.auth
        from google.auth.exceptions import GoogleAuthError

        auth: Any = google.auth
        try:
            _check_file(file or os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"))
            if file:
                self._source, self.project = auth.load_credentials_from_file(file.expanduser(), SCOPES)
            else:
                self._source, self.project = auth.default(SCOPES)
        except (GoogleAuthError, ValueError) as error:
            reason = str(error.args[0]).split(" To set up")[0].rstrip(".")
            raise SetupError(
                f"No usable Google credentials: {reason}.\nRun `gcloud auth application-default login`, or set "
                "GOOGLE_APPLICATION_CREDENTIALS to a key file, or try the gateway with --demo."
            ) from None
        self._headers = []
        self._usable_until = self._refresh_at = -math.inf
        self._refreshing: asyncio.Task[None] | None = None
        self._failure = ""

    async def headers(self) -> list[tuple[bytes, bytes]]:
        now = time.time()
        if now >= self._refresh_at and self._refreshing is None:
            self._refreshing = asyncio.create_task(self._refresh())
        if now >= self._usable_until:
            if self._refreshing:
                await asyncio.shield(self._refreshing)
            if time.time() >= self._usable_until:
                message = f"The gateway could not get a Google access token: {self._failure}"
                raise ApiError(502, message, "upstream_authentication_failed")
        return self._headers

    def reject(self, headers: list[tuple[bytes, bytes]]) -> None:
        if headers is self._headers and self._usable_until > -math.inf:
            self._usable_until = self._refresh_at = -math.inf

    async def _refresh(self) -> None:
        try:
            await asyncio.to_thread(self._fetch)
        except Exception as error:
            # Only the first argument: the others hold the token endpoint's whole reply.
            self._failure = str(error.args[0] if error.args else type(error).__name__)[:300]
            self._refresh_at = time.time() + (RETRY_SECONDS if time.time() < self._usable_until else 1)
            log.warning("Could not refresh the Google access token: %s", self._failure)
        else:
            self._adopt()
        finally:
            self._refreshing = None

    def _fetch(self) -> None:
        from google.auth.transport.requests import Request

        self._source.refresh(Request())

    def _adopt(self) -> None:
        now, expiry = time.time(), self._source.expiry
        lifetime = expiry.replace(tzinfo=UTC).timestamp() - now if expiry else 3600
        self._usable_until = now + max(lifetime - EXPIRY_MARGIN, lifetime * 0.9, 1)
        self._refresh_at = now + max(lifetime - REFRESH_AHEAD, lifetime / 2, 1)
        self._headers = [(b"authorization", f"Bearer {self._source.token}".encode())]
        if email := getattr(self._source, "service_account_email", None):
            self.member = f"serviceAccount:{email}"
        if quota_project := self._source.quota_project_id:
            self._headers.append((b"x-goog-user-project", quota_project.encode()))


def _check_file(name: str | Path | None) -> None:
    """google-auth would quote the name in its error, and people do put the key itself in its place."""
    if not name:
        return
    if not re.fullmatch(r"[^{\n]{1,400}", str(name)):
        raise ValueError("give the path of the credentials file, not its contents")
    try:
        is_object = isinstance(orjson.loads(Path(name).expanduser().read_bytes()), dict)
    except OSError as error:
        raise ValueError(f"{name}: {error.strerror}") from None
    except orjson.JSONDecodeError:
        is_object = False
    if not is_object:
        raise ValueError(f"{name} is not a JSON object in UTF-8 with no byte order mark")
