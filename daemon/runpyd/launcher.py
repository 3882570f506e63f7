"""Starts and stops the background daemon. However many clients ask at once, one daemon starts."""

import contextlib
import fcntl
import os
import sys
import time
from collections.abc import Iterator

from runpyd.control import Connection, DaemonLostError, NotRunningError
from runpyd.errors import RunpydError
from runpyd.settings import ENV_PREFIXES, PER_CALLER, Settings
from runpyd.state import StateDir

START_SECONDS = 60
STOP_SECONDS = 60
_POLL_SECONDS = 0.02


def connect(settings: Settings) -> Connection:
    """A connection to the daemon, which is started if need be."""
    state = settings.state
    with contextlib.suppress(NotRunningError):
        return Connection(state)
    state.create()
    with state.start_lock.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # A daemon that holds its lock but does not listen is on its way up or down.
        for _ in _polling(START_SECONDS, f"The daemon holds {state.daemon_lock} but does not answer."):
            with contextlib.suppress(NotRunningError):
                return Connection(state)
            if not is_locked(state):
                break
        _spawn(state)
    return Connection(state)


def stop(state: StateDir) -> bool:
    """Stop the daemon and wait until it has cleaned up. False if none was running."""
    try:
        with Connection(state) as daemon, contextlib.suppress(DaemonLostError):
            pid = daemon.ask("stop")["pid"]
            for _ in _polling(STOP_SECONDS, f"The daemon (pid {pid}) is still stopping."):
                if not _is_alive(pid):
                    break
    except NotRunningError:
        return False
    return True


def is_locked(state: StateDir) -> bool:
    with state.daemon_lock.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _is_alive(pid: int) -> bool:
    import psutil

    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _spawn(state: StateDir) -> None:
    """Run `serve` detached, and wait for its one-line report: empty when it is ready, else the reason."""
    import select
    import subprocess

    # What one editor chose for itself must not become the default of all the others.
    private = {prefix + name.upper() for prefix in ENV_PREFIXES for name in PER_CALLER}
    private |= {"MCP_SERVERS_CONFIG", "RUNPYD_UPSTREAM"}
    env = {name: value for name, value in os.environ.items() if name not in private}
    env["RUNPYD_STATE_DIR"] = str(state.base)
    report_fd, child_fd = os.pipe()
    with open(report_fd, "rb") as report, open(os.open(state.log, _APPEND, 0o600), "ab") as log:
        try:
            command = [sys.executable, "-P", "-m", "runpyd", "serve", "--detach", str(child_fd)]
            subprocess.run(
                command,
                env=env,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[child_fd],
            )
        finally:
            os.close(child_fd)
        line = report.readline() if select.select([report], [], [], START_SECONDS)[0] else b""
    if line == b"\n":
        return
    with contextlib.suppress(NotRunningError), Connection(state):
        return  # A `serve` that was started by hand won the race.
    raise RunpydError(line.decode(errors="replace").strip() or f"The daemon did not start. See {state.log}.")


_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT


def _polling(seconds: float, complaint: str) -> Iterator[None]:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
        time.sleep(_POLL_SECONDS)
    raise RunpydError(f"{complaint} See `runpyd logs`.")
