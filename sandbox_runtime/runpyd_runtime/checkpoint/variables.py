"""Decides how each name is saved, and pickles together those that share objects."""

import ast
import contextlib
import enum
import marshal
import signal
from collections.abc import Callable, Iterator, Mapping
from types import BuiltinFunctionType, NoneType
from typing import Any

from runpyd_runtime import cells
from runpyd_runtime.api.proxies import Tool
from runpyd_runtime.checkpoint.chunks import ChunkWriter, Uploader
from runpyd_runtime.checkpoint.pickling import SessionPickler, is_cell_function
from runpyd_runtime.namespace import Namespace
from runpyd_runtime.wire import MAX_VARIABLE_BYTES

_SECONDS_PER_NAME = 10
_IMMUTABLE = frozenset(
    {NoneType, bool, int, float, complex, str, bytes, tuple, frozenset, BuiltinFunctionType}
)
_TOO_LARGE = f"over the limit of {MAX_VARIABLE_BYTES // 2**20} MiB"
# Short strings are shared by chance. A long one is worth storing once.
_LARGE_VALUE = 1024


class _RefusedError(Exception):
    pass


class _Meter:
    size = 0

    def write(self, data: Any) -> None:
        self.size += memoryview(data).nbytes
        if self.size > MAX_VARIABLE_BYTES:
            raise _RefusedError(_TOO_LARGE)


class _Surveyor(SessionPickler):
    """Pickles into nothing, to learn a value's size and the mutable objects in it."""

    def __init__(self, name: str, defined: Mapping[int, str]) -> None:
        self.meter = _Meter()
        super().__init__(self.meter, [name], defined)
        # Holding the objects keeps their ids from being reused.
        self.objects: dict[int, object] = {}

    def persistent_id(self, value: Any) -> None:
        kind = type(value)
        if kind in _IMMUTABLE:
            return
        if kind is dict or kind is list or not self.is_reference(value):
            self.objects[id(value)] = value


def save_variables(
    namespace: Namespace, uploader: Uploader, avoid: Mapping[str, int], announce: Callable[[str], None]
) -> dict[str, Any]:
    """The manifest's entries for the names. `avoid` maps names to the ids of values that killed a save."""
    values = namespace.user_values()
    definitions = {
        name: made
        for name, made in namespace.definitions.items()
        if name in values
        and values[name] is made.value
        and not is_cell_function(made.value)
        # Importing a tool again would need its server, which may be down by then.
        and type(made.value) is not Tool
    }
    defined = {id(made.value): name for name, made in definitions.items()}
    roots = {name: value for name, value in values.items() if name not in definitions}
    for name, made in definitions.items():
        roots |= _class_attributes(name, made.value)

    unsaved = {
        name: "saving it ran out of memory or crashed" for name in roots if avoid.get(name) == id(roots[name])
    }
    groups = _group({name: roots[name] for name in roots if name not in unsaved}, defined, unsaved, announce)
    cell_files = {each.filename for made in definitions.values() for each in made.statements}
    saved = []
    room = MAX_VARIABLE_BYTES
    for size, names in sorted(groups):
        announce(names[0])
        writer = ChunkWriter(uploader)
        pickler = SessionPickler(writer, names, defined)
        with _attempt(names, unsaved):
            if size > room and len(names) > 1:  # What the names share was counted for each of them.
                SessionPickler(meter := _Meter(), names, defined).dump([roots[name] for name in names])
                size = meter.size
            if size > room:
                raise _RefusedError(_TOO_LARGE)
            pickler.dump([roots[name] for name in names])
            room -= size
            cell_files |= pickler.cell_files
            functions = all(is_cell_function(roots[name]) for name in names)
            saved.append({"names": names, "chunks": writer.finish(), "functions": functions})
    return {
        "sources": {filename: cells.source_of(filename) for filename in sorted(cell_files)},
        "statements": [
            {"name": name, "statements": made.statements, "inputs": _literals(made.inputs)}
            for name, made in definitions.items()
        ],
        "containers": {
            name: type(roots[name]).__name__ for name in roots if type(roots[name]) in (dict, list, set)
        },
        "groups": saved,
        "unsaved": unsaved,
    }


def _literals(inputs: Mapping[str, bytes]) -> dict[str, str]:
    """As text, since another version of Python may restore them."""
    literals = {}
    for name, data in inputs.items():
        with contextlib.suppress(ValueError, SyntaxError):
            ast.literal_eval(text := repr(marshal.loads(data)))
            literals[name] = text
    return literals


def _class_attributes(name: str, value: object) -> dict[str, object]:
    """What may have changed on a class since its statement ran, as `Class.attribute`."""
    if not isinstance(value, type) or value.__module__ != "__main__" or issubclass(value, enum.Enum):
        return {}
    return {
        f"{name}.{attribute}": held
        for attribute, held in vars(value).items()
        if not attribute.startswith("__")
        and (
            not (hasattr(type(held), "__get__") or isinstance(held, type) or attribute == "_abc_impl")
            or (is_cell_function(held) and held.__qualname__ != f"{value.__qualname__}.{attribute}")
        )
    }


def _group(
    roots: Mapping[str, Any],
    defined: Mapping[int, str],
    unsaved: dict[str, str],
    announce: Callable[[str], None],
) -> list[tuple[int, list[str]]]:
    """Sets of names that share objects, each with its size. The size counts a shared part for each name."""
    leaders: dict[str, str] = {}
    sizes: dict[str, int] = {}
    owners: dict[int, str] = {}
    alive = []

    def leader(name: str) -> str:
        while leaders[name] != name:
            leaders[name] = leaders[leaders[name]]
            name = leaders[name]
        return name

    for name, value in roots.items():
        if id(value) in owners and not is_cell_function(value):
            leaders[name], sizes[name] = leader(owners[id(value)]), 0
            continue
        announce(name)
        surveyor = _Surveyor(name, defined)
        with _attempt([name], unsaved):
            surveyor.dump(value)
            leaders[name], sizes[name] = name, surveyor.meter.size
            if surveyor.meter.size > _LARGE_VALUE:
                surveyor.objects[id(value)] = value
            for other in {owners[shared] for shared in surveyor.objects.keys() & owners.keys()}:
                leaders[leader(other)] = name
            owners.update(dict.fromkeys(surveyor.objects, name))
            alive.append(list(surveyor.objects.values()))
    members: dict[str, list[str]] = {}
    for name in leaders:
        members.setdefault(leader(name), []).append(name)
    return [(sum(sizes[name] for name in names), names) for names in members.values()]


@contextlib.contextmanager
def _attempt(names: list[str], unsaved: dict[str, str]) -> Iterator[None]:
    """Whatever goes wrong inside, however slowly, costs only these names."""

    def give_up(*_: object) -> None:
        raise _RefusedError(f"saving it took over {_SECONDS_PER_NAME} s")

    # Mainly processor time, so that a busy machine costs no names.
    signal.signal(signal.SIGPROF, give_up)
    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_PROF, _SECONDS_PER_NAME)
    signal.alarm(6 * _SECONDS_PER_NAME)
    try:
        yield
    except BaseException as error:
        unsaved.update(dict.fromkeys(names, str(error)[:120] or type(error).__name__))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.alarm(0)
