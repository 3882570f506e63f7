"""What wrappers need to know about a server, in a cell and for `runpyd generate`."""

import asyncio

from runpyd.sessions.reach import Reach, speaking_of
from runpyd.sessions.requests import Handlers
from runpyd.sessions.services import Services
from runpyd.upstream.normalization import prefixes_for
from runpyd.wrappers.outline import ToolOutline, outline


class Outlines:
    def __init__(self, services: Services, reach: Reach) -> None:
        self._services, self._reach = services, reach

    def handlers(self) -> Handlers:
        return {"outline": self.of, "field_prefixes": self._field_prefixes}

    async def of(self, server: str) -> list[ToolOutline]:
        source, catalog = self._reach.source(server), self._services.catalog
        with speaking_of(source.entry.name):
            tools = await catalog.tools(source)
        docs = await catalog.docs(source, source.shown(tools), True)
        return await asyncio.to_thread(
            outline, docs, prefixes_for(source.entry.name, self._services.settings)
        )

    async def _field_prefixes(self, server: str) -> tuple[str, ...]:
        """Without a setting, the name of a rule stands for that rule."""
        return prefixes_for(server, self._services.settings, fallback=server)
