"""The toolbox in the shape of a connection, so that the catalog and the broker treat it like any server."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from runpyd.caller import Caller
from runpyd.errors import RunpydError
from runpyd.policy import PolicyError
from runpyd.sandbox.packages.manager import Packages
from runpyd.sandbox.pool import Pool
from runpyd.settings import Settings, config_file
from runpyd.toolbox import code, environment, files
from runpyd.toolbox.credentials import Credentials
from runpyd.toolbox.paths import ProjectFolder
from runpyd.toolbox.tools import Context
from runpyd.upstream.config import Discovery
from runpyd.upstream.config.built_in import NAME, how_to_get_it
from runpyd.upstream.errors import UpstreamError
from runpyd.upstream.tools import Toolset

_TOOLS = {tool.name: tool for tool in (*files.TOOLS, *code.TOOLS, *environment.TOOLS)}


@dataclass(frozen=True)
class Toolbox:
    settings: Settings
    discovery: Discovery
    packages: Packages
    pool: Pool

    def context(self, caller: Caller) -> Context:
        """Trust is looked up each time, so that revoking it also stops a cell that is running."""
        entry = self.discovery.discover(caller).servers.get(NAME)
        if not (caller.project and entry and entry.built_in):
            raise UpstreamError(f"is no longer there. {how_to_get_it(caller.project)}")
        configs = [config_file(env) for env in (os.environ, caller.env)]
        own = [self.settings.state.root, *configs, *(each.parent for each in configs)]
        folder = ProjectFolder(caller.project, own, Credentials(self.discovery, caller).are_in)
        return Context(folder, caller, **vars(self))


class ToolboxConnection:
    state = "connected"
    warning = None

    def __init__(self, toolbox: Toolbox, caller: Caller) -> None:
        self._context = functools.partial(toolbox.context, caller)

    async def tools(self, refresh: bool = False) -> Toolset:
        return _toolset()

    def path_read(self, tool: str, arguments: dict[str, Any]) -> str | None:
        """The file or folder whose content this call can reveal, as read_file would."""
        return _TOOLS[tool].reads(arguments)

    async def vet(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments to approve and send. Raises if the call would be refused anyway, so that nobody is asked."""
        return await _TOOLS[tool].vet(self._context(), arguments)

    async def call(
        self, tool: str, arguments: dict[str, Any], seconds: float | None, on_sending: Callable[[], None]
    ) -> dict[str, Any]:
        context = self._context()
        on_sending()
        try:
            return await _TOOLS[tool].call(context, arguments)
        except PolicyError:
            raise
        except RunpydError as error:
            return {"isError": True, "content": [{"type": "text", "text": str(error)}]}

    async def read(self, method: str, params: dict[str, Any], seconds: float | None) -> None:
        """It has no resources or prompts."""

    def take_restart(self) -> bool:
        return False

    def stop(self) -> None:
        """It has no process."""


@functools.cache
def _toolset() -> Toolset:
    return Toolset(tool.definition() for tool in _TOOLS.values())
