"""Podman has no daemon. When its API is not being served, these start it, and stop only what they started."""

import asyncio
import contextlib
import json
import logging
import subprocess
from collections.abc import Mapping

from runpyd.sandbox.backend import Report, SandboxError
from runpyd.sandbox.containers.endpoints import Endpoint
from runpyd.sandbox.containers.socket_program import SocketProgram
from runpyd.state import StateDir

log = logging.getLogger(__name__)

_MACHINE_SECONDS = 180


class PodmanService:
    """On Linux: `podman system service`, on a socket in the state directory."""

    def __init__(self, state: StateDir, env: Mapping[str, str]) -> None:
        path = state.socket("podman")
        self._endpoint = Endpoint(f"unix://{path}")
        # Podman would take systemd's sockets, which are meant for the daemon, for its own.
        env = {name: value for name, value in env.items() if not name.startswith(("LISTEN_", "NOTIFY_"))}
        self._program = SocketProgram(
            ["podman", "system", "service", "--time=0", self._endpoint.url], path, env
        )

    async def start(self, report: Report) -> Endpoint:
        report("Starting Podman's API service")
        try:
            await self._program.start()
        except SandboxError as error:
            raise SandboxError(f"{error}. Check that `podman info` works.") from None
        return self._endpoint

    async def stop(self) -> None:
        await self._program.stop()


class PodmanMachine:
    """On macOS: the user's default virtual machine."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._started_here = False

    async def start(self, report: Report) -> Endpoint:
        try:
            machine = json.loads(await self._run("inspect"))[0]
            if machine["State"] == "stopped":
                report("Starting the Podman machine")
                self._started_here = True  # Set first, since a cancelled start may still boot it.
                await self._run("start")
                machine = json.loads(await self._run("inspect"))[0]
            return Endpoint(f"unix://{machine['ConnectionInfo']['PodmanSocket']['Path']}")
        except (ValueError, LookupError, TypeError):
            raise SandboxError(
                "`podman machine inspect` names no socket. Run `podman machine init`, or set CONTAINER_HOST."
            ) from None

    async def stop(self) -> None:
        if self._started_here:
            self._started_here = False
            try:
                await self._run("stop")
            except SandboxError as error:
                log.warning("%s", error)

    async def _run(self, action: str) -> bytes:
        pipe, null = subprocess.PIPE, subprocess.DEVNULL
        process = await asyncio.create_subprocess_exec(
            "podman", "machine", action, stdin=null, stdout=pipe, stderr=pipe, env=self._env
        )
        try:
            output, complaint = await asyncio.wait_for(process.communicate(), _MACHINE_SECONDS)
        except TimeoutError:
            raise SandboxError(f"`podman machine {action}` hangs. Run it yourself to see why.") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
        if process.returncode:
            raise SandboxError(
                f"`podman machine {action}` failed: {complaint.decode(errors='replace').strip()[-500:]}. "
                "If there is no machine yet, run `podman machine init`."
            )
        return output
