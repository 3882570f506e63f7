"""Starts and stops the background daemon. However many clients ask at once, one daemon starts."""

import contextlib
import fcntl
import os
import sys
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, BinaryIO

from runpyd.control import Connection, DaemonLostError, NotRunningError
from runpyd.errors import RunpydError
from runpyd.settings import ENV_PREFIXES, PER_CALLER, Settings, extra_config
from runpyd.state import StateDir

if TYPE_CHECKING:
    from subprocess import Popen

    from runpyd.service.manager import Service

SERVE_COMMAND = (sys.executable, "-P", "-m", "runpyd", "serve")
START_SECONDS = 60
STOP_SECONDS = 60
_POLL_SECONDS = 0.02
_POLLS_PER_SERVICE_CHECK = 10
_PER_CALLER_VARIABLES = {prefix + name.upper() for prefix in ENV_PREFIXES for name in PER_CALLER}


def connect(settings: Settings) -> Connection:
    """A connection to the daemon, which is started if need be."""
    state = settings.state
    with contextlib.suppress(NotRunningError):
        return Connection(state)
    with start_lock(state):
        return _connect_or_start(state, daemon_environment(state))


def start(state: StateDir, replace: bool = False) -> Connection:
    """The user asked for this daemon, so what they set in this environment becomes every client's default."""
    env = daemon_environment(state) | extra_config(os.environ)
    env |= {name: value for name, value in os.environ.items() if name in _PER_CALLER_VARIABLES}
    # Held across the stop too, or an editor could start the next daemon first, without those defaults.
    with start_lock(state):
        if replace:
            stop(state)
        return _connect_or_start(state, env)


def _connect_or_start(state: StateDir, env: Mapping[str, str]) -> Connection:
    # A daemon that holds its lock but does not listen is on its way up or down.
    for _ in _polling(START_SECONDS, f"The daemon holds {state.daemon_lock} but does not answer."):
        with contextlib.suppress(NotRunningError):
            return Connection(state)
        if not is_locked(state):
            break
    if not _started_as_service(state):
        _spawn(state, env)
    return Connection(state)


@contextlib.contextmanager
def start_lock(state: StateDir) -> Iterator[None]:
    """While it is held, no other client starts a daemon."""
    state.create()
    with state.start_lock.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def start_service(service: "Service", state: StateDir) -> bool:
    """Have the service manager start the daemon, and wait for it. False if it ended instead."""
    service.start()
    for attempt, _ in enumerate(
        _polling(START_SECONDS, "The service runs, but its daemon does not answer."), 1
    ):
        with contextlib.suppress(NotRunningError), Connection(state):
            return True
        if attempt % _POLLS_PER_SERVICE_CHECK == 0 and not service.is_running():
            break
    service.stop()  # Or the manager would go on restarting it.
    return False


def daemon_environment(state: StateDir) -> dict[str, str]:
    # What one editor chose for itself must not become the default of all the others.
    private = _PER_CALLER_VARIABLES | {"MCP_SERVERS_CONFIG", "RUNPYD_UPSTREAM"}
    env = {name: value for name, value in os.environ.items() if name not in private}
    return env | {"RUNPYD_STATE_DIR": str(state.base)}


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


def _started_as_service(state: StateDir) -> bool:
    """A broken service must not leave editors without a daemon, and a spawned one reports its own fault."""
    if not state.service_link.exists():
        return False
    from runpyd.service import installed_service  # Only those who have a service pay for the import.
    from runpyd.service.manager import ServiceError

    try:
        if (service := installed_service(state, os.environ)) and start_service(service, state):
            return True
        reason = "Its daemon ended at once. Renew it with `runpyd service install`."
    except ServiceError as error:
        reason = str(error)
    print(f"runpyd: starting the daemon without its service. {reason}", file=sys.stderr)
    return False


def _spawn(state: StateDir, env: Mapping[str, str]) -> None:
    process, report = _serve(state, env, "--detach")
    process.wait()
    if (line := read_report(report)) == "\n":
        return
    with contextlib.suppress(NotRunningError), Connection(state):
        return  # A `serve` that was started by hand won the race.
    raise RunpydError(line.strip() or f"The daemon did not start. See {state.log}.")


def spawn_private(state: StateDir) -> tuple["Popen[bytes]", BinaryIO]:
    """Start a daemon that ends with this process. `read_report` takes its report."""
    return _serve(state, daemon_environment(state), "--owner", str(os.getpid()), "--report")


def _serve(state: StateDir, env: Mapping[str, str], *flags: str) -> tuple["Popen[bytes]", BinaryIO]:
    """Run `serve`, out of reach of the terminal's Ctrl-C. The last flag gets the descriptor to report on."""
    import subprocess

    report_fd, child_fd = os.pipe()
    with open(child_fd, "wb"), open(os.open(state.log, _APPEND, 0o600), "ab") as log:
        process = subprocess.Popen(
            [*SERVE_COMMAND, *flags, str(child_fd)],
            env=env,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[child_fd],
            start_new_session=True,
        )
    return process, open(report_fd, "rb")


def read_report(report: BinaryIO) -> str:
    """The daemon's one line: a bare line end when it is ready, else the reason."""
    import select

    with report:
        poll = select.poll()
        poll.register(report, select.POLLIN)
        return report.readline().decode(errors="replace") if poll.poll(START_SECONDS * 1000) else ""


_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT


def _polling(seconds: float, complaint: str) -> Iterator[None]:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
        time.sleep(_POLL_SECONDS)
    raise RunpydError(f"{complaint} See `runpyd logs`.")
