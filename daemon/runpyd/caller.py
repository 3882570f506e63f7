"""Who is asking: the project, environment and preferences that come with a client."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runpyd.errors import RunpydError
from runpyd.settings import DEFAULT_TOOLS, extra_config, home_folder, load_settings


@dataclass(frozen=True)
class Caller:
    project: Path | None
    # The client's environment laid over the daemon's.
    env: Mapping[str, str] = field(repr=False)
    timeout: float
    output_mode: str
    # The session of calls that name none. A stateless client has none.
    session: str | None = None
    # runpyd made that name up, so the session ends with the client.
    temporary: bool = False
    client: str = ""
    # The MCP tools that this client is shown.
    tools: tuple[str, ...] = DEFAULT_TOOLS


def describe_caller(project: str | None, session: str | None = None, kind: str = "cli") -> dict[str, Any]:
    """This process as the `caller` parameter of an operation. Without `session`, it gets one of its own."""
    settings = load_settings()
    folder = own_project(project)
    return {
        "project": str(folder) if folder else None,
        "env": {**os.environ, **extra_config(os.environ)},
        "timeout": settings.timeout,
        "output_mode": settings.output_mode,
        "tools": settings.tools,
        **session_fields(session, kind),
    }


def session_fields(session: str | None, kind: str) -> dict[str, Any]:
    return {
        "session": f"{kind}-{os.urandom(6).hex()}" if session is None else checked_session_name(session),
        "temporary": session is None,
    }


def own_project(folder: str | None) -> Path | None:
    """This process's project: the given folder, else the current one."""
    try:
        return resolve_project(folder or os.getcwd(), os.environ)
    except FileNotFoundError:  # The current folder was deleted.
        return None


def resolve_project(folder: str | None, env: Mapping[str, str]) -> Path | None:
    """The project that a folder stands for. The root and the home folder are no project."""
    if not folder:
        return None
    try:
        path = Path(folder).resolve(strict=True)
    except (OSError, ValueError, RuntimeError):
        path = None
    if path is None or not path.is_dir():
        raise RunpydError(f"The project {folder!r} is not a folder. Give the path of an existing one.")
    return None if path in (Path("/"), home_folder(env).resolve()) else path


def checked_session_name(name: object) -> str:
    if isinstance(name, int) and not isinstance(name, bool):
        name = str(name)
    if not (isinstance(name, str) and 0 < len(name) <= 200 and name.isprintable()):
        raise RunpydError(f"`session` must be a name of 1 to 200 printable characters, not {name!r:.60}.")
    return name
