"""run_python: its definition, and the reading of its arguments."""

import json
import math
from collections.abc import Collection, Mapping
from typing import Any

from runpyd.caller import Caller, checked_session_name
from runpyd.errors import RunpydError, did_you_mean
from runpyd.sessions.run import RunRequest
from runpyd.settings import MIB, Settings

NAME = "run_python"
MAX_CODE_BYTES = 16 * MIB
_INSTRUCTION_BYTES = 400

_DESCRIPTION = (
    "Run Python in a sandbox (no network) where the user's MCP servers are async functions. Top-level await "
    "works, variables persist, and printed output and the last expression come back. Find tools: "
    '`await runtime.search_tool_docs("what you need")`. Call them: `await mcp_<server>.<tool>(arg=...)`; '
    "results are parsed, failures raise MCPError, asyncio.gather runs in parallel. Filter in code and print "
    "only what you need. Manual: `print(runtime.capability_summary())`."
)
_PROPERTIES: dict[str, dict[str, Any]] = {
    "code": {"type": "string", "description": "Empty: wait for the background run"},
    "servers": {
        "type": "array",
        "items": {"type": "string"},
        "description": "Allow only these (default: all)",
    },
    "timeout": {"type": "number"},
    "session": {"type": "string", "description": "Named state; survives restarts"},
    "background": {"type": "boolean", "description": "Return at once; for long work"},
    "cancel": {"type": "boolean", "description": "Stop the background run"},
}


def definition(caller: Caller, settings: Settings) -> dict[str, Any]:
    default = min(caller.timeout, settings.max_timeout)
    timeout = {
        "type": "number",
        "description": f"Seconds (default {default:g}, max {settings.max_timeout:g})",
    }
    schema = {"type": "object", "properties": _PROPERTIES | {"timeout": timeout}, "required": ["code"]}
    return {"name": NAME, "description": _DESCRIPTION, "inputSchema": schema}


def instructions(servers: list[str], tools: Collection[str] = (NAME,)) -> str:
    """Names as many servers as fit. The names come from config files, so each is quoted if it needs to be."""
    runner = next((name for name in (NAME, "execute_code") if name in tools), None)
    if not servers:
        return f"{runner or 'runpyd'} runs Python in a sandbox. No MCP servers are configured for it yet."
    opening = f"Use {runner} to search and call" if runner else "runpyd knows"
    names = [name if name.replace("-", "_").isidentifier() else json.dumps(name) for name in servers]

    def text(count: int) -> str:
        more = f" (+{len(names) - count} more)" if count < len(names) else ""
        return f"{opening} the tools of these MCP servers: {', '.join(names[:count])}{more}."

    fitting = (
        count
        for count in range(min(len(names), 200), 0, -1)
        if len(text(count).encode()) <= _INSTRUCTION_BYTES
    )
    return text(next(fitting, 0))


def read_arguments(arguments: Mapping[str, Any], caller: Caller, settings: Settings) -> RunRequest:
    """Forgiving where the meaning is plain. Otherwise raises RunpydError, which names the argument."""
    given = known_arguments(arguments, _PROPERTIES)
    cancel = read_flag("cancel", given.get("cancel", False))
    code = "" if cancel and "code" not in given else arguments.get("code")
    if not isinstance(code, str):
        raise RunpydError("`code` is required, and must be a string of Python.")
    if cancel and code.strip():
        raise RunpydError("`cancel` stops a background run, and goes with empty `code`.")
    try:
        size = len(code.encode())
    except UnicodeEncodeError:
        raise RunpydError("`code` holds half a surrogate pair. Write it as an escape.") from None
    if size > MAX_CODE_BYTES:
        raise RunpydError(
            f"`code` is over the limit of {MAX_CODE_BYTES // MIB} MiB. Fetch data with tools instead."
        )
    session = given.get("session")
    return RunRequest(
        code=code,
        timeout=min(_seconds(given.get("timeout", caller.timeout)), settings.max_timeout),
        servers=read_names(given.get("servers", [])),
        session=None if session is None else checked_session_name(session),
        background=read_flag("background", given.get("background", False)),
        cancel=cancel,
    )


def known_arguments(arguments: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """Those that have a value: models send null and "" for what they mean to leave out."""
    for name in arguments.keys() - known:
        advice = did_you_mean(name, known) or f" The arguments are: {', '.join(known) or 'none'}."
        raise RunpydError(f"There is no argument `{name:.60}`.{advice}")
    return {name: value for name, value in arguments.items() if value is not None and value != ""}


def _seconds(value: Any) -> float:
    try:
        seconds = float(str(value).strip().removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise RunpydError(f"`timeout` must be a number of seconds above 0, not {value!r:.60}.")
    return seconds


def read_flag(name: str, value: Any) -> bool:
    if str(value).lower() not in ("true", "false", "1", "0"):
        raise RunpydError(f"`{name}` must be true or false, not {value!r:.60}.")
    return str(value).lower() in ("true", "1")


def read_names(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        try:
            value = json.loads(value) if value.lstrip().startswith("[") else value.split(",")
        except (ValueError, RecursionError):
            value = None
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise RunpydError('`servers` must be a list of server names, such as ["github"].')
    return tuple(name.strip() for name in value if name.strip())
