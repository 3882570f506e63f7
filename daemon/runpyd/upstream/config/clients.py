"""One description per MCP client: where it keeps its servers, and how it spells them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from runpyd.upstream.config import switches
from runpyd.upstream.config.inputs import Inputs
from runpyd.upstream.config.variables import BARE, BRACED, INPUT, OPENCODE, PREFIXED, PREFIXED_FILE, Syntax

CONFIG = "${XDG_CONFIG_HOME:-~/.config}"
MACOS = "~/Library/Application Support"
_MILLISECOND = 0.001
# Longer than the longest run_python call, for editors that would give up after a minute.
_PATIENCE_SECONDS = 150


@dataclass(frozen=True)
class Client:
    name: str
    # Files are in order of precedence. `runpyd connect` edits the first of `user_files` that exists.
    user_files: tuple[str, ...]
    project_files: tuple[str, ...] = ()
    # Read, never edited: these come before and after `user_files`.
    overriding_files: tuple[str, ...] = ()
    fallback_files: tuple[str, ...] = ()
    # The first is the one that the client documents.
    root_keys: tuple[str, ...] = ("mcpServers",)
    syntax: Syntax = field(default_factory=Syntax)
    # Seconds in one unit of an entry's `timeout`; None where the client does not say.
    timeout_unit: float | None = None
    timeout_is_for_start: bool = False
    default_timeout_key: str | None = None
    # The transport of a `url` without a `type`; None tries both.
    default_transport: str | None = None
    # Its user files hold other settings too, so an object at their top level is no server.
    shares_file: bool = False
    # `projects.<path>` in its user file holds servers for one project.
    has_project_tables: bool = False
    # An entry holds only what differs from the same name in its lesser files.
    merges_entries: bool = False
    searches_up_to_git_root: bool = False
    read_switches: switches.SwitchReader = switches.no_switches
    user_switch_files: tuple[str, ...] = ()
    project_switch_files: tuple[str, ...] = ()
    # What runpyd's own entry needs besides its command.
    shim_fields: Mapping[str, Any] = field(default_factory=dict)
    command_is_list: bool = False
    env_key: str = "env"
    # How an entry asks for variables, in a client that does not pass its whole environment on.
    passes_variables_by: Literal["name", "reference"] | None = None
    # For a client that does not launch its servers in the project's folder.
    project_variable: str | None = None

    @property
    def location_variables(self) -> list[str]:
        return re.findall(r"\$\{(\w+):-", " ".join(self.user_files))

    @property
    def moved_file(self) -> str:
        """Where `runpyd connect --move` keeps this client's servers, in the client's own format."""
        suffix = "toml" if self.user_files[0].endswith(".toml") else "jsonc"
        return f"{CONFIG}/runpyd/moved/{self.name}.{suffix}"


def locate(template: str, inputs: Inputs) -> Path | None:
    """The path that a template stands for; None if it rests on a variable that is not set."""
    path = re.sub(r"^\$\{(\w+):-(.*?)\}", lambda match: inputs.variable(match[1]) or match[2], template)
    path = inputs.expand_home(path)
    return Path(path) if path.startswith("/") else None


def _in_app_folder(path: str) -> tuple[str, str]:
    return f"{CONFIG}/{path}", f"{MACOS}/{path}"


# Files that belong to no editor. People paste entries from any of them here.
GENERIC = Client(
    "runpyd",
    user_files=("~/MCPs/*.json", f"{CONFIG}/mcp/servers/*.json", "~/.config/mcp/servers/*.json"),
    project_files=("mcp-servers/*.json", "mcp_config.json"),
    root_keys=("mcpServers", "servers", "mcp", "context_servers", "mcp_servers"),
    syntax=Syntax(BRACED, PREFIXED, PREFIXED_FILE, OPENCODE, INPUT),
)

_EDITORS = (
    Client(
        "claude-code",
        user_files=("${CLAUDE_CONFIG_DIR:-~}/.claude.json",),
        project_files=(".mcp.json",),
        root_keys=("mcpServers", "servers"),
        syntax=Syntax(BRACED, PREFIXED),
        timeout_unit=_MILLISECOND,
        shares_file=True,
        has_project_tables=True,
        read_switches=switches.claude_code,
        user_switch_files=("${CLAUDE_CONFIG_DIR:-~/.claude}/settings.json",),
        project_switch_files=(".claude/settings.local.json", ".claude/settings.json"),
        shim_fields={"type": "stdio"},
    ),
    Client("claude-desktop", user_files=_in_app_folder("Claude/claude_desktop_config.json")),
    Client(
        "cursor",
        user_files=("~/.cursor/mcp.json",),
        project_files=(".cursor/mcp.json",),
        syntax=Syntax(PREFIXED, BRACED, unset_is_empty=True),
        project_variable="${workspaceFolder}",
    ),
    Client(
        "opencode",
        user_files=(f"{CONFIG}/opencode/opencode.jsonc", f"{CONFIG}/opencode/opencode.json"),
        project_files=("opencode.jsonc", "opencode.json"),
        overriding_files=("${OPENCODE_CONFIG:-}",),
        fallback_files=("~/.opencode.json",),
        root_keys=("mcp", "mcpServers"),
        syntax=Syntax(OPENCODE, unset_is_empty=True),
        timeout_unit=_MILLISECOND,
        timeout_is_for_start=True,
        shares_file=True,
        merges_entries=True,
        searches_up_to_git_root=True,
        read_switches=switches.opencode,
        shim_fields={"type": "local", "enabled": True, "timeout": _PATIENCE_SECONDS * 1000},
        command_is_list=True,
        env_key="environment",
    ),
    Client(
        "windsurf",
        user_files=("~/.codeium/windsurf/mcp_config.json", f"{CONFIG}/devin/mcp_config.json"),
        syntax=Syntax(PREFIXED, PREFIXED_FILE, unset_is_empty=True),
    ),
    Client(
        "vscode",
        user_files=_in_app_folder("Code/User/mcp.json"),
        project_files=(".vscode/mcp.json",),
        root_keys=("servers", "mcpServers"),
        syntax=Syntax(PREFIXED, INPUT, unset_is_empty=True),
        shim_fields={"type": "stdio"},
    ),
    Client(
        "copilot",
        user_files=("${COPILOT_HOME:-~/.copilot}/mcp-config.json",),
        syntax=Syntax(BRACED),
        timeout_unit=_MILLISECOND,
        shim_fields={"type": "stdio", "tools": ["*"]},
    ),
    Client(
        "codex",
        user_files=("${CODEX_HOME:-~/.codex}/config.toml",),
        project_files=(".codex/config.toml",),
        root_keys=("mcp_servers",),
        shares_file=True,
        shim_fields={"tool_timeout_sec": _PATIENCE_SECONDS},
        passes_variables_by="name",
    ),
    Client(
        "gemini",
        user_files=("~/.gemini/settings.json",),
        project_files=(".gemini/settings.json",),
        overriding_files=(
            "${GEMINI_CLI_SYSTEM_SETTINGS_PATH:-/etc/gemini-cli/settings.json}",
            "${GEMINI_CLI_SYSTEM_SETTINGS_PATH:-/Library/Application Support/GeminiCli/settings.json}",
        ),
        syntax=Syntax(BRACED, BARE, unset_is_empty=True),
        timeout_unit=_MILLISECOND,
        shares_file=True,
        read_switches=switches.gemini,
        user_switch_files=("~/.gemini/mcp-server-enablement.json",),
        passes_variables_by="reference",
    ),
    Client(
        "zed",
        user_files=(f"{CONFIG}/zed/settings.json",),
        project_files=(".zed/settings.json",),
        root_keys=("context_servers",),
        timeout_unit=1,
        default_timeout_key="context_server_timeout",
        shares_file=True,
        shim_fields={"timeout": _PATIENCE_SECONDS},
    ),
    Client(
        "cline",
        user_files=(
            "${CLINE_DATA_DIR:-~/.cline/data}/settings/cline_mcp_settings.json",
            *_in_app_folder(
                "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"
            ),
        ),
        syntax=Syntax(PREFIXED),
        timeout_unit=1,
        default_transport="sse",
        shim_fields={"timeout": _PATIENCE_SECONDS},
    ),
)
EDITORS = {client.name: client for client in _EDITORS}
