"""A cell's questions about servers and tools."""

from typing import Any

from runpyd.errors import RunpydError
from runpyd.sessions.reach import Reach, speaking_of
from runpyd.sessions.requests import Handlers
from runpyd.sessions.run import Run
from runpyd.upstream.catalog import Catalog, Source
from runpyd.upstream.spec import StdioSpec
from runpyd.upstream.tools import Tool, Toolset

_MAX_QUERY_CHARACTERS = 2000


class Lookups:
    def __init__(self, catalog: Catalog, reach: Reach, run: Run) -> None:
        self._catalog, self._reach, self._run = catalog, reach, run

    def handlers(self) -> Handlers:
        return {
            "list_servers": self._list_servers,
            "describe_server": self._describe_server,
            "describe_servers": self._describe_servers,
            "list_tools": self._list_tools,
            "has_tool": self._has_tool,
            "tool_docs": self._tool_docs,
            "search": self._search,
        }

    async def _list_servers(self) -> list[str]:
        return self._reach.names()

    async def _describe_server(self, server: str) -> dict[str, Any]:
        return _description(self._catalog, *await self._tools_of(server))

    async def _describe_servers(self) -> list[dict[str, Any]]:
        sources = self._reach.sources()
        return [
            _description(self._catalog, source, Toolset([])) | {"error": f"It {tools}"}
            if isinstance(tools, str)
            else _description(self._catalog, source, tools)
            for source, tools in zip(sources, await self._catalog.survey(sources), strict=True)
        ]

    async def _list_tools(self, server: str) -> Any:
        return (await self._describe_server(server))["tools"]

    async def _has_tool(self, server: str, tool: str) -> bool:
        source, tools = await self._tools_of(server)
        try:
            return bool(await self._reach.tool(source, tool, tools))
        except RunpydError:
            return False

    async def _tool_docs(self, server: str, tool: str | None, detail: str) -> Any:
        full = _is_full(detail)
        source, tools = await self._tools_of(server)
        if tool is not None:
            return self._catalog.doc(source, await self._reach.tool(source, tool, tools), full)
        return [self._catalog.doc(source, each, full) for each in _offered(source, tools)]

    async def _search(self, query: str, limit: int, detail: str) -> list[dict[str, Any]]:
        full = _is_full(detail)
        if limit < 0:
            raise RunpydError("`limit` cannot be negative.")
        hits, missing = await self._catalog.search(
            self._reach.sources(), query[:_MAX_QUERY_CHARACTERS], limit
        )
        if missing:
            self._run.notice(f"The search left out servers that are not indexed yet: {', '.join(missing)}.")
        return [self._catalog.doc(source, tool, full) for source, tool in hits]

    async def _tools_of(self, server: str) -> tuple[Source, Toolset]:
        source = self._reach.source(server)
        with speaking_of(source.entry.name):
            tools = await self._catalog.tools(source)
        if warning := source.connection.warning:
            self._run.notice(f"Server {source.entry.name!r} {warning}")
        return source, tools


def _is_full(detail: str) -> bool:
    if detail not in ("summary", "full"):
        raise RunpydError(f'`detail` must be "summary" or "full", not {detail!r:.60}.')
    return detail == "full"


def _offered(source: Source, tools: Toolset) -> list[Tool]:
    return [tool for tool in tools if source.entry.offers(tool.name)]


def _description(catalog: Catalog, source: Source, tools: Toolset) -> dict[str, Any]:
    entry = source.entry
    return {
        "name": entry.name,
        "alias": source.alias,
        "description": entry.description,
        "cwd": str(entry.spec.cwd) if isinstance(entry.spec, StdioSpec) else None,
        "tools": [
            {
                "name": tool.name,
                "alias": tool.alias,
                "description": tool.description,
                "input_schema": tool.input_schema,
                "output_schema": catalog.result_schema(source, tool),
            }
            for tool in _offered(source, tools)
        ],
    }
