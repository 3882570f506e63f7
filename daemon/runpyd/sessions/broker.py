"""The one way from a cell to an upstream tool. It checks what may be called, and writes the journal."""

import asyncio
import contextlib
import functools
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from typing import Any

from runpyd.compact_json import compact_json
from runpyd.errors import RunpydError
from runpyd.policy import PolicyError
from runpyd.sandbox.channel import Sandbox
from runpyd.sessions.gate import Gate, UnansweredError
from runpyd.sessions.project_calls import ProjectCalls
from runpyd.sessions.reach import Reach, speaking_of
from runpyd.sessions.run import Run
from runpyd.sessions.services import Services
from runpyd.store.database import StoreError
from runpyd.store.journal import CallRecord, Decision
from runpyd.store.sessions import SessionRecord
from runpyd.upstream.catalog import Source
from runpyd.upstream.catalog.checks import undeclared
from runpyd.upstream.elicitation import Asker, current_asker
from runpyd.upstream.errors import OutcomeUnknownError, UpstreamError
from runpyd.upstream.normalization import normalized, prefixes_for
from runpyd.upstream.results import error_text, unwrap
from runpyd.upstream.tools import Tool

# Further calls of a run wait their turn.
CALLS_AT_ONCE = 256
# A loop that catches its refusals must not flush the rest of the journal.
_REFUSALS_JOURNALLED = 200


class Broker:
    def __init__(
        self, services: Services, run: Run, session: SessionRecord, reach: Reach, sandbox: Sandbox | None
    ) -> None:
        """For the run that the journal has just begun in this session. A host script's has no sandbox."""
        assert session.last_run
        self._journal, self._catalog = services.journal, services.catalog
        self._settings = services.settings
        self._run, self._run_id, self._reach = run, session.last_run, reach
        self._gate = Gate(services, reach.policy, run, session)
        self._project_calls = ProjectCalls(self._gate, run, sandbox)
        self._askers: dict[str, Asker] = {}
        self._refusals = 0
        self._turns = asyncio.Semaphore(CALLS_AT_ONCE)
        self._sent: set[asyncio.Task[Any] | None] = set()
        self._closed = False
        # How many calls of each tool are waiting for their server.
        self.awaited: Counter[str] = Counter()

    def close(self) -> set[asyncio.Task[Any]]:
        """Send nothing more. Returns the tasks of the writes that are already on their way."""
        self._closed = True
        return {task for task in self._sent if task}

    async def call_tool(self, server: str, tool: str, arguments: dict[str, Any], raw: bool) -> Any:
        source = self._reach.source(server)
        with speaking_of(source.entry.name):
            tools = await self._catalog.live_tools(source)
        if source.connection.take_restart():
            self._run.notice(f"Server {source.entry.name!r} had stopped answering, so it was restarted.")
        resolved = await self._reach.tool(source, tool, tools)
        label = f"{source.entry.name}.{resolved.name}"
        if source.denies(resolved):  # Before a slip in the arguments could show its signature.
            with self._journalling_refusal(source, resolved):
                self._gate.check(source, resolved)
        arguments = self._catalog.checked_arguments(source, resolved, arguments)
        for name in undeclared(arguments, resolved.input_schema):
            self._run.notice(f"{label} declares no argument {name!r:.80}. It may be ignored.")
        with self._journalling_refusal(source, resolved):
            if source.entry.built_in:
                arguments, decision = await self._project_calls.admit(source, resolved, arguments)
            else:
                decision = await self._gate.admit(source, resolved, arguments)
        name = source.entry.name
        current_asker.set(self._askers.setdefault(name, functools.partial(self._gate.relay_question, name)))
        async with self._turns:
            envelope = await self._send(source, resolved, arguments, decision)
        if raw:
            return envelope
        if envelope.get("isError"):
            raise RunpydError(f"{label}: {error_text(envelope)}")
        parts = normalized(unwrap(envelope), prefixes_for(source.entry.name, self._settings))
        self._catalog.learn(source, resolved, arguments, parts, envelope.get("structuredContent") is not None)
        return parts

    @contextlib.asynccontextmanager
    async def reading(self, server: str, helper: str, **arguments: Any) -> AsyncIterator[Source]:
        """A request for resources or prompts counts as a tool that reads, so that `vault/*` leaves no way round."""
        source, tool = self._reach.source(server), Tool(helper, helper, "", {}, None, {"readOnlyHint": True})
        with self._journalling_refusal(source, tool):
            call = self._new_record(source, tool, await self._gate.admit(source, tool, arguments))
        call.outcome, call.argument_bytes = "failed", _size(arguments)
        try:
            yield source
            call.outcome = "done"
        finally:
            self._finish_record(call)

    def _finish_record(self, call: CallRecord) -> None:
        call.duration_ms = round((time.time() - call.started_at) * 1000, 3)
        self._journal.record_call(self._run_id, call)

    @contextlib.contextmanager
    def _journalling_refusal(self, source: Source, tool: Tool) -> Iterator[None]:
        try:
            yield
        except PolicyError as error:
            self._refusals += 1
            if self._refusals <= _REFUSALS_JOURNALLED:
                call = self._new_record(
                    source, tool, "unanswered" if isinstance(error, UnansweredError) else "denied"
                )
                call.outcome = "failed"
                self._journal.record_call(self._run_id, call)
            raise

    def _new_record(self, source: Source, tool: Tool, decision: Decision) -> CallRecord:
        self._run.tool_calls += 1
        return CallRecord(
            self._run.tool_calls, source.entry.name, tool.name, tool.writes, time.time(), decision=decision
        )

    async def _send(
        self, source: Source, tool: Tool, arguments: dict[str, Any], decision: Decision
    ) -> dict[str, Any]:
        if self._closed:
            raise RunpydError("The call was not sent: its cell has stopped.")
        label = f"{source.entry.name}.{tool.name}"
        call = self._new_record(source, tool, decision)
        call.argument_bytes = _size(arguments)
        sent = False

        def on_sending() -> None:
            nonlocal sent
            sent = True
            self.awaited[label] += 1
            if tool.writes:
                self._sent.add(asyncio.current_task())
                self._run.writes[label, "unknown"] += 1

        try:
            if tool.writes:
                await self._journal.record_intent(self._run_id, call)
            with speaking_of(source.entry.name):
                envelope = await source.connection.call(
                    tool.name, arguments, source.entry.call_timeout, on_sending
                )
            call.outcome = "failed" if envelope.get("isError") else "done"
            call.result_bytes = _size(envelope.get("structuredContent") or envelope.get("content"))
            return envelope
        except StoreError as error:
            raise RunpydError(f"{label} was not called, because a write is recorded first. {error}") from None
        except OutcomeUnknownError as error:
            advice = f"\n{label} may have run: check before you call it again." if tool.writes else ""
            raise RunpydError(f"{error}{advice}") from None
        except PolicyError:  # The built-in server found the path off limits.
            call.outcome, call.decision = "failed", "denied"
            raise
        except UpstreamError:
            call.outcome = "failed"
            raise
        finally:
            self.awaited[label] -= sent
            if not sent:
                call.outcome = "failed"
            elif tool.writes:
                self._sent.discard(asyncio.current_task())
                self._run.writes[label, "unknown"] -= 1
                self._run.writes[label, call.outcome] += 1
            self._finish_record(call)


def _size(value: object) -> int:
    """As compact JSON in UTF-8."""
    return len(compact_json(value))
