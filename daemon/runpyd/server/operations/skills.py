"""Looking at, exporting, importing and deleting skills."""

from typing import Any

from runpyd.errors import RunpydError
from runpyd.server.operations.call import Call
from runpyd.sessions.skills import checked_draft, no_such_skill
from runpyd.store.skills import KEPT_VERSIONS, Draft


async def list_skills(call: Call) -> list[dict[str, Any]]:
    return await call.parts.skills.summaries()


async def get_skill(call: Call) -> dict[str, Any]:
    store, name, version = call.parts.skills, _name(call), call.params.get("version")
    if not (versions := await store.versions(name)):
        raise _missing(call)
    if version not in (None, *versions):
        raise RunpydError(
            f"Skill {name!r} has no version {version}. It has {', '.join(map(str, versions))}; "
            f"the last {KEPT_VERSIONS} are kept."
        )
    if not (record := await store.load(name, version)):
        raise _missing(call)
    return _public(record) | {"versions": versions}


async def export_skills(call: Call) -> None:
    for name in sorted(call.parts.skills.digests):
        if record := await call.parts.skills.load(name):
            await call.emit(_public(record))


async def import_skills(call: Call) -> list[dict[str, Any]]:
    drafts = [checked_draft(*(each[field] for field in Draft._fields)) for each in call.params["skills"]]
    return [_public(saved) for saved in await call.parts.skills.save(drafts)]


async def delete_skill(call: Call) -> None:
    if not await call.parts.skills.delete(_name(call)):
        raise _missing(call)


def _name(call: Call) -> str:
    return str(call.params["name"]).encode(errors="replace").decode()


def _missing(call: Call) -> RunpydError:
    return no_such_skill(_name(call), call.parts.skills, "`runpyd skills`")


def _public(record: dict[str, Any]) -> dict[str, Any]:
    return {field: value for field, value in record.items() if field != "digest"}


OPERATIONS = {
    "skills.list": list_skills,
    "skills.get": get_skill,
    "skills.export": export_skills,
    "skills.import": import_skills,
    "skills.delete": delete_skill,
}
