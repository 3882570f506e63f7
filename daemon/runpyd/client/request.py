"""One operation on the daemon's Unix socket, for asyncio. `runpyd.control` describes the protocol."""

import asyncio
import contextlib
import json
import select
import socket
from typing import Any, Self

from runpyd.control import Connection, DaemonLostError, request_line
from runpyd.errors import RunpydError
from runpyd.settings import MIB

# A result holds its images on one line.
_LONGEST_LINE = 256 * MIB


class Request:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._writer: asyncio.StreamWriter | None = None

    async def send(self, op: str, **params: Any) -> None:
        line = request_line(op, params)
        self._reader, self._writer = await asyncio.open_unix_connection(
            sock=self._connection.socket.dup(), limit=_LONGEST_LINE
        )
        self._writer.write(line)

    async def receive(self) -> dict[str, Any]:
        """The next `{event}`, or the `{result}`."""
        try:
            line = await self._reader.readline()
        except ConnectionError:
            line = b""
        if not line.endswith(b"\n"):
            raise DaemonLostError(
                "The connection to the daemon ended before its answer. Code may have run in part, and was not "
                "sent again: check before you repeat any write."
            )
        answer: dict[str, Any] = json.loads(line)
        if "error" in answer:
            raise RunpydError(answer["error"])
        return answer

    def hang_up(self) -> None:
        """The daemon then cancels the operation. Closing would not do while a forked child holds the socket."""
        with contextlib.suppress(OSError):
            self._connection.socket.shutdown(socket.SHUT_RDWR)

    @property
    def ended(self) -> bool:
        """Asks the socket itself: a loop that was blocked has not yet heard of it."""
        watch = select.poll()
        watch.register(self._connection.socket, select.POLLHUP)
        return bool(watch.poll(0))

    def close(self) -> None:
        self.hang_up()
        if self._writer:
            self._writer.transport.abort()
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
