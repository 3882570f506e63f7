"""Lets `asyncio.run` work in a cell that also awaits at top level."""

import asyncio
import contextlib
import contextvars
import functools
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any

_plain_run = asyncio.run


def install() -> None:
    asyncio.run = _run


@functools.wraps(_plain_run)
def _run(main: Coroutine[Any, Any, Any], **options: Any) -> Any:
    if asyncio._get_running_loop() is None:
        return _plain_run(main, **options)
    outcome: Future[Any] = Future()
    tasks: list[asyncio.Task[Any] | None] = []

    async def tracked() -> Any:
        tasks.append(asyncio.current_task())
        return await main

    def work() -> None:
        try:
            outcome.set_result(_plain_run(tracked(), **options))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    try:
        return outcome.result()
    finally:
        if tasks and tasks[0] and not outcome.done():  # Interrupted.
            with contextlib.suppress(RuntimeError):
                tasks[0].get_loop().call_soon_threadsafe(tasks[0].cancel)
