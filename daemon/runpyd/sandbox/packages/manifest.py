"""What the user asked for, and the sets that were fetched for it. Replacing this file commits a change."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from runpyd.errors import RunpydError
from runpyd.sandbox.packages.requirements import parse_requirement
from runpyd.state import StateDir, write_atomically


@dataclass(frozen=True)
class Manifest:
    # By normalized name.
    requirements: dict[str, str] = field(default_factory=dict)
    # What each of the sets holds, with the dependencies.
    versions: dict[str, str] = field(default_factory=dict)
    # The name of the set for each target.
    sets: dict[str, str] = field(default_factory=dict)
    # The variables that chose the index, so that a later fetch never asks another one for a private name.
    index: dict[str, str] = field(default_factory=dict)


def manifest_path(state: StateDir) -> Path:
    """It exists only while there are packages."""
    return state.root / "packages" / "manifest.json"


def read_manifest(state: StateDir) -> Manifest:
    path = manifest_path(state)
    try:
        manifest = Manifest(**json.loads(path.read_bytes()))
        if not all(isinstance(value, str) for table in vars(manifest).values() for value in table.values()):
            raise ValueError
        if not all(re.fullmatch(r"[0-9a-f]+", name) for name in manifest.sets.values()):
            raise ValueError
        for requirement in manifest.requirements.values():
            parse_requirement(requirement)
    except FileNotFoundError:
        return Manifest()
    except (OSError, ValueError, TypeError, AttributeError, RunpydError):
        raise RunpydError(f"{path} cannot be read. Remove it, and add the packages again.") from None
    return manifest


def write_manifest(state: StateDir, manifest: Manifest) -> None:
    if manifest.requirements:
        write_atomically(manifest_path(state), json.dumps(asdict(manifest), indent=2).encode())
    else:
        manifest_path(state).unlink(missing_ok=True)
