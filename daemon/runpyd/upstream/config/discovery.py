"""Answers "which servers does this caller have?" on every call, and scans only when something changed."""

import threading
from dataclasses import dataclass
from pathlib import Path

from runpyd.caller import Caller
from runpyd.redaction import OnSecrets
from runpyd.settings import Settings
from runpyd.upstream.config.built_in import GRANT_KEY, with_built_in
from runpyd.upstream.config.consulted import Consulted, consulted
from runpyd.upstream.config.inputs import ConfigError, Inputs
from runpyd.upstream.config.precedence import choose
from runpyd.upstream.config.scan import Scan
from runpyd.upstream.config.trust import TrustStore
from runpyd.upstream.secrets import secrets_of
from runpyd.upstream.spec import Discovered, RemoteSpec, StdioSpec

_REMEMBERED_SCANS = 128


@dataclass(frozen=True, eq=False)
class _Remembered:
    project: Path | None
    own_port: int | None
    inputs: Inputs
    discovered: Discovered


class Discovery:
    def __init__(self, settings: Settings, on_secrets: OnSecrets = lambda values: None) -> None:
        self._settings, self._on_secrets = settings, on_secrets
        self.trust = TrustStore(settings.state)
        # The port that the daemon really listens on, to recognise its own URL.
        self.own_port: int | None = None
        # The most recently used comes first.
        self._remembered: list[_Remembered] = []
        self._last_consulted: tuple[Path | None, Consulted] | None = None
        self._lock = threading.Lock()

    def discover(self, caller: Caller) -> Discovered:
        """The caller's servers. It is the same object for as long as they stay the same."""
        with self._lock:
            known = self._take(caller)
            if known is None or known.own_port != self.own_port or not known.inputs.same_files():
                scan = self.scan(caller)
                found = choose(scan.candidates(), scan.problems)
                for entry in (*found.servers.values(), *found.shadowed):
                    if isinstance(entry.spec, StdioSpec | RemoteSpec):
                        self._on_secrets(secrets_of(entry.spec, caller.env))
                if self.has_toolbox(caller.project, scan.inputs):
                    found = with_built_in(found)
                if known and known.discovered == found:
                    found = known.discovered
                known = _Remembered(caller.project, self.own_port, scan.inputs, found)
            self._remembered.insert(0, known)
            del self._remembered[_REMEMBERED_SCANS:]
            return known.discovered

    def scan(self, caller: Caller) -> Scan:
        return Scan(self._settings, caller.project, caller.env, self.own_port)

    def consulted(self, caller: Caller) -> Consulted:
        """For a caller that has a project. It may block for some tens of milliseconds."""
        project, known = self._last_consulted or (None, None)
        is_theirs = known and project == caller.project and known.inputs.same_variables(caller.env)
        if not (known and is_theirs and known.inputs.same_files()):
            known = consulted(self.scan(caller), caller)
            self._last_consulted = caller.project, known
        return known

    def has_toolbox(self, project: Path | None, inputs: Inputs) -> bool:
        try:
            return project is not None and GRANT_KEY in self.trust.grants(project, inputs)
        except ConfigError:
            return False  # The scan reports it.

    def _take(self, caller: Caller) -> _Remembered | None:
        for index, known in enumerate(self._remembered):
            if known.project == caller.project and known.inputs.same_variables(caller.env):
                return self._remembered.pop(index)
        return None
