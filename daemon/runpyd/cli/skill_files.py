"""Skills as files. Their text is parsed for a signature, and never run."""

import ast
import json
import os
import sys
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from runpyd.errors import RunpydError

# A sandbox chose the name. With a second dot, no `conftest.py` or `random.py` is there for Python to pick up.
_SUFFIX = ".skill.py"
_FIELDS = ("name", "source", "signature", "description")


def write(folder: Path, records: Sequence[Mapping[str, Any]], force: bool) -> list[Path]:
    files: dict[Path, bytes] = {}
    spellings: Counter[str] = Counter()
    for record in records:
        if not (name := record["name"]).isidentifier():
            raise RunpydError(f"Nothing was exported: {name!r} cannot name a file. Delete that skill.")
        # `Total` and `total` are one file on macOS.
        spellings[name.casefold()] += 1
        number = spellings[name.casefold()]
        files[folder / f"{name}{f'.{number}' * (number > 1)}{_SUFFIX}"] = record["source"].encode()
    try:
        changed = [path for path, data in files.items() if not _holds(path, data)]
        if not force and (taken := [str(path) for path in changed if os.path.lexists(path)]):
            raise RunpydError(
                f"Nothing was exported: {', '.join(taken)} would be overwritten. "
                "Add --force, or choose another folder."
            )
        folder.mkdir(parents=True, exist_ok=True)
        for path in changed:
            # By renaming, which replaces a link instead of writing through it.
            partial = path.with_name(f".{os.urandom(6).hex()}.partial")
            try:
                partial.write_bytes(files[path])
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise RunpydError(f"Cannot export to {folder}: {error.strerror}. Choose another folder.") from None
    return list(files)


def _holds(path: Path, data: bytes) -> bool:
    return path.is_file() and not path.is_symlink() and path.read_bytes() == data


def read(paths: Sequence[str]) -> list[dict[str, str]]:
    skills: dict[str, dict[str, str]] = {}
    for given in paths:
        is_folder = given != "-" and os.path.isdir(given)
        for path in sorted(map(str, Path(given).glob("*.py"))) if is_folder else [given]:
            for skill in _read_file(path):
                if skills.setdefault(skill["name"], skill) != skill:
                    raise _refusal(path, f"holds a second skill named {skill['name']!r}. Import one of them")
    return list(skills.values())


def _read_file(path: str) -> list[dict[str, str]]:
    try:
        text = (sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()).decode("utf-8-sig")
    except OSError as error:
        raise _refusal(path, f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise _refusal(path, "is not UTF-8 text. Convert it") from None
    if path.endswith(".json") or text.lstrip().startswith(("[", "{")):
        return _from_json(path, text)
    return [_from_python(path, text)]


def _from_json(path: str, text: str) -> list[dict[str, str]]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _refusal(path, f"is not JSON ({error})") from None
    records = parsed if isinstance(parsed, list) else [parsed]
    for record in records:
        if not (isinstance(record, dict) and all(isinstance(record.get(field), str) for field in _FIELDS)):
            raise _refusal(path, f"is not from `runpyd skills export`: each skill needs {', '.join(_FIELDS)}")
    return [{field: record[field] for field in _FIELDS} for record in records]


def _from_python(path: str, source: str) -> dict[str, str]:
    """The skill is the function that the file is named after, or else its last one."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, os.path.basename(path))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        version = ".".join(map(str, sys.version_info[:2]))
        raise _refusal(
            path,
            f"is not Python {version}: {error}. Mend it; for newer syntax, use the JSON form of the export",
        ) from None
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    if not functions:
        raise _refusal(path, "defines no function. A skill is a top-level `def` or `async def`")
    stem = os.path.basename(path).partition(".")[0]
    node = next((each for each in reversed(functions) if each.name == stem), functions[-1])
    awaited = "await " * isinstance(node, ast.AsyncFunctionDef)
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    return {
        "name": node.name,
        "source": source,
        "signature": f"{awaited}{node.name}({ast.unparse(node.args)}){returns}",
        "description": ast.get_docstring(node) or "",
    }


def _refusal(path: str, reason: str) -> RunpydError:
    return RunpydError(f"Nothing was imported: {'the input' if path == '-' else path} {reason}.")
