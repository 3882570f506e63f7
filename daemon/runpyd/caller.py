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
