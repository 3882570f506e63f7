"""Drives the kernel in one sandbox: sends it jobs, routes its frames, and stops it in escalating steps."""

import asyncio
import signal
import time
from collections.abc import Callable, Mapping
from typing import Any

from runpyd.errors import RunpydError
from runpyd.sandbox.channel import Sandbox
from runpyd.sessions.checkpoints import Checkpointer
from runpyd.sessions.requests import Handlers, Requests
from runpyd.sessions.run import Run
from runpyd.sessions.services import Services
from runpyd.settings import MIB
from runpyd.tasks import Tasks, finishes_within
from runpyd_runtime.wire import OUT_OF_MEMORY_STATUS, Frame, Kind, WireError

_INTERRUPT_SECONDS = 2.0
_REPEAT_SECONDS = 0.1
_SHORTEST_WAIT = 0.02


class KernelDiedError(RunpydError):
    """The sandbox is of no more use."""


class Kernel:
    def __init__(self, sandbox: Sandbox, checkpointer: Checkpointer, services: Services) -> None:
        self.sandbox, self.checkpointer = sandbox, checkpointer
        self.requests = Requests(sandbox, services.redactor)
        # Resolves with the cause of death, as a sentence.
        self.died: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.lost_from_outside = False
        # The digests that the next cell must know. They are sent only when the mapping is another one.
        self.skills: Mapping[str, str] = {}
        self._memory_limit, self._fairness = services.settings.memory, services.fairness
        self._private = services.settings.private
        self._run: Run | None = None
        self._done: asyncio.Future[dict[str, Any]] | None = None
        self._servers: object = None
        self._skills: object = None
        self._tasks = Tasks()
        sandbox.listener = self._receive
        sandbox.ended.add_done_callback(self._on_ended)

    async def run_cell(
        self, run: Run, cell: int, servers: object, handlers: Handlers, on_stopping: Callable[[], None]
    ) -> dict[str, Any]:
        """The kernel's report. If `run` is stopped or passes its limit, the cell is interrupted first."""
        self._run = run
        try:
            done = self._start(
                Kind.RUN,
                {"cell": cell, "code": run.request.code, "file": run.request.file},
                servers,
                handlers,
            )
            # In a loop, since the clock stops while a call waits for a person.
            while not await self._wait([done, run.stopping], max(run.seconds_left(), _SHORTEST_WAIT)):
                if run.seconds_left() <= 0:
                    run.stop("timeout")
            if not (done.done() or self.died.done()):
                await self._interrupt(done, on_stopping)
            return self._report(done)
        finally:
            self._run = self.requests.handlers = None

    async def restore(
        self, body: Mapping[str, Any], servers: object, handlers: Handlers, deadline: Callable[[], float]
    ) -> dict[str, Any]:
        """What is printed meanwhile is dropped. `deadline` may move on as the restore makes progress."""
        try:
            done = self._start(Kind.RESTORE, body, servers, handlers)
            while not await self._wait([done], deadline() - time.monotonic()):
                if time.monotonic() >= deadline():
                    self._die("Restoring the session hung.")
            return self._report(done)
        finally:
            self.requests.handlers = None

    async def close(self) -> None:
        self._die("The sandbox was released.")
        await self._tasks.cancel()
        await self.checkpointer.close()
        await self.requests.close()

    def _start(
        self, kind: Kind, body: Mapping[str, Any], servers: object, handlers: Handlers
    ) -> asyncio.Future[dict[str, Any]]:
        if servers != self._servers:
            body, self._servers = {**body, "servers": servers, "private": self._private}, servers
        if self.skills is not self._skills:
            body, self._skills = {**body, "skills": self.skills}, self.skills
        self.checkpointer.cell_started()
        self.requests.handlers = handlers
        self._done = asyncio.get_running_loop().create_future()
        # In a task, like each write here: a sandbox that does not read must not stop the clock.
        self._tasks.spawn(self.sandbox.send(kind, body))
        return self._done

    async def _interrupt(self, done: asyncio.Future[Any], on_stopping: Callable[[], None]) -> None:
        deadline = time.monotonic() + _INTERRUPT_SECONDS
        # The interrupt goes first, so that the code sees it and not the errors of its cancelled calls.
        await finishes_within(_REPEAT_SECONDS, self._tasks.spawn(self.sandbox.send(Kind.INTERRUPT)))
        on_stopping()
        while not await self._wait([done], _REPEAT_SECONDS):
            if time.monotonic() >= deadline:
                self._die("The code would not stop, so its sandbox was killed.")
            else:
                self._tasks.spawn(self.sandbox.send(Kind.INTERRUPT))

    async def _wait(self, futures: list[asyncio.Future[Any]], seconds: float) -> bool:
        finished, _ = await asyncio.wait(
            [*futures, self.died], timeout=seconds, return_when=asyncio.FIRST_COMPLETED
        )
        return bool(finished)

    def _report(self, done: asyncio.Future[dict[str, Any]]) -> dict[str, Any]:
        if not done.done():
            raise KernelDiedError(self.died.result())
        return done.result()

    async def _receive(self, frame: Frame) -> None:
        if self._run and frame.kind is not Kind.DONE:
            await self._fairness.give_way(self._run)
        match frame.kind:
            case Kind.STDOUT | Kind.STDERR:
                if self._run:
                    await self._run.add_output(frame.kind.name.lower(), frame.blob)
            case Kind.DISPLAY:
                if self._run:
                    self._run.add_image(str(frame.body().get("mime_type")), frame.blob)
            case Kind.REQUEST | Kind.CANCEL:
                await self.requests.receive(frame)
            case Kind.CHUNK | Kind.SAVED:
                await self.checkpointer.receive(frame)
            case Kind.DONE if self._done and not self._done.done():
                self._done.set_result(frame.body())
                self.requests.handlers = None
            case Kind.EXITED:
                self._die(self._describe_exit(frame.body()))
            case _:
                raise WireError(f"a {frame.kind.name} frame came out of turn")

    def _on_ended(self, ended: asyncio.Future[str | None]) -> None:
        self.checkpointer.abandon()
        self.lost_from_outside = not (self.died.done() or ended.result())
        lost = "The sandbox was killed from outside, ran out of memory, or lost its engine."
        self._die(self._describe_exit({"fault": ended.result()}) if ended.result() else lost)

    def _die(self, cause: str) -> None:
        if not self.died.done():
            self.died.set_result(cause)

    def _describe_exit(self, cause: Mapping[str, Any]) -> str:
        status = cause.get("status")
        limit = f"The limit is {self._memory_limit // MIB} MiB (RUNPYD_MEMORY); work on less at a time."
        if not isinstance(status, int):
            return f"The sandbox was ended because it broke the protocol: {cause.get('fault')!s:.200}."
        if status == OUT_OF_MEMORY_STATUS:
            return f"Python ran out of memory. {limit}"
        if status == -signal.SIGKILL:
            return (
                f"Python was killed (SIGKILL), which almost always means that it ran out of memory. {limit}"
            )
        if -status in set(signal.Signals):
            return f"Python crashed: {signal.strsignal(-status)} ({signal.Signals(-status).name})."
        return f"Python exited with status {status}, as os._exit does."
