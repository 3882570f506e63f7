"""Python spellings for the names of servers and tools. Names that collide all stay reachable."""

import keyword
import re
from collections.abc import Callable, Iterable


def plain_alias(name: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "_", name.lower()) or "_"


def server_aliases(names: Iterable[str]) -> dict[str, str]:
    # A server's alias follows `mcp_`, where anything goes except `mcp_servers` itself.
    return _assign(names, plain_alias, reserved={"servers"})


def tool_aliases(names: Iterable[str]) -> dict[str, str]:
    return _assign(names, _attribute, reserved=set())


def _attribute(name: str) -> str:
    alias = plain_alias(name)
    if alias.startswith("__"):  # Python treats these specially, and mangles them in classes.
        alias = f"_{alias.lstrip('_')}"
    if alias[0].isdigit():
        return f"_{alias}"
    return f"{alias}_" if keyword.iskeyword(alias) else alias


def _assign(names: Iterable[str], spell: Callable[[str], str], reserved: set[str]) -> dict[str, str]:
    """A name that is its own alias keeps it. The others take theirs in sorted order, or get a number."""
    wanted = {name: spell(name) for name in sorted(names)}
    owners: dict[str, str] = {}
    for name in sorted(wanted, key=lambda name: name != wanted[name]):
        if wanted[name] not in reserved:
            owners.setdefault(wanted[name], name)
    last_numbers: dict[str, int] = {}
    for name, alias in wanted.items():
        if owners.get(alias) != name:
            number = last_numbers.get(alias, 1) + 1
            while f"{alias.rstrip('_')}_{number}" in owners:
                number += 1
            last_numbers[alias] = number
            owners[f"{alias.rstrip('_')}_{number}"] = name
    return {name: alias for alias, name in owners.items()}
