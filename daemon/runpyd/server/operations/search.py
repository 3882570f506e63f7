"""Searching a caller's tools, and indexing them anew."""

import asyncio
from typing import Any

from runpyd.server import extra_tools
from runpyd.server.operations.call import Call
from runpyd.sessions.reach import Reach
from runpyd.upstream.catalog import Source


async def search(call: Call) -> dict[str, Any]:
    catalog, params = call.parts.catalog, call.params
    sources = Reach(call.parts, call.caller, None, params["servers"]).sources()
    hits, missing = await catalog.search(
        sources, params["query"], params["limit"], with_skills=not params["servers"]
    )
    return {"hits": await catalog.hit_docs(hits, params["full"]), "missing": missing}


async def search_tools(call: Call) -> dict[str, Any]:
    """What the MCP tool of this name answers."""
    return await extra_tools.search_tools(call.parts, call.caller, call.params["arguments"])


async def refresh(call: Call) -> dict[str, Any]:
    async def one(source: Source) -> dict[str, Any]:
        tools = await call.parts.catalog.refresh(source)
        row: dict[str, Any] = {"name": source.entry.name}
        row |= {"problem": f"It {tools}"} if isinstance(tools, str) else {"tools": len(source.shown(tools))}
        await call.emit(row)
        return row

    reach = Reach(call.parts, call.caller, None, call.params["servers"])
    rows = await asyncio.gather(*map(one, reach.sources()))
    return {"servers": rows, "problems": reach.discovered.problems, **call.parts.catalog.describe()}


OPERATIONS = {"search": search, "search_tools": search_tools, "servers.refresh": refresh}
