"""Process 1 of a sandbox. It forks the kernel and stands between it and the daemon.

It runs none of the user's code, so whatever that code does (hold the GIL, crash, run out of memory), it can
still forward output, deliver an interrupt, say how the kernel died, and exit when the stream closes.
"""

import contextlib
import fcntl
import os
import select
import signal
import socket
import time
from collections.abc import Mapping
from typing import Any, NoReturn

from runpyd_runtime.limits import apply_limits
from runpyd_runtime.wire import CHUNK_SIZE, Frame, Kind, Splitter, WireError, encode, read_header

# Not SIGINT: os.system ignores that one while it waits, and libraries replace its handler.
INTERRUPT_SIGNAL = signal.SIGUSR2
CHECKPOINT_PROCESS_NAME = "runpyd-save"

# What a pipe holds. Asking for more would make the C library map new memory for each read.
_READ_SIZE = 2**16
# After a small piece of output, let more gather, so that a loop of prints makes few frames.
_OUTPUT_PAUSE = 0.005
_SMALL_OUTPUT = 2**14


def main(limits: Mapping[str, Any]) -> NoReturn:
    host_in, host_out = os.dup(0), os.dup(1)
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)
    fallbacks = apply_limits(limits)
    kernel_in, to_kernel = os.pipe()
    from_kernel, kernel_out = os.pipe()
    stdout, kernel_stdout = os.pipe()
    stderr, kernel_stderr = os.pipe()
    # Datagrams, so that a checkpoint process that is killed never leaves half a frame.
    saves, kernel_saves = (end.detach() for end in socket.socketpair(type=socket.SOCK_SEQPACKET))
    ours = (host_in, host_out, to_kernel, from_kernel, stdout, stderr, saves)
    theirs = (kernel_in, kernel_out, kernel_stdout, kernel_stderr, kernel_saves)

    pid = os.fork()
    for descriptor in (null, *(theirs if pid else ours)):
        os.close(descriptor)
    if not pid:
        from runpyd_runtime import kernel

        kernel.main(*theirs, fallbacks=fallbacks, memory_limit=limits["memory"])
    with contextlib.suppress(ConnectionError):
        Supervisor(pid, *ours).serve()
    os._exit(0)  # Every other process ends with process 1.


class Supervisor:
    def __init__(
        self,
        kernel: int,
        host_in: int,
        host_out: int,
        to_kernel: int,
        from_kernel: int,
        stdout: int,
        stderr: int,
        saves: int,
    ) -> None:
        self._kernel: int | None = kernel
        self._host_in, self._host_out = host_in, host_out
        self._to_kernel, self._from_kernel = to_kernel, from_kernel
        self._outputs = {stdout: Kind.STDOUT, stderr: Kind.STDERR}
        self._saves = saves
        self._kernel_frames = Splitter()
        self._from_host, self._unsent = bytearray(), bytearray()
        # How much of the daemon's current frame has yet to be passed on.
        self._frame_left = 0
        self._closed: set[int] = set()
        self._cell_running = False
        self._older_processes: set[int] = set()
        self._output_due = 0.0
        self._child_events, wake = os.pipe()
        for descriptor in (to_kernel, from_kernel, stdout, stderr, wake):
            os.set_blocking(descriptor, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    def serve(self) -> None:
        self._reap()
        while True:
            watched = {self._host_in, self._from_kernel, self._saves, self._child_events}
            # Between cells the pipes hold what is printed, and the next cell shows it.
            pause = self._output_due - time.monotonic() if self._cell_running else None
            if pause is not None and pause <= 0:
                watched |= self._outputs.keys()
                pause = None
            writing = [self._to_kernel] if self._unsent else []
            readable = select.select(list(watched - self._closed), writing, [], pause)[0]
            if self._host_in in readable and not self._read_host():
                return
            if self._unsent:
                self._write_kernel()
            if self._from_kernel in readable:
                self._read_kernel()
            for descriptor in self._outputs.keys() & readable:
                if self._forward_output(descriptor) < _SMALL_OUTPUT:
                    self._output_due = time.monotonic() + _OUTPUT_PAUSE
            if self._saves in readable:
                self._send(self._read(self._saves, 2 * CHUNK_SIZE))
            if self._child_events in readable:
                os.read(self._child_events, 4096)
                self._reap()

    def _read_host(self) -> bool:
        """Frames are passed on as they arrive, so that a large one costs no time and no memory here."""
        data = os.read(self._host_in, _READ_SIZE)
        buffer = self._from_host
        buffer += data
        while buffer:
            if passed := min(self._frame_left, len(buffer)):
                self._unsent += buffer[:passed]
                self._frame_left -= passed
                del buffer[:passed]
            elif not self._begin_frame(buffer):
                break
        return bool(data)

    def _begin_frame(self, buffer: bytearray) -> bool:
        """False if more must arrive first."""
        if not (header := read_header(buffer)):
            return False
        kind, _, size = header
        if kind is Kind.INTERRUPT:
            if len(buffer) < size:
                return False
            del buffer[:size]
            self._interrupt()
            return True
        if kind in (Kind.RUN, Kind.RESTORE):
            self._cell_running = True
            self._older_processes = _processes()
        self._frame_left = size
        return True

    def _write_kernel(self) -> None:
        try:
            del self._unsent[: os.write(self._to_kernel, self._unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent.clear()

    def _read_kernel(self) -> None:
        try:
            frames = self._kernel_frames.feed(self._read(self._from_kernel, _READ_SIZE))
        except WireError as error:
            self._closed.add(self._from_kernel)
            self._report_exit({"fault": str(error)})
            return
        for frame in frames:
            if frame.kind is Kind.DONE:
                self._drain_output()
                self._cell_running = False
            self._send(frame.to_bytes())

    def _forward_output(self, descriptor: int, size: int = _READ_SIZE) -> int:
        if data := self._read(descriptor, size):
            self._send(Frame(self._outputs[descriptor], b"{}", data).to_bytes())
        return len(data)

    def _drain_output(self) -> None:
        # One read takes all that a pipe holds. A loop would never end if a child kept on printing.
        for descriptor in self._outputs:
            self._forward_output(descriptor, fcntl.fcntl(descriptor, fcntl.F_GETPIPE_SZ))

    def _interrupt(self) -> None:
        if not (self._kernel and self._cell_running):
            return
        os.kill(self._kernel, INTERRUPT_SIGNAL)
        for pid in _processes() - self._older_processes:
            with contextlib.suppress(OSError), open(f"/proc/{pid}/comm", "rb") as name:
                if name.read().strip() != CHECKPOINT_PROCESS_NAME.encode():
                    os.kill(pid, signal.SIGKILL)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._kernel:
                    self._report_exit({"status": os.waitstatus_to_exitcode(ended[1])})

    def _report_exit(self, cause: Mapping[str, Any]) -> None:
        # Stay until the daemon hangs up: a checkpoint may still be on its way.
        self._kernel = None
        self._drain_output()
        self._send(encode(Kind.EXITED, cause))

    def _read(self, descriptor: int, size: int) -> bytes:
        try:
            data = os.read(descriptor, size)
        except BlockingIOError:
            return b""
        if not data:
            self._closed.add(descriptor)
        return data

    def _send(self, data: bytes) -> None:
        write_all(self._host_out, data)


def write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def _processes() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}
