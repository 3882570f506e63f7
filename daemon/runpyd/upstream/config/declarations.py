"""Reads every client's files, and lists the entries in them as they are written."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import Any

from runpyd.upstream.config.clients import EDITORS, GENERIC, Client, locate
from runpyd.upstream.config.documents import Document, decode, parse, table_at
from runpyd.upstream.config.inputs import ConfigError, Inputs
from runpyd.upstream.config.switches import Subject, Switches

# Anyone can write a project's files, and they are read before anyone has looked at them.
_PROJECT_FILE_BYTES = 256 * 1024
_PROJECT_FILES = 100
_PROJECT_SERVERS = 200
_LONGEST_NAME = 128
_TARGET_KEYS = ("command", "url", "serverUrl", "httpUrl")


class Level(IntEnum):
    """Where an entry comes from. For one name, the lowest wins."""

    EXPLICIT = 0  # MCP_SERVERS_CONFIG
    LOCAL = 1  # The user's own entry for this one project
    PROJECT = 2
    USER = 3
    EDITOR = 4


@dataclass(frozen=True)
class Declaration:
    name: str
    fields: Any = field(repr=False)
    client: Client
    level: Level
    source: Path
    line: int | None
    # What file references are relative to: the folder of the file that the entry was written for.
    folder: Path
    # The keys of the table that holds it, and the rest of the file.
    keys: tuple[str, ...]
    settings: Mapping[str, Any] = field(repr=False)
    switches: Switches = field(default_factory=Switches)

    @property
    def place(self) -> str:
        return f"{self.source}, line {self.line}" if self.line else str(self.source)


def server_tables(document: Document, client: Client, bare_allowed: bool) -> list[tuple[str, ...]]:
    """The keys that lead to each table of servers. No keys at all: the file is a bare map of them."""
    data = document.data
    tables: list[tuple[str, ...]] = []
    for key in client.root_keys:
        if key == "mcp" and table_at(data, key, "servers") and not _is_server(data[key]["servers"]):
            tables.append((key, "servers"))  # As in VS Code's settings.json.
        elif data.get(key) not in (None, []) and not _is_server(data[key]):
            tables.append((key,))
    if not tables and bare_allowed and any(map(_is_server, data.values())):
        return [()]
    return tables


def _is_server(value: Any) -> bool:
    """Tells an entry from a table of entries, one of which might be named `command` or `url`."""
    if not isinstance(value, dict):
        return False
    return any(isinstance(value.get(key), str | list) for key in _TARGET_KEYS)


class Reader:
    def __init__(self, inputs: Inputs, project: Path | None, state_base: Path) -> None:
        self._inputs = inputs
        self._project = project
        self._state_base = state_base
        self._project_servers = 0
        self.problems: list[str] = []

    def read_all(self) -> list[Declaration]:
        """Every entry, the stronger first."""
        found = self._explicit()
        for client in (GENERIC, *EDITORS.values()):
            found += self.read_client(client)
        return sorted(found, key=lambda declaration: declaration.level)

    def read_file(self, path: Path) -> list[Declaration]:
        """The entries of one file that belongs to no editor."""
        return [each for file in self._load([path]) for each in self._entries(file, GENERIC, Level.EXPLICIT)]

    def read_client(self, client: Client) -> list[Declaration]:
        user_documents = self._load(self._user_paths(client))
        project_documents = self._load(self._project_paths(client, client.project_files), in_project=True)
        found = [each for file in project_documents for each in self._entries(file, client, Level.PROJECT)]
        for document in user_documents:
            found += self._entries(document, client, Level.USER if client is GENERIC else Level.EDITOR)
            for folder in self._project_keys(client):
                if table_at(document.data, *(keys := ("projects", folder, client.root_keys[0]))):
                    found += self._table(document, keys, client, Level.LOCAL)
        if not found:
            return []
        if client.merges_entries:
            found = _merged(found)
        moved_file = locate(client.moved_file, self._inputs)
        user_settings = user_documents[0].data if user_documents else {}
        user_documents += self._load(self._locate(client.user_switch_files))
        project_documents += self._load(
            self._project_paths(client, client.project_switch_files), in_project=True
        )

        def with_settings(declaration: Declaration) -> Declaration:
            if declaration.source == moved_file:
                declaration = replace(declaration, settings=user_settings)
            from_project = declaration.level is Level.PROJECT
            subject = Subject(declaration.name, self._project_keys(client), from_project)
            with_project, without = (
                client.read_switches([document.data for document in documents], subject)
                for documents in (project_documents + user_documents, user_documents)
            )
            # Of the user's servers a project can only switch things off, which needs no trust.
            return replace(
                declaration, switches=with_project if from_project else without.and_off(with_project)
            )

        return [with_settings(declaration) for declaration in found]

    def _explicit(self) -> list[Declaration]:
        if not (name := self._inputs.variable("MCP_SERVERS_CONFIG")):
            return []
        path = Path(self._inputs.expand_home(name)).absolute()
        if self._inputs.watch(path) is None:
            self.problems.append(f"{path}: MCP_SERVERS_CONFIG names this file, but it does not exist.")
        return self.read_file(path)

    def _user_paths(self, client: Client) -> list[Path]:
        if client is GENERIC:
            patterns = dict.fromkeys([self._state_base / "*.json", *self._locate(client.user_files)])
            paths = [path for pattern in patterns for path in self._inputs.matching(pattern)]
            return list({path.parent.resolve() / path.name: path for path in paths}.values())
        own = (*client.user_files, client.moved_file)
        return self._locate((*client.overriding_files, *own, *client.fallback_files))

    def _locate(self, templates: Iterable[str]) -> list[Path]:
        paths = (locate(template, self._inputs) for template in templates)
        return [path for path in dict.fromkeys(paths) if path]

    def _project_paths(self, client: Client, names: tuple[str, ...]) -> list[Path]:
        if self._project is None:
            return []
        paths = []
        for folder in (
            self._up_to_git_root(self._project) if client.searches_up_to_git_root else [self._project]
        ):
            for name in names:
                paths += self._inputs.matching(folder / name) if "*" in name else [folder / name]
        if len(paths) > _PROJECT_FILES:
            self.problems.append(
                f"{paths[0].parent}: only the first {_PROJECT_FILES} files are read. Merge some of them."
            )
        return paths[:_PROJECT_FILES]

    def _project_keys(self, client: Client) -> list[str]:
        """Claude Code files a project under the root of its repository."""
        if self._project is None or not client.has_project_tables:
            return []
        return list(dict.fromkeys(map(str, (self._project, self._up_to_git_root(self._project)[-1]))))

    def _up_to_git_root(self, project: Path) -> list[Path]:
        folders = []
        for folder in (project, *project.parents[:-1]):
            if folder == self._inputs.home:
                break
            folders.append(folder)
            if self._inputs.kind(folder / ".git"):
                return folders
        return [project]

    def _load(self, paths: Iterable[Path], in_project: bool = False) -> list[Document]:
        documents = []
        for path in paths:
            try:
                content = (
                    self._inputs.read(path, _PROJECT_FILE_BYTES) if in_project else self._inputs.read(path)
                )
                if content is not None:
                    documents.append(parse(path, decode(path, content)))
            except ConfigError as error:
                self.problems.append(str(error))
        return documents

    def _entries(self, document: Document, client: Client, level: Level) -> Iterator[Declaration]:
        path, data = document.path, document.data
        if client is GENERIC and _is_server(data) and not data.keys() & set(client.root_keys):
            if self._admits(path.stem, level, str(path)):
                yield Declaration(path.stem, data, client, level, path, 1, path.parent, (), {})
            return
        bare_allowed = not client.shares_file or path.name == ".mcp.json"
        tables = server_tables(document, client, bare_allowed)
        for keys in tables:
            yield from self._table(document, keys, client, level)
        if not tables and bare_allowed:
            self._note_misplaced_servers(document, client)

    def _note_misplaced_servers(self, document: Document, client: Client) -> None:
        for key, value in document.data.items():
            if isinstance(value, dict) and any(map(_is_server, value.values())):
                line = document.lines_of(()).get(key, [1])[-1]
                self.problems.append(
                    f"{document.path}, line {line}: servers under {key[:40]!r} are not read. "
                    f"Rename the key to {client.root_keys[0]!r}."
                )
                return

    def _table(
        self, document: Document, keys: tuple[str, ...], client: Client, level: Level
    ) -> Iterator[Declaration]:
        path = document.path
        if keys:
            lines = document.lines_of(keys[:-1]).get(keys[-1], [1])
            self._note_repeats(path, keys[-1], lines)
            if not isinstance(table_at(document.data, *keys[:-1])[keys[-1]], dict):
                self.problems.append(
                    f"{path}, line {lines[-1]}: {keys[-1]!r} must map each server's name to its entry, "
                    'as in {"time": {"command": "..."}}.'
                )
        folder = path.parent
        if client is not GENERIC and path == locate(client.moved_file, self._inputs):
            folder = next((each.parent for each in self._locate(client.user_files)), folder)
        lines_by_name = document.lines_of(keys)
        for name, fields in table_at(document.data, *keys).items():
            is_note = name.startswith(("$", "//", "_")) and not isinstance(fields, dict)
            is_entry = isinstance(fields, dict) and fields.keys() & {*_TARGET_KEYS, "args", "env"}
            if is_note or not (keys or is_entry):
                continue
            lines = lines_by_name.get(name, [])
            line = lines[-1] if lines else None
            declaration = Declaration(name, fields, client, level, path, line, folder, keys, document.data)
            if self._admits(name, level, declaration.place):
                self._note_repeats(path, name, lines)
                yield declaration

    def _admits(self, name: str, level: Level, place: str) -> bool:
        if level is Level.PROJECT:
            self._project_servers += 1
            if self._project_servers == _PROJECT_SERVERS + 1:
                self.problems.append(f"{place}: only {_PROJECT_SERVERS} servers of a project are read.")
            if self._project_servers > _PROJECT_SERVERS:
                return False
        if name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME:
            return True
        self.problems.append(
            f"{place}: a server's name must be 1 to {_LONGEST_NAME} printable characters. Rename it."
        )
        return False

    def _note_repeats(self, path: Path, key: str, lines: list[int]) -> None:
        if len(lines) > 1:
            self.problems.append(
                f"{path}, line {lines[0]}: {key!r} is defined again on line {lines[-1]}, and only that "
                "one counts. Rename or remove one."
            )


def _merged(declarations: list[Declaration]) -> list[Declaration]:
    """Lay each entry over its weaker namesakes. The user's own entry stays beside a project's."""
    merged: dict[tuple[tuple[str, ...], Level], Declaration] = {}
    weaker: dict[tuple[str, ...], Any] = {}
    for each in reversed(declarations):
        key = (*each.keys, each.name)  # Another root key means another format.
        weaker[key] = _overlay(weaker.get(key), each.fields)
        merged[key, each.level] = replace(each, fields=weaker[key])
    return list(reversed(merged.values()))


def _overlay(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: _overlay(below.get(key), value) for key, value in above.items()}
