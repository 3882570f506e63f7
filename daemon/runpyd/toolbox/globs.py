"""Finds a project's paths by a shell's patterns, entering only the folders that could hold a match."""

import itertools
import re
import stat
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from runpyd.errors import RunpydError
from runpyd.toolbox.paths import ProjectFolder

_MOST_VISITED = 200_000
_MOST_PARTS = 32
_LONGEST_PART = 255


def matching(project: ProjectFolder, pattern: str) -> list[str]:
    parts = PurePosixPath(pattern).parts
    fixed = list(itertools.takewhile(lambda part: not re.search(r"[*?[]", part), parts[:-1]))
    start, globs = str(PurePosixPath(*fixed)), parts[len(fixed) :]
    if not globs or ".." in globs or len(globs) > _MOST_PARTS or max(map(len, globs)) > _LONGEST_PART:
        raise RunpydError(
            f"{pattern!r:.200} is not a pattern for the project's paths, such as 'src/**/*.py'."
        )
    with project.locate(start) as place:
        if not (place.status and stat.S_ISDIR(place.status.st_mode)):
            return []
    # For each folder on the way, the positions in `globs` that its entries may match.
    ahead = {place.path: _skipping({0}, globs)}
    found = []
    for count, (path, status) in enumerate(project.walk(start, enters=ahead.__contains__)):
        if count >= _MOST_VISITED:
            raise RunpydError(f"{pattern!r} covers over {_MOST_VISITED:,} paths. Begin it with a folder.")
        matched = [index for index in ahead.get(path.parent, ()) if _matches(path.name, globs[index])]
        is_folder = stat.S_ISDIR(status.st_mode)
        if len(globs) - 1 in matched and (is_folder or not pattern.endswith("/")):
            found.append(str(path))
        if is_folder and (inner := _skipping({index + (globs[index] != "**") for index in matched}, globs)):
            ahead[path] = inner
    return sorted(found)


def _matches(name: str, glob: str) -> bool:
    return (glob.startswith(".") or not name.startswith(".")) and fnmatchcase(name, glob)


def _skipping(positions: set[int], globs: Sequence[str]) -> set[int]:
    """`**` also stands for no folder at all."""
    for index, glob in enumerate(globs):
        if glob == "**" and index in positions:
            positions.add(index + 1)
    return positions - {len(globs)}
