"""The tool that runs a project's script, in a sandbox of its own."""

import asyncio
import stat
from collections.abc import Sequence
from dataclasses import dataclass

from runpyd.errors import RunpydError
from runpyd.sandbox.channel import Sandbox
from runpyd.sandbox.script import Script, ScriptRun
from runpyd.settings import MIB
from runpyd.toolbox.calling_cell import calling_cell
from runpyd.toolbox.paths import missing, require_file
from runpyd.toolbox.snapshot import MAX_ENTRIES, Snapshot
from runpyd.toolbox.tools import Context

_LONGEST_SECONDS = 300
_COPY_SECONDS = 60
_MAX_SNAPSHOT_BYTES = 64 * MIB
_PATHS_NAMED = 10
# A gather of scripts must not push every idle session out of its sandbox.
_turns = asyncio.Semaphore(4)


@dataclass(frozen=True)
class ScriptResult:
    stdout: str
    stderr: str
    exit_code: int
    timed_out: bool
    notices: list[str]


async def run_script(
    context: Context,
    path: str | None = None,
    args: list[str] | None = None,
    working_dir: str = ".",
    timeout: float = 30,
    code: str | None = None,
) -> ScriptResult:
    """Run a Python script of the project, or else `code`, and get its stdout, stderr and exit code.

    It runs in a new sandbox, on a copy of the project, whose modules and packages it can import. Files that it
    writes are discarded. `path` and `working_dir` start at the project's folder. `timeout` is at most 300 seconds.
    """
    if (path is None) == (code is None):
        raise RunpydError("Give either `path`, a script in the project, or `code`.")
    if not timeout > 0:
        raise RunpydError(f"`timeout` must be above 0 and at most {_LONGEST_SECONDS} seconds.")
    script = await asyncio.to_thread(_located, context, path, code, args or [], working_dir)
    cell = calling_cell.get()
    with cell.clock_stopped("scripts", _LONGEST_SECONDS + _COPY_SECONDS):
        async with _turns:
            sandbox = await context.pool.acquire(cell.report, str(context.project.root))
            try:
                return await _run(context, sandbox, script, min(timeout, _LONGEST_SECONDS))
            finally:
                context.pool.release(sandbox)


def _located(
    context: Context, path: str | None, code: str | None, args: Sequence[str], working_dir: str
) -> Script:
    with context.project.locate(working_dir) as folder:
        if not folder.status:
            raise missing(folder)
        if not stat.S_ISDIR(folder.status.st_mode):
            raise RunpydError(f"`working_dir` must be a folder, and {working_dir!r} is none.")
    if path is not None:
        with context.project.locate(path) as file:
            require_file(file)
        path = str(file.path)
    return Script(path, code, args, str(folder.path))


async def _run(context: Context, sandbox: Sandbox, script: Script, seconds: float) -> ScriptResult:
    # The rest of the workspace, and of the memory that holds it, is for the script.
    budget = min(_MAX_SNAPSHOT_BYTES, context.settings.workspace_size // 2, context.settings.memory // 8)
    run, snapshot = ScriptRun(sandbox), Snapshot(context.project, script.path, script.working_dir, budget)
    batches = snapshot.batches()
    try:
        async with asyncio.timeout(_COPY_SECONDS):
            while files := await asyncio.to_thread(next, batches, None):
                await run.copy(files)
            await run.start(script)
    except TimeoutError:
        raise RunpydError(f"Copying the project took over {_COPY_SECONDS} s. Nothing was run.") from None
    exit_code = await run.exit_code(seconds)
    stdout, stderr = run.output()
    notices = list(sandbox.package_problems.values()) if "ModuleNotFoundError" in stderr else []
    if exit_code is None:
        notices.append(f"Killed after {seconds:g} s. `timeout` can be up to {_LONGEST_SECONDS}.")
    elif exit_code == -9:
        notices.append(
            f"Killed, probably for passing the memory limit of {context.settings.memory // MIB} MiB."
        )
    if left_out := snapshot.left_out:
        more = f", and {len(left_out) - _PATHS_NAMED:,} more" if len(left_out) > _PATHS_NAMED else ""
        notices.append(
            f"Not copied, as unreadable, off limits, or beyond {budget / MIB:g} MiB and {MAX_ENTRIES:,} files: "
            f"{', '.join(left_out[:_PATHS_NAMED])}{more}."
        )
    return ScriptResult(stdout, stderr, -9 if exit_code is None else exit_code, exit_code is None, notices)
