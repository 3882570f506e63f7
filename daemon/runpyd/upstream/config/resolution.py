"""Turns a definition into something to launch or connect to, for one caller's project and environment."""

import io
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from dotenv.parser import parse_stream

from runpyd.settings import MIB
from runpyd.upstream.config import project_files
from runpyd.upstream.config.command_line import loose_words, steps
from runpyd.upstream.config.declarations import Declaration, Level
from runpyd.upstream.config.definition import Command, Definition, Endpoint, split_words
from runpyd.upstream.config.documents import decode
from runpyd.upstream.config.executables import check_program, find_on_path, search_path
from runpyd.upstream.config.inputs import ConfigError, Inputs
from runpyd.upstream.config.variables import Expander
from runpyd.upstream.spec import Pairs, RemoteSpec, StdioSpec

_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_INHERITED = (
    *("USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LANGUAGE"),
    *("LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME"),
    *_PROXY_VARIABLES,
    *map(str.lower, _PROXY_VARIABLES),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")


@dataclass
class Resolution:
    spec: StdioSpec | RemoteSpec | None = None
    # Why there is no spec; or, beside one, what may keep the server from working.
    problem: str | None = None
    # The entry means something else in each project.
    in_project: bool = False
    root: Path | None = None
    # The project's files that decide what runs. Trust covers their content.
    files: set[Path] = field(default_factory=set)
    # The expanded command line or URL, also when there is no spec.
    words: list[str] = field(default_factory=list, repr=False)
    # A command's folder and declared variables, likewise.
    cwd: Path | None = None
    env: dict[str, str] = field(default_factory=dict, repr=False)


class Resolver:
    def __init__(
        self,
        declaration: Declaration,
        definition: Definition,
        inputs: Inputs,
        project: Path | None,
        scope: str | None,
    ) -> None:
        self._declaration = declaration
        self._target = definition.target
        self._inputs = inputs
        self._project = project
        self._scope = scope
        self._expand = Expander(
            declaration.client.syntax, inputs, project, declaration.folder, definition.input_defaults
        )
        self._result = Resolution(in_project=declaration.level in (Level.LOCAL, Level.PROJECT))

    def resolve(self) -> Resolution:
        result, target = self._result, self._target
        try:
            result.spec = self._stdio(target) if isinstance(target, Command) else self._remote(target)
        except ConfigError as error:
            result.problem = str(error)
        if self._declaration.level is Level.PROJECT:
            result.files.update(filter(self._belongs_to_project, self._expand.files))
        if unset := ", ".join(dict.fromkeys(self._expand.unset)):
            notice = f"it uses {unset}, which neither the client's environment nor the daemon's sets."
            result.problem = f"{notice} So {result.problem}" if result.problem else notice
        return result

    def _remote(self, endpoint: Endpoint) -> RemoteSpec:
        expand = self._expand
        url = expand(endpoint.url)
        self._result.words = [url]
        headers = {name: expand(value).strip() for name, value in endpoint.headers.items()}
        for name, variable in endpoint.header_variables.items():
            if value := self._inputs.variable(variable):
                headers[name] = value.strip()
        oauth = None if endpoint.oauth is None else {k: expand(v) for k, v in endpoint.oauth.items()}
        self._settle_project(mentioned=False)
        self._raise_faults()
        if endpoint.token_variable:
            if not (token := self._inputs.variable(endpoint.token_variable)):
                raise ConfigError("the variable that 'bearer_token_env_var' names is not set. Set it.")
            headers["Authorization"] = f"Bearer {token.strip()}"
        _check_url(url)
        for name, value in headers.items():
            if not (_HEADER_NAME.fullmatch(name) and re.fullmatch(r"[\t -~]*", value)):
                shown = re.split(r"[:\s]", name)[0][:60]
                raise ConfigError(f"the header {shown!r} holds a character that HTTP forbids. Remove that.")
        self._result.root = self._project if self._result.in_project else None
        return RemoteSpec(
            url=url,
            transport="sse" if endpoint.transport == "sse" else "http",
            headers=_sorted(headers),
            sse_fallback=endpoint.named_transport is None,
            oauth=None if oauth is None else _sorted(oauth),
        )

    def _stdio(self, command: Command) -> StdioSpec:
        expand, inputs, result = self._expand, self._inputs, self._result
        written = self._command_words(command.command)
        words = result.words = [expand(word) for word in (*written, *command.args)]
        words[0] = inputs.expand_home(words[0])
        declared = {name: expand(value) for name, value in command.env.items() if value is not None}
        env_file = inputs.expand_home(expand(command.env_file or ""))
        cwd = self._folder(
            inputs.expand_home(expand(command.cwd or "")), [*words, *declared.values(), env_file]
        )
        result.cwd, result.env = cwd, declared
        self._note_project_files(words, declared, cwd)
        env = {name: value for name in command.forwarded if (value := inputs.variable(name)) is not None}
        env |= (self._read_env_file(env_file) if env_file else {}) | declared
        result.env = env
        self._raise_faults()
        if any("\0" in text for text in (*words, *env, *env.values())):
            raise ConfigError("a file that it refers to holds a NUL byte. Remove that.")
        if not inputs.is_folder(cwd):
            raise ConfigError(f"its folder {command.cwd or str(cwd)!r} does not exist. Correct 'cwd'.")

        inherited = {name: value for name in _INHERITED if (value := inputs.variable(name)) is not None}
        inherited["HOME"] = str(inputs.home)
        executable, path = self._find(words[0], written[0], cwd, env.get("PATH"))
        (env if "PATH" in env else inherited)["PATH"] = path
        if self._project and result.in_project:
            if not project_files.names_other_folder(words[1:], cwd, self._project, inputs):
                result.root = self._project
            if self._is_users_python_module(words, cwd):
                # Python would let the project's json.py, say, stand in for the real one.
                inherited["PYTHONSAFEPATH"] = "1"
        inherited = {name: value for name, value in inherited.items() if name not in command.env}
        return StdioSpec(str(executable), tuple(words[1:]), cwd, _sorted(env), _sorted(inherited))

    def _command_words(self, command: str) -> list[str]:
        """People put arguments in `command`. A path with a space in it stays whole."""
        if not re.search(r"\s", command) or re.match(r"[A-Za-z]:\\", command):
            return [command]
        path = (self._project or self._inputs.home) / self._inputs.expand_home(self._expand(command))
        return [command] if self._inputs.is_file(path) else split_words(command, "command")

    def _folder(self, cwd: str, texts: list[str]) -> Path:
        if os.path.isabs(cwd):
            # `.` then means that folder, and not the project.
            self._settle_project(mentioned=False)
            return Path(os.path.normpath(cwd))
        words = self._result.words
        is_shell_script = len(words) > 2 and re.fullmatch(r"-[a-z]*c", words[1])
        texts = texts + (loose_words(words[2]) if is_shell_script else [])
        self._settle_project(mentioned=bool(cwd) or any(map(project_files.is_relative_mention, texts)))
        base = self._project if self._project and self._result.in_project else self._inputs.home
        return Path(os.path.normpath(base / cwd))

    def _settle_project(self, mentioned: bool) -> None:
        mentioned |= bool(self._expand.texts_from_project)
        if mentioned and self._project is None:
            raise ConfigError(
                "it works in the project's folder, and this client has no project. Start the client in one, "
                "pass --project DIR (over HTTP, ?project=DIR), or write absolute paths."
            )
        self._result.in_project |= mentioned or (self._scope == "project" and self._project is not None)

    def _note_project_files(self, words: list[str], declared: dict[str, str], cwd: Path) -> None:
        level, files, inputs = self._declaration.level, self._result.files, self._inputs
        if level is Level.LOCAL or not self._result.in_project:
            return
        code = list(project_files.code_files(words, cwd, inputs))
        loaded = project_files.loaded_paths(declared, cwd, inputs)
        files.update(path for word, path in (*code, *loaded) if self._is_chosen_by_project(word, path))
        if level is Level.PROJECT:
            named = project_files.named_files(words[1:], cwd, inputs)
            files.update(filter(self._belongs_to_project, (*(path for _, path in code), *named)))

    def _is_chosen_by_project(self, word: str, path: Path) -> bool:
        """An absolute path is the user's own choice, even if it happens to lie in this project."""
        if not os.path.isabs(self._inputs.expand_home(word)):
            return self._belongs_to_project(path)
        return any(word in text for text in self._expand.texts_from_project)

    def _belongs_to_project(self, path: Path) -> bool:
        """By spelling, so that `../tool.sh` and a link out of the project count, or by location."""
        folders = [self._project] if self._project else []
        if self._declaration.level is Level.PROJECT and self._declaration.client.searches_up_to_git_root:
            folders.append(self._declaration.folder)
        spellings = (path, Path(os.path.realpath(path)))
        return any(spelling.is_relative_to(folder) for spelling in spellings for folder in folders)

    def _is_users_python_module(self, words: list[str], cwd: Path) -> bool:
        return (
            self._declaration.level not in (Level.LOCAL, Level.PROJECT)
            and self._belongs_to_project(cwd)
            and not self._result.files
            and any(step.kind == "module" for step in steps(words))
        )

    def _read_env_file(self, name: str) -> dict[str, str]:
        level = self._declaration.level
        in_project = level in (Level.LOCAL, Level.PROJECT) or project_files.is_relative_mention(name)
        path = (self._project if self._project and in_project else self._declaration.folder) / name
        if (content := self._inputs.read(path, MIB)) is None:
            raise ConfigError(f"its envFile {path} does not exist. Create it, or remove 'envFile'.")
        if level is Level.PROJECT:
            self._expand.files.append(path)
        elif level is not Level.LOCAL and self._result.in_project and self._is_chosen_by_project(name, path):
            self._result.files.add(path)
        env = {}
        for binding in parse_stream(io.StringIO(decode(path, content))):
            if binding.error or "=" in (binding.key or ""):
                text = binding.original.string
                line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
                raise ConfigError(f"line {line} of its envFile {path} is not NAME=value. Correct it.")
            if binding.key and binding.value is not None:
                env[binding.key] = binding.value
        return env

    def _find(self, name: str, written: str, cwd: Path, declared_path: str | None) -> tuple[Path, str]:
        """The program, and a PATH on which it finds its neighbours, as `npx` must find `node`."""
        if declared_path is None:
            folders = search_path(self._inputs.variable("PATH")) or search_path(os.defpath)
        else:
            folders = declared_path.split(os.pathsep)
        if "/" in name:
            program = cwd / name
            check_program(program, written, self._inputs)
            if os.path.isabs(name) and declared_path is None:
                folders.append(str(program.parent))
            return program, os.pathsep.join(dict.fromkeys(folders))
        first = [] if declared_path is None else [cwd / folder for folder in folders]
        program = find_on_path(name, written, first, self._inputs)
        is_listed = program.parent in (cwd / folder for folder in folders)
        if declared_path is not None and is_listed and self._result.in_project:
            entry = next(folder for folder in folders if cwd / folder == program.parent)
            if self._declaration.level is not Level.LOCAL and self._is_chosen_by_project(entry, program):
                self._result.files.add(program)
        if not is_listed:
            folders.insert(0, str(program.parent))
        # Only the folder's links are followed: /bin and /usr/bin hold one program, two venvs do not.
        return program.parent.resolve() / name, os.pathsep.join(folders)

    def _raise_faults(self) -> None:
        if self._expand.faults:
            raise ConfigError(self._expand.faults[0])


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        is_valid &= url.isprintable() and not re.search(r"[\s{}]", parts.netloc)
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ConfigError("its URL is not a valid http:// or https:// address. Correct it.")


def _sorted(pairs: dict[str, str]) -> Pairs:
    return tuple(sorted(pairs.items()))
