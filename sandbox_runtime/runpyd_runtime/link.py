"""The kernel's end of the control channel. It needs no event loop: a reader thread hands out the replies."""

import asyncio
import contextlib
import itertools
import os
import threading
from collections.abc import Callable, Mapping
from queue import SimpleQueue
from typing import Any

from runpyd_runtime import packages
from runpyd_runtime.api.values import MCPError, Record, error_from
from runpyd_runtime.permits import Permit, active_permit
from runpyd_runtime.supervisor import write_all
from runpyd_runtime.wire import OUT_OF_MEMORY_STATUS, Frame, Kind, Splitter, WireError, encode

Reply = tuple[Mapping[str, Any], bytes]


class Link:
    def __init__(self) -> None:
        self.jobs: SimpleQueue[Frame] = SimpleQueue()
        # The threads whose `asyncio.run` is failing, and cancelling its tasks on the way out.
        self.unwinding: set[int] = set()
        self._pending: dict[int, Callable[[Reply], None]] = {}
        self._ids = itertools.count(1)
        self._write_lock = threading.RLock()
        self._output = -1
        self._owner = -1

    def open(self, input_fd: int, output_fd: int) -> None:
        self._output, self._owner = output_fd, os.getpid()
        threading.Thread(target=self._read, args=(input_fd,), name="runpyd-link", daemon=True).start()

    @property
    def in_kernel(self) -> bool:
        """False in a forked child, which has the descriptors but not the reader."""
        return os.getpid() == self._owner

    def send(self, kind: Kind, body: Mapping[str, Any] | None = None, blob: bytes = b"") -> None:
        if not self.in_kernel:
            raise MCPError("A child process cannot call tools or helpers. Use threads or asyncio.gather.")
        self.write_frame(encode(kind, body, blob))

    def write_frame(self, data: bytes) -> None:
        """No interrupt is raised while this is on the stack, so none can tear a frame."""
        with self._write_lock:
            write_all(self._output, data)

    def call(self, method: str, /, **params: Any) -> Any:
        replies: SimpleQueue[Reply] = SimpleQueue()
        permit = active_permit()
        number = self._request(method, params, permit, replies.put)
        try:
            return _outcome(*replies.get())
        finally:
            self._abandon(number, permit)

    async def call_async(self, method: str, /, **params: Any) -> Any:
        loop, permit = asyncio.get_running_loop(), active_permit()
        waiter: asyncio.Future[Reply] = loop.create_future()

        def settle(reply: Reply) -> None:
            if not waiter.done():
                waiter.set_result(reply)

        def deliver(reply: Reply) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has been closed.
                loop.call_soon_threadsafe(settle, reply)

        number = self._request(method, params, permit, deliver)
        try:
            return _outcome(*await waiter)
        except asyncio.CancelledError:
            self._abandon(number, permit)
            raise

    def _request(
        self, method: str, params: Mapping[str, Any], permit: Permit, deliver: Callable[[Reply], None]
    ) -> int:
        if permit.revoked:
            raise MCPError("This task or thread belongs to a cell that was stopped, so it can make no calls.")
        number = next(self._ids)
        self._pending[number] = deliver
        try:
            self.send(Kind.REQUEST, {"id": number, "method": method, "params": params})
        except WireError as error:
            del self._pending[number]
            raise MCPError(f"Nothing was sent: {error}. Send the data in parts.") from None
        return number

    def _abandon(self, number: int, permit: Permit) -> None:
        unanswered = self._pending.pop(number, None)
        # The daemon settles a failed cell's calls itself, so that it learns how they ended.
        if unanswered and not permit.revoked and threading.get_ident() not in self.unwinding:
            self.send(Kind.CANCEL, {"id": number})

    def _read(self, descriptor: int) -> None:
        splitter = Splitter()
        status = 1
        try:
            while data := os.read(descriptor, 2**16):
                for frame in splitter.feed(data):
                    if frame.kind is Kind.REPLY:
                        self._resolve(frame)
                    else:
                        self.jobs.put(frame)
        except MemoryError:
            status = OUT_OF_MEMORY_STATUS
        finally:
            os._exit(status)  # A kernel that cannot hear is of no use.

    def _resolve(self, frame: Frame) -> None:
        body = frame.body(Record)
        if "packages" in body:
            packages.use(body["packages"])
        if deliver := self._pending.pop(body["id"], None):
            deliver((body, frame.blob))


def _outcome(body: Mapping[str, Any], blob: bytes) -> Any:
    if "error" in body:
        raise error_from(body["error"])
    if "long_text" in body:
        return [Record(value=blob.decode())]
    return (body["result"], blob) if blob else body["result"]


host = Link()
