"""Prepares a cell's calls to the built-in server for the broker. Installs and scripts have clocks of their own."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from runpyd.sandbox.channel import Sandbox
from runpyd.sessions.broker import Broker
from runpyd.sessions.reach import Reach, speaking_of
from runpyd.sessions.run import Run
from runpyd.toolbox import environment
from runpyd.toolbox.calling_cell import CallingCell, calling_cell
from runpyd.toolbox.server import Toolbox
from runpyd.upstream.config import built_in


class ProjectCalls:
    def __init__(self, toolbox: Toolbox, broker: Broker, reach: Reach, run: Run, sandbox: Sandbox) -> None:
        self._toolbox, self._broker, self._reach, self._run, self._sandbox = (
            toolbox,
            broker,
            reach,
            run,
            sandbox,
        )
        self._seconds_used: defaultdict[str, float] = defaultdict(float)

    async def call_tool(self, server: str, tool: str, arguments: dict[str, Any], raw: bool) -> Any:
        if (
            server.removeprefix("mcp_") == built_in.NAME
            and (source := self._reach.source(server)).entry.built_in
        ):
            calling_cell.set(CallingCell(self._sandbox, self._run.note, self._clock_stopped))
            found = (await source.connection.tools()).find(tool)
            if found and found.name == environment.install_dependencies.__name__:
                with speaking_of(built_in.NAME):
                    project = self._toolbox.context(self._run.caller, None).project
                arguments = await asyncio.to_thread(environment.spelled_out, project, arguments)
        return await self._broker.call_tool(server, tool, arguments, raw)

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
