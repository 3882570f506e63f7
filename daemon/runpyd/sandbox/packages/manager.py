"""Changes the packages, and keeps every sandbox supplied with the set for its Python."""

import asyncio
import contextlib
import logging
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from runpyd.errors import RunpydError, did_you_mean
from runpyd.sandbox.backend import Backend, Report
from runpyd.sandbox.channel import Sandbox
from runpyd.sandbox.packages.fetch import Fetcher
from runpyd.sandbox.packages.index import index_variables, with_index
from runpyd.sandbox.packages.manifest import Manifest, manifest_path, read_manifest, write_manifest
from runpyd.sandbox.packages.requirements import parse_requirement
from runpyd.sandbox.packages.target import Target
from runpyd.state import StateDir

log = logging.getLogger(__name__)

# Calls wait while the packages follow a new Python, so that must end.
_FOLLOW_SECONDS = 900


class Packages:
    """Each change takes a sandbox, which stands for the backend and the Python that the change is for."""

    def __init__(self, state: StateDir) -> None:
        self._state = state
        self._fetched = manifest_path(state).with_name("fetched")
        self._sandboxes: set[Sandbox] = set()
        self._changing = asyncio.Lock()
        # Why the packages could not follow. It is not tried again unasked, as each try holds up calls.
        self._problems: dict[tuple[Backend, Target], str] = {}
        self._tidied: set[Backend] = set()

    def describe(self) -> dict[str, Any]:
        manifest = read_manifest(self._state)
        rows = [
            {"name": name, "version": version, "requirement": manifest.requirements.get(name)}
            for name, version in sorted(manifest.versions.items())
        ]
        return {"packages": rows, "problem": next(iter(self._problems.values()), None)}

    async def supply(self, sandbox: Sandbox, report: Report) -> None:
        """Before its first job, or a checkpoint would lose its DataFrames. A failure only costs the packages."""
        place = (sandbox.backend, sandbox.target)
        try:
            manifest = read_manifest(self._state)
            if manifest.requirements and manifest.sets.get(str(sandbox.target)) not in sandbox.sets_at_start:
                async with self._turn(report):
                    if place not in self._problems:
                        await self._follow(sandbox, report)
            elif sandbox.sets_at_start - self._needed(manifest) and sandbox.backend not in self._tidied:
                async with self._turn(report):
                    await self._tidy(sandbox.backend)
            sandbox.package_problem = self._problems.get(place)
            if not sandbox.package_problem:
                sandbox.package_set = read_manifest(self._state).sets.get(str(sandbox.target))
        except RunpydError as error:
            sandbox.package_problem = str(error)
        self._sandboxes.add(sandbox)
        sandbox.ended.add_done_callback(lambda _: self._sandboxes.discard(sandbox))

    async def add(
        self, sandbox: Sandbox, texts: Sequence[str], upgrade: bool, env: Mapping[str, str], report: Report
    ) -> None:
        """With no `texts`, it fetches what is already wanted, and `upgrade` then applies to everything."""
        added = dict(map(parse_requirement, texts))
        async with self._turn(report):
            old = read_manifest(self._state)
            loose = (added or old.versions) if upgrade else {}
            wanted = replace(
                old,
                requirements=old.requirements | added,
                versions={name: version for name, version in old.versions.items() if name not in loose},
                index=index_variables(env) or old.index,
            )
            await self._apply(sandbox, wanted, env, report)

    async def remove(
        self, sandbox: Sandbox, texts: Sequence[str], env: Mapping[str, str], report: Report
    ) -> None:
        async with self._turn(report):
            wanted = self.without(texts)
            try:
                await self._apply(sandbox, wanted, env, report, offline=True)
            except RunpydError:  # uv's cache no longer holds the rest.
                wanted = replace(wanted, index=index_variables(env) or wanted.index)
                await self._apply(sandbox, wanted, env, report)

    def without(self, texts: Sequence[str]) -> Manifest:
        """Raises unless the user added each of these."""
        old = read_manifest(self._state)
        names = [parse_requirement(text)[0] for text in texts]
        for name in names:
            if name not in old.requirements:
                advice = (
                    " It is there because another package needs it, and goes with that one."
                    if name in old.versions
                    else did_you_mean(name, old.requirements) or " `runpyd packages` lists those that were."
                )
                raise RunpydError(f"The package {name!r} was not added.{advice}")
        return replace(
            old, requirements={name: text for name, text in old.requirements.items() if name not in names}
        )

    @contextlib.asynccontextmanager
    async def _turn(self, report: Report) -> AsyncIterator[None]:
        if self._changing.locked():
            report("Waiting for a change of packages")
        async with self._changing:
            yield

    async def _follow(self, sandbox: Sandbox, report: Report) -> None:
        manifest = read_manifest(self._state)
        name = manifest.sets.get(str(sandbox.target))
        try:
            async with asyncio.timeout(_FOLLOW_SECONDS):
                if name and (self._fetched / name).is_dir():
                    async with sandbox.backend.shelf() as shelf:
                        await shelf.put(self._fetched / name, report)
                else:
                    await self._apply(sandbox, manifest, os.environ, report)
        except (RunpydError, TimeoutError) as error:
            problem = (
                "The added packages are not in the sandbox; `runpyd packages sync` tries again. "
                f"{str(error) or 'Fetching them took too long.'}"
            )
            log.warning("%s", problem)
            self._problems[sandbox.backend, sandbox.target] = problem

    async def _apply(
        self,
        sandbox: Sandbox,
        wanted: Manifest,
        env: Mapping[str, str],
        report: Report,
        offline: bool = False,
    ) -> None:
        backend, target = sandbox.backend, sandbox.target
        try:
            if wanted.requirements:
                wanted = await self._fetch(target, wanted, with_index(env, wanted.index), report, offline)
                async with backend.shelf() as shelf:
                    await shelf.put(self._fetched / wanted.sets[str(target)], report)
            else:
                wanted = Manifest()
            write_manifest(self._state, wanted)
        except OSError as error:
            raise RunpydError(
                f"The packages cannot be written to {self._fetched.parent}: {error.strerror}. Check the disk."
            ) from None
        self._problems.clear()
        for each in self._sandboxes:
            if (each.backend, each.target) == (backend, target):
                each.package_set, each.package_problem = wanted.sets.get(str(target)), None
        await self._tidy(backend)

    async def _fetch(
        self, target: Target, wanted: Manifest, env: Mapping[str, str], report: Report, offline: bool
    ) -> Manifest:
        """`wanted`, with its versions settled and a set for `target`."""
        old = read_manifest(self._state)
        self._fetched.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".", dir=self._fetched))
        try:
            fetcher = Fetcher(target, env, scratch, report)
            report(f"Resolving {', '.join(wanted.requirements.values())} for {target}")
            versions = await fetcher.resolve(wanted.requirements.values(), wanted.versions, offline)
            name = old.sets.get(str(target)) if versions == old.versions else None
            if not (name and (self._fetched / name).is_dir()):
                report(f"Fetching {len(versions)} package{'s' * (len(versions) != 1)}")
                await fetcher.unpack(versions, scratch / "set", offline)
                (scratch / "set").rename(self._fetched / (name := os.urandom(6).hex()))
        finally:
            await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)
        other_targets = old.sets if versions == old.versions else {}
        return replace(wanted, versions=versions, sets=other_targets | {str(target): name})

    def _needed(self, manifest: Manifest) -> set[str]:
        """A module that is already imported goes on loading its parts from the set that it came from."""
        in_use = (name for each in self._sandboxes for name in (each.package_set, *each.sets_used) if name)
        return {*manifest.sets.values(), *in_use}

    async def _tidy(self, backend: Backend) -> None:
        self._tidied.add(backend)
        manifest = read_manifest(self._state)
        try:
            await asyncio.to_thread(_delete_all_but, self._fetched, manifest.sets.values())
            async with backend.shelf() as shelf:
                await shelf.keep_only(self._needed(manifest))
        except RunpydError as error:
            log.warning("Old packages were not deleted. %s", error)


def _delete_all_but(folder: Path, names: Collection[str]) -> None:
    for path in folder.glob("*"):
        if path.name not in names:
            shutil.rmtree(path, ignore_errors=True)
