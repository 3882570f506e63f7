"""The child process that parses source. Hostile source can stall or crash a parser, so the daemon runs none."""

import ast
import contextlib
import dataclasses
import json
import os
import resource
import sys
from typing import Any

from runpyd.toolbox.outline import outline_of

_MEMORY_BYTES = 2 * 2**30


def main(seconds: str, job: str, *command: str) -> None:
    """Source comes on stdin, and `{result}` or `{error}` leaves on stdout."""
    # The limit on CPU time also ends a child whose daemon was killed.
    limits = {resource.RLIMIT_CPU: int(seconds), resource.RLIMIT_DATA: _MEMORY_BYTES, resource.RLIMIT_CORE: 0}
    for kind, limit in limits.items():
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(kind, (limit, limit))
    if job == "exec":
        os.execv(command[0], command)
    try:
        answer = {"result": _run(job, sys.stdin.buffer.read().decode())}
    except SyntaxError as error:
        answer = {"error": f"it is not valid Python: {error.msg} (line {error.lineno or 1})."}
    except (RecursionError, MemoryError):
        answer = {"error": "it is too large, or nested too deep."}
    except ValueError as error:
        answer = {"error": f"it is not valid Python: {error!s:.300}"}
    json.dump(answer, sys.stdout)


def _run(job: str, source: str) -> Any:
    if job == "black":
        import black

        return black.format_str(source, mode=black.Mode())
    tree = ast.parse(source)  # autopep8 would hand broken source back without a word.
    if job == "pep8":
        import autopep8  # type: ignore[import-untyped]

        return autopep8.fix_code(source)
    return dataclasses.asdict(outline_of(tree))
