"""The sandbox's packages, with progress as events. With `own`, they are those of the caller's project."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from runpyd.errors import RunpydError
from runpyd.sandbox.backend import Report, SandboxError
from runpyd.sandbox.channel import Sandbox
from runpyd.sandbox.packages import changes
from runpyd.sandbox.packages.declared import gather
from runpyd.sandbox.packages.manager import Change
from runpyd.sandbox.packages.requirements import Wanted, parse_requirement
from runpyd.sandbox.pool import Pool
from runpyd.server.operations.call import Call
from runpyd.toolbox.environment import declared_in, reader
from runpyd.toolbox.paths import ProjectFolder


async def list_packages(call: Call) -> dict[str, Any]:
    return call.parts.packages.describe(_project(call))


async def freeze_packages(call: Call) -> str:
    return call.parts.packages.freeze(_project(call))


async def add_packages(call: Call) -> dict[str, Any]:
    params, project = call.params, _project(call)
    if project and (declared := params.get("declared")):
        read = reader(ProjectFolder(Path(project)))
        wanted = await asyncio.to_thread(gather, read, params["requirements"], **declared)
    else:
        wanted = Wanted([parse_requirement(text)[1] for text in params["requirements"]])
    return await _change(
        call,
        Change(
            project,
            lambda old: changes.adding(old, wanted, params["upgrade"]),
            call.caller.env,
            wanted.constraints,
        ),
    )


async def remove_packages(call: Call) -> dict[str, Any]:
    names = call.params["names"]
    change = Change(_project(call), lambda old: changes.removing(old, names), call.caller.env, shrinks=True)
    change.edit(call.parts.packages.manifest(change.project))  # Before anything slow.
    return await _change(call, change)


async def check_packages(call: Call) -> list[dict[str, Any]]:
    declared = {}
    if project := _project(call):
        declared = await asyncio.to_thread(declared_in, ProjectFolder(Path(project)), call.params["file"])
    async with _holding_a_sandbox(call, project) as sandbox:
        return [asdict(each) for each in await call.parts.packages.conflicts(sandbox, project, declared)]


def _project(call: Call) -> str:
    if not call.params.get("own"):
        return ""
    if not call.project:
        raise RunpydError(
            "/ and the home folder are no project. Name another folder, or leave --project out."
        )
    return call.project


async def _change(call: Call, change: Change) -> dict[str, Any]:
    try:
        async with _holding_a_sandbox(call) as sandbox:
            return await call.parts.packages.change(sandbox, change, call.post)
    except RunpydError as error:
        raise RunpydError(f"Nothing was changed. {error}") from None


@contextlib.asynccontextmanager
async def _holding_a_sandbox(call: Call, project: str = "") -> AsyncIterator[Sandbox]:
    """Holding it also keeps the engine from being stopped as idle."""
    sandbox = await _acquire(call.parts.pool, call.post, project)
    try:
        yield sandbox
    finally:
        call.parts.pool.release(sandbox)


async def _acquire(pool: Pool, report: Report, project: str) -> Sandbox:
    """Unlike a call, this waits for as long as an image is being pulled."""
    while True:
        try:
            return await pool.acquire(report, project)
        except SandboxError as error:
            state = await pool.describe()
            if not state["preparing"] or str(error) == state["problem"]:
                raise
        await asyncio.sleep(0.1)


OPERATIONS = {
    "packages.list": list_packages,
    "packages.add": add_packages,
    "packages.remove": remove_packages,
    "packages.check": check_packages,
    "packages.freeze": freeze_packages,
}
