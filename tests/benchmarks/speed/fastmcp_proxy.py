"""FastMCP's code mode in front of one server, run in its own environment: `fastmcp_proxy.py MODE COMMAND...`.

MODE is `config`, for a proxy made from a config as FastMCP's manual shows, or `connected`, for one that is
given an open client.
"""

import asyncio
import sys

from fastmcp import Client
from fastmcp.experimental.transforms.code_mode import CodeMode
from fastmcp.server import create_proxy

MODE, COMMAND, *ARGS = sys.argv[1:]
CONFIG = {"mcpServers": {"trivial": {"command": COMMAND, "args": ARGS}}}


async def serve(target):
    proxy = create_proxy(target)
    proxy.add_transform(CodeMode(max_tool_calls=None))
    await proxy.run_stdio_async(show_banner=False)


async def main():
    if MODE == "config":
        await serve(CONFIG)
    else:
        async with Client(CONFIG) as client:
            await serve(client)


asyncio.run(main())
