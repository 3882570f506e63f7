"""Changes the packages, and keeps every sandbox supplied with the sets for its Python.

Throughout, `project` is the path of the project whose own packages are meant, or "" for the daemon's.
"""

import asyncio
import contextlib
import logging
import os
import shlex
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from runpyd.errors import RunpydError
from runpyd.sandbox.backend import Backend, Report
from runpyd.sandbox.channel import Sandbox
from runpyd.sandbox.packages.conflicts import Conflict, find_conflicts
from runpyd.sandbox.packages.fetch import Fetcher
from runpyd.sandbox.packages.index import index_variables, with_index
from runpyd.sandbox.packages.manifest import (
    Manifest,
    current_sets,
    manifest_path,
    read_manifest,
    write_manifest,
)
from runpyd.sandbox.packages.target import Target
from runpyd.state import StateDir

log = logging.getLogger(__name__)

# Calls wait while the packages follow a new Python, so that must end.
_FOLLOW_SECONDS = 900


@dataclass(frozen=True)
class Change:
    project: str
    # One of `changes`.
    edit: Callable[[Manifest], Manifest]
    # Of whoever asks. It may choose the index.
    env: Mapping[str, str]
    constraints: Sequence[str] = ()
    # It needs nothing new, so uv's cache is tried first.
    shrinks: bool = False


class Packages:
    """Each change takes a sandbox, which stands for the backend and the Python that the change is for."""

    def __init__(self, state: StateDir) -> None:
        self._state = state
        self._fetched = manifest_path(state).with_name("fetched")
        self._sandboxes: set[Sandbox] = set()
        self._changing = asyncio.Lock()
        # Why the packages could not follow. It is not tried again unasked, as each try holds up calls.
        self._problems: dict[str, dict[tuple[Backend, Target], str]] = {}
        self._tidied: set[Backend] = set()

    def manifest(self, project: str) -> Manifest:
        return read_manifest(self._state, project)

    def describe(self, project: str = "") -> dict[str, Any]:
        manifest = self.manifest(project)
        added = {name: text.replace("\n", " | ") for name, text in manifest.requirements.items()}
        rows = [
            {"name": name, "version": version, "requirement": added.get(name)}
            for name, version in sorted(manifest.versions.items())
        ]
        return {"packages": rows, "problem": next(iter(self._problems.get(project, {}).values()), None)}

    def freeze(self, project: str) -> str:
        return "".join(
            f"{name}=={version}\n" for name, version in sorted(self.manifest(project).versions.items())
        )

    async def conflicts(
        self, sandbox: Sandbox, project: str, declared: Mapping[str, Sequence[str]]
    ) -> list[Conflict]:
        """Among all that a sandbox of this project can import, and with the requirements that it declares."""
        for problem in sandbox.package_problems.values():
            raise RunpydError(problem)
        manifests = [self.manifest(each) for each in dict.fromkeys((project, ""))]
        folders = [self._fetched / name for each in manifests if (name := each.sets.get(str(sandbox.target)))]
        added = [line for each in manifests for line in each.lines()]
        with contextlib.suppress(OSError):
            found = await asyncio.to_thread(find_conflicts, folders, sandbox.target, added, declared)
            if all(folder.is_dir() for folder in folders):
                return found
        raise RunpydError(
            "The packages changed or were deleted meanwhile. Try again, or `runpyd packages sync`."
        )

    async def supply(self, sandbox: Sandbox, report: Report, project: str = "") -> None:
        """Before its first job, or a checkpoint would lose its DataFrames. A failure only costs the packages."""
        sandbox.project, place = project, (sandbox.backend, sandbox.target)
        try:
            if place not in self._problems.get(project, ()) and self._lacks(sandbox, project):
                async with self._turn(report):
                    if place not in self._problems.get(project, ()) and self._lacks(sandbox, project):
                        await self._follow(sandbox, project, report)
            if sandbox.backend not in self._tidied and not self._changing.locked():
                self._tidied.add(sandbox.backend)
                if sandbox.sets_present - self._needed():
                    async with self._changing:
                        await self._tidy(sandbox.backend)
            if problem := self._problems.get(project, {}).get(place):
                raise RunpydError(problem)
            _assign(sandbox, project, self.manifest(project))
        except RunpydError as error:
            sandbox.package_problems[project] = str(error)
        if not project:  # The daemon's come first, when it starts.
            self._sandboxes.add(sandbox)
            sandbox.ended.add_done_callback(lambda _: self._sandboxes.discard(sandbox))

    async def change(self, sandbox: Sandbox, change: Change, report: Report) -> dict[str, dict[str, str]]:
        """The versions `before` and `after`."""
        async with self._turn(report):
            old = self.manifest(change.project)
            wanted, after = change.edit(old), None
            if change.shrinks:
                with contextlib.suppress(RunpydError):  # uv's cache may no longer hold the rest.
                    after = await self._apply(sandbox, change, wanted, report, offline=True)
            if not after:
                # An editor may lack the variables with which the user chose the index in a terminal.
                index = index_variables(change.env) or old.index or self.manifest("").index
                after = await self._apply(sandbox, change, replace(wanted, index=index), report)
        return {"before": old.versions, "after": after.versions}

    @contextlib.asynccontextmanager
    async def _turn(self, report: Report) -> AsyncIterator[None]:
        if self._changing.locked():
            report("Waiting for a change of packages")
        async with self._changing:
            yield

    def _lacks(self, sandbox: Sandbox, project: str) -> bool:
        manifest = self.manifest(project)
        return (
            bool(manifest.requirements) and manifest.sets.get(str(sandbox.target)) not in sandbox.sets_present
        )

    async def _follow(self, sandbox: Sandbox, project: str, report: Report) -> None:
        manifest = self.manifest(project)
        name = manifest.sets.get(str(sandbox.target))
        try:
            async with asyncio.timeout(_FOLLOW_SECONDS):
                if name and (self._fetched / name).is_dir():
                    await self._shelve(sandbox, name, report)
                else:
                    await self._apply(
                        sandbox, Change(project, lambda same: same, os.environ), manifest, report
                    )
        except (RunpydError, TimeoutError) as error:
            command = "runpyd packages sync" + (f" --project {shlex.quote(project)}" if project else "")
            problem = (
                f"The added packages are not in the sandbox; `{command}` tries again. "
                f"{str(error) or 'Fetching them took too long.'}"
            )
            log.warning("%s", problem)
            self._problems.setdefault(project, {})[sandbox.backend, sandbox.target] = problem

    async def _apply(
        self, sandbox: Sandbox, change: Change, wanted: Manifest, report: Report, offline: bool = False
    ) -> Manifest:
        backend, target, project = sandbox.backend, sandbox.target, change.project
        try:
            if wanted.requirements:
                wanted = await self._fetch(target, change, wanted, report, offline)
                await self._shelve(sandbox, wanted.sets[str(target)], report)
            else:
                wanted = Manifest()
            write_manifest(self._state, wanted, project)
        except OSError as error:
            raise RunpydError(
                f"The packages cannot be written to {self._fetched.parent}: {error.strerror}. Check the disk."
            ) from None
        self._problems.pop(project, None)
        for each in self._sandboxes:
            if (each.backend, each.target) == (backend, target) and project in ("", each.project):
                _assign(each, project, wanted)
        await self._tidy(backend)
        return wanted

    async def _fetch(
        self, target: Target, change: Change, wanted: Manifest, report: Report, offline: bool
    ) -> Manifest:
        """`wanted`, with its versions settled and a set for `target`."""
        old = self.manifest(change.project)
        self._fetched.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".", dir=self._fetched))
        try:
            fetcher = Fetcher(target, with_index(change.env, wanted.index), scratch, report)
            report(f"Resolving {', '.join(wanted.lines()):.300} for {target}")
            versions = await fetcher.resolve(wanted.lines(), wanted.versions, offline, change.constraints)
            # A set has been checked only against the hashes that it was fetched with.
            sets = (
                old.sets if versions == old.versions and wanted.hashes.items() <= old.hashes.items() else {}
            )
            if not ((name := sets.get(str(target))) and (self._fetched / name).is_dir()):
                report(f"Fetching {len(versions)} package{'s' * (len(versions) != 1)}")
                await fetcher.unpack(versions, scratch / "set", offline, wanted.hashes)
                (scratch / "set").rename(self._fetched / (name := os.urandom(6).hex()))
        finally:
            await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)
        return replace(wanted, versions=versions, sets=sets | {str(target): name})

    async def _shelve(self, sandbox: Sandbox, name: str, report: Report) -> None:
        async with sandbox.backend.shelf() as shelf:
            await shelf.put(self._fetched / name, report)
        for each in (sandbox, *self._sandboxes):
            if each.backend is sandbox.backend:
                each.sets_present.add(name)

    def _needed(self) -> set[str]:
        """A module that is already imported goes on loading its parts from the set that it came from."""
        in_use = (name for each in self._sandboxes for name in (*each.package_sets.values(), *each.sets_used))
        return {*current_sets(self._state), *in_use}

    async def _tidy(self, backend: Backend) -> None:
        self._tidied.add(backend)
        needed = self._needed()
        for each in self._sandboxes:
            each.sets_present &= needed
        try:
            await asyncio.to_thread(_delete_all_but, self._fetched, current_sets(self._state))
            async with backend.shelf() as shelf:
                await shelf.keep_only(needed)
        except RunpydError as error:
            log.warning("Old packages were not deleted. %s", error)


def _assign(sandbox: Sandbox, project: str, manifest: Manifest) -> None:
    sandbox.package_problems.pop(project, None)
    sandbox.package_sets.pop(project, None)
    if name := manifest.sets.get(str(sandbox.target)):
        sandbox.package_sets[project] = name


def _delete_all_but(folder: Path, names: Collection[str]) -> None:
    for path in folder.glob("*"):
        if path.name not in names:
            shutil.rmtree(path, ignore_errors=True)
