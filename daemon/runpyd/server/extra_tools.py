"""The tools that `RUNPYD_TOOLS` can add to run_python. Whatever runs code is still a cell."""

import json
from collections.abc import Mapping
from typing import Any

from runpyd.caller import Caller
from runpyd.errors import RunpydError
from runpyd.manual import EXECUTE_CODE, SEARCH_TOOLS
from runpyd.server import tool
from runpyd.server.parts import Parts
from runpyd.sessions.reach import Reach
from runpyd.sessions.run import RunRequest
from runpyd.sessions.skills import no_such_skill
from runpyd.settings import Settings

_MOST_HITS = 100
_SEARCH_PROPERTIES: dict[str, Any] = {
    "query": {"type": "string", "description": "A tool's name, or what it should do"},
    "limit": {"type": "integer", "description": "Default 5"},
    "servers": {"type": "array", "items": {"type": "string"}, "description": "Search only these"},
    "full": {"type": "boolean", "description": "Shorten nothing, and add the JSON schemas"},
}
_SKILL_PROPERTIES: dict[str, Any] = {
    "name": {"type": "string"},
    "arguments": {"type": "object", "description": "Keyword arguments", "additionalProperties": True},
    "args": {"type": "array", "items": {}, "description": "Positional arguments"},
}
_RUN_OPTIONS = ("timeout", "session", "servers")


def definition(name: str, caller: Caller, settings: Settings) -> dict[str, Any]:
    run_python = tool.definition(caller, settings)
    match name:
        case "execute_code":
            return run_python | {"name": name, "description": EXECUTE_CODE}
        case "search_tools":
            return _definition(name, SEARCH_TOOLS, _SEARCH_PROPERTIES, ["query"], read_only=True)
        case "list_skills":
            description = "List the saved skills: Python functions, each with its signature and description."
            return _definition(name, description, {}, [], read_only=True)
        case "run_skill":
            description = "Run a saved skill in the sandbox. What it prints and returns comes back."
            options = {option: run_python["inputSchema"]["properties"][option] for option in _RUN_OPTIONS}
            return _definition(name, description, _SKILL_PROPERTIES | options, ["name"], read_only=False)
    return run_python


def _definition(
    name: str, description: str, properties: Mapping[str, Any], required: list[str], read_only: bool
) -> dict[str, Any]:
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties, "required": required},
        "annotations": {"readOnlyHint": read_only},
    }


async def search_tools(parts: Parts, caller: Caller, arguments: Mapping[str, Any]) -> dict[str, Any]:
    given = tool.known_arguments(arguments, _SEARCH_PROPERTIES)
    query, limit = given.get("query"), str(given.get("limit", 5)).removesuffix(".0")
    if not (isinstance(query, str) and query.strip()):
        raise RunpydError("`query` is required: a tool's name, or what it should do.")
    if not (limit.isascii() and limit.isdigit() and len(limit) < 10 and int(limit)):
        raise RunpydError(f"`limit` must be a whole number above 0, not {given['limit']!r:.60}.")
    servers, full = (
        tool.read_names(given.get("servers", [])),
        tool.read_flag("full", given.get("full", False)),
    )
    sources = Reach(parts, caller, None, servers).sources()
    hits, missing = await parts.catalog.search(
        sources, query, min(int(limit), _MOST_HITS), with_skills=not servers
    )
    found: dict[str, Any] = {"tools": list(map(_hit, await parts.catalog.hit_docs(hits, full)))}
    if missing:
        found["notices"] = [
            parts.redactor.redact(f"Server {name!r} was left out of the search. It {reason}")
            for name, reason in missing.items()
        ]
    return found


def _hit(doc: Mapping[str, Any]) -> dict[str, Any]:
    name = doc["tool"] if doc.get("skill") else f"{doc['server']}__{doc['tool']}"
    return {"name": name, **{key: value for key, value in doc.items() if not key.endswith("Alias")}}


async def list_skills(parts: Parts, caller: Caller, arguments: Mapping[str, Any]) -> dict[str, Any]:
    tool.known_arguments(arguments, ())
    return {"skills": await parts.skills.summaries()}


LOOKUPS = {"search_tools": search_tools, "list_skills": list_skills}


def skill_request(parts: Parts, caller: Caller, arguments: Mapping[str, Any]) -> RunRequest:
    given = tool.known_arguments(arguments, (*_SKILL_PROPERTIES, *_RUN_OPTIONS))
    if not isinstance(name := given.get("name"), str):
        raise RunpydError("`name` is required, and must be the name of a skill.")
    if name not in parts.skills.digests:
        raise no_such_skill(name, parts.skills, "list_skills")
    call = json.dumps([name, _json_value(given, "args", list), _json_value(given, "arguments", dict)])
    # All that the client gave is inside one string literal, and no name here can be a session's variable.
    code = f"await __import__('runpyd_runtime.api.skills', fromlist=['_']).run_from_json({call!r})"
    options = {option: given[option] for option in _RUN_OPTIONS if option in given}
    return tool.read_arguments({"code": code, **options}, caller, parts.settings)


def _json_value(given: Mapping[str, Any], name: str, kind: type) -> Any:
    value = given.get(name, kind())
    if isinstance(value, str):  # Some models send nested values as JSON text.
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            value = None
    if not isinstance(value, kind):
        expected = 'an object, such as {"text": "hello"}' if kind is dict else "a list, such as [1, 2]"
        raise RunpydError(f"`{name}` must be {expected}.")
    return value
