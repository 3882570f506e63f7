"""`runpyd doctor`: checks the whole set-up, and gives the remedy for each fault."""

import argparse
import contextlib
import dataclasses
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any, Literal, NamedTuple

from runpyd import __version__, launcher, listeners
from runpyd.caller import Caller, own_project
from runpyd.cli.common import add_json_flag, add_project_flag, describe_caller, print_json, printable
from runpyd.control import Connection, NotRunningError
from runpyd.errors import RunpydError
from runpyd.settings import MIB, Settings, config_file, load_settings
from runpyd.store.database import check_database
from runpyd.upstream.catalog.model import obstacle
from runpyd.upstream.config import Discovery
from runpyd.upstream.spec import StdioSpec

_NO_CGROUP = "A cgroup would cover all processes together: use Docker or Podman, or `runpyd service install`."


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warning", "fault"]
    detail: str


def add_doctor(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)
    add_project_flag(parser)
    parser.set_defaults(run=_doctor)


def _doctor(arguments: argparse.Namespace) -> int:
    findings = []
    for finding in _examine(arguments.project):
        findings.append(finding)
        if not arguments.json:
            detail = f"\n{'':28}".join(map(printable, finding.detail.splitlines()))
            print(f"{finding.status:<9}{printable(finding.check):<18} {detail}", flush=True)
    if arguments.json:
        print_json([finding._asdict() for finding in findings])
    return int(any(finding.status == "fault" for finding in findings))


def _examine(project: str | None) -> Iterator[Finding]:
    try:
        settings = load_settings()
    except RunpydError as error:
        yield Finding("settings", "fault", str(error))
        return
    path = config_file(os.environ)
    yield Finding(
        "settings", "ok", str(path) if path.exists() else f"defaults and variables; there is no {path}"
    )
    try:
        with Connection(settings.state) as daemon:
            status = daemon.ask("status")
    except NotRunningError:
        status = None
    yield from _daemon(settings, status)
    yield _attempt("database", lambda: check_database(settings.state.database))
    try:
        with contextlib.nullcontext(settings) if status else _trial_daemon(settings) as reached:
            yield from _sandbox(reached)
    except RunpydError as error:
        yield Finding("sandbox", "fault", str(error))
    yield _search(settings, status)
    yield from _servers(settings, project)


def _attempt(check: str, work: Callable[[], str]) -> Finding:
    try:
        return Finding(check, "ok", work())
    except RunpydError as error:
        return Finding(check, "fault", str(error))


def _daemon(settings: Settings, status: Mapping[str, Any] | None) -> Iterator[Finding]:
    def try_port() -> str:
        with listeners.bind_tcp(settings):
            return f"{settings.host}:{settings.port} is free"

    if not status:
        yield Finding("daemon", "ok", "not running; the first client starts it")
        yield _attempt("port", try_port)
        return
    if status["version"] == __version__:
        yield Finding("daemon", "ok", f"pid {status['pid']}")
    else:
        yield Finding(
            "daemon",
            "warning",
            f"It is {status['version']}, and this is {__version__}. Run `runpyd restart`.",
        )
    yield Finding("port", "ok", f"serving {status['url']}")


@contextlib.contextmanager
def _trial_daemon(settings: Settings) -> Iterator[Settings]:
    """A throw-away daemon, so that the sandbox is tried as the real one would use it, which stays stopped."""
    os.environ.update(RUNPYD_PORT="0", RUNPYD_HOST="127.0.0.1", RUNPYD_POOL_SIZE="0")
    with tempfile.TemporaryDirectory(prefix="runpyd-doctor-") as folder:
        trial = dataclasses.replace(settings, state_dir=Path(folder).resolve())
        try:
            yield trial
        finally:
            launcher.stop(trial.state)


def _sandbox(settings: Settings) -> Iterator[Finding]:
    probe = resources.files("runpyd_runtime").joinpath("probe.py").read_text("utf-8")

    def ask(op: str, **params: Any) -> Any:
        with launcher.connect(settings) as daemon:
            return daemon.ask(op, **params)

    # The daemon's own limits, which may differ from those in this environment.
    memory, pids = (ask("status")["settings"][name] for name in ("memory", "pids"))
    arguments = {"code": f"{probe}\nreport({int(memory) // MIB}, {int(pids)})", "timeout": 120}
    result = ask("exec", caller=describe_caller("/") | {"client": "runpyd doctor"}, arguments=arguments)
    status = ask("status")
    if result["status"] != "success":
        raise RunpydError(result["error"])
    place = (
        "the host's Python"
        if status["backend"] == "bubblewrap"
        else f"image {status['settings']['image']}, Python"
    )
    yield Finding("sandbox", "ok", f"{status['backend']}, with {place} {status['python']}")
    for name, reason in status["passed_over"].items():
        yield Finding(name, "ok", f"not used: {reason}")
    held = json.loads(result["stdout"])
    for name, limit in status["limits"].items():
        yield _limit(name, limit, held.get(name))


def _limit(name: str, limit: Mapping[str, Any], held: bool | None) -> Finding:
    detail = f"{limit['limit']}: {limit['how']}"
    if held is False:
        return Finding(
            name, "fault", f"{detail}, but it did not hold when tried. Choose another RUNPYD_RUNTIME."
        )
    if limit["limit"] == "no limit set":
        return Finding(name, "ok", "no limit set (RUNPYD_CPUS)")
    if not limit["enforced"] or limit["how"].startswith("RLIMIT_DATA"):
        return Finding(name, "warning", f"{detail}. {_NO_CGROUP}")
    return Finding(name, "ok", f"{detail}{'; it held when tried' if held else ''}")


def _search(settings: Settings, status: Mapping[str, Any] | None) -> Finding:
    # A running daemon also knows whether the model loads.
    found = obstacle(settings)
    search = status["search"] if status else {"search": "keywords", **found._asdict()} if found else None
    if not search or search["search"] == "semantic":
        return Finding("search", "ok", "by keywords and by meaning")
    detail = f"by keywords only. {search['reason']} {search['remedy'] or ''}"
    return Finding("search", "warning" if search["remedy"] else "ok", detail.strip())


def _servers(settings: Settings, project: str | None) -> Iterator[Finding]:
    folder = own_project(project)
    found = Discovery(settings).discover(Caller(folder, os.environ, settings.timeout, settings.output_mode))
    for problem in found.problems:
        yield Finding("config", "fault", problem)
    if not found.servers:
        yield Finding(
            "servers", "warning", "None is configured. Add them to an editor, or to ~/MCPs/servers.json."
        )
    for name, entry in found.servers.items():
        if entry.state == "invalid":
            yield Finding(f"server {name}", "fault", entry.problem or entry.state)
        elif entry.problem and entry.state != "disabled":
            yield Finding(f"server {name}", "warning", entry.problem)
        else:
            runs = entry.spec.executable if isinstance(entry.spec, StdioSpec) else entry.transport
            yield Finding(f"server {name}", "ok", runs if entry.spec else entry.state)
