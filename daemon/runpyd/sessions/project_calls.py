"""What the broker does besides for a call to the built-in server: vetting, the rule for reading, and clocks."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from runpyd.policy import PolicyError
from runpyd.sandbox.channel import Sandbox
from runpyd.sessions.gate import Gate
from runpyd.sessions.reach import speaking_of
from runpyd.sessions.run import Run
from runpyd.store.journal import Decision
from runpyd.toolbox.calling_cell import CallingCell, calling_cell
from runpyd.toolbox.files import read_file
from runpyd.toolbox.server import ToolboxConnection
from runpyd.upstream.catalog import Source
from runpyd.upstream.tools import Tool


class ProjectCalls:
    def __init__(self, gate: Gate, run: Run, sandbox: Sandbox | None) -> None:
        self._gate, self._run, self._sandbox = gate, run, sandbox
        self._seconds_used: defaultdict[str, float] = defaultdict(float)

    async def admit(
        self, source: Source, tool: Tool, arguments: dict[str, Any]
    ) -> tuple[dict[str, Any], Decision]:
        """As the gate does, and gives the arguments to send."""
        assert isinstance(source.connection, ToolboxConnection)
        calling_cell.set(CallingCell(self._sandbox, self._run.note, self._clock_stopped))
        path = source.connection.path_read(tool.name, arguments)
        asked = path and await self._admit_reading(source, tool, path)
        with speaking_of(source.entry.name):
            arguments = await source.connection.vet(tool.name, arguments)
        decision = await self._gate.admit(source, tool, arguments)
        return arguments, "approved" if asked else decision

    async def _admit_reading(self, source: Source, tool: Tool, path: str) -> bool:
        """Another tool is no way round the rule for read_file. Says whether that took an approval."""
        reader = (await source.connection.tools()).find(read_file.__name__)
        assert reader
        # A write's vetting reads the file before its own question is put.
        asks_anyway = self._gate.check(source, tool) and not tool.writes
        try:
            if not self._gate.check(source, reader) or asks_anyway:
                return False
            await self._gate.admit(source, reader, {"path": path, "for": tool.name})
        except PolicyError as error:
            raise type(error)(f"{tool.name} would read the project's files. {error}") from None
        return True

    @contextlib.contextmanager
    def _clock_stopped(self, kind: str, allowance: float) -> Iterator[None]:
        """The allowance is what keeps a loop of such calls from running for ever."""
        began, left = time.monotonic(), allowance - self._seconds_used[kind]
        with contextlib.ExitStack() as stopped:
            if left > 0:
                stopped.enter_context(self._run.clock_stopped())
                stopped.callback(asyncio.get_running_loop().call_later(left, stopped.close).cancel)
            try:
                yield
            finally:
                # Calls that overlap share their seconds.
                until_now = allowance - left + time.monotonic() - began
                self._seconds_used[kind] = max(self._seconds_used[kind], until_now)
