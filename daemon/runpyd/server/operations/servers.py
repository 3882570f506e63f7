"""Listing a caller's servers, and trusting a project's."""

from pathlib import Path
from typing import Any

from runpyd.errors import RunpydError
from runpyd.server.operations.call import Call
from runpyd.server.server_rows import server_row
from runpyd.upstream.config.built_in import GRANT, GRANT_KEY
from runpyd.upstream.config.review import review


async def list_servers(call: Call) -> dict[str, Any]:
    found = call.parts.discovery.discover(call.caller)
    rows = {name: server_row(call.parts, entry, call.caller) for name, entry in found.servers.items()}
    for entry in found.shadowed:
        rows[entry.name].setdefault("shadowed", []).append(server_row(call.parts, entry, call.caller))
    return {"servers": list(rows.values()), "problems": found.problems}


async def review_trust(call: Call) -> dict[str, Any]:
    project, discovery = _project(call), call.parts.discovery
    shown = review(scan := discovery.scan(call.caller))
    return {
        "servers": shown.servers,
        "toolbox": discovery.has_toolbox(project, scan.inputs),
        "problems": shown.problems,
        "digest": shown.digest,
    }


async def grant_trust(call: Call) -> None:
    project = _project(call)
    current = review(call.parts.discovery.scan(call.caller))
    if current.digest != call.params.get("digest"):
        raise RunpydError("The project changed after it was shown, so nothing was trusted. Run this again.")
    call.parts.discovery.trust.replace(project, current.grants | {GRANT_KEY: GRANT})


async def revoke_trust(call: Call) -> bool:
    return call.parts.discovery.trust.replace(_project(call), {})


def _project(call: Call) -> Path:
    if call.caller.project is None:
        raise RunpydError("The root and the home folder are no project. Name one: `runpyd trust DIR`.")
    return call.caller.project


OPERATIONS = {
    "servers": list_servers,
    "trust.review": review_trust,
    "trust.grant": grant_trust,
    "trust.revoke": revoke_trust,
}
