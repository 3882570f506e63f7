"""Ties the tasks, threads and pool work that a cell starts to that cell's right to make calls.

When the cell fails, they lose it: the agent is about to try again, and must not be overtaken.
"""

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any


class Permit:
    def __init__(self) -> None:
        self.revoked = False
        self.pool_work: weakref.WeakSet[Future[Any]] = weakref.WeakSet()

    def revoke(self) -> None:
        self.revoked = True
        with contextlib.suppress(RuntimeError):  # A thread is adding more, which will find it revoked.
            for future in list(self.pool_work):
                future.cancel()


# Tasks inherit it by themselves. Threads and pool work get it from the wrappers below.
current_permit: ContextVar[Permit] = ContextVar("runpyd_permit")
_thread_permits: weakref.WeakKeyDictionary[threading.Thread, Permit] = weakref.WeakKeyDictionary()


def active_permit() -> Permit:
    return current_permit.get(None) or _thread_permits.get(threading.current_thread()) or Permit()


def install() -> None:
    plain_start, plain_submit = threading.Thread.start, ThreadPoolExecutor.submit

    @functools.wraps(plain_start)
    def start(thread: threading.Thread) -> None:
        _thread_permits[thread] = active_permit()
        plain_start(thread)

    def submit(
        pool: ThreadPoolExecutor, function: Callable[..., Any], /, *args: Any, **keywords: Any
    ) -> Future[Any]:
        permit = active_permit()

        def work() -> Any:
            current_permit.set(permit)
            return function(*args, **keywords)

        permit.pool_work.add(future := plain_submit(pool, work))
        return future

    threading.Thread.start = start  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign, assignment]
