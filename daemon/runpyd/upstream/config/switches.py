"""What the user switched off outside a server's own entry. Each function reads one client's settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from runpyd.upstream.config.documents import table_at


@dataclass
class Switches:
    off: bool = False
    only_tools: list[str] | None = None
    disabled_tools: list[str] = field(default_factory=list)

    def and_off(self, other: "Switches") -> "Switches":
        """These, with whatever `other` switches off as well."""
        only = other.only_tools if self.only_tools is None else self.only_tools
        return Switches(
            self.off or other.off, only, list(dict.fromkeys(self.disabled_tools + other.disabled_tools))
        )


@dataclass(frozen=True)
class Subject:
    """The server that is asked about."""

    name: str
    # The keys under which the client may have filed the project.
    projects: Sequence[str]
    from_project_file: bool


SwitchReader = Callable[[Sequence[dict[str, Any]], Subject], Switches]


def no_switches(settings: Sequence[dict[str, Any]], server: Subject) -> Switches:
    return Switches()


def claude_code(settings: Sequence[dict[str, Any]], server: Subject) -> Switches:
    switches = Switches()
    prefix = f"mcp__{server.name}"
    for data in settings:
        for table in (data, *(table_at(data, "projects", key) for key in server.projects)):
            switches.off |= server.name in _names(table, "disabledMcpServers")
            switches.off |= server.from_project_file and server.name in _names(
                table, "disabledMcpjsonServers"
            )
        for rule in _names(table_at(data, "permissions"), "deny"):
            switches.off |= rule in (prefix, f"{prefix}__*")
            if rule.startswith(f"{prefix}__"):
                switches.disabled_tools.append(rule.removeprefix(f"{prefix}__"))
    return switches


def gemini(settings: Sequence[dict[str, Any]], server: Subject) -> Switches:
    switches = Switches()
    for data in settings:
        lists = table_at(data, "mcp")
        switches.off |= server.name in _names(lists, "excluded")
        switches.off |= bool(_names(lists, "allowed")) and server.name not in _names(lists, "allowed")
        switches.off |= table_at(data, server.name.lower()).get("enabled") is False
    return switches


def opencode(settings: Sequence[dict[str, Any]], server: Subject) -> Switches:
    """Its rules are globs over `server_tool`, and later ones win."""
    switches = Switches()
    for data in reversed(settings):
        for glob, rule in (table_at(data, "tools") | table_at(data, "permission")).items():
            on = rule not in (False, "deny")
            for tools in _tool_globs(glob, f"{server.name}_"):
                if tools == "*":
                    switches = Switches(only_tools=None if on else [])
                elif not on:
                    switches.disabled_tools.append(tools)
                else:
                    switches.disabled_tools = [each for each in switches.disabled_tools if each != tools]
                    if switches.only_tools is not None:
                        switches.only_tools.append(tools)
    switches.off = switches.only_tools == []
    return switches


def _tool_globs(glob: str, prefix: str) -> list[str]:
    if glob.startswith(prefix):
        return [glob.removeprefix(prefix)]
    if glob.endswith("*") and fnmatchcase(prefix, glob):
        return ["*"]
    return [glob, glob.removeprefix("*_")] if glob.startswith("*") else []


def _names(table: dict[str, Any], key: str) -> list[str]:
    names = table.get(key)
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []
