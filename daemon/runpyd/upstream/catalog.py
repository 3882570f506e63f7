"""What the servers offer: tool docs, and search over them."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from runpyd.upstream.connection import Connection
from runpyd.upstream.errors import UpstreamError
from runpyd.upstream.spec import ServerEntry
from runpyd.upstream.tools import Tool, Toolset, split_name

_WAIT_SECONDS = 10


class Source(NamedTuple):
    """A server as one caller sees it."""

    entry: ServerEntry
    alias: str
    connection: Connection


class Catalog:
    async def tools(self, source: Source) -> Toolset:
        return await source.connection.tools()

    async def survey(self, sources: Sequence[Source]) -> list[Toolset | str]:
        """Each server's tools, or why they are not known. No server holds the others up for long."""

        async def one(source: Source) -> Toolset | str:
            try:
                return await asyncio.wait_for(self.tools(source), _WAIT_SECONDS)
            except TimeoutError:
                return "is still starting."
            except UpstreamError as error:
                return str(error)

        return await asyncio.gather(*map(one, sources))

    async def search(
        self, sources: Sequence[Source], query: str, limit: int
    ) -> tuple[list[tuple[Source, Tool]], list[str]]:
        """The best hits, and the names of the servers that could not be searched."""
        wanted = set(split_name(query))
        scored, missing = [], []
        for source, tools in zip(sources, await self.survey(sources), strict=True):
            if isinstance(tools, str):
                missing.append(source.entry.name)
                continue
            for tool in tools:
                name, text = split_name(tool.name), split_name(f"{source.entry.name} {tool.description}")
                score = 2 * len(wanted.intersection(name)) + len(wanted.intersection(text))
                if score and source.entry.offers(tool.name):
                    scored.append((score, source, tool))
        scored.sort(key=lambda hit: -hit[0])
        return [(source, tool) for _, source, tool in scored[:limit]], missing

    def doc(self, source: Source, tool: Tool, full: bool) -> dict[str, Any]:
        properties = tool.input_schema.get("properties")
        arguments = ", ".join(properties) if isinstance(properties, dict) else ""
        doc = {
            "server": source.entry.name,
            "serverAlias": source.alias,
            "tool": tool.name,
            "toolAlias": tool.alias,
            "description": tool.description,
            "signature": f"await mcp_{source.alias}.{tool.alias}({arguments}) -> Any",
        }
        return doc | {"inputSchema": tool.input_schema} if full else doc
