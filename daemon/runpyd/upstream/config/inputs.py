"""The variables and files that one scan looked at, so that the next call can tell whether any changed."""

import os
import stat
import time
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from runpyd.errors import RunpydError
from runpyd.settings import MIB

Signature = tuple[int, int, int, int]

_SECOND_NS = 10**9
_CLOCK_TICK_NS = 20_000_000


class ConfigError(RunpydError):
    """A file or an entry that cannot be used. The message holds none of its values: they may be secrets."""


class _Gaps:
    """The paths that one folder lacks. Most paths are such, and one look at the folder covers them all."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self._checked: Signature | None = None

    def remain(self, folder: str) -> bool:
        status = _stat(folder)
        if status and signature(status) == self._checked:
            return True
        checked = signature(status) if status and is_settled(status) else None
        if any(os.access(path, os.F_OK) for path in self.paths):
            return False
        self._checked = checked
        return True


class Inputs:
    """A scan reads the environment and the disk through this class only."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._variables: dict[str, str | None] = {}
        self._signatures: dict[str, Signature | None] = {}
        self._kinds: dict[str, int | None] = {}
        self._gaps: dict[str, _Gaps] = {}
        self._settled = True
        # Each path that was asked about, whether or not it exists, and each pattern.
        self.sought: set[Path] = set()
        self.patterns: set[Path] = set()
        self.home = Path(self.variable("HOME") or Path.home())

    def same_variables(self, env: Mapping[str, str]) -> bool:
        return all(env.get(name) == value for name, value in self._variables.items())

    def same_files(self) -> bool:
        return (
            self._settled
            and all(gaps.remain(folder) for folder, gaps in self._gaps.items())
            and all(signature(_stat(path)) == known for path, known in self._signatures.items())
            and all(_kind(_stat(path)) == known for path, known in self._kinds.items())
        )

    def variable(self, name: str) -> str | None:
        return self._variables.setdefault(name, self._env.get(name))

    def expand_home(self, path: str) -> str:
        return f"{self.home}{path[1:]}" if path == "~" or path.startswith("~/") else path

    def watch(self, path: Path) -> os.stat_result | None:
        """The status of a path whose content matters."""
        if status := self._look(path):
            self._signatures.setdefault(str(path), signature(status))
            self._settled &= is_settled(status)
        return status

    def kind(self, path: Path) -> int | None:
        """The file type of a path whose content does not matter; None if there is nothing."""
        if status := self._look(path):
            self._kinds.setdefault(str(path), _kind(status))
        return _kind(status)

    def is_file(self, path: Path) -> bool:
        return self.kind(path) == stat.S_IFREG

    def is_folder(self, path: Path) -> bool:
        return self.kind(path) == stat.S_IFDIR

    def matching(self, pattern: Path) -> list[Path]:
        """The paths that match a glob in the last component. As in a shell, hidden names do not."""
        self.patterns.add(pattern)
        try:
            names = os.listdir(pattern.parent) if self.watch(pattern.parent) else []
        except OSError:
            names = []
        matches = (name for name in names if name[0] != "." and fnmatchcase(name.lower(), pattern.name))
        return [pattern.parent / name for name in sorted(matches)]

    def read(self, path: Path, limit: int = 64 * MIB) -> bytes | None:
        """The content of a regular file; None if there is nothing at the path."""
        if (status := self.watch(path)) is None:
            return None
        if not stat.S_ISREG(status.st_mode):
            raise ConfigError(f"{path}: this is not a regular file. Replace it with one, or remove it.")
        try:
            with open(path, "rb", opener=open_without_waiting) as file:
                content = file.read(min(status.st_size, limit) + 1) or b""
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}. Make the file readable, or remove it.") from None
        if len(content) > limit:
            raise ConfigError(f"{path}: the file is larger than {limit // 1024} KiB. Make it smaller.")
        return content

    def _look(self, path: Path) -> os.stat_result | None:
        self.sought.add(path)
        try:
            return os.stat(path)
        except OSError:
            self._note_missing(str(path))
        except ValueError:
            pass  # No file can ever have this name.
        return None

    def _note_missing(self, path: str) -> None:
        while (folder := os.path.dirname(path)) != path and not os.path.lexists(folder):
            path = folder
        # A dangling link can come alive while its folder stays as it is.
        self._gaps.setdefault("" if os.path.lexists(path) else folder, _Gaps()).paths.add(path)


def open_without_waiting(path: str, flags: int) -> int:
    """An opener that cannot hang on a FIFO which took the file's place after it was checked."""
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY)


def signature(status: os.stat_result | None) -> Signature | None:
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) if status else None


def is_settled(status: os.stat_result) -> bool:
    """Whether another write would change the signature. Within one tick of the file clock it need not."""
    tick = _CLOCK_TICK_NS if status.st_ctime_ns % _SECOND_NS else 2 * _SECOND_NS
    return abs(time.time_ns() - status.st_ctime_ns) > tick


def _kind(status: os.stat_result | None) -> int | None:
    return stat.S_IFMT(status.st_mode) if status else None


def _stat(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None
