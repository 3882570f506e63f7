"""Applies the policy to one run's calls, and holds back those that need a person's approval."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from runpyd.policy import Policy, PolicyError, Rulebook
from runpyd.sessions.approvals import Approval, Grant, Subject
from runpyd.sessions.questions import Question
from runpyd.sessions.run import Run
from runpyd.sessions.services import Services
from runpyd.store.sessions import SessionRecord
from runpyd.upstream.catalog import Source
from runpyd.upstream.tools import Tool

# Gathered calls arrive one by one. This lets the question say how many there are.
_GATHERING_SECONDS = 0.05
_MAX_DEPTH = 50


class UnansweredError(PolicyError):
    """Nobody approved the call in time. It can still be granted for when it is made again."""


@dataclass
class _Line:
    """The calls of one tool in one run. They pass in order, and only the first of them asks."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    waiting: list[dict[str, Any]] = field(default_factory=list)
    allowance: int = 0
    refused: bool = False
    unanswered: Approval | None = None


class Gate:
    def __init__(self, services: Services, policy: Policy, run: Run, session: SessionRecord) -> None:
        self._approvals, self._seconds = services.approvals, services.settings.approval_timeout
        self._policy, self._run, self._session = policy, run, session
        self._lines: defaultdict[Subject, _Line] = defaultdict(_Line)
        self._calls = 0
        self._nobody_answers = False

    async def admit(
        self, source: Source, tool: Tool, arguments: dict[str, Any]
    ) -> Literal["allowed", "approved"]:
        """Raises PolicyError if the call may not be sent."""
        rules = self._policy.rules()
        rule = _rule_that_asks(rules, source, tool)
        if self._calls >= (limit := rules.max_calls):
            raise PolicyError(
                f"This run has made {limit:,} calls, which is the limit (max_calls in [policy])."
            )
        self._calls += 1
        if rule is None:
            return "allowed"
        if _deeper_than(_MAX_DEPTH, arguments):
            raise PolicyError(f"Arguments nested over {_MAX_DEPTH} deep cannot be shown for approval.")
        subject = Subject(self._session.project, source.entry.name, tool.name, source.entry.spec)
        line = self._lines[subject]
        line.waiting.append(arguments)
        try:
            async with line.turn:
                await self._get_approval(subject, line, arguments, rule)
        finally:
            del line.waiting[next(index for index, each in enumerate(line.waiting) if each is arguments)]
        self.check(source, tool)  # The policy may have been tightened meanwhile.
        return "approved"

    def check(self, source: Source, tool: Tool) -> str | None:
        """Raises if the tool is denied. Returns the rule by which it needs approval, if it does."""
        return _rule_that_asks(self._policy.rules(), source, tool)

    async def relay_question(
        self, server: str, message: str, schema: Mapping[str, Any]
    ) -> tuple[str, Mapping[str, Any]]:
        """Put a server's own question to this run's client. It is named, so that it cannot pass for an approval."""
        reply: asyncio.Future[tuple[str, Mapping[str, Any]]] = asyncio.get_running_loop().create_future()

        def answer(action: str, content: Mapping[str, Any]) -> None:
            if not reply.done():
                reply.set_result((action, content))

        question = Question(f"The server {server!r} asks: {message}", schema, answer, reply)
        if self._nobody_answers or not self._run.ask(question):
            return "decline", {}
        try:
            with self._run.clock_stopped():
                await self._wait_for_person(reply)
        finally:
            self._nobody_answers |= not reply.done()
            answer("cancel", {})
        return reply.result()

    async def _wait_for_person(self, answer: asyncio.Future[Any]) -> None:
        # Not past the end of the cell: no result would be left to mention the call.
        await asyncio.wait(
            [answer, self._run.finished], timeout=self._seconds, return_when=asyncio.FIRST_COMPLETED
        )

    async def _get_approval(
        self, subject: Subject, line: _Line, arguments: dict[str, Any], rule: str
    ) -> None:
        label = f"{subject.server}/{subject.tool}"
        if self._approvals.covers_session(self._session.id, subject):
            self._approvals.take_late_grant(subject, arguments)
            return
        if not line.refused:
            if late := self._approvals.take_late_grant(subject, arguments):
                line.allowance += late.calls
            elif line.unanswered and line.unanswered.answer.done():
                line.unanswered = None
            if not (line.allowance or line.unanswered):
                grant = await self._ask(subject, line, arguments)
                line.allowance, line.refused = (grant.calls, not grant.calls) if grant else (0, False)
        if line.refused:
            raise PolicyError(f"The user denied {label} for this run (asked by the rule {rule}).")
        if not line.allowance:
            assert line.unanswered
            raise UnansweredError(
                f"{label} was not called: it needs approval (rule {rule}), and nobody answered. Ask the user to run "
                f"`runpyd approve {line.unanswered.id}`, or to use `runpyd dashboard`; then make the same call again."
            )
        line.allowance -= 1

    async def _ask(self, subject: Subject, line: _Line, arguments: dict[str, Any]) -> Grant | None:
        session, run = self._session, self._run
        # One wait with nobody there is enough. More would let a cell keep its clock stopped for ever.
        with run.clock_stopped():
            if not self._nobody_answers:
                await asyncio.sleep(_GATHERING_SECONDS)
            approval = self._approvals.open(subject, arguments, session.name, session.id, run.caller.client)
            approval.arguments, approval.waiting = arguments, line.waiting
            try:
                if not self._nobody_answers:
                    run.note(
                        f"Waiting for approval of {subject.server}/{subject.tool}: runpyd approve {approval.id}"
                    )
                    if question := self._approvals.question(approval):
                        run.ask(question)
                    await self._wait_for_person(approval.answer)
            finally:
                approval.waiting = []
        if approval.answer.done():
            return approval.answer.result()
        self._nobody_answers, line.unanswered = True, approval
        return None


def _rule_that_asks(rules: Rulebook, source: Source, tool: Tool) -> str | None:
    name = source.entry.name
    action, rule = rules.judge(
        (name, source.alias), (tool.name, tool.alias), tool.writes, source.entry.built_in
    )
    if action == "deny":
        raise PolicyError(f"{name}/{tool.name} is denied by the rule {rule}. Only the user can change that.")
    return rule if action == "ask" else None


def _deeper_than(levels: int, value: object) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return levels < 0 or any(_deeper_than(levels - 1, each) for each in inner)
