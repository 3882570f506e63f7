"""Who is asking: the project, environment and preferences that come with a client."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from runpyd.errors import RunpydError
from runpyd.settings import home_folder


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
