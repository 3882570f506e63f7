"""A cell's questions about servers and tools."""

import asyncio
from typing import Any

from runpyd.errors import RunpydError
from runpyd.sessions.reach import Reach, speaking_of
from runpyd.sessions.requests import Handlers
from runpyd.sessions.run import Run
from runpyd.sessions.skills import SkillLookups, no_such_skill
from runpyd.upstream.catalog import Catalog, Source
from runpyd.upstream.catalog.skills import SKILLS
from runpyd.upstream.catalog.words import shortened
from runpyd.upstream.spec import StdioSpec
from runpyd.upstream.tools import Toolset

_REASONS = 5
_REASON_CHARACTERS = 160


class Lookups:
    def __init__(self, catalog: Catalog, reach: Reach, run: Run) -> None:
        self._catalog, self._reach, self._run = catalog, reach, run

    def handlers(self) -> Handlers:
        return {
            **SkillLookups(self._catalog.skills).handlers(),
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
        return await asyncio.to_thread(_description, self._catalog, *await self._tools_of(server))

    async def _describe_servers(self) -> list[dict[str, Any]]:
        sources = self._reach.sources()
        surveyed = await self._catalog.survey(sources)

        def describe(source: Source, tools: Toolset | str) -> dict[str, Any]:
            if isinstance(tools, str):
                return _description(self._catalog, source, Toolset([])) | {"error": f"It {tools}"}
            return _description(self._catalog, source, tools)

        return await asyncio.to_thread(lambda: list(map(describe, sources, surveyed)))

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
        if server == SKILLS.alias and server not in self._reach.discovered.servers:
            return await self._skill_docs(tool, full)
        source, tools = await self._tools_of(server)
        if tool is not None:
            return self._catalog.doc(source, await self._reach.tool(source, tool, tools), full)
        return await self._catalog.docs(source, source.shown(tools), full)

    async def _skill_docs(self, name: str | None, full: bool) -> Any:
        tools = await self._catalog.skill_tools()
        if name is None:
            return await self._catalog.docs(SKILLS, list(tools), full)
        if not (tool := tools.find(name)):
            raise no_such_skill(name, self._catalog.skills, "list_skills()")
        return self._catalog.doc(SKILLS, tool, full)

    async def _search(self, query: str, limit: int, detail: str) -> list[dict[str, Any]]:
        full = _is_full(detail)
        hits, missing = await self._catalog.search(self._reach.sources(), query, limit)
        if missing:
            reasons = [f"{name} {shortened(why, _REASON_CHARACTERS)}" for name, why in missing.items()]
            heading = f"The search left out servers that are not indexed yet: {', '.join(missing)}."
            self._run.notice("\n".join([heading, *reasons[:_REASONS]]))
        return await self._catalog.hit_docs(hits, full)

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
            for tool in source.shown(tools)
        ],
    }
