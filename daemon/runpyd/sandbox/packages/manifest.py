"""What the user asked for, and the sets that were fetched for it. Replacing this file commits a change.

The daemon has one, and so has each project with packages of its own. `project` is its path, or "" for the daemon's.
"""

import contextlib
import hashlib
import json
import os
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from runpyd.errors import RunpydError
from runpyd.sandbox.packages.requirements import HASH, parse_requirement
from runpyd.state import StateDir, write_atomically


@dataclass(frozen=True)
class Manifest:
    # By normalized name, one a line.
    requirements: dict[str, str] = field(default_factory=dict)
    # What each of the sets holds, with the dependencies.
    versions: dict[str, str] = field(default_factory=dict)
    # The name of the set for each target.
    sets: dict[str, str] = field(default_factory=dict)
    # The variables that chose the index, so that a later fetch never asks another one for a private name.
    index: dict[str, str] = field(default_factory=dict)
    # As in `Wanted`.
    hashes: dict[str, str] = field(default_factory=dict)

    def lines(self) -> list[str]:
        return [line for text in self.requirements.values() for line in text.split("\n")]


def manifest_path(state: StateDir, project: str = "") -> Path:
    """It exists only while there are packages."""
    name = f"project-{hashlib.sha256(os.fsencode(project)).hexdigest()[:32]}" if project else "manifest"
    return state.root / "packages" / f"{name}.json"


def has_manifests(state: StateDir) -> bool:
    return any(manifest_path(state).parent.glob("*.json"))


def read_manifest(state: StateDir, project: str = "") -> Manifest:
    path = manifest_path(state, project)
    try:
        document = json.loads(path.read_bytes())
        document.pop("project", None)
        manifest = Manifest(**document)
        if not all(isinstance(value, str) for table in vars(manifest).values() for value in table.values()):
            raise ValueError
        if not all(re.fullmatch(r"[0-9a-f]+", name) for name in manifest.sets.values()):
            raise ValueError
        if not all(HASH.fullmatch(each) for text in manifest.hashes.values() for each in text.split(" ")):
            raise ValueError
        for requirement in (*manifest.lines(), *manifest.hashes):
            parse_requirement(requirement)
    except FileNotFoundError:
        return Manifest()
    except (OSError, ValueError, TypeError, AttributeError, RunpydError):
        raise RunpydError(f"{path} cannot be read. Remove it, and add the packages again.") from None
    return manifest


def write_manifest(state: StateDir, manifest: Manifest, project: str = "") -> None:
    path = manifest_path(state, project)
    if manifest.requirements:
        write_atomically(path, json.dumps({"project": project, **asdict(manifest)}, indent=2).encode())
    else:
        path.unlink(missing_ok=True)


def current_sets(state: StateDir) -> set[str]:
    """A project whose folder is gone has none. Its manifest stays, so they come back if the folder does."""
    names: set[str] = set()
    for path in manifest_path(state).parent.glob("*.json"):
        # A damaged one is reported to those who use it.
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            document = json.loads(path.read_bytes())
            if os.path.isdir(document.get("project") or "/"):
                names.update(document["sets"].values())
    return names
