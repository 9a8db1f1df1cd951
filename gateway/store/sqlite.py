"""The store in one SQLite file, shared by the workers of one host."""

import asyncio
import math
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from gateway.store import operations as ops
from gateway.store.base import FORMAT_VERSION, Batch, Conflict, Outcome, Store, StoreError, unknown_format
from gateway.store.sqlite_file import LOCK_TIMEOUT, DatabaseFile

APPLICATION_ID = int.from_bytes(b"VxGw")
MAX_REOPENINGS = 5
SWEEP_INTERVAL = 1.0
SWEEP_ROWS = 500
COMMITS_PER_CHECKPOINT = 64
CHECKPOINT_DELAY = 0.02
"""By then, the replies that waited for the last commit have gone out."""
MOST_LOG_PAGES = 3000
"""Past this, a commit makes the checkpoint itself, and its callers wait for the disk."""

VALUE, COUNTERS, INDEX = range(3)
SCHEMA = (
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY, key TEXT NOT NULL, kind INTEGER NOT NULL, expires REAL NOT NULL, value BLOB,
        UNIQUE (key, kind))""",
    "CREATE INDEX entries_by_expiry ON entries (expires)",
    """CREATE TABLE counters (
        entry INTEGER REFERENCES entries ON DELETE CASCADE, field TEXT,
        amount INTEGER CHECK (typeof(amount) = 'integer'), PRIMARY KEY (entry, field)) WITHOUT ROWID""",
    """CREATE TABLE members (
        entry INTEGER REFERENCES entries ON DELETE CASCADE, member TEXT, score REAL NOT NULL,
        PRIMARY KEY (entry, member)) WITHOUT ROWID""",
    "CREATE INDEX members_by_score ON members (entry, score, member)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
ROWS_SCHEMA = """CREATE TABLE IF NOT EXISTS counter_rows (
    entry INTEGER REFERENCES entries ON DELETE CASCADE, name TEXT, amounts TEXT NOT NULL,
    PRIMARY KEY (entry, name)) WITHOUT ROWID"""
"""A file from release 0.1.0 lacks it. That release can still open a file that has it."""
UPSERT = (
    "INSERT INTO entries (key, kind, expires, value) VALUES (?, ?, ?, ?) "
    "ON CONFLICT DO UPDATE SET expires = excluded.expires, value = excluded.value"
)
ADD = (
    "INSERT INTO counters VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET amount = amount + excluded.amount RETURNING amount"
)
IN_SPAN = "FROM members WHERE entry = ? AND score BETWEEN ? AND ?"


def database_path(location: str) -> Path:
    """The file named by what follows `sqlite://`.

    A bare file name, or a path that starts with `./` or `../`, is relative to the working directory, and
    `~` is the home folder. Any other path is absolute, after three slashes or four.
    """
    path = location[1:]
    if not location.startswith("/") or not path or path.endswith("/") or path == ":memory:" or "?" in path:
        raise StoreError("A SQLite URL names a file and no options, as in sqlite:///var/lib/gateway/store.db")
    if "/" not in path or path.startswith(("./", "../", "~/")):
        return Path(path).expanduser().absolute()
    return Path("/", path)


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._database = Database(path)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="store")
        self._checkpoint_at = COMMITS_PER_CHECKPOINT

    async def _run(self, batches: list[Batch]) -> list[Outcome]:
        loop = asyncio.get_running_loop()
        outcomes = await loop.run_in_executor(self._thread, self._database.run, batches)
        if self._database.commits >= self._checkpoint_at:
            self._checkpoint_at = self._database.commits + COMMITS_PER_CHECKPOINT
            loop.call_later(CHECKPOINT_DELAY, self._checkpoint)
        return outcomes

    def _checkpoint(self) -> None:
        if not self._closed:
            self._thread.submit(self._database.checkpoint)

    async def _disconnect(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._database.close)
        self._thread.shutdown(wait=False)

    def _progress(self) -> int:
        return self._database.steps


class Database:
    """The blocking side, used by one thread."""

    def __init__(self, path: Path) -> None:
        self.steps = self.commits = 0
        self._path = path
        self._file: DatabaseFile | None = None
        self._next_sweep = 0.0

    def run(self, batches: list[Batch]) -> list[Outcome]:
        try:
            writing = any(map(_needs_write_lock, batches))
            file = self._begin(writing=writing)
            _is_laid_out(file.connection)  # A newer gateway may have upgraded the file since it was opened.
            transaction = Transaction(file.connection, self._step)
            outcomes = transaction.run_all(batches)
            if writing and time.monotonic() >= self._next_sweep and transaction.sweep() < SWEEP_ROWS:
                self._next_sweep = time.monotonic() + SWEEP_INTERVAL
            file.commit(writing=writing)
        except Exception:
            self.close()
            raise
        self.commits += writing
        return outcomes

    def checkpoint(self) -> None:
        """Move the log into the file, which takes milliseconds. If that fails, a later commit does it."""
        with suppress(sqlite3.Error, OSError):
            if self._file and not self._file.has_moved():
                self._file.connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def _begin(self, *, writing: bool) -> DatabaseFile:
        for _ in range(MAX_REOPENINGS):
            file = self._file = self._file or DatabaseFile(self._path, _connect, self._step)
            try:
                file.begin(writing=writing)
            except sqlite3.DatabaseError:
                if not file.has_moved():
                    raise
            if not file.has_moved():
                return file
            self.close()
        raise StoreError("its file keeps being replaced")

    def _step(self) -> None:
        self.steps += 1


def _needs_write_lock(batch: Batch) -> bool:
    """An empty batch is a health check, which a file that cannot be written should fail."""
    return not batch.operations or not all(isinstance(step, ops.READS) for step in batch.operations)


def _connect(path: Path) -> sqlite3.Connection:
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
    connection = sqlite3.connect(path, timeout=LOCK_TIMEOUT, isolation_level=None)
    try:
        # In WAL mode, NORMAL keeps every commit through a crash of the process, without an fsync for each.
        connection.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 16777216"
        )
        connection.execute("PRAGMA temp_store = MEMORY")  # Or a savepoint spills to a file.
        connection.execute(f"PRAGMA wal_autocheckpoint = {MOST_LOG_PAGES}")
        if not _is_laid_out(connection):
            connection.execute("BEGIN IMMEDIATE")
            for statement in () if _is_laid_out(connection) else SCHEMA:
                connection.execute(statement)
            connection.execute("COMMIT")
        connection.execute(ROWS_SCHEMA)
        _enter_wal_mode(connection)
        _is_laid_out(connection)  # The first read makes the log.
    except Exception:
        connection.close()
        raise
    return connection


def _is_laid_out(connection: sqlite3.Connection) -> bool:
    """False for an empty file. Raises for one that is not in this gateway's format."""
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    if application != APPLICATION_ID:
        if connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise StoreError("it is another program's database")
        return False
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version != FORMAT_VERSION:
        raise unknown_format(version)
    return True


def _enter_wal_mode(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for this lock by itself, and workers start together."""
    deadline = time.monotonic() + LOCK_TIMEOUT
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.005)


class Transaction:
    def __init__(self, connection: sqlite3.Connection, on_progress: Callable[[], None]) -> None:
        self._sql = connection.execute
        self._on_progress = on_progress
        self._now = time.time()
        self._renewed: dict[tuple[str, int], tuple[float | None, int]] = {}
        """The time to live and the id of counters and indexes, which many batches of a group write to."""

    def run_all(self, batches: list[Batch]) -> list[Outcome]:
        """If one is refused, the others are run again without it. A savepoint for each would copy its pages."""
        refused: dict[int, Outcome] = {}
        self._sql("SAVEPOINT start")
        while True:
            outcomes: list[Outcome] = []
            try:
                for place, batch in enumerate(batches):
                    outcomes.append(refused.get(place) or self.run(batch))
            except (sqlite3.IntegrityError, sqlite3.DataError) as error:
                self._sql("ROLLBACK TO start")
                self._renewed.clear()
                refused[len(outcomes)] = StoreError(f"The store refused a write: {error}")
            else:
                return outcomes

    def run(self, batch: Batch) -> Outcome:
        if any(self._apply(get) != value for get, value in batch.expected):
            return Conflict()
        return [self._apply(operation) for operation in batch.operations]

    def sweep(self) -> int:
        expired = "SELECT id FROM entries WHERE expires <= ? LIMIT ?"
        return self._sql(f"DELETE FROM entries WHERE id IN ({expired})", (self._now, SWEEP_ROWS)).rowcount

    def _apply(self, step: ops.Operation) -> Any:
        """By the method that is named after it."""
        self._on_progress()
        return getattr(self, type(step).__name__.lower())(step)

    def get(self, step: ops.Get) -> Any:
        query = "SELECT value FROM entries WHERE key = ? AND kind = ? AND expires > ?"
        return self._first(query, (step.key, VALUE, self._now))

    def put(self, step: ops.Put) -> None:
        self._sql(UPSERT, (step.key, VALUE, self._expiry(step.ttl), step.value))

    def delete(self, step: ops.Delete) -> bool:
        self._renewed.clear()
        rows = self._sql("DELETE FROM entries WHERE key = ? RETURNING expires", (step.key,)).fetchall()
        return any(expires > self._now for (expires,) in rows)

    def add(self, step: ops.Add) -> Any:
        return self._first(ADD, (self._renew(step.key, COUNTERS, step.ttl), step.field, step.amount))

    def counters(self, step: ops.Counters) -> dict[str, int]:
        return dict(self._sql("SELECT field, amount FROM counters WHERE entry = ?", (self._find(step.key, COUNTERS),)))

    def addrows(self, step: ops.AddRows) -> None:
        entry = self._renew(step.key, COUNTERS, step.ttl)
        for name, amounts in step.rows.items():
            self._on_progress()
            if old := self._first("SELECT amounts FROM counter_rows WHERE entry = ? AND name = ?", (entry, name)):
                amounts = [sum(pair) for pair in zip(orjson.loads(old), amounts, strict=True)]
            self._sql("REPLACE INTO counter_rows VALUES (?, ?, ?)", (entry, name, str(list(amounts))))

    def rows(self, step: ops.Rows) -> dict[str, list[int]]:
        # As one text: with a result for each row, this thread would wait for the GIL as many times.
        query = "SELECT group_concat(json_quote(name) || ':' || amounts) FROM counter_rows WHERE entry = ?"
        return dict(orjson.loads(f"{{{self._first(query, (self._find(step.key, COUNTERS),)) or ''}}}"))

    def index(self, step: ops.Index) -> bool:
        row = (float(step.score), self._renew(step.key, INDEX, step.ttl), step.member)
        is_new = self._sql("INSERT OR IGNORE INTO members (score, entry, member) VALUES (?, ?, ?)", row).rowcount > 0
        if not is_new:
            self._sql("UPDATE members SET score = ? WHERE entry = ? AND member = ?", row)
        return is_new

    def unindex(self, step: ops.Unindex) -> bool:
        entry = self._find(step.key, INDEX)
        removed = self._sql("DELETE FROM members WHERE entry = ? AND member = ?", (entry, step.member)).rowcount
        self._drop_if_empty(entry)
        return removed > 0

    def range(self, step: ops.Range) -> list[Any]:
        order = "score DESC, member DESC" if step.reverse else "score, member"
        query = f"SELECT member, score {IN_SPAN} ORDER BY {order} LIMIT ?"
        return self._sql(query, (*self._span(step), step.limit)).fetchall()

    def count(self, step: ops.Count) -> Any:
        return self._first(f"SELECT count(*) {IN_SPAN}", self._span(step))

    def trim(self, step: ops.Trim) -> int:
        removed = self._sql(f"DELETE {IN_SPAN}", span := self._span(step)).rowcount
        self._drop_if_empty(span[0])
        return removed

    def _span(self, step: ops.Span) -> tuple[Any, float, float]:
        return self._find(step.key, INDEX), float(step.low), float(step.high)

    def _first(self, query: str, parameters: tuple[object, ...]) -> Any:
        rows = self._sql(query, parameters).fetchall()
        return rows[0][0] if rows else None

    def _find(self, key: str, kind: int) -> Any:
        if known := self._renewed.get((key, kind)):
            return known[1]
        query = "SELECT id FROM entries WHERE key = ? AND kind = ? AND expires > ?"
        return self._first(query, (key, kind, self._now))

    def _expiry(self, ttl: float | None) -> float:
        return self._now + (ttl or math.inf)

    def _renew(self, key: str, kind: int, ttl: float | None) -> int:
        """Create or renew an entry, and give its id. What an expired one held does not come back."""
        known = self._renewed.get((key, kind))
        if known and known[0] == ttl:
            return known[1]
        expires = self._expiry(ttl)
        rows = self._sql("SELECT id, expires FROM entries WHERE key = ? AND kind = ?", (key, kind)).fetchall()
        entry: int
        if rows and rows[0][1] > self._now:
            entry = rows[0][0]
            if rows[0][1] != expires:
                self._sql("UPDATE entries SET expires = ? WHERE id = ?", (expires, entry))
        else:
            entry = self._sql("REPLACE INTO entries VALUES (NULL, ?, ?, ?, NULL)", (key, kind, expires)).lastrowid or 0
        self._renewed[key, kind] = (ttl, entry)
        return entry

    def _drop_if_empty(self, entry: int | None) -> None:
        if not self._first("SELECT 1 FROM members WHERE entry = ? LIMIT 1", (entry,)):
            self._sql("DELETE FROM entries WHERE id = ?", (entry,))
            self._renewed.clear()
