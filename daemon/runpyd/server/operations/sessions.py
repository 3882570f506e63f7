"""Managing sessions, and reading the journal."""

from typing import Any

from runpyd.caller import checked_session_name
from runpyd.errors import RunpydError
from runpyd.server.operations.call import Call


async def list_sessions(call: Call) -> list[dict[str, Any]]:
    found = await call.parts.sessions.summaries()
    return [row for row in found if call.params["all"] or row["project"] == call.project]


async def cancel(call: Call) -> None:
    if not call.parts.sessions.cancel(call.project, _name(call)):
        raise RunpydError(f"Nothing is running in session {_name(call)!r} of this project.")


async def reset(call: Call) -> None:
    await call.parts.sessions.delete(call.project, _name(call), recreate=True)


async def delete(call: Call) -> None:
    await call.parts.sessions.delete(call.project, _name(call))


async def history(call: Call) -> list[dict[str, Any]]:
    wanted = {name: value for name, value in call.params["filters"].items() if value is not None}
    if not wanted.keys() <= {"session", "status", "client"}:
        raise RunpydError("The journal can be filtered by session, status and client.")
    if not call.params["all"]:
        wanted["project"] = call.project
    return await call.parts.journal.runs(call.params["limit"], **wanted)


def _name(call: Call) -> str:
    return checked_session_name(call.params["name"])


OPERATIONS = {
    "sessions.list": list_sessions,
    "sessions.cancel": cancel,
    "sessions.reset": reset,
    "sessions.delete": delete,
    "history": history,
}
