"""One sandbox as a source and sink of frames. It boots the kernel, which travels over the same stream."""

import asyncio
import contextlib
import functools
import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from runpyd.compact_json import compact_json
from runpyd.sandbox.backend import Backend, SandboxError, SandboxProcess
from runpyd.sandbox.packages.target import Target
from runpyd.settings import Settings
from runpyd_runtime import wire
from runpyd_runtime.wire import Frame, Kind, Splitter, WireError

log = logging.getLogger(__name__)

_BOOT_SECONDS = 60

Listener = Callable[[Frame], Awaitable[None]]


class Sandbox:
    def __init__(self, process: SandboxProcess, backend: Backend) -> None:
        self.backend = backend
        self.target = Target("", "", "", "")
        # The project that it serves, once it does.
        self.project = ""
        # The set of packages that it imports from, or why it has none: its project's, and under "" the daemon's.
        self.package_sets: dict[str, str] = {}
        self.package_problems: dict[str, str] = {}
        self.sets_present: set[str] = set()
        self.sets_used: set[str] = set()
        self._sets_told: dict[str, str] = {}
        # The limits for which the kernel fell back on resource limits.
        self.fallbacks: list[str] = []
        # It may raise WireError, which ends the sandbox.
        self.listener: Listener = self._expect_ready
        # Resolves when no more frames will come, with the fault if the sandbox broke the protocol.
        self.ended: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._process = process
        self._ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._reader = asyncio.create_task(self._read())

    @classmethod
    async def start(cls, backend: Backend, settings: Settings) -> "Sandbox":
        sources = _runtime_sources()
        boot = sources["runpyd_runtime/boot.py"].encode()
        enforced = [name for name, how in backend.limits().items() if how]
        limits = {"memory": settings.memory, "pids": settings.pids, "enforced": enforced}
        program = f"import sys;exec(sys.stdin.buffer.read({len(boot)}))"
        sandbox = cls(await backend.launch(["-I", "-X", "utf8", "-c", program]), backend)
        try:
            await sandbox._write(boot + json.dumps({"sources": sources, "limits": limits}).encode() + b"\n")
            outcomes: list[asyncio.Future[Any]] = [sandbox._ready, sandbox.ended]
            await asyncio.wait(outcomes, timeout=_BOOT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if sandbox._ready.done():
                return sandbox
        except BaseException:
            await asyncio.shield(sandbox.destroy())
            raise
        silent = not sandbox.ended.done()
        await sandbox.destroy()
        said = sandbox._process.stderr_tail().strip()[-600:]
        reason = said or (f"no answer in {_BOOT_SECONDS} s" if silent else "it exited without a message")
        raise SandboxError(f"Python did not start in the sandbox: {reason}")

    async def send(self, kind: Kind, body: Mapping[str, Any] | None = None, blob: bytes = b"") -> None:
        """Raises WireError for a frame that is too large. That the sandbox is gone shows in `ended`."""
        sets = self.package_sets
        # A reply brings a change too, so that the cell which installs a package can import it.
        if (sets and kind in (Kind.RUN, Kind.RESTORE)) or (kind is Kind.REPLY and sets != self._sets_told):
            names = [sets[project] for project in sorted(sets, reverse=True)]
            data = wire.encode(kind, {**(body or {}), "packages": names}, blob, compact_json)
            self.sets_used.update(names)
            self._sets_told = dict(sets)
        else:
            data = wire.encode(kind, body, blob, compact_json)
        await self._write(data)

    async def destroy(self) -> None:
        self._reader.cancel()
        self._end(None)
        await self._process.destroy()

    async def _write(self, data: bytes) -> None:
        if not self.ended.done():
            with contextlib.suppress(ConnectionError):
                await self._process.write(data)

    async def _read(self) -> None:
        splitter = Splitter()
        try:
            while data := await self._process.read():
                for frame in splitter.feed(data):
                    await self.listener(frame)
                    # Buffered reads never suspend, and a flood must not starve the other sessions.
                    await asyncio.sleep(0)
        except WireError as error:
            self._end(str(error))
        except Exception:
            log.exception("A sandbox's frame could not be handled")
            self._end("a frame could not be handled")
        finally:
            self._end(None)

    async def _expect_ready(self, frame: Frame) -> None:
        if frame.kind is not Kind.READY or self._ready.done():
            raise WireError("the kernel ended before it was used")
        body = frame.body()
        self.target = Target(*(str(body[name]) for name in ("python", "flavour", "machine", "libc")))
        self.fallbacks, self.sets_present = list(body["fallbacks"]), set(map(str, body["package_sets"]))
        self._ready.set_result(None)

    def _end(self, fault: str | None) -> None:
        if not self.ended.done():
            self.ended.set_result(fault)


@functools.cache
def _runtime_sources() -> dict[str, str]:
    package = Path(wire.__file__).parent
    return {
        path.relative_to(package.parent).as_posix(): path.read_text("utf-8") for path in package.rglob("*.py")
    }
