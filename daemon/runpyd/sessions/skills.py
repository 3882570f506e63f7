"""A cell's requests about skills, and the checks on whatever is saved. The host never runs a skill's text."""

import builtins
import keyword
import unicodedata
from typing import Any

from runpyd.errors import RunpydError, did_you_mean
from runpyd.sessions.requests import Handlers
from runpyd.store.skills import Draft, SkillStore
from runpyd.upstream.catalog.skills import SkillReader

MAX_NAME_BYTES = 100

# A kernel binds no skill to a name that it predefines, whatever is stored. This list is for the refusal.
_HELPERS = """
    MCPError PolicyError asyncio call_mcp_tool delete_memory delete_skill display get_memory_info json list_memories
    list_skills load_memory mcp memory_exists run_skill runtime save_memory save_tool update_memory
    call_tool call_tool_sync capability_summary describe_server discovered_servers last_output
    list_loaded_server_metadata list_servers list_servers_sync list_tools list_tools_sync query_tool_docs
    query_tool_docs_sync search_tool_docs search_tool_docs_sync write_wrappers Image UnknownServerError
    get_prompt get_prompt_sync list_prompts list_prompts_sync list_resource_templates list_resource_templates_sync
    list_resources list_resources_sync read_resource read_resource_sync
"""
_BUILT_IN = frozenset((*_HELPERS.split(), *dir(builtins)))


def checked_draft(name: str, source: str, signature: str, description: str) -> Draft:
    if problem := _name_problem(name):
        raise RunpydError(f"Skill {name!r:.120} was not saved: {problem}. Rename the function.")
    try:
        (source + signature + description).encode()
    except UnicodeEncodeError:
        raise RunpydError(f"Skill {name!r} was not saved: its text is not valid Unicode.") from None
    return Draft(name, source, signature, description)


def _name_problem(name: str) -> str | None:
    # Python normalizes identifiers, so another spelling could never be called.
    if not name.isidentifier() or keyword.iskeyword(name) or unicodedata.normalize("NFKC", name) != name:
        return "that is not a Python name"
    if len(name.encode()) > MAX_NAME_BYTES:
        return f"a name may take {MAX_NAME_BYTES} bytes"
    if name.startswith(("mcp_", "__")):
        return "names that start with `mcp_` or `__` are kept for servers and for Python"
    return "that name is built in" if name in _BUILT_IN else None


def no_such_skill(name: str, skills: SkillReader, lister: str) -> RunpydError:
    advice = did_you_mean(name, skills.digests) or f" {lister} lists them."
    return RunpydError(f"There is no skill {name!r:.120}.{advice}")


class SkillLookups:
    """What a restore may ask too: a class body can call a skill, and a variable can hold what one made."""

    def __init__(self, skills: SkillReader) -> None:
        self._skills = skills

    def handlers(self) -> Handlers:
        return {"skills.digests": self._digests, "skills.list": self._list, "skills.load": self._load}

    async def _digests(self) -> dict[str, str]:
        return dict(self._skills.digests)

    async def _list(self) -> list[dict[str, Any]]:
        return await self._skills.summaries()

    async def _load(self, name: str) -> dict[str, Any]:
        if not (record := await self._skills.load(name)):
            raise no_such_skill(name, self._skills, "list_skills()")
        return record


class SkillChanges:
    def __init__(self, store: SkillStore) -> None:
        self._store = store

    def handlers(self) -> Handlers:
        return {"skills.save": self._save, "skills.delete": self._store.delete}

    async def _save(self, name: str, source: str, signature: str, description: str) -> dict[str, Any]:
        return (await self._store.save([checked_draft(name, source, signature, description)]))[0]
