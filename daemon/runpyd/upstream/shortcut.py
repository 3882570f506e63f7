"""Tool calls to a stdio server, past the SDK's session, whose layers would double the daemon's work per call.

The SDK keeps the handshake, the server's own requests and every other method. Both use the one stream.
"""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any

import anyio
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.message import SessionMessage

from runpyd.jsonlines import LineReader, LineWriter

# The SDK counts from 1. Some servers take only ids that fit 32 bits.
_FIRST_ID = 2**30

_Answer = types.JSONRPCResponse | types.JSONRPCError


class Shortcut(LineWriter):
    """The SDK's writer too, so that it sees how requests are stamped in this protocol era."""

    def __init__(self, sink: asyncio.StreamWriter) -> None:
        super().__init__(sink)
        self._ids = itertools.count(_FIRST_ID)
        self._waiting: dict[str, asyncio.Future[_Answer | None]] = {}
        self._stamp: dict[str, Any] = {}
        self._closed = False

    async def send(self, item: SessionMessage, /) -> None:
        # No tool is called before the tools have been listed.
        match item.message:
            case types.JSONRPCRequest(method="tools/list", params={"_meta": meta}):
                self._stamp = {"_meta": meta}
        await super().send(item)

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The result as it came. Errors are those that the SDK would raise."""
        number = next(self._ids)
        params = {"name": name, "arguments": arguments, **self._stamp}
        request = types.JSONRPCRequest(jsonrpc="2.0", id=number, method="tools/call", params=params)
        waiter = self._waiting[str(number)] = asyncio.get_running_loop().create_future()
        answer: _Answer | None = None
        try:
            if not self._closed:
                await super().send(SessionMessage(request))
                answer = await waiter
        except anyio.BrokenResourceError:
            pass
        except asyncio.CancelledError:
            params = {"requestId": number, "reason": "caller cancelled"}
            self.write(
                types.JSONRPCNotification(jsonrpc="2.0", method="notifications/cancelled", params=params)
            )
            raise
        finally:
            del self._waiting[str(number)]
        if answer is None:
            raise ConnectionClosedError(code=types.CONNECTION_CLOSED, message="Connection closed")
        if isinstance(answer, types.JSONRPCError):
            raise MCPError.from_error_data(answer.error)
        return answer.result

    def take(self, message: types.JSONRPCMessage) -> bool:
        """False if the message is for the SDK."""
        if not (isinstance(message, _Answer) and (waiter := self._waiting.get(str(message.id)))):
            return False
        if not waiter.done():
            waiter.set_result(message)
        return True

    def close(self) -> None:
        self._closed = True
        for waiter in self._waiting.values():
            if not waiter.done():
                waiter.set_result(None)


class ShortcutReader(LineReader):
    def __init__(
        self,
        source: asyncio.StreamReader,
        shortcut: Shortcut,
        on_noise: Callable[[bytes], None],
        on_end: Callable[[str], None],
    ) -> None:
        super().__init__(source, on_noise, on_end)
        self._shortcut = shortcut

    async def receive(self) -> SessionMessage:
        try:
            while self._shortcut.take((item := await super().receive()).message):
                pass
        except anyio.EndOfStream:
            self._shortcut.close()
            raise
        return item
