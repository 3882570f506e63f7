"""Writes generated files into a folder that may hold the user's own.

Each file's first line holds a digest of the rest. A file without a matching one is the user's, either
from the start or since they edited it, and is never overwritten or removed.
"""

import contextlib
import hashlib
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from runpyd.errors import RunpydError

_STAMP = "# Written by `runpyd generate`, which will not replace this file once it is edited. {digest}\n"
_CONFLICTS_LISTED = 10


def is_generated(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    try:
        text = path.read_text(encoding="utf-8")
    except (OSError, UnicodeError):
        return False
    return text == _stamped(text.partition("\n")[2])


def write_tree(root: Path, files: Mapping[str, str], spared: Collection[str] | None) -> int:
    """Write `files`, remove those generated earlier that are not among them, and say how many were removed.

    Packages that get no file stay as they are if they are in `spared`, or if that is None.
    """
    try:
        _refuse_conflicts(root, files)
        for name, text in files.items():
            _write(root / name, _stamped(text))
        written, wanted = {Path(name).parts[0] for name in files}, {root / name for name in files}
        return sum(
            _remove_stale(package, wanted)
            for package in (root.iterdir() if root.exists() else ())
            if package.name in written or (spared is not None and package.name not in spared)
        )
    except OSError as error:
        raise RunpydError(
            f"{error.filename or root} cannot be written: {error.strerror}. Mend that, or choose another folder."
        ) from None


def _stamped(text: str) -> str:
    return _STAMP.format(digest=hashlib.sha256(text.encode()).hexdigest()[:16]) + text


def _refuse_conflicts(root: Path, files: Iterable[str]) -> None:
    paths = [root / name for name in files]
    packages = {path.parent for path in paths} - {root}
    conflicts = {each for each in packages if each.is_symlink() or (each.exists() and not each.is_dir())}
    # A package would hide the user's module of the same name.
    conflicts |= {module for each in packages if os.path.lexists(module := each.with_suffix(".py"))}
    conflicts |= {path for path in paths if os.path.lexists(path) and not is_generated(path)}
    if conflicts:
        listed = "".join(f"\n  {path}" for path in sorted(conflicts)[:_CONFLICTS_LISTED])
        more = f"\n  and {len(conflicts) - _CONFLICTS_LISTED} more" * (len(conflicts) > _CONFLICTS_LISTED)
        raise RunpydError(
            "Nothing was written, because these are in the way, and runpyd did not write them as they are. "
            f"Move or delete them, or choose another folder.{listed}{more}"
        )


def _write(path: Path, text: str) -> None:
    if path.exists() and path.read_text(encoding="utf-8") == text:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    # Half a file would have no matching digest, and would stand in the way of the next run.
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _remove_stale(package: Path, wanted: Collection[Path]) -> int:
    # A folder that holds packages is not a server's package, but another tree of wrappers.
    if package.is_symlink() or not package.is_dir() or any(map(is_generated, package.glob("*/__init__.py"))):
        return 0
    stale = [path for path in package.glob("*.py") if path not in wanted and is_generated(path)]
    for path in stale:
        path.unlink()
        for compiled in package.glob(f"__pycache__/{path.stem}.*.pyc"):
            compiled.unlink()
    for folder in (package / "__pycache__", package) if stale else ():
        with contextlib.suppress(OSError):  # Not empty.
            folder.rmdir()
    return len(stale)
