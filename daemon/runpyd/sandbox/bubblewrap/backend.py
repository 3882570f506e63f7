"""Launches sandboxes with bubblewrap."""

import asyncio
import contextlib
import os
import platform
import re
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from runpyd.sandbox.backend import PACKAGES, Report, SandboxError, Shelf
from runpyd.sandbox.bubblewrap import cgroups, command
from runpyd.sandbox.bubblewrap.seccomp import build_filter
from runpyd.sandbox.bubblewrap.shelf import open_shelf, shelf_folder
from runpyd.settings import Settings
from runpyd.tail import Tail
from runpyd.tasks import finishes_within

_OLDEST_VERSION = (0, 7)  # The first that can limit the size of a tmpfs.
_NAMESPACE_ADVICE = (
    "bubblewrap needs unprivileged user namespaces. Allow them (on Ubuntu, with an AppArmor profile for "
    "bwrap), or start Docker or Podman."
)


class BubblewrapBackend:
    name = "bubblewrap"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cgroups = cgroups.Cgroups(settings)
        self._filter = build_filter(platform.machine())
        self._bwrap: str | None = None

    async def prepare(self, report: Report) -> None:
        if self._bwrap:
            return
        if sys.platform != "linux" or not self._filter:
            raise SandboxError("it needs Linux on x86_64 or aarch64. Start Docker or Podman.")
        if os.geteuid() == 0 and "0" in command.user_and_group(self._settings):
            raise SandboxError("it will not run code as the host's root. Unset RUNPYD_CONTAINER_USER.")
        if not (found := shutil.which("bwrap")):
            raise SandboxError("bwrap is not on PATH. Install the bubblewrap package.")
        asked = await asyncio.create_subprocess_exec(found, "--version", stdout=asyncio.subprocess.PIPE)
        version = (await asked.communicate())[0].decode(errors="replace").strip()
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_VERSION:
            raise SandboxError(f"{version or found} is too old. Install bubblewrap 0.7 or newer.")
        await asyncio.to_thread(self._cgroups.probe)
        self._bwrap = os.path.realpath(found)

    async def launch(self, python_arguments: Sequence[str]) -> "BubblewrapProcess":
        assert self._bwrap
        assert self._filter
        with contextlib.ExitStack() as descriptors:
            # A pipe, since not every build of Python has memfd_create.
            filter_fd, source_fd = os.pipe()
            descriptors.callback(os.close, filter_fd)
            with open(source_fd, "wb") as source:
                source.write(self._filter)
            packages, as_root = str(shelf_folder(self._settings.state)), os.geteuid() == 0
            options = command.walls(self._settings, filter_fd, PACKAGES if as_root else packages)
            program = [str(command.PYTHON), *python_arguments]
            if as_root:
                inner = [self._bwrap, *options, *program]
                options, program = command.as_real_user(self._settings, self._bwrap, packages, inner)
            # bubblewrap waits for its options on this pipe, which leaves time to put it in its cgroups.
            options_fd, release_fd = os.pipe()
            descriptors.callback(os.close, options_fd)
            descriptors.callback(os.close, release_fd)
            try:
                child = await asyncio.create_subprocess_exec(
                    *(self._bwrap, "--args", str(options_fd), *program),
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=asyncio.subprocess.PIPE,
                    pass_fds=(filter_fd, options_fd),
                    env={},
                    cwd="/",
                    start_new_session=True,
                    limit=2**18,
                )
            except OSError as error:
                raise SandboxError(f"{self._bwrap} could not be started: {error}") from None
            process = BubblewrapProcess(child, self._cgroups)
            try:
                await asyncio.shield(process.confined)
                os.write(release_fd, b"".join(os.fsencode(option) + b"\0" for option in options))
            except BaseException as error:
                await asyncio.shield(process.destroy())
                if isinstance(error, OSError):
                    raise SandboxError(f"a sandbox could not be put in its cgroup: {error}") from None
                raise
        return process

    def shelf(self) -> contextlib.AbstractAsyncContextManager[Shelf]:
        return open_shelf(self._settings.state)

    def limits(self) -> dict[str, str | None]:
        user = f"user {command.user_and_group(self._settings)[0]}"
        return {
            **{limit: self._cgroups.method(limit) for limit in ("memory", "pids", "cpus")},
            "network": "a network namespace with loopback only",
            "filesystem": "read-only mounts and sized tmpfs",
            "privileges": f"{user}, no capabilities, no new privileges, seccomp filter",
        }

    async def rest(self) -> None:
        """Nothing runs while there is no sandbox."""

    async def close(self) -> None:
        """Each sandbox cleans up after itself."""


class BubblewrapProcess:
    def __init__(self, child: asyncio.subprocess.Process, groups: cgroups.Cgroups) -> None:
        self.confined: asyncio.Future[list[Path]] = asyncio.create_task(
            asyncio.to_thread(groups.confine, child.pid)
        )
        self._child = child
        self._tail = Tail()
        self._stderr_reader = asyncio.create_task(self._read_stderr())
        self._destruction: asyncio.Task[None] | None = None

    async def read(self) -> bytes:
        assert self._child.stdout
        return await self._child.stdout.read(2**18)

    async def write(self, data: bytes) -> None:
        assert self._child.stdin
        self._child.stdin.write(data)
        await self._child.stdin.drain()

    def stderr_tail(self) -> str:
        said = str(self._tail)
        refused = re.search(r"bwrap: .*(namespace|uid map|RTM_NEWADDR)", said)
        return f"{said}\n{_NAMESPACE_ADVICE}" if refused else said

    async def destroy(self) -> None:
        self._destruction = self._destruction or asyncio.create_task(self._destroy())
        await asyncio.shield(self._destruction)

    async def _destroy(self) -> None:
        assert self._child.stdin
        if not self._child.stdin.is_closing():
            self._child.stdin.transport.abort()
        # Process 1 exits on that end of input, and each parent reaps its child. Killing would leave orphans.
        exited = asyncio.create_task(self._drain_and_wait())
        if not await finishes_within(0.3, exited):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
            await finishes_within(5, exited)
        exited.cancel()
        await finishes_within(1, self._stderr_reader)
        with contextlib.suppress(OSError):
            await asyncio.to_thread(cgroups.remove, await self.confined)

    async def _drain_and_wait(self) -> None:
        await asyncio.sleep(0)  # Lets a cancelled reader leave `read`.
        while await self.read():
            pass
        await self._child.wait()

    async def _read_stderr(self) -> None:
        assert self._child.stderr
        while data := await self._child.stderr.read(2**16):
            self._tail.add(data)
