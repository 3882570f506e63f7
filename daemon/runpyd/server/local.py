"""The Unix socket: administration, and MCP for local shims. `runpyd.control` describes its protocol."""

import asyncio
import contextlib
import json
import logging
import socket
from typing import Any

from mcp import types

from runpyd import __version__
from runpyd.caller import Caller
from runpyd.control import PROTOCOL
from runpyd.errors import RunpydError
from runpyd.jsonlines import MAX_MESSAGE, LineReader, LineWriter
from runpyd.server.mcp_server import build_server
from runpyd.server.operations import OPERATIONS
from runpyd.server.operations.call import Call
from runpyd.server.parts import Parts
from runpyd.tasks import Tasks

log = logging.getLogger(__name__)

_ANY_VERSION = ("status", "stop")


class LocalServer:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._connections = Tasks()
        self._server: asyncio.Server | None = None

    async def start(self, listener: socket.socket) -> None:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._connections.spawn(self._serve(reader, writer))

        self._server = await asyncio.start_unix_server(accept, sock=listener, limit=MAX_MESSAGE, backlog=1024)

    def stop_accepting(self) -> None:
        if self._server:
            self._server.close()

    async def close(self) -> None:
        self.stop_accepting()
        await self._connections.cancel()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def send(message: dict[str, Any]) -> None:
            writer.write(_line(message))
            await writer.drain()

        def post(event: Any) -> None:
            if not writer.is_closing():
                writer.write(_line({"event": event}))

        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            try:
                if not (line := await reader.readline()):
                    return
                op, params = _read_request(line)
                call = Call(self._parts, params, lambda event: send({"event": event}), post)
                if op == "mcp":
                    caller = call.caller
                    await send(
                        {"result": {"version": __version__, "settings": self._parts.settings.daemon_wide()}}
                    )
                    await self._serve_mcp(caller, reader, writer)
                else:
                    await send({"result": await _until_hang_up(OPERATIONS[op](call), reader)})
            except RunpydError as error:
                await send({"error": self._parts.redactor.redact(str(error))})
            except ConnectionError:
                raise
            except Exception:
                log.exception("An operation failed")
                await send({"error": "The daemon failed on this request. See `runpyd logs`."})

    async def _serve_mcp(
        self, caller: Caller, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        def refuse(line: bytes) -> None:
            writer.write(_line(_refusal(line)))

        server = build_server(self._parts, lambda _: caller)
        try:
            await server.run(
                LineReader(reader, refuse), LineWriter(writer), server.create_initialization_options()
            )
        finally:
            self._parts.sessions.end_soon(caller)


def _line(message: dict[str, Any]) -> bytes:
    return json.dumps(message).encode() + b"\n"


def _read_request(line: bytes) -> tuple[str, dict[str, Any]]:
    try:
        request = json.loads(line)
        op, params, protocol = str(request["op"]), dict(request["params"]), request["protocol"]
    except (ValueError, KeyError, TypeError):
        raise RunpydError(
            "This socket expects a runpyd request. MCP clients should launch `runpyd stdio`."
        ) from None
    if (protocol != PROTOCOL and op not in _ANY_VERSION) or op not in (*OPERATIONS, "mcp"):
        raise RunpydError(
            f"The daemon is runpyd {__version__}, which cannot serve this request from runpyd "
            f"{request.get('version')}. Run `runpyd restart` with the newer of the two, and restart the editor."
        )
    return op, params


async def _until_hang_up(operation: Any, reader: asyncio.StreamReader) -> Any:
    """Ctrl-C in the client cancels what it asked for."""
    work, hang_up = asyncio.ensure_future(operation), asyncio.ensure_future(reader.read(1))
    try:
        await asyncio.wait([work, hang_up], return_when=asyncio.FIRST_COMPLETED)
        if not work.done():
            hang_up.exception()
            raise ConnectionResetError
        return work.result()
    finally:
        work.cancel()
        hang_up.cancel()


def _refusal(line: bytes) -> dict[str, Any]:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return {"jsonrpc": "2.0", "id": None, "error": {"code": types.PARSE_ERROR, "message": "Not JSON."}}
    error = {"code": types.INVALID_REQUEST, "message": "Not a single JSON-RPC 2.0 message."}
    return {"jsonrpc": "2.0", "id": message.get("id") if isinstance(message, dict) else None, "error": error}
