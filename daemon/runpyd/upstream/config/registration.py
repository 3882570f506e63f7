"""Registers runpyd in an editor's config, moves the editor's other servers out of it, and undoes both."""

import contextlib
import json
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from runpyd.caller import resolve_project
from runpyd.settings import Settings
from runpyd.state import write_atomically
from runpyd.upstream.config.clients import GENERIC, MACOS, Client, locate
from runpyd.upstream.config.config_file import ConfigFile
from runpyd.upstream.config.declarations import Declaration, Level, server_tables
from runpyd.upstream.config.definition import define, is_switched_off
from runpyd.upstream.config.documents import table_at
from runpyd.upstream.config.inputs import ConfigError, Inputs
from runpyd.upstream.config.itself import BRIDGE, Itself
from runpyd.upstream.config.precedence import choose
from runpyd.upstream.config.scan import Candidate, Scan
from runpyd.upstream.config.shim_entry import is_temporary_install, shim_entry
from runpyd.upstream.config.switches import Subject
from runpyd.upstream.spec import RemoteSpec, ServerEntry

ENTRY_NAME = "runpyd"


@dataclass
class Outcome:
    file: Path
    moved_file: Path
    changed: bool = False
    backup: Path | None = None
    # Out of the editor's file on connecting, and back into it on disconnecting.
    moved: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


class Registration:
    def __init__(self, client: Client, settings: Settings, env: Mapping[str, str]) -> None:
        self._client = client
        self._settings = replace(settings, allow_self_server=False)
        self._env = env
        self._inputs = Inputs(env)
        self._itself = replace(Itself.of(settings), programs=("runpyd",))
        # What lets `disconnect` give back the very bytes, if nothing was edited in between.
        self._receipt = settings.state.root / f"connected-{client.name}.json"
        self._editor = self._choose_file()
        self._kept = ConfigFile(self._locate(client.moved_file))
        self._outcome = Outcome(self._editor.path, self._kept.path)

    def connect(self, move: bool, dry_run: bool) -> Outcome:
        editor, outcome = self._editor, self._outcome
        receipt = self._valid_receipt()
        keys = self._main_table(editor)
        name = next(self._own_entries(editor), None)
        if name is None and ENTRY_NAME in editor.table(keys):
            raise ConfigError(f"{editor.path} has another server named {ENTRY_NAME!r}. Rename it first.")
        moved = self._move_out() if move else []
        existing = editor.table(keys)[name] if name else None
        entry = shim_entry(
            self._client,
            existing,
            self._settings,
            self._env,
            moved=[each.declaration.fields for each in moved],
            moved_use_project=any(each.entry.scope == "project" for each in moved),
        )
        if entry != existing:
            editor.put(keys, name or ENTRY_NAME, entry)
        self._note_obstacles(name or ENTRY_NAME)
        self._note_old_bridge()
        outcome.changed = editor.changed
        if outcome.changed and not dry_run:
            had_kept = self._kept.existed
            # In this order a failure leaves a server in both files, never in neither.
            self._kept.save(with_backup=False)
            outcome.backup = editor.save()
            if receipt or not had_kept:
                self._write_receipt(receipt["backup"] if receipt else outcome.backup)
        return outcome

    def disconnect(self, dry_run: bool) -> Outcome:
        editor, kept, outcome = self._editor, self._kept, self._outcome
        receipt = self._valid_receipt()
        all_returned = self._move_back()
        was_created = receipt is not None and receipt["backup"] is None
        if receipt and receipt["backup"]:
            with contextlib.suppress(OSError):  # The user may have tidied the backup away.
                editor.replace_content(Path(receipt["backup"]).read_bytes())
        for name in list(self._own_entries(editor)):
            editor.remove(self._main_table(editor), name)
        outcome.changed = editor.changed or kept.changed
        if not dry_run:
            if was_created:
                editor.delete()
            else:
                outcome.backup = editor.save()
            if all_returned:
                kept.delete()
            else:
                kept.save(with_backup=False)
            self._receipt.unlink(missing_ok=True)
        return outcome

    def _locate(self, template: str) -> Path:
        if path := locate(template, self._inputs):
            return path
        raise ConfigError(f"{template} is no absolute path here. Correct the variable that it starts with.")

    def _choose_file(self) -> ConfigFile:
        def unlikelihood(template: str) -> tuple[bool, bool, bool]:
            is_foreign = template.startswith(MACOS) != (sys.platform == "darwin")
            return not self._locate(template).parent.is_dir(), is_foreign, template.endswith(".jsonc")

        files = [ConfigFile(self._locate(template)) for template in self._client.user_files]
        if existing := [file for file in files if file.existed]:
            return max(existing, key=lambda file: (any(self._own_entries(file)), bool(self._servers(file))))
        return ConfigFile(self._locate(min(self._client.user_files, key=unlikelihood)))

    def _main_table(self, file: ConfigFile) -> tuple[str, ...]:
        is_bare = server_tables(file.document, self._client, not self._client.shares_file) == [()]
        return () if is_bare else self._client.root_keys[:1]

    def _servers(self, file: ConfigFile) -> dict[str, Any]:
        return file.table(self._main_table(file))

    def _own_entries(self, file: ConfigFile) -> Iterator[str]:
        return (each.name for each in self._leading_to(self._itself, file, self._main_table(file)))

    def _leading_to(self, itself: Itself, file: ConfigFile, keys: tuple[str, ...]) -> Iterator[Declaration]:
        for name, fields in file.table(keys).items():
            path = file.path
            declaration = Declaration(
                name, fields, self._client, Level.EDITOR, path, None, path.parent, keys, {}
            )
            with contextlib.suppress(ConfigError):
                if itself.is_target(define(declaration).target):
                    yield declaration

    def _project_tables(self, file: ConfigFile) -> list[tuple[str, ...]]:
        folders = file.table(["projects"]) if self._client.has_project_tables else {}
        tables = (("projects", folder, self._client.root_keys[0]) for folder in folders)
        return [keys for keys in tables if file.table(keys)]

    def _move_out(self) -> list[Candidate]:
        # An empty project shows which servers would work in any.
        with tempfile.TemporaryDirectory() as empty:
            moved = self._move_out_for(Path(empty).resolve(), Level.EDITOR)
        for _, folder, _ in self._project_tables(self._editor):
            if not Path(folder).is_dir():
                continue
            if resolve_project(folder, self._env):
                moved += self._move_out_for(Path(folder), Level.LOCAL)
            else:
                self._outcome.notices.append(
                    f"The servers for {folder} stay in the editor: that is no project here."
                )
        shared = [
            each.entry.name
            for each in moved
            if (each.entry.scope, each.entry.transport) == ("shared", "stdio")
        ]
        if shared:
            self._outcome.notices.append(
                f"Shared by all projects, and started outside them with no MCP root: {', '.join(shared)}. For one that "
                'needs the project, put `[servers.NAME]` and `scope = "project"` in config.toml.'
            )
        return moved

    def _move_out_for(self, project: Path, level: Level) -> list[Candidate]:
        candidates = Scan(self._settings, project, self._env, None).candidates()
        winners = choose(candidates, ()).servers
        moved = []
        for candidate in candidates:
            declaration, entry = candidate.declaration, candidate.entry
            if declaration.client is not self._client or declaration.level is not level:
                continue
            is_for_other_folder = level is Level.LOCAL and declaration.keys[1] != str(project)
            if declaration.source == self._kept.path or is_for_other_folder:
                continue
            keys = declaration.keys if level is Level.LOCAL else self._client.root_keys[:1]
            if reason := self._reason_to_stay(candidate, winners[entry.name], keys):
                self._outcome.notices.append(f"{entry.name!r} stays in the editor. {reason}")
                continue
            self._editor.move_to(self._kept, declaration.keys, keys, entry.name)
            self._outcome.moved.append(entry.name)
            moved.append(candidate)
            if isinstance(entry.spec, RemoteSpec) and entry.spec.oauth is not None and not entry.spec.headers:
                self._outcome.notices.append(
                    f"If you had signed in to {entry.name!r} in the editor, run `runpyd login {entry.name}`."
                )
        return moved

    def _reason_to_stay(self, candidate: Candidate, winner: ServerEntry, keys: tuple[str, ...]) -> str | None:
        """A server moves only if it goes on working."""
        declaration, entry = candidate.declaration, candidate.entry
        if declaration.source != self._editor.path:
            return f"It is in {declaration.source}, which runpyd reads but does not edit."
        if self._editor.table(declaration.keys).get(entry.name) != declaration.fields:
            return "Its entry is spread over several files."
        if "${input:" in str(declaration.fields):
            return "Only the editor can prompt for its inputs."
        if entry.spec is None:
            return entry.problem
        if self._kept.table(keys).get(entry.name, declaration.fields) != declaration.fields:
            return f"{self._kept.path} has another server of that name. Rename one."
        if winner.spec != entry.spec:
            return f"{winner.source} has another server of that name. Rename one."
        return None

    def _move_back(self) -> bool:
        editor, kept = self._editor, self._kept
        # The user may have added servers under any client's root key.
        tables = dict.fromkeys([self._client.root_keys[:1], *server_tables(kept.document, GENERIC, False)])
        moves = [(keys, self._main_table(editor)) for keys in tables]
        moves += [(keys, keys) for keys in self._project_tables(kept)]
        for keys, editor_keys in moves:
            for name, fields in kept.table(keys).items():
                if editor.table(editor_keys).get(name, fields) != fields:
                    self._outcome.notices.append(
                        f"{name!r} stays in {kept.path}: the editor has another server of that name now. "
                        "Rename one, and disconnect again."
                    )
                    continue
                kept.move_to(editor, keys, editor_keys, name)
                self._outcome.moved.append(name)
        if any(kept.table(keys) for keys, _ in moves):
            return False
        if _holds_anything(kept.document.data):
            self._outcome.notices.append(f"{kept.path} holds more than servers, so it was kept.")
            return False
        return True

    def _note_obstacles(self, name: str) -> None:
        notices = self._outcome.notices
        if self._client.read_switches([self._editor.document.data], Subject(name, [], False)).off:
            notices.append(f"The editor's settings switch {name!r} off. Allow it in {self._editor.path}.")
        if is_temporary_install():
            notices.append(
                "This copy of runpyd lives in a cache that may be cleared. Install it with `uv tool install` "
                "or `pipx install`, and connect again if the editor stops finding it."
            )

    def _note_old_bridge(self) -> None:
        editor, either = self._editor, Itself.of(self._settings)
        for keys in (self._main_table(editor), *self._project_tables(editor)):
            own = {each.name for each in self._leading_to(self._itself, editor, keys)}
            place = f" for {keys[1]}" if len(keys) > 1 else ""
            self._outcome.notices += [
                f"{each.name!r}{place} runs {BRIDGE}, so the editor has two run_python tools. "
                f"Delete that entry from {editor.path}."
                for each in self._leading_to(either, editor, keys)
                if not (each.name in own or is_switched_off(each))
            ]

    def _state(self) -> dict[str, Any]:
        return {
            "version": 1,
            "file": str(self._editor.path),
            "digests": [self._editor.digest, self._kept.digest],
        }

    def _valid_receipt(self) -> dict[str, Any] | None:
        """The receipt of the last `connect`, if both files are as it left them."""
        try:
            receipt = table_at(json.loads(self._receipt.read_bytes()))
        except (OSError, ValueError):
            return None
        return receipt if "backup" in receipt and receipt | self._state() == receipt else None

    def _write_receipt(self, backup: Path | str | None) -> None:
        self._settings.state.create()
        write_atomically(
            self._receipt, json.dumps(self._state() | {"backup": backup and str(backup)}).encode()
        )


def _holds_anything(value: Any) -> bool:
    return any(map(_holds_anything, value.values())) if isinstance(value, dict) else True
