"""Makes `mcp`, `mcp.runtime` and `mcp.servers.<alias>` importable. The modules are built from data."""

import importlib
import importlib.abc
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from runpyd_runtime.api import helpers
from runpyd_runtime.api.proxies import Tool, mcp_servers
from runpyd_runtime.link import host

_SERVERS = "mcp.servers"


def install() -> None:
    package, servers = ModuleType("mcp"), _ServersPackage(_SERVERS)
    package.__path__, servers.__path__ = [], []
    vars(package).update(runtime=helpers, servers=servers, MCPError=helpers.MCPError)
    sys.modules.update({"mcp": package, "mcp.runtime": helpers, _SERVERS: servers})
    sys.meta_path.insert(0, _ServerImporter())


def _server_name(module_name: str) -> str | None:
    # An alias that starts with a digit, or is a keyword, needs an underscore to be importable.
    spellings = (module_name, module_name.removeprefix("_"), module_name.removesuffix("_"))
    return next((mcp_servers[each].__name__ for each in spellings if each in mcp_servers), None)


class _ServersPackage(ModuleType):
    def __getattr__(self, alias: str) -> ModuleType:
        if not _server_name(alias):
            raise AttributeError(f"There is no server {alias!r}. The servers are: {dir(self)}")
        return importlib.import_module(f"{self.__name__}.{alias}")

    def __dir__(self) -> list[str]:
        return [server["alias"] for server in mcp_servers.descriptions.values()]


class _ServerModule(ModuleType):
    __server__: str

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return dir(self)
        if not (name.startswith("__") and name.endswith("__")) and host.call(
            "has_tool", server=self.__server__, tool=name
        ):
            return Tool(self.__server__, name)
        raise AttributeError(f"module {self.__name__!r} has no tool {name!r}")

    def __dir__(self) -> list[str]:
        return list(mcp_servers[self.__server__])


class _ServerImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, alias = name.rpartition(".")
        if package == _SERVERS and (server := _server_name(alias)):
            return ModuleSpec(name, self, loader_state=server)
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = _ServerModule(spec.name)
        module.__server__ = spec.loader_state
        return module

    def exec_module(self, module: ModuleType) -> None:
        """Nothing to run: tools are looked up as they are asked for."""
