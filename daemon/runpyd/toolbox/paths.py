"""Access to what lies below a project, and to nothing else. All of it blocks, so it belongs on a thread.

Each step of a path is opened from the folder before it, and the kernel follows no link. So a link that appears
between a check and its use leads nowhere.
"""

import contextlib
import errno
import functools
import os
import stat
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from runpyd.errors import RunpydError
from runpyd.policy import PolicyError
from runpyd.settings import MIB

# As base64, it still fits one message to a sandbox.
MAX_FILE_BYTES = 32 * MIB

_MOST_LINKS = 40
_MOST_STEPS = 128
_LONGEST_PATH = 4096
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class OffLimitsError(PolicyError):
    """No rule or approval opens this path."""


@dataclass(frozen=True)
class Place:
    """Where a path leads, with its links resolved."""

    # From the project's folder, which itself is ".".
    path: PurePosixPath
    # The open descriptor of the last folder on the way that exists, and the names that follow it.
    folder: int
    rest: tuple[str, ...]
    # None if nothing is there.
    status: os.stat_result | None

    @property
    def name(self) -> str:
        return self.rest[-1]


class ProjectFolder:
    def __init__(
        self,
        root: Path,
        hidden: Iterable[Path] = (),
        withholds: Callable[[Path, bytes], bool] = lambda path, content: False,
    ) -> None:
        """`hidden` places count as outside, wherever they lie. `withholds` tells a file with credentials."""
        self.root, self._withholds = root, withholds
        self._hidden = tuple(hidden)
        self._folded_hidden: list[PurePosixPath] | None = None

    @contextlib.contextmanager
    def locate(self, path: str, follow_last: bool = True) -> Iterator[Place]:
        """Links are followed as long as they stay inside. An OSError, also the block's, becomes a RunpydError."""
        folders: list[int] = []
        try:
            folders.append(os.open(self.root, _FOLDER))
            yield self._resolve(path, follow_last, folders)
        except OSError as error:
            raise RunpydError(f"{path!r:.300}: {error.strerror}.") from None
        finally:
            for folder in folders:
                os.close(folder)

    def read_bytes(self, path: str, limit: int = MAX_FILE_BYTES) -> bytes:
        with self.locate(path) as place:
            data = read_place(place, limit)
        if self._withholds(self.root / place.path, data):
            raise OffLimitsError(f"{path!r:.300} holds a server's credentials, which stay on the host.")
        return data

    def walk(
        self, path: str = ".", enters: Callable[[PurePosixPath], bool] = lambda folder: True
    ) -> Iterator[tuple[PurePosixPath, os.stat_result]]:
        """What a folder holds, by name and depth first, with paths from the project's folder. It follows no link."""
        with self.locate(path) as place:
            if not place.status:
                raise missing(place)
            yield from self._walk(place.folder, place.name, place.path, enters)

    def _walk(
        self, parent: int, name: str, path: PurePosixPath, enters: Callable[[PurePosixPath], bool]
    ) -> Iterator[tuple[PurePosixPath, os.stat_result]]:
        folder = os.open(name, _FOLDER, dir_fd=parent)
        try:
            for each in sorted(os.listdir(folder)):
                # What has vanished meanwhile, or cannot be entered, does not hide the rest.
                with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                    if not self._is_hidden(inner := path / each):
                        yield inner, (status := os.lstat(each, dir_fd=folder))
                        if stat.S_ISDIR(status.st_mode) and len(inner.parts) < _MOST_STEPS and enters(inner):
                            yield from self._walk(folder, each, inner, enters)
        finally:
            os.close(folder)

    def _resolve(self, path: str, follow_last: bool, folders: list[int]) -> Place:
        ahead, links = self._steps(path, path), 0
        entered: list[str] = []
        rest: list[str] = []
        status = None
        while ahead:
            name, status = ahead.pop(0), None
            if name == "..":
                if not (rest or entered):
                    raise self._outside(path)
                if not rest:
                    os.close(folders.pop())
                (rest or entered).pop()
                continue
            if self._is_hidden(PurePosixPath(*entered, *rest, name)):
                raise OffLimitsError(f"{path!r:.300} belongs to runpyd itself, and is out of reach.")
            if len(entered) + len(rest) >= _MOST_STEPS:
                raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
            with contextlib.suppress(FileNotFoundError):
                status = None if rest else os.lstat(name, dir_fd=folders[-1])
            if status and stat.S_ISLNK(status.st_mode) and (ahead or follow_last):
                if (links := links + 1) > _MOST_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                target = os.readlink(name, dir_fd=folders[-1])
                ahead[:0] = [".."] * len(entered) * target.startswith("/") + self._steps(target, path)
            elif status and ahead:
                folders.append(os.open(name, _FOLDER, dir_fd=folders[-1]))
                entered.append(name)
            else:
                rest.append(name)
        resolved = PurePosixPath(*entered, *rest)
        if self._is_hidden(resolved):
            raise OffLimitsError(f"{path!r:.300} belongs to runpyd itself, and is out of reach.")
        return Place(resolved, folders[-1], tuple(rest or ["."]), status if rest else os.fstat(folders[-1]))

    def _steps(self, text: str, given: str) -> list[str]:
        try:
            is_path = len(encoded := os.fsencode(text)) <= _LONGEST_PATH and b"\0" not in encoded
        except UnicodeError:
            is_path = False
        if not is_path:
            raise RunpydError(f"{given!r:.300} cannot be the path of a file.")
        path = PurePosixPath(text)
        if not path.is_absolute():
            return list(path.parts)
        # The project may be spelled through a link, as /tmp is on macOS.
        for start in (*reversed(path.parents), path):
            if os.path.realpath(start) == str(self.root):
                return list(path.relative_to(start).parts)
        raise self._outside(given)

    def _outside(self, path: str) -> OffLimitsError:
        return OffLimitsError(
            f"{path!r:.300} leads outside the project. Give a path relative to its folder, {self.root}."
        )

    def _is_hidden(self, path: PurePosixPath) -> bool:
        if self._folded_hidden is None:
            root = folded(self.root)
            places = (folded(each) for given in self._hidden for each in (given, os.path.realpath(given)))
            self._folded_hidden = [
                each for each in places if each.is_relative_to(root) or root.is_relative_to(each)
            ]
        return any(folded(self.root / path).is_relative_to(each) for each in self._folded_hidden)


def read_place(place: Place, limit: int = MAX_FILE_BYTES) -> bytes:
    require_file(place)
    # It may have become a pipe since.
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    with open(place.name, "rb", opener=lambda name, _: os.open(name, flags, dir_fd=place.folder)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise RunpydError(f"{str(place.path)!r} is not a regular file.")
        if status.st_size > limit or len(data := file.read(limit + 1)) > limit:
            raise RunpydError(f"{str(place.path)!r} is larger than the limit of {limit / MIB:g} MiB.")
    return data


def require_file(place: Place) -> None:
    if not place.status:
        raise missing(place)
    if not stat.S_ISREG(place.status.st_mode):
        kind = "a folder, not a file" if stat.S_ISDIR(place.status.st_mode) else "not a regular file"
        raise RunpydError(f"{str(place.path)!r} is {kind}.")


def missing(place: Place) -> RunpydError:
    return RunpydError(f"{str(place.path)!r} does not exist in the project. `glob` finds files by name.")


@contextlib.contextmanager
def made_folders(start: int, names: Iterable[str]) -> Iterator[int]:
    """The descriptor of the last of them."""
    with contextlib.ExitStack() as stack:
        for name in names:
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, dir_fd=start)
            start = os.open(name, _FOLDER, dir_fd=start)
            stack.callback(os.close, start)
        yield start


def folded(path: os.PathLike[str] | str) -> PurePosixPath:
    return PurePosixPath(folded_text(os.fspath(path)))


@functools.lru_cache(maxsize=4096)
def folded_text(path: str) -> str:
    """One spelling for all that some file system takes for the same: in case, accents, invisibles and final dots."""
    text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", path).upper().casefold())
    if not text.isascii():
        text = "".join(char for char in text if unicodedata.category(char) != "Cf")
    return "/".join(name.rstrip(". ") or name for name in text.split("/"))
