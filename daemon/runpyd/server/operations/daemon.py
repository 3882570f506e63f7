"""The daemon's own state."""

import os
from typing import Any

from runpyd import __version__
from runpyd.server.operations.call import Call
from runpyd.settings import extra_config


async def status(call: Call) -> dict[str, Any]:
    parts = call.parts
    return {
        "pid": os.getpid(),
        "version": __version__,
        "url": parts.url,
        "state_dir": str(parts.settings.state.root),
        "started_at": parts.started_at,
        **await parts.pool.describe(),
        "servers": parts.upstreams.running(),
        "search": parts.catalog.describe(),
        "settings": {name: value for name, value in parts.settings.daemon_wide().items() if name != "token"},
        "defaults": parts.settings.per_caller() | extra_config(os.environ),
    }


async def token(call: Call) -> str:
    return call.parts.token


async def stop(call: Call) -> dict[str, int]:
    call.parts.stop.set()
    return {"pid": os.getpid()}


OPERATIONS = {"status": status, "token": token, "stop": stop}
