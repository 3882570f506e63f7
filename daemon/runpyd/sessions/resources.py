"""A cell's requests for servers' resources and prompts."""

import json
from typing import Any

from runpyd.errors import RunpydError
from runpyd.sessions.gate import Gate
from runpyd.sessions.reach import Reach, speaking_of
from runpyd.sessions.requests import Handlers
from runpyd.sessions.run import Run
from runpyd.upstream.catalog import Source
from runpyd.upstream.resources import content_parts, entries, prompt_parts
from runpyd.upstream.tools import Tool

_MAX_PAGES = 1000


class Resources:
    def __init__(self, reach: Reach, gate: Gate, run: Run) -> None:
        self._reach, self._gate, self._run = reach, gate, run

    def handlers(self) -> Handlers:
        return {
            "list_resources": self._list_resources,
            "list_resource_templates": self._list_resource_templates,
            "read_resource": self._read_resource,
            "list_prompts": self._list_prompts,
            "get_prompt": self._get_prompt,
        }

    async def _list_resources(self, server: str) -> list[dict[str, Any]]:
        return await self._all_pages(await self._admit(server, "list_resources"), "resources/list")

    async def _list_resource_templates(self, server: str) -> list[dict[str, Any]]:
        return await self._all_pages(
            await self._admit(server, "list_resource_templates"), "resources/templates/list"
        )

    async def _list_prompts(self, server: str) -> list[dict[str, Any]]:
        return await self._all_pages(await self._admit(server, "list_prompts"), "prompts/list")

    async def _read_resource(self, server: str, uri: str) -> Any:
        source = await self._admit(server, "read_resource", uri=uri)
        if (result := await _ask(source, "resources/read", uri=uri)) is None:
            raise RunpydError(f"Server {source.entry.name!r} offers no resources. Use its tools.")
        return content_parts(result)

    async def _get_prompt(self, server: str, name: str, arguments: dict[str, Any]) -> Any:
        texts = {  # The protocol takes only strings.
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in arguments.items()
            if value is not None
        }
        source = await self._admit(server, "get_prompt", name=name, arguments=texts)
        if (result := await _ask(source, "prompts/get", name=name, arguments=texts)) is None:
            raise RunpydError(f"Server {source.entry.name!r} offers no prompts. Use its tools.")
        return prompt_parts(result)

    async def _admit(self, server: str, helper: str, **arguments: Any) -> Source:
        """As a tool that only reads, so that a rule such as `vault/*` leaves no way round."""
        source = self._reach.source(server)
        await self._gate.admit(source, Tool(helper, helper, "", {}, None, {"readOnlyHint": True}), arguments)
        return source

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
