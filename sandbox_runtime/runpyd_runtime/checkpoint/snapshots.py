"""Writes each checkpoint from a forked copy of the kernel.

The copy sees the state as one cell left it, while the next cell runs on. Whatever the user's objects do
when pickled (hang, crash, change things) happens to the copy alone.
"""

import _thread
import contextlib
import gc
import json
import mmap
import os
import resource
import time
from typing import NoReturn

from runpyd_runtime.checkpoint import FORMAT, workspace
from runpyd_runtime.checkpoint.chunks import ChunkWriter, Uploader
from runpyd_runtime.checkpoint.variables import save_variables
from runpyd_runtime.limits import prefer_for_oom_kill
from runpyd_runtime.link import host
from runpyd_runtime.namespace import Namespace
from runpyd_runtime.supervisor import CHECKPOINT_PROCESS_NAME
from runpyd_runtime.wire import Kind

_NOTE_SIZE = 256
_CPU_SECONDS = 60
_CLOCK_OF_FILE_TIMES = 5  # CLOCK_REALTIME_COARSE


class Snapshots:
    def __init__(self, namespace: Namespace, descriptor: int) -> None:
        self._namespace, self._descriptor = namespace, descriptor
        self._fatal_values: dict[str, int] = {}

    def start(self, number: int, known: list[str]) -> None:
        try:
            # Shared with the copy, which notes there the name that it is working on.
            note = mmap.mmap(-1, _NOTE_SIZE)
            now = time.clock_gettime_ns(_CLOCK_OF_FILE_TIMES)
            if not (pid := os.fork()):
                self._save(number, known, note, now)
            _thread.start_new_thread(self._watch, (pid, number, note))
        except (OSError, RuntimeError, MemoryError) as error:
            host.send(Kind.SAVED, {"id": number, "failure": f"no process could be started ({error})"})

    def _watch(self, pid: int, number: int, note: mmap.mmap) -> None:
        with contextlib.suppress(ChildProcessError), note:  # The user's code may have reaped it.
            if status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]):
                name = note[:].rstrip(b"\0").decode(errors="replace")
                if retry := name in self._namespace.values:
                    self._fatal_values[name] = id(self._namespace.values.get(name))
                host.send(Kind.SAVED, {"id": number, "failure": f"exit status {status}", "retry": retry})

    def _save(self, number: int, known: list[str], note: mmap.mmap, taken_ns: int) -> NoReturn:
        def announce(name: str) -> None:
            note[:] = name.encode(errors="replace")[:_NOTE_SIZE].ljust(_NOTE_SIZE, b"\0")

        status = 1
        try:
            _step_aside()
            uploader = Uploader(self._descriptor, number, known)
            # Files first: unlike variables, they are not frozen, and the next cell may change them.
            unsaved_files: dict[str, str] = {}
            files = workspace.save_files(uploader, unsaved_files, taken_ns)
            manifest = save_variables(self._namespace, uploader, self._fatal_values, announce)
            announce("")
            manifest["unsaved"] |= unsaved_files
            manifest |= {"format": FORMAT, "files": files, "process": workspace.save_process()}
            writer = ChunkWriter(uploader)
            writer.write(json.dumps(manifest).encode())
            uploader.finish(writer.finish())
            status = 0
        finally:
            os._exit(status)


def _step_aside() -> None:
    """Yield the processor, the memory and the output to the real kernel."""
    gc.disable()  # A collection would touch, and so copy, every page.
    with contextlib.suppress(OSError, ValueError):
        with open("/proc/self/comm", "w") as name:
            name.write(CHECKPOINT_PROCESS_NAME)
        resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
    prefer_for_oom_kill(1000)
    os.nice(5)
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 1)
    os.dup2(null, 2)
