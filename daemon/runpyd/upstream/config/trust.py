"""What the user has allowed each project to launch."""

import functools
import hashlib
import json
import os
import stat
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from runpyd.settings import MIB
from runpyd.state import StateDir, write_atomically
from runpyd.upstream.config.declarations import Declaration
from runpyd.upstream.config.inputs import (
    ConfigError,
    Inputs,
    Signature,
    is_settled,
    open_without_waiting,
    signature,
)

_VERSION = 1
_LARGEST_HASHED = 64 * MIB


@dataclass(frozen=True)
class Fingerprint:
    """Digests of an entry as it is written, and of the project's files that it names."""

    entry: str
    files: Mapping[str, str]

    def change_since(self, granted: "Fingerprint") -> str | None:
        if self.entry != granted.entry:
            return "its entry"
        paths = sorted({*self.files, *granted.files})
        return next((path for path in paths if self.files.get(path) != granted.files.get(path)), None)


# By `grant_key`.
Grants = dict[str, Fingerprint]


def grant_key(declaration: Declaration) -> str:
    return f"{declaration.source}#{declaration.name}"


def fingerprint(
    declaration: Declaration, input_defaults: Mapping[str, str], files: Iterable[Path], inputs: Inputs
) -> Fingerprint:
    digests = {str(path): _file_digest(path, inputs) for path in sorted(files)}
    return Fingerprint(
        digest_of([declaration.fields, input_defaults]),
        {path: digest for path, digest in digests.items() if digest},
    )


def digest_of(value: Any) -> str:
    try:
        return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
    except (ValueError, RecursionError):
        raise ConfigError("the entry holds a number that is too long, or is nested too deep.") from None


def _file_digest(path: Path, inputs: Inputs) -> str | None:
    if inputs.is_folder(path):
        return "folder"  # The grant is for loading code from it, as a script's imports are.
    status = inputs.watch(path)
    if status is None or not stat.S_ISREG(status.st_mode):
        return None
    if status.st_size > _LARGEST_HASHED:
        return str(signature(status))
    return (_hash_file if is_settled(status) else _hash_file.__wrapped__)(path, signature(status))


@functools.lru_cache(maxsize=256)
def _hash_file(path: Path, version: Signature | None) -> str:
    try:
        with open(path, "rb", opener=open_without_waiting) as file:
            return hashlib.sha256(file.read(_LARGEST_HASHED) or b"").hexdigest()
    except OSError:
        return str(version)


class TrustStore:
    def __init__(self, state: StateDir) -> None:
        self._state = state
        self.path = state.root / "trust.json"

    def grants(self, project: Path, inputs: Inputs) -> Grants:
        return self._load(inputs).get(str(project), {})

    def replace(self, project: Path, grants: Grants) -> bool:
        """Make these the project's only grants. True if it had any before."""
        projects = self._load(Inputs(os.environ))
        had_grants = bool(projects.pop(str(project), None))
        if grants:
            projects[str(project)] = grants
        content = json.dumps({"version": _VERSION, "projects": projects}, indent=2, default=asdict)
        self._state.create()
        try:
            write_atomically(self.path, content.encode())
        except OSError as error:
            raise ConfigError(f"{self.path} cannot be written: {error.strerror}.") from None
        return had_grants

    def _load(self, inputs: Inputs) -> dict[str, Grants]:
        if (content := inputs.read(self.path)) is None:
            return {}
        try:
            document = json.loads(content)
            if document["version"] != _VERSION:
                raise ConfigError(f"{self.path}: a newer runpyd wrote this file. Upgrade, or remove it.")
            return {
                project: {
                    key: Fingerprint(each["entry"], dict(each["files"])) for key, each in grants.items()
                }
                for project, grants in document["projects"].items()
            }
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ConfigError(
                f"{self.path}: the file is damaged, so no project is trusted. Remove it and trust them again."
            ) from None
