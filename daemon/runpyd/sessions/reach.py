"""The servers that one run may use, and the lookup of servers and tools by any of their spellings."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from runpyd.caller import Caller
from runpyd.errors import RunpydError, did_you_mean
from runpyd.policy import Rulebook
from runpyd.sessions.services import Services
from runpyd.toolbox.server import ToolboxConnection
from runpyd.upstream.aliases import server_aliases
from runpyd.upstream.catalog import Source
from runpyd.upstream.catalog.spelling import nearest_name
from runpyd.upstream.config import built_in
from runpyd.upstream.errors import UpstreamError
from runpyd.upstream.tools import Tool, Toolset

_NAMES_LISTED = 40
_SESSIONS_REMEMBERED = 64


class Reach:
    """Raises RunpydError if `only` names a server that does not exist."""

    def __init__(
        self, services: Services, caller: Caller, session_id: int | None, only: Sequence[str] = ()
    ) -> None:
        self._services, self._caller, self._session_id = services, caller, session_id
        self.discovered = services.discovery.discover(caller)
        self.policy = services.policies.for_project(caller.project)
        self._aliases = _aliases(tuple(self.discovered.servers))
        self._only = {self._name(spelling) for spelling in only}

    def listing(self) -> list[dict[str, Any]]:
        """What the kernel builds its proxies from. One that cannot start has a proxy, which says why."""
        return [
            {
                "name": name,
                "alias": self._aliases[name],
                "description": entry.description,
                "state": entry.state,
            }
            | ({"built_in": True} if entry.built_in else {})
            for name, entry in self.discovered.servers.items()
        ]

    def names(self) -> list[str]:
        servers = self.discovered.servers
        return [name for name in servers if servers[name].spec and (not self._only or name in self._only)]

    def sources(self) -> list[Source]:
        """All of them, to look at. One that is started only to be indexed is stopped again."""
        rules, memo = self.policy.rules(), self._services.upstreams.memo
        key = (self._caller.project, self._session_id)
        basis = (self.discovered, self._only, rules)
        if key not in memo or memo[key][0] != basis:
            if len(memo) >= _SESSIONS_REMEMBERED:
                memo.clear()
            memo[key] = basis, [self._source(name, rules) for name in self.names()]
        return list(memo[key][1])

    def source(self, spelling: str) -> Source:
        """One of them, to use."""
        source = self._source(self._name(spelling), self.policy.rules())
        self._services.catalog.keep_running(source)
        return source

    def _source(self, name: str, rules: Rulebook) -> Source:
        if self._only and name not in self._only:
            raise RunpydError(
                f"Server {name!r} is not among this call's `servers` ({', '.join(sorted(self._only))}). "
                "Add it there, or leave `servers` out."
            )
        entry = self.discovered.servers[name]
        if not entry.spec:
            raise RunpydError(entry.problem or f"Server {name!r} is {entry.state}.")
        with speaking_of(name):
            connection = (
                ToolboxConnection(self._services.toolbox, self._caller)
                if entry.built_in
                else self._services.upstreams.connection(entry, self._caller, self._session_id)
            )
        alias = self._aliases[name]

        def denies(tool: Tool) -> bool:
            return (
                rules.may_deny
                and rules.judge((name, alias), (tool.name, tool.alias), tool.writes).action == "deny"
            )

        return Source(entry, alias, connection, denies)

    async def tool(self, source: Source, spelling: str, tools: Toolset) -> Tool:
        """Looks in `tools`, and then asks again: not every server announces its changes."""
        name = source.entry.name
        if not tools.find(spelling):
            with speaking_of(name):
                tools = await self._services.catalog.live_tools(source, refresh=True)
        tool = tools.find(spelling)
        if tool and not source.entry.offers(tool.name):
            raise RunpydError(f"The tool {tool.name!r} of {name!r} is switched off in {source.entry.source}.")
        if not tool:
            raise RunpydError(
                f"Server {name!r} has no tool {spelling!r:.200}.{self._nearest(source, spelling, tools)}"
            )
        return tool

    def _nearest(self, source: Source, spelling: str, tools: Toolset) -> str:
        shown = {tool.alias: tool for tool in source.shown(tools)}
        if not (alias := nearest_name(spelling, shown)):
            return _listed(list(shown), "tools")
        signature = self._services.catalog.doc(source, shown[alias], full=False)["signature"]
        return f" Did you mean {alias!r}?\n{signature}"

    def _name(self, spelling: str) -> str:
        if spelling in self._aliases:
            return spelling
        for name, alias in self._aliases.items():
            if spelling in (alias, f"mcp_{alias}"):
                return name
        if spelling.removeprefix("mcp_") == built_in.NAME and not self._services.settings.private:
            raise RunpydError(built_in.how_to_get_it(self._caller.project))
        unread = (
            f" Not every config file could be read: {self.discovered.problems[0]}"
            if self.discovered.problems
            else ""
        )
        advice = did_you_mean(spelling, self._aliases) or _listed(list(self._aliases), "servers")
        raise RunpydError(f"There is no server {spelling!r}.{advice}{unread}")


@contextmanager
def speaking_of(server: str) -> Iterator[None]:
    """A connection is shared under many names, so its errors get the name here."""
    try:
        yield
    except UpstreamError as error:
        raise type(error)(f"Server {server!r} {error}") from None


def _listed(known: list[str], plural: str) -> str:
    more = ", ..." if len(known) > _NAMES_LISTED else "."
    return (
        f" The {plural} are: {', '.join(known[:_NAMES_LISTED])}{more}"
        if known
        else f" There are no {plural}."
    )


_aliases = functools.lru_cache(maxsize=64)(server_aliases)
