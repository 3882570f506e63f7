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
    sandbox: Sandbox
    report: Report
    # Stops the cell's clock for a kind of work, until that kind has had so many seconds in this cell.
    clock_stopped: Callable[[str, float], contextlib.AbstractContextManager[Any]]


calling_cell: ContextVar[CallingCell] = ContextVar("calling_cell")


@contextlib.asynccontextmanager
async def cell_of(context: Context) -> AsyncIterator[CallingCell]:
    """A call that no cell made, as a probe's, borrows a sandbox."""
    if cell := calling_cell.get(None):
        yield cell
        return
    sandbox = await context.pool.acquire(_ignore, str(context.project.root))
    try:
        yield CallingCell(sandbox, _ignore, lambda *_: contextlib.nullcontext())
    finally:
        context.pool.release(sandbox)


def _ignore(line: str) -> None:
    pass
