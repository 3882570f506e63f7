"""What a slow tool needs from the cell that called it."""

import contextlib
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from runpyd.sandbox.backend import Report
from runpyd.sandbox.channel import Sandbox
from runpyd.toolbox.tools import Context


@dataclass(frozen=True)
class CallingCell:
    # None for a host script.
    sandbox: Sandbox | None
    report: Report
    # Stops the cell's clock for a kind of work, until that kind has had so many seconds in this cell.
    clock_stopped: Callable[[str, float], contextlib.AbstractContextManager[Any]]


calling_cell: ContextVar[CallingCell] = ContextVar("calling_cell")


@contextlib.asynccontextmanager
async def sandbox_of(context: Context) -> AsyncIterator[Sandbox]:
    """The calling cell's. A host script borrows one."""
    cell = calling_cell.get()
    if cell.sandbox:
        yield cell.sandbox
        return
    sandbox = await context.pool.acquire(cell.report, str(context.project.root))
    try:
        yield sandbox
    finally:
        context.pool.release(sandbox)
