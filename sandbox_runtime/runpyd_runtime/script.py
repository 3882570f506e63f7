"""Runs a project's script as a Python of its own, on a copy of the project's files."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from typing import Any

from runpyd_runtime import packages

# PYTHONPATH would put the packages before the standard library, and leave their .pth files unread.
_START_UP = """\
import site, sys
place = next((at + 1 for at, entry in enumerate(sys.path) if entry.endswith("/lib-dynload")), len(sys.path))
sys.path[place:place] = folders = {folders!r}
for folder in folders:
    site.addsitedir(folder)
"""
# Unbuffered, so that a script that is killed loses no output.
_SWITCHES = ("PYTHONUNBUFFERED", "PYTHONUTF8", "PYTHONDONTWRITEBYTECODE")

_failures: list[str] = []


def store(entries: list[tuple[str, int | None]], blob: bytes) -> None:
    """Each entry is a path and its share of the blob. A folder has none."""
    start = 0
    for path, size in entries:
        try:
            os.makedirs(path if size is None else os.path.dirname(path) or ".", exist_ok=True)
            if size is not None:
                with open(path, "wb") as file:
                    file.write(blob[start : start + size])
        except OSError as error:
            _failures.append(f"{path!r}: {error.strerror}")
        start += size or 0


def run(script: Mapping[str, Any]) -> dict[str, Any]:
    if _failures:
        return {"error": f"The project's files could not be copied into the sandbox ({_failures[0]})."}
    root, own = os.getcwd(), tempfile.mkdtemp(prefix="runpyd-")
    path = os.path.join(root, script["path"]) if script["path"] else os.path.join(own, "__main__.py")
    search = [own, root, *filter(os.path.isdir, [os.path.join(root, "src")])]
    try:
        _write(os.path.join(own, "sitecustomize.py"), _START_UP.format(folders=packages.folders()))
        if not script["path"]:
            _write(path, script["code"])
        status = subprocess.call(
            [sys.executable, path, *script["args"]],
            cwd=script["working_dir"],
            env={**os.environ, "PYTHONPATH": ":".join(search), **dict.fromkeys(_SWITCHES, "1")},
        )
    except (OSError, ValueError) as error:
        return {"error": f"The script could not be started: {error}."}
    return {"exit_code": status}


def _write(path: str, text: str) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)
