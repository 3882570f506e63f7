"""A server's row in a listing, for the command line and the dashboard alike."""

from typing import Any

from runpyd.caller import Caller
from runpyd.server.parts import Parts
from runpyd.upstream.spec import ServerEntry


def server_row(parts: Parts, entry: ServerEntry, caller: Caller) -> dict[str, Any]:
    state, error = parts.upstreams.status(entry, caller) if entry.spec else (entry.state, None)
    row = {
        "name": entry.name,
        "transport": entry.transport,
        "source": entry.source,
        "state": state,
        "scope": entry.scope,
    }
    if problem := " ".join(filter(None, (entry.problem, error))):
        row["problem"] = parts.redactor.redact(problem)
    return row
