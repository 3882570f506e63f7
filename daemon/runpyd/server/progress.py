"""Sends printed lines to a client as progress, in batches, so that a flood costs no more than a trickle."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from runpyd.sessions.run import Watcher
from runpyd.tasks import finishes_within

_INTERVAL_SECONDS = 0.05
_MESSAGE_BYTES = 4000


class ProgressWatcher(Watcher):
    def __init__(self, report: Callable[[float, float | None, str], Awaitable[None]]) -> None:
        self._report = report
        self._lines = b""
        self._unfinished = {"stdout": b"", "stderr": b""}
        self._count = 0
        self._finishing = asyncio.Event()
        self._sender: asyncio.Task[None] | None = None

    async def output(self, stream: str, data: bytes) -> None:
        whole, newline, rest = (self._unfinished[stream] + data[-2 * _MESSAGE_BYTES :]).rpartition(b"\n")
        self._unfinished[stream] = rest[-_MESSAGE_BYTES:]
        if newline:
            self._add(whole)

    def note(self, line: str) -> None:
        self._add(line.encode())

    async def finish(self) -> None:
        """Send what is left, so that no progress comes after the result."""
        self._finishing.set()
        if self._sender:
            await finishes_within(1, self._sender)

    def stop(self) -> None:
        if self._sender:
            self._sender.cancel()

    def _add(self, lines: bytes) -> None:
        self._lines = (self._lines + lines + b"\n")[-_MESSAGE_BYTES:]
        if not self._sender or self._sender.done():
            self._sender = asyncio.create_task(self._send_while_there_is_more())

    async def _send_while_there_is_more(self) -> None:
        while self._lines:
            lines, self._lines = self._lines, b""
            self._count += 1
            await self._report(self._count, None, lines[:-1].decode(errors="replace"))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_INTERVAL_SECONDS):
                    await self._finishing.wait()
