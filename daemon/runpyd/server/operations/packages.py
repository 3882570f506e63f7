"""Adding, removing and listing the sandbox's packages, with progress as events."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from runpyd.errors import RunpydError
from runpyd.sandbox.backend import Report, SandboxError
from runpyd.sandbox.channel import Sandbox
from runpyd.sandbox.packages.requirements import parse_requirement
from runpyd.sandbox.pool import Pool
from runpyd.server.operations.call import Call
from runpyd.tasks import Tasks


async def list_packages(call: Call) -> dict[str, Any]:
    return call.parts.packages.describe()


async def add_packages(call: Call) -> dict[str, Any]:
    texts, upgrade = call.params["requirements"], call.params["upgrade"]
    for text in texts:  # Before anything slow.
        parse_requirement(text)
    packages = call.parts.packages
    return await _change(
        call, lambda sandbox, report: packages.add(sandbox, texts, upgrade, call.caller.env, report)
    )


async def remove_packages(call: Call) -> dict[str, Any]:
    names, packages = call.params["names"], call.parts.packages
    packages.without(names)  # Before anything slow.
    return await _change(
        call, lambda sandbox, report: packages.remove(sandbox, names, call.caller.env, report)
    )


async def _change(call: Call, change: Callable[[Sandbox, Report], Awaitable[None]]) -> dict[str, Any]:
    parts, notes = call.parts, Tasks()

    async def emit(line: str) -> None:
        with contextlib.suppress(ConnectionError):  # The client left, which cancels the change.
            await call.emit(line)

    def report(line: str) -> None:
        notes.spawn(emit(line))

    before = parts.packages.describe()["packages"]
    try:
        # Holding it also keeps the engine from being stopped as idle.
        sandbox = await _acquire(parts.pool, report)
        try:
            await change(sandbox, report)
        finally:
            parts.pool.release(sandbox)
    except RunpydError as error:
        raise RunpydError(f"Nothing was changed. {error}") from None
    finally:
        await notes.wait(1)
    return {"before": before, "after": parts.packages.describe()["packages"]}


async def _acquire(pool: Pool, report: Report) -> Sandbox:
    """Unlike a call, this waits for as long as an image is being pulled."""
    while True:
        try:
            return await pool.acquire(report)
        except SandboxError as error:
            state = await pool.describe()
            if not state["preparing"] or str(error) == state["problem"]:
                raise
        await asyncio.sleep(0.1)


OPERATIONS = {
    "packages.list": list_packages,
    "packages.add": add_packages,
    "packages.remove": remove_packages,
}
