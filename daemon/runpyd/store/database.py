"""The database, on a thread of its own: the event loop never waits for the disk, and work runs in order."""

import asyncio
import contextlib
import logging
import os
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import sqlite_utils

from runpyd.errors import RunpydError
from runpyd_migrations import migrations

T = TypeVar("T")
Db = sqlite_utils.Database
log = logging.getLogger(__name__)

# Reading a larger file at each start would delay the first call; `runpyd doctor` reads any.
_CHECKED_AT_START = 128 * 2**20


class StoreError(RunpydError):
    """The database could not be read or written. Nothing of the failed change was kept."""


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "runpyd-store")
        self._db: Db | None = None
        self._damage: sqlite3.DatabaseError | None = None

    async def open(self) -> None:
        await self._submit(self._open)

    async def close(self) -> None:
        await self._submit(lambda: self._db.close() if self._db else None)
        self._thread.shutdown()

    def run(self, work: Callable[[Db], T]) -> "asyncio.Future[T]":
        """Queue one transaction. It happens whether or not the future is awaited, and a failure is logged."""

        def transaction() -> T:
            assert self._db
            try:
                with self._db.conn:
                    self._db.conn.execute("BEGIN")
                    return work(self._db)
            except sqlite3.DatabaseError as error:
                if _is_damage(error):  # More writes could spoil what a recovery would still find.
                    self._damage = error
                    self._db.conn.execute("PRAGMA query_only = ON")
                refused = self._damage and _code(error) == sqlite3.SQLITE_READONLY
                raise _damaged(self._path, self._damage) if refused else error from None

        return self._submit(transaction)

    def execute(self, sql: str, *values: Any) -> "asyncio.Future[int]":
        """Queue one statement. The result is the number of rows that it changed."""
        return self.run(lambda db: db.conn.execute(sql, values).rowcount)

    def query(self, sql: str, *values: Any) -> "asyncio.Future[list[dict[str, Any]]]":
        return self.run(lambda db: rows(db, sql, values))

    async def give_back_space(self) -> None:
        script = "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)"
        if not self._damage:
            await self._submit(lambda: self._db.conn.executescript(script) if self._db else None)

    def _submit(self, work: Callable[[], T]) -> "asyncio.Future[T]":
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[T] = loop.create_future()

        def succeed(value: T) -> None:
            if not outcome.cancelled():
                outcome.set_result(value)

        def fail(error: Exception) -> None:
            if not outcome.cancelled():
                outcome.set_exception(error)
                outcome.exception()  # Already logged: asyncio need not complain if nobody waits.

        def on_thread() -> None:
            try:
                loop.call_soon_threadsafe(succeed, work())
            except Exception as error:
                explained = (
                    _explain(error, self._path) if isinstance(error, sqlite3.Error | OSError) else error
                )
                if not isinstance(error, RunpydError):
                    log.error("%s", explained, exc_info=not isinstance(explained, RunpydError))
                loop.call_soon_threadsafe(fail, explained)

        self._thread.submit(on_thread)
        return outcome

    def _open(self) -> None:
        os.close(os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600))
        db = self._db = Db(self._path, execute_plugins=False)
        # Look before writing: a database that is not ours to understand must stay as it is.
        if self._path.stat().st_size <= _CHECKED_AT_START:
            _refuse_damaged(db.conn, self._path)
        _refuse_newer(db, self._path)
        # NORMAL: a commit survives the daemon's death at once, and a power cut after the next sync.
        db.conn.executescript(
            "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 16777216"
        )
        migrations.apply(db)


def check_database(path: Path) -> str:
    """Reads the whole file, and changes nothing. Raises StoreError if a daemon could not use it."""
    if not path.exists():
        return "none yet"
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            _refuse_damaged(connection, path)
            _refuse_newer(Db(connection, execute_plugins=False), path)
    except sqlite3.Error as error:
        raise _explain(error, path) from None
    return f"{path}, {path.stat().st_size / 2**20:.1f} MiB"


def _refuse_damaged(connection: sqlite3.Connection, path: Path) -> None:
    (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise _damaged(path, verdict.splitlines()[-1])


def _refuse_newer(db: Db, path: Path) -> None:
    applied = rows(db, "SELECT name FROM _sqlite_migrations") if db["_sqlite_migrations"].exists() else []
    with contextlib.closing(Db(memory=True, execute_plugins=False)) as empty:
        known = {migration.name for migration in migrations.pending(empty)}
    if any(row["name"] not in known for row in applied):
        raise StoreError(
            f"{path} was written by a newer runpyd, and was left untouched. "
            "Upgrade runpyd, or set another RUNPYD_STATE_DIR."
        )


def _damaged(path: Path, how: object) -> StoreError:
    return StoreError(
        f"{path} is damaged ({how}), and was left untouched. Stop runpyd, then restore the file from a "
        "backup, or move it away to start afresh."
    )


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _is_damage(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _explain(error: Exception, path: Path) -> StoreError:
    if _is_damage(error):
        return _damaged(path, error)
    if _code(error) == sqlite3.SQLITE_FULL:
        return StoreError(f"The disk that holds {path} is full. Free some space; nothing stored is lost.")
    return StoreError(f"{path} cannot be used: {error}. Check its permissions and the disk's free space.")


def rows(db: Db, sql: str, values: Sequence[Any] = ()) -> list[dict[str, Any]]:
    cursor = db.conn.execute(sql, values)
    columns = [column[0] for column in cursor.description]
    return [dict(zip(columns, row, strict=True)) for row in cursor]
