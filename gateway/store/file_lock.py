"""Advisory locks between the workers of one host."""

import os
import sys
from contextlib import suppress
from pathlib import Path

if sys.platform == "win32":
    WAIT = SHARE = TRY = RELEASE = 0
else:
    import fcntl

    WAIT, SHARE, TRY = fcntl.LOCK_EX, fcntl.LOCK_SH | fcntl.LOCK_NB, fcntl.LOCK_EX | fcntl.LOCK_NB
    RELEASE = fcntl.LOCK_UN


class FileLock:
    """On a file or a folder. Where the system has no `flock`, it is always free."""

    def __init__(self, path: Path) -> None:
        self._descriptor: int | None = None
        with suppress(OSError):
            self._descriptor = os.open(path, os.O_RDONLY) if WAIT else None

    def set(self, mode: int) -> bool:
        """False if another holder is in the way."""
        try:
            if sys.platform != "win32" and self._descriptor is not None:
                fcntl.flock(self._descriptor, mode)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True

    def close(self) -> None:
        if self._descriptor is not None:
            self.set(RELEASE)  # A child process may hold a copy of the descriptor.
            os.close(self._descriptor)
