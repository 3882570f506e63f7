"""The commands that run, stop and inspect the daemon."""

import argparse
import collections
import contextlib
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

from runpyd import launcher
from runpyd.cli.common import add_json_flag, ask_daemon, local_time, print_json
from runpyd.control import Connection
from runpyd.errors import RunpydError
from runpyd.settings import Settings, extra_config, find_state, load_settings, variable_for


def add_serve(parser: argparse.ArgumentParser) -> None:
    # For the launcher: go into the background, and report on this descriptor.
    parser.add_argument("--detach", type=int, help=argparse.SUPPRESS)
    # For a Python client: belong to the process with this id, and report on this descriptor.
    parser.add_argument("--owner", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--report", type=int, help=argparse.SUPPRESS)
    parser.set_defaults(run=_serve)


def add_start(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_start, replace=False)


def add_stop(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_stop)


def add_restart(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_start, replace=True)


def add_status(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)
    parser.set_defaults(run=_status)


def add_token(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=lambda _: print(ask_daemon("token")))


def add_logs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-n", "--lines", type=int, default=100, metavar="N", help="the last N lines (default: 100)"
    )
    parser.add_argument("-f", "--follow", action="store_true", help="go on printing new lines")
    parser.set_defaults(run=_logs)


def _serve(arguments: argparse.Namespace) -> None:
    if arguments.owner is not None:
        from runpyd.private import owned_by, private_settings

        with owned_by(arguments.owner, find_state()):
            _run_and_report(lambda: private_settings(load_settings()), arguments.report)
    elif arguments.detach is not None:
        # Twice, so that the daemon is in no editor's process group or tree, and can get no terminal.
        with contextlib.suppress(PermissionError):  # It already leads a session.
            os.setsid()
        if os.fork():
            os._exit(0)
        _run_and_report(load_settings, arguments.detach)
    else:
        _run_daemon(load_settings(), foreground=True, on_ready=lambda: None)


def _run_and_report(settings: Callable[[], Settings], descriptor: int) -> None:
    os.set_inheritable(descriptor, False)

    def report(line: str) -> None:
        with contextlib.suppress(OSError):
            os.write(descriptor, f"{line}\n".encode(errors="replace"))

    try:
        _run_daemon(settings(), foreground=False, on_ready=lambda: report(""))
    except RunpydError as error:
        report(str(error))
        raise
    except Exception as error:  # A private daemon takes its log with it.
        report(f"The daemon did not start: {error!r}. `runpyd serve` shows the traceback.")
        raise


def _run_daemon(settings: Settings, foreground: bool, on_ready: Callable[[], None]) -> None:
    from runpyd import listeners, logs

    with listeners.claim(settings) as claimed:
        import asyncio
        import gc

        gc.disable()  # Imports make many objects and little garbage.
        from runpyd import app

        gc.freeze()  # The imported modules stay for good; collections need not walk them.
        # At the default of 700, searching a large catalog sets off a full collection every few queries.
        gc.set_threshold(20_000, 20, 20)
        gc.enable()
        logs.configure_logging(settings, foreground)
        asyncio.run(app.serve(settings, claimed, on_ready))


def _start(arguments: argparse.Namespace) -> None:
    settings = load_settings()  # First: a mistake in them must not cost the running daemon.
    with launcher.start(settings.state, arguments.replace) as daemon:
        status = daemon.ask("status")
    print(f"runpyd is serving {status['url']} (pid {status['pid']}).")
    if status["problem"] or status["preparing"]:
        print(status["problem"] or status["preparing"], file=sys.stderr)
    _mention_unused_defaults(settings, status.get("defaults", {}))


def _mention_unused_defaults(settings: Settings, applied: Mapping[str, str]) -> None:
    unused = [
        variable
        for name, value in settings.per_caller().items()
        if (variable := variable_for(name, os.environ)) and applied.get(name) != value
    ]
    unused += [name for name, path in extra_config(os.environ).items() if applied.get(name) != path]
    if unused:
        remedy = (
            "Its service reads config.toml, and server files in ~/MCPs."
            if settings.state.service_link.exists()
            else "It was already running: use `runpyd restart`."
        )
        print(f"runpyd: the daemon does not have your {', '.join(unused)}. {remedy}", file=sys.stderr)


def _stop(arguments: argparse.Namespace) -> None:
    print("Stopped." if launcher.stop(find_state()) else "No daemon was running.")


def _status(arguments: argparse.Namespace) -> None:
    with Connection(find_state()) as daemon:
        status = daemon.ask("status")
    if arguments.json:
        print_json(status)
        return
    for label, text in _status_lines(status):
        print(f"{label:<12}{text}".replace("\n", "\n" + " " * 12))


def _status_lines(status: Mapping[str, Any]) -> list[tuple[str, str]]:
    counts = status["sandboxes"]
    python = f", Python {status['python']}" if status["python"] else ""
    lines = [
        (
            "daemon",
            f"runpyd {status['version']}, pid {status['pid']}, since {local_time(status['started_at'])}",
        ),
        ("url", status["url"]),
        ("state", status["state_dir"]),
        ("servers", ", ".join(status["servers"]) or "none running"),
        (
            "backend",
            f"{status['backend']}{python}" if status["backend"] else status["problem"] or "being chosen",
        ),
        *([("preparing", status["preparing"])] if status["preparing"] else []),
        ("sandboxes", f"{counts['in_use']} in use, {counts['warm']} warm, at most {counts['max']}"),
    ]
    return lines + [(name, f"{limit['limit']}: {limit['how']}") for name, limit in status["limits"].items()]


def _logs(arguments: argparse.Namespace) -> None:
    path = find_state().log
    if not path.exists():
        raise RunpydError(f"There is no log at {path} yet. `runpyd start` starts the daemon.")
    with path.open("rb") as log:
        sys.stdout.buffer.writelines(collections.deque(log, max(arguments.lines, 0)))
        position = log.tell()
    while arguments.follow:
        sys.stdout.flush()
        time.sleep(0.2)
        with contextlib.suppress(FileNotFoundError), path.open("rb") as log:
            # A file that is shorter than before has been rotated.
            log.seek(position if os.fstat(log.fileno()).st_size >= position else 0)
            sys.stdout.buffer.write(log.read())
            position = log.tell()
