"""The `__main__` module in which cells run: the predefined names, and where the user's own came from."""

import __future__

import builtins
import contextlib
import marshal
import sys
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

from runpyd_runtime import cells
from runpyd_runtime.api import helpers, proxies, skills
from runpyd_runtime.api.display import show_final_value
from runpyd_runtime.skills.shelf import Importer, Skill, shelf

_PLAIN = (type(None), bool, int, float, str, bytes, tuple, list, dict, set)
_INPUT_BYTES = 2**14


class Statement(NamedTuple):
    filename: str
    line: int
    column: int


class Definition(NamedTuple):
    """A name's value, as an import, def or class statement left it."""

    value: object
    statements: tuple[Statement, ...]
    # The small, plain variables that the statement read, marshalled as they were then.
    inputs: Mapping[str, bytes]


class Namespace:
    def __init__(self) -> None:
        module = sys.modules["__main__"] = ModuleType("__main__")
        self.values: dict[str, Any] = module.__dict__
        self.definitions: dict[str, Definition] = {}
        self.predefined: dict[str, object] = {}
        self._skills: dict[str, Skill] = {}
        self._servers: dict[str, object] = {}
        self._always = {
            **{name: getattr(helpers, name) for name in helpers.PREDEFINED},
            "__builtins__": builtins,
            "asyncio": sys.modules["asyncio"],
            "json": sys.modules["json"],
            "mcp": sys.modules["mcp"],
            "mcp_servers": proxies.mcp_servers,
            "runtime": helpers,
        }
        setattr(builtins, cells.SHOW_HOOK, show_final_value)
        setattr(builtins, cells.DEFINED_HOOK, self._note_definition)
        sys.meta_path.append(Importer())
        skills.attach(self)
        self._renew()

    def set_servers(self, servers: list[Mapping[str, Any]], private: bool) -> None:
        proxies.mcp_servers.replace(servers)
        proxies.mcp_servers.private = private
        self._servers = {f"mcp_{server['alias']}": proxies.mcp_servers[server["name"]] for server in servers}
        self._renew()

    def set_skills(self, digests: Mapping[str, str]) -> None:
        shelf.update(digests)
        self._skills = {
            name: self._skills.get(name) or Skill(name) for name in digests if not self.is_reserved(name)
        }
        self._renew()

    def is_reserved(self, name: str) -> bool:
        """Whether no skill may have this name."""
        return name in self._always or name.startswith(("mcp_", "__")) or hasattr(builtins, name)

    def predefine(self) -> None:
        """Bring back the predefined names that were deleted. One that the user has rebound stays theirs."""
        if not self.predefined.keys() <= self.values.keys():
            for name, value in self.predefined.items():
                self.values.setdefault(name, value)

    def _renew(self) -> None:
        earlier, self.predefined = self.predefined, {**self._skills, **self._always, **self._servers}
        for name, value in earlier.items():
            if self.values.get(name) is value and self.predefined.get(name) is not value:
                del self.values[name]
        self.predefine()
        shelf.surround_with(self.predefined)

    def user_values(self) -> dict[str, Any]:
        predefined = self.predefined
        return {
            name: value
            for name, value in self.values.copy().items()
            if predefined.get(name, predefined) is not value
            and isinstance(name, str)
            and not (name.startswith("__") and name.endswith("__"))
            and not isinstance(value, __future__._Feature)
        }

    def forget_stale_definitions(self) -> None:
        """A record must not keep alive a value that the user has let go."""
        self.definitions = {
            name: made for name, made in self.definitions.items() if self.values.get(name) is made.value
        }

    def note_definition(self, name: str, statement: Statement, read: Iterable[str]) -> None:
        value = self.values.get(name)
        earlier = self.definitions.get(name)
        statements: tuple[Statement, ...] = (statement,)
        if earlier and earlier.value is value and hasattr(value, "__path__"):
            # `import xml.dom` and `import xml.sax` both bind `xml`, and both are needed.
            same = _text_of(statement)
            statements = (*(each for each in earlier.statements if _text_of(each) != same), statement)
        inputs = {}
        for each in read:
            if each in self.values and each != name and type(held := self.values[each]) in _PLAIN:
                with contextlib.suppress(ValueError):
                    if (
                        sys.getsizeof(held) <= _INPUT_BYTES
                        and len(data := marshal.dumps(held)) <= _INPUT_BYTES
                    ):
                        inputs[each] = data
        self.definitions[name] = Definition(value, statements, inputs)

    def _note_definition(self, note: tuple[tuple[str, ...], tuple[str, ...], str, int, int]) -> None:
        for name in note[0]:
            self.note_definition(name, Statement(*note[2:]), note[1])


def _text_of(statement: Statement) -> str:
    return cells.source_of(statement.filename).split("\n")[statement.line - 1].strip()
