"""Routes a server's question to the run whose call caused it. Where that is in doubt, it is declined."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from mcp import types

# Takes a message and a form's schema. Returns the action and the form's content, and never hangs.
Asker = Callable[[str, Mapping[str, Any]], Awaitable[tuple[str, Mapping[str, Any]]]]

# Whoever makes a call sets this. Equal askers stand for the same run.
current_asker: ContextVar[Asker | None] = ContextVar("asker", default=None)
CAPABILITY = types.ElicitationCapability(form=types.FormElicitationCapability())


class Elicitations:
    def __init__(self) -> None:
        self._callers: list[Asker | None] = []

    @contextlib.contextmanager
    def during_call(self) -> Iterator[None]:
        self._callers.append(asker := current_asker.get())
        try:
            yield
        finally:
            self._callers.remove(asker)

    async def answer(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        # A modern server asks in its answer to the call, so this runs in the caller's context. An older one
        # sends a request that names no call.
        asker = current_asker.get()
        if asker is None and len(callers := set(self._callers)) == 1:
            (asker,) = callers
        if asker is None or not isinstance(params, types.ElicitRequestFormParams):
            return types.ElicitResult(action="decline")
        action, content = await asker(params.message, params.requested_schema)
        return types.ElicitResult.model_validate(
            {"action": action, "content": content if action == "accept" else None}
        )
