"""Tools that analyze, format and lint Python. They hand text to an isolated child, which never sees the project."""

import asyncio
import contextlib
import importlib.util
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter
from ruff import find_ruff_bin  # type: ignore[import-untyped]

from runpyd.errors import RunpydError
from runpyd.settings import MIB
from runpyd.toolbox import texts
from runpyd.toolbox.outline import Outline
from runpyd.toolbox.tools import BuiltInTool, Context

SECONDS = 30
MAX_SOURCE_BYTES = MIB

Rule = Annotated[str, Field(pattern=r"^[A-Z]+[0-9]*$")]

_CHILDREN_AT_ONCE = 2
_MAX_ANSWER_BYTES = 48 * MIB
# With these, no formatter finds a config or a cache.
_ENVIRONMENT = {"HOME": os.devnull, "XDG_CONFIG_HOME": os.devnull, "RAYON_NUM_THREADS": "1"}
_BOOTSTRAP = (
    "import json, sys; sys.path += json.loads(sys.argv[1]); "
    "from runpyd.toolbox.parsers import main; main(*sys.argv[2:])"
)
_turns = asyncio.Semaphore(_CHILDREN_AT_ONCE)


@dataclass(frozen=True)
class Finding:
    code: str
    rule: str
    message: str
    line: int
    column: int
    end_line: int
    end_column: int
    fixable: bool


async def analyze_code(context: Context, path: str | None = None, code: str | None = None) -> Outline:
    """Analyze the structure of a project's Python file, or of code: imports, functions, classes and globals."""
    return TypeAdapter(Outline).validate_python(await _parse("outline", await _source(context, path, code)))


async def format_code(context: Context, code: str, style: Literal["black", "pep8"] = "black") -> str:
    """Format Python code with Black or autopep8, and return it. No file changes."""
    return str(await _parse(style, await _source(context, None, code)))


async def lint_code(
    context: Context, path: str | None = None, code: str | None = None, select: list[Rule] | None = None
) -> list[Finding]:
    """Lint a project's Python file, or code, for errors and style. `select` takes Ruff's rules, as ["E", "PL"]."""
    source, name = await _source(context, path, code), PurePosixPath(path or "").name
    # Some rules depend on the kind of file. No other part of its name reaches the command line.
    name = name if name == "__init__.py" else "module.pyi" if name.endswith(".pyi") else "module.py"
    options = ["--isolated", "--no-cache", "--exit-zero", "--output-format=json", f"--stdin-filename={name}"]
    options += ["--target-version=py314", *([f"--select={','.join(select[:200])}"] if select else [])]
    return [
        Finding(
            each["code"] or "invalid-syntax",
            each.get("name") or "",
            each["message"],
            each["location"]["row"],
            each["location"]["column"],
            each["end_location"]["row"],
            each["end_location"]["column"],
            each["fix"] is not None,
        )
        for each in await _ask_child(source, "exec", find_ruff_bin(), "check", *options, "-")
    ]


async def _source(context: Context, path: str | None, code: str | None) -> bytes:
    if path is not None and code is None:
        code = await asyncio.to_thread(
            lambda: texts.decode(context.project.read_bytes(path, MAX_SOURCE_BYTES), path)
        )
    elif path is not None or code is None:
        raise RunpydError("Give either `path` or `code`.")
    source = code.removeprefix("\ufeff").encode(errors="replace")
    if len(source) > MAX_SOURCE_BYTES:
        raise RunpydError(f"The code is larger than the limit of {MAX_SOURCE_BYTES // MIB} MiB.")
    return source


async def _parse(job: str, source: bytes) -> Any:
    answer = await _ask_child(source, job)
    if "error" in answer:
        raise RunpydError(f"The code cannot be read, as {answer['error']}")
    return answer["result"]


async def _ask_child(source: bytes, *job: str) -> Any:
    async with _turns:
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-c", _BOOTSTRAP, json.dumps(_libraries()), str(SECONDS + 1), *job),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            cwd="/",
            env=_ENVIRONMENT,
        )
        try:
            async with asyncio.timeout(SECONDS):
                answer, complaint = await _exchange(child, source)
        except TimeoutError:
            raise RunpydError(f"That took over {SECONDS} s, and was stopped. Try less code.") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.communicate()
    if child.returncode:
        said = complaint.decode(errors="replace").strip()[-400:]
        raise RunpydError(f"The parser gave up, with status {child.returncode}. {said}")
    return await asyncio.to_thread(json.loads, answer)


async def _exchange(child: asyncio.subprocess.Process, source: bytes) -> tuple[bytes, bytes]:
    assert child.stdin
    child.stdin.write(source)
    child.stdin.close()
    answer, complaint = await asyncio.gather(_read_all(child, child.stdout), _read_all(child, child.stderr))
    await child.wait()
    if len(answer) > _MAX_ANSWER_BYTES:
        raise RunpydError("The result is too large. Try less code, or fewer rules.")
    return answer, complaint


async def _read_all(child: asyncio.subprocess.Process, stream: asyncio.StreamReader | None) -> bytes:
    assert stream
    data = bytearray()
    while chunk := await stream.read(MIB):
        data += chunk
        if len(data) > _MAX_ANSWER_BYTES:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
    return bytes(data)


def _libraries() -> list[str]:
    """Isolated mode leaves out the user's site folder, where runpyd may be installed."""
    specs = map(importlib.util.find_spec, ("runpyd", "black"))
    return [str(Path(spec.origin).parents[1]) for spec in specs if spec and spec.origin]


TOOLS = [
    BuiltInTool(each, writes=False, reads=lambda arguments: arguments.get("path"))
    for each in (analyze_code, format_code, lint_code)
]
