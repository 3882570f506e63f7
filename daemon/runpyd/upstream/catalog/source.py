"""A server as one caller sees it."""

from collections.abc import Callable
from typing import NamedTuple

from runpyd.upstream.connection import Connection
from runpyd.upstream.spec import ServerEntry
from runpyd.upstream.tools import Tool, Toolset


class Source(NamedTuple):
    entry: ServerEntry
    alias: str
    connection: Connection
    # Whether the user's policy denies a tool.
    denies: Callable[[Tool], bool] = lambda tool: False

    def shows(self, tool: Tool) -> bool:
        """The one test of whether a tool appears in listings, docs, searches, suggestions and probes."""
        return self.entry.offers(tool.name) and not self.denies(tool)

    def shown(self, tools: Toolset) -> list[Tool]:
        return [tool for tool in tools if self.shows(tool)]
