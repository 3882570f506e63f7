"""What the app hands to the servers."""

import asyncio
from dataclasses import dataclass

from runpyd.sessions.manager import Sessions
from runpyd.sessions.services import Services


@dataclass(frozen=True)
class Parts(Services):
    sessions: Sessions
    url: str
    token: str
    started_at: float
    # Setting it makes the daemon shut down.
    stop: asyncio.Event
