"""Pickles what plain pickle cannot: modules, and functions that cells defined.

A function is rebuilt from its cell's text, compiled but not run, and gets the live `__main__` as its
globals. Checkpoints refer to the `load_*` functions by module and name, so neither may change.
"""

import contextlib
import functools
import importlib
import inspect
import pickle
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from runpyd_runtime import cells

_PROTOCOL = 5
_FUNCTION_FIELDS = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__")


def is_cell_function(value: object) -> bool:
    return (
        isinstance(value, FunctionType)
        and value.__globals__ is vars(sys.modules["__main__"])
        and value.__code__.co_filename.startswith(cells.CELL_PREFIX)
    )


class SessionPickler(pickle.Pickler):
    """`names` are being pickled. `defined` maps the ids of values that a statement will restore to names."""

    def __init__(self, file: Any, names: Collection[str], defined: Mapping[int, str]) -> None:
        super().__init__(file, _PROTOCOL)
        self.cell_files: set[str] = set()
        self._names, self._defined = names, defined

    def is_reference(self, value: object) -> bool:
        """Whether the pickle holds only this value's name, so that sharing it ties no names together."""
        if not is_cell_function(value):
            return id(value) in self._defined or isinstance(value, type | ModuleType | FunctionType)
        assert isinstance(value, FunctionType)
        owner: Any = sys.modules["__main__"]
        for part in value.__qualname__.split("."):
            owner = getattr(owner, part, None)
        return owner is value and value.__qualname__ not in self._names

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            if sys.modules.get(value.__name__) is not value:
                raise pickle.PicklingError("the module cannot be imported by its name")
            return importlib.import_module, (value.__name__,)
        if isinstance(value, CellType):
            with contextlib.suppress(ValueError):
                return load_cell, (), (value.cell_contents,), None, None, load_cell_state
            return load_cell, ()
        if is_cell_function(value):
            return NotImplemented if self.is_reference(value) else self._reduce_function(value)
        if id(value) in self._defined and getattr(value, "__module__", None) == "__main__":
            return load_name, (self._defined[id(value)],)
        if isinstance(value, type) and value.__module__ == "__main__":
            # Its statement was run again. Better that its instances join the new class than that they are lost.
            current = vars(sys.modules["__main__"]).get(value.__qualname__)
            if isinstance(current, type) and self._defined.get(id(current)) == value.__qualname__:
                return load_name, (value.__qualname__,)
        kind: Any = type(value)
        if kind.__module__ == "__main__" and kind.__reduce__ is BaseException.__reduce__:
            # Plain pickle calls __init__ with `args`, which few custom exceptions accept.
            return load_exception, (kind, value.args), vars(value)
        return NotImplemented

    def _reduce_function(self, function: FunctionType) -> tuple[Any, ...]:
        code = function.__code__
        candidates = _codes_at(code.co_filename, code.co_qualname, code.co_firstlineno)
        index = 0 if len(candidates) == 1 else candidates.index(code)
        self.cell_files.add(code.co_filename)
        closure = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        state = {field: getattr(function, field) for field in _FUNCTION_FIELDS}
        state |= {"__dict__": vars(function), "__annotations__": _portable_annotations(function)}
        place = (code.co_filename, code.co_qualname, code.co_firstlineno, index, closure)
        return load_function, place, state, None, None, load_function_state


def _portable_annotations(function: FunctionType) -> dict[str, Any]:
    """Those that mention the user's own types become text, so that the function does not depend on them."""
    try:
        annotations = dict(function.__annotations__)
    except NameError:  # Lazy since Python 3.14.
        return {}
    for name, annotation in annotations.items():
        with contextlib.suppress(Exception):
            if b"__main__" not in pickle.dumps(annotation):
                continue
        annotations[name] = inspect.formatannotation(annotation).replace("__main__.", "")
    return annotations


def _codes_at(filename: str, qualname: str, line: int) -> list[CodeType]:
    return [
        code for code in _codes_in(filename) if (code.co_qualname, code.co_firstlineno) == (qualname, line)
    ]


@functools.lru_cache(maxsize=16)
def _codes_in(filename: str) -> list[CodeType]:
    def walk(code: CodeType) -> Iterator[CodeType]:
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield constant
                yield from walk(constant)

    return list(walk(cells.compile_tree(cells.parse(filename), filename)))


def load_name(name: str) -> Any:
    return getattr(sys.modules["__main__"], name)


def load_exception(kind: type[BaseException], arguments: tuple[Any, ...]) -> BaseException:
    return kind.__new__(kind, *arguments)


def load_cell() -> CellType:
    return CellType()


def load_cell_state(cell: CellType, state: tuple[Any]) -> None:
    cell.cell_contents = state[0]


def load_function(
    filename: str, qualname: str, line: int, index: int, closure: Mapping[str, CellType]
) -> Callable[..., Any]:
    code = _codes_at(filename, qualname, line)[index]
    cells_in_order = tuple(closure[name] for name in code.co_freevars)
    return FunctionType(code, vars(sys.modules["__main__"]), closure=cells_in_order)


def load_function_state(function: FunctionType, state: Mapping[str, Any]) -> None:
    for field, value in state.items():
        setattr(function, field, value)
