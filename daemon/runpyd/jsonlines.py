"""MCP over a byte stream, one JSON message a line, in the shape that the SDK's sessions expect."""

import asyncio
import json
from collections.abc import Callable
from typing import Self

import anyio
from mcp import types
from mcp.shared.message import SessionMessage

from runpyd_runtime.wire import MAX_FRAME

# Servers often send a result twice, as text and as structure, and escape both.
MAX_MESSAGE = 2 * MAX_FRAME


class LineReader:
    """`on_noise` gets each line that is not JSON-RPC, and `on_end` the reason why no more will come."""

    def __init__(
        self,
        source: asyncio.StreamReader,
        on_noise: Callable[[bytes], None],
        on_end: Callable[[str], None] = lambda reason: None,
    ) -> None:
        self._source, self._on_noise, self._on_end = source, on_noise, on_end

    async def receive(self) -> SessionMessage:
        while True:
            try:
                line = await self._source.readline()
            except ConnectionError:
                line = b""
            except ValueError:
                self._on_end(f"sent a message of over {MAX_MESSAGE // 2**20} MiB")
                raise anyio.EndOfStream from None
            if not line:
                self._on_end("closed the connection")
                raise anyio.EndOfStream
            if message := _parse(line):
                return SessionMessage(message)
            if line.strip():
                self._on_noise(line)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def aclose(self) -> None:
        """The stream belongs to whoever opened it."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        return None


class LineWriter:
    def __init__(self, sink: asyncio.StreamWriter) -> None:
        self._sink = sink

    async def send(self, item: SessionMessage, /) -> None:
        if self._sink.is_closing():
            raise anyio.BrokenResourceError
        self.write(item.message)
        try:
            await self._sink.drain()
        except ConnectionError:
            raise anyio.BrokenResourceError from None

    def write(self, message: types.JSONRPCMessage) -> None:
        try:
            line = message.model_dump_json(by_alias=True, exclude_unset=True)
        except ValueError:  # Half a surrogate pair, which only an escape can carry.
            line = json.dumps(message.model_dump(by_alias=True, exclude_unset=True))
        if not self._sink.is_closing():
            self._sink.write(f"{line}\n".encode())

    async def aclose(self) -> None:
        """The stream belongs to whoever opened it."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        return None


def _parse(line: bytes) -> types.JSONRPCMessage | None:
    try:
        return types.jsonrpc_message_adapter.validate_json(line, by_name=False)
    except ValueError:
        pass
    # Slower but lenient: bad bytes, or an emoji cut in half, must not cost the whole message.
    try:
        message = json.loads(line.decode("utf-8-sig", errors="replace"))
        return types.jsonrpc_message_adapter.validate_python(message, by_name=False)
    except (ValueError, RecursionError):
        return None
