"""One run_python call as its client lives it: progress, questions, and at last the result.

An older client is sent each question as a request. A stateless client gets it as the answer to its call, and
repeats the call with the reply; the cell stays paused meanwhile, and is never run again.
"""

import asyncio
import contextlib
import secrets
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from runpyd.server.progress import ProgressWatcher
from runpyd.sessions.questions import Question
from runpyd.sessions.run import RunResult, Watcher
from runpyd.tasks import Tasks

Context = ServerRequestContext[Any, Any]

_PARKED_SECONDS = 3600
_MAX_PARKED = 256
_KEY = "question"


class _Conversation(Watcher):
    def __init__(self, start: Callable[[Watcher], Coroutine[Any, Any, RunResult]], tasks: Tasks) -> None:
        self.asked: Question | None = None
        self._questions: deque[Question] = deque()
        self._news = asyncio.Event()
        self._progress: Watcher = Watcher()
        self._can_ask = False
        self._dialogs = Tasks()
        self._run = tasks.spawn(start(self))
        self._run.add_done_callback(lambda _: self._news.set())

    async def output(self, stream: str, data: bytes) -> None:
        await self._progress.output(stream, data)

    def note(self, line: str) -> None:
        self._progress.note(line)

    def ask(self, question: Question) -> bool:
        if self._can_ask:
            self._questions.append(question)
            self._news.set()
        return self._can_ask

    def take_reply(self, reply: object) -> None:
        assert self.asked
        if not isinstance(reply, types.ElicitResult):
            self.asked.answer("cancel", {})
            return
        self.asked.answer(reply.action, reply.content or {})
        if reply.action == "accept" and self._run.done():
            late = "The user answered only after the cell had ended. If that approved a call, make the same call again."
            self._run.result().notices.append(late)

    def abandon(self) -> None:
        self._run.cancel()

    async def attend(self, context: Context) -> RunResult | Question:
        """Serve one request: until the result, or until a question that ends the request."""
        self._can_ask, self.listening = _shows_forms(context), True
        wants_progress = (context.meta or {}).get("progress_token") is not None
        progress = ProgressWatcher(context.session.report_progress) if wants_progress else None
        self._progress = progress or Watcher()
        try:
            outcome = await self._next(context)
            if progress:
                await progress.finish()
            return outcome
        except asyncio.CancelledError:
            self.abandon()
            raise
        finally:
            self._progress, self.listening = Watcher(), False
            if progress:
                progress.stop()

    async def _next(self, context: Context) -> RunResult | Question:
        while not self._run.done():
            while self._questions:
                if (question := self._questions.popleft()).closed.done():
                    continue
                if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                    return question
                self._show(context, question)
            await self._news.wait()
            self._news.clear()
        return self._run.result()

    def _show(self, context: Context, question: Question) -> None:
        async def dialog() -> None:
            try:
                reply = await context.session.elicit_form(
                    question.message, dict(question.schema), context.request_id
                )
            except (MCPError, ValueError):
                question.answer("cancel", {})
            else:
                question.answer(reply.action, reply.content or {})

        # It stays open after the call has ended, since a late answer can still grant the next call.
        shown = self._dialogs.spawn(dialog())
        question.closed.add_done_callback(lambda _: shown.cancel())


class Conversations:
    def __init__(self) -> None:
        self._parked: dict[str, _Conversation] = {}
        self._tasks = Tasks()

    async def serve(
        self,
        context: Context,
        params: types.CallToolRequestParams,
        start: Callable[[Watcher], Coroutine[Any, Any, RunResult]],
    ) -> RunResult | types.InputRequiredResult:
        if params.request_state is None and not params.input_responses:
            conversation = _Conversation(start, self._tasks)
        elif resumed := self._parked.pop(params.request_state or "", None):
            conversation = resumed
            conversation.take_reply((params.input_responses or {}).get(_KEY))
        else:
            error = "This call was already resumed, or has expired. Its code was not run again: see `runpyd history`."
            return RunResult("error", error=error)
        outcome = await conversation.attend(context)
        return outcome if isinstance(outcome, RunResult) else self._park(conversation, outcome)

    def _park(self, conversation: _Conversation, question: Question) -> types.InputRequiredResult:
        conversation.asked = question
        self._parked[state := secrets.token_urlsafe(24)] = conversation
        asyncio.get_running_loop().call_later(_PARKED_SECONDS, self._forget, state)
        if len(self._parked) > _MAX_PARKED:
            self._forget(next(iter(self._parked)))
        form = types.ElicitRequestFormParams(message=question.message, requested_schema=dict(question.schema))
        return types.InputRequiredResult(
            input_requests={_KEY: types.ElicitRequest(params=form)}, request_state=state
        )

    def _forget(self, state: str) -> None:
        with contextlib.suppress(KeyError):
            self._parked.pop(state).abandon()


def _shows_forms(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    offered = capabilities.elicitation if capabilities else None
    return offered is not None and (offered.form is not None or offered.url is None)
