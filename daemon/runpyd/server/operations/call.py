"""One request to an operation."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from runpyd.caller import Caller, checked_session_name, resolve_project
from runpyd.server.parts import Parts
from runpyd.settings import PER_CALLER, variable_for


@dataclass
class Call:
    parts: Parts
    params: dict[str, Any]
    # Sends an event to the client, ahead of the result.
    emit: Callable[[Any], Awaitable[None]]
    # The same without waiting, for a line of progress. It is dropped if the client has left.
    post: Callable[[Any], None]

    @cached_property
    def caller(self) -> Caller:
        given = self.params["caller"]
        env = {**os.environ, **given["env"]}
        chosen = {
            "timeout": given["timeout"],
            "output_mode": given["output_mode"],
            "tools": tuple(given.get("tools", self.parts.settings.tools)),
        }
        # The daemon's variables rank below the client's own, and above the config file.
        for name in PER_CALLER:
            if variable_for(name, os.environ) and not variable_for(name, given["env"]):
                chosen[name] = getattr(self.parts.settings, name)
        return Caller(
            project=resolve_project(given["project"], env),
            env=env,
            session=checked_session_name(given["session"]) if given["session"] is not None else None,
            temporary=given.get("temporary", False),
            client=given.get("client", ""),
            **chosen,
        )

    @property
    def project(self) -> str:
        """The caller's project as the store names it."""
        return str(self.caller.project or "")
