"""Decides which of several entries gets a name."""

from collections.abc import Iterable
from dataclasses import replace

from runpyd.upstream.aliases import plain_alias
from runpyd.upstream.config.scan import Candidate
from runpyd.upstream.spec import Discovered, ServerEntry


def choose(candidates: Iterable[Candidate], problems: Iterable[str]) -> Discovered:
    by_name: dict[str, list[Candidate]] = {}
    names_by_alias: dict[str, str] = {}
    for candidate in sorted(candidates, key=_weakness):
        name = candidate.entry.name
        if candidate.allowed:
            names_by_alias.setdefault(plain_alias(name), name)
        elif name not in by_name:
            # An untrusted `my_db` must not take `mcp_my_db` from the user's `my-db`.
            name = names_by_alias.get(plain_alias(name), name)
        by_name.setdefault(name, []).append(candidate)
    servers, shadowed = {}, []
    for name in sorted(by_name):
        winner, *others = (candidate.entry for candidate in by_name[name])
        for other in others:
            if winner.spec is not None and other.spec == winner.spec:
                winner = _with_tool_switches_of(other, winner)
            elif other.source != winner.source or other != winner:
                problem = other.problem or f"Server {name!r} of {other.source} gives way to {winner.source}."
                shadowed.append(replace(other, name=name, spec=None, state="shadowed", problem=problem))
        servers[name] = winner
    return Discovered(servers, tuple(shadowed), tuple(dict.fromkeys(problems)))


def _weakness(candidate: Candidate) -> tuple[bool, int, bool]:
    """A broken entry gives way within its level only: a weaker level may mean quite another server."""
    return not candidate.allowed, candidate.declaration.level, candidate.entry.spec is None


def _with_tool_switches_of(twin: ServerEntry, winner: ServerEntry) -> ServerEntry:
    """A tool that the user switched off in one editor must not come back through another."""
    only_tools = winner.only_tools if twin.only_tools is None else twin.only_tools
    if winner.only_tools is not None and twin.only_tools is not None:
        only_tools = tuple(
            dict.fromkeys([*filter(twin.offers, winner.only_tools), *filter(winner.offers, twin.only_tools)])
        )
    return replace(
        winner,
        only_tools=only_tools,
        disabled_tools=tuple(dict.fromkeys(winner.disabled_tools + twin.disabled_tools)),
        description=winner.description or twin.description,
    )
