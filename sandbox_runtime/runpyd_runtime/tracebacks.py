"""Tracebacks that show the user's lines and none of the kernel's."""

import asyncio
import contextlib
import os
import sys
import threading
from traceback import FrameSummary, TracebackException
from typing import Any

from runpyd_runtime.boot import SOURCE_PREFIX
from runpyd_runtime.cells import CELL_PREFIX

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_PLUMBING = tuple(f"{_STANDARD_LIBRARY}/{name}" for name in ("asyncio/", "concurrent/", "threading.py"))
_LONGEST = 2**20


def describe(error: BaseException, interrupted: bool = False) -> str:
    summary = TracebackException.from_exception(error)
    _keep_user_frames(summary)
    if interrupted and isinstance(error, KeyboardInterrupt | asyncio.CancelledError):
        # The daemon says why the cell was stopped. What helps here is where.
        where = "".join(summary.stack.format())
        return f"Stopped at (most recent call last):\n{where}".rstrip() if where else ""
    text = "".join(summary.format()).rstrip() + _hint(error)
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]}\n[...]\n{text[-_LONGEST // 2 :]}"


def report_thread_failure(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_value and not isinstance(failure.exc_value, SystemExit):
        name = failure.thread.name if failure.thread else "?"
        print(f"Exception in thread {name}:\n{describe(failure.exc_value)}", file=sys.stderr)


def report_task_failure(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    error = context.get("exception")
    if isinstance(error, Exception):
        print(f"{context['message']}:\n{describe(error)}", file=sys.stderr)


def _hint(error: BaseException) -> str:
    # The rules look at the user's objects, which may do anything. The traceback must still get through.
    with contextlib.suppress(Exception):
        from runpyd_runtime.hints import hint_for

        if hint := hint_for(error):
            return f"\nHint: {hint}"
    return ""


def _keep_user_frames(summary: TracebackException) -> None:
    waiting = [summary]
    while waiting:
        each = waiting.pop()
        each.stack[:] = _user_frames(each.stack)
        waiting += [linked for linked in (each.__cause__, each.__context__) if linked]
        waiting += each.exceptions or []


def _user_frames(stack: list[FrameSummary]) -> list[FrameSummary]:
    kept = []
    called_by_kernel = False
    for frame in stack:
        if frame.filename.startswith(SOURCE_PREFIX):
            called_by_kernel = True
        elif frame.filename.startswith(CELL_PREFIX) or not (
            called_by_kernel and frame.filename.startswith((_STANDARD_LIBRARY, "<"))
        ):
            called_by_kernel = False
            if not frame.filename.startswith(_PLUMBING):
                kept.append(frame)
    return kept
