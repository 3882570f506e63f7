"""The MCP server that every transport serves."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult

from runpyd import __version__
from runpyd.caller import Caller
from runpyd.errors import RunpydError
from runpyd.manual import MANUAL, MANUAL_URI
from runpyd.server import extra_tools, tool
from runpyd.server.conversation import Context
from runpyd.server.parts import Parts
from runpyd.server.rendering import render, render_data, render_flat
from runpyd.sessions.reach import Reach
from runpyd.sessions.run import RunResult
from runpyd.settings import TOOLS

_MARKDOWN = "text/markdown"


def build_server(parts: Parts, caller_of: Callable[[Context], Caller]) -> Server[Any]:
    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        caller = caller_of(context)
        definitions = (extra_tools.definition(name, caller, parts.settings) for name in caller.tools)
        return types.ListToolsResult(tools=list(map(types.Tool.model_validate, definitions)))

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        caller, arguments = caller_of(context), params.arguments or {}
        if params.name not in caller.tools:
            raise _no_such_tool(params.name, caller)
        if client := context.session.client_params:
            caller = dataclasses.replace(caller, client=client.client_info.name[:100])
        show = render if params.name == tool.NAME else render_flat
        try:
            if look_up := extra_tools.LOOKUPS.get(params.name):
                return render_data(await look_up(parts, caller, arguments), caller.output_mode)
            if params.name == "run_skill":
                request = extra_tools.skill_request(parts, caller, arguments)
            else:
                request = tool.read_arguments(arguments, caller, parts.settings)
        except RunpydError as error:
            return show(RunResult("validation_error", error=str(error)), caller.output_mode)
        start = functools.partial(parts.sessions.run, request, caller)
        outcome = await parts.conversations.serve(context, params, start)
        return show(outcome, caller.output_mode) if isinstance(outcome, RunResult) else outcome

    async def greet(context: Context, call_next: CallNext) -> HandlerResult:
        """The instructions differ by caller, and a client that says hello will soon want a sandbox."""
        result = await call_next(context)
        if context.method in ("initialize", "server/discover") and isinstance(result, dict):
            parts.pool.wake()
            caller = caller_of(context)
            return result | {
                "instructions": tool.instructions(Reach(parts, caller, None).names(), caller.tools)
            }
        return result

    server: Server[Any] = Server(
        "runpyd",
        version=__version__,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=_list_resources,
        on_list_resource_templates=_list_resource_templates,
        on_read_resource=_read_resource,
        # No argument is mirrored in a header, so the SDK need not list the tools before each call.
        get_tool_input_schema=lambda name: None,
    )
    server.middleware[:] = [greet]  # type: ignore[list-item]
    return server


def _no_such_tool(name: str, caller: Caller) -> MCPError:
    offered = f"The {'tools are' if caller.tools[1:] else 'tool is'} {', '.join(caller.tools)}."
    remedy = " The user can add it with RUNPYD_TOOLS, or with ?tools= on the URL." if name in TOOLS else ""
    return MCPError(types.INVALID_PARAMS, f"There is no tool {name!r:.80}. {offered}{remedy}")


async def _list_resources(context: Context, params: object) -> types.ListResourcesResult:
    description = "How to find and call tools from run_python."
    manual = types.Resource(name="manual", uri=MANUAL_URI, description=description, mime_type=_MARKDOWN)
    return types.ListResourcesResult(resources=[manual])


async def _list_resource_templates(context: Context, params: object) -> types.ListResourceTemplatesResult:
    return types.ListResourceTemplatesResult(resource_templates=[])


async def _read_resource(
    context: Context, params: types.ReadResourceRequestParams
) -> types.ReadResourceResult:
    if params.uri != MANUAL_URI:
        raise MCPError(types.INVALID_PARAMS, f"The only resource is {MANUAL_URI}.", {"uri": params.uri})
    return types.ReadResourceResult(
        contents=[types.TextResourceContents(uri=MANUAL_URI, text=MANUAL, mime_type=_MARKDOWN)]
    )
