"""`runtime`: find servers and tools, and call them by name. Each async helper has a `_sync` twin."""

from collections.abc import Coroutine, Mapping
from typing import Any

from runpyd_runtime.api import proxies
from runpyd_runtime.api.display import display
from runpyd_runtime.api.memory import (
    delete_memory,
    get_memory_info,
    list_memories,
    load_memory,
    memory_exists,
    save_memory,
    update_memory,
)
from runpyd_runtime.api.proxies import UnknownServerError
from runpyd_runtime.api.resources import (
    get_prompt,
    get_prompt_sync,
    list_prompts,
    list_prompts_sync,
    list_resource_templates,
    list_resource_templates_sync,
    list_resources,
    list_resources_sync,
    read_resource,
    read_resource_sync,
)
from runpyd_runtime.api.skills import delete_skill, list_skills, run_skill, save_tool
from runpyd_runtime.api.values import Image, MCPError, PolicyError
from runpyd_runtime.link import host

# These are also globals in every cell.
PREDEFINED = (
    "MCPError",
    "PolicyError",
    "call_mcp_tool",
    "delete_memory",
    "delete_skill",
    "display",
    "get_memory_info",
    "list_memories",
    "list_skills",
    "load_memory",
    "memory_exists",
    "run_skill",
    "save_memory",
    "save_tool",
    "update_memory",
)
__all__ = [
    "Image",
    "MCPError",
    "PolicyError",
    "UnknownServerError",
    "call_mcp_tool",
    "call_tool",
    "call_tool_sync",
    "capability_summary",
    "delete_memory",
    "delete_skill",
    "describe_server",
    "discovered_servers",
    "display",
    "get_memory_info",
    "get_prompt",
    "get_prompt_sync",
    "last_output",
    "list_loaded_server_metadata",
    "list_memories",
    "list_prompts",
    "list_prompts_sync",
    "list_resource_templates",
    "list_resource_templates_sync",
    "list_resources",
    "list_resources_sync",
    "list_servers",
    "list_servers_sync",
    "list_skills",
    "list_tools",
    "list_tools_sync",
    "load_memory",
    "memory_exists",
    "query_tool_docs",
    "query_tool_docs_sync",
    "read_resource",
    "read_resource_sync",
    "run_skill",
    "save_memory",
    "save_tool",
    "search_tool_docs",
    "search_tool_docs_sync",
    "update_memory",
]

Arguments = Mapping[str, Any] | None


def capability_summary() -> str:
    """The manual."""
    return str(host.call("manual"))


def last_output() -> str:
    """What the previous call printed, before it was cut."""
    return str(host.call("last_output"))


def discovered_servers(detailed: bool = False) -> tuple[Any, ...]:
    """The configured servers' names; with `detailed`, `{name, alias, description, state}`. Starts none."""
    servers = [
        server for server in proxies.mcp_servers.descriptions.values() if server["state"] != "disabled"
    ]
    return tuple(dict(server) if detailed else server["name"] for server in servers)


async def list_servers() -> tuple[str, ...]:
    """The names of the servers that this call may use. Starts none."""
    return tuple(await host.call_async("list_servers"))


def list_servers_sync() -> tuple[str, ...]:
    return tuple(host.call("list_servers"))


def describe_server(name: str) -> Any:
    """`{name, alias, description, cwd, tools}` for one server."""
    return host.call("describe_server", server=name)


def list_loaded_server_metadata() -> tuple[Any, ...]:
    """`describe_server` for each server that this call may use. One that fails has an `error`."""
    return tuple(host.call("describe_servers"))


async def list_tools(server: str) -> Any:
    """A server's tools, each as `{name, alias, description, input_schema}`."""
    return await host.call_async("list_tools", server=server)


def list_tools_sync(server: str) -> Any:
    return host.call("list_tools", server=server)


async def query_tool_docs(server: str, tool: str | None = None, detail: str = "summary") -> Any:
    """The docs of a server's tools, or the one doc of `tool`. `detail="full"` adds `inputSchema`."""
    return await host.call_async("tool_docs", server=server, tool=tool, detail=detail)


def query_tool_docs_sync(server: str, tool: str | None = None, detail: str = "summary") -> Any:
    return host.call("tool_docs", server=server, tool=tool, detail=detail)


async def search_tool_docs(query: str, limit: int = 5, detail: str = "summary") -> Any:
    """The docs of the tools that match `query` best, over every server that this call may use."""
    return await host.call_async("search", query=query, limit=limit, detail=detail)


def search_tool_docs_sync(query: str, limit: int = 5, detail: str = "summary") -> Any:
    return host.call("search", query=query, limit=limit, detail=detail)


def call_tool(
    server: str, tool: str, arguments: Arguments = None, raw: bool = False
) -> Coroutine[Any, Any, Any]:
    """Await this to call a tool by name. `raw=True` returns the server's envelope untouched."""
    return proxies.begin_call(server, tool, arguments, raw)


def call_tool_sync(server: str, tool: str, arguments: Arguments = None, raw: bool = False) -> Any:
    return proxies.call_and_wait(server, tool, arguments, raw)


def call_mcp_tool(identifier: str, arguments: Arguments = None) -> Coroutine[Any, Any, Any]:
    """Await this to call the tool named `server__tool`."""
    # Either name may itself hold two underscores, so prefer the longest prefix that is a server.
    cuts = [index for index in range(len(identifier)) if identifier.startswith("__", index)]
    if not cuts:
        raise MCPError(f"{identifier!r} is not of the form 'server__tool'.")
    cut = next((index for index in reversed(cuts) if identifier[:index] in proxies.mcp_servers), cuts[0])
    return call_tool(identifier[:cut], identifier[cut + 2 :], arguments)
