"""The entry that makes an editor launch `runpyd stdio`."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from runpyd.settings import Settings, variable_for
from runpyd.upstream.config.clients import Client
from runpyd.upstream.config.documents import table_at


def shim_command() -> list[str]:
    """With a full path, since editors seldom have the shell's PATH."""
    script = Path(sys.executable).with_name("runpyd")
    program = [str(script)] if os.access(script, os.X_OK) else [sys.executable, "-P", "-m", "runpyd"]
    return [*program, "stdio"]


def is_temporary_install() -> bool:
    """`uvx` and `pipx run` keep their environments in a cache that may be cleared."""
    parts = Path(sys.prefix).parts
    return any(part.startswith("archive-v") for part in parts) or ("pipx" in parts and ".cache" in parts)


def shim_entry(
    client: Client,
    existing: Mapping[str, Any] | None,
    settings: Settings,
    env: Mapping[str, str],
    moved: Sequence[Any],
    moved_use_project: bool,
) -> dict[str, Any]:
    """The user's own entry is kept, and gets only what it lacks to work."""
    entry = dict(existing or client.shim_fields)
    if entry.get("disabled"):
        entry["disabled"] = False
    if entry.get("enabled") is False:
        entry["enabled"] = True
    if existing and "command" not in entry:
        return entry  # It connects over HTTP.
    if not existing or _is_gone(entry["command"]):
        program, *words = shim_command()
        launch = (
            {"command": [program, *words]} if client.command_is_list else {"command": program, "args": words}
        )
        entry = entry | launch if existing else launch | entry
    args = entry.get("args")
    if moved_use_project and client.project_variable and isinstance(args, list) and "--project" not in args:
        entry["args"] = [*args, "--project", client.project_variable]

    variables = _locations(client, settings, env)
    used = _variables_used(client, moved)
    if used and client.passes_variables_by == "name":
        named = entry.get("env_vars", [])
        entry["env_vars"] = [*named, *(name for name in used if name not in named)]
    elif client.passes_variables_by == "reference":
        variables |= {name: f"${{{name}}}" for name in used}
    if variables:
        entry[client.env_key] = variables | table_at(entry, client.env_key)
    return entry


def _is_gone(command: Any) -> bool:
    """Whether the command is the path of an installation that was removed."""
    program = str(command[0] if isinstance(command, list) else command)
    return program.startswith("/") and not any(map(os.path.exists, (program, program.split()[0])))


def _locations(client: Client, settings: Settings, env: Mapping[str, str]) -> dict[str, str]:
    """The shim must find the same daemon and files as this command, whatever the editor passes on."""
    names = ["XDG_CONFIG_HOME", *client.location_variables]
    locations = {name: env[name] for name in names if env.get(name)}
    if variable_for("state_dir", env):
        locations["RUNPYD_STATE_DIR"] = str(settings.state_dir)
    return locations


def _variables_used(client: Client, entries: Sequence[Any]) -> list[str]:
    names: set[Any] = set(client.syntax.variables_in(json.dumps(entries, default=str)))
    for entry in entries:
        forwarded = entry.get("env_vars")
        for each in forwarded if isinstance(forwarded, list) else [forwarded]:
            names.add(table_at(each).get("name", each))
        names.update([entry.get("bearer_token_env_var"), *table_at(entry, "env_http_headers").values()])
    return sorted(str(name) for name in names if name)
