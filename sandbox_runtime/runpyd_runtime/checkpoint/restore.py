"""Brings a checkpoint back, step by step. A step that fails costs only its own names."""

import ast
import contextlib
import functools
import json
import pickle
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from runpyd_runtime import cells, packages
from runpyd_runtime.checkpoint import FORMAT, workspace
from runpyd_runtime.checkpoint.chunks import open_chunks
from runpyd_runtime.link import host
from runpyd_runtime.namespace import Namespace, Statement

_WHOLE = "the checkpoint"


class _Step(NamedTuple):
    names: list[str]
    run: Callable[[], None]


def restore(namespace: Namespace, root: list[str], skip: Collection[str]) -> dict[str, Any]:
    """Reports what was `lost` and why, and `unsettled` files. `skip` names steps that killed an earlier attempt."""
    try:
        with open_chunks(root) as stream:
            manifest = json.load(stream)
        if manifest["format"] > FORMAT:
            raise ValueError("a newer runpyd wrote it")
    except Exception as error:
        return {"lost": {_WHOLE: str(error)}}
    lost: dict[str, str] = manifest["unsaved"]
    for filename, source in manifest["sources"].items():
        cells.remember_source(filename, source)
    workspace.restore_files(manifest["files"], lost)
    workspace.restore_process(manifest["process"])
    packages.reapply()

    waiting = []
    for step in _steps(namespace, manifest):
        if step.names[0] in skip:
            lost.update(dict.fromkeys(step.names, "loading it crashed or hung"))
        else:
            waiting.append(step)
    waiting = _go_round(waiting, lost)
    # A decorator may put a class in a registry, which cannot load without the class. Lend it an empty one.
    kinds = {"dict": dict, "list": list, "set": set}
    with _bound(
        namespace, {name: kinds[kind]() for name, kind in manifest["containers"].items() if name in lost}
    ):
        _go_round(waiting, lost)
    return {"lost": lost, "unsettled": [each["path"] for each in manifest["files"] if each.get("unsettled")]}


def _go_round(waiting: list[_Step], lost: dict[str, str]) -> list[_Step]:
    """A class may need a variable, and a variable a class. Returns the steps that get no further."""
    while len(failed := [step for step in waiting if not _try(step, lost)]) < len(waiting):
        waiting = failed
    return failed


def _steps(namespace: Namespace, manifest: Mapping[str, Any]) -> list[_Step]:
    parse = functools.cache(cells.parse)
    statements = [
        _Step([each["name"]], functools.partial(_define, namespace, each, parse))
        for each in manifest["statements"]
    ]
    functions: list[_Step] = []
    data: list[_Step] = []
    for group in manifest["groups"]:
        step = _Step(group["names"], functools.partial(_load, namespace, group["names"], group["chunks"]))
        (functions if group["functions"] else data).append(step)
    return functions + statements + data


def _try(step: _Step, lost: dict[str, str]) -> bool:
    host.call("checkpoint.step", name=step.names[0])
    try:
        step.run()
    except BaseException as error:
        lost.update(dict.fromkeys(step.names, f"{type(error).__name__}: {error}"[:120]))
        return False
    for name in step.names:
        lost.pop(name, None)
    return True


def _define(namespace: Namespace, saved: Mapping[str, Any], parse: Callable[[str], ast.Module]) -> None:
    name, inputs = saved["name"], {name: ast.literal_eval(text) for name, text in saved["inputs"].items()}
    for statement in (Statement(*place) for place in saved["statements"]):
        tree = parse(statement.filename)
        node = cells.statement_at(tree, statement.line, statement.column)
        futures = [
            each for each in tree.body if isinstance(each, ast.ImportFrom) and each.module == "__future__"
        ]
        module = ast.Module([*futures, _only(name, node)], [])
        with _bound(namespace, inputs):
            exec(compile(module, statement.filename, "exec", dont_inherit=True), namespace.values)
            namespace.note_definition(name, statement, inputs)


@contextlib.contextmanager
def _bound(namespace: Namespace, passing: Mapping[str, Any]) -> Iterator[None]:
    """These values for the time being. One that a step binds for good meanwhile stays."""
    values = namespace.values
    before = {name: values[name] for name in passing if name in values}
    values.update(passing)
    try:
        yield
    finally:
        for name in passing:
            if name in values and values[name] is passing[name]:
                del values[name]
        values.update(before)


def _only(name: str, node: ast.stmt) -> ast.stmt:
    """`import a, b` must not bind `b` when only `a` is being restored."""
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return node
    aliases = [alias for alias in node.names if (alias.asname or alias.name.partition(".")[0]) == name]
    narrowed = (
        ast.Import(aliases) if isinstance(node, ast.Import) else ast.ImportFrom(node.module, aliases, 0)
    )
    return ast.copy_location(narrowed, node)


def _load(namespace: Namespace, names: list[str], chunks: list[str]) -> None:
    with open_chunks(chunks) as stream:
        values = pickle.load(stream)
    for name, value in zip(names, values, strict=True):
        owner, dot, attribute = name.partition(".")
        if dot and attribute.isidentifier():
            setattr(namespace.values[owner], attribute, value)
        else:
            namespace.values[name] = value
