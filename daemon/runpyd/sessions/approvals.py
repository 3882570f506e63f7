"""Calls that wait for a person, and what that person has granted. Nothing in a sandbox can reach this."""

import asyncio
import hashlib
import json
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from runpyd.errors import RunpydError
from runpyd.redaction import Redactor
from runpyd.sessions.questions import Question
from runpyd.toolbox.previews import for_a_person
from runpyd.upstream.spec import BuiltInSpec

# How long an approval can still be granted, and how long such a late grant waits for its call.
KEPT_SECONDS = 3600
MAX_PENDING = 200
_OTHERS_SHOWN = 20
_MAX_KEPT_BYTES = 256 * 2**20
# A client's dialog cannot show more, and nobody should approve what they cannot see.
_LONGEST_IN_A_DIALOG = 20_000

_FORM = {
    "type": "object",
    "properties": {
        "allow": {
            "type": "string",
            "title": "Allow",
            "description": "once: this call. run: up to `calls` calls of this tool in this run. session: all of them.",
            "enum": ["once", "run", "session", "deny"],
            "default": "once",
        },
        "calls": {"type": "integer", "title": "Calls in this run", "minimum": 1},
    },
}


class Subject(NamedTuple):
    """What a grant is for. The spec is part of it, so that a grant does not pass to another server of that name."""

    project: str
    server: str
    tool: str
    spec: object


class Grant(NamedTuple):
    # No calls is a refusal.
    calls: int
    session: bool = False


@dataclass(eq=False)
class Approval:
    subject: Subject
    arguments: dict[str, Any]
    session: str
    session_id: int
    client: str
    size: int
    digest: str
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    created_at: float = field(default_factory=time.time)
    # The arguments of each call that waits for this answer, the one that was shown first.
    waiting: list[dict[str, Any]] = field(default_factory=list)
    answer: asyncio.Future[Grant] = field(default_factory=lambda: asyncio.get_running_loop().create_future())


class Approvals:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._pending: dict[str, Approval] = {}
        # Grants that came when nothing was waiting any more, by subject and arguments.
        self._late: dict[tuple[Subject, str], tuple[Grant, float]] = {}
        self._for_sessions: dict[int, set[Subject]] = {}

    def pending(self) -> list[dict[str, Any]]:
        self._expire()
        return [
            {
                "id": each.id,
                "server": each.subject.server,
                "tool": each.subject.tool,
                "arguments": self._shown(each, each.arguments),
                "session": each.session,
                "project": each.subject.project,
                "client": each.client,
                "created_at": each.created_at,
                "waiting": len(each.waiting),
                "others": [self._shown(each, other) for other in each.waiting[1 : 1 + _OTHERS_SHOWN]],
            }
            for each in self._pending.values()
        ]

    def approve(self, approval_id: str, calls: int = 1, session: bool = False) -> None:
        if calls < 1:
            raise RunpydError("The number of calls must be at least 1.")
        self._settle(approval_id, Grant(calls, session))

    def deny(self, approval_id: str) -> None:
        self._settle(approval_id, Grant(0))

    def open(
        self, subject: Subject, arguments: dict[str, Any], session: str, session_id: int, client: str
    ) -> Approval:
        """The same call, made again after it went unanswered, keeps its id."""
        self._expire()
        size, digest = _fingerprint(arguments)
        for each in self._pending.values():
            if (each.subject, each.digest) == (subject, digest) and not each.waiting:
                each.session, each.session_id, each.client = session, session_id, client
                return each
        for each in [each for each in self._pending.values() if not each.waiting]:
            if (
                len(self._pending) >= MAX_PENDING
                or sum(kept.size for kept in self._pending.values()) > _MAX_KEPT_BYTES
            ):
                self._drop(each)
        approval = Approval(subject, arguments, session, session_id, client, size, digest)
        self._pending[approval.id] = approval
        return approval

    def question(self, approval: Approval) -> Question | None:
        shown = json.dumps(self._shown(approval, approval.arguments), indent=2, ensure_ascii=False)
        if len(shown) > _LONGEST_IN_A_DIALOG:
            return None
        others = (
            f"\n{len(approval.waiting) - 1} more calls of it are waiting."
            if len(approval.waiting) > 1
            else ""
        )
        message = (
            f"runpyd asks: allow the tool {approval.subject.tool!r} of the server {approval.subject.server!r} "
            f"with these arguments? (approval {approval.id})\n{_visible(shown)}{others}"
        )

        def answer(action: str, form: Mapping[str, Any]) -> None:
            if approval.id in self._pending and (grant := _read_form(action, form, len(approval.waiting))):
                self._settle(approval.id, grant)

        return Question(message, _FORM, answer, approval.answer)

    def covers_session(self, session_id: int, subject: Subject) -> bool:
        return subject in self._for_sessions.get(session_id, ())

    def take_late_grant(self, subject: Subject, arguments: dict[str, Any]) -> Grant | None:
        self._expire()
        found = self._late.pop((subject, _fingerprint(arguments)[1]), None) if self._late else None
        return found[0] if found else None

    def end_session(self, session_id: int) -> None:
        self._for_sessions.pop(session_id, None)

    def _shown(self, approval: Approval, arguments: dict[str, Any]) -> Any:
        if isinstance(approval.subject.spec, BuiltInSpec):
            arguments = for_a_person(arguments)
        return self._redactor.redact_json(arguments)

    def _settle(self, approval_id: str, grant: Grant) -> None:
        self._expire()
        if not (approval := self._pending.pop(approval_id, None)):
            raise RunpydError(
                f"No approval {approval_id!r} is pending: it may be answered. See `runpyd approvals`."
            )
        if grant.session:
            self._for_sessions.setdefault(approval.session_id, set()).add(approval.subject)
        if grant.calls and not any(each is approval.arguments for each in approval.waiting):
            self._late[approval.subject, approval.digest] = (grant, time.time())
        approval.answer.set_result(grant)

    def _expire(self) -> None:
        oldest = time.time() - KEPT_SECONDS
        for each in [
            each for each in self._pending.values() if each.created_at < oldest and not each.waiting
        ]:
            self._drop(each)
        self._late = {key: late for key, late in self._late.items() if late[1] >= oldest}

    def _drop(self, approval: Approval) -> None:
        self._pending.pop(approval.id).answer.set_result(Grant(0))


def _fingerprint(arguments: Mapping[str, Any]) -> tuple[int, str]:
    text = json.dumps(arguments, sort_keys=True).encode()
    return len(text), hashlib.sha256(text).hexdigest()


def _visible(text: str) -> str:
    """Characters that hide or reorder text appear as escapes."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def _read_form(action: str, form: Mapping[str, Any], waiting: int) -> Grant | None:
    """None for a dialog that was only dismissed, or an answer that makes no sense: the question stays open."""
    choice, calls = form.get("allow"), form.get("calls")
    if action == "decline" or (action == "accept" and choice == "deny"):
        return Grant(0)
    if action != "accept" or choice not in (None, "once", "run", "session"):
        return None
    if choice == "run" or (choice is None and calls is not None):
        calls = max(waiting, 1) if calls is None else calls
        return Grant(int(calls)) if type(calls) in (int, float) and 1 <= calls <= 10**9 else None
    return Grant(1, session=choice == "session")
