"""Claims the state directory and the two sockets. It is quick, so a clash is reported before the slow imports."""

import contextlib
import errno
import fcntl
import os
import socket
import time
from collections.abc import Iterator
from typing import NamedTuple

from runpyd.errors import RunpydError
from runpyd.settings import Settings
from runpyd.state import StateDir

_BACKLOG = 1024


class Listeners(NamedTuple):
    tcp: socket.socket
    local: socket.socket

    @property
    def port(self) -> int:
        return int(self.tcp.getsockname()[1])

    @property
    def origin(self) -> str:
        host = self.tcp.getsockname()[0]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"


@contextlib.contextmanager
def claim(settings: Settings) -> Iterator[Listeners]:
    state = settings.state
    state.create()
    with _lock(state), bind_tcp(settings) as tcp, socket.socket(socket.AF_UNIX) as local:
        path = state.socket()
        try:
            path.unlink(missing_ok=True)
            local.bind(os.fspath(path))
            path.chmod(0o600)
        except OSError as error:
            raise RunpydError(
                f"The socket {path} cannot be made: {error}. Set another RUNPYD_STATE_DIR."
            ) from None
        local.listen(_BACKLOG)
        try:
            yield Listeners(tcp, local)
        finally:
            path.unlink(missing_ok=True)


@contextlib.contextmanager
def _lock(state: StateDir) -> Iterator[None]:
    with state.daemon_lock.open("a") as lock:
        # A few tries, since clients take the lock for an instant to see whether it is free.
        for _ in range(10):
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.02)
        else:
            raise RunpydError(
                f"A daemon is already running for {state.base}. Stop it with `runpyd stop`, "
                "or set another RUNPYD_STATE_DIR."
            )
        yield


def bind_tcp(settings: Settings) -> socket.socket:
    host, port = settings.host, settings.port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None)
        if number in (errno.EADDRINUSE, errno.EACCES):
            cause = "is already in use" if number == errno.EADDRINUSE else "needs privileges"
            raise RunpydError(
                f"Port {port} on {host} {cause}. Set RUNPYD_PORT to another port, or to 0 for any free one."
            ) from None
        raise RunpydError(
            f"RUNPYD_HOST={host} is not an address of this machine. Set it to one that is, such as 127.0.0.1."
        ) from None
    # Connections inherit it. asyncio would not set it for a socket that it did not create.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
