"""Skills: source text with its earlier versions. Nothing here reads that text as code."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from runpyd.errors import RunpydError
from runpyd.store.database import Database, Db, rows

T = TypeVar("T")

MAX_SOURCE_BYTES = 256 * 1024
MAX_SKILLS = 1000
KEPT_VERSIONS = 10
_MAX_SIGNATURE_CHARACTERS = 2000
_MAX_DESCRIPTION_CHARACTERS = 4000

_SUMMARY = "name, signature, description, version, updated_at"
_LATEST = "version = (SELECT max(version) FROM skills AS other WHERE other.name = skills.name)"


class Draft(NamedTuple):
    name: str
    source: str
    signature: str
    description: str


class SkillStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        # Each skill's digest, by name. A change replaces the mapping, so `is` tells whether there was one.
        self.digests: Mapping[str, str] = {}

    async def open(self) -> None:
        await self._change(lambda _: None)

    async def save(self, drafts: Sequence[Draft]) -> list[dict[str, Any]]:
        """All or none. Gives `{name, version, digest, changed}` for each; the same source is no new version."""
        return await self._change(lambda db: [_write(db, draft) for draft in drafts])

    async def delete(self, name: str) -> bool:
        """With all its versions."""
        sql = "DELETE FROM skills WHERE name = ?"
        return await self._change(lambda db: bool(db.conn.execute(sql, [name]).rowcount))

    async def load(self, name: str, version: int | None = None) -> dict[str, Any] | None:
        """The summary with `source` and `digest`, of the latest version unless one is given."""
        found = await self._database.query(
            f"SELECT {_SUMMARY}, source, digest FROM skills WHERE name = ? AND version = coalesce(?, version) "
            "ORDER BY version DESC LIMIT 1",
            name,
            version,
        )
        return next(iter(found), None)

    async def summaries(self) -> list[dict[str, Any]]:
        return await self._database.query(f"SELECT {_SUMMARY} FROM skills WHERE {_LATEST} ORDER BY name")

    async def versions(self, name: str) -> list[int]:
        found = await self._database.query("SELECT version FROM skills WHERE name = ? ORDER BY version", name)
        return [row["version"] for row in found]

    async def _change(self, work: Callable[[Db], T]) -> T:
        def transaction(db: Db) -> tuple[T, dict[str, str]]:
            return work(db), dict(db.conn.execute(f"SELECT name, digest FROM skills WHERE {_LATEST}"))

        def follow(done: "asyncio.Future[tuple[T, dict[str, str]]]") -> None:
            if not done.exception() and done.result()[1] != self.digests:
                self.digests = done.result()[1]

        # The transaction happens even if the caller is cancelled, so the digests must follow regardless.
        outcome = self._database.run(transaction)
        outcome.add_done_callback(follow)
        return (await asyncio.shield(outcome))[0]


def _write(db: Db, draft: Draft) -> dict[str, Any]:
    name, data = draft.name, draft.source.encode()
    if len(data) > MAX_SOURCE_BYTES:
        raise RunpydError(
            f"Skill {name!r} was not saved: its source is over the limit of {MAX_SOURCE_BYTES // 1024} KiB. "
            "Pass large data as an argument, or keep it with save_memory."
        )
    digest = hashlib.sha256(data).hexdigest()[:16]
    latest = rows(db, f"SELECT version, digest FROM skills WHERE name = ? AND {_LATEST}", [name])
    if latest and latest[0]["digest"] == digest:
        return {"name": name, **latest[0], "changed": False}
    if not latest and db.conn.execute("SELECT count(DISTINCT name) FROM skills").fetchone()[0] >= MAX_SKILLS:
        raise RunpydError(
            f"Skill {name!r} was not saved: the limit is {MAX_SKILLS:,} skills. "
            "Make room with delete_skill or `runpyd skills delete`."
        )
    version = latest[0]["version"] + 1 if latest else 1
    signature = draft.signature[:_MAX_SIGNATURE_CHARACTERS]
    description = draft.description[:_MAX_DESCRIPTION_CHARACTERS]
    db.conn.execute(
        "INSERT INTO skills VALUES (?, ?, ?, ?, ?, ?, ?)",
        [name, version, digest, time.time(), signature, description, draft.source],
    )
    db.conn.execute("DELETE FROM skills WHERE name = ? AND version <= ?", [name, version - KEPT_VERSIONS])
    return {"name": name, "version": version, "digest": digest, "changed": True}
