"""What the servers offer: tool docs, and search over them."""

import asyncio
from collections.abc import Sequence
from typing import Any

from runpyd.upstream.catalog.declared import unwrapped_schema
from runpyd.upstream.catalog.schemas import Schema
from runpyd.upstream.catalog.signatures import signature
from runpyd.upstream.catalog.source import Source
from runpyd.upstream.errors import UpstreamError
from runpyd.upstream.tools import Tool, Toolset, split_name

_WAIT_SECONDS = 10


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

    def result_schema(self, source: Source, tool: Tool) -> Schema | None:
        """A JSON Schema of what the code gets from the tool, or None while that is not known."""
        return unwrapped_schema(tool.output_schema) if tool.output_schema else None

    def doc(self, source: Source, tool: Tool, full: bool) -> dict[str, Any]:
        result = self.result_schema(source, tool)
        doc = {
            "server": source.entry.name,
            "serverAlias": source.alias,
            "tool": tool.name,
            "toolAlias": tool.alias,
            "description": tool.description,
            "signature": signature(f"mcp_{source.alias}.{tool.alias}", tool.input_schema, result, 1000),
        }
        return doc | {"inputSchema": tool.input_schema, "outputSchema": result} if full else doc
