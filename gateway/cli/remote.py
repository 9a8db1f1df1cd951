"""A running gateway's API."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import typer

from adapters.core import Json
from gateway.auth.keyless import is_loopback
from gateway.cli.terminal import say
from gateway.settings import SetupError

REFUSED, UNAVAILABLE = 1, 3
"""Exit statuses."""
TIMEOUT_SECONDS = 30
RETRY_SECONDS = 1
_ADVICE = {"name_was_used": " Here, pass --reuse-name."}
"""By the error's code."""


class _Failure(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


class Remote:
    """A failure is printed, and ends the command. A redirect is not followed."""

    def __init__(self, url: str, key_variable: str, *, unsure: str) -> None:
        """`unsure` is the advice for when a change may or may not have been made."""
        self._url, self._key_variable, self._unsure = _base_url(url), key_variable, unsure
        key = os.environ.get(key_variable, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise SetupError(f"{key_variable} has a line break or another character that no key has.")
        is_local = self._url.scheme == "http" and is_loopback(self._url.host)
        if self._url.scheme == "http" and not is_local:
            say(f"Warning: keys go to and from {self._url.host} unencrypted. Use https.", err=True)
        self._client = httpx.Client(
            headers={"authorization": f"Bearer {key}"} if key else {},
            timeout=TIMEOUT_SECONDS,
            trust_env=not is_local,  # A proxy would see the key.
        )

    def call(self, method: str, path: str, *, gives: str, patience: float = 0, **options: Any) -> Json:
        """The reply must have the field `gives`. For `patience` seconds, a gateway that is away is asked again."""
        deadline = time.monotonic() + patience
        while True:
            try:
                with self._open(method, path, **options) as reply:
                    if gives not in (body := _object_in(reply)):
                        raise self._not_a_gateway(reply)
                    return body
            except _Failure as failure:
                if failure.status != UNAVAILABLE or time.monotonic() >= deadline:
                    raise _exit(failure) from None
            time.sleep(RETRY_SECONDS)

    def download(self, path: str, to: Path) -> None:
        """The file appears only once it is whole."""
        partial = to.with_name(f".{to.name}.{os.getpid()}")
        try:
            with self._open("GET", path) as reply, partial.open("wb") as file:
                file.writelines(reply.iter_bytes())
            partial.replace(to)
        except _Failure as failure:
            raise _exit(failure) from None
        finally:
            partial.unlink(missing_ok=True)

    @contextmanager
    def _open(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._client.stream(method, f"{self._url}{path}", **options) as reply:
                if not reply.is_success:
                    raise self._refusal(reply)
                yield reply
        except httpx.HTTPError as error:
            may_have_run = method != "GET" and not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            cause, advice = str(error).rstrip(".") or "it timed out", f" {self._unsure}" * may_have_run
            raise _Failure(UNAVAILABLE, f"No answer from {self._url}: {cause}.{advice}") from None

    def _refusal(self, reply: httpx.Response) -> _Failure:
        problem = _object_in(reply).get("error")
        if not (isinstance(problem, dict) and isinstance(message := problem.get("message"), str)):
            return self._not_a_gateway(reply)
        if reply.status_code == httpx.codes.UNAUTHORIZED:
            message = f"The gateway refused {self._key_variable}: {message}"
        advice = _ADVICE.get(str(problem.get("code")), "")
        return _Failure(UNAVAILABLE if reply.is_server_error else REFUSED, message + advice)

    def _not_a_gateway(self, reply: httpx.Response) -> _Failure:
        return _Failure(UNAVAILABLE, f"{self._url} answered {reply.status_code}, not as a gateway does. Check the URL.")


def _base_url(text: str) -> httpx.URL:
    """The base URL of an OpenAI client will do too."""
    try:
        url = httpx.URL(text.strip().rstrip("/").removesuffix("/v1"))
        is_usable = url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16
        if is_usable and not (url.userinfo or url.query or url.fragment):
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise SetupError("Give the gateway's URL, with no password or query, such as https://gateway.example.com.")


def _object_in(reply: httpx.Response) -> Json:
    reply.read()
    try:
        body = reply.json()
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


def _exit(failure: _Failure) -> typer.Exit:
    say(failure.message, err=True)
    return typer.Exit(failure.status)
