"""One pass over a caller's config files: each entry is checked, held against trust, and resolved."""

import logging
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from runpyd.errors import RunpydError
from runpyd.settings import ServerSettings, Settings, config_file, load_settings
from runpyd.upstream.config.declarations import Declaration, Level, Reader
from runpyd.upstream.config.definition import Definition, apparent_transport, define, is_switched_off
from runpyd.upstream.config.inputs import ConfigError, Inputs
from runpyd.upstream.config.itself import Itself
from runpyd.upstream.config.resolution import Resolution, Resolver
from runpyd.upstream.config.trust import Fingerprint, Grants, TrustStore, fingerprint, grant_key
from runpyd.upstream.spec import Scope, ServerEntry

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidate:
    """One entry's claim to its name."""

    declaration: Declaration
    entry: ServerEntry
    # False while the entry awaits trust: it then gives way to every other.
    allowed: bool = True
    # What trusting the entry would grant, where that was worked out.
    fingerprint: Fingerprint | None = None


class Scan:
    def __init__(
        self, settings: Settings, project: Path | None, env: Mapping[str, str], own_port: int | None
    ) -> None:
        self.inputs = Inputs(env)
        self._project = project
        # What a program gave its private daemon stands alone, and needs no more trust than the program.
        self._given = settings.state.private_servers if settings.private else None
        self._reader = Reader(self.inputs, project, settings.state_dir)
        self.problems = self._reader.problems
        self._itself = None if settings.allow_self_server else Itself.of(settings, own_port)
        self._overrides = self._read_overrides(settings)
        self._grants = self._read_grants(settings)

    def candidates(self, for_review: bool = False) -> list[Candidate]:
        """Every entry, the stronger first. Only a review looks into those that were never trusted."""
        reader = self._reader
        declarations = reader.read_file(self._given) if self._given else reader.read_all()
        found = (self.candidate(declaration, for_review) for declaration in declarations)
        return [candidate for candidate in found if candidate]

    def candidate(self, declaration: Declaration, for_review: bool = False) -> Candidate | None:
        """None for an entry that leads back to runpyd."""
        entry = ServerEntry(declaration.name, apparent_transport(declaration), str(declaration.source), None)
        try:
            return self._examine(declaration, entry, for_review)
        except ConfigError as error:
            cause = str(error)
        except Exception:
            # Whatever one entry holds, the others must still be found.
            logger.exception("The entry at %s could not be read", declaration.place)
            cause = "the entry could not be read. See `runpyd logs`."
        if is_switched_off(declaration):
            entry = _switched_off(entry, declaration)
        else:
            entry = replace(entry, state="invalid", problem=_about(declaration, cause))
        return Candidate(declaration, entry, allowed=declaration.level is not Level.PROJECT)

    def _examine(self, declaration: Declaration, entry: ServerEntry, for_review: bool) -> Candidate | None:
        definition = define(declaration)
        if self._itself and self._itself.is_target(definition.target):
            return None
        from_project = declaration.level is Level.PROJECT
        override = cast("Scope | None", self._overrides.get(declaration.name, ServerSettings()).scope)
        scope: Scope = override or ("project" if from_project else "shared")
        entry = replace(entry, transport=definition.target.transport, scope=scope)
        granted = self._grants.get(grant_key(declaration))
        if from_project and not (granted or for_review):
            return Candidate(declaration, self._untrusted(entry, declaration, None), allowed=False)

        resolution = Resolver(declaration, definition, self.inputs, self._project, override).resolve()
        if self._itself and self._itself.is_command(resolution.words, None):
            return None
        if resolution.in_project and not override:
            entry = replace(entry, scope="project")
        current = None
        if from_project or (resolution.files and not self._given):
            current = fingerprint(declaration, definition.input_defaults, resolution.files, self.inputs)
            change = current.change_since(granted) if granted else None
            if change or not granted:
                entry = self._untrusted(entry, declaration, change, min(current.files, default=None))
                return Candidate(declaration, entry, allowed=False, fingerprint=current)
        return Candidate(
            declaration, _usable(entry, declaration, definition, resolution), fingerprint=current
        )

    def _untrusted(
        self, entry: ServerEntry, declaration: Declaration, change: str | None, file: str | None = None
    ) -> ServerEntry:
        if is_switched_off(declaration):
            return _switched_off(entry, declaration)
        if change:
            cause = f"{change} has changed since the project was trusted."
        elif declaration.level is Level.PROJECT:
            cause = "it comes from a project that is not trusted to launch it."
        else:
            cause = f"it would run with the project's own {file}, which is not trusted."
        remedy = f"The user can review and allow it with `runpyd trust {shlex.quote(str(self._project))}`."
        return replace(entry, state="untrusted", problem=_about(declaration, f"{cause} {remedy}"))

    def _read_overrides(self, settings: Settings) -> Mapping[str, ServerSettings]:
        env = {
            "HOME": str(self.inputs.home),
            "XDG_CONFIG_HOME": self.inputs.variable("XDG_CONFIG_HOME") or "",
        }
        try:
            return {} if self.inputs.read(config_file(env)) is None else load_settings(env).servers
        except RunpydError as error:
            self.problems.append(str(error))
            return settings.servers

    def _read_grants(self, settings: Settings) -> Grants:
        try:
            return TrustStore(settings.state).grants(self._project, self.inputs) if self._project else {}
        except ConfigError as error:
            self.problems.append(str(error))
            return {}


def _usable(
    entry: ServerEntry, declaration: Declaration, definition: Definition, resolution: Resolution
) -> ServerEntry:
    entry = replace(entry, description=definition.description)
    if is_switched_off(declaration):
        return _switched_off(entry, declaration)
    return replace(
        entry,
        spec=resolution.spec,
        state="ready" if resolution.spec else "invalid",
        problem=_about(declaration, resolution.problem) if resolution.problem else None,
        root=None if entry.scope == "shared" else resolution.root,
        start_timeout=definition.start_timeout,
        call_timeout=definition.call_timeout,
        only_tools=definition.only_tools,
        disabled_tools=definition.disabled_tools,
    )


def _switched_off(entry: ServerEntry, declaration: Declaration) -> ServerEntry:
    where = f"the settings of {declaration.client.name}" if declaration.switches.off else entry.source
    return replace(entry, state="disabled", problem=f"Server {entry.name!r} is disabled in {where}.")


def _about(declaration: Declaration, cause: str) -> str:
    return f"Server {declaration.name!r} ({declaration.place}): {cause}"
