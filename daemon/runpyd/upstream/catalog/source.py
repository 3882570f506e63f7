"""A server as one caller sees it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from runpyd.upstream.spec import ServerEntry
from runpyd.upstream.tools import Tool, Toolset


class Endpoint(Protocol):
    """A `Connection`, which documents these, or the built-in server."""

    @property
    def state(self) -> str: ...

    @property
    def warning(self) -> str | None: ...

    async def tools(self, refresh: bool = False) -> Toolset: ...

    async def call(
        self, tool: str, arguments: dict[str, Any], seconds: float | None, on_sending: Callable[[], None]
    ) -> dict[str, Any]: ...

    async def read(
        self, method: str, params: dict[str, Any], seconds: float | None
    ) -> dict[str, Any] | None: ...

    def take_restart(self) -> bool: ...

    def stop(self) -> None: ...


class Source(NamedTuple):
    entry: ServerEntry
    alias: str
    connection: Endpoint
    # Whether the user's policy denies a tool.
    denies: Callable[[Tool], bool] = lambda tool: False

    def shows(self, tool: Tool) -> bool:
        """The one test of whether a tool appears in listings, docs, searches, suggestions and probes."""
        return self.entry.offers(tool.name) and not self.denies(tool)

    def shown(self, tools: Toolset) -> list[Tool]:
        return [tool for tool in tools if self.shows(tool)]
