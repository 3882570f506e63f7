"""Each client's way of naming variables and files inside an entry."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from runpyd.settings import MIB
from runpyd.upstream.config.documents import decode
from runpyd.upstream.config.inputs import ConfigError, Inputs

_NAME = r"[A-Za-z_][A-Za-z0-9_]*+"
# Each form's group says what the reference stands for. `Syntax` numbers the groups apart.
BRACED = rf"\$\{{(?P<env>{_NAME}(?::-[^{{}}]*+)?)\}}"
BARE = rf"\$(?P<env>{_NAME})"
PREFIXED = r"\$\{env:(?P<env>[^{}]++)\}"
PREFIXED_FILE = r"\$\{file:(?P<file>[^{}]++)\}"
OPENCODE = r"\{env:(?P<env>[^{}]++)\}|\{file:(?P<file>[^{}]++)\}"
INPUT = r"\$\{input:(?P<input>[^{}]++)\}|\$\{(?P<editor>(?:command|config|workspaceFolder):[^{}]++)\}"
_PREDEFINED = (
    r"\$\{(?P<predefined>workspaceFolder|workspaceRoot|workspaceFolderBasename|userHome|pathSeparator|/)\}"
)


class Syntax:
    def __init__(self, *forms: str, unset_is_empty: bool = False) -> None:
        numbers = iter(range(100))
        # `${workspaceFolder}` mentions the project in every client's files.
        either = "|".join((_PREDEFINED, *forms))
        self.pattern = re.compile(re.sub(r"\?P<(\w+)>", lambda m: f"?P<{m[1]}_{next(numbers)}>", either))
        self.unset_is_empty = unset_is_empty

    def variables_in(self, text: str) -> list[str]:
        references = map(_reference, self.pattern.finditer(text))
        return [target.partition(":-")[0] for kind, target in references if kind == "env"]


def _reference(match: re.Match[str]) -> tuple[str, str]:
    group = match.lastgroup or ""
    return group.partition("_")[0], match[group]


@dataclass
class Expander:
    """Expands the texts of one entry, and notes what they drew on."""

    syntax: Syntax
    inputs: Inputs
    project: Path | None
    # What a file reference is relative to.
    folder: Path
    input_defaults: Mapping[str, str]

    def __post_init__(self) -> None:
        self.unset: list[str] = []
        # Noted and not raised: which files an entry names must not depend on who asks.
        self.faults: list[str] = []
        self.files: list[Path] = []
        self.texts_from_project: set[str] = set()
        self._used_project = False

    def __call__(self, text: str) -> str:
        self._used_project = False
        expanded = self.syntax.pattern.sub(self._replace, text)
        if self._used_project:
            self.texts_from_project.add(expanded)
        return expanded

    def _replace(self, match: re.Match[str]) -> str:
        kind, target = _reference(match)
        try:
            if kind == "env":
                return self._variable(target, match[0])
            if kind == "predefined":
                return self._predefined(target)
            if kind == "file":
                return self._file(target)
            if kind == "input":
                return self._input(target)
            raise ConfigError(f"only the editor knows {match[0]}. Write the value, or use ${{env:NAME}}.")
        except ConfigError as error:
            self.faults.append(str(error))
            return match[0]

    def _variable(self, target: str, literal: str) -> str:
        name, has_default, default = target.partition(":-")
        value = self.inputs.variable(name)
        if has_default:
            return value or default
        if value is None:
            self.unset.append(name)
            return "" if self.syntax.unset_is_empty else literal
        return value

    def _predefined(self, name: str) -> str:
        if not name.startswith("workspace"):
            return str(self.inputs.home) if name == "userHome" else os.sep
        self._used_project = True
        if self.project is None:
            return "."  # The entry is refused for want of a project.
        return self.project.name if name.endswith("Basename") else str(self.project)

    def _file(self, name: str) -> str:
        path = self.folder / self.inputs.expand_home(name)
        self.files.append(path)
        if (content := self.inputs.read(path, MIB)) is None:
            raise ConfigError(f"it refers to {path}, which does not exist. Create that file.")
        return decode(path, content).strip()

    def _input(self, name: str) -> str:
        variable = "RUNPYD_INPUT_" + re.sub(r"[^A-Z0-9]+", "_", name.upper())
        value = self.inputs.variable(variable) or self.input_defaults.get(name)
        if value is None:
            raise ConfigError(f"only the editor can prompt for ${{input:{name}}}. Set {variable} instead.")
        return value
