"""Probing: trial calls that teach the catalog what tools return."""

import json
from typing import Any

from runpyd.errors import RunpydError
from runpyd.server.operations.call import Call
from runpyd.sessions.reach import Reach, speaking_of
from runpyd.sessions.run import RunRequest, Watcher
from runpyd.upstream.catalog.examples import example_arguments


async def survey(call: Call) -> dict[str, Any]:
    """Every tool with its safety, and the safe ones with arguments to try. Calls none."""
    sources = Reach(call.parts, call.caller, None, call.params["servers"]).sources()
    rows, missing = [], {}
    for source, tools in zip(sources, await call.parts.catalog.survey(sources), strict=True):
        if isinstance(tools, str):
            missing[source.entry.name] = tools
            continue
        for tool in source.shown(tools):
            row: dict[str, Any] = {"server": source.entry.name, "tool": tool.name, "safety": tool.safety}
            if tool.safety == "safe":
                arguments = example_arguments(tool.input_schema, call.project or ".")
                row |= {"description": tool.description, "schema": tool.input_schema, "arguments": arguments}
            rows.append(row)
    return {"tools": rows, "missing": missing}


async def run(call: Call) -> list[dict[str, Any]]:
    rows = []
    try:
        for server, tool, arguments in call.params["calls"]:
            row = {"server": server, "tool": tool}
            try:
                row["signature"] = await _probe(call, server, tool, arguments)
            except RunpydError as error:
                row["problem"] = str(error)
            rows.append(row)
            await call.emit(row)
    finally:
        call.parts.sessions.end_soon(call.caller)
    return rows


async def _probe(call: Call, server: str, name: str, arguments: dict[str, Any]) -> str:
    parts = call.parts
    reach = Reach(parts, call.caller, None)
    source = reach.source(server)
    with speaking_of(source.entry.name):
        tool = await reach.tool(source, name, await parts.catalog.live_tools(source))
    # A plan is a file, which may have come with a project or have outlived a change of the tool.
    if tool.safety == "dangerous" and not call.params["allow_dangerous"]:
        raise RunpydError("It may change something, so it was not called. --allow-dangerous calls it.")
    # As a cell, so that the broker checks and journals it like any other call. The result stays in the sandbox.
    code = f"await runtime.call_tool(*json.loads({json.dumps([server, tool.name, arguments])!r}))\nNone"
    request = RunRequest(code, min(call.caller.timeout, parts.settings.max_timeout), (server,))
    result = await parts.sessions.run(request, call.caller, Watcher())
    if result.status != "success":
        error = result.error or result.status
        raise RunpydError(error.partition("MCPError: ")[2] or error)
    return str(parts.catalog.doc(source, tool, full=False)["signature"])


OPERATIONS = {"probe.survey": survey, "probe.run": run}
