"""Puts the set of packages that the daemon names on the import path. Sets lie side by side on one mount."""

import contextlib
import importlib
import os
import site
import sys
from typing import Any

_MOUNT = "/runpyd/packages"

_current: str | None = None


def describe() -> dict[str, Any]:
    """What wheels must suit, and the sets that are here."""
    libc, sets = "musl", []
    with contextlib.suppress(OSError, ValueError):
        libc = os.confstr("CS_GNU_LIBC_VERSION") or libc
    with contextlib.suppress(OSError):
        sets = [name for name in os.listdir(_MOUNT) if not name.startswith(".")]
    flavour = sys.implementation.name + ("t" if "t" in sys.abiflags else "")
    return {"flavour": flavour, "machine": os.uname().machine, "libc": libc, "package_sets": sets}


def use(name: str | None) -> None:
    """Modules that are already imported stay as they are."""
    global _current
    if name != _current:
        _current = name
        reapply()


def reapply() -> None:
    """Also after a restore, whose saved path may name a set that is gone or is for another Python."""
    sys.path[:] = [entry for entry in sys.path if not str(entry).startswith(f"{_MOUNT}/")]
    # For the Pythons that the code starts.
    inherited = os.environ.pop("PYTHONPATH", "").split(":")
    search = [entry for entry in inherited if entry and not entry.startswith(f"{_MOUNT}/")]
    if _current:
        search.append(folder := f"{_MOUNT}/{_current}")
        # After the standard library, which ends with lib-dynload, and before what the image holds.
        ends = (index + 1 for index, entry in enumerate(sys.path) if str(entry).endswith("/lib-dynload"))
        sys.path.insert(next(ends, len(sys.path)), folder)
        site.addsitedir(folder)  # For its .pth files.
    if search:
        os.environ["PYTHONPATH"] = ":".join(search)
    importlib.invalidate_caches()
