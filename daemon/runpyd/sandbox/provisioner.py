"""Starts sandboxes on the first backend that works, and says how its limits are enforced."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any

from runpyd.sandbox.backend import Backend, Report, SandboxError
from runpyd.sandbox.channel import Sandbox
from runpyd.sandbox.packages.manager import Packages
from runpyd.settings import MIB, Settings

log = logging.getLogger(__name__)

_FALLBACKS = {"memory": "RLIMIT_DATA, per process, with single-threaded BLAS", "pids": "RLIMIT_NPROC"}


def backends_for(settings: Settings) -> list[Backend]:
    from runpyd.sandbox.bubblewrap import BubblewrapBackend

    backends: list[Backend] = []
    for engine in ("podman", "docker"):
        if settings.runtime in ("auto", engine):
            # Imported here: aiodocker is slow to load, and a bubblewrap daemon has no use for it.
            from runpyd.sandbox.containers import ContainerBackend

            backends.append(ContainerBackend(settings, engine))
    if settings.runtime in ("auto", "bubblewrap"):
        backends.append(BubblewrapBackend(settings))
    return backends


class Provisioner:
    def __init__(self, settings: Settings, candidates: Sequence[Backend]) -> None:
        # The backend in use, or the one being tried.
        self.backend: Backend | None = None
        # What preparing is busy with, or why no backend works.
        self.progress: str | None = None
        self.problem: str | None = None
        self.watchers: set[Report] = set()
        self.packages = Packages(settings.state)
        self._settings, self._candidates = settings, candidates
        self._proven: Backend | None = None
        self._choosing = asyncio.Lock()
        self._passed_over: dict[str, str] = {}
        self._python: str | None = None
        self._fallbacks: list[str] = []

    async def start_sandbox(self) -> Sandbox:
        sandbox = await self._start()
        said: str | None = None

        def report(line: str) -> None:
            nonlocal said
            self._report(said := line)

        try:
            await self.packages.supply(sandbox, report)
        except BaseException:
            await asyncio.shield(sandbox.destroy())
            raise
        finally:
            if self.progress == said:
                self.progress = None
        return sandbox

    async def _start(self) -> Sandbox:
        if backend := self._proven:
            try:
                return await Sandbox.start(backend, self._settings)
            except SandboxError as error:
                log.warning("%s failed to start a sandbox: %s", backend.name, error)
                self._proven = None
        async with self._choosing:
            if not self._proven:
                return await self._choose()
        return await Sandbox.start(self._proven, self._settings)

    async def _choose(self) -> Sandbox:
        self._passed_over = {}
        for backend in self._candidates:
            self.backend = backend
            try:
                await backend.prepare(self._report)
                sandbox = await Sandbox.start(backend, self._settings)
            except SandboxError as error:
                log.info("%s is not usable: %s", backend.name, error)
                self._passed_over[backend.name] = str(error)
                continue
            finally:
                self.progress = None
            log.info("Sandboxes run on %s, with Python %s", backend.name, sandbox.target.python)
            self._proven, self.problem = backend, None
            self._python, self._fallbacks = sandbox.target.python, sandbox.fallbacks
            return sandbox
        self.backend = None
        reasons = "".join(f"\n- {name}: {reason}" for name, reason in self._passed_over.items())
        self.problem = f"No sandbox is available, and code never runs without one.{reasons}"
        raise SandboxError(self.problem)

    def _report(self, line: str) -> None:
        log.info("%s", line)
        self.progress = line
        for watcher in self.watchers:
            watcher(line)

    def describe(self) -> dict[str, Any]:
        return {
            "backend": self.backend.name if self.backend else None,
            "python": self._python,
            "preparing": self.progress,
            "problem": self.problem,
            "passed_over": self._passed_over,
            "limits": self._limits(self.backend) if self.backend and self._python else {},
        }

    def _limits(self, backend: Backend) -> dict[str, Any]:
        settings = self._settings
        values = {
            "memory": f"{settings.memory // MIB} MiB",
            "pids": str(settings.pids),
            "cpus": f"{settings.cpus:g}" if settings.cpus else "no limit set",
            "network": "none",
            "filesystem": f"/tmp {settings.tmp_size // MIB} MiB, /workspace {settings.workspace_size // MIB} MiB",
            "privileges": "none",
        }
        methods = backend.limits()
        for name in _FALLBACKS:
            if name in self._fallbacks:
                methods[name] = _FALLBACKS[name]
            else:  # The kernel saw the limit in its cgroup.
                methods[name] = methods[name] or "cgroup"
        if not settings.cpus:
            methods["cpus"] = None
        return {
            name: {"limit": value, "enforced": bool(methods[name]), "how": methods[name] or "not enforced"}
            for name, value in values.items()
        }

    async def rest(self) -> None:
        async with self._choosing:
            if backend := self._proven:
                self._proven = None
                await backend.rest()

    async def close(self) -> None:
        for backend in self._candidates:
            await backend.close()
