"""A configured server, as discovery hands it to the rest of the daemon."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

Scope = Literal["shared", "project", "session"]
Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class StdioSpec:
    """Equal specs share one process."""

    executable: str
    args: tuple[str, ...] = field(repr=False)
    cwd: Path
    # The variables that the config declares, sorted.
    env: Pairs = field(default=(), repr=False)
    # PATH, HOME and the like, from whoever asked first. They do not make it another server.
    inherited: Pairs = field(default=(), repr=False, compare=False)

    @property
    def transport(self) -> str:
        return "stdio"


@dataclass(frozen=True)
class RemoteSpec:
    """Equal specs share one connection."""

    url: str = field(repr=False)
    transport: Literal["http", "sse"]
    headers: Pairs = field(default=(), repr=False)
    # The config named no transport: try streamable HTTP, then HTTP+SSE.
    sse_fallback: bool = field(default=False, compare=False)
    # None when the config switches OAuth off. Else any of client_id, client_secret, scope, callback_port.
    oauth: Pairs | None = field(default=(), repr=False)


@dataclass(frozen=True)
class BuiltInSpec:
    """The project toolbox, which runs inside the daemon."""


@dataclass(frozen=True)
class ServerEntry:
    name: str
    transport: str
    source: str
    # None when the server must not be started; `problem` then says why, and what to do.
    spec: StdioSpec | RemoteSpec | BuiltInSpec | None
    state: Literal["ready", "disabled", "untrusted", "invalid", "shadowed"] = "ready"
    problem: str | None = None
    scope: Scope = "shared"
    description: str = ""
    # The folder to offer as the server's root.
    root: Path | None = None
    start_timeout: float | None = None
    call_timeout: float | None = None
    # Globs over tool names.
    only_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()

    @property
    def built_in(self) -> bool:
        return isinstance(self.spec, BuiltInSpec)

    def offers(self, tool: str) -> bool:
        if self.only_tools is not None and not any(fnmatchcase(tool, glob) for glob in self.only_tools):
            return False
        return not any(fnmatchcase(tool, glob) for glob in self.disabled_tools)


@dataclass(frozen=True)
class Discovered:
    """Everything that one caller's config files hold."""

    # The winner for each name, sorted by name. Those that are not ready are here too.
    servers: Mapping[str, ServerEntry]
    shadowed: tuple[ServerEntry, ...] = ()
    # Files that could not be read, each with its line and cause.
    problems: tuple[str, ...] = ()
