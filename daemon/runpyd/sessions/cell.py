"""Runs one cell on a kernel, from its entry in the journal to the settling of its last call."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from runpyd.errors import RunpydError
from runpyd.manual import MANUAL
from runpyd.sessions.broker import Broker
from runpyd.sessions.kernel import Kernel, KernelDiedError
from runpyd.sessions.lookups import Lookups
from runpyd.sessions.outlines import Outlines
from runpyd.sessions.output import Output, shorten
from runpyd.sessions.reach import Reach
from runpyd.sessions.requests import Handlers
from runpyd.sessions.resources import Resources
from runpyd.sessions.restore import names_in
from runpyd.sessions.run import Run
from runpyd.sessions.services import Services
from runpyd.sessions.skills import SkillChanges
from runpyd.store.database import StoreError
from runpyd.store.sessions import SessionRecord

# After an exception, writes that are on their way get this long to say how they ended.
_SETTLE_SECONDS = 2
_JOURNAL_CHARACTERS = 4000


class Cell:
    def __init__(
        self, services: Services, record: SessionRecord, kernel: Kernel, run: Run, previous: Output | None
    ) -> None:
        self._services, self._record, self._kernel, self._run = services, record, kernel, run
        self._previous = previous
        self._older_requests = kernel.requests.pending()

    async def execute(self, reach: Reach) -> None:
        services, record, run = self._services, self._record, self._run
        run.started_at = time.monotonic()
        recorded = services.journal.begin_run(record, run.caller.client, run.request.code)
        run_id = record.last_run
        assert run_id
        broker = Broker(services, run, record, reach, self._kernel.sandbox)

        def cancel_calls() -> None:
            if awaited := sorted(+broker.awaited):
                run.notice(f"No answer had come from {', '.join(awaited):.300}.")
            broker.close()
            self._cancel_requests()

        self._kernel.skills = services.skills.digests
        try:
            report = await self._kernel.run_cell(
                run, record.cells, reach.listing(), self._handlers(broker, reach), cancel_calls
            )
        except KernelDiedError as death:
            self._finish(f"{death} The next call restores the session from its last checkpoint.")
        else:
            self._read(report)
        if run.status != "success":
            await self._settle(broker)
        shown = run.text(services.settings.max_output)
        kept = shorten(services.redactor.redact(shown), _JOURNAL_CHARACTERS)
        services.journal.end_run(
            run_id, self._journal_status(), run.duration_ms, run.output.size, kept, len(shown.encode())
        )
        for warning in reach.policy.problems():
            run.notice(warning)
        try:
            await recorded
        except StoreError as error:
            run.notice(f"This run is not in the journal. {error}")
        if "ModuleNotFoundError" in (run.error or ""):
            for reason in self._kernel.sandbox.package_problems.values():
                run.notice(reason)
        if problem := self._kernel.checkpointer.store_problem:
            run.notice(f"The session's state is not being saved. {problem}")

    def _handlers(self, broker: Broker, reach: Reach) -> Handlers:
        memory = self._services.memory
        return {
            **Lookups(self._services.catalog, reach, self._run).handlers(),
            **Outlines(self._services, reach).handlers(),
            **SkillChanges(self._services.skills).handlers(),
            **Resources(broker, self._run).handlers(),
            "call_tool": broker.call_tool,
            "manual": self._manual,
            "last_output": self._last_output,
            "memory.save": memory.save,
            "memory.swap": memory.swap,
            "memory.load": memory.load,
            "memory.exists": memory.exists,
            "memory.delete": memory.delete,
            "memory.list": memory.summaries,
        }

    async def _manual(self) -> str:
        return MANUAL

    async def _last_output(self) -> str:
        if self._previous is None and self._record.cells > 1:
            raise RunpydError("The previous call's output was not kept while the session had no sandbox.")
        return self._previous.text() if self._previous else ""

    def _read(self, report: Mapping[str, Any]) -> None:
        run = self._run
        if (names := names_in(report)) is not None:
            self._record.names = names
            self._services.session_store.save(self._record, "names")
        if isinstance(unawaited := report.get("unawaited"), list):
            run.notice(f"Never awaited, so never called: {', '.join(map(str, unawaited)):.300}. Add `await`.")
        if isinstance(pending := report.get("pending_tasks"), int):
            run.notice(
                f"{pending} unfinished asyncio task{'s' * (pending != 1)} will go on, and may call tools, during "
                "the next cell that awaits. Await or cancel them before you repeat their work."
            )
        if isinstance(code := report.get("exit_code"), int):
            run.exit_code = code % 256
        self._finish(None if report.get("error") is None else str(report["error"]))

    def _finish(self, error: str | None) -> None:
        run = self._run
        kept = "" if self._kernel.died.done() else " Variables are kept."
        match run.stopping.result() if run.stopping.done() else None:
            case "timeout":
                more = (
                    "" if run.request.background else " For longer work, raise `timeout` or set `background`."
                )
                run.finish("timeout", error, f"Timed out after {run.limit:g} s.{kept}{more}")
            case "cancelled":
                run.finish("error", error, f"Cancelled.{kept}")
            case "shutdown":
                run.finish("error", error, "Interrupted, because the daemon is stopping.")
            case _:
                run.finish("success" if error is None else "error", error)

    def _journal_status(self) -> str:
        return self._run.stopping.result() if self._run.stopping.done() else self._run.status

    async def _settle(self, broker: Broker) -> None:
        if (writes := broker.close()) and not self._run.stopping.done():
            await asyncio.wait(writes, timeout=_SETTLE_SECONDS)
        if cancelled := self._cancel_requests():
            await asyncio.wait(cancelled, timeout=0.5)

    def _cancel_requests(self) -> set[asyncio.Task[None]]:
        """Only this cell's: a task from an earlier cell may still be waiting for its answer."""
        own = self._kernel.requests.pending() - self._older_requests
        for task in own:
            if not task.cancelling():
                task.cancel()
        return own
