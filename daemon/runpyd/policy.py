"""The user's rules for tool calls: `[policy]` in config.toml, which a project's own file can only tighten."""

import functools
import os
import stat
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, NamedTuple

from runpyd.errors import RunpydError, did_you_mean

PROJECT_FILE = ".runpyd.toml"
DEFAULT_MAX_CALLS = 10_000

_MAX_FILE_BYTES = 2**18
_MAX_RULES = 1000
_MAX_PROJECTS = 256
# Editors empty or remove a file for an instant when they save it.
_SAVING_SECONDS = 0.5

Action = Literal["deny", "ask", "allow"]
# Strictest first.
_ACTIONS: tuple[Action, ...] = ("deny", "ask", "allow")
# What each default does with a write.
_DEFAULTS: dict[str, Action] = {"allow": "allow", "ask-writes": "ask", "read-only": "deny"}


class PolicyError(RunpydError):
    """A call was refused by a rule or by a person."""


class Verdict(NamedTuple):
    action: Action
    rule: str


@dataclass(frozen=True, eq=False)
class Rules:
    source: str
    default: str = "allow"
    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    max_calls: int | None = None

    def judge(self, spellings: Sequence[str], writes: bool) -> Verdict:
        """`spellings` are the tool's `server/tool` by name and by alias, in lower case."""
        for action in _ACTIONS:
            for glob in getattr(self, action):
                if any(fnmatchcase(spelling, glob.lower()) for spelling in spellings):
                    return Verdict(action, f'{action} = ["{glob}"] in {self.source}')
        return Verdict(
            _DEFAULTS[self.default] if writes else "allow", f'default = "{self.default}" in {self.source}'
        )

    def allows_by_name(self, spellings: Sequence[str]) -> bool:
        """Whether `allow` spells out the server. A wildcard was written with other servers in mind."""
        return any(
            spelling.partition("/")[0] == glob.partition("/")[0] and fnmatchcase(spelling, glob)
            for glob in map(str.lower, self.allow)
            for spelling in spellings
        )


def parse_rules(table: Any, source: Path) -> Rules:
    def refuse(what: str) -> RunpydError:
        return RunpydError(f"{source}: {what}")

    if not isinstance(table, dict):
        raise refuse("'policy' must be a table, [policy].")
    known = ("default", *_ACTIONS, "max_calls")
    for key in table.keys() - known:
        raise refuse(f"there is no setting 'policy.{key}'.{did_you_mean(key, known) or ' Remove it.'}")
    if str(table.get("default", "allow")) not in _DEFAULTS:
        raise refuse(
            f"policy.default cannot be {table['default']!r}: set it to one of {', '.join(_DEFAULTS)}."
        )
    if type(limit := table.get("max_calls", 0)) is not int or limit < 0:
        raise refuse("policy.max_calls must be a whole number.")
    globs: dict[str, Any] = {}
    for action in _ACTIONS:
        given = table.get(action, [])
        if (
            not isinstance(given, list)
            or len(given) > _MAX_RULES
            or not all(isinstance(each, str) for each in given)
        ):
            raise refuse(f'policy.{action} must be a list of globs, such as ["github/create_*"].')
        # A rule that can never match would leave the user believing in it.
        for glob in (each for each in given if "/" not in each and each != "*"):
            raise refuse(
                f'policy.{action} has "{glob}", but rules are server/tool: write "*/{glob}" or "{glob}/*".'
            )
        globs[action] = tuple(given)
    return Rules(str(source), table.get("default", "allow"), max_calls=table.get("max_calls"), **globs)


class _File:
    """One file's rules, read again when it changes. While it is broken, the last good ones hold."""

    def __init__(self, path: Path) -> None:
        self.problem: str | None = None
        self._path = path
        self._signature: object = self
        self._rules: Rules | None = None
        self._blank_since: float | None = None

    def rules(self) -> Rules:
        try:
            found = os.stat(self._path)
            signature = (
                (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns) if found.st_size else None
            )
        except (FileNotFoundError, NotADirectoryError):
            signature = None
        except OSError as error:
            signature = (error.errno or 0, 0, 0, 0)
        if signature != self._signature:
            self._reload(signature)
        else:
            self._blank_since = None
        return self._rules or Rules(f"effect until {self._path} is corrected", deny=("*",))

    def _reload(self, signature: object) -> None:
        if signature is None and self._rules:
            self._blank_since = self._blank_since or time.monotonic()
            if time.monotonic() - self._blank_since < _SAVING_SECONDS:
                return
        self._signature, self._blank_since = signature, None
        try:
            self._rules, self.problem = parse_rules(self._read() if signature else {}, self._path), None
        except RunpydError as error:
            effect = "its last good rules still apply" if self._rules else "every call is refused"
            self.problem = f"{error} Until that is corrected, {effect}."

    def _read(self) -> Any:
        import tomllib

        try:
            # A project's file may be anything, a pipe or a device included.
            with open(os.open(self._path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                data = (
                    file.read(_MAX_FILE_BYTES + 1) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else None
                )
            if data is None or len(data) > _MAX_FILE_BYTES:
                raise ValueError("it is not a regular file of at most 256 KiB")
            document = tomllib.loads(data.decode("utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            raise RunpydError(f"{self._path} cannot be read as TOML: {error}.") from None
        # A slip in the heading would otherwise drop every rule below it.
        for key in document.keys() - {"policy"}:
            if (
                self._path.name == PROJECT_FILE
                or key in ("default", *_ACTIONS)
                or did_you_mean(key, ["policy"])
            ):
                raise RunpydError(f"{self._path}: {key!r:.60} is not [policy], or is outside it.")
        return document.get("policy", {})


class Policy:
    """What applies to one project, as the files are at each moment."""

    def __init__(self, files: Sequence[_File]) -> None:
        self._files = files

    def rules(self) -> "Rulebook":
        return Rulebook(tuple(file.rules() for file in self._files))

    def problems(self) -> list[str]:
        self.rules()
        return [file.problem for file in self._files if file.problem]


class Rulebook(NamedTuple):
    """The user's rules, then the project's. The stricter verdict wins."""

    layers: tuple[Rules, ...]

    @functools.lru_cache(maxsize=1024)  # noqa: B019 - it holds on to a few old rules at most
    def judge(
        self, servers: tuple[str, ...], tools: tuple[str, ...], writes: bool, built_in: bool = False
    ) -> Verdict:
        spellings = list({f"{server}/{tool}".lower() for server in servers for tool in tools})
        verdicts = [rules.judge(spellings, writes) for rules in self.layers]
        if built_in and writes and not self.layers[0].allows_by_name(spellings):
            wanted = f'allow = ["{servers[0]}/{tools[0]}"]'
            verdicts.append(
                Verdict("ask", f"that built-in writes ask, unless {wanted} is in {self.layers[0].source}")
            )
        return min(verdicts, key=lambda verdict: _ACTIONS.index(verdict.action))

    @property
    def may_deny(self) -> bool:
        return any(rules.deny or rules.default == "read-only" for rules in self.layers)

    @property
    def max_calls(self) -> int:
        user, *others = (rules.max_calls for rules in self.layers)
        return min(
            limit for limit in (DEFAULT_MAX_CALLS if user is None else user, *others) if limit is not None
        )


class Policies:
    def __init__(self, user_file: Path) -> None:
        self._user = _File(user_file)
        self._user.rules()
        self._projects: Mapping[Path, _File] = {}

    def for_project(self, project: Path | None) -> Policy:
        if project is None:
            return Policy([self._user])
        if project not in self._projects:
            recent = list(self._projects.items())[-_MAX_PROJECTS:]
            self._projects = {**dict(recent), project: _File(project / PROJECT_FILE)}
        return Policy([self._user, self._projects[project]])
