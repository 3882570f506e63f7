"""Runs one script in a sandbox that serves nothing else. The files travel over its stream, and it can ask nothing."""

import asyncio
import signal
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from runpyd.errors import RunpydError
from runpyd.sandbox.channel import Sandbox
from runpyd.settings import MIB
from runpyd.tasks import finishes_within
from runpyd_runtime.wire import Frame, Kind, WireError

# Of each end of each stream.
_KEPT_BYTES = MIB
_LAST_WORDS_SECONDS = 2

# Paths in the workspace with their contents. A folder has none.
Files = Sequence[tuple[str, bytes | None]]


@dataclass(frozen=True)
class Script:
    # One of the two.
    path: str | None
    code: str | None
    args: Sequence[str]
    working_dir: str


class ScriptRun:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._streams = {Kind.STDOUT: _Ends(), Kind.STDERR: _Ends()}
        self._outcome: asyncio.Future[dict[str, Any]] = asyncio.get_running_loop().create_future()
        sandbox.listener = self._receive
        sandbox.ended.add_done_callback(lambda _: self._finish({}))

    async def copy(self, files: Files) -> None:
        entries = [(path, None if content is None else len(content)) for path, content in files]
        await self._sandbox.send(Kind.FILES, {"entries": entries}, b"".join(each or b"" for _, each in files))

    async def start(self, script: Script) -> None:
        await self._sandbox.send(Kind.RUN, {"script": asdict(script)})

    async def exit_code(self, seconds: float) -> int | None:
        """Negative for a signal, and None if the time ran out. Whoever releases the sandbox ends what is left."""
        if not await finishes_within(seconds, self._outcome):
            # Only so that its last output arrives.
            await self._sandbox.send(Kind.INTERRUPT)
            await finishes_within(_LAST_WORDS_SECONDS, self._outcome)
            return None
        outcome = self._outcome.result()
        if "error" in outcome:
            raise RunpydError(f"{outcome['error']!s:.500}")
        # Without one, the sandbox died around it, as when memory runs out.
        code = outcome.get("exit_code")
        return code if isinstance(code, int) else -signal.SIGKILL.value

    def output(self) -> tuple[str, str]:
        return self._streams[Kind.STDOUT].text(), self._streams[Kind.STDERR].text()

    async def _receive(self, frame: Frame) -> None:
        if frame.kind in self._streams:
            self._streams[frame.kind].add(frame.blob)
        elif frame.kind in (Kind.DONE, Kind.EXITED):
            self._finish(frame.body())
        else:
            raise WireError(f"a {frame.kind.name} frame came from a script")

    def _finish(self, outcome: dict[str, Any]) -> None:
        if not self._outcome.done():
            self._outcome.set_result(outcome)


class _Ends:
    def __init__(self) -> None:
        self._kept = bytearray()
        self._omitted = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - 2 * _KEPT_BYTES) > 0:
            del self._kept[_KEPT_BYTES : _KEPT_BYTES + excess]
            self._omitted += excess

    def text(self) -> str:
        gap = f"\n[... {self._omitted:,} bytes omitted ...]\n".encode() if self._omitted else b""
        return (self._kept[:_KEPT_BYTES] + gap + self._kept[_KEPT_BYTES:]).decode(errors="replace")
