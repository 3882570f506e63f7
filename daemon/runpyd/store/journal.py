"""The journal: every run, and how each of its upstream calls ended."""

import asyncio
import itertools
import time
from dataclasses import dataclass, fields
from typing import Any, Literal

from runpyd.redaction import Redactor
from runpyd.settings import Settings
from runpyd.store.database import Database, Db, rows
from runpyd.store.sessions import DAY, SessionRecord

MAX_RUNS = 20_000
MAX_CALLS = 500_000
MAX_CODE_CHARACTERS = 16_000
_GATHERING_SECONDS = 0.05

Outcome = Literal["done", "failed", "unknown"]
Decision = Literal["allowed", "approved", "denied", "unanswered"]


@dataclass
class CallRecord:
    number: int
    server: str
    tool: str
    writes: bool
    started_at: float
    # Unknown until an answer arrives: that is what a crash leaves behind.
    outcome: Outcome = "unknown"
    duration_ms: float | None = None
    decision: Decision = "allowed"
    argument_bytes: int | None = None
    result_bytes: int | None = None


_COLUMNS = [field.name for field in fields(CallRecord)]
_INSERT_CALL = (
    f"INSERT OR REPLACE INTO calls (run_id, {', '.join(_COLUMNS)}) VALUES (?{', ?' * len(_COLUMNS)})"
)


class Journal:
    def __init__(self, database: Database, settings: Settings, redactor: Redactor) -> None:
        self._database, self._settings, self._redactor = database, settings, redactor
        self._ids = itertools.count(1)
        self._gathered: dict[int, list[tuple[Any, ...]]] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def open(self) -> None:
        await self._database.execute("UPDATE runs SET status = 'lost' WHERE status = 'running'")
        used = await self._database.query("SELECT seq FROM sqlite_sequence WHERE name = 'runs'")
        self._ids = itertools.count(used[0]["seq"] + 1 if used else 1)

    def begin_run(self, session: SessionRecord, client: str, code: str) -> "asyncio.Future[None]":
        """Counts the cell and sets `session.last_run` at once. The future says when that is on disk."""
        session.cells += 1
        session.last_run = next(self._ids)
        now = time.time()
        # Redacted before the final cut, which could leave half a secret.
        code = self._redactor.redact(code[: 2 * MAX_CODE_CHARACTERS])[:MAX_CODE_CHARACTERS]
        run = [session.last_run, session.project, session.name, client, code, now]
        progress = [session.cells, session.last_run, now, session.id]

        def work(db: Db) -> None:
            db.conn.execute(
                "INSERT INTO runs (id, project, session, client, code, started_at, status) "
                "VALUES (?, ?, ?, ?, ?, ?, 'running')",
                run,
            )
            db.conn.execute("UPDATE sessions SET cells = ?, last_run = ?, used_at = ? WHERE id = ?", progress)

        return self._database.run(work)

    def end_run(
        self,
        run_id: int,
        status: str,
        duration_ms: float,
        output_bytes: int,
        output: str = "",
        shown_bytes: int = 0,
    ) -> "asyncio.Future[int]":
        """`output` is already redacted and short. `shown_bytes` is the size of the text that the client got."""
        sql = "UPDATE runs SET status = ?, duration_ms = ?, output_bytes = ?, output = ?, shown_bytes = ? WHERE id = ?"
        if run_id in self._gathered:
            self._store_calls(run_id)
        return self._database.execute(sql, status, duration_ms, output_bytes, output, shown_bytes, run_id)

    def record_call(self, run_id: int, call: CallRecord) -> None:
        """A write is stored at once. Reads gather for a moment, since a transaction for each would slow a loop."""
        self._gathered.setdefault(run_id, []).append((run_id, *vars(call).values()))
        if call.writes:
            self._store_calls(run_id)
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_GATHERING_SECONDS, self.flush)

    async def record_intent(self, run_id: int, call: CallRecord) -> None:
        """Returns once a write that is about to be sent is on disk."""
        self._gathered.setdefault(run_id, []).append((run_id, *vars(call).values()))
        await self._store_calls(run_id)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        for run_id in list(self._gathered):
            self._store_calls(run_id)

    def _store_calls(self, run_id: int) -> "asyncio.Future[object]":
        calls = self._gathered.pop(run_id)
        return self._database.run(lambda db: db.conn.executemany(_INSERT_CALL, calls).rowcount)

    async def runs(self, limit: int = 1, **wanted: Any) -> list[dict[str, Any]]:
        """The newest runs whose columns have these values, oldest first, each with its calls."""
        self.flush()
        conditions = "".join(f" AND {column} = ?" for column in wanted)

        def work(db: Db) -> list[dict[str, Any]]:
            sql = f"SELECT * FROM runs WHERE true{conditions} ORDER BY id DESC LIMIT ?"
            found = rows(db, sql, [*wanted.values(), limit])[::-1]
            for run in found:
                run["calls"] = rows(db, "SELECT * FROM calls WHERE run_id = ? ORDER BY number", [run["id"]])
                for call in run["calls"]:
                    del call["run_id"]
                    call["writes"] = bool(call["writes"])
            return found

        return await self._database.run(work)

    async def summaries(self, limit: int) -> list[dict[str, Any]]:
        """The newest runs, oldest first, with the first line of their code and the number of their calls."""
        self.flush()
        found = await self._database.query(
            """SELECT id, project, session, client, substr(ltrim(code, char(10, 13, 32)), 1, 200) AS code, status,
            started_at, duration_ms, output_bytes, shown_bytes,
            (SELECT count(*) FROM calls WHERE run_id = id) AS calls FROM runs ORDER BY id DESC LIMIT ?""",
            limit,
        )
        return [run | {"code": run["code"].partition("\n")[0]} for run in reversed(found)]

    async def totals(self) -> dict[str, int]:
        """Over all that the journal still holds. Only calls that returned something count."""
        (totals,) = await self._database.query(
            """SELECT * FROM (SELECT count(*) AS runs, coalesce(sum(shown_bytes), 0) AS shown_bytes FROM runs),
            (SELECT count(*) AS calls, coalesce(sum(result_bytes), 0) AS result_bytes FROM calls WHERE result_bytes)"""
        )
        return totals

    async def trim(self) -> None:
        await self._database.execute(
            """DELETE FROM runs WHERE status != 'running' AND (started_at < ?
            OR id <= (SELECT id FROM runs ORDER BY id DESC LIMIT 1 OFFSET ?)
            OR id <= (SELECT run_id FROM calls ORDER BY run_id DESC LIMIT 1 OFFSET ?))""",
            time.time() - self._settings.history_days * DAY,
            MAX_RUNS,
            MAX_CALLS,
        )
