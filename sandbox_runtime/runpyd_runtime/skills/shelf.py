"""The skills that this session knows of. Each is only a name until it is used.

Checkpoints refer to `Skill` and to the modules named `skill:<name>`, so neither may change.
"""

import builtins
import inspect
import sys
import threading
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple

from runpyd_runtime import cells
from runpyd_runtime.api.values import MCPError
from runpyd_runtime.link import host

_MODULE_PREFIX = "skill:"
# What `inspect` and `functools.wraps` read. A probe for any other special name must not load the skill.
_FUNCTION_FIELDS = ("__annotations__", "__code__", "__defaults__", "__kwdefaults__", "__qualname__")


class Skill:
    """Stands for the latest version, whenever it is called."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*arguments, **keywords)

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        return shelf.load(self.__name__).function

    @property
    def __doc__(self) -> str | None:  # type: ignore[override]
        return inspect.getdoc(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name not in _FUNCTION_FIELDS:
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __manual__(self) -> str:
        record = host.call("skills.load", name=self.__name__)
        return f"{record['signature']}\n\n{record['description']}".rstrip()

    def __reduce__(self) -> tuple[Any, ...]:
        return Skill, (self.__name__,)

    def __repr__(self) -> str:
        return f"<skill {self.__name__}>"


class Loaded(NamedTuple):
    digest: str
    module: ModuleType
    function: Callable[..., Any]


class Shelf:
    def __init__(self) -> None:
        self.digests: Mapping[str, str] = {}
        # A skill's builtins: Python's, the predefined names and the other skills, but no variable of a session.
        self._surroundings: dict[str, object] = {}
        self._loaded: dict[str, Loaded] = {}
        self._loading: set[str] = set()
        self._lock = threading.RLock()

    def update(self, digests: Mapping[str, str]) -> None:
        self.digests = digests
        self._loaded = {
            name: loaded for name, loaded in self._loaded.copy().items() if digests.get(name) == loaded.digest
        }

    def surround_with(self, names: Mapping[str, object]) -> None:
        # In place, since the skills that are loaded hold this dict.
        wanted = {**vars(builtins), **names}
        self._surroundings.update(wanted)
        for name in self._surroundings.keys() - wanted.keys():
            del self._surroundings[name]

    def load(self, name: str) -> Loaded:
        if loaded := self._loaded.get(name):
            return loaded
        with self._lock:
            if loaded := self._loaded.get(name):
                return loaded
            if name in self._loading:
                raise MCPError(f"Skill {name!r} is called by its own top-level code, through another skill.")
            try:
                self._loading.add(name)
                loaded = self._loaded[name] = self._execute(name, host.call("skills.load", name=name))
            finally:
                self._loading.discard(name)
        return loaded

    def _execute(self, name: str, record: Mapping[str, Any]) -> Loaded:
        # Named as a cell, so that tracebacks and interrupts treat it as the user's code.
        filename = f"{cells.CELL_PREFIX}skill {name} v{record['version']}>"
        cells.remember_source(filename, record["source"])
        module = sys.modules[_MODULE_PREFIX + name] = ModuleType(_MODULE_PREFIX + name)
        vars(module)["__builtins__"] = self._surroundings
        try:
            exec(compile(record["source"], filename, "exec", dont_inherit=True), vars(module))
            if not callable(function := vars(module).get(name)):
                raise TypeError(f"its source defines no function {name}")
        except (Exception, SystemExit) as error:
            sys.modules.pop(module.__name__, None)
            raise MCPError(
                f"Skill {name!r} could not be loaded ({type(error).__name__}: {error}). "
                f"Mend that, save it again, or remove it with delete_skill({name!r})."
            ) from error
        return Loaded(record["digest"], module, function)


class Importer:
    """Lets a restore find the class of an object that a skill made."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith(_MODULE_PREFIX):
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return shelf.load(spec.name.removeprefix(_MODULE_PREFIX)).module

    def exec_module(self, module: ModuleType) -> None:
        """The shelf has run it."""


shelf = Shelf()
