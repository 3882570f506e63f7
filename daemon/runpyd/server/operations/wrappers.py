"""Outlines for `runpyd generate`, and the tool calls of host scripts that use what it wrote."""

import asyncio
import time
from typing import Any

from runpyd.errors import RunpydError
from runpyd.server.operations.call import Call
from runpyd.sessions.broker import Broker
from runpyd.sessions.outlines import Outlines
from runpyd.sessions.reach import Reach
from runpyd.sessions.run import Run, RunRequest, Watcher
from runpyd.store.sessions import SessionRecord
from runpyd.wrappers.names import module_names


class _Notes(Watcher):
    def __init__(self, call: Call) -> None:
        self._call = call

    def note(self, line: str) -> None:
        self._call.post({"note": line})


async def outlines(call: Call) -> dict[str, Any]:
    """An event for each server, `{server, package}` with `tools` or `problem`; then every package's name."""
    wanted = call.params["servers"]
    record = await _session(call)
    try:
        reach = Reach(call.parts, call.caller, record.id, wanted)
        aliases = {server["name"]: server["alias"] for server in reach.listing()}
        packages = module_names(aliases.values())

        async def report(name: str) -> None:
            event: dict[str, Any] = {"server": name, "package": packages[aliases[name]]}
            try:
                event["tools"] = await Outlines(call.parts, reach).of(name)
            except RunpydError as error:
                event["problem"] = str(error)
            await call.emit(event)

        # Asked for by name, one that cannot start raises with its reason.
        names = {reach.source(each).entry.name for each in wanted} or set(reach.names())
        await asyncio.gather(*map(report, sorted(names)))
        unusable = [
            f"{name} ({each.state})" for name, each in reach.discovered.servers.items() if not each.spec
        ]
        return {"packages": list(packages.values()), "unusable": unusable}
    finally:
        call.parts.sessions.end_soon(call.caller)


async def open_script(call: Call) -> None:
    """Keeps the script's session, and the servers that are private to it, until the script hangs up."""
    try:
        await _session(call)
        await call.emit({})
        await asyncio.Event().wait()
    finally:
        call.parts.sessions.end_soon(call.caller)


async def call_tool(call: Call) -> Any:
    """In the journal, each call is a run of the script's session."""
    parts, caller = call.parts, call.caller
    server, tool = str(call.params["server"]), str(call.params["tool"])
    record = await _session(call)
    reach = Reach(parts, caller, record.id)
    request = RunRequest(f"await call_tool({server!r}, {tool!r}, ...)", parts.settings.background_timeout)
    run, notes = Run(request, caller, request.timeout), _Notes(call)
    run.watchers.add(notes)
    run.started_at = time.monotonic()
    recorded = parts.journal.begin_run(record, caller.client, request.code)
    run_id, status = record.last_run, "error"
    assert run_id
    try:
        await asyncio.shield(recorded)
        async with asyncio.timeout(run.limit):
            result = await Broker(parts, run, record, reach, None).call_tool(
                server, tool, dict(call.params["arguments"]), False
            )
        status = "success"
    except TimeoutError:
        status = "timeout"
        raise RunpydError(
            f"{server}.{tool} gave no answer in {run.limit:g} s (RUNPYD_BACKGROUND_TIMEOUT), but may have run."
        ) from None
    except asyncio.CancelledError:
        status = "cancelled"
        raise
    finally:
        run.finish("success" if status == "success" else "error")
        parts.journal.end_run(run_id, status, run.duration_ms, 0)
    for notice in run.notices:
        notes.note(notice)
    return result


async def _session(call: Call) -> SessionRecord:
    store, name = call.parts.session_store, str(call.caller.session)
    found = await store.find(call.project, name)
    return found or await store.create(call.project, name, True, call.parts.sessions.ids_in_use())


OPERATIONS = {"wrappers.outlines": outlines, "script.open": open_script, "script.call": call_tool}
