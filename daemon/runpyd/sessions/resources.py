"""A cell's requests for servers' resources and prompts."""

import json
from typing import Any

from runpyd.errors import RunpydError
from runpyd.sessions.broker import Broker
from runpyd.sessions.reach import speaking_of
from runpyd.sessions.requests import Handlers
from runpyd.sessions.run import Run
from runpyd.upstream.catalog import Source
from runpyd.upstream.resources import content_parts, entries, prompt_parts

_MAX_PAGES = 1000


class Resources:
    def __init__(self, broker: Broker, run: Run) -> None:
        self._broker, self._run = broker, run

    def handlers(self) -> Handlers:
        return {
            "list_resources": self._list_resources,
            "list_resource_templates": self._list_resource_templates,
            "read_resource": self._read_resource,
            "list_prompts": self._list_prompts,
            "get_prompt": self._get_prompt,
        }

    async def _list_resources(self, server: str) -> list[dict[str, Any]]:
        async with self._broker.reading(server, "list_resources") as source:
            return await self._all_pages(source, "resources/list")

    async def _list_resource_templates(self, server: str) -> list[dict[str, Any]]:
        async with self._broker.reading(server, "list_resource_templates") as source:
            return await self._all_pages(source, "resources/templates/list")

    async def _list_prompts(self, server: str) -> list[dict[str, Any]]:
        async with self._broker.reading(server, "list_prompts") as source:
            return await self._all_pages(source, "prompts/list")

    async def _read_resource(self, server: str, uri: str) -> Any:
        async with self._broker.reading(server, "read_resource", uri=uri) as source:
            if (result := await _ask(source, "resources/read", uri=uri)) is None:
                raise RunpydError(f"Server {source.entry.name!r} offers no resources. Use its tools.")
        return content_parts(result)

    async def _get_prompt(self, server: str, name: str, arguments: dict[str, Any]) -> Any:
        texts = {  # The protocol takes only strings.
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in arguments.items()
            if value is not None
        }
        async with self._broker.reading(server, "get_prompt", name=name, arguments=texts) as source:
            if (result := await _ask(source, "prompts/get", name=name, arguments=texts)) is None:
                raise RunpydError(f"Server {source.entry.name!r} offers no prompts. Use its tools.")
        return prompt_parts(result)

    async def _all_pages(self, source: Source, method: str) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        cursors: set[str] = set()
        cursor = None
        while page := await _ask(source, method, cursor=cursor):
            found += entries(method, page)
            if not page.get("nextCursor"):
                break
            if (cursor := str(page["nextCursor"])) in cursors or len(cursors) >= _MAX_PAGES:
                self._run.notice(
                    f"Server {source.entry.name!r} pages without end, so {method} may be incomplete."
                )
                break
            cursors.add(cursor)
        return found


async def _ask(source: Source, method: str, **params: Any) -> dict[str, Any] | None:
    with speaking_of(source.entry.name):
        return await source.connection.read(method, params, source.entry.call_timeout)
