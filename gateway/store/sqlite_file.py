"""A connection to the SQLite file: its write lock, and what to do when the file is taken away."""

import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from gateway.store.base import StoreError
from gateway.store.file_lock import RELEASE, SHARE, TRY, WAIT, FileLock

LOCK_TIMEOUT = 1.8
WORKER_LOCK_TIMEOUT = 15
"""For a lock that another worker holds. Its thread cannot finish a transaction while its event loop is blocked."""
LONGEST_PAUSE = 0.02
COPY_PAGES = 1024
log = logging.getLogger(__name__)


class DatabaseFile:
    """SQLite goes on writing to a file that was deleted, so each transaction must ask `has_moved` once it has begun."""

    def __init__(
        self, path: Path, connect: Callable[[Path], sqlite3.Connection], on_progress: Callable[[], None]
    ) -> None:
        self._path = path = Path(os.path.realpath(path))  # The log lies beside the file, not beside a link to it.
        self._companions = [Path(f"{path}-wal"), Path(f"{path}-shm")]
        self._on_progress = on_progress
        with self._folder_locked():
            if not _inode(path):
                self._remove_companions()  # Other workers may still be using them, for the file that is gone.
            self.connection = connect(path)
            self.connection.execute("PRAGMA busy_timeout = 0")  # `begin` does the waiting.
            self._inodes = {each: _inode(each) for each in (path, *self._companions)}
            # Not on the other two: closing any descriptor of theirs would drop SQLite's own locks.
            self._writing = FileLock(self._companions[0])

    def begin(self, *, writing: bool) -> None:
        waited = waited_for_others = 0.0
        while True:
            try:
                if writing:
                    self._writing.set(SHARE)
                self.connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                if not writing:
                    self.connection.execute("PRAGMA schema_version").fetchall()  # A reader locks at its first read.
                return
            except sqlite3.OperationalError as error:
                self.connection.rollback()
                pause = min(0.001 + waited / 4, LONGEST_PAUSE)
                waited += pause
                if self._another_worker_is_writing():
                    self._on_progress()
                else:
                    waited_for_others += pause
                is_busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not is_busy or waited > WORKER_LOCK_TIMEOUT or waited_for_others > LOCK_TIMEOUT:
                    raise
                time.sleep(pause)

    def commit(self, *, writing: bool) -> None:
        self.connection.execute("COMMIT")
        if writing:
            self._writing.set(RELEASE)

    def has_moved(self) -> bool:
        return any(inode is None or _inode(path) != inode for path, inode in self._inodes.items())

    def close(self) -> None:
        with closing(self._writing), closing(self.connection):
            try:
                if self.has_moved():
                    self._recover()
            except (sqlite3.Error, OSError, StoreError) as error:
                log.error("The store's file %s was lost, and what it held could not be saved: %s", self._path, error)

    def _another_worker_is_writing(self) -> bool:
        is_free = self._writing.set(TRY)
        self._writing.set(RELEASE)
        return not is_free

    def _recover(self) -> None:
        """Leave a whole database at the path. The first worker to notice writes it back, and the rest take that."""
        with suppress(sqlite3.Error):
            self.connection.rollback()
            self.begin(writing=True)  # After this, every transaction sees the loss and writes nothing here.
        self.connection.rollback()
        self._writing.set(RELEASE)
        with self._folder_locked():
            self._complete_if_moved()
            if _inode(self._path) not in (None, self._inodes[self._path]):
                self._remove_companions(only_own=True)  # The old log would be replayed into the new file.
                log.warning(
                    "The store's file %s was replaced, perhaps by another worker. The new one is used.", self._path
                )
                return
            try:
                self._write_back()
            finally:
                self._remove_companions()
            log.warning("The store's file %s, or its log, is gone. All of it was written back.", self._path)

    def _complete_if_moved(self) -> None:
        """A file that was moved aside has left its latest writes behind, in a log that is about to be removed."""
        with suppress(OSError):
            status = self._path.stat()
            if (status.st_dev, status.st_ino) == self._inodes[self._path]:
                return
        with suppress(sqlite3.Error):
            if self._keep_trying(lambda: not self.connection.execute("PRAGMA wal_checkpoint(FULL)").fetchone()[0]):
                return
        log.warning("If the store's file %s was moved aside, that copy is not whole.", self._path)

    def _write_back(self) -> None:
        if self._path.exists() and not _inode(self._path):
            self._path.unlink()  # Its successor must be another file, or the other workers would not notice.
            raise StoreError("it was emptied")
        copy = Path(f"{self._path}-copy")
        copy.unlink(missing_ok=True)
        copy.touch(mode=0o600)
        try:
            with closing(sqlite3.connect(copy)) as target:
                self.connection.backup(target, pages=COPY_PAGES, progress=lambda *_: self._on_progress())
            self._remove_companions()
            copy.replace(self._path)
        finally:
            copy.unlink(missing_ok=True)

    def _remove_companions(self, *, only_own: bool = False) -> None:
        for path in self._companions:
            if not only_own or _inode(path) == self._inodes[path]:
                path.unlink(missing_ok=True)

    @contextmanager
    def _folder_locked(self) -> Iterator[None]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(FileLock(self._path.parent)) as lock:
            if not self._keep_trying(lambda: lock.set(TRY)):
                lock.set(WAIT)
            yield

    def _keep_trying(self, attempt: Callable[[], bool]) -> bool:
        """False if it never succeeds. Until then another worker is in the way, which is no outage."""
        deadline = time.monotonic() + WORKER_LOCK_TIMEOUT
        while not attempt():
            if time.monotonic() > deadline:
                return False
            self._on_progress()
            time.sleep(LONGEST_PAUSE)
        return True


def _inode(path: Path) -> tuple[int, int] | None:
    """None for a file that is missing, or a database that is empty. A log is empty until its first write."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return (status.st_dev, status.st_ino) if status.st_size or path.name.endswith("-wal") else None
