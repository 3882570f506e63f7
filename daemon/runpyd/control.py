"""The client side of the daemon's Unix socket.

A client sends one JSON line, `{protocol, version, op, params}`. The daemon answers with any number of
`{event}` lines and then one `{result}` or `{error}` line. After the result of the `mcp` operation, the
socket carries MCP as stdio does.
"""

import contextlib
import json
import os
import socket
from collections.abc import Callable
from typing import Any

from runpyd import __version__
from runpyd.errors import RunpydError
from runpyd.state import StateDir

# Raise it only for a change that an older peer would misread. `status` and `stop` work across all of them.
PROTOCOL = 1


class NotRunningError(RunpydError):
    """No daemon answers on the socket."""


class DaemonLostError(RunpydError):
    """The daemon went away before it answered."""


def request_line(op: str, params: dict[str, Any]) -> bytes:
    request = {"protocol": PROTOCOL, "version": __version__, "op": op, "params": params}
    return json.dumps(request).encode() + b"\n"


class Connection:
    def __init__(self, state: StateDir) -> None:
        path = state.socket()
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.connect(os.fspath(path))
        except OSError as error:
            self.socket.close()
            if isinstance(error, PermissionError):
                raise RunpydError(f"{path} belongs to another user. Set your own RUNPYD_STATE_DIR.") from None
            raise NotRunningError("No daemon is running. Start one with `runpyd start`.") from None
        self.lines = self.socket.makefile("rb")

    def ask(self, op: str, on_event: Callable[[Any], None] | None = None, /, **params: Any) -> Any:
        # The read below reports a hang-up, or finds the daemon's reason for it.
        with contextlib.suppress(ConnectionError):
            self.socket.sendall(request_line(op, params))
        while (line := self.read_line()) is not None:
            answer = json.loads(line)
            if "error" in answer:
                raise RunpydError(answer["error"])
            if "result" in answer:
                return answer["result"]
            if on_event:
                on_event(answer["event"])
        raise DaemonLostError("The daemon stopped before it answered. See `runpyd logs`.")

    def read_line(self) -> bytes | None:
        """The next whole line, or None once the daemon has hung up."""
        try:
            line = self.lines.readline()
        except ConnectionError:
            return None
        return line if line.endswith(b"\n") else None

    def close(self) -> None:
        self.lines.close()
        self.socket.close()

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
