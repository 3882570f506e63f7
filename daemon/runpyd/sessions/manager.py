"""Finds, creates and ends sessions. Only those that are in use are held in memory."""

import asyncio
import contextlib
import re
import secrets
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

from runpyd.caller import Caller
from runpyd.errors import RunpydError
from runpyd.sessions.reach import Reach
from runpyd.sessions.run import RunRequest, RunResult, Watcher, describe_writes
from runpyd.sessions.services import Services
from runpyd.sessions.session import Session
from runpyd.tasks import Tasks

_Key = tuple[str, str]
_MINTED = re.compile(r"s-[0-9a-f]{12}")


class Sessions:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._live: dict[_Key, Session] = {}
        self._callers: Counter[_Key] = Counter()
        # Loading and removing a session both wait for the database, and must not cross.
        self._changing: dict[_Key, asyncio.Event] = {}
        self._tasks = Tasks()
        self._closed = False
        services.pool.on_pressure = self._give_way

    async def run(self, request: RunRequest, caller: Caller, watcher: Watcher) -> RunResult:
        """Every failure comes back as a result."""
        try:
            if request.servers:
                Reach(self._services, caller, None, request.servers)
        except RunpydError as error:
            return RunResult("validation_error", error=f"`servers`: {error}")
        name = request.session or caller.session
        if not (name or request.code.strip()):
            return RunResult(
                "validation_error", error="`code` is empty. To wait for a background run, give its `session`."
            )
        key = (str(caller.project or ""), name or f"s-{secrets.token_hex(6)}")
        temporary = not name or bool(_MINTED.fullmatch(name)) or (caller.temporary and name == caller.session)
        self._callers[key] += 1
        try:
            session = await self._open(key, temporary, expected=bool(name and _MINTED.fullmatch(name)))
            result = await session.call(request, caller, watcher)
        except RunpydError as error:
            return RunResult("error", error=str(error))
        finally:
            self._callers -= Counter([key])
            if (live := self._live.get(key)) and live.unused:
                self._forget(live)
        result.session = None if name else key[1]
        return result

    def end_soon(self, caller: Caller) -> None:
        """A client has left. A session that only it knew of goes with it."""

        async def end(key: _Key) -> None:
            with contextlib.suppress(RunpydError):
                # A client can claim that any name is temporary. What counts is how the session was made.
                if (record := await self._services.session_store.find(*key)) and record.temporary:
                    await self.delete(*key)

        if caller.temporary and caller.session and not self._closed:
            self._tasks.spawn(end((str(caller.project or ""), caller.session)))

    def cancel(self, project: str, name: str) -> int:
        session = self._live.get((project, name))
        return session.stop_runs("cancelled") if session else 0

    async def delete(self, project: str, name: str, recreate: bool = False) -> None:
        store = self._services.session_store
        async with self._exclusively((project, name)):
            if session := self._live.pop((project, name), None):
                await session.close(keep_state=False)
            if not (record := await store.find(project, name)):
                raise RunpydError(
                    f"There is no session {name!r} in this project. See `runpyd sessions`, and --project."
                )
            self._services.upstreams.end_session(record.id)
            self._services.approvals.end_session(record.id)
            await store.delete(record.id)
            if recreate:
                record = await store.create(project, name, record.temporary, self.ids_in_use())
                record.notices = ["The user reset this session: its variables and files are gone."]
                await store.save(record, "notices")

    async def summaries(self) -> list[dict[str, Any]]:
        states = {session.record.id: session.state for session in self._live.values()}
        return [
            {"state": states.get(row.pop("id"), "saved"), **row, "temporary": bool(row["temporary"])}
            for row in await self._services.session_store.summaries()
        ]

    def ids_in_use(self) -> set[int]:
        return {session.record.id for session in self._live.values()}

    async def close(self) -> None:
        self._closed = True
        await self._tasks.wait()
        await asyncio.gather(*(session.close(keep_state=True) for session in list(self._live.values())))

    async def _open(self, key: _Key, temporary: bool, expected: bool) -> Session:
        async with self._exclusively(key):
            if key not in self._live and not self._closed:
                store = self._services.session_store
                found = await store.find(*key)
                record = found or await store.create(*key, temporary, self.ids_in_use())
                session = Session(self._services, record, self._forget)
                if expected and not found:
                    session.tell_next_caller(
                        f"Session {key[1]} had expired or never existed, so it starts empty."
                    )
                await self._report_lost_run(session)
                self._live[key] = session
            if self._closed:
                raise RunpydError("The daemon is stopping. Nothing was run.")
            return self._live[key]

    async def _report_lost_run(self, session: Session) -> None:
        record = session.record
        if not record.last_run:
            return
        for run in await self._services.journal.runs(id=record.last_run, status="lost"):
            calls = [
                (f"{call['server']}.{call['tool']}", call["outcome"])
                for call in run["calls"]
                if call["writes"]
            ]
            ending = f"The daemon was killed while cell {record.cells} ran."
            session.tell_next_caller(f"{ending} {describe_writes(calls) or 'That cell had made no writes.'}")
            record.last_run = None
            self._services.session_store.save(record, "last_run")

    @contextlib.asynccontextmanager
    async def _exclusively(self, key: _Key) -> AsyncIterator[None]:
        while key in self._changing:
            await self._changing[key].wait()
        self._changing[key] = asyncio.Event()
        try:
            yield
        finally:
            self._changing.pop(key).set()

    def _forget(self, session: Session) -> None:
        key = (session.record.project, session.record.name)
        if self._live.get(key) is session and not self._callers[key]:
            del self._live[key]

    def _give_way(self, count: int) -> None:
        leaving = sum(session.hibernating for session in self._live.values())
        idle = sorted(
            (each for each in self._live.values() if each.can_give_way), key=lambda each: each.used_at
        )
        for session in idle[: max(0, count - leaving)]:
            session.hibernate(urgent=True)
