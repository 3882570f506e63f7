"""Tools for a project's packages, and for running its scripts."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from runpyd.errors import RunpydError
from runpyd.sandbox.packages import changes
from runpyd.sandbox.packages.conflicts import Conflict
from runpyd.sandbox.packages.declared import Reader, gather, read_declared, usual_file
from runpyd.sandbox.packages.manager import Change
from runpyd.sandbox.packages.manifest import Manifest
from runpyd.sandbox.packages.requirements import Wanted, parse_requirement
from runpyd.settings import MIB
from runpyd.toolbox.calling_cell import calling_cell, sandbox_of
from runpyd.toolbox.paths import ProjectFolder
from runpyd.toolbox.scripts import run_script
from runpyd.toolbox.tools import BuiltInTool, Context

_CHANGE_SECONDS = 900
_LARGEST_FILE = 4 * MIB


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    # None for one that is only a dependency.
    requirement: str | None


@dataclass(frozen=True)
class Changed:
    """Versions by name. A package that moved is in both."""

    added: dict[str, str]
    removed: dict[str, str]
    notices: list[str]


async def install_dependencies(
    context: Context,
    requirements: list[str] | None = None,
    requirements_file: str | None = None,
    extras: list[str] | None = None,
    groups: list[str] | None = None,
) -> Changed:
    """Install packages for this project alone, as pip would into its virtual environment. They import at once.

    Give `requirements`, such as ["pandas>=2"], or a `requirements_file`. With neither, it reads requirements.txt,
    or else pyproject.toml, whose `extras` and dependency `groups` can be named. Only wheels are used.
    """
    wanted = await asyncio.to_thread(_approved, context, requirements, requirements_file, extras, groups)
    return await _change(context, lambda old: changes.adding(old, wanted, upgrade=False), wanted.constraints)


async def update_package(context: Context, name: str, version: str | None = None) -> Changed:
    """Upgrade a package of this project to its newest version, or pin it to `version`."""
    return await _change(context, lambda old: changes.updating(old, name, version))


async def remove_package(context: Context, name: str) -> Changed:
    """Uninstall a package of this project, and the dependencies that only it needed."""
    return await _change(context, lambda old: changes.removing(old, [name]), shrinks=True)


async def list_packages(context: Context) -> list[Package]:
    """List the packages installed for this project, with their versions. A dependency has no `requirement`."""
    return [Package(**row) for row in context.packages.describe(_key(context))["packages"]]


async def check_conflicts(context: Context, requirements_file: str | None = None) -> list[Conflict]:
    """Find dependency conflicts: what an installed package or the project's requirements file needs and lacks."""
    declared = await asyncio.to_thread(declared_in, context.project, requirements_file)
    async with sandbox_of(context) as sandbox:
        return await context.packages.conflicts(sandbox, _key(context), declared)


async def freeze(context: Context) -> str:
    """The exact version of every package of this project, as the text of a requirements.txt."""
    return context.packages.freeze(_key(context))


def reader(project: ProjectFolder) -> Reader:
    def read(path: str) -> bytes | None:
        with project.locate(path) as place:
            if not place.status:
                return None
        return project.read_bytes(path, _LARGEST_FILE)

    return read


def declared_in(project: ProjectFolder, file: str | None) -> dict[str, list[str]]:
    read = reader(project)
    if file:
        return {file: read_declared(read, file).requirements}
    # A file that nobody named, and that cannot be installed from, says nothing about what is installed.
    with contextlib.suppress(RunpydError):
        if usual := usual_file(read):
            return {usual: read_declared(read, usual).requirements}
    return {}


def _spelled_out(
    context: Context,
    requirements: list[str] | None,
    requirements_file: str | None,
    extras: list[str] | None,
    groups: list[str] | None,
) -> dict[str, Any]:
    """Every requirement of an install's file, so that an approval shows what it is for."""
    read, sections, file = reader(context.project), (extras or [], groups or []), requirements_file
    if not file and (any(sections) or not requirements):
        file = usual_file(read, any(sections))
    listed = gather(read, requirements or [], file, *sections).requirements
    return {"requirements_file": file, "requirements": listed} if file else {}


def _approved(
    context: Context,
    requirements: list[str] | None,
    requirements_file: str | None,
    extras: list[str] | None,
    groups: list[str] | None,
) -> Wanted:
    """The file is read again for its hashes and constraints, but can add nothing that the arguments do not show."""
    shown = requirements or []
    wanted = gather(reader(context.project), shown, requirements_file, extras or [], groups or [])
    if not set(wanted.requirements) <= {parse_requirement(text)[1] for text in shown}:
        raise RunpydError(
            "The project's requirements changed meanwhile, so nothing was installed. Call again."
        )
    return wanted


def _check_update(context: Context, name: str, version: str | None) -> None:
    changes.checked_update(name, version)


def _check_removal(context: Context, name: str) -> None:
    changes.removing(context.packages.manifest(_key(context)), [name])


async def _change(
    context: Context,
    edit: Callable[[Manifest], Manifest],
    constraints: Sequence[str] = (),
    shrinks: bool = False,
) -> Changed:
    change = Change(_key(context), edit, context.caller.env, constraints, shrinks)
    cell = calling_cell.get()
    try:
        async with sandbox_of(context) as sandbox, asyncio.timeout(_CHANGE_SECONDS):
            with cell.clock_stopped("packages", _CHANGE_SECONDS):
                versions = await context.packages.change(sandbox, change, cell.report)
    except RunpydError as error:
        raise RunpydError(f"Nothing was changed. {error}") from None
    except TimeoutError:
        raise RunpydError(f"It took over {_CHANGE_SECONDS} s. Try again: downloads are kept.") from None
    before, after = versions["before"], versions["after"]
    added, removed = (
        dict(sorted(one.items() - other.items())) for one, other in ((after, before), (before, after))
    )
    earlier = context.packages.manifest("").versions | before
    replaced = ", ".join(name for name, version in added.items() if earlier.get(name, version) != version)
    stale = (
        f"If this session has imported {replaced:.300}, it keeps the old version. A new session gets the new."
    )
    return Changed(added, removed, [stale] if replaced and cell.sandbox else [])


def _named_file(arguments: Mapping[str, Any]) -> str | None:
    """An error quotes the line that is no requirement."""
    return arguments.get("requirements_file")


def _key(context: Context) -> str:
    return str(context.project.root)


TOOLS = [
    BuiltInTool(install_dependencies, writes=True, check=_spelled_out, reads=_named_file),
    BuiltInTool(update_package, writes=True, check=_check_update),
    BuiltInTool(remove_package, writes=True, check=_check_removal),
    BuiltInTool(list_packages, writes=False),
    BuiltInTool(check_conflicts, writes=False, reads=_named_file),
    BuiltInTool(freeze, writes=False),
    BuiltInTool(run_script, writes=False, reads=lambda arguments: "."),
]
