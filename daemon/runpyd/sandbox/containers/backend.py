"""Finds the engine, and keeps track of this daemon's containers on it."""

import asyncio
import hashlib
import json
import os
import shutil
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property, partial

from runpyd.sandbox.backend import PACKAGES, Report, SandboxError, SandboxProcess, Shelf
from runpyd.sandbox.containers.container import Container, remove_container
from runpyd.sandbox.containers.endpoints import HOST_VARIABLES, Endpoint, named_endpoints, usual_endpoints
from runpyd.sandbox.containers.engine import Engine
from runpyd.sandbox.containers.image import Image, obtain_image
from runpyd.sandbox.containers.limits import PROBE_ARGUMENTS, UNKNOWN_LIMITS, observe_limits
from runpyd.sandbox.containers.podman import PodmanMachine, PodmanService
from runpyd.sandbox.containers.volume import as_keeper, create_volume, remove_volume, upload_draft
from runpyd.sandbox.containers.walls import container_config
from runpyd.sandbox.packages.manifest import has_manifests
from runpyd.sandbox.packages.shelf import KeptShelf, keeper_arguments
from runpyd.settings import Settings
from runpyd.state import write_atomically

DAEMON_LABEL = "runpyd.daemon"
INSTALLATION_LABEL = "runpyd.installation"

_START_REMEDIES = {
    "docker": "Start Docker",
    "podman": "Run `systemctl --user start podman.socket` (on macOS `podman machine start`)",
}


class ContainerBackend:
    def __init__(self, settings: Settings, engine: str, env: Mapping[str, str] = os.environ) -> None:
        self.name = engine
        self._wanted = engine
        self._settings = settings
        self._env = env
        # Kept until `rest`, since an engine that is slow to answer may still be serving sandboxes.
        self._engines: dict[Endpoint, Engine] = {}
        self._own_podman: PodmanService | PodmanMachine | None = None
        self._prepared: tuple[Engine, Image] | None = None
        self._limits = UNKNOWN_LIMITS
        self._containers: dict[str, Container] = {}
        self._left_something = False
        self._changing = asyncio.Lock()

    async def prepare(self, report: Report) -> None:
        async with self._changing:
            engine = await self._find_engine(report)
            await self._remove_leftovers(engine)
            image = await obtain_image(engine, self._settings.image, report)
            # Even with no packages yet: a sandbox cannot gain a mount later.
            await create_volume(engine, self._volume, self._labels)
            probe = await self._launch(engine, image, PROBE_ARGUMENTS)
            try:
                async with engine.attempt("run Python in a sandbox", "Check RUNPYD_IMAGE."):
                    self._limits = await observe_limits(probe, self._settings)
            finally:
                await probe.destroy()
            self.name, self._prepared = engine.kind, (engine, image)

    async def launch(self, python_arguments: Sequence[str]) -> SandboxProcess:
        engine, image = self._ready()
        if self._left_something:
            await self._remove_leftovers(engine)
        return await self._launch(engine, image, python_arguments)

    @asynccontextmanager
    async def shelf(self) -> AsyncIterator[Shelf]:
        engine, image = self._ready()
        keeper = await self._launch(engine, image, keeper_arguments(), keeper=True)
        try:
            yield KeptShelf(keeper, PACKAGES, partial(upload_draft, engine, keeper.name))
        finally:
            await keeper.destroy()

    def limits(self) -> dict[str, str | None]:
        return dict(self._limits)

    async def rest(self) -> None:
        if self._own_podman:
            await self.close()

    async def close(self) -> None:
        async with self._changing:
            prepared, self._prepared = self._prepared, None
            await asyncio.gather(*(container.destroy() for container in list(self._containers.values())))
            if prepared and self._left_something:
                with suppress(SandboxError):
                    await self._remove_leftovers(prepared[0])
            if prepared and (self._settings.private or not has_manifests(self._settings.state)):
                await remove_volume(prepared[0], self._volume)
            while self._engines:
                await self._engines.popitem()[1].close()
            if self._own_podman:
                await self._own_podman.stop()
                self._own_podman = None

    def _ready(self) -> tuple[Engine, Image]:
        if not self._prepared:
            raise SandboxError(f"{self.name.capitalize()} is not ready for sandboxes. Try again.")
        return self._prepared

    async def _find_engine(self, report: Report) -> Engine:
        self._settings.state.create()
        named = named_endpoints(self._wanted, self._env)
        reasons = []
        for endpoint in named or usual_endpoints(self._wanted, self._env):
            try:
                return await self._greet(endpoint)
            except SandboxError as reason:
                reasons.append(f"{endpoint.url}: {reason}")
        if not named and self._may_start_podman():
            endpoint = await self._start_podman(report)
            try:
                return await self._greet(endpoint)
            except SandboxError as reason:
                reasons.append(f"{endpoint.url}: {reason}")
        variable = HOST_VARIABLES[self._wanted][0]
        remedy = "Start it, or correct" if named else f"{_START_REMEDIES[self._wanted]}, or set"
        found = "; ".join(reasons) or "none of its usual sockets exists"
        raise SandboxError(f"{self._wanted.capitalize()} does not answer ({found}). {remedy} {variable}.")

    async def _greet(self, endpoint: Endpoint) -> Engine:
        if endpoint not in self._engines:
            self._engines[endpoint] = Engine(endpoint, self._settings.state, self._env)
        engine = self._engines[endpoint]
        await engine.greet()
        # Podman often stands in for Docker, and may. The reverse would mislead.
        if self._wanted == "podman" and engine.kind != "podman":
            raise SandboxError("that is Docker, for which set RUNPYD_RUNTIME=docker")
        return engine

    def _may_start_podman(self) -> bool:
        asked_for = self._wanted == self._settings.runtime == "podman"
        return asked_for and shutil.which("podman", path=self._env.get("PATH")) is not None

    async def _start_podman(self, report: Report) -> Endpoint:
        if not self._own_podman:
            on_linux = sys.platform == "linux"
            state, env = self._settings.state, self._env
            self._own_podman = PodmanService(state, env) if on_linux else PodmanMachine(env)
        return await self._own_podman.start(report)

    async def _launch(
        self, engine: Engine, image: Image, python_arguments: Sequence[str], keeper: bool = False
    ) -> Container:
        config = container_config(
            self._settings, engine.kind, image, python_arguments, self._labels, self._volume
        )
        if keeper:
            config = as_keeper(config, self._volume)
        # Named here, so that it can be removed even if the engine's reply never arrives.
        name = f"runpyd-{self._settings.state.id[:8]}-{os.urandom(6).hex()}"
        container = self._containers[name] = Container(engine, name, self._forget)
        try:
            await container.start(config)
        except BaseException:
            await container.destroy()
            raise
        return container

    def _forget(self, name: str, removed: bool) -> None:
        del self._containers[name]
        self._left_something |= not removed

    async def _remove_leftovers(self, engine: Engine) -> None:
        filters = json.dumps({"label": [f"{label}={value}" for label, value in self._labels.items()]})
        async with engine.attempt("list its containers", "Restart it."):
            found = await engine.api.containers.list(all=True, filters=filters)
            leftovers = {each["Names"][0].lstrip("/") for each in found} - self._containers.keys()
        self._left_something = False
        await asyncio.gather(*(remove_container(engine, name) for name in leftovers))

    @cached_property
    def _volume(self) -> str:
        owner = hashlib.sha256(" ".join(self._labels.values()).encode()).hexdigest()[:16]
        return f"runpyd-packages-{owner}"

    @cached_property
    def _labels(self) -> dict[str, str]:
        """The state's id comes from its path, which two machines that share an engine may have in common."""
        state = self._settings.state
        mark = state.root / "installation"
        try:
            if not mark.exists():
                write_atomically(mark, os.urandom(8).hex().encode())
            return {DAEMON_LABEL: state.id, INSTALLATION_LABEL: mark.read_text(errors="replace").strip()}
        except OSError as error:
            raise SandboxError(f"{mark} cannot be used: {error.strerror}. Check the disk.") from None
