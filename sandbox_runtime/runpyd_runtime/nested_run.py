"""Lets `asyncio.run` work in a cell that also awaits at top level, and fail as a cell does."""

import asyncio
import contextlib
import contextvars
import functools
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any

from runpyd_runtime.link import host

_plain_run = asyncio.run


def install() -> None:
    asyncio.run = _run


@functools.wraps(_plain_run)
def _run(main: Coroutine[Any, Any, Any], **options: Any) -> Any:
    if asyncio._get_running_loop() is None:
        return _run_here(main, options)
    outcome: Future[Any] = Future()
    tasks: list[asyncio.Task[Any] | None] = []

    async def tracked() -> Any:
        tasks.append(asyncio.current_task())
        return await main

    def work() -> None:
        try:
            outcome.set_result(_run_here(tracked(), options))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    try:
        return outcome.result()
    finally:
        if tasks and tasks[0] and not outcome.done():  # Interrupted.
            with contextlib.suppress(RuntimeError):
                tasks[0].get_loop().call_soon_threadsafe(tasks[0].cancel)


def _run_here(main: Coroutine[Any, Any, Any], options: dict[str, Any]) -> Any:
    async def watched() -> Any:
        try:
            return await main
        except BaseException:
            # Calls under way are left to end, so that the result can say how they did.
            host.unwinding.add(threading.get_ident())
            raise

    try:
        return _plain_run(watched() if asyncio.iscoroutine(main) else main, **options)
    finally:
        host.unwinding.discard(threading.get_ident())
