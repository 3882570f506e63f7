"""Sessions and the chunks of their checkpoints. The host stores these bytes, and never interprets them."""

import asyncio
import json
import time
from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

from runpyd.errors import RunpydError
from runpyd.settings import Settings
from runpyd.store.database import Database, Db, rows

DAY = 86400
# A session whose name runpyd made up is rarely returned to.
TEMPORARY_SESSION_DAYS = 7
_JSON_COLUMNS = ("names", "checkpoint_root", "notices", "background_result")


@dataclass
class SessionRecord:
    id: int
    project: str
    name: str
    temporary: bool
    # How many cells have started, and after which of them the checkpoint was taken.
    cells: int
    checkpoint_cell: int
    checkpoint_root: list[str] | None
    # The user's names after the last cell that ended.
    names: list[str]
    last_run: int | None
    # What the next result still has to say.
    notices: list[str]
    background_result: dict[str, Any] | None


class SessionStore:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings

    async def find(self, project: str, name: str) -> SessionRecord | None:
        return await self._database.run(lambda db: _find(db, project, name))

    async def create(self, project: str, name: str, temporary: bool, keep: Collection[int]) -> SessionRecord:
        """At the limit, the oldest temporary session that is not in `keep` makes room."""

        def work(db: Db) -> SessionRecord:
            if db.conn.execute("SELECT count(*) FROM sessions").fetchone()[0] >= self._settings.max_sessions:
                oldest = db.conn.execute(
                    "SELECT id FROM sessions WHERE temporary ORDER BY used_at"
                ).fetchall()
                if not (spare := next((row for row in oldest if row[0] not in keep), None)):
                    raise RunpydError(
                        f"There are already {self._settings.max_sessions} sessions. Reuse one, delete some "
                        "with `runpyd sessions delete`, or raise RUNPYD_MAX_SESSIONS."
                    )
                db.conn.execute("DELETE FROM sessions WHERE id = ?", spare)
            db.conn.execute(
                "INSERT INTO sessions (project, name, temporary, created_at, used_at) VALUES (?, ?, ?, ?, ?)",
                [project, name, temporary, time.time(), time.time()],
            )
            record = _find(db, project, name)
            assert record
            return record

        return await self._database.run(work)

    def save(self, record: SessionRecord, *columns: str) -> "asyncio.Future[int]":
        """Write these fields of the record, and count the session as used."""
        values = [getattr(record, column) for column in columns]
        values = [json.dumps(v) if c in _JSON_COLUMNS else v for c, v in zip(columns, values, strict=True)]
        changes = "".join(f"{column} = ?, " for column in columns)
        sql = f"UPDATE sessions SET {changes}used_at = ? WHERE id = ?"
        return self._database.execute(sql, *values, time.time(), record.id)

    async def delete(self, session_id: int) -> None:
        await self._database.execute("DELETE FROM sessions WHERE id = ?", session_id)

    async def summaries(self) -> list[dict[str, Any]]:
        return await self._database.query(
            """SELECT id, project, name, temporary, created_at, used_at, cells, checkpoint_cell,
            checkpoint_bytes, json_array_length(names) AS variables FROM sessions ORDER BY used_at DESC"""
        )

    async def digests(self, session_id: int) -> set[str]:
        found = await self._database.query("SELECT digest FROM chunks WHERE session_id = ?", session_id)
        return {row["digest"] for row in found}

    async def add_chunk(self, session_id: int, digest: str, data: bytes) -> None:
        await self._database.execute(
            "INSERT OR REPLACE INTO chunks VALUES (?, ?, ?)", session_id, digest, data
        )

    async def read_chunks(self, session_id: int, digests: list[str]) -> list[bytes]:
        """A chunk that is missing reads as empty."""
        sql = "SELECT CAST(data AS BLOB) FROM chunks WHERE session_id = ? AND digest = ?"
        return await self._database.run(
            lambda db: [(db.conn.execute(sql, [session_id, each]).fetchone() or [b""])[0] for each in digests]
        )

    async def commit_checkpoint(
        self, session_id: int, cell: int, root: list[str] | None, stale: Collection[str]
    ) -> None:
        def work(db: Db) -> None:
            unused = ((session_id, digest) for digest in stale)
            db.conn.executemany("DELETE FROM chunks WHERE session_id = ? AND digest = ?", unused)
            db.conn.execute(
                """UPDATE sessions SET checkpoint_cell = ?, checkpoint_root = ?, checkpoint_bytes =
                (SELECT coalesce(sum(length(data)), 0) FROM chunks WHERE session_id = id) WHERE id = ?""",
                [cell, json.dumps(root), session_id],
            )

        await self._database.run(work)

    async def expire(self, keep: Collection[int]) -> None:
        """Delete abandoned sessions. Over the storage limit, the least recently used lose their checkpoints."""
        settings = self._settings

        def work(db: Db) -> None:
            room = settings.checkpoint_storage
            order = "SELECT id, temporary, used_at, checkpoint_bytes FROM sessions ORDER BY temporary, used_at DESC"
            for session_id, temporary, used_at, size in db.conn.execute(order).fetchall():
                days = (
                    min(settings.session_days, TEMPORARY_SESSION_DAYS) if temporary else settings.session_days
                )
                if session_id not in keep and used_at < time.time() - days * DAY:
                    db.conn.execute("DELETE FROM sessions WHERE id = ?", [session_id])
                elif session_id not in keep and size and size > room:
                    db.conn.execute("DELETE FROM chunks WHERE session_id = ?", [session_id])
                    db.conn.execute(
                        "UPDATE sessions SET checkpoint_cell = 0, checkpoint_root = NULL, checkpoint_bytes = 0 "
                        "WHERE id = ?",
                        [session_id],
                    )
                else:
                    room -= size

        await self._database.run(work)


def _find(db: Db, project: str, name: str) -> SessionRecord | None:
    columns = ", ".join(each.name for each in fields(SessionRecord))
    for row in rows(db, f"SELECT {columns} FROM sessions WHERE project = ? AND name = ?", [project, name]):
        return SessionRecord(**row | {column: json.loads(row[column] or "null") for column in _JSON_COLUMNS})
    return None
