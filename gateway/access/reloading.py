"""Keeps the keys in step with the settings file."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from gateway.access.keys import Keyring
from gateway.settings.root import Settings
from gateway.settings.source import SetupError, Source

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0


@asynccontextmanager
async def reloading(keyring: Keyring, source: Source, settings: Settings) -> AsyncIterator[None]:
    task = asyncio.create_task(_watch(keyring, source, settings), name="keys")
    try:
        yield
    finally:
        task.cancel()


async def _watch(keyring: Keyring, source: Source, started_with: Settings) -> None:
    """Compares content, as a swapped symlink or a quick rewrite can leave size and time as they were."""
    if (file := source.file) is None:
        return
    current = started_with
    accepted = seen = await asyncio.to_thread(_content, file)
    judged = None  # The file may have changed since the gateway read it.
    while True:
        await asyncio.sleep(POLL_SECONDS)
        before, seen = seen, await asyncio.to_thread(_content, file)
        if seen != before or seen == judged:  # A file that is still changing may be only partly there.
            continue
        try:
            settings = await asyncio.to_thread(source.load)
            if await asyncio.to_thread(_content, file) != seen:
                continue
            if _keys(settings) != _keys(current):
                _check_whole(file, settings, seen, accepted)
                keyring.load(settings)
                log.info("The keys were reloaded from %s.", file)
            accepted, current = seen, settings
            # Once the keyring is locked, `require_keys` makes no difference.
            settled = ("keys", "api_keys", "require_keys") if keyring else ("keys", "api_keys")
            if others := [name for name, new in settings if name not in settled and new != getattr(started_with, name)]:
                log.warning("Only keys are reloaded. Restart the gateway to change: %s.", ", ".join(others))
        except Exception as error:
            # Another error's text could quote the file.
            reason = error if isinstance(error, SetupError) else f"Reading {file} raised {type(error).__name__}."
            log.error("The keys stay as they were. %s", reason)
        judged = seen


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""


def _keys(settings: Settings) -> object:
    return settings.keys, settings.api_keys


def _check_whole(file: Path, settings: Settings, content: bytes, accepted: bytes) -> None:
    """The first part of a file is often valid by itself."""
    if accepted.startswith(content) and accepted.endswith(b"\n") and content and not content.endswith(b"\n"):
        rest_of_line = accepted[len(content) :].partition(b"\n")[0]
        if rest_of_line.strip():
            raise SetupError(f"{file} seems cut short in mid-line. If it is whole, end it with a line break.")
    if "keys" not in settings.model_fields_set and not (settings.api_keys and b"api_keys" in content):
        raise SetupError(f"{file} has no keys. To revoke them all, write `keys: {{}}`.")
