"""What the command line can ask over the Unix socket. The bearer token reaches none of this."""

from collections.abc import Awaitable, Callable
from typing import Any

from runpyd.server.operations import (
    approvals,
    daemon,
    dashboard,
    execute,
    login,
    memory,
    packages,
    probe,
    search,
    servers,
    sessions,
    skills,
    wrappers,
)
from runpyd.server.operations.call import Call

OPERATIONS: dict[str, Callable[[Call], Awaitable[Any]]] = {
    **approvals.OPERATIONS,
    **daemon.OPERATIONS,
    **dashboard.OPERATIONS,
    **execute.OPERATIONS,
    **login.OPERATIONS,
    **memory.OPERATIONS,
    **packages.OPERATIONS,
    **probe.OPERATIONS,
    **search.OPERATIONS,
    **servers.OPERATIONS,
    **sessions.OPERATIONS,
    **skills.OPERATIONS,
    **wrappers.OPERATIONS,
}
