"""A host script's way to the daemon. The script is one session, which ends with its process."""

import asyncio
import atexit
import contextlib
import os
import select
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from runpyd import launcher
from runpyd.caller import describe_caller
from runpyd.control import Connection
from runpyd.settings import load_settings

# Further calls wait their turn.
CALLS_AT_ONCE = 64


class _OpenedError(Exception):
    """Leaves `Connection.ask` while its operation goes on."""


class Script:
    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        atexit.register(self._close)

    async def call(self, server: str, tool: str, arguments: dict[str, Any]) -> Any:
        cancelled = threading.Event()
        connections: list[Connection] = []

        def work() -> Any:
            with self._connect() as daemon:
                connections.append(daemon)
                if cancelled.is_set():
                    return None
                return daemon.ask(
                    "script.call", _tell, caller=self._caller, server=server, tool=tool, arguments=arguments
                )

        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except asyncio.CancelledError:
            cancelled.set()
            for daemon in connections:
                # Hanging up cancels the call, and frees the thread.
                with contextlib.suppress(OSError):
                    daemon.socket.shutdown(socket.SHUT_RDWR)
            raise

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(CALLS_AT_ONCE, "runpyd-call")
        self._session: Connection | None = None
        self._caller: dict[str, Any] = {}

    def _connect(self) -> Connection:
        with self._lock:
            if not self._session or _has_ended(self._session):
                self._close()
                self._open()
        return Connection(self._state)

    def _open(self) -> None:
        def leave(_: object) -> None:
            raise _OpenedError

        settings = load_settings()
        name = os.path.basename(sys.argv[0]) if sys.argv else ""
        self._state = settings.state
        self._caller = describe_caller(None, kind="script") | {"client": f"script {name!a}"}
        with contextlib.ExitStack() as cleanup:
            daemon = cleanup.enter_context(launcher.connect(settings))
            with contextlib.suppress(_OpenedError):
                daemon.ask("script.open", leave, caller=self._caller)
            cleanup.pop_all()
        self._session = daemon

    def _close(self) -> None:
        if self._session:
            self._session.close()
        self._session = None


def _has_ended(session: Connection) -> bool:
    """The daemon says nothing more on this connection, unless it goes away."""
    watch = select.poll()
    watch.register(session.socket, select.POLLIN)
    return bool(watch.poll(0))


def _tell(event: dict[str, str]) -> None:
    print(f"runpyd: {event['note']}", file=sys.stderr)


script = Script()
