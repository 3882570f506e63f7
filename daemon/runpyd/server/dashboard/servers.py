"""A viewer's servers and their indexed tools. Looking at them starts none."""

import asyncio
import json
import time
from typing import Any, NamedTuple

from runpyd.caller import Caller
from runpyd.errors import RunpydError
from runpyd.server import tool
from runpyd.server.dashboard.texts import compact_size
from runpyd.server.parts import Parts
from runpyd.server.server_rows import server_row
from runpyd.upstream.aliases import server_aliases
from runpyd.upstream.catalog.keys import keys_of
from runpyd.upstream.spec import ServerEntry
from runpyd.upstream.tools import Tool, Toolset

_FRESH_SECONDS = 5
_MAX_DESCRIPTION = 2000


class _Indexed(NamedTuple):
    version: int
    # Each with the size of its definition.
    tools: list[tuple[Tool, int]]
    read_at: float


class Servers:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._indexed: dict[str, _Indexed] = {}

    async def listing(self, caller: Caller) -> dict[str, Any]:
        found = self._parts.discovery.discover(caller)
        problems = [*found.problems, *self._parts.policies.for_project(caller.project).problems()]
        return {
            "servers": [await self._row(entry, caller) for entry in found.servers.values()],
            "problems": [self._parts.redactor.redact(problem) for problem in problems],
        }

    async def tools(self, caller: Caller, name: str) -> list[dict[str, Any]]:
        servers = self._parts.discovery.discover(caller).servers
        if not (entry := servers.get(name)):
            raise RunpydError(f"There is no server {name!r:.200}. `runpyd servers` lists them.")
        indexed, redact = await self._offered(entry), self._parts.redactor.redact
        rules = self._parts.policies.for_project(caller.project).rules()
        spellings = name, server_aliases(tuple(servers))[name]
        return [
            {
                "name": redact(each.name),
                "description": redact(each.description)[:_MAX_DESCRIPTION],
                "writes": each.writes,
                "policy": rules.judge(
                    spellings, (each.name, each.alias), each.writes, entry.built_in
                )._asdict(),
                "bytes": size,
            }
            for each, size in (indexed.tools if indexed else [])
        ]

    async def schema_sizes(self, caller: Caller) -> dict[str, int]:
        usable = [entry for entry in self._parts.discovery.discover(caller).servers.values() if entry.spec]
        known = [indexed for entry in usable if (indexed := await self._offered(entry))]
        return {
            "servers": len(known),
            "unindexed": len(usable) - len(known),
            "tools": sum(len(indexed.tools) for indexed in known),
            "bytes": sum(size for indexed in known for _, size in indexed.tools),
            "own_bytes": compact_size(tool.definition(caller, self._parts.settings)),
        }

    async def _row(self, entry: ServerEntry, caller: Caller) -> dict[str, Any]:
        indexed = await self._offered(entry)
        return {
            "problem": "",
            **server_row(self._parts, entry, caller),
            "tools": len(indexed.tools) if indexed else None,
            "bytes": sum(size for _, size in indexed.tools) if indexed else None,
        }

    async def _offered(self, entry: ServerEntry) -> _Indexed | None:
        """None if the server has never been indexed."""
        if not entry.spec:
            return None
        key = keys_of(entry).listing
        indexed = self._indexed.get(key)
        if not indexed or time.monotonic() > indexed.read_at + _FRESH_SECONDS:
            if not (stored := await self._parts.catalog_store.load_listing(key)):
                return None
            unchanged = indexed.tools if indexed and indexed.version == stored["id"] else None
            tools = unchanged or await asyncio.to_thread(_measure, stored["tools"])
            indexed = self._indexed[key] = _Indexed(stored["id"], tools, time.monotonic())
        return indexed._replace(tools=[pair for pair in indexed.tools if entry.offers(pair[0].name)])


def _measure(stored: str) -> list[tuple[Tool, int]]:
    """The three fields that every client passes to its model, as for our own tool."""
    toolset, fields = Toolset(json.loads(stored)), ("name", "description", "inputSchema")
    return [
        (
            each,
            compact_size({key: value for key, value in toolset.listing[each.name].items() if key in fields}),
        )
        for each in toolset
    ]
