"""The paths that decide which servers a caller has, and what those run. Some need not exist yet."""

import contextlib
import functools
import os
from dataclasses import dataclass, field
from pathlib import Path

from runpyd.caller import Caller
from runpyd.upstream.config import project_files
from runpyd.upstream.config.command_line import steps
from runpyd.upstream.config.definition import Command, define
from runpyd.upstream.config.inputs import ConfigError, Inputs
from runpyd.upstream.config.resolution import Resolution, Resolver
from runpyd.upstream.config.scan import Scan
from runpyd.upstream.secrets import secrets_of
from runpyd.upstream.spec import StdioSpec


@dataclass
class Consulted:
    inputs: Inputs
    # Configs, and whatever an entry names.
    files: set[Path] = field(default_factory=set)
    # Globs in the last component, by which further configs would be found.
    patterns: set[Path] = field(default_factory=set)
    # The files that commands run, and the folders in which they look for more code.
    programs: set[Path] = field(default_factory=set)
    code_folders: set[Path] = field(default_factory=set)
    secrets: set[str] = field(default_factory=set, repr=False)

    def spellings(self) -> set[str]:
        """Each of the files as it is named, and where that leads at this moment."""
        real_folder = functools.cache(os.path.realpath)
        found = set()
        for path in map(str, self.files):
            folder, name = os.path.split(path)
            real = os.path.realpath(path) if os.path.islink(path) else os.path.join(real_folder(folder), name)
            found |= {os.path.normpath(path), real}
        return found


def consulted(scan: Scan, caller: Caller) -> Consulted:
    """Entries that are disabled, shadowed or untrusted count too: an editor may launch them."""
    found, inputs, project = Consulted(scan.inputs), scan.inputs, caller.project
    assert project
    for declaration in (candidate.declaration for candidate in scan.candidates()):
        with contextlib.suppress(ConfigError):
            definition = define(declaration)
            resolution = Resolver(declaration, definition, inputs, project, None).resolve()
            # A command that is not found has no spec, and its keys are as good as any.
            unfound = StdioSpec("", tuple(resolution.words), project, tuple(resolution.env.items()))
            found.secrets.update(secrets_of(resolution.spec or unfound, caller.env))
            if isinstance(definition.target, Command) and resolution.words:
                # An editor starts a server in the project, also where runpyd would not.
                for cwd in {project, resolution.cwd or project}:
                    _look_at_command(resolution, cwd, inputs, found)
    found.files = {path for path in inputs.sought if not (os.path.isdir(path) or "\0" in str(path))}
    found.files |= {path.with_name("uv.lock") for path in found.files if path.name == "pyproject.toml"}
    found.patterns = inputs.patterns
    return found


def _look_at_command(resolution: Resolution, cwd: Path, inputs: Inputs, found: Consulted) -> None:
    words = resolution.words
    texts = [inputs.expand_home(text) for text in (*words[1:], *resolution.env.values())]
    for path in project_files.named_paths(texts, cwd):
        inputs.kind(path)
    found.programs.update(path for _, path in project_files.code_files(words, cwd, inputs))
    found.code_folders.update(path for _, path in project_files.loaded_paths(resolution.env, cwd, inputs))
    for step in steps(words):
        if step.kind == "module":
            found.code_folders.update((cwd, cwd / step.word.partition(".")[0]))
