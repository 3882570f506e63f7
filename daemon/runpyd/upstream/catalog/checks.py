"""Finds slips in a call's arguments before it is sent: names, required arguments, types and enums.

The server has the last word, so this errs towards sending. It runs no pattern, fetches no reference, checks no
range or format, and passes whatever it cannot read or has no time for.
"""

from collections.abc import Mapping
from typing import Any

from runpyd.upstream.catalog import schemas
from runpyd.upstream.catalog.schemas import Schema
from runpyd.upstream.catalog.signatures import annotation
from runpyd.upstream.catalog.spelling import argument_spellings, nearest_name

_MOST_NODES = 2000
_MOST_DEPTH = 24
_MOST_UNKNOWN_KEYS = 10
_MOST_NAMES_COMPARED = 200
_TYPES_OF = {
    str: ("string",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
}
# With any of these, an object may have keys that `properties` does not name.
_MORE_KEYS = ("patternProperties", "anyOf", "oneOf", "if", "dependencies", "dependentSchemas", "$dynamicRef")

Path = tuple[str | int, ...]


def respelled(arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """With `content_type` as `content-type`, where the signature spelled it so."""
    if arguments.keys() <= schemas.properties(schema).keys():
        return arguments
    spellings = argument_spellings(schemas.properties(schemas.flatten(schema, schema)))
    names = {spelling: name for name, spelling in spellings.items() if name not in arguments}
    return {names.get(key, key): value for key, value in arguments.items()}


def undeclared(arguments: Mapping[str, Any], schema: Schema) -> list[str]:
    """The arguments that a schema neither names nor says anything about. Most servers ignore them."""
    declared = schemas.properties(schema)
    if arguments.keys() <= declared.keys() or not declared or _is_open(schema) or "allOf" in schema:
        return []
    return [key for key in arguments if key not in declared]


def find_slip(arguments: Mapping[str, Any], schema: Schema) -> str | None:
    """A sentence about the first slip, if there is one."""
    if schemas.declared_types(schema) not in ([], ["object"]):
        return None
    return _Checker(schema).check(arguments, schema, ())


class _Checker:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._nodes = 0

    def check(self, value: Any, node: Any, path: Path, depth: int = 0) -> str | None:
        self._nodes += 1
        if self._nodes > _MOST_NODES or depth > _MOST_DEPTH:
            return None
        schema = schemas.flatten(node, self._root)
        if value is None and (schema.get("nullable") is True or schema.get("default", ...) is None):
            return None
        if not _has_type(value, schema):
            return self._wrong(value, node, path)
        if (choices := schemas.choices(schema)) and value not in choices and _fit_their_type(choices, schema):
            texts = [each for each in choices[:_MOST_NAMES_COMPARED] if isinstance(each, str)]
            return self._wrong(value, node, path) + (_offer(value, texts) if isinstance(value, str) else "")
        if isinstance(value, dict) and "properties" in schema:
            return self._check_object(value, schema, path, depth)
        if branches := schemas.branches(schema):
            return self._check_union(value, node, branches, path, depth)
        if isinstance(value, dict):
            return self._check_object(value, schema, path, depth)
        if isinstance(value, list):
            positions = schemas.positional_items(schema)
            for index, item in enumerate(value[: _MOST_NODES // 10]):
                expected = positions[index] if index < len(positions) else schema.get("items")
                if slip := self.check(item, expected, (*path, index), depth + 1):
                    return slip
        return None

    def _check_union(self, value: Any, node: Any, branches: list[Any], path: Path, depth: int) -> str | None:
        slips = []
        for branch in branches:
            if not (slip := self.check(value, branch, path, depth + 1)):
                return None
            if _has_type(value, schemas.flatten(branch, self._root)):
                slips.append(slip)
        return slips[0] if len(slips) == 1 else self._wrong(value, node, path)

    def _check_object(self, value: dict[str, Any], schema: Schema, path: Path, depth: int) -> str | None:
        declared = schemas.properties(schema)
        if not value.keys() <= declared.keys() and (slip := self._unknown_key(value, schema, path)):
            return slip
        missing = [
            name
            for name in schemas.listed(schema, "required")
            if isinstance(name, str) and name not in value and name in declared
            if "default" not in schemas.flatten(declared[name], self._root)
        ]
        if missing:
            stray = next((key for key in value if key not in declared), None)
            instead = f" It has no {_noun(path)} {stray!r:.80}." if stray is not None else ""
            names = ", ".join(f"{name!r:.80}" for name in missing[:20])
            return f"{_subject(path)} needs the {_noun(path)}{'s' * (len(missing) > 1)} {names}.{instead}"
        others = None if "patternProperties" in schema else schema.get("additionalProperties")
        for key, each in value.items():
            if slip := self.check(each, declared.get(key, others), (*path, key), depth + 1):
                optional = each is None and key in declared and key not in schemas.listed(schema, "required")
                return slip + " Leave it out instead." * optional
            if self._nodes > _MOST_NODES:
                break
        return None

    def _unknown_key(self, value: dict[str, Any], schema: Schema, path: Path) -> str | None:
        if _is_open(schema) or not isinstance(schema.get("properties", {}), dict):
            return None
        declared = schemas.properties(schema)
        unused = [name for name in declared if name not in value][:_MOST_NAMES_COMPARED]
        for key in [key for key in value if key not in declared][:_MOST_UNKNOWN_KEYS]:
            self._nodes += len(unused)
            offer = _offer(key, unused)
            if offer or schema.get("additionalProperties") is False:
                return f"{_subject(path)} has no {_noun(path)} {key!r:.80}.{offer}"
        return None

    def _wrong(self, value: Any, node: Any, path: Path) -> str:
        kind = "" if value is None else f"the {type(value).__name__} "
        given = f"this {type(value).__name__}" if isinstance(value, dict | list) else f"{kind}{value!r:.60}"
        self._nodes += 10
        return f"{_subject(path)} must be {annotation(node, self._root):.300}, not {given}."


def _has_type(value: Any, schema: Schema) -> bool:
    actual = _TYPES_OF.get(type(value), ())
    if schema.get("type") in actual or not (kinds := schemas.declared_types(schema)):
        return True
    whole = isinstance(value, float) and value.is_integer() and "integer" in kinds
    return whole or any(kind in kinds for kind in actual)


def _fit_their_type(choices: list[Any], schema: Schema) -> bool:
    """Some servers put the choices for an array's items on the array."""
    return any(_has_type(each, schema) for each in choices)


def _is_open(schema: Schema) -> bool:
    stated = schema.get("additionalProperties", schema.get("unevaluatedProperties", False))
    return stated is not False or any(keyword in schema for keyword in _MORE_KEYS)


def _offer(given: str, known: list[str]) -> str:
    nearest = nearest_name(given, known)
    return "" if nearest is None else f" Did you mean {nearest!r:.80}?"


def _noun(path: Path) -> str:
    return "key" if path else "argument"


def _subject(path: Path) -> str:
    if not path:
        return "The call"
    return f"`{path[0]:.80}" + "".join(f"[{step!r:.80}]" for step in path[1:]) + "`"
