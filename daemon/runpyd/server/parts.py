"""What the app hands to the servers."""

import asyncio
from dataclasses import dataclass

from runpyd.server.conversation import Conversations
from runpyd.server.dashboard.access import Access
from runpyd.sessions.manager import Sessions
from runpyd.sessions.services import Services
from runpyd.store.catalog import CatalogStore


@dataclass(frozen=True)
class Parts(Services):
    sessions: Sessions
    conversations: Conversations
    catalog_store: CatalogStore
    dashboard_access: Access
    url: str
    token: str
    started_at: float
    # Setting it makes the daemon shut down.
    stop: asyncio.Event
