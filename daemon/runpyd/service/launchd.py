"""The launchd agent."""

import os
import plistlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from runpyd.service.manager import Service
from runpyd.settings import home_folder


class LaunchdAgent(Service):
    @staticmethod
    def file_for(name: str, env: Mapping[str, str]) -> Path:
        return home_folder(env) / "Library" / "LaunchAgents" / f"local.{name}.plist"

    def render(self, command: Sequence[str], variables: Mapping[str, str]) -> bytes:
        agent = plistlib.loads(Path(__file__).with_name("runpyd.plist").read_bytes())
        agent |= {"Label": self.file.stem, "ProgramArguments": list(command)}
        agent |= {"EnvironmentVariables": dict(variables)}
        return plistlib.dumps(agent)

    def check_manager(self) -> None:
        self._run("launchctl", "print", self._domain)

    def start(self) -> None:
        if not self._describe():
            self._run("launchctl", "bootstrap", self._domain, str(self.file))
        self._run("launchctl", "kickstart", self._target)

    def stop(self) -> None:
        # Unloaded, or launchd would keep restarting a daemon that fails. The next login loads it again.
        if self._describe():
            self._run("launchctl", "bootout", self._target)

    def is_running(self) -> bool:
        return re.search(r"^\s*pid = \d", self._describe(), re.MULTILINE) is not None

    def _enable(self) -> None:
        self.stop()  # launchd reads the file only when it loads the agent.
        self._run("launchctl", "enable", self._target)

    def _disable(self) -> None:
        self.stop()

    def _describe(self) -> str:
        """Empty unless the agent is loaded."""
        result = self._run("launchctl", "print", self._target, check=False)
        return "" if result.returncode else result.stdout

    @property
    def _domain(self) -> str:
        return f"gui/{os.getuid()}"

    @property
    def _target(self) -> str:
        return f"{self._domain}/{self.file.stem}"
