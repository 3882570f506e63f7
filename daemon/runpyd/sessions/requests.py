"""Answers a kernel's requests. They are untrusted: each is bounded, and checked against its handler's types."""

import asyncio
import contextlib
import functools
import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping
from types import UnionType
from typing import Any, NamedTuple, get_origin

from runpyd.errors import RunpydError
from runpyd.policy import PolicyError
from runpyd.redaction import Redactor
from runpyd.sandbox.channel import Sandbox
from runpyd.settings import MIB
from runpyd.tasks import Tasks
from runpyd_runtime.wire import Frame, Kind, WireError

log = logging.getLogger(__name__)

MAX_PENDING_CALLS = 10_000
MAX_PENDING_BYTES = 256 * MIB
_LONG_TEXT = 2**16

Handler = Callable[..., Awaitable[Any]]
Handlers = Mapping[str, Handler]


class WithBlob(NamedTuple):
    result: Any
    blob: bytes


class Requests:
    def __init__(self, sandbox: Sandbox, redactor: Redactor) -> None:
        # None between cells, when nothing may be asked.
        self.handlers: Handlers | None = None
        self._sandbox, self._redactor = sandbox, redactor
        self._tasks = Tasks()
        self._pending: dict[int, asyncio.Task[None]] = {}
        self._pending_bytes = 0

    async def receive(self, frame: Frame) -> None:
        body = frame.body()
        number, method, params = body.get("id"), body.get("method"), body.get("params")
        if not isinstance(number, int):
            raise WireError("a request has no id")
        if frame.kind is Kind.CANCEL:
            if task := self._pending.get(number):
                task.cancel()
        elif number in self._pending or not (isinstance(method, str) and isinstance(params, dict)):
            raise WireError("a request is malformed")
        elif self.handlers is None:
            await self._refuse(number, RunpydError("Calls can be made only while a cell is running."))
        elif len(self._pending) >= MAX_PENDING_CALLS or self._pending_bytes > MAX_PENDING_BYTES:
            limits = f"{MAX_PENDING_CALLS:,} calls, or {MAX_PENDING_BYTES // MIB} MiB of arguments"
            await self._refuse(
                number, RunpydError(f"Too many calls in flight (the limit is {limits}). Use batches.")
            )
        else:
            size = len(frame.text)
            self._pending_bytes += size
            self._pending[number] = self._tasks.spawn(self._answer(number, self.handlers.get(method), params))
            self._pending[number].add_done_callback(functools.partial(self._finished, number, size))

    def pending(self) -> set[asyncio.Task[None]]:
        return set(self._pending.values())

    async def close(self) -> None:
        self.handlers = None
        await self._tasks.cancel()

    def _finished(self, number: int, size: int, task: asyncio.Task[None]) -> None:
        del self._pending[number]
        self._pending_bytes -= size
        if task.cancelled() and not self._sandbox.ended.done():
            # A thread may be blocked on the answer.
            self._tasks.spawn(self._refuse(number, RunpydError("The call was cancelled.")))

    async def _answer(self, number: int, handler: Handler | None, params: dict[str, Any]) -> None:
        try:
            if not handler:
                raise RunpydError("That request is not allowed now.")
            _check(handler, params)
            body, blob = _reply(await handler(**params))
            await self._sandbox.send(Kind.REPLY, {"id": number, **body}, blob)
        except WireError as error:
            await self._refuse(
                number, RunpydError(f"The call ran, but its result cannot be passed on: {error}.")
            )
        except RunpydError as error:
            await self._refuse(number, error)
        except Exception:
            log.exception("A request from a sandbox failed")
            await self._refuse(number, RunpydError("runpyd failed on this call. See `runpyd logs`."))

    async def _refuse(self, number: int, error: RunpydError) -> None:
        description = {
            "refused": isinstance(error, PolicyError),
            "message": self._redactor.redact(str(error))[:MIB],
        }
        await self._sandbox.send(Kind.REPLY, {"id": number, "error": description})


def _reply(answer: Any) -> tuple[dict[str, Any], bytes]:
    match answer:
        case WithBlob(result, blob):
            return {"result": result}, blob
        # The usual large result. As a blob it needs no escaping here, and no parsing there.
        case [{"value": str(text), **others}] if len(text) > _LONG_TEXT and not others:
            with contextlib.suppress(UnicodeEncodeError):
                return {"long_text": True}, text.encode()
    return {"result": answer}, b""


def _check(handler: Handler, params: Mapping[str, Any]) -> None:
    expected = _parameter_types(getattr(handler, "__func__", handler))
    if params.keys() != expected.keys():
        raise RunpydError(f"The request must have exactly these arguments: {', '.join(expected)}.")
    for name, kind in expected.items():
        if not isinstance(params[name], kind):
            raise RunpydError(
                f"`{name}` must be {getattr(kind, '__name__', kind)}, not {params[name]!r:.60}."
            )


@functools.lru_cache(maxsize=128)
def _parameter_types(function: Callable[..., Any]) -> dict[str, Any]:
    annotations = inspect.get_annotations(function)
    return {
        name: kind if isinstance(kind, UnionType) else get_origin(kind) or kind
        for name, kind in annotations.items()
        if name != "return"
    }
